//! Polls a Prometheus-compatible API. What it cannot read is left to go stale, and is never taken
//! as 0.

mod ages;
mod client;
mod owners;
mod promql;
mod scrapes;
mod settings;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use billet_engine::spec::Labels;
use billet_engine::{Bounds, Reading, Span, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use owners::Owners;
pub use scrapes::Scrapes;
pub use settings::Prometheus;

use ages::Ages;
use client::{Client, Vector};
use settings::Query;

use crate::adapters::replication::Replication;
use crate::base::{Shutdown, clock, lock};
use crate::state::{Published, Sample};
use crate::writer::Writer;

const EVERY: Duration = Duration::from_secs(15);
/// Nodes with an impossible reading that one query's status names.
const MOST_BROKEN: usize = 10;

/// Runs the configured queries at an interval, and records their results as telemetry.
pub struct Poller {
    client: Client,
    queries: Vec<Query>,
    statuses: Mutex<Vec<QueryStatus>>,
}

#[derive(Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct QueryStatus {
    metric: String,
    query: String,
    /// Of the last reply, as are the counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    answered_at: Option<Timestamp>,
    nodes: usize,
    /// Series that are about no node, and the labels of the first.
    unmatched: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_unmatched: Option<Labels>,
    /// Prometheus' own, and those about impossible values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
    /// If the last attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Poller {
    pub fn new(settings: Prometheus) -> Result<Self, String> {
        let queries = settings.queries()?;
        let status = |query: &Query| QueryStatus {
            metric: query.metric.clone(),
            query: query.text.clone(),
            ..QueryStatus::default()
        };
        let statuses = Mutex::new(queries.iter().map(status).collect());
        Ok(Self { client: Client::new(settings)?, queries, statuses })
    }

    /// For each metric whose query averages, how far back it does.
    pub fn windows(&self) -> BTreeMap<String, Span> {
        self.queries
            .iter()
            .filter_map(|query| Some((query.metric.clone(), query.window?)))
            .collect()
    }

    pub fn statuses(&self) -> Vec<QueryStatus> {
        lock(&self.statuses).clone()
    }

    /// The writer polls for all. While the database is away, each server polls for itself.
    pub fn run(
        &self,
        published: &Published,
        writer: &Writer,
        replication: Option<&Replication>,
        shutdown: &Shutdown,
    ) {
        let every = self.client.settings.every.map_or(EVERY, Span::duration);
        while !shutdown.has_begun() {
            if !writer.is_active()
                && replication.is_none_or(|replication| replication.outage().is_none())
            {
                std::thread::sleep(every.min(Duration::from_millis(250)));
                continue;
            }
            let started = Instant::now();
            for (place, query) in self.queries.iter().enumerate() {
                let old = lock(&self.statuses)[place].clone();
                let new = self
                    .poll(published, query, &old)
                    .unwrap_or_else(|error| QueryStatus { error: Some(error), ..old.clone() });
                match &new.error {
                    Some(error) if new.error != old.error => {
                        tracing::warn!(metric = query.metric, error, "a query failed")
                    }
                    None if old.error.is_some() => {
                        tracing::info!(metric = query.metric, "a query works again")
                    }
                    None if new.nodes == 0 && new.unmatched > 0 && old.unmatched == 0 => {
                        tracing::warn!(
                            metric = query.metric,
                            "no series of a query is about a known node; see /v1/feeds"
                        )
                    }
                    _ => {}
                }
                // A broken sensor's value changes with every poll, so only a change in number is
                // news.
                if new.warnings.len() > old.warnings.len() {
                    let warnings = new.warnings.join("; ");
                    tracing::warn!(metric = query.metric, warnings, "a query has warnings");
                }
                lock(&self.statuses)[place] = new;
            }
            std::thread::sleep(every.saturating_sub(started.elapsed()));
        }
    }

    fn poll(
        &self,
        published: &Published,
        query: &Query,
        old: &QueryStatus,
    ) -> Result<QueryStatus, String> {
        let asked_at = clock::now();
        let Vector { series, mut warnings } = self.client.ask(&query.text, None)?;
        let state = published.current();
        let owners = Owners::new(&state.fleet, query.rule.node_label.as_deref());
        let evaluated_at = series.iter().map(|series| series.evaluated_at()).max();

        let mut values = BTreeMap::<&str, Vec<f64>>::new();
        let mut times = BTreeMap::<&str, Timestamp>::new();
        let mut unmatched = Vec::new();
        for series in series {
            let Some(node) = owners.of_series(query, &series.labels) else {
                unmatched.push(series.labels);
                continue;
            };
            if let Some(value) = series.value() {
                values.entry(node).or_default().push(value);
                let time = times.entry(node).or_insert(asked_at);
                *time = series.evaluated_at().min(*time);
            }
        }
        if let Some(evaluated_at) = evaluated_at
            && !times.is_empty()
        {
            let ages = Ages { client: &self.client, query, owners: &owners, evaluated_at };
            if let Err(cause) = ages.backdate(&mut times) {
                warnings.push(format!("cannot tell how old the samples are: {cause}"));
            }
        }

        let mut samples = Vec::new();
        let mut broken = Vec::new();
        for (node, values) in values {
            if let Some(value) = combine(query, node, &values, &mut broken) {
                let reading = Reading { value, at: times[node], window: query.window };
                samples.push(Sample::of_node(node, &query.metric, reading));
            }
        }
        warnings.extend(broken.into_iter().take(MOST_BROKEN));
        published.record(&samples).map_err(|problem| problem.detail)?;
        Ok(QueryStatus {
            answered_at: Some(asked_at),
            nodes: samples.len(),
            unmatched: unmatched.len(),
            first_unmatched: unmatched.into_iter().next(),
            warnings,
            error: None,
            ..old.clone()
        })
    }
}

/// One node's value, from those of its series that are possible. Warns in `broken` of the others.
fn combine(query: &Query, node: &str, values: &[f64], broken: &mut Vec<String>) -> Option<f64> {
    let Query { bounds, metric, .. } = query;
    let possible: Vec<f64> =
        values.iter().copied().filter(|&value| bounds.contains(value)).collect();
    if let Some(objection) = values.iter().find_map(|&value| bounds.objection(metric, value)) {
        let fate = if possible.is_empty() { "counts as unknown" } else { "is left out" };
        broken.push(format!("a series of node {node:?} has {objection} and {fate}"));
    }
    if possible.is_empty() {
        // Recorded, it makes the metric unknown at once; but not under a name that has no bounds.
        return values.first().copied().filter(|&value| !Bounds::of(metric).contains(value));
    }
    Some(query.combine.of(&possible))
}
