//! Reads a class's thermal impact off a node's temperature before and after a placement.

use std::collections::BTreeMap;

use crate::base::{Bounds, Span, Timestamp};
use crate::fleet::{Fleet, Node};
use crate::model::spec::Run;

const METRIC: &str = "temp";
/// How old the first reading may be, and how long the second is waited for.
const FRESH: Span = Span::from_seconds(300);

/// At most one placement for each node.
pub struct HeatWatch {
    /// How long a node takes to warm up.
    settle: Span,
    nodes: BTreeMap<String, Watch>,
}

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
        let is_steady = !node.residents().iter().filter_map(|it| it.placed_at).any(warming);
        let before = node
            .sample(METRIC)
            .filter(|it| is_steady && it.is_possible() && placed_at.since(it.at) <= FRESH);
        match before {
            Some(sample) => {
                _ = self.nodes.insert(
                    name.to_owned(),
                    Watch { placed_at, degrees: sample.value, residents: node.residents().len() },
                )
            }
            None => _ = self.nodes.remove(name),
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
            let after = node.sample(METRIC).filter(|it| it.is_possible() && it.at >= settled);
            runs.extend(after.and_then(|sample| watch.run(node, sample.value)));
            after.is_none() && now < settled + FRESH
        });
        runs
    }
}

impl Watch {
    /// Nothing, unless the replicas of one class are all that changed.
    fn run(&self, node: &Node, degrees: f64) -> Option<Run> {
        let new: Vec<_> =
            node.residents().iter().filter(|it| it.placed_at >= Some(self.placed_at)).collect();
        // What runs on every node has no choice of node to learn for.
        let class = new.first().filter(|it| !it.workload.follows_nodes())?.workload.class();
        let alone = new
            .iter()
            .all(|it| it.placed_at == Some(self.placed_at) && it.workload.class() == class);
        let rise = (degrees - self.degrees) / new.len() as f64;
        let is_possible = Bounds::TEMPERATURE_RISE.contains(rise);
        (alone && is_possible && node.residents().len() == self.residents).then(|| Run {
            class: class.to_owned(),
            node: node.spec.name.clone(),
            temp_rise: Some(rise),
            ..Run::default()
        })
    }
}
