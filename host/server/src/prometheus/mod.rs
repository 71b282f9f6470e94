//! Polls a Prometheus-compatible API. What it cannot read is left to go stale, and is never taken as 0.

mod owners;
mod settings;

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use billet_engine::spec::Labels;
use billet_engine::wording::clipped;
use billet_engine::{Span, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use owners::Owners;
pub use settings::Prometheus;

use crate::app::App;
use crate::lock;
use crate::published::Sample;
use settings::Query;

const EVERY: Duration = Duration::from_secs(15);
const QUERY_TIME: Duration = Duration::from_secs(10);
const REPLY_BYTES: u64 = 256 << 20;

pub struct Poller {
    settings: Prometheus,
    queries: Vec<Query>,
    agent: ureq::Agent,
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
    /// If the last attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    error: Option<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    value: (f64, String),
}

/// Read each time, so that it can be rotated.
fn secret(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    Ok(text.trim().to_owned())
}

impl Poller {
    pub fn new(settings: Prometheus) -> Result<Self, String> {
        let (queries, config) =
            (settings.queries()?, crate::client_config(settings.ca_cert.as_deref())?);
        let status = |it: &Query| QueryStatus {
            metric: it.metric.clone(),
            query: it.text.clone(),
            ..QueryStatus::default()
        };
        let statuses = Mutex::new(queries.iter().map(status).collect());
        let poller = Self {
            settings,
            queries,
            agent: config.timeout_global(Some(QUERY_TIME)).build().into(),
            statuses,
        };
        poller.authorization().map(|_| poller)
    }

    pub fn statuses(&self) -> Vec<QueryStatus> {
        lock(&self.statuses).clone()
    }

    /// The writer polls for all. While the database is away, each server polls for itself.
    pub fn run(&self, app: &App) {
        let every = self.settings.every.map_or(EVERY, Span::duration);
        while !app.is_stopping() {
            if !app.is_writer() && app.sharing.as_ref().is_none_or(|it| it.outage().is_none()) {
                std::thread::sleep(every.min(Duration::from_millis(250)));
                continue;
            }
            let started = Instant::now();
            for (place, query) in self.queries.iter().enumerate() {
                let old = lock(&self.statuses)[place].clone();
                let new = self
                    .poll(app, query, &old)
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
                lock(&self.statuses)[place] = new;
            }
            std::thread::sleep(every.saturating_sub(started.elapsed()));
        }
    }

    fn authorization(&self) -> Result<Option<String>, String> {
        let Prometheus { token_file, username, password_file, .. } = &self.settings;
        match (token_file, username, password_file) {
            (None, None, None) => Ok(None),
            (Some(file), None, None) => Ok(Some(format!("Bearer {}", secret(file)?))),
            (None, Some(user), Some(file)) => Ok(Some(format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{}", secret(file)?))
            ))),
            _ => {
                Err("Prometheus takes either token_file, or username with password_file".to_owned())
            }
        }
    }

    fn ask(&self, query: &str) -> Result<Vec<Series>, String> {
        let url = format!("{}/api/v1/query", self.settings.url.trim_end_matches('/'));
        let headers = self.settings.headers.clone().into_iter();
        let headers =
            headers.chain(self.authorization()?.map(|it| ("authorization".to_owned(), it)));
        let request = headers
            .fold(self.agent.get(&url).query("query", query), |it, (name, value)| {
                it.header(name, value)
            });
        let response = request.call().map_err(|error| format!("cannot reach {url}: {error}"))?;
        let (status, body) =
            (response.status(), response.into_body().into_reader().take(REPLY_BYTES));
        match serde_json::from_reader(BufReader::new(body)) {
            Ok(Reply { error: Some(error), .. }) => Err(clipped(&error, 500)),
            Ok(Reply { data: Some(data), .. }) if status.is_success() => Ok(data.result),
            _ if status.is_success() => Err("the reply is not an instant vector".to_owned()),
            _ => Err(format!("{url} answered {status}")),
        }
    }

    fn poll(&self, app: &App, query: &Query, old: &QueryStatus) -> Result<QueryStatus, String> {
        let (at, series) = (crate::now(), self.ask(&query.text)?);
        let state = app.published.current();
        let owners = Owners::new(&state.fleet, query.rule.node_label.as_deref());
        let (mut values, mut unmatched) = (BTreeMap::<&str, Vec<f64>>::new(), Vec::new());
        for Series { metric: labels, value: (_, text) } in series {
            match (
                owners.of_series(query, &labels),
                text.parse().ok().filter(|it: &f64| it.is_finite()),
            ) {
                (Some(node), Some(value)) => values.entry(node).or_default().push(value),
                (Some(_), None) => {}
                (None, _) => unmatched.push(labels),
            }
        }
        let sample = |(node, values): (&&str, &Vec<f64>)| Sample {
            node: Some((*node).to_owned()),
            ..Sample::reading(&query.metric, query.combine.of(values), at)
        };
        let samples: Vec<Sample> = values.iter().map(sample).collect();
        app.published.record(&samples).map_err(|problem| problem.detail)?;
        Ok(QueryStatus {
            answered_at: Some(at),
            nodes: samples.len(),
            unmatched: unmatched.len(),
            first_unmatched: unmatched.into_iter().next(),
            error: None,
            ..old.clone()
        })
    }
}
