//! Keeps room for replicas that have waited long, so that a stream of small ones cannot starve them.
//!
//! - This file decides who reserves, and on what terms.
//! - [`search`] finds the room that will be free soonest.
//! - [`prospect`] says when one node will have it.

mod prospect;
pub(crate) mod search;

use super::queue::lineup::Unit;
use super::{Discipline, Pass, quota};
use crate::base::Timestamp;
use crate::decide::claims::Claims;
use crate::fleet::queues::quota::QueueAmounts;
use crate::model::answer::{Code, Unplaced};
use crate::model::change::Change;
use crate::model::spec::{ReservationTerms, WorkloadSpec};
pub(crate) use prospect::Start;
use search::{Room, Wish};

/// What came of a unit's wish to reserve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reserved {
    /// It does not wait, has not waited long enough, or has too many holders ahead of it.
    NotEntitled,
    Holds,
    /// Waiting would not help it. If it is `hindered`, a change on any node might alter that.
    Pointless {
        hindered: bool,
    },
}

/// What a unit that has waited long enough may reserve.
pub(super) enum Entitlement {
    Room,
    /// A part of its queue's limit.
    Quota,
}

/// Makes, changes or ends the reservations of a unit. `lost` is the decision at which it stopped,
/// if it did.
pub(super) fn reserve(pass: &mut Pass, unit: &Unit, lost: Option<&Unplaced>) -> Reserved {
    if lost.is_some() && unit.iter().any(|spec| pass.awaits_room(spec)) {
        return Reserved::Holds;
    }
    let mut nodes = Vec::new();
    let mut terms = ReservationTerms::default();
    let mut outcome = Reserved::NotEntitled;
    if let Some(lost) = lost
        && let Some(since) = starving_since(pass, unit)
    {
        let claims = Claims::against(pass.view(&unit[0]), &unit[0]);
        outcome = Reserved::Holds;
        match entitlement(pass, unit, &claims) {
            None => outcome = Reserved::NotEntitled,
            Some(Entitlement::Quota) => {
                // A unit that no node would ever take must not hold up its queue.
                let anywhere = Wish::From(Start::Now);
                let room = search::soonest(pass, unit, &Claims::default(), since, anywhere);
                terms.quota_only = room.is_some();
            }
            Some(Entitlement::Room) => {
                if lacks_room(lost)
                    && let Some(room) = search::soonest(pass, unit, &claims, since, Wish::ToReserve)
                {
                    terms = terms_for(pass, unit, &room);
                    nodes = room.node_names(pass.fleet());
                }
            }
        }
        if outcome == Reserved::Holds && nodes.is_empty() && !terms.quota_only {
            let hindered = unit.iter().any(|spec| pass.filters(spec).look_at_other_nodes());
            outcome = Reserved::Pointless { hindered };
        }
    }
    nodes.resize(unit.len(), Vec::new());
    for (spec, nodes) in unit.iter().zip(nodes) {
        let workload = pass.workload(spec);
        let holds_any = !nodes.is_empty() || (terms.quota_only && workload.next_batch() > 0);
        let terms = if holds_any { terms } else { ReservationTerms::default() };
        if nodes != workload.history.reservation || terms != workload.history.terms {
            if !nodes.is_empty() {
                // One that was refused these nodes for something else now lacks room, and may reserve.
                pass.queue.make_restless_due();
            }
            let terms = (terms != ReservationTerms::default()).then_some(terms);
            let change = Change::Reserve { workload: spec.name.clone(), nodes, terms };
            pass.commit(change).expect("a pass removes no workload");
        }
    }
    outcome
}

pub(super) fn lacks_room(lost: &Unplaced) -> bool {
    let mut codes = lost.rejected.iter().map(|rejection| rejection.code);
    codes.any(|code| code.is_of_room() || code == Code::Within)
}

/// When a workload that has waited `since` then may reserve.
pub(super) fn starves_at(
    pass: &Pass,
    spec: &WorkloadSpec,
    since: Option<Timestamp>,
) -> Option<Timestamp> {
    if pass.options.discipline != Discipline::Fair {
        return None;
    }
    pass.policies.of(spec).reserve_after.ends(since?)
}

/// Whether a workload that has waited `since` then has waited long enough to reserve.
pub(super) fn is_starving(pass: &Pass, spec: &WorkloadSpec, since: Option<Timestamp>) -> bool {
    starves_at(pass, spec, since).is_some_and(|at| at <= pass.now())
}

/// When the wait began, if any workload of the unit has waited long enough to reserve.
fn starving_since(pass: &Pass, unit: &Unit) -> Option<Timestamp> {
    let mut earliest = None;
    for spec in unit {
        let since = pass.workload(spec).history.waiting_since;
        if is_starving(pass, spec, since) {
            earliest = earliest.into_iter().chain(since).min();
        }
    }
    earliest
}

/// How many of its queue may hold room ahead of a workload that does. The queues divide the
/// policy's number between them, so that a change in their order moves no reservation.
fn slots(pass: &Pass, spec: &WorkloadSpec) -> usize {
    pass.policies.of(spec).reservations.div_ceil(pass.fleet().queues().len().max(1))
}

/// What the holders ahead of `unit` leave it free to reserve. Only the first of a queue to wait for
/// its limit reserves a part of that.
pub(super) fn entitlement(pass: &Pass, unit: &Unit, claims: &Claims) -> Option<Entitlement> {
    let queues = pass.fleet().queues();
    let queue = unit[0].queue();
    if queues.is_limited(queue) {
        let demand = quota::next_demand(pass.fleet(), unit);
        if let Some(over) = queues.over_limit(queue, &demand, &QueueAmounts::default()) {
            return (!over.is_hopeless() && !claims.has_quota_holder).then_some(Entitlement::Quota);
        }
        if queues.over_limit(queue, &demand, &claims.all_quota).is_some() {
            return None;
        }
    }
    (claims.holders < slots(pass, &unit[0])).then_some(Entitlement::Room)
}

/// The terms on which `unit` holds `room`, or would.
pub(crate) fn terms_for(pass: &Pass, unit: &Unit, room: &Room) -> ReservationTerms {
    let now = pass.now();
    let delayed = unit.iter().any(|spec| {
        let old = pass.workload(spec).history.terms;
        old.delayed || old.starts_at.is_some_and(|start| start < now)
    });
    let starts_at = match room.start {
        Start::Now => Some(now),
        Start::At(time) => Some(time),
        Start::Unknown => None,
    };
    let backfill = unit.iter().all(|spec| pass.policies.of(spec).backfill);
    ReservationTerms {
        starts_at,
        duration: starts_at.and(room.duration),
        lends: backfill && !delayed && starts_at.is_some(),
        delayed,
        ..ReservationTerms::default()
    }
}
