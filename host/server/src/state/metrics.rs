//! What `/metrics` shows.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::fleet_metrics::FleetMetrics;
use super::queue_metrics::QueueMetrics;
use super::series::{Gauges, Timings, register};
use crate::base::{clock, lock};
use crate::state::State;

/// From 10 µs to 10 s.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(1e-5, 4.0, 11))
}

/// The labels of a scorer's series.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct ScorerLabels {
    pub policy: String,
    pub scorer: String,
    /// `live` or `shadow`.
    pub role: &'static str,
}

/// One scorer's series. They carry on across the versions of its policy.
pub struct ScorerSeries {
    pub seconds: Histogram,
    pub rows: Counter,
    pub fuel: Counter,
    pub faults: Counter,
    pub query_faults: Counter,
    pub vetoes: Counter,
    pub unknowns: Counter,
}

/// The labels of a route's series.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RouteLabels {
    method: String,
    route: String,
    status: u16,
}

const SCORER_COUNTERS: [(&str, &str); 6] = [
    ("scorer_rows", "Nodes that a scorer has scored"),
    ("scorer_fuel", "Fuel that a scorer has used"),
    ("scorer_faults", "Calls for live decisions in which a scorer faulted"),
    ("scorer_query_faults", "Calls for queries in which a scorer faulted"),
    ("scorer_vetoes", "Nodes that a scorer has vetoed"),
    ("scorer_unknowns", "Nodes that a scorer could not judge"),
];
const GAUGES: [(&str, &str); 10] = [
    ("revision", "The last revision committed"),
    ("nodes", "Nodes in the fleet"),
    ("workloads", "Workloads declared or mirrored"),
    ("pending_replicas", "Replicas that wait for room"),
    ("migrating_replicas", "Replicas that are moving"),
    ("silent_nodes", "Nodes that are down for missing heartbeats"),
    ("holding_off", "1 while the replicas on silent nodes are left alone"),
    ("paused", "1 while automatic moves and evictions are paused"),
    ("writer", "1 on the server that writes"),
    ("state_age_seconds", "Commits since this long ago may be missing on this server"),
];

/// The gauges that are about this server, and so cannot be read from the state.
pub struct ServerGauges {
    pub is_holding_off: bool,
    pub is_writer: bool,
    pub state_age: Duration,
    /// The policies whose files, as they now are, were not activated.
    pub refused_policies: Vec<String>,
}

/// The server's own Prometheus series.
pub struct Metrics {
    registry: Registry,
    requests: Timings<RouteLabels>,
    commits: Histogram,
    gauges: [Gauge; 10],
    policy_versions: Family<[(&'static str, String); 1], Gauge>,
    refused_policies: Family<[(&'static str, String); 1], Gauge>,
    /// 1 while the file of `--queues`, as it now is, was not applied.
    pub refused_queues: Gauge,
    pub pods_bound: Counter,
    pub pods_evicted: Counter,
    pub is_scheduling: Gauge,
    balance: Gauges<1>,
    balance_score: Gauge<f64, AtomicU64>,
    fleet: FleetMetrics,
    pub queues: QueueMetrics,
    suspended: Family<ScorerLabels, Gauge>,
    scorer_seconds: Timings<ScorerLabels>,
    scorer_counters: [Family<ScorerLabels, Counter>; 6],
    /// The scorers that have series. Also keeps two scrapes from interleaving.
    scorers: Mutex<HashMap<ScorerLabels, Arc<ScorerSeries>>>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("billet");
        let to = &mut registry;
        Self {
            requests: register(
                to,
                ("request_seconds", "Time to answer a request"),
                Family::new_with_constructor(seconds as _),
            ),
            commits: register(
                to,
                ("commit_seconds", "Time to make a batch of commits durable"),
                seconds(),
            ),
            gauges: GAUGES.map(|about| register(to, about, Gauge::default())),
            policy_versions: register(
                to,
                ("policy_version", "The version that a policy serves"),
                Family::default(),
            ),
            refused_policies: register(
                to,
                ("policy_file_refused", "1 while a policy's file was not activated"),
                Family::default(),
            ),
            refused_queues: register(
                to,
                ("queue_file_refused", "1 while the file of queues was not applied"),
                Gauge::default(),
            ),
            pods_bound: register(to, ("pods_bound", "Pods bound to a node"), Counter::default()),
            pods_evicted: register(to, ("pods_evicted", "Pods evicted"), Counter::default()),
            is_scheduling: register(
                to,
                ("scheduling", "1 on the server that binds pods"),
                Gauge::default(),
            ),
            balance: register(
                to,
                ("balance", "Each part of the balance score, before its weight"),
                Family::default(),
            ),
            balance_score: register(
                to,
                ("balance_score", "The balance score; lower is better"),
                Gauge::default(),
            ),
            fleet: FleetMetrics::new(to),
            queues: QueueMetrics::new(to),
            suspended: register(
                to,
                ("scorer_suspended", "1 while a scorer is suspended for faulting"),
                Family::default(),
            ),
            scorer_seconds: register(
                to,
                ("scorer_seconds", "Time of one call to score"),
                Family::new_with_constructor(seconds as _),
            ),
            scorer_counters: SCORER_COUNTERS.map(|about| register(to, about, Family::default())),
            scorers: Mutex::default(),
            registry,
        }
    }

    pub fn answered(&self, method: &str, route: &str, status: u16, time: Duration) {
        let labels = RouteLabels { method: method.to_owned(), route: route.to_owned(), status };
        self.requests.get_or_create(&labels).observe(time.as_secs_f64());
    }

    pub fn committed(&self, time: Duration) {
        self.commits.observe(time.as_secs_f64());
    }

    pub fn series(&self, labels: &ScorerLabels) -> Arc<ScorerSeries> {
        let mut scorers = lock(&self.scorers);
        let series = scorers.entry(labels.clone()).or_insert_with(|| {
            let [rows, fuel, faults, query_faults, vetoes, unknowns] =
                self.scorer_counters.each_ref().map(|family| family.get_or_create_owned(labels));
            Arc::new(ScorerSeries {
                seconds: self.scorer_seconds.get_or_create_owned(labels),
                rows,
                fuel,
                faults,
                query_faults,
                vetoes,
                unknowns,
            })
        });
        series.clone()
    }

    /// Drops the series that no scorer counts into any more, so that swaps do not pile them up.
    pub fn forget_retired(&self) {
        for (labels, _) in
            lock(&self.scorers).extract_if(|_, series| Arc::strong_count(series) == 1)
        {
            self.scorer_seconds.remove(&labels);
            for family in &self.scorer_counters {
                family.remove(&labels);
            }
        }
    }

    /// Renders every series in the OpenMetrics text format.
    pub fn scrape(&self, state: &State, server: ServerGauges) -> Result<String, std::fmt::Error> {
        let _one_at_a_time = lock(&self.scorers);
        let values = [
            state.revision as usize,
            state.fleet.node_count(),
            state.fleet.workload_count(),
            state.fleet.pending_replicas(),
            state.fleet.migrations().count(),
            state.silenced.len(),
            server.is_holding_off.into(),
            state.paused.into(),
            server.is_writer.into(),
            server.state_age.as_secs() as usize,
        ];
        for (gauge, value) in self.gauges.iter().zip(values) {
            gauge.set(value as i64);
        }
        let balance = state.fleet.balance(&Default::default());
        for (part, value) in balance.parts {
            self.balance.get_or_create(&[("part", part)]).set(value);
        }
        self.balance_score.set(balance.total);
        self.fleet.update(&state.fleet, clock::now());
        self.queues.update(&state.fleet, clock::now());
        self.refused_policies.clear();
        for policy in server.refused_policies {
            self.refused_policies.get_or_create(&[("policy", policy)]).set(1);
        }
        self.policy_versions.clear();
        self.suspended.clear();
        for (name, running) in &state.live {
            self.policy_versions
                .get_or_create(&[("policy", name.clone())])
                .set(running.policy.id.version.unwrap_or(0).into());
            for monitor in &running.monitors {
                self.suspended
                    .get_or_create(&monitor.labels)
                    .set(monitor.health().live.suspended.into());
            }
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
