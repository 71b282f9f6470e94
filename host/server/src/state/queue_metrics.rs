//! What `/metrics` shows of each queue.

use std::sync::atomic::AtomicU64;

use billet_engine::{Fleet, Timestamp};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// A gauge for each set of `N` labels.
type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge<f64, AtomicU64>>;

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

/// The queues' series, which are filled anew for each scrape.
pub struct QueueMetrics {
    by_resource: [Gauges<2>; 3],
    by_queue: [Gauges<1>; 4],
}

fn register<const N: usize>(registry: &mut Registry, (name, help): (&str, &str)) -> Gauges<N> {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    family
}

impl QueueMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            by_resource: BY_RESOURCE.map(|about| register(registry, about)),
            by_queue: BY_QUEUE.map(|about| register(registry, about)),
        }
    }

    /// Replaces every series, so that a deleted queue leaves none behind.
    pub fn update(&self, fleet: &Fleet, now: Timestamp) {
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
