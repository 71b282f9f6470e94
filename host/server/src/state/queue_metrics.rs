//! What `/metrics` shows of each queue.

use std::collections::HashMap;
use std::sync::Mutex;

use billet_engine::{Fleet, Span, Timestamp};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::series::{Gauges, Timings, register};
use crate::base::lock;

const BY_RESOURCE: [(&str, &str); 3] = [
    ("queue_used", "What a queue and those under it use of a resource"),
    ("queue_guaranteed", "What a queue is guaranteed of a resource"),
    ("queue_limit", "The most that a queue and those under it may use of a resource"),
];
const BY_QUEUE: [(&str, &str); 4] = [
    ("queue_share", "The largest share of any resource that a queue uses, from 0 to 1"),
    ("queue_fair_share", "The share that its weight gives a queue, against the active ones"),
    ("queue_waiting_workloads", "Workloads that lack a replica, in a queue and those under it"),
    ("queue_oldest_wait_seconds", "The longest that any of those workloads has waited"),
];

/// From a second to a day.
const WAIT_BUCKETS: [f64; 9] = [1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 7200.0, 21_600.0, 86_400.0];

/// The queues' series. The gauges are filled anew for each scrape.
pub struct QueueMetrics {
    by_resource: [Gauges<2>; 3],
    by_queue: [Gauges<1>; 4],
    waits: Timings<[(&'static str, String); 1]>,
    /// Those histograms by queue, since a family cannot list its members.
    waits_by_queue: Mutex<HashMap<String, Histogram>>,
}

impl QueueMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        let waits = Family::new_with_constructor((|| Histogram::new(WAIT_BUCKETS)) as _);
        let help = "How long each replica that was placed had waited, in its own queue";
        Self {
            waits: register(registry, ("queue_wait_seconds", help), waits),
            waits_by_queue: Mutex::default(),
            by_resource: BY_RESOURCE.map(|about| register(registry, about, Family::default())),
            by_queue: BY_QUEUE.map(|about| register(registry, about, Family::default())),
        }
    }

    /// Counts replicas that were placed, each with its queue and its wait.
    pub fn count_waits(&self, waits: Vec<(String, Span)>) {
        let mut by_queue = lock(&self.waits_by_queue);
        for (queue, wait) in waits {
            let histogram = by_queue.entry(queue).or_insert_with_key(|queue| {
                self.waits.get_or_create_owned(&[("queue", queue.clone())])
            });
            histogram.observe(wait.seconds());
        }
    }

    /// Replaces every series, so that a deleted queue leaves none behind.
    pub fn update(&self, fleet: &Fleet, now: Timestamp) {
        for (queue, _) in lock(&self.waits_by_queue).extract_if(|queue, _| !fleet.has_queue(queue))
        {
            self.waits.remove(&[("queue", queue)]);
        }
        for family in &self.by_resource {
            family.clear();
        }
        for family in &self.by_queue {
            family.clear();
        }
        for report in fleet.queue_reports(now) {
            let queue = &report.queue;
            // So that use can be set against a guarantee or a limit while it is 0.
            let mut used = report.used;
            for resource in queue.guaranteed.keys().chain(queue.limit.keys()) {
                used.entry(resource.clone()).or_default();
            }
            let all_amounts = [&used, &queue.guaranteed, &queue.limit];
            for (family, amounts) in self.by_resource.iter().zip(all_amounts) {
                for (resource, amount) in amounts {
                    let labels = [("queue", queue.name.clone()), ("resource", resource.clone())];
                    family.get_or_create(&labels).set(amount.units());
                }
            }
            let oldest_wait = report.waiting_since.map_or(0.0, |since| now.since(since).seconds());
            let values = [report.share, report.fair_share, report.waiting as f64, oldest_wait];
            for (family, value) in self.by_queue.iter().zip(values) {
                family.get_or_create(&[("queue", queue.name.clone())]).set(value);
            }
        }
    }
}
