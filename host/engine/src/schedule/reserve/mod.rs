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
use crate::fleet::Fleet;
use crate::fleet::queues::quota::OverLimit;
use crate::model::answer::{Code, Unplaced};
use crate::model::change::Change;
use crate::model::spec::{ReservationTerms, WorkloadSpec};
use prospect::{OVERRUN_GRACE, Start};
use search::Room;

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

impl Fleet {
    /// The first time later than `after` whose passing alone changes a reservation: one falls due,
    /// or stops counting on a replica that has overrun.
    pub fn next_reservation_deadline(&self, after: Timestamp) -> Option<Timestamp> {
        let holders = self.indexes.reserving.iter().filter_map(|name| self.workloads().get(name));
        let starts = holders.filter_map(|holder| holder.history.terms.starts_at);
        let deadlines = starts.flat_map(|start| [start, start + OVERRUN_GRACE]);
        deadlines.filter(|&deadline| deadline > after).min()
    }
}

/// Makes, changes or ends the reservations of a unit. `lost` is the decision at which it stopped,
/// if it did.
pub(super) fn reserve(pass: &mut Pass, unit: &Unit, lost: Option<&Unplaced>) -> Reserved {
    let mut nodes = Vec::new();
    let mut terms = ReservationTerms::default();
    let mut outcome = Reserved::NotEntitled;
    if let Some(lost) = lost
        && let Some(since) = starving_since(pass, unit)
    {
        let claims = Claims::against(pass.view(&unit[0]), &unit[0]);
        let over = quota::limit_reached(pass, unit);
        if !has_slot(pass, &unit[0], &claims, over.as_ref()) {
            outcome = Reserved::NotEntitled;
        } else if over.is_none() && !lacks_room(lost) {
            outcome = Reserved::Pointless { hindered: false };
        } else if over.is_some() {
            // A unit that no node would ever take must not hold up its queue.
            terms.quota_only =
                search::soonest(pass, unit, &Claims::default(), since, true).is_some();
            outcome = if terms.quota_only { Reserved::Holds } else { pointless(pass, unit) };
        } else if let Some(room) = search::soonest(pass, unit, &claims, since, false) {
            terms = terms_for(pass, unit, &room);
            nodes = room.node_names(pass.fleet());
            outcome = Reserved::Holds;
        } else {
            outcome = pointless(pass, unit);
        }
    }
    nodes.resize(unit.len(), Vec::new());
    for (spec, nodes) in unit.iter().zip(nodes) {
        let workload = pass.workload(spec);
        let holds_any = !nodes.is_empty() || (terms.quota_only && workload.next_batch() > 0);
        let terms = if holds_any { terms } else { ReservationTerms::default() };
        if nodes != workload.history.reservation || terms != workload.history.terms {
            let terms = (terms != ReservationTerms::default()).then_some(terms);
            let change = Change::Reserve { workload: spec.name.clone(), nodes, terms };
            pass.commit(change).expect("a pass removes no workload");
        }
    }
    outcome
}

fn pointless(pass: &Pass, unit: &Unit) -> Reserved {
    let hindered = unit.iter().any(|spec| pass.request(spec).filters.look_at_other_nodes());
    Reserved::Pointless { hindered }
}

fn lacks_room(lost: &Unplaced) -> bool {
    let mut codes = lost.rejected.iter().map(|rejection| rejection.code);
    codes.any(|code| matches!(code, Code::Insufficient | Code::Reserved | Code::Failover))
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

/// When the wait began, if any workload of the unit has waited long enough to reserve.
fn starving_since(pass: &Pass, unit: &Unit) -> Option<Timestamp> {
    let mut earliest = None;
    for spec in unit {
        let since = pass.workload(spec).history.waiting_since;
        if starves_at(pass, spec, since).is_some_and(|at| at <= pass.now()) {
            earliest = earliest.into_iter().chain(since).min();
        }
    }
    earliest
}

/// How many of its queue may hold room ahead of a workload that does. The queues divide the
/// policy's number between them, so that a change in their order moves no reservation.
pub(super) fn slots(pass: &Pass, spec: &WorkloadSpec) -> usize {
    pass.policies.of(spec).reservations.div_ceil(pass.fleet().queues().len().max(1))
}

/// Whether the holders ahead of `spec` leave it free to reserve. `over` is the limit that it has
/// reached, if any: only the first of a queue reserves a part of that.
pub(super) fn has_slot(
    pass: &Pass,
    spec: &WorkloadSpec,
    claims: &Claims,
    over: Option<&OverLimit>,
) -> bool {
    match over {
        Some(over) => !over.is_hopeless() && !claims.has_quota_holder,
        None => claims.holders < slots(pass, spec),
    }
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
        quota_only: false,
    }
}
