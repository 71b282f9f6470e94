//! Filters that keep N+1: every node can take over from any one other that it stands by for.

use std::sync::Arc;

use super::Filter;
use crate::decide::view::FleetView;
use crate::fleet::{Node, NodeId, NodeSet};
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::WorkloadSpec;

/// Refuses a replica that would eat into what a node keeps free for a failover.
struct KeepsReserve(Arc<WorkloadSpec>);

pub(super) fn keeps_reserve(
    view: FleetView,
    workload: &Arc<WorkloadSpec>,
) -> Option<Box<dyn Filter>> {
    // The filters outlast a placement, and the fleet's first standby may be this workload's.
    if !view.fleet.has_standbys() && workload.standby.is_none() {
        return None;
    }
    Some(Box::new(KeepsReserve(workload.clone())))
}

fn nodes_where(view: FleetView, test: impl Fn(&Node) -> bool) -> Arc<NodeSet> {
    let rows = view.fleet.nodes().enumerate().filter(|(_, node)| test(node));
    Arc::new(NodeSet::of(view.size(), rows.map(|(row, _)| NodeId::at(row))))
}

impl Filter for KeepsReserve {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::FailsN1
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        nodes_where(view, |node| {
            !node.standbys().is_empty() && node.ledger.encroachment(&self.0).is_some()
        })
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        match view.fleet.node(node).ledger.encroachment(&self.0) {
            Some(account) => NodeCause::FailsN1 {
                resource: &account.resource,
                reserve: account.reserve(),
                free: account.free(),
            },
            None => NodeCause::Plain(self.cause()),
        }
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

    fn cause(&self) -> Cause<'_> {
        Cause::CannotStandBy
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        nodes_where(view, |node| {
            node.ledger.lack_as_standby(&self.workload, &self.primary).is_some()
        })
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        let lack = view.fleet.node(node).ledger.lack_as_standby(&self.workload, &self.primary);
        NodeCause::CannotStandBy { resource: lack.unwrap_or_default(), primary: &self.primary }
    }
}
