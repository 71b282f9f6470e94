//! Sums up the nodes that were refused for one reason.

use std::sync::Arc;

use crate::base::limits::NODES_PER_REJECTION;
use crate::decide::decision::least;
use crate::fleet::{Fleet, NodeSet};
use crate::model::answer::{Code, Rejection, Unplaced};

impl Rejection {
    pub(crate) fn new(fleet: &Fleet, code: Code, reason: String, refused: &NodeSet) -> Self {
        let count = refused.count();
        Self { code, reason, count, nodes: first_names(fleet, refused, count) }
    }
}

impl Unplaced {
    /// The decision about a replica of `workload` that every node refuses for the same reason.
    pub(crate) fn everywhere(fleet: &Fleet, workload: &str, code: Code, reason: String) -> Self {
        let all = NodeSet::all(fleet.node_count());
        Self {
            workload: workload.to_owned(),
            replica: 0,
            reason: reason.as_str().into(),
            rejected: [Rejection::new(fleet, code, reason, &all)].into(),
            failed_by: None,
            verdicts: Vec::new(),
        }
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
