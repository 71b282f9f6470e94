//! Finds each replica its standby, and lets that take over when the replica's node is lost.

use super::Pass;
use super::choose::{self, Outcome};
use super::migrate::{Stuck, backing_off};
use crate::decide::decision::Request;
use crate::fleet::{Ledger, NodeId};
use crate::model::Explain;
use crate::model::answer::{Placement, Removal, Unplaced};
use crate::model::change::{Change, Move};
use crate::model::spec::{AllocationSpec, Devices, Status, WorkloadSpec};

/// Nodes that are tried for a replica before it is given up for want of a standby.
const PRIMARIES: usize = 16;

/// Chooses the standby of a replica on `primary`. The workload's own scorers judge the nodes, by
/// what a standby holds and reserves.
pub(super) fn find_standby(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    primary: NodeId,
) -> Result<String, Unplaced> {
    find_standby_for(pass, spec, primary, &AllocationSpec::default())
}

/// As [`find_standby`], minding the size and the failed moves of `allocation`.
fn find_standby_for(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    primary: NodeId,
    allocation: &AllocationSpec,
) -> Result<String, Unplaced> {
    let size = allocation.size.as_deref();
    let request =
        |pass: &Pass| Request::for_standby(pass.view(spec), pass.workload(spec), size, primary);
    // Nobody is shown a standby's candidates.
    let explain = std::mem::replace(&mut pass.explain, Explain::Best(0));
    let chosen = choose::choose_avoiding_failures(pass, allocation, &request);
    pass.explain = explain;
    match chosen {
        Ok((_, placement)) => Ok(placement.node),
        Err(lost) => {
            let reason = format!("no standby for {}; {}", pass.fleet().name(primary), lost.reason);
            Err(Unplaced { reason: reason.into(), ..lost })
        }
    }
}

/// As [`choose::choose`], but of the nodes that a standby can be found for.
pub(crate) fn choose_with_standby(pass: &mut Pass, request: &mut Request) -> Outcome {
    if request.workload.standby.is_none() {
        return choose::choose(pass, request);
    }
    let mut first_loss = None;
    for _ in 0..PRIMARIES {
        let (node, mut placement) = match choose::choose(pass, request) {
            Outcome::Won(mut winners) => winners.swap_remove(0),
            Outcome::Lost(lost) => return Outcome::Lost(first_loss.unwrap_or(lost)),
        };
        match find_standby(pass, &request.workload, node) {
            Ok(standby) => {
                placement.standby = Some(standby);
                return Outcome::Won(vec![(node, placement)]);
            }
            Err(lost) if lost.failed_by.is_some() => return Outcome::Lost(lost),
            Err(lost) => first_loss = first_loss.or(Some(lost)),
        }
        request.filters.pass_over(pass.fleet().node_count(), node);
    }
    Outcome::Lost(first_loss.expect("a node was tried"))
}

/// Finds the standbys that are missing, or on a draining node.
pub(super) fn mend_standbys(pass: &mut Pass, spec: &WorkloadSpec) -> Option<Stuck> {
    if spec.standby.is_none() || spec.is_foreign() {
        return None;
    }
    let mut stuck = None;
    for (replica, node) in pass.workload(spec).replicas.clone() {
        let Some(allocation) = pass.fleet().allocation(&spec.name, replica) else { continue };
        let Some(reason) = cause_for_new_standby(pass, spec, &allocation) else { continue };
        let has_standby = allocation.standby.is_some();
        if has_standby && let Some(until) = allocation.backs_off_until(pass.now()) {
            let staying = "keeps its draining standby, since";
            Stuck::note(&mut stuck, staying, backing_off(&allocation, until), true);
            continue;
        }
        let is_tracked = pass.options.tracks_moves || spec.disruption_limit.is_some();
        match find_standby_for(pass, spec, node, &allocation) {
            Ok(standby) if has_standby && is_tracked => {
                migrate_standby(pass, &allocation, standby, reason);
            }
            Ok(standby) => set_standby(pass, &allocation, Some(standby), reason),
            Err(lost) => Stuck::note(&mut stuck, "finds", Unplaced { replica, ..lost }, false),
        }
        if !pass.tick() {
            break;
        }
    }
    stuck
}

fn cause_for_new_standby(
    pass: &Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
) -> Option<&'static str> {
    if allocation.is_migrating() {
        return None;
    }
    let Some(standby) = &allocation.standby else { return Some("it had none") };
    let must_move = pass.fleet().node_status(standby) == Some(Status::Draining);
    if must_move && spec.is_movable() && !pass.options.paused && pass.fleet().may_disrupt(spec) {
        return Some("its standby is draining");
    }
    None
}

/// Starts the move of a standby. The old one keeps its copy until the new one is reported ready.
fn migrate_standby(pass: &mut Pass, allocation: &AllocationSpec, standby: String, reason: &str) {
    let change = allocation.standby_change(Some(standby), reason);
    pass.commit_filtered(Change::Move(Move {
        workload: change.workload.clone(),
        replica: change.replica,
        from: allocation.node.clone(),
        to: allocation.node.clone(),
        devices: Devices::new(),
        standby: change.standby.clone(),
        objective: None,
        placed_by: None,
        reason: change.reason.clone(),
    }));
    pass.answer.standbys.push(change);
}

pub(super) fn set_standby(
    pass: &mut Pass,
    allocation: &AllocationSpec,
    standby: Option<String>,
    reason: &str,
) {
    let change = allocation.standby_change(standby, reason);
    pass.commit_filtered(Change::SetStandby(change.clone()));
    pass.answer.standbys.push(change);
}

/// A resource that a standby of `spec` holds, and that is overbooked in `ledger`.
pub(super) fn overbooked_resource<'s>(ledger: &Ledger, spec: &'s WorkloadSpec) -> Option<&'s str> {
    for (resource, _, is_held) in spec.standby_demands() {
        if is_held && ledger.account(resource).is_some_and(|account| account.is_overbooked()) {
            return Some(resource);
        }
    }
    None
}

/// Takes a replica off its node. Its standby takes over if it can, even on a node that is closed to
/// new replicas.
pub(super) fn fail_over_or_remove(pass: &mut Pass, removal: Removal) {
    if let Some(allocation) = pass.fleet().allocation(&removal.workload, removal.replica)
        && let Some(heir) =
            allocation.standby.as_deref().and_then(|name| pass.fleet().node_id(name))
        && let Some(spec) = pass.fleet().workload_spec(&removal.workload).cloned()
        && can_take_over(pass, &spec, heir, &removal)
    {
        fail_over(pass, &spec, &allocation, removal);
    } else {
        pass.remove(removal);
    }
}

fn can_take_over(pass: &mut Pass, spec: &WorkloadSpec, heir: NodeId, removal: &Removal) -> bool {
    pass.without([removal.clone()], |pass| {
        let mut filters = pass.request(spec).filters;
        filters.keep_evicting();
        filters.refusals(pass.view(spec), &[heir]).concat().is_empty()
    })
}

fn fail_over(pass: &mut Pass, spec: &WorkloadSpec, allocation: &AllocationSpec, removal: Removal) {
    pass.warn_of_unknown_policy(spec);
    let change = allocation.standby_change(allocation.standby.clone(), &removal.reason);
    pass.commit(Change::FailOver(change)).expect("it has that standby");
    let AllocationSpec { workload, node, devices, .. } =
        pass.fleet().allocation(&spec.name, removal.replica).expect("it has failed over");
    let placement = Placement {
        workload,
        replica: removal.replica,
        node,
        devices,
        reason: format!("fails over from {}: {}", removal.node, removal.reason),
        feasible: 1,
        ..Placement::default()
    };
    pass.report_removal(removal);
    pass.report_placement(spec, placement);
}
