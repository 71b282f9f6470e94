//! Filters for workloads that wait for one node, as a pod does while its victims shut down.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Filter, apart, standing};
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::change::Change;
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::{AllocationSpec, WorkloadSpec};

/// Refuses a node that would not take the replica if those that wait for it were there already.
struct LeavesRoom {
    workload: Arc<WorkloadSpec>,
    /// Those of its own priority or higher.
    nominees: BTreeMap<NodeId, Vec<Arc<WorkloadSpec>>>,
}

pub(super) fn leaves_room(
    view: FleetView,
    workload: &Arc<WorkloadSpec>,
) -> Option<Box<dyn Filter>> {
    let mut nominees = BTreeMap::<NodeId, Vec<Arc<WorkloadSpec>>>::new();
    for other in view.fleet.workloads().with_nominated_node() {
        let node = other.spec.nominated_node.as_deref().and_then(|name| view.fleet.node_id(name));
        let is_ahead =
            other.spec.name != workload.name && other.spec.priority() >= workload.priority();
        // What another scheduler places is never said to lack a replica.
        let is_waiting =
            if other.spec.is_foreign() { other.replicas.is_empty() } else { !other.is_whole() };
        if let Some(node) = node
            && is_ahead
            && is_waiting
        {
            nominees.entry(node).or_default().push(other.spec.clone());
        }
    }
    if nominees.is_empty() {
        return None;
    }
    Some(Box::new(LeavesRoom { workload: workload.clone(), nominees }))
}

impl LeavesRoom {
    fn refuses(&self, view: FleetView, node: NodeId, nominees: &[Arc<WorkloadSpec>]) -> bool {
        let mut ledger = view.fleet.node(node).ledger.clone();
        for nominee in nominees {
            ledger.take(nominee, &ledger.pick_devices(nominee));
        }
        if !ledger.fits(&self.workload) {
            return true;
        }
        let counts_replicas = self.workload.limits_skew()
            || nominees.iter().chain([&self.workload]).any(|spec| !spec.anti_affinity.is_empty());
        if !counts_replicas {
            return false;
        }

        // A nominee counts only when its own node is weighed, so each node needs a copy of the
        // fleet.
        let mut fleet = view.fleet.clone();
        for nominee in nominees {
            let allocation = AllocationSpec {
                workload: nominee.name.clone(),
                node: fleet.name(node).to_owned(),
                ..AllocationSpec::default()
            };
            fleet.apply(Change::Allocate(allocation), view.now).expect("it lacks a replica");
        }
        let view = FleetView { fleet: &fleet, ..view };
        let mut filters = apart::anti_affinities(view, &self.workload);
        filters.extend(apart::skews(view, &self.workload));
        filters.iter().any(|filter| filter.refused(view).contains(node))
    }
}

impl Filter for LeavesRoom {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Nominated
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let refusing = self.nominees.iter().filter(|(node, all)| self.refuses(view, **node, all));
        Arc::new(NodeSet::of(view.size(), refusing.map(|(&node, _)| node)))
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        let first = self.nominees.get(&node).and_then(|all| all.first());
        NodeCause::NominatedFor { workload: first.map_or("", |nominee| &nominee.name) }
    }
}

/// Sends a replica to the node that it has waited for, if that takes it.
pub(super) fn prefers_own(view: FleetView, workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    let node = view.fleet.node_id(workload.nominated_node.as_deref()?)?;
    Some(standing::preferred(Cause::NotNominated, NodeSet::of(view.size(), [node])))
}
