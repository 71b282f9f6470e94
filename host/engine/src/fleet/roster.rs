//! An index of the nodes, which follows them as they join and leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Fleet, NodeId, NodeSet};
use crate::model::spec::{NodeSpec, Status, Taint};

/// The nodes' order by name, their statuses, their taints and their label keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Roster {
    /// Each node's position in name order, which breaks ties.
    pub rank: Vec<u32>,
    /// The nodes in that order.
    pub by_name: Vec<(NodeId, Arc<str>)>,
    /// Whether that is the order of their rows too, as it is after loading.
    pub is_in_order: bool,
    pub down: Arc<NodeSet>,
    pub draining: Arc<NodeSet>,
    pub ineligible: Arc<NodeSet>,
    /// The nodes that have each, ascending.
    pub taints: BTreeMap<Taint, Vec<NodeId>>,
    /// How many nodes have each.
    pub label_keys: BTreeMap<String, usize>,
}

impl Roster {
    pub(super) fn new(fleet: &Fleet) -> Self {
        let mut roster = Self {
            rank: vec![0; fleet.node_count()],
            by_name: fleet.node_ids.iter().map(|(name, &id)| (id, name.clone())).collect(),
            ..Self::default()
        };
        for (position, (id, _)) in roster.by_name.iter().enumerate() {
            roster.rank[id.row()] = position as u32;
        }
        roster.fit_to_ranks();
        for (row, node) in fleet.nodes().enumerate() {
            roster.enter(NodeId::at(row), &node.spec);
        }
        roster
    }

    /// Adds a node in a new last row.
    pub(super) fn join(&mut self, spec: &NodeSpec) {
        let id = NodeId::at(self.rank.len());
        let position = self.by_name.partition_point(|(_, name)| **name < *spec.name);
        self.by_name.insert(position, (id, spec.name.as_str().into()));
        for rank in &mut self.rank {
            *rank += u32::from(*rank >= position as u32);
        }
        self.rank.push(position as u32);
        self.fit_to_ranks();
        self.enter(id, spec);
    }

    /// Removes the node in row `id`. The node of the last row, which is `last`, takes its place.
    pub(super) fn leave(&mut self, id: NodeId, spec: &NodeSpec, last: &NodeSpec) {
        let last_id = NodeId::at(self.rank.len() - 1);
        self.withdraw(id, spec);
        if id != last_id {
            self.withdraw(last_id, last);
            self.enter(id, last);
            self.by_name[self.rank[last_id.row()] as usize].0 = id;
        }
        let position = self.rank.swap_remove(id.row());
        self.by_name.remove(position as usize);
        for rank in &mut self.rank {
            *rank -= u32::from(*rank > position);
        }
        self.fit_to_ranks();
    }

    pub(super) fn redeclare(&mut self, id: NodeId, old: &NodeSpec, new: &NodeSpec) {
        self.withdraw(id, old);
        self.enter(id, new);
    }

    fn fit_to_ranks(&mut self) {
        self.is_in_order = self.rank.is_sorted();
        for nodes in [&mut self.down, &mut self.draining, &mut self.ineligible] {
            Arc::make_mut(nodes).resize(self.rank.len());
        }
    }

    /// Sets or clears the node's bit in each of `down`, `draining` and `ineligible` that applies to
    /// `spec`.
    fn set_closed(&mut self, id: NodeId, spec: &NodeSpec, is_member: bool) {
        match spec.status() {
            Status::Down => Arc::make_mut(&mut self.down).set(id, is_member),
            Status::Draining => Arc::make_mut(&mut self.draining).set(id, is_member),
            Status::Ready => {}
        }
        if !spec.is_eligible() {
            Arc::make_mut(&mut self.ineligible).set(id, is_member);
        }
    }

    fn enter(&mut self, id: NodeId, spec: &NodeSpec) {
        self.set_closed(id, spec, true);
        for taint in &spec.taints {
            let nodes = self.taints.entry(taint.clone()).or_default();
            nodes.insert(nodes.partition_point(|&other| other < id), id);
        }
        for key in spec.labels.keys() {
            match self.label_keys.get_mut(key) {
                Some(count) => *count += 1,
                None => _ = self.label_keys.insert(key.clone(), 1),
            }
        }
    }

    fn withdraw(&mut self, id: NodeId, spec: &NodeSpec) {
        self.set_closed(id, spec, false);
        for taint in &spec.taints {
            let Some(nodes) = self.taints.get_mut(taint) else { continue };
            nodes.retain(|&other| other != id);
            if nodes.is_empty() {
                self.taints.remove(taint);
            }
        }
        for key in spec.labels.keys() {
            match self.label_keys.get_mut(key) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = self.label_keys.remove(key),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::base::Timestamp;
    use crate::model::change::Change;
    use crate::model::input::NodeText;

    /// What each column that follows joins and leaves says of each node.
    fn columns(fleet: &Fleet) -> impl PartialEq + std::fmt::Debug + use<> {
        let zones = fleet.texts(&NodeText::Label("zone".to_owned()));
        let mut values = zones.values().to_vec();
        values.sort();
        let by_node: Vec<_> =
            fleet.node_ids().map(|id| zones.text(id).map(str::to_owned)).collect();
        let rooms = fleet.rooms("cpu");
        (fleet.roster().clone(), values, by_node, rooms.by_node.clone(), rooms.lacking(2500))
    }

    #[test]
    fn columns_that_follow_joins_and_leaves_equal_those_that_are_built_anew() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut fleet = Fleet::default();
        for step in 0..3000 {
            // The fleet swings between a few nodes and more than one block of them.
            let is_growing = step / 500 % 2 == 0;
            let name = format!("n{}", rng.u32(..90));
            let change = if rng.u32(..10) < if is_growing { 1 } else { 9 } {
                Change::RemoveNode(name)
            } else {
                let mut labels = json!({});
                labels[["zone", "zone", "rack"][rng.usize(..3)]] = json!(rng.u32(..12).to_string());
                let status = ["ready", "ready", "down", "draining"][rng.usize(..4)];
                let taints = vec![
                    json!({"key": rng.u32(..9).to_string(), "effect": "NoSchedule"});
                    rng.usize(..2)
                ];
                let node = json!({
                    "name": name, "labels": labels, "status": status, "taints": taints,
                    "eligible": rng.bool(), "capacity": {"cpu": rng.u32(1..5)},
                });
                Change::PutNode(from_value(node).unwrap())
            };
            if fleet.apply(change, Timestamp::from_unix_ms(0)).is_ok() {
                assert_eq!(columns(&fleet), columns(&fleet.records_only()), "step {step}");
            }
        }
    }
}
