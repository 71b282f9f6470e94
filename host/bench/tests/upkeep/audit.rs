//! Judges one pass by the fleet before and after it, as `view.rs` reads them.

use std::collections::{BTreeMap, BTreeSet};

use billet_engine::Timestamp;
use billet_engine::answer::Answer;
use billet_engine::plan::{Objective, Plan};
use billet_engine::spec::{AllocationSpec, FleetSpec, Kind, Status};

use crate::view::View;

pub struct Audit<'a> {
    pub before: &'a FleetSpec,
    pub after: &'a FleetSpec,
    pub answer: &'a Answer,
    pub now: Timestamp,
    pub preemption: bool,
}

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        match $holds {
            true => {}
            false => return Err(format!($($message)*)),
        }
    };
}

/// Judges the moment at which a replica of `workload` is about to take room on `node`.
pub fn check_turn(
    fleet: &FleetSpec,
    workload: &str,
    node: &str,
    has_preempted: bool,
) -> Result<(), String> {
    let view = View(fleet);
    let (taker, target) = (view.workload(workload), view.node(node));
    require!(
        !View::is_vetoed(taker, target),
        "{workload} lands on {node}, which its policy vetoes"
    );
    // The room of its victims is its own.
    for waiter in fleet.workloads.iter().filter(|waiter| !has_preempted && view.waits_alone(waiter))
    {
        require!(
            view.priority(waiter) <= view.priority(taker) || !view.takes(target, waiter, None),
            "{workload} takes {node} ahead of {}, which would have fitted",
            waiter.name
        );
    }
    Ok(())
}

/// A request may find nodes overbooked, since no pass has seen to them yet. It must not add to those.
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
        self.check_n1()
    }

    pub fn check_plan(&self, plan: &Plan) -> Result<(), String> {
        let (before, after) = (View(self.before), View(self.after));
        require!(
            self.before.allocations.len() == self.after.allocations.len(),
            "a replica was lost"
        );
        for it in &plan.moves {
            let gains = it.score_before.is_none_or(|before| {
                if plan.objective == Objective::Balance {
                    it.score_after < before
                } else {
                    it.score_after > before
                }
            });
            require!(gains, "step {} gains nothing", it.step);
            require!(
                it.from == it.to || View::is_open(after.node(&it.to), after.workload(&it.workload)),
                "{} is closed",
                it.to
            );
        }
        for workload in &self.after.workloads {
            let moved = |of: &WorkloadSpec| {
                plan.moves
                    .iter()
                    .filter(|it| it.workload == of.name)
                    .map(|it| it.replica)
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
                .filter(|it| it.gang.is_some() && it.gang == workload.gang);
            require!(
                moved(workload) == 0 || gang.all(|it| moved(it) == before.replicas(&it.name).len()),
                "the gang of {} moves in part",
                workload.name
            );
        }
        self.check_placements()?;
        self.check_n1()
    }

    /// A failover, or an eviction that calls a move back, may leave a node failing. Nothing else may.
    fn check_n1(&self) -> Result<(), String> {
        let (before, after) = (View(self.before), View(self.after));
        let is_excused =
            self.answer.placements.iter().any(|it| it.reason.starts_with("fails over"))
                || self.before.allocations.iter().any(|it| it.is_migrating());
        for node in self.after.nodes.iter().filter(|_| !is_excused) {
            require!(
                !after.fails_n1(node) || before.fails_n1(node),
                "{} has come to fail N+1",
                node.name
            );
        }
        Ok(())
    }

    fn check_placements(&self) -> Result<(), String> {
        let (before, after) = (View(self.before), View(self.after));
        for it in &self.after.allocations {
            let (name, workload, node) =
                (&it.workload, after.workload(&it.workload), after.node(&it.node));
            let is_new = before
                .find(it)
                .is_none_or(|old| (&old.node, old.placed_at) != (&it.node, it.placed_at));
            let took_over =
                before.find(it).is_some_and(|old| old.standby.as_ref() == Some(&it.node));
            require!(
                !is_new || took_over || View::is_open(node, workload),
                "{name} was put on {}, which is closed",
                node.name
            );
            require!(
                !workload.finished.iter().any(|done| Some(done.replica) == it.replica),
                "{name} runs again after finishing"
            );
            let fault = after.invalidity(it, self.now).filter(|_| is_new || !it.is_migrating());
            require!(fault.is_none(), "{name} is left with {} on {}", fault.unwrap(), node.name);
        }
        Ok(())
    }

    fn check_workloads(&self) -> Result<(), String> {
        let (after, mut gangs) = (View(self.after), BTreeMap::<_, (bool, bool)>::new());
        for workload in &self.after.workloads {
            let (name, lacks, replicas) =
                (&workload.name, after.lacks(workload), after.replicas(&workload.name));
            require!(lacks >= 0, "{name} has too many replicas");
            if let Some(gang) = &workload.gang {
                let (any_lacks, any_runs) = gangs.entry(gang).or_default();
                (*any_lacks, *any_runs) =
                    (*any_lacks || lacks > 0, *any_runs || !replicas.is_empty());
                let is_moving = self.after.allocations.iter().any(|it| {
                    it.is_migrating() && after.workload(&it.workload).gang == workload.gang
                });
                require!(is_moving || !(*any_lacks && *any_runs), "gang {gang} is placed in part");
            }
            let room = after.node_with_room(workload, None).filter(|_| after.waits_alone(workload));
            require!(room.is_none(), "{name} waits, though it fits on {}", room.unwrap());

            let moving = replicas.iter().filter(|it| it.is_migrating()).count();
            let limit = workload.disruption_limit.map_or(usize::MAX, |it| it as usize);
            require!(moving <= limit, "{name} is over its disruption limit");
            for it in replicas.iter().filter(|it| {
                !it.is_migrating() && after.node(&it.node).status == Some(Status::Draining)
            }) {
                let backs_off = it.failed_moves.as_ref().is_some_and(|failed| {
                    self.now.since(failed.at).ms() < 1000 << (failed.to.len() - 1)
                });
                let can_go = match workload.kind {
                    Kind::System => after
                        .on(&it.node)
                        .all(|other| after.workload(&other.workload).kind == Kind::System),
                    // It may be waiting for a node that its dependants fit on too.
                    _ if after.on(&it.node).any(|other| {
                        after.workload(&other.workload).colocate_with.as_ref() == Some(name)
                    }) =>
                    {
                        false
                    }
                    _ => {
                        !backs_off
                            && moving < limit
                            && after.node_with_room(workload, Some(it)).is_some()
                    }
                };
                require!(!can_go, "{name} stays on {}, which is draining", it.node);
            }
        }
        Ok(())
    }

    fn check_removals(&self) -> Result<(), String> {
        let (before, after) = (View(self.before), View(self.after));
        let has_left = |it: &AllocationSpec| {
            after.find(it).is_none_or(|new| (&new.node, new.placed_at) != (&it.node, it.placed_at))
        };
        let left: Vec<_> = self.before.allocations.iter().filter(|it| has_left(it)).collect();
        let mut excused: Vec<&AllocationSpec> = Vec::new();
        // Each cause may rest on the replicas that are excused already.
        while let Some(next) =
            left.iter().find(|it| !excused.contains(it) && self.has_cause(it, &excused))
        {
            excused.push(next);
        }
        for it in left {
            let name = &it.workload;
            require!(excused.contains(&it), "{name} left {} for no cause", it.node);
            let moved =
                after.find(it).is_some_and(|new| new.migrating_from.as_ref() == Some(&it.node));
            let named = self.answer.removed.iter().any(|gone| {
                (&gone.workload, Some(gone.replica), &gone.node) == (name, it.replica, &it.node)
                    && !gone.reason.is_empty()
            });
            require!(moved || named, "the answer does not say that {name} left {}", it.node);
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

    fn has_cause(&self, it: &AllocationSpec, excused: &[&AllocationSpec]) -> bool {
        let before = View(self.before);
        let workload = before.workload(&it.workload);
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
                && (gone.node == it.node || gone.migrating_from.as_ref() == Some(&it.node))
        });
        let mut victims = self.answer.placements.iter().flat_map(|placement| &placement.preempted);
        let is_victim = victims
            .any(|victim| (&victim.workload, Some(victim.replica)) == (&it.workload, it.replica));
        let is_draining = before.node(&it.node).status == Some(Status::Draining);
        before.lacks(workload) < 0
            || gang_fell
            || (!it.is_migrating()
                && (is_draining
                    || it.size.is_some()
                    || anchor_left
                    || is_victim
                    || before.invalidity(it, self.now).is_some()))
    }
}
