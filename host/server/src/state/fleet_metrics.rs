//! What `/metrics` shows of the fleet's capacity, its nodes and its longest wait.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use billet_engine::spec::Status;
use billet_engine::{Fleet, Timestamp};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::series::{Gauges, register};

/// The fleet's series, which are filled anew for each scrape.
pub struct FleetMetrics {
    capacity: Gauges<1>,
    used: Gauges<1>,
    nodes: Gauges<1>,
    oldest_pending: Gauge<f64, AtomicU64>,
}

impl FleetMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            oldest_pending: register(
                registry,
                ("oldest_pending_seconds", "The longest that any pending workload has waited"),
                Gauge::default(),
            ),
            capacity: register(
                registry,
                ("capacity", "What the nodes that are not down have"),
                Family::default(),
            ),
            used: register(
                registry,
                ("used", "What replicas hold on the nodes that are not down"),
                Family::default(),
            ),
            nodes: register(
                registry,
                ("nodes_by_status", "Nodes that are ready, cordoned, draining or down"),
                Family::default(),
            ),
        }
    }

    pub fn update(&self, fleet: &Fleet, now: Timestamp) {
        self.capacity.clear();
        self.used.clear();
        for (resource, usage) in fleet.usage() {
            let labels = [("resource", resource.to_owned())];
            self.capacity.get_or_create(&labels).set(usage.capacity as f64 / 1000.0);
            self.used.get_or_create(&labels).set(usage.used as f64 / 1000.0);
        }

        let mut counts =
            BTreeMap::from([("ready", 0), ("cordoned", 0), ("draining", 0), ("down", 0)]);
        for (status, is_eligible) in fleet.node_states() {
            let status = match status {
                Status::Ready if is_eligible => "ready",
                Status::Ready => "cordoned",
                Status::Draining => "draining",
                Status::Down => "down",
            };
            *counts.entry(status).or_default() += 1;
        }
        for (status, count) in counts {
            self.nodes.get_or_create(&[("status", status.to_owned())]).set(f64::from(count));
        }

        let oldest = fleet.waiters().filter_map(|name| fleet.waiting_since(name)).min();
        self.oldest_pending.set(oldest.map_or(0.0, |since| now.since(since).seconds()));
    }
}
