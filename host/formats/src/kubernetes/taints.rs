//! Tells which running pods a `NoExecute` taint is about to evict.

use std::collections::HashMap;

use billet_engine::spec::{Effect, NodeSpec, Taint, Toleration};

use super::workload::Pod;

/// The taints of each node that has any.
pub(super) struct Taints<'a>(HashMap<&'a str, &'a [Taint]>);

impl<'a> Taints<'a> {
    pub fn of(nodes: &'a [NodeSpec]) -> Self {
        let tainted = nodes.iter().filter(|node| !node.taints.is_empty());
        Self(tainted.map(|node| (node.name.as_str(), node.taints.as_slice())).collect())
    }

    /// Whether the pod's node has a `NoExecute` taint that none of `tolerations` covers.
    pub fn evict(&self, pod: &Pod, tolerations: &[Toleration]) -> bool {
        let taints = pod.node.as_deref().and_then(|node| self.0.get(node).copied());
        taints.unwrap_or_default().iter().any(|taint| {
            taint.effect == Effect::NoExecute
                && !tolerations.iter().any(|toleration| toleration.covers(taint))
        })
    }
}
