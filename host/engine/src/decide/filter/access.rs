//! Filters on what a workload needs besides a node: leave to start, and a way to its disks.

use std::sync::Arc;

use super::Filter;
use crate::decide::view::FleetView;
use crate::fleet::NodeSet;
use crate::model::refusal::Cause;
use crate::model::spec::{Access, WorkloadSpec};

/// Refuses every node, for the reason in a workload's `hold`.
struct Held(String);

pub(super) fn hold(workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    Some(Box::new(Held(workload.hold.clone()?)))
}

impl Filter for Held {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Held(&self.0)
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        Arc::new(NodeSet::all(view.size()))
    }
}

/// Refuses the nodes that cannot reach one thing.
struct Reaches(Access);

pub(super) fn filters(workload: &WorkloadSpec) -> impl Iterator<Item = Box<dyn Filter>> {
    workload.access.iter().map(|access| Box::new(Reaches(access.clone())) as _)
}

impl Filter for Reaches {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::NoAccess(&self.0.to)
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        Arc::new(view.meeting(&self.0.constraints).inverted())
    }
}
