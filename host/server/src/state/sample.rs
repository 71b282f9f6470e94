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
    /// The labels of the nodes that are meant, including nodes that join later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Labels>,
    pub metrics: BTreeMap<String, f64>,
    /// When the metrics were sampled. It is taken as now if left out or in the future.
    #[serde(default)]
    pub at: Option<Timestamp>,
    /// How far back from `at` the metrics are averaged. Only this server's own feeds give one.
    #[serde(skip)]
    pub window: Option<Span>,
}

impl Sample {
    pub fn of_node(node: &str, metric: &str, reading: Reading) -> Self {
        Self { node: Some(node.to_owned()), ..Self::without_target(metric, reading) }
    }

    pub(super) fn of_selector(selector: &Labels, metric: &str, reading: Reading) -> Self {
        Self { selector: Some(selector.clone()), ..Self::without_target(metric, reading) }
    }

    fn without_target(metric: &str, reading: Reading) -> Self {
        let Reading { value, at, window } = reading;
        let metrics = [(metric.to_owned(), value)].into();
        Self { node: None, selector: None, metrics, at: Some(at), window }
    }

    /// Samples that would rebuild one node's telemetry.
    pub(super) fn all_of<'a>(fleet: &'a Fleet, node: &'a str) -> impl Iterator<Item = Self> {
        fleet.reported(node).map(move |(metric, reading)| Self::of_node(node, metric, reading))
    }

    /// Each metric with its reading, which is dated no later than `now`.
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
        let label_bytes =
            self.selector.iter().flatten().map(|(key, value)| key.len() + value.len());
        billet_engine::limits::at_most(label_bytes.sum(), 4096, "bytes of selector")?;
        check_metrics(&self.metrics)
    }
}

/// The nodes of the fleet that a sample is about.
pub(super) fn targets(fleet: &Fleet, sample: &Sample) -> Vec<String> {
    if let Some(selector) = &sample.selector {
        let selected = fleet.node_names().filter(|node| fleet.has_labels(node, selector));
        return selected.map(str::to_owned).collect();
    }
    match &sample.node {
        Some(node) if fleet.node_status(node).is_some() => vec![node.clone()],
        _ => Vec::new(),
    }
}
