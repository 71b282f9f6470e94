//! Filters that keep N+1: every node can take over from any one other that it stands by for.

use std::sync::Arc;

use super::Filter;
use crate::Quantity;
use crate::answer::Code;
use crate::fleet::{NodeId, NodeSet};
use crate::scene::Scene;
use crate::spec::WorkloadSpec;

/// Refuses a replica that would eat into what a node keeps free for a failover.
struct KeepsReserve(Arc<WorkloadSpec>);

pub(super) fn keeps_reserve(scene: Scene, workload: &Arc<WorkloadSpec>) -> Option<Box<dyn Filter>> {
    // The filters outlast a placement, and the fleet's first standby may be this workload's.
    (scene.fleet.has_standbys() || workload.standby.is_some())
        .then(|| Box::new(KeepsReserve(workload.clone())) as _)
}

fn nodes_where(scene: Scene, test: impl Fn(&crate::fleet::Node) -> bool) -> Arc<NodeSet> {
    let rows = scene.fleet.nodes().enumerate().filter(|(_, node)| test(node));
    Arc::new(NodeSet::of(scene.size(), rows.map(|(row, _)| NodeId::at(row))))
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

    fn refused(&self, scene: Scene) -> Arc<NodeSet> {
        nodes_where(scene, |node| {
            !node.standbys().is_empty() && node.ledger.encroachment(&self.0).is_some()
        })
    }

    fn detail(&self, scene: Scene, node: NodeId) -> String {
        scene.fleet.node(node).ledger.encroachment(&self.0).map_or(self.reason(), |account| {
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

    fn refused(&self, scene: Scene) -> Arc<NodeSet> {
        nodes_where(scene, |node| {
            node.ledger.lack_as_standby(&self.workload, &self.primary).is_some()
        })
    }

    fn detail(&self, scene: Scene, node: NodeId) -> String {
        let lack = scene.fleet.node(node).ledger.lack_as_standby(&self.workload, &self.primary);
        format!("has too little {} to stand by for {}", lack.unwrap_or_default(), self.primary)
    }
}
