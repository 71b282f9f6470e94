//! Filters that keep workloads beside their anchors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Filter, standing};
use crate::base::limits;
use crate::base::wording::some_of;
use crate::decide::topology::nodes_of;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet, Workload};
use crate::model::answer::Code;
use crate::model::spec::WorkloadSpec;

pub(super) fn beside_anchor(view: FleetView, workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    let name = workload.anchor()?;
    let anchor = view.fleet.workloads().get(name);
    let reason = match anchor {
        None => format!("its anchor {name} is gone"),
        Some(it) if it.replicas.is_empty() => format!("its anchor {name} is not placed"),
        Some(_) => format!("its anchor {name} is not there"),
    };
    Some(standing::listed(
        Code::Colocation,
        reason,
        NodeSet::of(view.size(), nodes_of(anchor)).inverted(),
    ))
}

/// Keeps an anchor off the nodes that what must follow it could not use. It gives way if it must.
struct Company {
    names: String,
    gives_way: bool,
    closed: NodeSet,
    /// Thousandths of each resource, for the anchor and its share of their replicas.
    needs: BTreeMap<String, u64>,
}

pub(super) fn with_dependants(view: FleetView, anchor: &Workload) -> Option<Box<dyn Filter>> {
    let workloads = view.fleet.workloads();
    let hosts = anchor.wanted()?.max(1);
    let is_seeking = |it: &&Workload| {
        !it.is_whole()
            || nodes_of([*it]).any(|node| !view.fleet.node(node).hosts(&anchor.spec.name))
    };
    let mut ring: Vec<&Workload> =
        workloads.dependants(&anchor.spec.name).filter(is_seeking).collect();
    let mut seeking = Vec::new();
    for _ in 0..limits::COLOCATION_DEPTH {
        let next = ring.iter().flat_map(|it| workloads.dependants(&it.spec.name)).collect();
        seeking.append(&mut std::mem::replace(&mut ring, next));
    }
    seeking.first()?;

    let (mut open, mut needs) = (NodeSet::all(view.size()), BTreeMap::<String, u64>::new());
    for workload in seeking.iter().chain([&anchor]) {
        let (spec, copies) =
            (&workload.spec, workload.wanted().unwrap_or(1).div_ceil(hosts) as u64);
        open.keep(&view.meeting(&spec.constraints));
        for filter in standing::pinned(view, spec).into_iter().chain(standing::taints(view, spec)) {
            open.remove(&filter.refused(view));
        }
        for (resource, amount) in spec.demands() {
            let need = needs.entry(resource.to_owned()).or_default();
            *need = need.saturating_add(amount.milli().saturating_mul(copies));
        }
    }
    let names = some_of(seeking.iter().take(3).map(|it| &it.spec.name), seeking.len());
    Some(Box::new(Company { names, gives_way: true, closed: open.inverted(), needs }))
}

impl Filter for Company {
    fn evicts(&self) -> bool {
        false
    }

    fn gives_way(&self) -> bool {
        self.gives_way
    }

    fn insist(&mut self) {
        self.gives_way = false;
    }

    fn code(&self) -> Code {
        Code::Colocation
    }

    fn reason(&self) -> String {
        format!("could not also take {}, which must follow it", self.names)
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let mut refused = self.closed.clone();
        for (resource, &need) in &self.needs {
            refused.add(&view.fleet.rooms(resource).lacking(need));
        }
        Arc::new(refused)
    }

    fn detail(&self, _: FleetView, _: NodeId) -> String {
        self.reason()
    }
}
