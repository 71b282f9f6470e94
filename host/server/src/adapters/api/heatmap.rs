//! One number for each node: small enough to ask for every few seconds.

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::spec::Status;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paging::page;
use super::search::Search;
use crate::adapters::http::{Call, Flag, Reply};
use crate::base::{Problem, clock, limits};
use crate::state::Published;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// If left out, the percent in use of each node's fullest resource.
    metric: Option<String>,
    /// The label to group by.
    by: Option<String>,
    /// Only those whose name has this in it, in any case.
    search: Option<String>,
    /// Only those with these labels, as `kubectl` takes them: `zone=a,tier!=web`.
    selector: Option<String>,
    /// Adds `total`, which counts the matches on every page.
    total: Option<Flag>,
    order: Option<Order>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

/// The order of the cells.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "HeatMapOrder")]
enum Order {
    Name,
    /// The highest value first, and unknown ones last. It gives one page.
    Hottest,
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
    total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub fn get(published: Arc<Published>, call: Call<Which>) -> Result<Reply<HeatMap>, Problem> {
    let Which { metric, by, search, selector, total, order, limit, after: cursor } = call.query;
    let search = Search::new(search.as_deref(), selector.as_deref())?;
    let is_by_heat = order == Some(Order::Hottest);
    if is_by_heat && cursor.is_some() {
        return Err(Problem::bad_request("order=hottest gives one page, so it takes no after"));
    }
    let state = published.current();
    let now = clock::now();
    let ages = state.max_metric_age();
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
    let total = Flag::is_on(total).then(|| search.nodes(&state, None).count());
    let mut values: Box<dyn Iterator<Item = _>> =
        Box::new(search.nodes(&state, cursor.as_deref()).map(|node| (node, value(node))));
    if is_by_heat {
        let mut all: Vec<(&str, Option<f64>)> = values.collect();
        let heat = |value: Option<f64>| value.unwrap_or(f64::NEG_INFINITY);
        all.sort_by(|&(_, a), &(_, b)| heat(b).total_cmp(&heat(a)));
        values = Box::new(all.into_iter());
    }
    let cells = values.filter_map(|(node, value)| {
        let spec = fleet.node_spec(node)?;
        let cell = Cell {
            group: by.as_ref().and_then(|by| spec.labels.get(by)).cloned(),
            value,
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
    let next = next.filter(|_| !is_by_heat);
    Reply::json(&HeatMap { revision: state.revision, cells, labels, metrics, total, next })
}
