//! Which waiting workloads are worth another turn, given what has changed since their last.

use std::sync::Arc;

use super::News;
use super::lineup::{Lineup, Unit};
use super::prospects::{self, FEW_NODES};
use crate::fleet::NodeId;
use crate::model::spec::{Status, WorkloadSpec};
use crate::schedule::{Discipline, Pass, reclaim, reserve};

/// Whether another turn could help a waiting workload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chance {
    None,
    /// An opened node has room for it, unless those ahead of it take that room.
    WhileRoomLasts,
    /// Only a decision can tell.
    Unknown,
}

/// The room that a pass has freed by itself, as when a victim was larger than its preemptor.
pub(crate) struct FreedRoom {
    news: News,
    /// How many of the answer's removals it covers.
    removals: usize,
    /// It has been offered to the waiting workloads above this priority.
    offered_above: i64,
}

impl FreedRoom {
    /// Leaves out the first `removals` of the answer.
    pub fn after(removals: usize) -> Self {
        Self { news: News::default(), removals, offered_above: i64::MAX }
    }
}

/// Lines up the workloads that are due, and the waiting ones that may now fit. It takes the news
/// out of the queue, and returns it.
pub(crate) fn wake(pass: &mut Pass, timers: bool, lineup: &mut Lineup) -> News {
    let fleet = pass.txn.fleet();
    let mut news = pass.queue.take_news(fleet, timers, pass.txn.now());
    // Where nobody may pass, even one that cannot fit stands in the way.
    news.all_opened |= pass.options.discipline == Discipline::Strict;
    for spec in pass.queue.waiting(fleet, &news) {
        match chance(pass, spec, &news) {
            Chance::None => {}
            Chance::WhileRoomLasts => lineup.add(fleet, spec),
            Chance::Unknown => pass.queue.make_due(&spec.name),
        }
    }
    for spec in pass.queue.due().iter().filter_map(|name| fleet.workload_spec(name)) {
        lineup.add(fleet, spec);
    }
    if pass.options.discipline == Discipline::Strict {
        wake_foremost(pass, lineup);
    } else {
        for (shape, _) in pass.queue.parked_concerned(&news) {
            lineup.add_parked(shape);
        }
    }
    news
}

/// Lines up the first of the parked units. Where nobody may pass, no other can be next.
pub(crate) fn wake_foremost(pass: &Pass, lineup: &mut Lineup) {
    if let Some(shape) = pass.queue.parked().foremost() {
        lineup.add_parked(shape);
    }
}

/// Lines up the waiting workloads that could use the room that this pass has freed, and that may be
/// ahead of the next one in line.
pub(crate) fn wake_for_freed_room(pass: &mut Pass, freed: &mut FreedRoom, lineup: &mut Lineup) {
    let fleet = pass.txn.fleet();
    for removal in pass.answer.removed.iter().skip(freed.removals) {
        if let Some(node) = fleet.node_id(&removal.node)
            && fleet.node(node).spec.status() == Status::Ready
        {
            freed.news.opened.push(node);
            freed.offered_above = i64::MAX;
        }
    }
    freed.removals = pass.answer.removed.len();
    if freed.news.opened.is_empty() {
        return;
    }
    let Some(next_priority) = lineup.next_priority(pass) else { return };
    let fleet = pass.txn.fleet();
    // Between queues, priority says nothing about who is ahead.
    let floor = if fleet.has_queues() { i64::MIN } else { next_priority.into() };
    if floor >= freed.offered_above {
        return;
    }
    let offered_above = std::mem::replace(&mut freed.offered_above, floor);
    let is_offered = |priority: i32| floor < priority.into() && offered_above >= priority.into();
    // Whom it could preempt has not changed, so only room that is really free counts.
    let has_room = |spec: &WorkloadSpec| {
        freed.news.opened.iter().any(|&node| fleet.node(node).ledger.fits(spec))
    };

    for spec in pass.queue.waiting(fleet, &freed.news) {
        if is_offered(lineup.ranks.priority(fleet, spec))
            && (pass.queue.due().contains(spec.name.as_str())
                || is_hard_to_foresee(pass, spec)
                || has_room(spec))
        {
            pass.queue.make_due(&spec.name);
            lineup.add(fleet, spec);
        }
    }
    for (shape, group) in pass.queue.parked().groups() {
        if let Some((rank, first)) = group.first()
            && is_offered(rank.priority())
            && (group.is_restless || first.spec.gang.is_some() || has_room(&first.spec))
        {
            lineup.add_parked(shape);
        }
    }
}

/// Lines up the workloads that were waiting to be near what has been placed since the answer's first
/// `placements`. Returns the names in their ranks.
pub(crate) fn wake_drawn(pass: &Pass, placements: usize, lineup: &mut Lineup) -> Vec<Arc<str>> {
    let fleet = pass.fleet();
    let placed = pass.answer.placements.get(placements..).unwrap_or_default();
    let mut woken = Vec::new();
    for same in placed.chunk_by(|a, b| a.workload == b.workload) {
        let Some(target) = fleet.workload_spec(&same[0].workload) else { continue };
        for waiter in fleet.waiters_drawn_to(target) {
            if pass.queue.due().contains(waiter.name.as_str()) {
                lineup.add(fleet, &waiter);
                woken.push(lineup.ranks.of(fleet, &waiter).name);
            }
        }
    }
    woken
}

/// Whether `news` makes another turn worthwhile for a waiting workload that is not parked.
pub(crate) fn chance(pass: &Pass, spec: &WorkloadSpec, news: &News) -> Chance {
    // A scorer that has failed it in this pass would only fail it again.
    if pass.attempts.has_faulted(&spec.name) {
        return Chance::None;
    }
    if news.all_opened || may_now_reserve(pass, spec, news) {
        return Chance::Unknown;
    }
    if news.quota_freed
        && (pass.fleet().queues().is_limited(spec.queue()) || reclaim::may_reclaim(pass, spec))
    {
        return Chance::Unknown;
    }
    if pass.queue.is_restless(&spec.name) && may_have_lifted_refusal(pass, spec, news) {
        return Chance::Unknown;
    }
    if news.opened.is_empty() {
        Chance::None
    } else if is_hard_to_foresee(pass, spec) || news.opened.len() > FEW_NODES {
        Chance::Unknown
    } else if has_prospects(pass, spec, &news.opened) {
        Chance::WhileRoomLasts
    } else {
        Chance::None
    }
}

/// Whether a unit is still worth its turn. The room that woke it may have gone to those ahead.
pub(super) fn may_still_fit(pass: &Pass, unit: &Unit, opened: &[NodeId]) -> bool {
    unit.iter().any(|spec| {
        pass.queue.due().contains(spec.name.as_str()) || has_prospects(pass, spec, opened)
    })
}

/// Whether it has just begun to starve, or starves while a holder has made way.
fn may_now_reserve(pass: &Pass, spec: &WorkloadSpec, news: &News) -> bool {
    let since = pass.workload(spec).history.waiting_since;
    let Some(at) = reserve::starves_at(pass, spec, since) else { return false };
    let has_just_begun = news.timers && news.timers_before < Some(at);
    at <= pass.now() && (news.reservation_ended || has_just_begun)
}

/// For a restless workload: whether anything has happened that its refusal could depend on.
fn may_have_lifted_refusal(pass: &Pass, spec: &WorkloadSpec, news: &News) -> bool {
    news.timers
        || (news.readings && prospects::heeds_readings(pass, spec))
        || (news.replicas && spec.limits_skew() && !pass.attempts.has_had_turn(&spec.name))
        || pass.attempts.is_outdated(&spec.name, &pass.answer)
}

/// Whether room on a node can help it even if none of its replicas would fit there.
fn is_hard_to_foresee(pass: &Pass, spec: &WorkloadSpec) -> bool {
    spec.gang.is_some()
        || spec.standby.is_some()
        || pass.workload(spec).undersized > 0
        || pass.queue.is_restless(&spec.name)
}

/// Whether one of `nodes` has room for it, or is large enough to preempt on or to reserve.
fn has_prospects(pass: &Pass, spec: &WorkloadSpec, nodes: &[NodeId]) -> bool {
    let fleet = pass.fleet();
    let may_reserve = reserve::is_starving(pass, spec, pass.workload(spec).history.waiting_since);
    for &node in nodes {
        let node = fleet.node(node);
        // A replica that is migrating off the node leaves it open to another.
        let has_its_replica = spec.is_one_per_node()
            && node.hosts(&spec.name)
            && fleet.migrating_count(&spec.name) == 0;
        if has_its_replica {
            continue;
        }
        if prospects::could_start_on(pass, spec, node)
            || (may_reserve && prospects::is_large_enough(node, spec))
        {
            return true;
        }
    }
    false
}
