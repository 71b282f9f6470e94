//! How many replicas of each class are on each node.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Fleet, NodeId};
use crate::model::spec::WorkloadSpec;

/// The counts for the classes that workloads name. They spare a decision from walking through every
/// workload of its class. A workload that is its own class is left out, since it lists its nodes.
#[derive(Clone, Default)]
pub(super) struct ClassCounts(OrdMap<Arc<str>, OrdMap<NodeId, u32>>);

fn is_counted(spec: &WorkloadSpec) -> bool {
    spec.class() != spec.name && !spec.terminating
}

impl ClassCounts {
    pub fn add(&mut self, spec: &WorkloadSpec, node: NodeId) {
        if is_counted(spec) {
            *self.0.entry(spec.class().into()).or_default().entry(node).or_default() += 1;
        }
    }

    pub fn remove(&mut self, spec: &WorkloadSpec, node: NodeId) {
        if !is_counted(spec) {
            return;
        }
        let Some(nodes) = self.0.get_mut(spec.class()) else { return };
        match nodes.get_mut(&node) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = nodes.remove(&node),
        }
        if nodes.is_empty() {
            self.0.remove(spec.class());
        }
    }
}

impl Fleet {
    /// The replicas of `class` on each node that has any, ascending. Terminating ones do not count.
    pub(crate) fn replicas_of_class(&self, class: &str) -> Vec<(NodeId, u32)> {
        let mut counts = Vec::new();
        if let Some(nodes) = self.class_counts.0.get(class) {
            counts.extend(nodes.iter().map(|(&node, &count)| (node, count)));
        }
        if let Some(namesake) = self.workloads.get(class)
            && namesake.spec.class() == class
            && !namesake.spec.terminating
        {
            counts.extend(namesake.replicas.iter().map(|&(_, node)| (node, 1)));
            counts.sort_unstable();
            let by_node = counts.chunk_by(|(one, _), (other, _)| one == other);
            return by_node.map(|same| (same[0].0, same.iter().map(|(_, n)| n).sum())).collect();
        }
        counts
    }
}
