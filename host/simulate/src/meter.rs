//! What each scorer costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use billet_catalog::Resolved;
use billet_engine::plugin::{Batch, Fault, Plugin};
use billet_engine::policy::Policy;
use billet_formats::ReadError;
use billet_sandbox::Pool;
use serde::Serialize;

/// The work that one scorer did.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub scorer: String,
    pub calls: u64,
    pub rows: u64,
    pub fuel: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

/// A wrapper around a scorer's plugin that counts its calls, rows and time.
struct Meter {
    scorer: String,
    plugin: Pool,
    calls: AtomicU64,
    rows: AtomicU64,
    nanoseconds: AtomicU64,
}

/// The meters of one policy, in the order of its scorers.
pub struct Meters(Vec<Arc<Meter>>);

impl Meters {
    /// Starts the policy with a meter around each scorer.
    pub fn around(resolved: &Resolved) -> Result<(Policy, Self), ReadError> {
        let mut meters = Vec::new();
        let policy = resolved.start(|spec, plugin| {
            let meter = Arc::new(Meter {
                scorer: spec.name().to_owned(),
                plugin,
                calls: AtomicU64::new(0),
                rows: AtomicU64::new(0),
                nanoseconds: AtomicU64::new(0),
            });
            meters.push(meter.clone());
            Box::new(meter)
        })?;
        Ok((policy, Self(meters)))
    }

    pub fn read(&self, timings: bool) -> Vec<Cost> {
        let cost = |meter: &Arc<Meter>| Cost {
            scorer: meter.scorer.clone(),
            calls: meter.calls.load(Relaxed),
            rows: meter.rows.load(Relaxed),
            fuel: meter.plugin.take_fuel_used(),
            seconds: if timings {
                Some(meter.nanoseconds.load(Relaxed) as f64 / 1e9)
            } else {
                None
            },
        };
        self.0.iter().map(cost).collect()
    }
}

impl Plugin for Meter {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        let started = Instant::now();
        let scores = self.plugin.score(batch);
        self.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        self.calls.fetch_add(1, Relaxed);
        self.rows.fetch_add(batch.rows.into(), Relaxed);
        scores
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.plugin.explain(batch)
    }
}

impl Cost {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.rows += other.rows;
        self.fuel += other.fuel;
        self.seconds = self.seconds.zip(other.seconds).map(|(own, other)| own + other);
    }

    /// Calls, rows, fuel for a row, and time for a row if it was taken.
    pub fn cells(&self) -> [String; 4] {
        let rows = self.rows.max(1) as f64;
        [
            self.calls.to_string(),
            self.rows.to_string(),
            format!("{:.0}", self.fuel as f64 / rows),
            self.seconds
                .map(|seconds| format!("{:.1} ns", 1e9 * seconds / rows))
                .unwrap_or_default(),
        ]
    }
}
