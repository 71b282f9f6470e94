//! Quick tests of whether a waiting unit could start or reserve. Each may say yes in vain, but none
//! says no where a turn would have done something.

use super::News;
use super::lineup::Unit;
use super::parked::Group;
use crate::base::quantity::MILLI;
use crate::decide::claims::{Claims, Window};
use crate::fleet::queues::quota::QueueAmounts;
use crate::fleet::{Fleet, Node, NodeId, Workload};
use crate::model::spec::WorkloadSpec;
use crate::schedule::{Pass, quota, reclaim, reserve};

/// With more nodes opened than this, it is cheaper to look at the whole fleet than at each.
pub(super) const FEW_NODES: usize = 64;

/// Whether the parked units of one shape could start, or reserve.
#[derive(Clone, Copy)]
pub(super) struct Prospects {
    /// For how long one could run if it started now.
    pub window: Window,
    /// Whether one that has waited long enough could reserve.
    pub may_reserve: bool,
}

impl Prospects {
    pub fn are_none(self) -> bool {
        self.window == Window::Closed && !self.may_reserve
    }
}

/// The prospects of `unit`, which is parked in `group`. They are no more than `at_most`.
pub(super) fn of_parked(
    pass: &Pass,
    unit: &Unit,
    group: &Group,
    news: &News,
    at_most: Prospects,
) -> Prospects {
    let fleet = pass.fleet();
    let first = &unit[0];
    let is_limited = fleet.queues().is_limited(first.queue());
    let is_all_new = news.all_opened
        || news.opened.len() > FEW_NODES
        || (news.quota_freed && (is_limited || reclaim::may_reclaim(pass, first)))
        || (news.reordered && is_limited)
        || (group.is_restless && may_have_lifted_refusal(pass, unit, news));
    let may_start = at_most.window != Window::Closed
        && (is_all_new || unit.iter().any(|spec| has_opening(pass, spec, news)));
    let may_reserve = at_most.may_reserve
        && reserve::starves_at(pass, first, Some(pass.now())).is_some()
        && (!group.cannot_reserve || is_all_new || is_any_large_enough(fleet, unit, &news.opened));
    if !may_start && !may_reserve {
        return Prospects { window: Window::Closed, may_reserve: false };
    }

    let claims = Claims::against(pass.view(first), first);
    let mut window = if may_start { at_most.window } else { Window::Closed };
    if is_limited {
        let demand = quota::next_demand(fleet, unit);
        if fleet.queues().over_limit(first.queue(), &demand, &QueueAmounts::default()).is_some() {
            window = Window::Closed;
        }
    }
    if window != Window::Closed && !unit.iter().any(|spec| pass.policies.let_preempt(spec)) {
        for spec in unit {
            window = window.min(free_window(pass, pass.workload(spec), &claims));
        }
    }
    let is_entitled = || reserve::entitlement(pass, unit, &claims).is_some();
    Prospects { window, may_reserve: may_reserve && is_entitled() }
}

/// For a restless shape: whether anything has happened that its refusal could depend on.
fn may_have_lifted_refusal(pass: &Pass, unit: &Unit, news: &News) -> bool {
    let has_placed = !pass.answer.placements.is_empty();
    news.timers
        || !news.opened.is_empty()
        || (news.readings && heeds_readings(pass, &unit[0]))
        || (news.replicas && (has_placed || unit.iter().any(|spec| spec.limits_skew())))
}

/// Whether a reading or a profile can close a node to it.
pub(super) fn heeds_readings(pass: &Pass, spec: &WorkloadSpec) -> bool {
    pass.fleet().workloads().unit(spec).into_iter().any(|member| {
        pass.policies.of(&member.spec).may_bar()
            || !member.spec.constraints.iter().all(|constraint| constraint.is_lasting())
    })
}

/// Whether it could start on an opened node, or on a reserved one whose holder it may have passed.
fn has_opening(pass: &Pass, spec: &WorkloadSpec, news: &News) -> bool {
    let fleet = pass.fleet();
    news.opened.iter().any(|&node| could_start_on(pass, spec, fleet.node(node)))
        || news.reserved.iter().any(|&node| fleet.node(node).ledger.fits(spec))
}

/// Whether `node` has room for a replica, or replicas that it might preempt.
pub(super) fn could_start_on(pass: &Pass, spec: &WorkloadSpec, node: &Node) -> bool {
    if node.ledger.fits(spec) {
        return true;
    }
    if !pass.policies.let_preempt(spec) || !is_large_enough(node, spec) {
        return false;
    }
    // An anchor has the priority of what depends on it, which may be any.
    node.residents().iter().any(|resident| resident.workload.priority() < spec.priority())
        || pass.fleet().dependants(&spec.name).next().is_some()
}

fn is_any_large_enough(fleet: &Fleet, unit: &Unit, nodes: &[NodeId]) -> bool {
    nodes.iter().any(|&node| unit.iter().any(|spec| is_large_enough(fleet.node(node), spec)))
}

/// Whether a replica would fit if the node were empty.
pub(crate) fn is_large_enough(node: &Node, spec: &WorkloadSpec) -> bool {
    spec.demands().all(|(resource, amount)| {
        node.ledger.account(resource).is_some_and(|account| amount <= account.capacity)
    })
}

/// Whether the replicas that a workload must start together would not fit even with no room kept.
pub(crate) fn lacks_free_room(pass: &Pass, spec: &WorkloadSpec) -> bool {
    free_window(pass, pass.workload(spec), &Claims::default()) == Window::Closed
}

/// For how long the replicas that a workload must start together could run, in the room that is
/// free now.
fn free_window(pass: &Pass, workload: &Workload, claims: &Claims) -> Window {
    let spec = &workload.spec;
    let view = pass.view(spec);
    let wanted = workload.next_batch() as u64;
    // By node: at most how many it has room for.
    let mut copies = vec![wanted; view.size()];
    for (resource, amount) in spec.demands() {
        let rooms = view.fleet.rooms(resource);
        let request = amount.milli();
        // A node's room for shares of a device is that of its emptiest device alone.
        let is_countable = wanted > 1 && request >= MILLI;
        for (most, &room) in copies.iter_mut().zip(&rooms.by_node) {
            if room < request {
                *most = 0;
            } else if is_countable {
                *most = (*most).min(room / request);
            }
        }
    }
    let mut claimed = Vec::new();
    for node in claims.nodes() {
        let most = std::mem::take(&mut copies[node.row()]);
        if most > 0 {
            claimed.push((claims.window(view, node, spec), most));
        }
    }
    let mut found: u64 = copies.iter().sum();
    let mut window = Window::Open;
    claimed.sort_unstable();
    while found < wanted {
        let Some((longest, most)) = claimed.pop() else { return Window::Closed };
        window = longest;
        found += most;
    }
    window
}

/// The longest that the holders ahead of `spec` lend any room for.
pub(super) fn longest_loan(pass: &Pass, spec: &WorkloadSpec) -> Window {
    Claims::against(pass.view(spec), spec).longest_loan(pass.now())
}
