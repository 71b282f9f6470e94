//! Moves one replica to another node. It starts on the new node before it leaves the old.

use std::sync::Arc;

use super::choose::{self, Outcome};
use super::{Pass, standby};
use crate::base::Timestamp;
use crate::decide::decision::Request;
use crate::fleet::{Fleet, Levels, NodeId, NodeSet};
use crate::model::answer::{Code, Placement, Removal, Unplaced};
use crate::model::change::{Change, Move, MoveEnd};
use crate::model::spec::{AllocationSpec, MoveCause, StandIn, Status, WorkloadSpec};

/// A replica that is to move, and cannot yet.
pub(super) struct Stuck {
    /// Its reason reads on from the replica's name.
    pub decision: Unplaced,
    /// Whether time alone may free it.
    pub is_backing_off: bool,
}

/// The refusal of a replica that must wait `until` then, after a failed move.
pub(super) fn backing_off(allocation: &AllocationSpec, until: Timestamp) -> Unplaced {
    Unplaced::because(allocation, format!("its last move failed; the next try is at {until}"))
}

impl Stuck {
    /// Notes one more replica that stays. The first one speaks for its workload.
    pub fn note(first: &mut Option<Self>, staying: &str, decision: Unplaced, is_backing_off: bool) {
        let reason = format!("{staying} {}", decision.reason).into();
        let decision = Unplaced { reason, ..decision };
        first.get_or_insert(Self { decision, is_backing_off }).is_backing_off |= is_backing_off;
    }
}

/// Whether something on `node` must follow the workload's replica from there.
pub(super) fn is_followed(fleet: &Fleet, spec: &WorkloadSpec, node: NodeId) -> bool {
    let mut residents = fleet.node(node).residents().iter();
    residents.any(|other| other.is_movable() && other.workload.anchor() == Some(&spec.name))
}

/// Starts the replica's move to another node, or returns the decision that found none.
pub(super) fn move_off(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    reason: &str,
) -> Result<(), Unplaced> {
    let removal = allocation.clone().removal(reason);
    let from = pass.fleet().node_id(&allocation.node).expect("it is on that node");
    let is_followed = is_followed(pass.fleet(), spec, from);
    let request = |pass: &Pass| {
        let mut request = pass.request(spec);
        request.filters.prefer_domains(pass.view(spec), spec);
        if is_followed {
            request.filters.insist();
        }
        let own = NodeSet::of(pass.fleet().node_count(), [from]);
        request.filters.keep_off(own, Code::Distinct, "runs the replica itself");
        request
    };
    // The replica itself must not stand in the way of the rules that keep replicas apart.
    let (node, mut placement) = pass.without([removal.clone()], |pass| {
        let (node, mut placement) = match choose_drain_target(pass, allocation, &request) {
            Some(target) => target,
            None => choose::choose_avoiding_failures(pass, allocation, &request)?,
        };
        if spec.standby.is_some() {
            placement.standby = standby_after_move(pass, spec, allocation, node);
        }
        Ok::<_, Unplaced>((node, placement))
    })?;
    placement.devices = pass.fleet().node(node).ledger.pick_devices(spec);
    start_move(pass, spec, removal, placement);
    Ok(())
}

/// Starts the replica's move to `node`, or else to the best other one.
pub(crate) fn move_towards(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    node: NodeId,
    reason: &str,
) -> Result<(), Unplaced> {
    let replica = (spec.name.clone(), allocation.replica.unwrap_or_default());
    pass.drain_targets.insert(replica.clone(), node);
    let outcome = move_off(pass, spec, allocation, reason);
    pass.drain_targets.remove(&replica);
    outcome
}

/// Starts the move of a replica that another system runs, by keeping its room on the new node. That
/// system's adapter does the rest.
pub(crate) fn start_stand_in(pass: &mut Pass, spec: &WorkloadSpec, stand_in: StandIn) {
    let node = stand_in.to.clone();
    let stand_in = spec.stood_in_for(stand_in);
    let allocation = AllocationSpec {
        workload: stand_in.name.clone(),
        replica: Some(0),
        node,
        placed_at: Some(pass.now()),
        ..AllocationSpec::default()
    };
    // A fleet that is at its limit of workloads moves nothing.
    if pass.commit(Change::PutWorkload(Arc::new(stand_in))).is_ok() {
        pass.commit_filtered(Change::Allocate(allocation));
    }
}

/// The node that a search has chosen for the replica, if there is one and it still takes it.
fn choose_drain_target(
    pass: &mut Pass,
    allocation: &AllocationSpec,
    request: &dyn Fn(&Pass) -> Request,
) -> Option<(NodeId, Placement)> {
    let &target = pass.drain_targets.get(&(allocation.workload.clone(), allocation.replica?))?;
    let mut request = request(pass);
    let others = NodeSet::of(pass.fleet().node_count(), [target]).inverted();
    let reason = "left aside, so that more replicas fit";
    request.filters.keep_off(others, Code::Reserved, reason);
    match choose::choose(pass, &mut request) {
        Outcome::Won(mut winners) => Some(winners.swap_remove(0)),
        Outcome::Lost(_) => None,
    }
}

/// The standby of a replica that moves to `to`. It keeps the one that it has if it can, since that
/// already holds its data.
fn standby_after_move(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    to: NodeId,
) -> Option<String> {
    let fleet = pass.fleet();
    if let Some(old) = allocation.standby.as_deref().and_then(|name| fleet.node_id(name))
        && old != to
        && fleet.share_a_domain(Levels::of(fleet, spec).required(), old, to)
        && fleet.node(old).ledger.lack_as_standby(spec, fleet.name(to)).is_none()
    {
        return allocation.standby.clone();
    }
    standby::find_standby(pass, spec, to).ok()
}

/// Commits a replica's move, and reports it. The move is completed at once, unless someone will
/// report its end.
pub(super) fn start_move(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    removal: Removal,
    mut placement: Placement,
) {
    let Removal { workload, replica, node: from, reason } = removal.clone();
    if spec.placed_for.is_some() {
        let is_draining = pass.fleet().node_status(&from) == Some(Status::Draining);
        let cause = if is_draining { MoveCause::Drain } else { MoveCause::Room };
        let stand_in = StandIn { workload, from, to: placement.node, cause, reason };
        start_stand_in(pass, spec, stand_in);
        return;
    }
    pass.commit_filtered(Change::Move(Move {
        workload: workload.clone(),
        replica,
        from: from.clone(),
        to: placement.node.clone(),
        devices: placement.devices.clone(),
        standby: placement.standby.clone(),
        objective: None,
        placed_by: pass.policies.of(spec).id.versioned(),
        reason: reason.clone(),
    }));
    placement.replica = replica;
    placement.reason = format!("moves off {from}: {reason}");
    placement.migrating_from = Some(from.clone());
    pass.report_placement(spec, placement);
    if !pass.options.tracks_moves && spec.disruption_limit.is_none() {
        let end = MoveEnd { workload, replica, success: true, leaves: Some(from), reason };
        pass.commit(Change::EndMove(end)).expect("it is migrating");
        pass.report_removal(removal);
    }
}
