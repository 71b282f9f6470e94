//! A filter that some nodes need not pass, since another scheduler has checked them for the same
//! thing.

use std::sync::Arc;

use super::Filter;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::refusal::{Cause, NodeCause};

/// A filter that lets the nodes in `on` pass, whatever it would say of them.
pub(super) struct Waived {
    pub filter: Box<dyn Filter>,
    pub on: NodeSet,
}

impl Filter for Waived {
    fn evicts(&self) -> bool {
        self.filter.evicts()
    }

    fn cause(&self) -> Cause<'_> {
        self.filter.cause()
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let mut refused = self.filter.refused(view);
        Arc::make_mut(&mut refused).remove(&self.on);
        refused
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        self.filter.node_cause(view, node)
    }

    fn placed(&mut self, node: NodeId) {
        self.filter.placed(node);
    }

    fn couples_nodes(&self) -> bool {
        self.filter.couples_nodes()
    }
}
