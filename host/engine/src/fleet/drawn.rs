//! Finds the waiting workloads whose required `affinity_to` a change may have satisfied.

use std::sync::Arc;

use super::{Effect, Fleet};
use crate::model::spec::WorkloadSpec;

impl Fleet {
    /// The other workloads that need to be near `target`, and may have a replica to place or move.
    pub(crate) fn waiters_drawn_to(&self, target: &WorkloadSpec) -> Vec<Arc<WorkloadSpec>> {
        let mut waiters = Vec::new();
        for workload in self.workloads.requiring_affinity_to(target) {
            let name = workload.spec.name.as_str();
            let may_have_to_move = !self.indexes.closed.is_empty();
            if name != target.name && (self.indexes.short.contains(name) || may_have_to_move) {
                waiters.push(workload.spec.clone());
            }
        }
        waiters
    }

    /// A replica of `target` has come to a group of nodes, or left one. Its leaving helps those that
    /// select themselves too, since their first replica may go anywhere.
    pub(super) fn wake_drawn_to(&mut self, target: &WorkloadSpec) {
        for waiter in self.waiters_drawn_to(target) {
            self.note(Effect::WorkloadDue(waiter.name.as_str().into()));
        }
    }
}
