//! What the declared workloads ask for, counted by shape.

use std::sync::Arc;

use imbl::OrdMap;

use crate::base::Quantity;
use crate::model::spec::WorkloadSpec;

/// Requests, and the rules that say which nodes could ever serve them.
type Shape = (Vec<(String, Quantity)>, String);

/// The replicas that are declared, counted by shape.
#[derive(Clone, Default)]
pub(crate) struct Demand(OrdMap<Arc<Shape>, ShapeCount>);

/// The replicas of one shape.
#[derive(Clone)]
pub(crate) struct ShapeCount {
    pub replicas: u64,
    /// A workload that has, or had, the shape.
    pub example: Arc<WorkloadSpec>,
}

/// How many replicas a workload adds to the demand. One that runs on every node adds none: it has
/// no choice of node, so it does not matter to it where room is left.
fn replicas(spec: &WorkloadSpec) -> u64 {
    if spec.follows_nodes() { 0 } else { spec.count.unwrap_or(1).into() }
}

fn shape(spec: &WorkloadSpec) -> Shape {
    let lasting: Vec<_> =
        spec.constraints.iter().filter(|constraint| constraint.is_lasting()).collect();
    let rules = if lasting.is_empty() && spec.tolerations.is_empty() {
        String::new()
    } else {
        serde_json::to_string(&(lasting, &spec.tolerations)).unwrap_or_default()
    };
    (spec.demands().map(|(resource, amount)| (resource.to_owned(), amount)).collect(), rules)
}

impl Demand {
    pub(super) fn add(&mut self, spec: &Arc<WorkloadSpec>) {
        if replicas(spec) > 0 {
            let first = ShapeCount { replicas: 0, example: spec.clone() };
            self.0.entry(Arc::new(shape(spec))).or_insert(first).replicas += replicas(spec);
        }
    }

    pub(super) fn remove(&mut self, spec: &WorkloadSpec) {
        let shape = shape(spec);
        match self.0.get_mut(&shape) {
            Some(count) if count.replicas > replicas(spec) => count.replicas -= replicas(spec),
            _ => {
                self.0.remove(&shape);
            }
        }
    }

    /// In an order that depends on the shapes alone.
    pub fn shapes(&self) -> impl Iterator<Item = &ShapeCount> {
        self.0.values()
    }
}
