//! One turn: all that is done for one workload, or for one gang.

use std::sync::Arc;

use super::fill::{self, Setback};
use super::queue::lineup::Unit;
use super::{Pass, drain, reserve, resize, standby};
use crate::model::answer::{Code, Unplaced};
use crate::model::spec::WorkloadSpec;

/// Places what the unit lacks, reserves room if it starves, and starts the moves that it needs.
pub(crate) fn serve(pass: &mut Pass, unit: &Unit) {
    if unit.is_empty() || pass.stopped {
        return;
    }
    if unit.iter().any(|spec| pass.options.unrunnable.contains(&spec.policy)) {
        // Mending a policy has everything reconsidered.
        for spec in unit {
            pass.queue.dismiss(&spec.name, false);
        }
        return;
    }
    let setback = fill::fill_unit(pass, unit);
    let lost = setback.as_ref().map(|setback| &setback.lost);
    // Neither a scorer's fault nor running out of time shows that a gang does not fit.
    if lost.is_some_and(|lost| lost.failed_by.is_none()) {
        disband_gang(pass, unit);
    }
    let is_hindered = !pass.stopped && reserve::reserve(pass, unit, lost);
    for spec in unit {
        finish_turn(pass, spec, setback.as_ref(), is_hindered);
    }
}

/// Looks after the replicas that one workload of the unit has, and notes how its turn went.
fn finish_turn(
    pass: &mut Pass,
    spec: &Arc<WorkloadSpec>,
    setback: Option<&Setback>,
    is_hindered: bool,
) {
    pass.warn_of_unknown_policy(spec);
    let all_stuck = [
        drain::evacuate(pass, spec),
        resize::grow_replicas(pass, spec),
        standby::mend_standbys(pass, spec),
    ];
    let is_backing_off = all_stuck.iter().flatten().any(|stuck| stuck.is_backing_off);
    let stuck = all_stuck.into_iter().flatten().next().map(|stuck| stuck.decision);

    if !pass.stopped {
        // Where a group's first replicas go decides whether the rest fit, and that follows scores.
        let setback_may_pass = setback.is_some_and(|setback| {
            setback.undone > 0 || setback.was_balked || may_pass(pass, &setback.lost)
        });
        // Any placement may spoil the node that it waits for.
        let has_reservation = !pass.workload(spec).history.reservation.is_empty();
        let is_restless = setback_may_pass
            || is_hindered
            || is_backing_off
            || has_reservation
            || stuck.as_ref().is_some_and(|stuck| may_pass(pass, stuck) || is_confined(stuck));
        pass.queue.dismiss(&spec.name, is_restless);
    }

    let lost = setback.and_then(|setback| share_of(pass, spec, setback));
    if pass.attempts.record(spec, lost, stuck, pass.answer.placements.len()) {
        // Whoever watches the pass counts each replica that is given up on.
        for _ in 0..pass.workload(spec).missing().unwrap_or(1) {
            pass.tick();
        }
    }
}

/// Whether a refusal can lift without room being made on the node refused.
fn may_pass(pass: &Pass, lost: &Unplaced) -> bool {
    let Some(spec) = pass.fleet().workload_spec(&lost.workload) else { return false };
    // A replica with a standby needs a pair of nodes.
    if lost.failed_by.is_some() || spec.standby.is_some() {
        return true;
    }
    lost.rejected.iter().any(|rejection| match rejection.code {
        Code::Veto | Code::Unknown | Code::Skew | Code::AntiAffinity => true,
        Code::Distinct => spec.groupings().next().is_some(),
        Code::Constraint => !spec.constraints.iter().all(|constraint| constraint.is_lasting()),
        _ => false,
    })
}

/// Whether `within` refused a move. Its unit may yet move whole, which any change could allow.
fn is_confined(stuck: &Unplaced) -> bool {
    stuck.rejected.iter().any(|rejection| rejection.code == Code::Within)
}

/// What one workload of a unit is told of the unit's setback.
fn share_of(pass: &Pass, spec: &WorkloadSpec, setback: &Setback) -> Option<Unplaced> {
    let Setback { lost, undone, .. } = setback;
    let is_own = lost.workload == spec.name;
    if !is_own && pass.workload(spec).is_whole() {
        return None;
    }
    let mut share = lost.clone();
    if let Some(gang) = spec.gang() {
        share.reason =
            format!("gang {gang} does not fit whole; for {}, {}", lost.workload, lost.reason)
                .into();
    } else if *undone > 0 {
        share.reason =
            format!("the group finds only {undone} of its nodes; then {}", lost.reason).into();
    }
    if !is_own {
        share.workload = spec.name.clone();
        share.rejected = Arc::default();
        share.verdicts = Vec::new();
    }
    Some(share)
}

/// A gang that cannot be whole gives up the replicas that it has.
fn disband_gang(pass: &mut Pass, unit: &Unit) {
    let Some(gang) = unit[0].gang() else { return };
    let is_moving = unit.iter().any(|spec| pass.fleet().migrating_count(&spec.name) > 0);
    if pass.options.paused || is_moving {
        return;
    }
    let reason = format!("gang {gang} cannot be placed whole");
    for spec in unit.iter().rev() {
        for (replica, node) in pass.workload(spec).replicas.clone().into_iter().rev() {
            pass.remove(pass.removal(&spec.name, replica, node, &reason));
        }
    }
}
