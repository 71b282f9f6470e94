//! Whose replicas a preemption may take, where the fleet has queues.
//!
//! Priority counts only inside a queue. Across queues, a workload that lies within its queue's
//! guarantee takes back room that others have borrowed, whatever their priority.

use super::victims::EvictionSet;
use super::{Pass, quota};
use crate::fleet::Fleet;
use crate::fleet::queues::quota::QueueAmounts;
use crate::fleet::queues::usage::Amounts;
use crate::model::answer::Removal;
use crate::model::spec::WorkloadSpec;

/// A workload's claim to its queue's guarantee.
pub(super) struct Reclaim {
    queue: String,
    /// Of all the replicas that must start with the next one.
    demand: Amounts,
}

impl Reclaim {
    /// `None` unless the workload's next replica, with the rest of its gang, is guaranteed.
    pub fn of(fleet: &Fleet, spec: &WorkloadSpec) -> Option<Self> {
        if !fleet.has_queues() {
            return None;
        }
        let mates = fleet.workloads().unit(spec);
        let unit: Vec<_> = mates.into_iter().map(|mate| mate.spec.clone()).collect();
        let demand = quota::next_demand(fleet, &unit);
        let is_guaranteed = fleet.queues().is_guaranteed(spec.queue(), &demand);
        is_guaranteed.then(|| Self { queue: spec.queue().to_owned(), demand })
    }

    /// Whether a replica of `victim`, which is of another queue, runs on room that is owed to it.
    pub fn may_take(&self, fleet: &Fleet, victim: &WorkloadSpec) -> bool {
        fleet.queues().may_reclaim(&self.queue, &self.demand, victim, &QueueAmounts::default())
    }

    /// The same for several replicas, each of which leaves less borrowed for the next.
    pub fn may_take_all(&self, fleet: &Fleet, victims: &[Removal]) -> bool {
        let mut gone = QueueAmounts::default();
        for victim in victims {
            let Some(spec) = fleet.workload_spec(&victim.workload) else { return false };
            if !fleet.queues().may_reclaim(&self.queue, &self.demand, spec, &gone) {
                return false;
            }
            gone.add(fleet.queues(), spec, 1);
        }
        true
    }

    /// Drops the evictions in other queues that would take anything but borrowed room. They are
    /// counted off in the order that a search prefers them, so any set of the rest is borrowed too.
    pub fn keep_borrowed(&self, fleet: &Fleet, evictions: &mut Vec<EvictionSet>) {
        evictions.sort_by_key(|eviction| eviction.priority);
        let mut gone = QueueAmounts::default();
        evictions.retain(|eviction| {
            let mut others = eviction.workloads(fleet).filter(|spec| spec.queue() != self.queue);
            if !others
                .all(|spec| fleet.queues().may_reclaim(&self.queue, &self.demand, spec, &gone))
            {
                return false;
            }
            for spec in eviction.workloads(fleet) {
                gone.add(fleet.queues(), spec, 1);
            }
            true
        });
    }
}

/// Whether the workload may evict for its queue's guarantee. Anything that another queue places can
/// then give it a victim.
pub(super) fn may_reclaim(pass: &Pass, spec: &WorkloadSpec) -> bool {
    pass.policies.let_preempt(spec) && Reclaim::of(pass.fleet(), spec).is_some()
}
