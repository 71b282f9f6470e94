//! Sums up the nodes that were refused for one reason.

use std::sync::Arc;

use crate::base::limits::NODES_PER_REJECTION;
use crate::decide::decision::least;
use crate::fleet::{Fleet, NodeSet};
use crate::model::answer::{Code, Rejection};

impl Rejection {
    pub(crate) fn new(fleet: &Fleet, code: Code, reason: String, refused: &NodeSet) -> Self {
        let count = refused.count();
        Self { code, reason, count, nodes: first_names(fleet, refused, count) }
    }
}

/// The first few names, in byte order, of the `count` nodes in `refused`.
fn first_names(fleet: &Fleet, refused: &NodeSet, count: usize) -> Vec<Arc<str>> {
    let roster = fleet.roster();
    let name_at = |rank: u32| {
        let (_, name) = &roster.by_name[rank as usize];
        name.clone()
    };
    if roster.is_in_order {
        let first = refused.iter().take(NODES_PER_REJECTION);
        first.map(|node| name_at(node.row() as u32)).collect()
    } else if count * count > NODES_PER_REJECTION * roster.rank.len() {
        // Where many are refused, the first few by name are soon found.
        let in_order = roster.by_name.iter().filter(|(node, _)| refused.contains(*node));
        in_order.take(NODES_PER_REJECTION).map(|(_, name)| name.clone()).collect()
    } else {
        let ranks = refused.iter().map(|node| roster.rank[node.row()]);
        least(ranks, NODES_PER_REJECTION, u32::cmp).into_iter().map(name_at).collect()
    }
}
