//! A report of metrics, as it is posted and stored.

use std::collections::BTreeMap;

use billet_engine::spec::{Labels, check_metrics};
use billet_engine::{Bounds, Fleet, Reading, Span, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Metrics of one node, or of every node that has some labels.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Also covers nodes that join later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Labels>,
    pub metrics: BTreeMap<String, f64>,
    /// Now, if left out or in the future.
    #[serde(default)]
    pub at: Option<Timestamp>,
    /// How far back from `at` the metrics are averaged. Only this server's own feeds give one.
    #[serde(skip)]
    pub window: Option<Span>,
}

impl Sample {
    pub fn of_node(node: &str, metric: &str, reading: Reading) -> Self {
        Self { node: Some(node.to_owned()), ..Self::of_nobody(metric, reading) }
    }

    pub(super) fn of_selector(selector: &Labels, metric: &str, reading: Reading) -> Self {
        Self { selector: Some(selector.clone()), ..Self::of_nobody(metric, reading) }
    }

    fn of_nobody(metric: &str, Reading { value, at, window }: Reading) -> Self {
        let metrics = [(metric.to_owned(), value)].into();
        Self { node: None, selector: None, metrics, at: Some(at), window }
    }

    /// Samples that would rebuild one node's telemetry.
    pub(super) fn all_of<'a>(fleet: &'a Fleet, node: &'a str) -> impl Iterator<Item = Self> {
        fleet.reported(node).map(move |(metric, reading)| Self::of_node(node, metric, reading))
    }

    pub(super) fn readings(&self, now: Timestamp) -> impl Iterator<Item = (&str, Reading)> {
        let at = self.at.unwrap_or(now).min(now);
        self.metrics.iter().map(move |(metric, &value)| {
            (metric.as_str(), Reading { value, at, window: self.window })
        })
    }

    /// A warning for each of its values that is impossible.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.metrics.iter().filter_map(|(metric, &value)| {
            let objection = Bounds::of(metric).objection(metric, value)?;
            let subject = match &self.node {
                Some(node) => format!("node {node:?}"),
                None => "a selector".to_owned(),
            };
            Some(format!("{subject} reports {objection} and counts as unknown"))
        })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.node.is_some() == self.selector.is_some() {
            return Err("a sample needs either a node or a selector".to_owned());
        }
        let pairs = self.selector.iter().flatten().map(|(key, value)| key.len() + value.len());
        billet_engine::limits::at_most(pairs.sum(), 4096, "bytes of selector")?;
        check_metrics(&self.metrics)
    }
}

pub(super) fn targets(fleet: &Fleet, sample: &Sample) -> Vec<String> {
    match &sample.selector {
        Some(selector) => fleet
            .node_names()
            .filter(|node| fleet.has_labels(node, selector))
            .map(str::to_owned)
            .collect(),
        None => sample
            .node
            .iter()
            .filter(|node| fleet.has_labels(node, &Labels::new()))
            .cloned()
            .collect(),
    }
}
