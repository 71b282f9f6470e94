//! The kinds of Prometheus series that the server, the fleet and the queues all use.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

/// A gauge for each set of `N` labels.
pub(super) type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge<f64, AtomicU64>>;

/// A histogram of seconds for each set of labels.
pub(super) type Timings<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

/// Adds `metric` to the registry, and returns a handle to it.
pub(super) fn register<M: Metric + Clone>(
    registry: &mut Registry,
    (name, help): (&str, &str),
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}
