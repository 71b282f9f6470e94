//! Judges one pass by the fleet before and after it. It reads the file format, and uses none of the
//! engine's logic. It knows the rules that `history.rs` generates.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use billet_engine::answer::Answer;
use billet_engine::plan::{Objective, Plan};
use billet_engine::spec::{
    AllocationSpec, Effect, FleetSpec, Kind, NodeSpec, Status, WorkloadSpec,
};
use billet_engine::{Patience, Timestamp};

/// The temperature above which each policy vetoes a node. The first is for workloads that name none.
pub const HEAT_LIMITS: [(Option<&str>, f64); 3] =
    [(None, 80.0), (Some("strict"), 60.0), (Some("careless"), 100.0)];

pub struct Audit<'a> {
    pub before: &'a FleetSpec,
    pub after: &'a FleetSpec,
    pub answer: &'a Answer,
    pub now: Timestamp,
    pub preemption: bool,
}

#[derive(Clone, Copy)]
struct View<'a>(&'a FleetSpec);

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        match $holds {
            true => {}
            false => return Err(format!($($message)*)),
        }
    };
}

fn has_rule(workload: &WorkloadSpec, text: &str) -> bool {
    workload.constraints.iter().any(|it| serde_json::json!(it)["operator"] == text)
}

impl<'a> View<'a> {
    fn node(self, name: &str) -> &'a NodeSpec {
        self.0.nodes.iter().find(|it| it.name == name).unwrap()
    }

    fn workload(self, name: &str) -> &'a WorkloadSpec {
        self.0.workloads.iter().find(|it| it.name == name).unwrap()
    }

    fn replicas(self, name: &str) -> Vec<&'a AllocationSpec> {
        self.0.allocations.iter().filter(|it| it.workload == name).collect()
    }

    fn find(self, it: &AllocationSpec) -> Option<&'a AllocationSpec> {
        self.replicas(&it.workload).into_iter().find(|own| own.replica == it.replica)
    }

    /// A migrating replica is on both its nodes.
    fn on(self, node: &str) -> impl Iterator<Item = &'a AllocationSpec> {
        self.0
            .allocations
            .iter()
            .filter(move |it| it.node == node || it.migrating_from.as_deref() == Some(node))
    }

    /// Its workload, at the size that it runs with: on the side that it is leaving, or else its own.
    fn sized(self, it: &AllocationSpec, is_leaving: bool) -> Cow<'a, WorkloadSpec> {
        let workload = self.workload(&it.workload);
        match if is_leaving { &it.migrating_from_size } else { &it.size } {
            None => Cow::Borrowed(workload),
            Some(size) => Cow::Owned(WorkloadSpec {
                requests: size.requests.clone(),
                shared: size.shared.clone(),
                ..workload.clone()
            }),
        }
    }

    /// What each replica on the node takes of it.
    fn sizes_on(self, node: &str) -> Vec<Cow<'a, WorkloadSpec>> {
        self.on(node).map(|it| self.sized(it, it.node != node)).collect()
    }

    /// Whether the workload's own policy has a limit that the node is hotter than.
    fn is_vetoed(workload: &WorkloadSpec, node: &NodeSpec) -> bool {
        let limit =
            HEAT_LIMITS.iter().find(|(name, _)| *name == workload.policy.as_deref()).unwrap().1;
        node.metrics["temp"] > limit
    }

    /// Each workload that `node` stands by for, and the node that it would take it over from.
    fn standing_by(self, node: &str) -> impl Iterator<Item = (Cow<'a, WorkloadSpec>, &'a String)> {
        self.0.allocations.iter().filter_map(move |it| {
            let from = it.migrating_from.as_ref().unwrap_or(&it.node);
            let primary = [(&it.standby, &it.node), (&it.migrating_from_standby, from)]
                .into_iter()
                .find(|(standby, _)| standby.as_deref() == Some(node))?
                .1;
            (it.node != node && from != node)
                .then(|| (self.sized(it, it.standby.as_deref() != Some(node)), primary))
        })
    }

    fn fails_n1(self, node: &NodeSpec) -> bool {
        let mut by_primary = BTreeMap::<_, u64>::new();
        self.standing_by(&node.name).for_each(|(it, primary)| {
            *by_primary.entry(primary).or_default() += it.request("memory").milli()
        });
        let sizes = self.sizes_on(&node.name);
        let here = || sizes.iter();
        let shared = here()
            .filter_map(|it| Some(it.shared.as_ref()?.requests["memory"].milli()))
            .max()
            .unwrap_or(0);
        let used = shared + here().map(|it| it.request("memory").milli()).sum::<u64>();
        by_primary
            .into_values()
            .any(|reserve| reserve > 0 && node.capacity["memory"].milli() <= used + reserve)
    }

    /// Below 0 if it has too many.
    fn lacks(self, workload: &WorkloadSpec) -> i64 {
        let wanted =
            workload.count.map(|count| (i64::from(count) - workload.finished.len() as i64).max(0));
        let placed = self.replicas(&workload.name).len() as i64;
        if workload.kind == Kind::System { 0 } else { wanted.unwrap_or(1) - placed }
    }

    fn priority(self, workload: &WorkloadSpec) -> i32 {
        let mut tied = vec![workload];
        while let Some(next) = self.0.workloads.iter().find(|other| {
            let backs = |it: &&WorkloadSpec| {
                other.colocate_with.as_ref() == Some(&it.name)
                    || (it.gang.is_some() && it.gang == other.gang)
            };
            !tied.contains(other) && tied.iter().any(backs)
        }) {
            tied.push(next);
        }
        tied.iter().map(|it| it.priority.unwrap_or(50)).max().unwrap()
    }

    /// Whether `workload` takes some of what the node has too little of, with `extra` more of its replicas.
    fn is_short(self, node: &NodeSpec, workload: &WorkloadSpec, extra: usize) -> bool {
        let mut here = self.sizes_on(&node.name);
        here.extend(vec![Cow::Borrowed(workload); extra]);
        let shared = |it: &WorkloadSpec, resource: &str| {
            it.shared
                .iter()
                .filter_map(|it| it.requests.get(resource))
                .map(|it| it.milli())
                .sum::<u64>()
        };
        let pooled = ["cpu", "memory", "disk"].into_iter().any(|resource| {
            let held =
                self.standing_by(&node.name).filter(|_| resource == "disk").map(|(it, _)| it);
            let own: u64 =
                here.iter().cloned().chain(held).map(|it| it.request(resource).milli()).sum();
            let once = here.iter().map(|it| shared(it, resource)).max().unwrap_or(0);
            workload.request(resource).milli() + shared(workload, resource) > 0
                && own + once > node.capacity.get(resource).map_or(0, |it| it.milli())
        });
        let mut gpus = vec![0; node.devices.get("gpu").copied().unwrap_or(0) as usize];
        for it in self.on(&node.name) {
            let held = if it.node == node.name { &it.devices } else { &it.migrating_from_devices };
            held.values().flatten().for_each(|&index| {
                gpus[index as usize] += self.sized(it, it.node != node.name).request("gpu").milli()
            });
        }
        let gpu = workload.request("gpu").milli();
        pooled
            || (gpu > 0
                && (gpus.iter().any(|&used| used > 1000)
                    || !gpus.iter().any(|used| used + gpu * extra as u64 <= 1000)))
    }

    /// The rule that a replica breaks by being on `node`, apart from room. `own` is that replica, if it exists.
    fn broken_rule(
        self,
        workload: &WorkloadSpec,
        node: &NodeSpec,
        own: Option<&AllocationSpec>,
    ) -> Option<&'static str> {
        let others = || self.0.allocations.iter().filter(|&it| Some(it) != own);
        let same = |attribute: &str, it: &AllocationSpec| match attribute {
            "zone" => self.node(&it.node).labels["zone"] == node.labels["zone"],
            _ => it.node == node.name,
        };
        let shuns = |a: &WorkloadSpec, b: &WorkloadSpec, it: &AllocationSpec| {
            a.anti_affinity.iter().any(|rule| {
                b.labels["team"] == "red"
                    && same(serde_json::json!(rule)["attribute"].as_str().unwrap(), it)
            })
        };
        let sibling_in =
            |attribute| others().any(|it| it.workload == workload.name && same(attribute, it));
        let anchor_there = |anchor: &String| match own {
            // It follows off a draining node in its own time.
            Some(_) if node.status == Some(Status::Draining) => {
                self.0.workloads.iter().any(|it| it.name == *anchor)
            }
            Some(_) => self.on(&node.name).any(|it| it.workload == *anchor),
            None => self.replicas(anchor).iter().any(|it| it.node == node.name),
        };
        [
            (has_rule(workload, "!=") && node.labels["zone"] == "a", "its constraint"),
            (
                workload.tolerations.is_empty()
                    && node.taints.iter().any(|it| it.effect == Effect::NoExecute),
                "a NoExecute taint",
            ),
            (!workload.colocate_with.iter().all(anchor_there), "colocation"),
            (
                matches!(workload.kind, Kind::System | Kind::Lockstep) && sibling_in("node.name"),
                "one per node",
            ),
            (has_rule(workload, "distinct_property") && sibling_in("zone"), "one per zone"),
            (
                others().any(|it| {
                    shuns(workload, self.workload(&it.workload), it)
                        || shuns(self.workload(&it.workload), workload, it)
                }),
                "anti-affinity",
            ),
        ]
        .into_iter()
        .find_map(|(broken, rule)| broken.then_some(rule))
    }

    fn invalidity(self, it: &AllocationSpec, now: Timestamp) -> Option<&'static str> {
        let (workload, node) = (self.workload(&it.workload), self.node(&it.node));
        let wait_ms = workload.replace_after.map_or(Some(60_000), |it| {
            if let Patience::After(span) = it { Some(span.ms()) } else { None }
        });
        let is_lost = node.status == Some(Status::Down)
            && wait_ms.is_some_and(|ms| now.unix_ms() - node.status_since.unwrap().unix_ms() >= ms);
        is_lost
            .then_some("a node long down")
            .or(self.is_short(node, &self.sized(it, false), 0).then_some("an overbooked node"))
            .or(self.broken_rule(workload, node, Some(it)))
    }

    fn is_open(node: &NodeSpec, workload: &WorkloadSpec) -> bool {
        let is_tainted = workload.tolerations.is_empty() && !node.taints.is_empty();
        matches!(node.status, None | Some(Status::Ready))
            && node.eligible != Some(false)
            && !is_tainted
    }

    /// Whether `node` would surely take one more replica. `own` is that replica, if it runs elsewhere.
    fn takes(self, node: &NodeSpec, workload: &WorkloadSpec, own: Option<&AllocationSpec>) -> bool {
        let mut others = self.0.workloads.iter().filter(|other| other.name != workload.name);
        let mut rest = self.0.clone();
        rest.allocations.retain(|it| Some(it) != own);
        Self::is_open(node, workload)
            && !Self::is_vetoed(workload, node)
            && self.standing_by(&node.name).next().is_none()
            && !others.any(|other| other.reservation.contains(&node.name))
            && !self.is_short(node, workload, 1)
            && View(&rest).broken_rule(workload, node, None).is_none()
    }

    fn node_with_room(
        self,
        workload: &WorkloadSpec,
        own: Option<&AllocationSpec>,
    ) -> Option<&'a str> {
        self.0
            .nodes
            .iter()
            .find(|node| self.takes(node, workload, own))
            .map(|node| node.name.as_str())
    }

    /// Whether it lacks a replica that needs nothing but one node.
    fn waits_alone(self, workload: &WorkloadSpec) -> bool {
        let lacks = self.lacks(workload);
        let is_new_group =
            workload.kind == Kind::Lockstep && self.replicas(&workload.name).is_empty();
        workload.gang.is_none()
            && workload.standby.is_none()
            && !(is_new_group && lacks > 1)
            && (lacks > 0 || workload.kind == Kind::System)
    }

    /// The nodes on which some replica takes more than there is.
    fn overbooked(self) -> BTreeSet<&'a str> {
        let is_overbooked = |node: &&NodeSpec| {
            let standbys = self.standing_by(&node.name).map(|(it, _)| {
                Cow::Owned(WorkloadSpec {
                    requests: [("disk".into(), it.request("disk"))].into(),
                    ..WorkloadSpec::default()
                })
            });
            self.sizes_on(&node.name)
                .into_iter()
                .chain(standbys)
                .any(|it| self.is_short(node, &it, 0))
        };
        self.0.nodes.iter().filter(is_overbooked).map(|node| node.name.as_str()).collect()
    }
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
