//! Finds the replicas that must move together.
//!
//! A dependant follows its anchor, so the two are one [`MoveGroup`]. A gang or a lockstep workload
//! moves all its replicas in one step, so that step has several groups.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Planning, blockers};
use crate::fleet::{Fleet, Node, NodeId, Resident};
use crate::model::plan::{Action, PlannedMove};
use crate::model::spec::{AllocationSpec, Kind, WorkloadSpec};
use crate::schedule::Pass;

/// One replica of a workload, wherever it runs.
pub(super) struct Replica {
    pub spec: Arc<WorkloadSpec>,
    pub number: u32,
}

/// A replica, with its allocation at the time that its group was formed.
pub(super) struct Member {
    pub spec: Arc<WorkloadSpec>,
    pub allocation: AllocationSpec,
}

/// Replicas that move together from one node to one other node.
pub(super) struct MoveGroup {
    /// The node that they are on.
    pub node: NodeId,
    /// The leader, then the dependants that follow it.
    pub members: Vec<Member>,
}

impl MoveGroup {
    /// The replica that the target is chosen for.
    pub fn leader(&self) -> &Member {
        &self.members[0]
    }

    /// The moves that take the group to the node `to`.
    ///
    /// `leader_standby` is a new standby for the leader. A replica that gets none keeps its own,
    /// or swaps roles with it if that is where it goes.
    pub fn moves(&self, to: &str, leader_standby: Option<&str>, reason: &str) -> Vec<PlannedMove> {
        let leader = self.leader();
        let mut moves = vec![leader.move_to(to, leader_standby, reason.to_owned())];
        for follower in &self.members[1..] {
            moves.push(follower.move_to(to, None, format!("follows {}", leader.spec.name)));
        }
        moves
    }
}

impl Member {
    /// The step number and the scores are left for [`Planning::add`].
    fn move_to(&self, to: &str, new_standby: Option<&str>, reason: String) -> PlannedMove {
        let allocation = &self.allocation;
        let old_standby = allocation.standby.as_deref();
        let standby = match new_standby {
            Some(standby) => Some(standby),
            None if old_standby == Some(to) => Some(allocation.node.as_str()),
            None => old_standby,
        };
        PlannedMove {
            step: 0,
            workload: allocation.workload.clone(),
            replica: allocation.replica.unwrap_or_default(),
            action: Action::between(&allocation.node, old_standby, to, standby),
            from: allocation.node.clone(),
            to: to.to_owned(),
            standby_from: allocation.standby.clone(),
            standby_to: standby.map(str::to_owned),
            score_before: None,
            score_after: 0.0,
            reason,
        }
    }
}

/// Whether the workload moves all its replicas in one step, or none.
pub(super) fn is_all_or_nothing(spec: &WorkloadSpec) -> bool {
    spec.gang.is_some() || spec.kind == Kind::Lockstep
}

/// Whether the workload's replicas may have to move with others. Their groups can then change
/// whenever another replica moves.
pub(super) fn moves_with_others(pass: &Pass, spec: &WorkloadSpec) -> bool {
    is_all_or_nothing(spec)
        || spec.anchor().is_some()
        || pass.fleet().workloads().dependants(&spec.name).next().is_some()
}

/// The replicas that may lead a step, in order of name. A gang or a lockstep workload has one.
pub(super) fn leaders(pass: &Pass) -> Vec<Replica> {
    let workloads = pass.fleet().workloads();
    let mut leaders = Vec::new();
    for workload in workloads.all() {
        let spec = &workload.spec;
        if !pass.may_relocate(spec) || spec.follows_nodes() {
            continue;
        }
        let mut count = workload.replicas.len();
        if is_all_or_nothing(spec) {
            if workloads.first_of_unit(spec) != Some(&spec.name) {
                continue;
            }
            count = 1;
        } else if let Some(anchor) = spec.anchor().and_then(|name| workloads.get(name))
            && anchor.replicas.len() < 2
        {
            // No other node has its anchor, so it can move only when the anchor does.
            continue;
        }
        for &(number, _) in workload.replicas.iter().take(count) {
            leaders.push(Replica { spec: spec.clone(), number });
        }
    }
    leaders
}

/// The groups that move in one step with `leader`. None if any of their replicas may not move.
pub(super) fn for_step(
    pass: &Pass,
    leader: &Replica,
    planning: &Planning,
) -> Option<Vec<MoveGroup>> {
    let groups = form_groups(pass.fleet(), leader)?;
    let placed_by = &planning.goal.placed_by;
    if placed_by.is_some()
        && !groups.iter().any(|group| group.leader().allocation.placed_by == *placed_by)
    {
        return None;
    }
    for group in &groups {
        for Member { spec, allocation } in &group.members {
            // A dependant that belongs to another gang would leave the rest of that gang behind.
            let is_with_leader = is_all_or_nothing(&leader.spec) && spec.gang == leader.spec.gang;
            if is_all_or_nothing(spec) && !is_with_leader {
                return None;
            }
            if blockers::of_replica(pass, spec, allocation, group.node, planning).is_some() {
                return None;
            }
        }
    }
    if blockers::exceeds_disruption_limit(pass, &groups, planning) {
        return None;
    }
    Some(groups)
}

/// The groups that would have to move with `leader`, whether or not they may.
fn form_groups(fleet: &Fleet, leader: &Replica) -> Option<Vec<MoveGroup>> {
    let mut workloads = fleet.workloads().unit(&leader.spec);
    // Anchors come first, so that their dependants join their groups.
    workloads.sort_by_cached_key(|workload| fleet.anchors(&workload.spec).count());

    let mut groups = Vec::new();
    let mut leaving_by_node = HashMap::<NodeId, Vec<&Resident>>::new();
    for workload in workloads {
        let replicas = if is_all_or_nothing(&leader.spec) {
            &workload.replicas[..]
        } else {
            let position = workload.position(leader.number).ok()?;
            &workload.replicas[position..=position]
        };
        for &(number, node) in replicas {
            let resident = fleet.node(node).resident(&workload.spec.name, number)?;
            let leaving = leaving_by_node.entry(node).or_default();
            if is_among(leaving, resident) {
                continue;
            }
            let first = leaving.len();
            add_with_dependants(fleet.node(node), resident, leaving);
            let mut members = Vec::new();
            for resident in &leaving[first..] {
                let spec = resident.workload.clone();
                let allocation = fleet.allocation(&spec.name, resident.replica)?;
                members.push(Member { spec, allocation });
            }
            groups.push(MoveGroup { node, members });
        }
    }
    Some(groups)
}

/// Adds `resident` to those that are leaving `node`, then its dependants, then theirs.
fn add_with_dependants<'a>(
    node: &'a Node,
    resident: &'a Resident,
    leaving: &mut Vec<&'a Resident>,
) {
    let mut next = leaving.len();
    leaving.push(resident);
    while next < leaving.len() {
        let anchor = leaving[next].workload.name.as_str();
        next += 1;
        // Dependants follow only the last of their anchor's replicas to leave the node.
        let mut residents = node.residents().iter();
        if residents.any(|other| other.workload.name == anchor && !is_among(leaving, other)) {
            continue;
        }
        for other in node.residents() {
            if other.workload.anchor() == Some(anchor) && !is_among(leaving, other) {
                leaving.push(other);
            }
        }
    }
}

fn is_among(residents: &[&Resident], resident: &Resident) -> bool {
    residents.iter().any(|&other| std::ptr::eq(other, resident))
}
