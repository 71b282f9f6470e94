//! A report of metrics, as it is posted and stored.

use std::collections::BTreeMap;

use billet_engine::spec::{Labels, check_metrics};
use billet_engine::{Fleet, Timestamp};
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
}

impl Sample {
    pub fn reading(metric: &str, value: f64, at: Timestamp) -> Self {
        Self {
            node: None,
            selector: None,
            metrics: [(metric.to_owned(), value)].into(),
            at: Some(at),
        }
    }

    pub(super) fn of_node((node, metric, value, at): (&str, &str, f64, Timestamp)) -> Self {
        Self { node: Some(node.to_owned()), ..Self::reading(metric, value, at) }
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
