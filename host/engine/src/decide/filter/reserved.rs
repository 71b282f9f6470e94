//! The filter that keeps room for replicas that have waited long.

use std::sync::Arc;

use super::Filter;
use crate::decide::claims::{Claims, Window};
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::WorkloadSpec;

/// Refuses a replica that would still hold room when those ahead of it need that.
struct Reserved {
    workload: Arc<WorkloadSpec>,
    claims: Claims,
}

pub(super) fn filter(view: FleetView, workload: &Arc<WorkloadSpec>) -> Option<Box<dyn Filter>> {
    let claims = Claims::against(view, workload);
    let has_claims = claims.nodes().next().is_some();
    if !has_claims {
        return None;
    }
    Some(Box::new(Reserved { workload: workload.clone(), claims }))
}

impl Filter for Reserved {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Reserved
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let duration = view.expected_duration(&self.workload);
        let admits = |node| self.claims.window(view, node, &self.workload).admits(duration);
        Arc::new(NodeSet::of(view.size(), self.claims.nodes().filter(|&node| !admits(node))))
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        let workload = self.claims.first_holder(node).unwrap_or_default();
        match self.claims.window(view, node, &self.workload) {
            Window::UpTo(longest) => NodeCause::LentFor { workload, longest },
            _ => NodeCause::ReservedFor { workload },
        }
    }
}
