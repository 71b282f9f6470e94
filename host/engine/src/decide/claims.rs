//! The room that is kept for waiting workloads, as one other workload must respect it.
//!
//! A claim covers a period. One that lends begins when its holder is due to start, so that a
//! workload behind it may *backfill*: use the room until then, or use what the holder will not need.
//! Any other claim begins now.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::quantity::MILLI;
use crate::base::{Span, Timestamp};
use crate::decide::view::FleetView;
use crate::fleet::queues::quota::QueueAmounts;
use crate::fleet::rank::Ranks;
use crate::fleet::{Fleet, NodeId, Workload, charge};
use crate::model::spec::{ReservationTerms, WorkloadSpec};

/// All that is kept for the workloads that are ahead of one.
#[derive(Default)]
pub(crate) struct Claims {
    /// How many workloads or gangs of its own queue keep room on nodes.
    pub holders: usize,
    /// Whether one of its own queue keeps a part of the queue's limit.
    pub has_quota_holder: bool,
    /// What they will need of their queues' limits.
    pub all_quota: QueueAmounts,
    /// The same, less what they will need only after it has ended.
    pub quota: QueueAmounts,
    nodes: BTreeMap<NodeId, Vec<Claim>>,
}

/// The room that is kept on one node for replicas of one workload.
struct Claim {
    workload: Arc<WorkloadSpec>,
    replicas: u64,
    period: Period,
}

/// The time for which room is kept. By default that is from now on, for good.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Period {
    /// Always later than now.
    from: Option<Timestamp>,
    until: Option<Timestamp>,
}

/// For how long a replica that starts now may run. The longer is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Window {
    Closed,
    UpTo(Span),
    Open,
}

impl Window {
    pub fn admits(self, duration: Option<Span>) -> bool {
        match self {
            Self::Closed => false,
            Self::UpTo(longest) => duration.is_some_and(|duration| duration <= longest),
            Self::Open => true,
        }
    }
}

impl Period {
    pub fn of(terms: ReservationTerms, now: Timestamp) -> Self {
        let Some(start) = terms.starts_at else { return Self::default() };
        // Even a run of no length has its moment.
        let duration = terms.duration.map(|duration| duration.max(Span::from_ms(1)));
        Self {
            from: (terms.lends && start > now).then_some(start),
            until: duration.map(|duration| start.max(now) + duration),
        }
    }

    fn covers(self, time: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= time) && self.until.is_none_or(|until| time < until)
    }
}

/// The thousandths that a replica would take on `node`.
pub(crate) fn need(fleet: &Fleet, node: NodeId, workload: &WorkloadSpec, resource: &str) -> u64 {
    let ledger = &fleet.node(node).ledger;
    if ledger.account(resource).is_some_and(|account| account.has_devices()) {
        charge(workload.request(resource), true)
    } else {
        ledger.need(workload, resource)
    }
}

impl Claims {
    pub fn against(view: FleetView, workload: &WorkloadSpec) -> Self {
        let fleet = view.fleet;
        let mut claims = Self::default();
        if fleet.indexes.reserving.is_empty() && fleet.indexes.failed.is_empty() {
            return claims;
        }
        let mut ranks = Ranks::default();
        let own = view.line.scored(ranks.of(fleet, workload));
        let mut holders = Vec::new();
        for other in fleet.indexes.reserving.iter().filter_map(|name| fleet.workloads().get(name)) {
            let rank = view.line.scored(ranks.of(fleet, &other.spec));
            let is_own_queue = other.spec.queue() == workload.queue();
            let is_ahead = match fleet.compare_queues(&other.spec, workload, view.now) {
                Ordering::Equal if is_own_queue => rank.is_owed_before(&own),
                Ordering::Equal => rank.is_older_than(&own),
                by_queue => by_queue.is_lt(),
            };
            let is_made_for_it = other.history.terms.planned
                && other.spec.priority() >= workload.priority()
                && fleet.workloads().first_of_unit(&other.spec)
                    != fleet.workloads().first_of_unit(workload);
            if !is_ahead && !is_made_for_it {
                continue;
            }
            claims.add_reservation(view, other, workload);
            if is_own_queue && other.history.terms.quota_only {
                claims.has_quota_holder = true;
            } else if is_own_queue && !holders.contains(&rank) {
                holders.push(rank);
            }
        }
        for (other, node) in fleet.awaiting_retry() {
            let rank = view.line.scored(ranks.of(fleet, other));
            if other.queue() != workload.queue() || rank < own {
                claims.add(node, other, Period::default());
            }
        }
        Self { holders: holders.len(), ..claims }
    }

    fn add_reservation(&mut self, view: FleetView, holder: &Workload, against: &WorkloadSpec) {
        let fleet = view.fleet;
        let mut terms = holder.history.terms;
        terms.lends &= view.line.backfills;
        let period = Period::of(terms, view.now);
        for node in holder.history.reservation.iter().filter_map(|name| fleet.node_id(name)) {
            self.add(node, &holder.spec, period);
        }
        if fleet.queues().is_limited(against.queue()) {
            let end = view.expected_duration(against).map(|duration| view.now + duration);
            let ends_in_time = end.zip(period.from).is_some_and(|(end, from)| end <= from);
            self.all_quota.add(fleet.queues(), &holder.spec, holder.next_batch());
            if !ends_in_time {
                self.quota.add(fleet.queues(), &holder.spec, holder.next_batch());
            }
        }
    }

    /// Keeps room on `node` for one replica.
    pub fn add(&mut self, node: NodeId, workload: &Arc<WorkloadSpec>, period: Period) {
        let claims = self.nodes.entry(node).or_default();
        match claims.last_mut() {
            Some(last) if Arc::ptr_eq(&last.workload, workload) && last.period == period => {
                last.replicas += 1;
            }
            _ => claims.push(Claim { workload: workload.clone(), replicas: 1, period }),
        }
    }

    /// The nodes that any room is kept on.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    fn at(&self, node: NodeId) -> &[Claim] {
        self.nodes.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The workload whose claim on `node` begins first.
    pub fn first_holder(&self, node: NodeId) -> Option<&str> {
        let first = self.at(node).iter().min_by_key(|claim| claim.period.from)?;
        Some(&first.workload.name)
    }

    /// The thousandths that are kept on `node`, for whatever time.
    pub fn kept(&self, fleet: &Fleet, node: NodeId, resource: &str) -> u64 {
        sum(fleet, node, resource, self.at(node).iter())
    }

    /// The thousandths that are kept on `node` for the moment `time`.
    pub fn kept_at(&self, fleet: &Fleet, node: NodeId, resource: &str, time: Timestamp) -> u64 {
        sum(fleet, node, resource, self.at(node).iter().filter(|claim| claim.period.covers(time)))
    }

    /// The later times at which claims on `node` begin, in no order.
    pub fn starts(&self, node: NodeId) -> impl Iterator<Item = Timestamp> {
        self.at(node).iter().filter_map(|claim| claim.period.from)
    }

    /// The times at which claims on `node` end, in no order.
    pub fn ends(&self, node: NodeId) -> impl Iterator<Item = Timestamp> {
        self.at(node).iter().filter_map(|claim| claim.period.until)
    }

    /// The longest that any of the room is lent for.
    pub fn longest_loan(&self, now: Timestamp) -> Window {
        let last = self.nodes().flat_map(|node| self.starts(node)).max();
        last.map_or(Window::Closed, |start| Window::UpTo(start.since(now)))
    }

    /// For how long a replica of `workload` could run on `node` from now, and be in nobody's way.
    pub fn window(&self, view: FleetView, node: NodeId, workload: &WorkloadSpec) -> Window {
        if self.encroaches(view, node, workload, view.now) {
            return Window::Closed;
        }
        let clashes =
            self.starts(node).filter(|&start| self.encroaches(view, node, workload, start));
        clashes.min().map_or(Window::Open, |start| Window::UpTo(start.since(view.now)))
    }

    /// Whether a replica of `workload` on `node` would leave too little for the claims at `time`.
    fn encroaches(
        &self,
        view: FleetView,
        id: NodeId,
        workload: &WorkloadSpec,
        time: Timestamp,
    ) -> bool {
        let node = view.fleet.node(id);
        for (index, account) in node.ledger.accounts().iter().enumerate() {
            let mut needed = need(view.fleet, id, workload, &account.resource);
            if needed == 0 {
                continue;
            }
            if account.has_devices() {
                // A share of a device spoils the whole of it.
                needed = needed.next_multiple_of(MILLI);
            }
            let kept = self.kept_at(view.fleet, id, &account.resource, time);
            let room = if time > view.now {
                node.forecast().room_at(index, time, view.now)
            } else {
                account.room()
            };
            if kept > 0 && room < kept.saturating_add(needed) {
                return true;
            }
        }
        false
    }
}

fn sum<'a>(
    fleet: &Fleet,
    node: NodeId,
    resource: &str,
    claims: impl Iterator<Item = &'a Claim>,
) -> u64 {
    let mut kept: u64 = 0;
    for claim in claims {
        let each = need(fleet, node, &claim.workload, resource);
        kept = kept.saturating_add(each.saturating_mul(claim.replicas));
    }
    kept
}
