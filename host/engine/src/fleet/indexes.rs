//! Small sets that spare a pass from searching the whole fleet. Each follows from the records.

use std::sync::Arc;

use imbl::OrdSet;

use super::{Effect, Fleet, NodeId};
use crate::base::Timestamp;
use crate::model::spec::{ReservationTerms, Status};

/// Names of nodes or of workloads, in order. A clone is free.
pub(crate) type Names = OrdSet<Arc<str>>;

/// Replicas, by workload and number.
type Replicas = OrdSet<(Arc<str>, u32)>;

/// The nodes, workloads and replicas that are not at rest.
#[derive(Clone, Default)]
pub(crate) struct Indexes {
    /// Nodes that are down or draining.
    pub closed: Names,
    /// Workloads that lack a replica, a standby or the room to grow, or follow the nodes.
    pub short: Names,
    /// Workloads that hold a reservation.
    pub reserving: Names,
    pub migrating: Replicas,
    /// Replicas whose last move failed.
    pub failed: Replicas,
}

/// Puts a name in a set or takes it out. A set that is shared is copied only if it really changes.
pub(crate) fn mark(names: &mut Names, name: &str, marked: bool) {
    if marked == names.contains(name) {
        return;
    }
    if marked {
        names.insert(name.into());
    } else {
        names.remove(name);
    }
}

impl Fleet {
    /// The nodes that have `status`, which is not `Ready`, in order of name.
    pub(crate) fn closed_nodes(&self, status: Status) -> Vec<NodeId> {
        let closed = self.indexes.closed.iter().filter_map(|name| self.node_id(name));
        closed.filter(|&node| self.node(node).spec.status() == status).collect()
    }

    /// Whether any workload lacks something, or may have to leave a node.
    pub(crate) fn has_waiters_or_drains(&self) -> bool {
        !self.indexes.short.is_empty() || !self.indexes.closed.is_empty()
    }

    /// The workloads that lack a replica or a standby, in order of name.
    pub fn waiters(&self) -> impl Iterator<Item = &str> {
        let short = self.indexes.short.iter().map(|name| &**name);
        short.filter(|name| !self.is_settled(name))
    }

    /// Replicas that wait for a node.
    pub fn pending_replicas(&self) -> usize {
        self.indexes.short.iter().map(|name| self.missing(name)).sum()
    }

    /// How many replicas a pass would decide, counting a system workload as one per node.
    pub fn missing_replicas(&self) -> usize {
        let mut missing = 0;
        for workload in self.workloads.all() {
            let bare_nodes = self.node_count().saturating_sub(workload.replicas.len());
            missing += workload.missing().unwrap_or(bare_nodes);
        }
        missing
    }

    /// Brings a workload's wait up to date, after any change to it or its replicas.
    pub(super) fn note_progress(&mut self, name: &str, now: Timestamp) {
        let Some(workload) = self.workloads.get(name) else {
            mark(&mut self.indexes.short, name, false);
            return;
        };
        let missing = workload.missing();
        let wants_more_room = workload.missing_standbys() > 0 || workload.undersized > 0;
        mark(&mut self.indexes.short, name, missing != Some(0) || wants_more_room);

        let history = &workload.history;
        let waits = missing.is_some_and(|missing| missing > 0);
        let mut since = None;
        if waits {
            since = history.waiting_since.or(history.submitted_at.and(Some(now)));
        }
        if since != history.waiting_since
            && let Some(workload) = self.workloads.get_mut(name)
        {
            workload.history.waiting_since = since;
        }
        if !waits {
            self.release_nomination(name);
            self.end_reservation(name);
        }
    }

    /// Notes that a workload no longer keeps others off its nominated node.
    pub(super) fn release_nomination(&mut self, name: &str) {
        if let Some(node) = self.workload_spec(name).and_then(|spec| spec.nominated_node.as_deref())
        {
            self.note(Effect::NodeOpened(node.into()));
        }
    }

    pub(super) fn end_reservation(&mut self, name: &str) {
        self.reserve(name, Vec::new(), ReservationTerms::default());
    }

    /// Replaces the workload's reservation.
    pub(super) fn reserve(&mut self, name: &str, nodes: Vec<String>, terms: ReservationTerms) {
        let holds_any = !nodes.is_empty() || terms.quota_only;
        if !holds_any && !self.indexes.reserving.contains(name) {
            return;
        }
        mark(&mut self.indexes.reserving, name, holds_any);
        if holds_any {
            // Those behind it may have counted on the same room.
            let others = self.indexes.reserving.iter().filter(|other| ***other != *name);
            self.effects.extend(others.cloned().map(Effect::WorkloadDue));
        } else {
            self.note(Effect::ReservationEnded);
        }
        if terms.planned {
            // Its turns are what ends the reservation, should the moves fail.
            self.note(Effect::WorkloadDue(name.into()));
        }
        let Some(workload) = self.workloads.get_mut(name) else { return };
        let mut held_before = std::mem::replace(&mut workload.history.reservation, nodes);
        workload.history.terms = terms;
        // What was kept is free again, or lent on other terms, and another may now reserve.
        if self.queues.is_limited(workload.spec.queue()) {
            self.effects.push(Effect::QuotaFreed);
        }
        held_before.dedup();
        for node in held_before {
            self.note(Effect::NodeOpened(node.into()));
        }
    }
}
