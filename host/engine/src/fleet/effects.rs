//! What a change may have upset.
//!
//! The fleet schedules nothing. It reports these for each change, and the scheduling queue works
//! out from them who is tried next. So the cost of a pass follows the changes, and not the fleet.

use std::sync::Arc;

use super::Fleet;

/// One consequence of a change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// The node may take a replica that it refused before.
    NodeOpened(Arc<str>),
    /// The node may hold replicas that no longer belong there.
    NodeSuspect(Arc<str>),
    /// The workload may have a replica to place, move or remove.
    WorkloadDue(Arc<str>),
    /// Another system places the workload.
    WorkloadForeign(Arc<str>),
    WorkloadRemoved(Arc<str>),
    /// Any waiting workload may now fit, on any node.
    AllOpened,
    /// A queue with a limit or a guarantee has more of it left.
    QuotaFreed,
    /// A workload holds no reservation any more, so another may.
    ReservationEnded,
    /// Something that scorers read has changed, which may lift a veto.
    NewReadings,
    /// A replica was placed, which may make room under a `max_skew`.
    NewReplica,
}

impl Fleet {
    /// Adds to what the change that is being applied will report.
    pub(super) fn note(&mut self, effect: Effect) {
        self.effects.push(effect);
    }
}
