//! Moves replicas off draining nodes.

use super::Pass;
use super::migrate::{self, Stuck, backing_off};
use crate::fleet::NodeId;
use crate::model::answer::Unplaced;
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};

const DRAINING: &str = "its node is draining";
const STAYING: &str = "stays on its draining node, since";

/// Starts a move for each of the workload's replicas that must leave its node.
pub(super) fn evacuate(pass: &mut Pass, spec: &WorkloadSpec) -> Option<Stuck> {
    if pass.options.paused || pass.fleet().indexes.closed.is_empty() || spec.follows_nodes() {
        return None;
    }
    let mut stuck = None;
    for (replica, node) in draining_replicas(pass, spec) {
        if pass.stopped || !pass.fleet().may_disrupt(spec) {
            break;
        }
        let Some(allocation) = pass.fleet().allocation(&spec.name, replica) else { continue };
        if let Some(until) = allocation.backs_off_until(pass.now()) {
            Stuck::note(&mut stuck, STAYING, backing_off(&allocation, until), true);
            continue;
        }
        let is_followed = migrate::is_followed(pass.fleet(), spec, node);
        if let Err(lost) = migrate::move_off(pass, spec, &allocation, DRAINING) {
            Stuck::note(&mut stuck, STAYING, Unplaced { replica, ..lost }, false);
            // The same decision awaits the rest, unless it rested on where this one is.
            let is_drawn = spec.required_affinities().next().is_some();
            if !is_followed && !is_drawn && !pass.request(spec).filters.couple_nodes() {
                break;
            }
        }
    }
    stuck
}

/// Starts the move of one replica off its draining node, or says why it must stay for now.
pub(crate) fn evacuate_one(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
) -> Result<(), String> {
    if let Some(limit) = spec.disruption_limit
        && !pass.fleet().may_disrupt(spec)
    {
        return Err(format!("its workload is at its disruption limit of {limit}"));
    }
    if let Some(until) = allocation.backs_off_until(pass.now()) {
        return Err(backing_off(allocation, until).reason.to_string());
    }
    migrate::move_off(pass, spec, allocation, DRAINING).map_err(|lost| lost.reason.to_string())
}

fn draining_replicas(pass: &Pass, spec: &WorkloadSpec) -> Vec<(u32, NodeId)> {
    let is_evicted = pass.options.drains_by_eviction
        && spec.is_moved_by_eviction()
        && !pass.fleet().has_stand_in(spec);
    let mut replicas = pass.workload(spec).replicas.clone();
    replicas.retain(|&(replica, node)| {
        let node = pass.fleet().node(node);
        node.spec.status() == Status::Draining
            && node
                .resident(&spec.name, replica)
                .is_some_and(|resident| resident.is_movable() || is_evicted)
    });
    replicas
}

/// What runs on every node, such as a log shipper, leaves a draining node last. Returns whether
/// any did.
pub(super) fn retire_system_replicas(pass: &mut Pass) -> bool {
    if pass.options.paused {
        return false;
    }
    let removed_before = pass.answer.removed.len();
    for node in pass.fleet().closed_nodes(Status::Draining) {
        let residents = pass.fleet().node(node).residents().iter();
        let own = residents.filter(|resident| resident.workload.is_movable());
        if !own.clone().all(|resident| resident.workload.follows_nodes() && resident.is_movable()) {
            continue;
        }
        let removals: Vec<_> = own
            .map(|resident| pass.removal(&resident.workload.name, resident.replica, node, DRAINING))
            .collect();
        for removal in removals {
            pass.remove(removal);
        }
    }
    pass.answer.removed.len() > removed_before
}
