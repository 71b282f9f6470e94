//! Judges one pass by the fleet before and after it, as `view.rs` reads them.

use std::collections::{BTreeMap, BTreeSet};

use billet_engine::Timestamp;
use billet_engine::answer::Answer;
use billet_engine::plan::{Objective, Plan};
use billet_engine::spec::{AllocationSpec, FleetSpec, Kind, Status, WorkloadSpec};
use serde_json::json;

use crate::history::at;
use crate::together::{check_domains, check_spans};
use crate::view::View;

/// One pass, as the audit sees it.
pub struct Audit<'a> {
    pub before: &'a FleetSpec,
    pub after: &'a FleetSpec,
    pub answer: &'a Answer,
    pub now: Timestamp,
    pub preemption: bool,
}

/// Judges the moment at which a replica of `workload` is about to take room on `node`.
pub fn check_turn(
    fleet: &FleetSpec,
    workload: &str,
    node: &str,
    has_preempted: bool,
) -> Result<(), String> {
    let view = View(fleet);
    let taker = view.workload(workload);
    let target = view.node(node);
    require!(
        !View::is_vetoed(taker, target),
        "{workload} lands on {node}, which its policy vetoes"
    );
    // The room of its victims is its own.
    if has_preempted {
        return Ok(());
    }
    for waiter in fleet.workloads.iter().filter(|waiter| view.waits_alone(waiter)) {
        // It may be the taker's own turn that has given the waiter something to be near.
        if view.is_drawn_to_unit(waiter, taker) {
            continue;
        }
        require!(
            view.priority(waiter) <= view.priority(taker) || !view.takes(target, waiter, None),
            "{workload} takes {node} ahead of {}, which would have fitted",
            waiter.name
        );
    }
    Ok(())
}

/// A request may find nodes overbooked, since no pass has seen to them yet. It must not add to
/// those.
pub fn check_request(before: &FleetSpec, after: &FleetSpec) -> Result<(), String> {
    let overbooked = &View(after).overbooked() - &View(before).overbooked();
    require!(overbooked.is_empty(), "the request overbooks {overbooked:?}");
    Ok(())
}

impl Audit<'_> {
    pub fn check(&self) -> Result<(), String> {
        self.check_removals()?;
        self.check_placements()?;
        self.check_workloads()?;
        check_domains(self.before, self.after)?;
        self.check_n1()
    }

    pub fn check_plan(&self, plan: &Plan) -> Result<(), String> {
        let before = View(self.before);
        let after = View(self.after);
        require!(
            self.before.allocations.len() == self.after.allocations.len(),
            "a replica was lost"
        );
        for planned in &plan.moves {
            let gains = planned.score_before.is_none_or(|before| {
                if plan.objective == Objective::Balance {
                    planned.score_after < before
                } else {
                    planned.score_after > before
                }
            });
            require!(gains, "step {} gains nothing", planned.step);
            require!(
                planned.from == planned.to
                    || View::is_open(after.node(&planned.to), after.workload(&planned.workload)),
                "{} is closed",
                planned.to
            );
        }
        for workload in &self.after.workloads {
            let moved = |of: &WorkloadSpec| {
                plan.moves
                    .iter()
                    .filter(|planned| planned.workload == of.name)
                    .map(|planned| planned.replica)
                    .collect::<BTreeSet<_>>()
                    .len()
            };
            require!(
                workload.disruption_limit.is_none_or(|limit| moved(workload) <= limit as usize),
                "{} is over its disruption limit",
                workload.name
            );
            let mut gang = self
                .after
                .workloads
                .iter()
                .filter(|mate| mate.gang.is_some() && mate.gang == workload.gang);
            require!(
                moved(workload) == 0
                    || gang.all(|mate| moved(mate) == before.replicas(&mate.name).len()),
                "the gang of {} moves in part",
                workload.name
            );
        }
        self.check_placements()?;
        check_domains(self.before, self.after)?;
        check_spans(self.before, self.after)?;
        self.check_n1()
    }

    /// A failover, or an eviction that calls a move back, may leave a node failing. Nothing else
    /// may.
    fn check_n1(&self) -> Result<(), String> {
        let before = View(self.before);
        let after = View(self.after);
        let is_excused = self
            .answer
            .placements
            .iter()
            .any(|placement| placement.reason.starts_with("fails over"))
            || self.before.allocations.iter().any(|replica| replica.is_migrating());
        if is_excused {
            return Ok(());
        }
        for node in &self.after.nodes {
            require!(
                !after.fails_n1(node) || before.fails_n1(node),
                "{} has come to fail N+1",
                node.name
            );
        }
        Ok(())
    }

    fn check_placements(&self) -> Result<(), String> {
        let before = View(self.before);
        let after = View(self.after);
        for replica in &self.after.allocations {
            let name = &replica.workload;
            let workload = after.workload(name);
            let node = after.node(&replica.node);
            let is_new = before
                .find(replica)
                .is_none_or(|old| (&old.node, old.placed_at) != (&replica.node, replica.placed_at));
            let took_over =
                before.find(replica).is_some_and(|old| old.standby.as_ref() == Some(&replica.node));
            require!(
                !is_new || took_over || View::is_open(node, workload),
                "{name} was put on {}, which is closed",
                node.name
            );
            require!(
                !workload.finished.iter().any(|done| Some(done.replica) == replica.replica),
                "{name} runs again after finishing"
            );
            if (is_new || !replica.is_migrating())
                && let Some(fault) = after.invalidity(replica, self.now)
            {
                return Err(format!("{name} is left with {fault} on {}", node.name));
            }
        }
        Ok(())
    }

    fn check_workloads(&self) -> Result<(), String> {
        let after = View(self.after);
        let mut gangs = BTreeMap::<_, (bool, bool)>::new();
        for workload in &self.after.workloads {
            let name = &workload.name;
            let lacks = after.lacks(workload);
            let replicas = after.replicas(name);
            require!(lacks >= 0, "{name} has too many replicas");
            if let Some(gang) = &workload.gang {
                let (any_lacks, any_runs) = gangs.entry(gang).or_default();
                *any_lacks |= lacks > 0;
                *any_runs |= !replicas.is_empty();
                let is_moving = self.after.allocations.iter().any(|replica| {
                    replica.is_migrating()
                        && after.workload(&replica.workload).gang == workload.gang
                });
                require!(is_moving || !(*any_lacks && *any_runs), "gang {gang} is placed in part");
            }
            if after.waits_alone(workload)
                && let Some(node) = after.node_with_room(workload, None)
            {
                return Err(format!("{name} waits, though it fits on {node}"));
            }

            let moving = replicas.iter().filter(|replica| replica.is_migrating()).count();
            let limit = workload.disruption_limit.map_or(usize::MAX, |limit| limit as usize);
            require!(moving <= limit, "{name} is over its disruption limit");
            for replica in replicas.iter().filter(|replica| {
                !replica.is_migrating()
                    && after.node(&replica.node).status == Some(Status::Draining)
            }) {
                let backs_off = replica.failed_moves.as_ref().is_some_and(|failed| {
                    self.now.since(failed.at).ms() < 1000 << (failed.to.len() - 1)
                });
                let can_go = match workload.kind {
                    Kind::System => after
                        .on(&replica.node)
                        .all(|other| after.workload(&other.workload).kind == Kind::System),
                    // It may be waiting for a node that its dependants fit on too.
                    _ if after.on(&replica.node).any(|other| {
                        after.workload(&other.workload).colocate_with.as_ref() == Some(name)
                    }) =>
                    {
                        false
                    }
                    _ => {
                        !backs_off
                            && moving < limit
                            && after.node_with_room(workload, Some(replica)).is_some()
                    }
                };
                require!(!can_go, "{name} stays on {}, which is draining", replica.node);
            }
        }
        Ok(())
    }

    fn check_removals(&self) -> Result<(), String> {
        let before = View(self.before);
        let after = View(self.after);
        let has_left = |replica: &AllocationSpec| {
            after
                .find(replica)
                .is_none_or(|new| (&new.node, new.placed_at) != (&replica.node, replica.placed_at))
        };
        let left: Vec<_> =
            self.before.allocations.iter().filter(|replica| has_left(replica)).collect();
        let mut excused: Vec<&AllocationSpec> = Vec::new();
        // Each cause may rest on the replicas that are excused already.
        while let Some(next) = left
            .iter()
            .find(|replica| !excused.contains(replica) && self.has_cause(replica, &excused))
        {
            excused.push(next);
        }
        for replica in left {
            let name = &replica.workload;
            require!(excused.contains(&replica), "{name} left {} for no cause", replica.node);
            let moved = after
                .find(replica)
                .is_some_and(|new| new.migrating_from.as_ref() == Some(&replica.node));
            let named = self.answer.removed.iter().any(|gone| {
                (&gone.workload, Some(gone.replica), &gone.node)
                    == (name, replica.replica, &replica.node)
                    && !gone.reason.is_empty()
            });
            require!(moved || named, "the answer does not say that {name} left {}", replica.node);
        }
        for placement in &self.answer.placements {
            let own = before.priority(before.workload(&placement.workload));
            for victim in &placement.preempted {
                require!(
                    self.preemption && before.priority(before.workload(&victim.workload)) < own,
                    "{} may not preempt {}",
                    placement.workload,
                    victim.workload
                );
            }
        }
        Ok(())
    }

    /// Whether the replica had a reason to leave its node, given that the `excused` ones had.
    fn has_cause(&self, replica: &AllocationSpec, excused: &[&AllocationSpec]) -> bool {
        let before = View(self.before);
        let workload = before.workload(&replica.workload);
        let mut gang = self
            .before
            .workloads
            .iter()
            .filter(|mate| mate.gang.is_some() && mate.gang == workload.gang);
        let gang_fell = gang.any(|mate| {
            before.lacks(mate) > 0 || excused.iter().any(|gone| gone.workload == mate.name)
        });
        let anchor_left = excused.iter().any(|gone| {
            Some(&gone.workload) == workload.colocate_with.as_ref()
                && (gone.node == replica.node
                    || gone.migrating_from.as_ref() == Some(&replica.node))
        });
        let mut victims = self.answer.placements.iter().flat_map(|placement| &placement.preempted);
        let is_victim = victims.any(|victim| {
            (&victim.workload, Some(victim.replica)) == (&replica.workload, replica.replica)
        });
        let is_on_draining_node =
            |replica: &AllocationSpec| before.node(&replica.node).status == Some(Status::Draining);
        let moves_with_its_unit = !before.levels(workload, true).is_empty()
            && before.replicas_of_unit(workload).into_iter().any(is_on_draining_node);
        before.lacks(workload) < 0
            || gang_fell
            || (!replica.is_migrating()
                && (is_on_draining_node(replica)
                    || moves_with_its_unit
                    || before.is_split(workload)
                    || replica.size.is_some()
                    || anchor_left
                    || is_victim
                    || before.invalidity(replica, self.now).is_some()))
    }
}

#[test]
fn the_audit_catches_a_pass_that_misbehaves() {
    let fleet = |allocations| {
        let workloads = json!([
            {"name": "a", "gang": "g", "requests": {"cpu": 2}},
            {"name": "b", "gang": "g", "requests": {"cpu": 2}},
            {"name": "c", "requests": {"cpu": 1}},
        ]);
        let nodes = json!([
            {"name": "n", "capacity": {"cpu": 4}, "metrics": {"temp": 40}},
            {"name": "m", "capacity": {"cpu": 1}, "metrics": {"temp": 40}},
        ]);
        let allocations: &[(&str, &str)] = allocations;
        let allocations: Vec<_> = allocations
            .iter()
            .map(|(workload, node)| json!({"workload": workload, "node": node}))
            .collect();
        crate::load(json!({"nodes": nodes, "workloads": workloads, "allocations": allocations}))
            .to_spec()
    };
    let whole: &[_] = &[("a", "n"), ("b", "n"), ("c", "m")];
    for (before, after, fault) in [
        (&[][..], &[("a", "n"), ("b", "n"), ("c", "n")][..], "overbooked"),
        (&[], &[("a", "n"), ("c", "m")], "in part"),
        (&[], &[("a", "n"), ("b", "n")], "though it fits"),
        (whole, &[("c", "n")], "for no cause"),
    ] {
        let audit = Audit {
            before: &fleet(before),
            after: &fleet(after),
            answer: &Answer::default(),
            now: at(0),
            preemption: false,
        };
        let found = audit.check().unwrap_err();
        assert!(found.contains(fault), "{found}");
    }
}

#[test]
fn the_audit_catches_a_turn_that_is_out_of_order_or_past_a_veto() {
    let fleet = crate::load(json!({
        "nodes": [{"name": "n", "capacity": {"cpu": 1}, "metrics": {"temp": 70}}],
        "workloads": [
            {"name": "high", "priority": 90, "requests": {"cpu": 1}},
            {"name": "low", "priority": 1, "requests": {"cpu": 1}},
            {"name": "wary", "priority": 95, "policy": "strict"},
        ],
    }));
    let judge = |workload| check_turn(&fleet.to_spec(), workload, "n", false);
    assert_eq!(judge("high"), Ok(()));
    assert!(judge("low").unwrap_err().contains("ahead of high"));
    assert!(judge("wary").unwrap_err().contains("vetoes"));
}
