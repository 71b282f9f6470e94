//! Empties a draining node where moving its replicas one at a time would strand some.
//!
//! Scorers choose for one replica at a time, so two small ones may take the only two nodes that a
//! large one would fit on. If a pass ends like that, it searches for nodes that take them all, and
//! runs again with each replica sent to its node.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::pass::DrainTargets;
use super::{Pass, rounds};
use crate::base::limits;
use crate::fleet::{Fleet, Levels, NodeId};
use crate::model::answer::Removal;
use crate::model::change::Change;
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};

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

/// A node that would take an evacuee.
struct Candidate<'a> {
    /// How many such replicas it has room for, summed over their resources.
    room: f64,
    name: &'a str,
    node: NodeId,
}

impl Evacuee {
    fn key(&self) -> (String, u32) {
        (self.spec.name.clone(), self.allocation.replica.unwrap_or_default())
    }
}

/// Runs the rounds of a pass, and runs them again if a search finds that they could drain more.
pub(crate) fn run_rounds_and_repack(pass: &mut Pass, timers: bool) {
    if pass.options.paused || left_on_draining_nodes(pass.fleet()).next().is_none() {
        rounds::run(pass, timers);
        return;
    }
    let start = pass.checkpoint();
    rounds::run(pass, timers);
    let Some(targets) = find_better_targets(pass, start.fleet()) else { return };

    let left_at_first = left_on_draining_nodes(pass.fleet()).count();
    let pending_at_first = pass.fleet().pending_replicas();
    let first_run = pass.set_aside(&start);
    pass.drain_targets = targets;
    rounds::run(pass, timers);
    pass.drain_targets.clear();
    let is_better = left_on_draining_nodes(pass.fleet()).count() < left_at_first
        && pass.fleet().pending_replicas() <= pending_at_first;
    if pass.stopped || !is_better {
        pass.take_up(&start, first_run);
    }
}

/// The replicas that could move off a draining node, and have not begun to.
fn left_on_draining_nodes(fleet: &Fleet) -> impl Iterator<Item = (&str, u32)> {
    let nodes = fleet.closed_nodes(Status::Draining).into_iter().map(|node| fleet.node(node));
    let residents = nodes.flat_map(|node| node.residents());
    residents
        .filter(|resident| resident.is_movable() && !resident.workload.follows_nodes())
        .map(|resident| (resident.workload.name.as_str(), resident.replica))
}

/// Nodes for all that have moved since `before`, and for at least one that is stranded.
fn find_better_targets(pass: &mut Pass, before: &Fleet) -> Option<DrainTargets> {
    let mut targets = DrainTargets::new();
    let mut moved = Vec::new();
    let mut stranded = Vec::new();
    for (name, replica) in left_on_draining_nodes(before) {
        let Some(allocation) = pass.fleet().allocation(name, replica) else { continue };
        let spec = pass.fleet().workloads().get(name)?.spec.clone();
        let node = pass.fleet().node_id(&allocation.node)?;
        // The search places replicas alone, so those that are tied to others stay as they are.
        let is_tied = spec.standby.is_some()
            || spec.anchor().is_some()
            || !Levels::of(pass.fleet(), &spec).is_empty()
            || pass.fleet().dependants(name).next().is_some();
        let may_move =
            pass.fleet().may_disrupt(&spec) && allocation.backs_off_until(pass.now()).is_none();
        let evacuee = Evacuee { spec, allocation };
        if pass.fleet().node(node).spec.status() == Status::Draining {
            if may_move && !is_tied {
                stranded.push(evacuee);
            }
        } else if is_tied {
            targets.insert(evacuee.key(), node);
        } else {
            moved.push(evacuee);
        }
    }
    if moved.is_empty() || stranded.is_empty() {
        return None;
    }

    stranded.sort_by_key(|evacuee| Reverse(evacuee.spec.priority()));
    pass.without(removals(&moved), |pass| {
        stranded.retain(|evacuee| {
            let removal = evacuee.allocation.clone().removal("");
            pass.without([removal], |pass| !tightest_nodes(pass, evacuee).is_empty())
        });
    });
    let mut best = None;
    if stranded.len() > 1 {
        best = pack(pass, [moved.as_slice(), &stranded].concat());
    }
    if best.is_none() {
        for evacuee in stranded.into_iter().take(TRIED_SINGLY) {
            moved.push(evacuee);
            match pack(pass, moved.clone()) {
                Some(packed) => best = Some(packed),
                None => _ = moved.pop(),
            }
        }
    }
    targets.extend(best?);
    Some(targets)
}

/// Finds a node for every evacuee, by best fit with the largest first, and with backtracking.
fn pack(pass: &mut Pass, mut evacuees: Vec<Evacuee>) -> Option<DrainTargets> {
    sort_largest_first(&mut evacuees);
    let mut decisions_left = evacuees.len() + limits::REPACK_DECISIONS;
    pass.without(removals(&evacuees), |pass| {
        // For each evacuee that has been reached, the nodes that it has yet to try.
        let mut untried: Vec<Vec<NodeId>> = Vec::new();
        let mut chosen: Vec<NodeId> = Vec::new();
        while let Some(evacuee) = evacuees.get(chosen.len()) {
            if untried.len() == chosen.len() {
                if decisions_left == 0 || !pass.tick() {
                    return None;
                }
                decisions_left -= 1;
                untried.push(tightest_nodes(pass, evacuee));
            }
            let change = match untried.last_mut()?.pop() {
                Some(node) => {
                    chosen.push(node);
                    Change::Allocate(AllocationSpec {
                        workload: evacuee.spec.name.clone(),
                        replica: evacuee.allocation.replica,
                        node: pass.fleet().name(node).to_owned(),
                        placed_at: Some(pass.now()),
                        ..AllocationSpec::default()
                    })
                }
                None => {
                    untried.pop();
                    chosen.pop()?;
                    evacuees[chosen.len()].allocation.release("")
                }
            };
            pass.txn.suppose(change).ok()?;
        }
        Some(evacuees.iter().map(Evacuee::key).zip(chosen).collect())
    })
}

/// A few of the nodes that its filters and its own policy allow, the one with the least room last.
fn tightest_nodes(pass: &mut Pass, evacuee: &Evacuee) -> Vec<NodeId> {
    let spec = &evacuee.spec;
    pass.warn_of_unknown_policy(spec);
    let request = pass.request(spec);
    let feasible = pass.decide(&request, |decision, _| decision.feasible.to_vec());
    let room_for = |node: NodeId| {
        let ledger = &pass.fleet().node(node).ledger;
        let rooms = spec
            .demands()
            .map(|(resource, amount)| ledger.room(resource) as f64 / amount.milli() as f64);
        rooms.sum::<f64>()
    };
    let mut candidates: Vec<Candidate> = feasible
        .into_iter()
        .map(|node| Candidate { room: room_for(node), name: pass.fleet().name(node), node })
        .collect();
    candidates.sort_by(|a, b| a.room.total_cmp(&b.room).then(a.name.cmp(b.name)));
    let alike = candidates.chunk_by(|a, b| a.room == b.room);
    let varied = alike.flat_map(|alike| alike.iter().take(BRANCHES_ALIKE));
    let mut tightest: Vec<NodeId> = varied.take(BRANCHES).map(|candidate| candidate.node).collect();
    tightest.reverse();
    tightest
}

fn removals(evacuees: &[Evacuee]) -> Vec<Removal> {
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
