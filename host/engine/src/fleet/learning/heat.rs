//! Reads a class's thermal impact off a node's temperature before and after a placement.

use std::collections::BTreeMap;

use crate::base::{Bounds, Span, Timestamp};
use crate::fleet::{Fleet, Node};
use crate::model::spec::Run;

const METRIC: &str = "temp";
/// How old the first reading may be, and how long the second is waited for.
const FRESH: Span = Span::from_seconds(300);

/// Watches nodes warm up after placements, to learn each class's thermal impact. It follows at most
/// one placement on each node.
pub struct HeatWatch {
    /// How long a node takes to warm up.
    settle: Span,
    nodes: BTreeMap<String, Watch>,
}

/// How a node was when replicas were placed on it.
struct Watch {
    placed_at: Timestamp,
    degrees: f64,
    residents: usize,
}

impl HeatWatch {
    pub fn new(settle: Span) -> Self {
        Self { settle, nodes: BTreeMap::new() }
    }

    /// Call it once the replicas of `placed_at` are on the node.
    pub fn placed(&mut self, fleet: &Fleet, name: &str, placed_at: Timestamp) {
        let Some(node) = fleet.node_id(name).map(|id| fleet.node(id)) else { return };
        // A node that is still warming up from an earlier replica would mislead.
        let warming = |at: Timestamp| at < placed_at && placed_at < at + self.settle;
        let is_steady =
            !node.residents().iter().filter_map(|resident| resident.placed_at).any(warming);
        if is_steady
            && let Some(before) = node.sample(METRIC)
            && before.is_possible()
            && placed_at.since(before.at) <= FRESH
        {
            let watch =
                Watch { placed_at, degrees: before.value, residents: node.residents().len() };
            self.nodes.insert(name.to_owned(), watch);
        } else {
            self.nodes.remove(name);
        }
    }

    /// What the watches that have had their second reading show.
    pub fn harvest(&mut self, fleet: &Fleet, now: Timestamp) -> Vec<Run> {
        let mut runs = Vec::new();
        self.nodes.retain(|name, watch| {
            let settled = watch.placed_at + self.settle;
            if now < settled {
                return true;
            }
            let Some(node) = fleet.node_id(name).map(|id| fleet.node(id)) else { return false };
            match node.sample(METRIC) {
                Some(after) if after.is_possible() && after.at >= settled => {
                    runs.extend(watch.run(node, after.value));
                    false
                }
                _ => now < settled + FRESH,
            }
        });
        runs
    }
}

impl Watch {
    /// Nothing, unless the replicas of one class are all that changed.
    fn run(&self, node: &Node, degrees: f64) -> Option<Run> {
        let new: Vec<_> = node
            .residents()
            .iter()
            .filter(|resident| resident.placed_at >= Some(self.placed_at))
            .collect();
        // What runs on every node has no choice of node to learn for.
        let class =
            new.first().filter(|resident| !resident.workload.follows_nodes())?.workload.class();
        let alone = new.iter().all(|resident| {
            resident.placed_at == Some(self.placed_at) && resident.workload.class() == class
        });
        let rise = (degrees - self.degrees) / new.len() as f64;
        let is_possible = Bounds::TEMPERATURE_RISE.contains(rise);
        if !alone || !is_possible || node.residents().len() != self.residents {
            return None;
        }
        Some(Run {
            class: class.to_owned(),
            node: node.spec.name.clone(),
            temp_rise: Some(rise),
            ..Run::default()
        })
    }
}
