//! What keeps a replica from moving at all, or from moving to certain nodes, whatever the gain.

use std::collections::{BTreeMap, HashMap};

use super::groups::{Member, MoveGroup};
use super::{Planning, domains};
use crate::base::wording::counted;
use crate::base::{Span, limits};
use crate::fleet::{NodeId, NodeSet, Workload};
use crate::model::plan::Objective;
use crate::model::spec::{AllocationSpec, Mobility, Status, WorkloadSpec};
use crate::schedule::{Pass, evict};

const DEFAULT_COOLDOWN: Span = Span::from_seconds(600);

/// One warning for each cause that blocks replicas, with their number.
pub(super) fn summary(pass: &Pass, planning: &Planning) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for Workload { spec, replicas, .. } in pass.fleet().workloads().all() {
        if spec.follows_nodes() {
            continue;
        }
        for &(replica, _) in replicas {
            if let Some(allocation) = pass.fleet().allocation(&spec.name, replica)
                && let Some(cause) = why_blocked(pass, spec, &allocation, planning)
            {
                *counts.entry(cause).or_default() += 1;
            }
        }
    }
    counts
        .into_iter()
        .map(|(cause, count)| format!("{} may not move: {cause}", counted(count, "replica")))
        .collect()
}

/// Why a replica may not move even by itself, as a phrase for the user. None if it may.
pub(super) fn why_blocked(
    pass: &Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    planning: &Planning,
) -> Option<String> {
    if !pass.may_relocate(spec) {
        let is_in_reach = spec.is_own() || pass.moves_foreign;
        return Some(match (spec.mobility(), &spec.do_not_move) {
            (_, Some(reason)) if is_in_reach => reason.clone(),
            (Mobility::LeftTo(source), _) => format!("placed by {source}"),
            _ => "pinned".to_owned(),
        });
    }
    let node = pass.fleet().node_id(&allocation.node)?;
    if let Some(cause) = of_replica(pass, spec, allocation, node, planning) {
        return Some(cause.to_owned());
    }
    if disrupted_count(pass, spec, planning) >= disruption_limit(spec, planning)? {
        return Some("at a disruption limit".to_owned());
    }
    None
}

/// What blocks a replica on `node`, leaving out disruption limits, which depend on the whole step.
pub(super) fn of_replica(
    pass: &Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    node: NodeId,
    planning: &Planning,
) -> Option<&'static str> {
    if !pass.may_relocate(spec) {
        return Some("pinned");
    }
    if allocation.is_migrating() || pass.fleet().has_stand_in(spec) {
        return Some("migrating");
    }
    let mut spent_budgets = pass.options.budgets.iter().filter(|budget| budget.allowed == 0);
    if spec.run_by().is_some() && spent_budgets.any(|budget| budget.selector.picks(&spec.labels)) {
        return Some("its disruption budget allows no eviction");
    }
    if allocation.size.is_some() {
        return Some("waiting for room to grow");
    }
    if is_in_cooldown(pass, spec, allocation, planning) && !is_in_plan(spec, allocation, planning) {
        return Some("in the cooldown after a move");
    }
    let is_down = pass.fleet().node(node).spec.status() == Status::Down;
    if is_down && evict::lost_for(pass, spec, node).is_none() {
        return Some("on a down node, until replace_after runs out");
    }
    if pass.options.unrunnable.contains(&spec.policy) {
        return Some("under a policy that cannot run");
    }
    None
}

fn is_in_cooldown(
    pass: &Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    planning: &Planning,
) -> bool {
    let cooldown = planning.goal.cooldown.unwrap_or(DEFAULT_COOLDOWN);
    if planning.goal.rests_replacements && spec.placed_for.is_some() {
        return allocation.placed_at.is_some_and(|at| pass.now().since(at) < cooldown);
    }
    let Some(history) = &allocation.moved else { return false };
    let key = history_key(pass, spec, planning.goal.objective);
    // Each further move doubles the cooldown, so a replica that makes every node look bad soon
    // stops moving.
    let doublings = history.shuns(&key, pass.now()).len().clamp(1, limits::MOVES_REMEMBERED) - 1;
    pass.now().since(history.at).ms() < cooldown.ms() << doublings
}

/// Whether the plan has already moved the replica.
fn is_in_plan(spec: &WorkloadSpec, allocation: &AllocationSpec, planning: &Planning) -> bool {
    let Some(replica) = allocation.replica else { return false };
    planning.moved.get(&spec.name).is_some_and(|moved| moved.contains(&replica))
}

/// The most replicas of the workload that may be disrupted. Its own limit overrides the goal's.
pub(super) fn disruption_limit(spec: &WorkloadSpec, planning: &Planning) -> Option<usize> {
    spec.disruption_limit.or(planning.goal.disruption_limit).map(|limit| limit as usize)
}

/// How many replicas of the workload are migrating, or have been moved by the plan.
fn disrupted_count(pass: &Pass, spec: &WorkloadSpec, planning: &Planning) -> usize {
    let moved = planning.moved.get(&spec.name).map_or(0, |moved| moved.len());
    moved + pass.fleet().migrating_count(&spec.name)
}

/// Whether moving `groups` as well would take any workload past its disruption limit.
pub(super) fn exceeds_disruption_limit(
    pass: &Pass,
    groups: &[MoveGroup],
    planning: &Planning,
) -> bool {
    let mut added_by_workload = HashMap::<&str, usize>::new();
    for Member { spec, allocation } in groups.iter().flat_map(|group| &group.members) {
        let Some(limit) = disruption_limit(spec, planning) else { continue };
        let added = added_by_workload.entry(&spec.name).or_default();
        if !is_in_plan(spec, allocation, planning) {
            *added += 1;
        }
        if disrupted_count(pass, spec, planning) + *added > limit {
            return true;
        }
    }
    false
}

/// The nodes where one of the group's replicas would worsen a spread or a preferred `within`.
pub(super) fn barred_by_topology(pass: &Pass, group: &MoveGroup, planning: &Planning) -> NodeSet {
    let mut barred = NodeSet::none(pass.fleet().node_count());
    for member in &group.members {
        barred.add(&planning.spreads.barred(pass.plain_view(), &member.spec, group.node));
        barred.add(&domains::barred(pass.fleet(), &member.spec, group.node));
    }
    barred
}

/// The nodes that the group's replicas were recently moved from, and may not return to.
pub(super) fn previous_nodes(pass: &Pass, group: &MoveGroup, planning: &Planning) -> Vec<NodeId> {
    let mut nodes = Vec::new();
    for Member { spec, allocation } in &group.members {
        let earlier = match (&planning.history_from, allocation.replica) {
            (Some(fleet), Some(replica)) => fleet.allocation(&spec.name, replica),
            _ => None,
        };
        let Some(history) = &earlier.as_ref().unwrap_or(allocation).moved else { continue };
        let key = history_key(pass, spec, planning.goal.objective);
        for name in history.shuns(&key, pass.now()) {
            nodes.extend(pass.fleet().node_id(name));
        }
    }
    nodes
}

/// The key that a replica's history of moves is recorded under. It includes the policy's digest,
/// since a new policy may rightly send the replica back.
pub(super) fn history_key(pass: &Pass, spec: &WorkloadSpec, objective: Objective) -> String {
    match objective {
        Objective::Balance => "balance".to_owned(),
        Objective::Consolidate => "consolidate".to_owned(),
        Objective::Room => "room".to_owned(),
        Objective::Policy => {
            let digest = pass.policies.of(spec).id.digest.trim_start_matches("sha256:");
            let short_digest: String = digest.chars().take(12).collect();
            format!("policy {short_digest}")
        }
    }
}
