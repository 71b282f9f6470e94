//! One number for each node: small enough to ask for every few seconds.

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::spec::Status;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paging::{after, page};
use crate::adapters::http::{Call, Reply};
use crate::base::{Problem, clock, limits};
use crate::state::{DEFAULT_POLICY, Published};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// If left out, the percent in use of each node's fullest resource.
    metric: Option<String>,
    /// The label to group by.
    by: Option<String>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Cell {
    node: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    /// `null` if it is missing, or too old for the default policy.
    value: Option<f64>,
    status: Status,
    eligible: bool,
    replicas: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct HeatMap {
    revision: Revision,
    cells: Vec<Cell>,
    /// The labels and metrics that these nodes have.
    labels: BTreeSet<String>,
    metrics: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub fn get(published: Arc<Published>, call: Call<Which>) -> Result<Reply<HeatMap>, Problem> {
    let Which { metric, by, limit, after: cursor } = call.query;
    let state = published.current();
    let now = clock::now();
    let ages = state
        .active(DEFAULT_POLICY)
        .map(|active| active.pinned.policy.max_metric_age.clone())
        .unwrap_or_default();
    let fleet = &state.fleet;
    let mut labels = BTreeSet::new();
    let mut metrics = BTreeSet::new();
    let value = |node: &str| match &metric {
        Some(metric) => fleet
            .readings_of(node)
            .find(|&(_, name, _, at)| name == metric && now.since(at) <= ages.of(metric))
            .map(|(_, _, value, _)| value),
        None => {
            let resources = fleet.node_usage(node).into_values().filter(|usage| usage.capacity > 0);
            resources
                .map(|usage| (1000 * usage.used / usage.capacity) as f64 / 10.0)
                .reduce(f64::max)
        }
    };
    let cells = state.nodes.range::<_, str>(after(cursor.as_deref())).filter_map(|(node, _)| {
        let spec = fleet.node_spec(node)?;
        let cell = Cell {
            group: by.as_ref().and_then(|by| spec.labels.get(by)).cloned(),
            value: value(node),
            status: spec.status(),
            eligible: spec.is_eligible(),
            replicas: fleet.replicas_on(node),
            node: spec.name,
        };
        labels.extend(spec.labels.into_keys());
        metrics.extend(spec.metrics.into_keys());
        Some(cell)
    });
    let (cells, next) = page(cells, limit, |cell| cell.node.clone())?;
    Reply::json(&HeatMap { revision: state.revision, cells, labels, metrics, next })
}
