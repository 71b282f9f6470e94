//! The largest request for one resource that each node has room for.

use std::sync::{Arc, PoisonError, RwLock};

use super::{NodeId, NodeSet};

/// Sizes of request whose answers are kept up to date.
const REQUESTS: usize = 64;

/// The room that each node has for one resource.
pub(crate) struct Rooms {
    /// In thousandths, by node.
    pub by_node: Vec<u64>,
    /// For recent requests, the nodes that lack the room. The oldest is first.
    lacking: RwLock<Vec<(u64, Arc<NodeSet>)>>,
}

impl Clone for Rooms {
    fn clone(&self) -> Self {
        let lacking = self.lacking.read().unwrap_or_else(PoisonError::into_inner).clone();
        Self { by_node: self.by_node.clone(), lacking: RwLock::new(lacking) }
    }
}

impl Rooms {
    pub(super) fn new(by_node: Vec<u64>) -> Self {
        Self { by_node, lacking: RwLock::default() }
    }

    pub fn lacking(&self, request: u64) -> Arc<NodeSet> {
        let known = self.lacking.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, nodes)) = known.iter().find(|&&(size, _)| size == request) {
            return nodes.clone();
        }
        drop(known);
        let nodes = Arc::new(NodeSet::matching(&self.by_node, |&room| room < request));
        let mut known = self.lacking.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= REQUESTS {
            known.remove(0);
        }
        known.push((request, nodes.clone()));
        nodes
    }

    /// Adds or removes last rows. A new one has no room.
    pub(super) fn resize(&mut self, rows: usize) {
        let added = self.by_node.len()..rows;
        self.by_node.resize(rows, 0);
        for (request, nodes) in self.lacking.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let nodes = Arc::make_mut(nodes);
            nodes.resize(rows);
            for row in added.clone().filter(|_| *request > 0) {
                nodes.insert(NodeId::at(row));
            }
        }
    }

    pub(super) fn set(&mut self, node: NodeId, room: u64) {
        let old = std::mem::replace(&mut self.by_node[node.row()], room);
        for (request, nodes) in self.lacking.get_mut().unwrap_or_else(PoisonError::into_inner) {
            if (old < *request) != (room < *request) {
                Arc::make_mut(nodes).toggle(node);
            }
        }
    }
}
