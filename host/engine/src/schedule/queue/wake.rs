//! Which waiting workloads are worth another turn, given what has changed since their last.

use super::News;
use super::lineup::{Lineup, Unit};
use crate::base::{Timestamp, limits};
use crate::fleet::rank::Rank;
use crate::fleet::{Node, NodeId};
use crate::model::spec::{Status, WorkloadSpec};
use crate::schedule::Pass;

/// With more nodes opened than this, a decision is cheaper than looking at each.
const FEW_NODES: usize = 64;

/// What a waiting workload can hope for from another turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hope {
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
    offered_above: i32,
}

impl FreedRoom {
    /// Leaves out the first `removals` of the answer.
    pub fn after(removals: usize) -> Self {
        Self { news: News::default(), removals, offered_above: i32::MAX }
    }
}

/// Lines up the workloads that are due, and the waiting ones that may now fit. It takes the news
/// out of the queue, and returns the nodes that were opened.
pub(crate) fn wake(pass: &mut Pass, timers: bool, lineup: &mut Lineup) -> Vec<NodeId> {
    let fleet = pass.txn.fleet();
    let news = pass.queue.take_news(fleet, timers, pass.txn.now());
    for spec in pass.queue.waiting(fleet, &news) {
        match hope(pass, spec, &news) {
            Hope::None => {}
            Hope::WhileRoomLasts => lineup.add(fleet, spec),
            Hope::Unknown => pass.queue.make_due(&spec.name),
        }
    }
    for spec in pass.queue.due().iter().filter_map(|name| fleet.workload_spec(name)) {
        lineup.add(fleet, spec);
    }
    news.opened
}

/// Lines up the waiting workloads that could use the room that this pass has freed, and that have
/// a higher priority than the next one in line.
pub(crate) fn wake_for_freed_room(pass: &mut Pass, freed: &mut FreedRoom, lineup: &mut Lineup) {
    let Some(next_priority) = lineup.next_priority() else { return };
    let fleet = pass.txn.fleet();
    for removal in pass.answer.removed.iter().skip(freed.removals) {
        if let Some(node) = fleet.node_id(&removal.node)
            && fleet.node(node).spec.status() == Status::Ready
        {
            freed.news.opened.push(node);
            freed.offered_above = i32::MAX;
        }
    }
    freed.removals = pass.answer.removed.len();
    if freed.news.opened.is_empty() || next_priority >= freed.offered_above {
        return;
    }

    for spec in pass.queue.waiting(fleet, &freed.news) {
        let priority = lineup.ranks.priority(fleet, spec);
        if priority <= next_priority || priority > freed.offered_above {
            continue;
        }
        // Whom it could preempt has not changed, so only room that is really free counts.
        if pass.queue.due().contains(spec.name.as_str())
            || is_hard_to_foresee(pass, spec)
            || freed.news.opened.iter().any(|&node| fleet.node(node).ledger.fits(spec))
        {
            pass.queue.make_due(&spec.name);
            lineup.add(fleet, spec);
        }
    }
    freed.offered_above = next_priority;
}

/// Lines up the workloads that are ahead of `rank`, and were waiting to be near what has been placed
/// since the answer's first `placements`.
pub(crate) fn wake_drawn(pass: &Pass, rank: &Rank, placements: usize, lineup: &mut Lineup) {
    let fleet = pass.fleet();
    let placed = pass.answer.placements.get(placements..).unwrap_or_default();
    for same in placed.chunk_by(|a, b| a.workload == b.workload) {
        let Some(target) = fleet.workload_spec(&same[0].workload) else { continue };
        for waiter in fleet.waiters_drawn_to(target) {
            if lineup.ranks.of(fleet, &waiter) < *rank {
                lineup.add(fleet, &waiter);
            }
        }
    }
}

/// What `news` gives a waiting workload to hope for.
pub(crate) fn hope(pass: &Pass, spec: &WorkloadSpec, news: &News) -> Hope {
    // A scorer that has failed it in this pass would only fail it again.
    if pass.attempts.has_faulted(&spec.name) {
        return Hope::None;
    }
    let has_begun_to_starve = news.timers
        && starves_at(pass, spec)
            .is_some_and(|at| news.timers_before < Some(at) && at <= pass.now());
    if news.all_opened || has_begun_to_starve {
        return Hope::Unknown;
    }
    if pass.queue.is_restless(&spec.name) && may_have_lifted_refusal(pass, spec, news) {
        return Hope::Unknown;
    }
    if news.opened.is_empty() {
        Hope::None
    } else if is_hard_to_foresee(pass, spec) || news.opened.len() > FEW_NODES {
        Hope::Unknown
    } else if has_prospects(pass, spec, &news.opened) {
        Hope::WhileRoomLasts
    } else {
        Hope::None
    }
}

/// Whether a unit is still worth its turn. The room that woke it may have gone to those ahead.
pub(crate) fn is_still_hopeful(pass: &Pass, unit: &Unit, opened: &[NodeId]) -> bool {
    unit.iter().any(|spec| {
        pass.queue.due().contains(spec.name.as_str()) || has_prospects(pass, spec, opened)
    })
}

/// When a waiting workload has waited long enough to reserve room.
pub(crate) fn starves_at(pass: &Pass, spec: &WorkloadSpec) -> Option<Timestamp> {
    pass.policies.of(spec).reserve_after.ends(pass.workload(spec).history.waiting_since?)
}

/// For a restless workload: whether anything has happened that its refusal could depend on.
fn may_have_lifted_refusal(pass: &Pass, spec: &WorkloadSpec, news: &News) -> bool {
    news.timers
        || (news.readings && heeds_readings(pass, spec))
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

/// Whether a reading or a profile can close a node to it.
fn heeds_readings(pass: &Pass, spec: &WorkloadSpec) -> bool {
    pass.fleet().workloads().unit(spec).into_iter().any(|member| {
        pass.policies.of(&member.spec).may_bar()
            || !member.spec.constraints.iter().all(|constraint| constraint.is_lasting())
    })
}

/// Whether one of `nodes` has room for it, or is large enough to preempt on or to reserve.
fn has_prospects(pass: &Pass, spec: &WorkloadSpec, nodes: &[NodeId]) -> bool {
    let fleet = pass.fleet();
    let has_slot = spec.anchor().is_some() || fleet.indexes.reserving.len() < limits::RESERVATIONS;
    let may_reserve = has_slot && starves_at(pass, spec).is_some_and(|at| at <= pass.now());
    let may_preempt = pass.policies.let_preempt(spec);
    let has_victim = |node: &Node| {
        // An anchor has the priority of what depends on it, which may be any.
        node.residents().iter().any(|resident| resident.workload.priority() < spec.priority())
            || fleet.dependants(&spec.name).next().is_some()
    };
    for &node in nodes {
        let node = fleet.node(node);
        // A replica that is migrating off the node leaves it open to another.
        let has_its_replica = spec.is_one_per_node()
            && node.hosts(&spec.name)
            && fleet.migrating_count(&spec.name) == 0;
        if has_its_replica {
            continue;
        }
        if node.ledger.fits(spec) {
            return true;
        }
        if (may_reserve || (may_preempt && has_victim(node))) && is_large_enough(node, spec) {
            return true;
        }
    }
    false
}

/// Whether a replica would fit if the node were empty.
fn is_large_enough(node: &Node, spec: &WorkloadSpec) -> bool {
    spec.demands().all(|(resource, amount)| {
        node.ledger.account(resource).is_some_and(|account| amount <= account.capacity)
    })
}
