//! A second policy that scores live requests without effect, and how it compares so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use billet_engine::Timestamp;
use billet_engine::answer::Answer;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::{clock, lock};
use crate::state::{Comparison, Health, Pinned, RunningPolicy};

/// A policy that runs beside the live one, with the running comparison of the two.
pub struct Shadow {
    pub running: RunningPolicy,
    since: Timestamp,
    tally: Mutex<Tally>,
    dropped: AtomicU64,
}

/// The totals of a shadow's requests so far.
#[derive(Default)]
struct Tally {
    comparison: Comparison,
    live_time: Duration,
    shadow_time: Duration,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ShadowChoices")]
pub struct ShadowReport {
    shadow: Arc<Pinned>,
    /// When counting began: when the shadow was set, the live policy changed, or the server started.
    since: Timestamp,
    #[serde(flatten)]
    comparison: Comparison,
    /// Requests that it was too busy or too slow for.
    dropped: u64,
    live_mean_us: f64,
    shadow_mean_us: f64,
    /// The shadow's faults and cost, by scorer.
    scorers: Vec<Health>,
}

impl Shadow {
    pub fn new(running: RunningPolicy) -> Self {
        Self { running, since: clock::now(), tally: Mutex::default(), dropped: AtomicU64::new(0) }
    }

    /// Adds one request, as the live policy and the shadow answered it.
    pub fn record(
        &self,
        live: &Answer,
        live_time: Duration,
        shadow: &Answer,
        shadow_time: Duration,
    ) {
        let mut tally = lock(&self.tally);
        tally.shadow_time += shadow_time;
        tally.live_time += live_time;
        tally.comparison.add(live, shadow);
    }

    /// Counts a request that the shadow was too busy or too slow for.
    pub fn count_dropped(&self) {
        self.dropped.fetch_add(1, Relaxed);
    }

    pub fn report(&self, shadow: Arc<Pinned>) -> ShadowReport {
        let tally = lock(&self.tally);
        let mean = |time: Duration| {
            (time.as_micros() / u128::from(tally.comparison.requests.max(1))) as f64
        };
        ShadowReport {
            shadow,
            since: self.since,
            comparison: tally.comparison.clone(),
            dropped: self.dropped.load(Relaxed),
            live_mean_us: mean(tally.live_time),
            shadow_mean_us: mean(tally.shadow_time),
            scorers: self.running.monitors.iter().map(|monitor| monitor.health()).collect(),
        }
    }
}
