//! How far a node's drain has come, and what holds it up.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::spec::{AllocationSpec, Status};
use crate::schedule::{Pass, drain};

/// Where the drain of one node stands.
#[derive(Debug, Serialize, JsonSchema)]
pub struct DrainReport {
    /// The replicas that are still on the node.
    pub left: usize,
    /// Of those, the ones that are starting elsewhere. They leave when an agent reports that.
    pub migrating: usize,
    pub obstacles: Vec<Obstacle>,
}

/// One thing that keeps replicas on a draining node.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Obstacle {
    /// Absent if it is not about one workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub reason: String,
}

/// Tries each move on the pass's fleet. `None` if the node is not draining.
pub(crate) fn report(pass: &mut Pass, node: &str) -> Option<DrainReport> {
    if pass.fleet().node_status(node) != Some(Status::Draining) {
        return None;
    }
    let (migrating, staying): (Vec<_>, Vec<_>) =
        pass.fleet().allocations_on(node).partition(|allocation| allocation.node != node);
    let mut obstacles = Vec::new();
    if pass.options.paused && !staying.is_empty() {
        let reason = "the server is paused, so it starts no move".to_owned();
        obstacles.push(Obstacle { workload: None, reason });
    }
    if let Some(reason) = pass.fleet().undrainable(node, pass.options.drains_by_eviction) {
        obstacles.push(Obstacle { workload: None, reason });
    }
    let mut stuck = BTreeSet::new();
    for allocation in &staying {
        if !stuck.contains(&allocation.workload)
            && !pass.stopped
            && let Some(reason) = obstacle_to(pass, allocation)
        {
            stuck.insert(&allocation.workload);
            obstacles.push(Obstacle { workload: Some(allocation.workload.clone()), reason });
        }
    }
    Some(DrainReport {
        left: migrating.len() + staying.len(),
        migrating: migrating.len(),
        obstacles,
    })
}

fn obstacle_to(pass: &mut Pass, allocation: &AllocationSpec) -> Option<String> {
    let spec = pass.fleet().workload_spec(&allocation.workload)?.clone();
    let is_evicted = pass.options.drains_by_eviction && spec.is_moved_by_eviction();
    if !spec.is_movable() && !is_evicted {
        // The node's own warning names these.
        return None;
    }
    if spec.follows_nodes() {
        return Some("it runs on every node, and leaves this one last".to_owned());
    }
    if allocation.is_migrating() || pass.fleet().has_stand_in(&spec) {
        return Some("an earlier move of it has yet to end".to_owned());
    }
    if pass.options.unrunnable.contains(&spec.policy) {
        return Some("its policy cannot run".to_owned());
    }
    drain::evacuate_one(pass, &spec, allocation).err()
}
