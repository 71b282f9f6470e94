//! Filters that keep workloads beside their anchors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Filter, standing};
use crate::base::limits;
use crate::decide::topology::nodes_of;
use crate::decide::view::FleetView;
use crate::fleet::{NodeSet, Workload};
use crate::model::refusal::{AnchorState, Cause};
use crate::model::spec::WorkloadSpec;

/// Keeps a workload on the nodes that its anchor runs on.
struct BesideAnchor {
    name: String,
    state: AnchorState,
    elsewhere: Arc<NodeSet>,
}

pub(super) fn beside_anchor(view: FleetView, workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    let name = workload.anchor()?;
    let anchor = view.fleet.workloads().get(name);
    let state = match anchor {
        None => AnchorState::Gone,
        Some(anchor) if anchor.replicas.is_empty() => AnchorState::Unplaced,
        Some(_) => AnchorState::Elsewhere,
    };
    let elsewhere = Arc::new(NodeSet::of(view.size(), nodes_of(anchor)).inverted());
    Some(Box::new(BesideAnchor { name: name.to_owned(), state, elsewhere }))
}

impl Filter for BesideAnchor {
    fn evicts(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Anchor { name: &self.name, state: self.state }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.elsewhere.clone()
    }
}

/// Keeps an anchor off the nodes that the workloads colocated with it could not use. It gives way
/// if it would leave no node.
struct RoomForDependants {
    /// The first few dependants that must follow it, and how many there are.
    first_names: Vec<String>,
    count: usize,
    gives_way: bool,
    closed: NodeSet,
    /// Thousandths of each resource, for the anchor and its share of their replicas.
    needs: BTreeMap<String, u64>,
}

pub(super) fn with_dependants(view: FleetView, anchor: &Workload) -> Option<Box<dyn Filter>> {
    let workloads = view.fleet.workloads();
    let hosts = anchor.wanted()?.max(1);
    let is_seeking = |dependant: &&Workload| {
        !dependant.is_whole()
            || nodes_of([*dependant]).any(|node| !view.fleet.node(node).hosts(&anchor.spec.name))
    };
    let mut level: Vec<&Workload> =
        workloads.dependants(&anchor.spec.name).filter(is_seeking).collect();
    let mut seeking = Vec::new();
    for _ in 0..limits::COLOCATION_DEPTH {
        let next =
            level.iter().flat_map(|dependant| workloads.dependants(&dependant.spec.name)).collect();
        seeking.append(&mut std::mem::replace(&mut level, next));
    }
    if seeking.is_empty() {
        return None;
    }

    let mut open = NodeSet::all(view.size());
    let mut needs = BTreeMap::<String, u64>::new();
    for workload in seeking.iter().chain([&anchor]) {
        let spec = &workload.spec;
        let copies = workload.wanted().unwrap_or(1).div_ceil(hosts) as u64;
        open.keep(&view.meeting(&spec.constraints));
        for filter in standing::pinned(view, spec).into_iter().chain(standing::taints(view, spec)) {
            open.remove(&filter.refused(view));
        }
        for (resource, amount) in spec.demands() {
            let need = needs.entry(resource.to_owned()).or_default();
            *need = need.saturating_add(amount.milli().saturating_mul(copies));
        }
    }
    let first_names = seeking.iter().take(3).map(|dependant| dependant.spec.name.clone()).collect();
    Some(Box::new(RoomForDependants {
        first_names,
        count: seeking.len(),
        gives_way: true,
        closed: open.inverted(),
        needs,
    }))
}

impl Filter for RoomForDependants {
    fn evicts(&self) -> bool {
        false
    }

    fn gives_way(&self) -> bool {
        self.gives_way
    }

    fn insist(&mut self) {
        self.gives_way = false;
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Dependants { first: &self.first_names, count: self.count }
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let mut refused = self.closed.clone();
        for (resource, &need) in &self.needs {
            refused.add(&view.fleet.rooms(resource).lacking(need));
        }
        Arc::new(refused)
    }
}
