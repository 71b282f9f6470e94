//! Empties a draining node where moving its replicas one at a time would strand some.
//!
//! Scorers choose for one replica at a time, so two small ones may take the only two nodes that a
//! large one would fit on. If a pass ends like that, it searches for nodes that take them all, and
//! runs again with each replica sent to its node.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::turns::Attempts;
use super::{Checkpoint, Placer};
use crate::base::limits;
use crate::fleet::NodeId;
use crate::fleet::{Change, Fleet};
use crate::model::answer::Answer;
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};

/// The node that each replica is to move to, by workload and number.
pub(crate) type Targets = BTreeMap<(String, u32), NodeId>;

/// Nodes that the search tries for one replica, and how many of them may have the very same room.
const BRANCHES: usize = 8;
const BRANCHES_ALIKE: usize = 2;
/// If not all the stranded replicas fit, so many of them are tried one by one.
const TRIED_SINGLY: usize = 8;

/// A replica that is leaving a draining node, or should be.
#[derive(Clone)]
struct Evacuee {
    spec: Arc<WorkloadSpec>,
    allocation: AllocationSpec,
}

/// All that one run of a pass has done.
struct Run {
    fleet: Fleet,
    changes: Vec<Change>,
    answer: Answer,
    removed_after: Vec<usize>,
    turns: Attempts,
}

impl Evacuee {
    fn key(&self) -> (String, u32) {
        (self.spec.name.clone(), self.allocation.replica.unwrap_or_default())
    }
}

impl Fleet {
    /// The replicas that could move off a draining node, and have not begun to.
    fn left_on_draining_nodes(&self) -> impl Iterator<Item = (&str, u32)> {
        let nodes = self.closed_nodes(Status::Draining).into_iter().map(|node| self.node(node));
        let residents = nodes.flat_map(|node| node.residents());
        residents
            .filter(|resident| resident.is_movable() && !resident.workload.follows_nodes())
            .map(|resident| (resident.workload.name.as_str(), resident.replica))
    }
}

impl Placer<'_> {
    /// Runs the pass, and runs it again if a search finds that it could have drained more.
    pub(crate) fn settle(&mut self, timers: bool) {
        if self.restraint.paused || self.fleet.left_on_draining_nodes().next().is_none() {
            return self.run_rounds(timers);
        }
        let start = self.checkpoint();
        self.run_rounds(timers);
        let Some(targets) = self.find_better_targets(&start.fleet) else { return };

        let first = self.set_aside(&start);
        self.drain_targets = targets;
        self.run_rounds(timers);
        self.drain_targets.clear();
        let left = |fleet: &Fleet| fleet.left_on_draining_nodes().count();
        let is_better = left(self.fleet) < left(&first.fleet)
            && self.fleet.pending_replicas() <= first.fleet.pending_replicas();
        if self.stopped || !is_better {
            self.roll_back(&start);
            self.take_up(first);
        }
    }

    /// Undoes the run that began at `start`, and returns what it did.
    fn set_aside(&mut self, start: &Checkpoint) -> Run {
        let run = Run {
            fleet: self.fleet.clone(),
            changes: self.changes.as_mut().map_or(Vec::new(), |all| all.split_off(start.changes)),
            answer: self.answer.clone(),
            removed_after: self.removed_after.clone(),
            turns: std::mem::take(&mut self.turns),
        };
        self.roll_back(start);
        run
    }

    fn take_up(&mut self, run: Run) {
        *self.fleet = run.fleet;
        if let Some(changes) = &mut self.changes {
            changes.extend(run.changes);
        }
        self.answer = run.answer;
        self.removed_after = run.removed_after;
        self.turns = run.turns;
    }

    /// Nodes for all that have moved since `before`, and for at least one that is stranded.
    fn find_better_targets(&mut self, before: &Fleet) -> Option<Targets> {
        let mut targets = Targets::new();
        let mut moved = Vec::new();
        let mut stranded = Vec::new();
        for (name, replica) in before.left_on_draining_nodes() {
            let Some(allocation) = self.fleet.allocation(name, replica) else { continue };
            let spec = self.fleet.workloads().get(name)?.spec.clone();
            let node = self.fleet.node_id(&allocation.node)?;
            // The search places replicas alone, so those that are tied to others stay as they are.
            let is_tied = spec.standby.is_some()
                || spec.anchor().is_some()
                || self.fleet.dependants(name).next().is_some();
            let may_move =
                self.fleet.may_disrupt(&spec) && allocation.backs_off_until(self.now).is_none();
            let evacuee = Evacuee { spec, allocation };
            if self.fleet.node(node).spec.status() == Status::Draining {
                stranded.extend((may_move && !is_tied).then_some(evacuee));
            } else if is_tied {
                targets.insert(evacuee.key(), node);
            } else {
                moved.push(evacuee);
            }
        }
        if moved.is_empty() || stranded.is_empty() {
            return None;
        }

        stranded.sort_by_key(|evacuee| std::cmp::Reverse(evacuee.spec.priority()));
        self.without(removals(&moved), |placer| {
            stranded.retain(|evacuee| {
                let removal = evacuee.allocation.clone().removal("");
                placer.without([removal], |placer| !placer.tightest_nodes(evacuee).is_empty())
            });
        });
        let mut best = None;
        if stranded.len() > 1 {
            best = self.pack([moved.as_slice(), &stranded].concat());
        }
        if best.is_none() {
            for evacuee in stranded.into_iter().take(TRIED_SINGLY) {
                moved.push(evacuee);
                match self.pack(moved.clone()) {
                    Some(packed) => best = Some(packed),
                    None => _ = moved.pop(),
                }
            }
        }
        targets.extend(best?);
        Some(targets)
    }

    /// Best fit, largest first, backing up where that leads nowhere.
    fn pack(&mut self, mut evacuees: Vec<Evacuee>) -> Option<Targets> {
        sort_largest_first(&mut evacuees);
        let mut decisions_left = evacuees.len() + limits::REPACK_DECISIONS;
        self.without(removals(&evacuees), |placer| {
            // For each evacuee that has been reached, the nodes that it has yet to try.
            let mut untried: Vec<Vec<NodeId>> = Vec::new();
            let mut chosen: Vec<NodeId> = Vec::new();
            while let Some(evacuee) = evacuees.get(chosen.len()) {
                if untried.len() == chosen.len() {
                    decisions_left = decisions_left.checked_sub(1).filter(|_| placer.tick())?;
                    untried.push(placer.tightest_nodes(evacuee));
                }
                let change = match untried.last_mut()?.pop() {
                    Some(node) => {
                        chosen.push(node);
                        Change::Allocate(AllocationSpec {
                            workload: evacuee.spec.name.clone(),
                            replica: evacuee.allocation.replica,
                            node: placer.fleet.name(node).to_owned(),
                            placed_at: Some(placer.now),
                            ..AllocationSpec::default()
                        })
                    }
                    None => {
                        untried.pop();
                        chosen.pop()?;
                        Change::Release(evacuees[chosen.len()].allocation.clone().removal(""))
                    }
                };
                placer.fleet.apply(change, placer.now).ok()?;
            }
            Some(evacuees.iter().map(Evacuee::key).zip(chosen).collect())
        })
    }

    /// A few of the nodes that its filters and its own policy allow, the one with the least room last.
    fn tightest_nodes(&mut self, evacuee: &Evacuee) -> Vec<NodeId> {
        let spec = &evacuee.spec;
        self.turn_to(spec);
        let request = self.request(spec);
        let feasible = self.decide(&request, |decision, _| decision.feasible.to_vec());
        let room_for = |node: NodeId| {
            let ledger = &self.fleet.node(node).ledger;
            let rooms = spec.demands().map(|(resource, amount)| {
                ledger.account(resource).map_or(0, |it| it.room()) as f64 / amount.milli() as f64
            });
            rooms.sum::<f64>()
        };
        let mut nodes: Vec<(f64, &str, NodeId)> = feasible
            .into_iter()
            .map(|node| (room_for(node), self.fleet.name(node), node))
            .collect();
        nodes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
        let alike = nodes.chunk_by(|a, b| a.0 == b.0);
        let varied = alike.flat_map(|alike| alike.iter().take(BRANCHES_ALIKE));
        let mut tightest: Vec<NodeId> = varied.take(BRANCHES).map(|&(.., node)| node).collect();
        tightest.reverse();
        tightest
    }
}

fn removals(evacuees: &[Evacuee]) -> Vec<crate::model::answer::Removal> {
    evacuees.iter().map(|evacuee| evacuee.allocation.clone().removal("")).collect()
}

/// Each request counts as a share of the largest for its resource, so that units do not matter.
fn sort_largest_first(evacuees: &mut [Evacuee]) {
    let mut largest = BTreeMap::<String, u64>::new();
    for (resource, amount) in evacuees.iter().flat_map(|evacuee| evacuee.spec.demands()) {
        let most = largest.entry(resource.to_owned()).or_default();
        *most = amount.milli().max(*most);
    }
    let size = |evacuee: &Evacuee| -> f64 {
        let demands = evacuee.spec.demands();
        demands.map(|(resource, amount)| amount.milli() as f64 / largest[resource] as f64).sum()
    };
    evacuees.sort_by(|a, b| size(b).total_cmp(&size(a)));
}
