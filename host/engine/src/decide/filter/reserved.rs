//! The filter that keeps room for replicas that have waited long.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Filter;
use crate::base::quantity::MILLI;
use crate::decide::view::FleetView;
use crate::fleet::rank::Ranks;
use crate::fleet::{Fleet, NodeId, NodeSet, charge};
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::WorkloadSpec;

/// The room that is kept for others, as one workload must respect it.
#[derive(Default)]
pub(crate) struct Claims {
    /// How many workloads or gangs hold them.
    pub holders: usize,
    nodes: BTreeMap<NodeId, Claim>,
}

/// The thousandths of each resource that are kept on one node.
struct Claim {
    /// The first holder.
    workload: String,
    milli: BTreeMap<String, u64>,
}

impl Claims {
    pub fn against(fleet: &Fleet, workload: &WorkloadSpec) -> Self {
        let mut claims = Self::default();
        if fleet.indexes.reserving.is_empty() && fleet.indexes.failed.is_empty() {
            return claims;
        }
        let mut ranks = Ranks::default();
        let mut holders = Vec::new();
        let own = ranks.of(fleet, workload);
        for other in fleet.indexes.reserving.iter().filter_map(|name| fleet.workloads().get(name)) {
            let rank = ranks.of(fleet, &other.spec);
            if rank.is_owed_before(&own) {
                let nodes = other.history.reservation.iter().filter_map(|name| fleet.node_id(name));
                for node in nodes {
                    claims.add(fleet, node, &other.spec);
                }
                if !holders.contains(&rank) {
                    holders.push(rank);
                }
            }
        }
        for (other, node) in fleet.awaiting_retry() {
            if ranks.of(fleet, other) < own {
                claims.add(fleet, node, other);
            }
        }
        Self { holders: holders.len(), ..claims }
    }

    /// Keeps room on `node` for one replica.
    pub fn add(&mut self, fleet: &Fleet, node: NodeId, workload: &WorkloadSpec) {
        let claim = self
            .nodes
            .entry(node)
            .or_insert_with(|| Claim { workload: workload.name.clone(), milli: BTreeMap::new() });
        for resource in workload.resources() {
            let held = claim.milli.entry(resource.to_owned()).or_default();
            *held = held.saturating_add(need(fleet, node, workload, resource));
        }
    }

    pub fn on(&self, node: NodeId, resource: &str) -> u64 {
        self.nodes.get(&node).and_then(|claim| claim.milli.get(resource)).copied().unwrap_or(0)
    }
}

/// The thousandths that a replica would take on `node`.
pub(crate) fn need(fleet: &Fleet, node: NodeId, workload: &WorkloadSpec, resource: &str) -> u64 {
    let ledger = &fleet.node(node).ledger;
    if ledger.account(resource).is_some_and(|account| account.has_devices()) {
        charge(workload.request(resource), true)
    } else {
        ledger.need(workload, resource)
    }
}

/// Refuses a replica that would eat into the room kept for those ahead of it.
struct Reserved {
    workload: Arc<WorkloadSpec>,
    claims: Claims,
}

pub(super) fn filter(view: FleetView, workload: &Arc<WorkloadSpec>) -> Option<Box<dyn Filter>> {
    let claims = Claims::against(view.fleet, workload);
    if claims.nodes.is_empty() {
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
        let encroaches = |node: NodeId, resource: &str, kept: u64| {
            let Some(account) = view.fleet.node(node).ledger.account(resource) else {
                return false;
            };
            let need = need(view.fleet, node, &self.workload, resource);
            // A share of a device spoils the whole of it.
            let need = if account.has_devices() { need.next_multiple_of(MILLI) } else { need };
            need > 0 && kept > 0 && account.room() < kept.saturating_add(need)
        };
        let claimed = self.claims.nodes.iter().filter(|&(&node, claim)| {
            claim.milli.iter().any(|(resource, &kept)| encroaches(node, resource, kept))
        });
        Arc::new(NodeSet::of(view.size(), claimed.map(|(&node, _)| node)))
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        let workload = self.claims.nodes.get(&node).map_or("", |claim| &claim.workload);
        NodeCause::ReservedFor { workload }
    }
}
