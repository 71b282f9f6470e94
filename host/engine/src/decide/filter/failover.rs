//! Filters that keep N+1: every node can take over from any one other that it stands by for.

use std::sync::Arc;

use super::Filter;
use crate::base::Quantity;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::spec::WorkloadSpec;

/// Refuses a replica that would eat into what a node keeps free for a failover.
struct KeepsReserve(Arc<WorkloadSpec>);

pub(super) fn keeps_reserve(
    view: FleetView,
    workload: &Arc<WorkloadSpec>,
) -> Option<Box<dyn Filter>> {
    // The filters outlast a placement, and the fleet's first standby may be this workload's.
    (view.fleet.has_standbys() || workload.standby.is_some())
        .then(|| Box::new(KeepsReserve(workload.clone())) as _)
}

fn nodes_where(view: FleetView, test: impl Fn(&crate::fleet::Node) -> bool) -> Arc<NodeSet> {
    let rows = view.fleet.nodes().enumerate().filter(|(_, node)| test(node));
    Arc::new(NodeSet::of(view.size(), rows.map(|(row, _)| NodeId::at(row))))
}

impl Filter for KeepsReserve {
    fn evicts(&self) -> bool {
        false
    }

    fn code(&self) -> Code {
        Code::Failover
    }

    fn reason(&self) -> String {
        "would fail N+1".to_owned()
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        nodes_where(view, |node| {
            !node.standbys().is_empty() && node.ledger.encroachment(&self.0).is_some()
        })
    }

    fn detail(&self, view: FleetView, node: NodeId) -> String {
        view.fleet.node(node).ledger.encroachment(&self.0).map_or(self.reason(), |account| {
            let (kept, free) = (Quantity::readable(account.reserve()), Quantity::readable(account.free().into()));
            format!("would fail N+1: over {kept} {} must stay free for a failover, and {free} is free now", account.resource)
        })
    }
}

/// Refuses a standby that lacks the room, now or at a failover.
pub(super) struct CanStandBy {
    pub workload: Arc<WorkloadSpec>,
    pub primary: String,
}

impl Filter for CanStandBy {
    fn evicts(&self) -> bool {
        false
    }

    fn code(&self) -> Code {
        Code::Failover
    }

    fn reason(&self) -> String {
        "has no room to stand by".to_owned()
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        nodes_where(view, |node| {
            node.ledger.lack_as_standby(&self.workload, &self.primary).is_some()
        })
    }

    fn detail(&self, view: FleetView, node: NodeId) -> String {
        let lack = view.fleet.node(node).ledger.lack_as_standby(&self.workload, &self.primary);
        format!("has too little {} to stand by for {}", lack.unwrap_or_default(), self.primary)
    }
}
