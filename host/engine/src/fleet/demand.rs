//! What the declared workloads ask for, counted by shape.

use std::sync::Arc;

use imbl::OrdMap;

use crate::base::Quantity;
use crate::model::spec::WorkloadSpec;

/// Requests, and the rules that say which nodes could ever serve them.
type Shape = (Vec<(String, Quantity)>, String);

/// Each shape's replicas, and a workload that had it.
#[derive(Clone, Default)]
pub(crate) struct Demand(OrdMap<Arc<Shape>, (u64, Arc<WorkloadSpec>)>);

/// One that runs on every node has no choice of node, and so no stake in how room is left.
fn replicas(spec: &WorkloadSpec) -> u64 {
    if spec.follows_nodes() { 0 } else { spec.count.unwrap_or(1).into() }
}

fn shape(spec: &WorkloadSpec) -> Shape {
    let lasting: Vec<_> = spec.constraints.iter().filter(|it| it.is_lasting()).collect();
    let rules = match lasting.is_empty() && spec.tolerations.is_empty() {
        true => String::new(),
        false => serde_json::to_string(&(lasting, &spec.tolerations)).unwrap_or_default(),
    };
    (spec.demands().map(|(resource, amount)| (resource.to_owned(), amount)).collect(), rules)
}

impl Demand {
    pub(super) fn add(&mut self, spec: &Arc<WorkloadSpec>) {
        if replicas(spec) > 0 {
            self.0.entry(Arc::new(shape(spec))).or_insert((0, spec.clone())).0 += replicas(spec);
        }
    }

    pub(super) fn remove(&mut self, spec: &WorkloadSpec) {
        let shape = shape(spec);
        match self.0.get_mut(&shape) {
            Some((count, _)) if *count > replicas(spec) => *count -= replicas(spec),
            _ => _ = self.0.remove(&shape),
        }
    }

    /// In an order that depends on the shapes alone.
    pub fn shapes(&self) -> impl Iterator<Item = &(u64, Arc<WorkloadSpec>)> {
        self.0.values()
    }
}
