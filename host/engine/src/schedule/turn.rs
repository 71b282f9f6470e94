//! One turn: all that is done for one workload, or for one gang.

use std::sync::Arc;

use super::fill::{self, Setback};
use super::queue::lineup::Unit;
use super::queue::{parked, prospects};
use super::reserve::Reserved;
use super::{Pass, drain, reclaim, reserve, resize, standby};
use crate::fleet::rank::Ranks;
use crate::model::answer::{Code, Unplaced};
use crate::model::spec::WorkloadSpec;

/// What one turn shows about the units of the same shape that are behind it.
#[derive(Clone, Copy, Default)]
pub(crate) struct TurnEnd {
    /// `None` if the unit has all its replicas.
    pub refused: Option<Refused>,
    /// Set if the unit was free to reserve, and found no node worth waiting for.
    pub cannot_reserve: Option<Refused>,
}

/// Which property of a unit caused its refusal, and so which other units would be refused too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refused {
    /// What it asks for, so all of its shape would be refused.
    Shape,
    /// That it would run into a reservation, so a shorter one might not be.
    Length,
    /// Perhaps its class or its labels.
    Identity,
    /// Perhaps anything about it.
    Itself,
}

/// Places what the unit lacks, reserves room if it starves, and starts the moves that it needs.
pub(crate) fn serve(pass: &mut Pass, unit: &Unit) -> TurnEnd {
    loop {
        let before = undersized_and_migrating(pass, unit);
        let end = serve_once(pass, unit);
        // A replica that has taken its new size, or moved, may have made way for a missing one.
        // That one has first call, so the turn goes on.
        if end.refused.is_none() || undersized_and_migrating(pass, unit) == before {
            return end;
        }
    }
}

/// How many of the unit's replicas keep an old size, and how many are migrating.
fn undersized_and_migrating(pass: &Pass, unit: &Unit) -> (usize, usize) {
    let undersized = unit.iter().map(|spec| pass.workload(spec).undersized).sum();
    let migrating = unit.iter().map(|spec| pass.fleet().migrating_count(&spec.name)).sum();
    (undersized, migrating)
}

fn serve_once(pass: &mut Pass, unit: &Unit) -> TurnEnd {
    if unit.is_empty() || pass.stopped {
        return TurnEnd::default();
    }
    if unit.iter().any(|spec| pass.options.unrunnable.contains(&spec.policy)) {
        // Mending a policy has everything reconsidered.
        for spec in unit {
            pass.queue.dismiss(pass.txn.fleet(), &spec.name, false);
        }
        return TurnEnd::default();
    }
    let setback = brief_refusal(pass, unit).or_else(|| fill_or_make_room(pass, unit));
    let lost = setback.as_ref().map(|setback| &setback.lost);
    // Neither a scorer's fault nor running out of time shows that a gang does not fit.
    if lost.is_some_and(|lost| lost.failed_by.is_none()) {
        disband_gang(pass, unit);
    }
    let mut reserved = Reserved::NotEntitled;
    if !pass.stopped {
        reserved = reserve::reserve(pass, unit, lost);
    }
    let is_short = unit.iter().any(|spec| !pass.workload(spec).is_whole());
    let refused = setback.as_ref().filter(|_| is_short).map(|setback| blame(pass, unit, setback));
    let cannot_reserve = match (reserved, refused) {
        (Reserved::NotEntitled | Reserved::Holds, _) => None,
        (_, Some(Refused::Itself | Refused::Identity)) => refused,
        (Reserved::Pointless { hindered: true }, _) => Some(Refused::Identity),
        (Reserved::Pointless { hindered: false }, _) => Some(Refused::Shape),
    };
    let end = TurnEnd { refused, cannot_reserve };
    let is_restless = reserved == Reserved::Holds
        || reserved == Reserved::Pointless { hindered: true }
        || setback.as_ref().is_some_and(|setback| setback_may_pass(pass, unit, setback));

    let mut has_stuck_replica = false;
    let mut restless = Vec::new();
    for spec in unit {
        let stuck = finish_turn(pass, spec, setback.as_ref());
        has_stuck_replica |= stuck.is_some();
        restless.push(is_restless || stuck == Some(Stuck::ForNow));
    }
    if pass.stopped {
        // It may have been parked, and its turn is not over.
        pass.queue.make_due(&unit[0].name);
    } else if lost.is_some_and(|lost| lost.failed_by.is_none())
        && !has_stuck_replica
        && parked::can_park(pass.fleet(), unit)
    {
        park(pass, unit, end, is_restless);
    } else {
        // A parked unit is looked at whenever it may have passed a holder. This one must ask.
        let may_pass_holder = lost.is_some() && pass.has_changing_order(&unit[0]);
        for (spec, is_restless) in unit.iter().zip(restless) {
            let is_restless = is_restless || (may_pass_holder && !spec.follows_nodes());
            pass.queue.dismiss(pass.txn.fleet(), &spec.name, is_restless);
        }
    }
    end
}

/// Under a policy with `make_room`, moves come before preemption.
fn fill_or_make_room(pass: &mut Pass, unit: &Unit) -> Option<Setback> {
    if let Some(make_room) = pass.room_maker
        && makes_room(pass, unit)
        && !unit.iter().any(|spec| pass.awaits_room(spec))
    {
        let setback = pass.without_preemption(|pass| fill::fill_unit(pass, unit))?;
        if setback.lost.failed_by.is_none() && reserve::lacks_room(&setback.lost) {
            make_room(pass, unit);
        }
    }
    fill::fill_unit(pass, unit)
}

fn makes_room(pass: &Pass, unit: &Unit) -> bool {
    !pass.options.paused
        && !pass.options.only_preempts
        && unit.iter().any(|spec| pass.policies.of(spec).make_room && !spec.follows_nodes())
}

/// Spares a wide gang from being placed replica by replica, only to be taken back.
fn brief_refusal(pass: &Pass, unit: &Unit) -> Option<Setback> {
    if !pass.options.brief_refusals
        || unit[0].gang().is_none()
        || makes_room(pass, unit)
        || unit.iter().any(|spec| pass.policies.let_preempt(spec))
    {
        return None;
    }
    let short = unit.iter().find(|spec| prospects::lacks_free_room(pass, spec))?;
    let reason = "not enough room".to_owned();
    let lost = Unplaced::everywhere(pass.fleet(), &short.name, Code::Insufficient, reason);
    Some(Setback { lost, undone: 0, was_balked: false, lacks_domain: false })
}

fn park(pass: &mut Pass, unit: &Unit, end: TurnEnd, is_restless: bool) {
    let rank = pass.rank_before_order(Ranks::default().of(pass.fleet(), &unit[0]));
    let Some(group) = pass.queue.park(pass.txn.fleet(), unit, rank) else { return };
    if end.refused == Some(Refused::Shape) {
        // No node is left where anything else could refuse the others.
        group.is_restless = is_restless;
    } else {
        group.is_restless |= is_restless;
    }
    if let Some(cause) = end.cannot_reserve {
        group.cannot_reserve = cause == Refused::Shape;
    }
}

/// What a replica waits for, if it must move, grow or get a standby and has nowhere to go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stuck {
    UntilRoomIsMade,
    /// It may get there with no room being made.
    ForNow,
}

/// Looks after the replicas that one workload of the unit has, and notes how its turn went.
fn finish_turn(
    pass: &mut Pass,
    spec: &Arc<WorkloadSpec>,
    setback: Option<&Setback>,
) -> Option<Stuck> {
    pass.warn_of_unknown_policy(spec);
    let all_stuck = [
        drain::evacuate(pass, spec),
        resize::grow_replicas(pass, spec),
        standby::mend_standbys(pass, spec),
    ];
    let is_backing_off = all_stuck.iter().flatten().any(|stuck| stuck.is_backing_off);
    let stuck = all_stuck.into_iter().flatten().next().map(|stuck| stuck.decision);
    let outlook = stuck.as_ref().map(|stuck| {
        if is_backing_off || may_pass(pass, stuck) || is_confined(stuck) {
            Stuck::ForNow
        } else {
            Stuck::UntilRoomIsMade
        }
    });

    let lost = setback.and_then(|setback| share_of(pass, spec, setback));
    if pass.attempts.record(spec, lost, stuck, pass.answer.placements.len()) {
        // Whoever watches the pass counts each replica that is given up on.
        for _ in 0..pass.workload(spec).missing().unwrap_or(1) {
            pass.tick();
        }
    }
    outlook
}

/// Works out how far a unit's setback holds for the others of its shape.
fn blame(pass: &Pass, unit: &Unit, setback: &Setback) -> Refused {
    let mut is_reserved = false;
    let mut is_particular = setback.was_balked || depends_on_scores(unit, setback);
    for rejection in setback.lost.rejected.iter() {
        match rejection.code {
            Code::Down | Code::Draining | Code::Ineligible | Code::Pinned | Code::Taint => {}
            Code::Constraint | Code::Insufficient | Code::Failover => {}
            Code::Reserved | Code::Quota => is_reserved = true,
            // Labels and classes bear on a domain's room only through an anti-affinity.
            Code::Within if setback.lacks_domain => {
                is_particular |= unit.iter().any(|spec| !spec.anti_affinity.is_empty());
            }
            _ => is_particular = true,
        }
    }
    // Whom it can preempt depends on every rule, and not only on the first to refuse each node.
    is_particular |= unit
        .iter()
        .any(|spec| pass.policies.let_preempt(spec) && pass.filters(spec).look_at_other_nodes());
    let is_told_apart = unit.iter().any(|spec| pass.policies.of(spec).reads_name_or_duration());
    if setback.lost.failed_by.is_some() || (is_reserved && (is_particular || unit.len() > 1)) {
        Refused::Itself
    } else if is_particular {
        if is_told_apart { Refused::Itself } else { Refused::Identity }
    } else if is_reserved {
        Refused::Length
    } else {
        Refused::Shape
    }
}

/// Whether other nodes for a group's first replicas might have let the rest fit. They would not,
/// if all its replicas are alike and none bears on another.
fn depends_on_scores(unit: &Unit, setback: &Setback) -> bool {
    let is_uniform = match unit.as_slice() {
        [only] => only.groupings().next().is_none() && only.affinity_to.is_empty(),
        _ => false,
    };
    setback.undone > 0 && !is_uniform
}

/// Whether the unit might fare better with no room being made.
fn setback_may_pass(pass: &Pass, unit: &Unit, setback: &Setback) -> bool {
    depends_on_scores(unit, setback)
        || setback.was_balked
        // Room that is freed anywhere may let something move out of its way.
        || makes_room(pass, unit)
        || may_pass(pass, &setback.lost)
        || reclaim::may_reclaim(pass, &unit[0])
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

/// The refusal to report for one workload of the unit. `None` if it is whole, and another member
/// was the one refused.
pub(crate) fn share_of(pass: &Pass, spec: &WorkloadSpec, setback: &Setback) -> Option<Unplaced> {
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
    // Another system may be about to replace the missing member, and is left to judge that.
    let is_run_by_another = unit.iter().any(|spec| spec.placed_for.is_some());
    if pass.options.paused || is_moving || is_run_by_another {
        return;
    }
    let reason = format!("gang {gang} cannot be placed whole");
    for spec in unit.iter().rev() {
        for (replica, node) in pass.workload(spec).replicas.clone().into_iter().rev() {
            pass.remove(pass.removal(&spec.name, replica, node, &reason));
        }
    }
}
