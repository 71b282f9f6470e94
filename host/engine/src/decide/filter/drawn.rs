//! The filter for a required `affinity_to`.

use std::sync::Arc;

use super::Filter;
use crate::decide::attraction::Attraction;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::WorkloadSpec;

/// Keeps a replica to the groups of nodes that hold a replica which its rule selects.
struct Drawn(Attraction);

pub(super) fn affinities(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let mut filters: Vec<Box<dyn Filter>> = Vec::new();
    for rule in workload.required_affinities() {
        filters.push(Box::new(Drawn(Attraction::new(view.fleet, workload, rule))));
    }
    filters
}

impl Drawn {
    /// The first replica of a workload that selects itself has none to join, so any group will do.
    fn is_first(&self) -> bool {
        self.0.counts_itself && self.0.is_vacant()
    }
}

impl Filter for Drawn {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Affinity(&self.0.rule)
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        if self.is_first() {
            return Arc::new(self.0.tally.nodes_where(|count| count.is_none()));
        }
        Arc::new(self.0.nodes().inverted())
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        NodeCause::Crowded(self.cause(), self.0.tally.group_of(node))
    }

    fn placed(&mut self, node: NodeId) {
        self.0.placed(node);
    }

    fn couples_nodes(&self) -> bool {
        self.is_first()
    }
}
