//! Measures a serving scorer, and suspends it while it keeps faulting.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use billet_engine::plugin::{Batch, Call, Fault, Plugin};
use billet_sandbox::Pool;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::lock;
use crate::state::{ScorerLabels, ScorerSeries};

/// Faults in a row that suspend a scorer.
const FAULTS_TO_SUSPEND: u32 = 5;
/// The rest doubles with each retry that fails.
const FIRST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(120);

/// A circuit breaker, which rests a scorer that keeps faulting.
#[derive(Default)]
struct Breaker {
    faults_in_a_row: u32,
    resting_until: Option<Instant>,
    last_fault: Option<String>,
}

impl Breaker {
    fn rest(&mut self, now: Instant) {
        let doublings = (self.faults_in_a_row - FAULTS_TO_SUSPEND).min(16);
        self.resting_until = Some(now + LONGEST_REST.min(FIRST_REST * (1 << doublings)));
    }

    /// When a rest ends, one caller gets through, and the others keep waiting on its result.
    fn admit(&mut self, now: Instant) -> Result<(), Fault> {
        match self.resting_until {
            Some(until) if now < until => {
                let last = self.last_fault.as_deref().unwrap_or_default();
                return Err(Fault::Suspended(format!(
                    "suspended after repeated faults; the last was: {last}"
                )));
            }
            Some(_) => self.rest(now),
            None => {}
        }
        Ok(())
    }

    /// Returns whether this fault began a suspension.
    fn judge(&mut self, fault: Option<&Fault>, now: Instant) -> bool {
        let Some(fault) = fault else {
            self.faults_in_a_row = 0;
            self.resting_until = None;
            return false;
        };
        self.faults_in_a_row = self.faults_in_a_row.saturating_add(1);
        self.last_fault = Some(fault.to_string());
        if self.faults_in_a_row >= FAULTS_TO_SUSPEND {
            self.rest(now);
        }
        self.faults_in_a_row == FAULTS_TO_SUSPEND
    }
}

/// Whom a scorer is called for. Anyone who may read can send a query, so the faults that queries
/// bring about must not suspend the scorer for live decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Live,
    Query,
}

/// A scorer's faults, for one [`Caller`].
#[derive(Default)]
struct FaultRecord {
    /// One for each [`Call`], since a broken `explain` is no reason to stop scoring.
    breakers: [Mutex<Breaker>; 2],
    count: AtomicU64,
}

/// One scorer's instances, with what they have cost and how they have faulted.
pub struct Monitor {
    pub labels: ScorerLabels,
    plugin: Pool,
    series: Arc<ScorerSeries>,
    /// One for each [`Caller`].
    faults: [FaultRecord; 2],
    calls: AtomicU64,
    nanos: AtomicU64,
    fuel: AtomicU64,
}

/// A scorer as one [`Caller`] calls it.
pub struct MonitoredPlugin {
    monitor: Arc<Monitor>,
    caller: Caller,
}

/// How a scorer has fared since its version started.
#[derive(Serialize, JsonSchema)]
pub struct Health {
    scorer: String,
    calls: u64,
    mean_us: f64,
    mean_fuel: f64,
    /// In live decisions.
    #[serde(flatten)]
    pub live: Faults,
    /// In requests that change nothing.
    queries: Faults,
}

#[derive(Serialize, JsonSchema)]
pub struct Faults {
    faults: u64,
    last_fault: Option<String>,
    pub suspended: bool,
}

impl FaultRecord {
    fn report(&self) -> Faults {
        let scoring = lock(&self.breakers[Call::Score as usize]);
        let explaining = lock(&self.breakers[Call::Explain as usize]);
        Faults {
            faults: self.count.load(Relaxed),
            last_fault: scoring.last_fault.clone().or_else(|| explaining.last_fault.clone()),
            suspended: scoring.resting_until.is_some(),
        }
    }
}

impl Monitor {
    pub fn new(plugin: Pool, series: Arc<ScorerSeries>, labels: ScorerLabels) -> Self {
        let [calls, nanos, fuel] = Default::default();
        Self { labels, plugin, series, faults: Default::default(), calls, nanos, fuel }
    }

    pub fn plugin_for(self: &Arc<Self>, caller: Caller) -> MonitoredPlugin {
        MonitoredPlugin { monitor: self.clone(), caller }
    }

    pub fn health(&self) -> Health {
        let calls = self.calls.load(Relaxed);
        let mean = |sum: &AtomicU64| (sum.load(Relaxed) / calls.max(1)) as f64;
        Health {
            scorer: self.labels.scorer.clone(),
            calls,
            mean_us: mean(&self.nanos) / 1000.0,
            mean_fuel: mean(&self.fuel),
            live: self.faults[Caller::Live as usize].report(),
            queries: self.faults[Caller::Query as usize].report(),
        }
    }

    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        let started = Instant::now();
        let result = self.plugin.score(batch);
        let time = started.elapsed();
        self.calls.fetch_add(1, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        self.series.seconds.observe(time.as_secs_f64());
        self.count_fuel();
        let scores = result?;
        self.series.rows.inc_by(batch.rows.into());
        self.series
            .vetoes
            .inc_by(scores.iter().filter(|&&score| score == f64::NEG_INFINITY).count() as u64);
        self.series.unknowns.inc_by(scores.iter().filter(|score| score.is_nan()).count() as u64);
        Ok(scores)
    }

    fn count_fuel(&self) {
        let fuel = self.plugin.take_fuel_used();
        self.fuel.fetch_add(fuel, Relaxed);
        self.series.fuel.inc_by(fuel);
    }
}

impl MonitoredPlugin {
    fn faults(&self) -> &FaultRecord {
        &self.monitor.faults[self.caller as usize]
    }

    fn admit(&self, call: Call) -> Result<(), Fault> {
        lock(&self.faults().breakers[call as usize]).admit(Instant::now())
    }
}

impl Plugin for MonitoredPlugin {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.admit(Call::Score)?;
        self.monitor.score(batch)
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.admit(Call::Explain)?;
        let result = self.monitor.plugin.explain(batch);
        self.monitor.count_fuel();
        result
    }

    fn judged(&self, call: Call, fault: Option<&Fault>) {
        if matches!(fault, Some(Fault::Suspended(_))) {
            return;
        }
        if fault.is_some() {
            self.faults().count.fetch_add(1, Relaxed);
            match self.caller {
                Caller::Live => self.monitor.series.faults.inc(),
                Caller::Query => self.monitor.series.query_faults.inc(),
            };
        }
        if lock(&self.faults().breakers[call as usize]).judge(fault, Instant::now()) {
            let ScorerLabels { policy, scorer, role } = &self.monitor.labels;
            tracing::warn!(
                policy,
                scorer,
                role,
                ?call,
                caller = ?self.caller,
                fault = fault.map(ToString::to_string),
                "suspended a scorer"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scorer_rests_for_longer_each_time_and_one_success_clears_it() {
        let mut breaker = Breaker::default();
        let start = Instant::now();
        let fault = Fault::Broken("trapped".into());
        let at = |seconds| start + Duration::from_secs(seconds);
        let began: Vec<bool> = (0..FAULTS_TO_SUSPEND)
            .map(|_| breaker.admit(start).is_ok() && breaker.judge(Some(&fault), start))
            .collect();
        assert_eq!(began, [false, false, false, false, true]);
        assert!(breaker.admit(at(1)).is_err());

        assert!(
            breaker.admit(at(2)).is_ok() && breaker.admit(at(2)).is_err(),
            "only one retry gets through"
        );
        breaker.judge(Some(&fault), at(2));
        assert!(breaker.admit(at(5)).is_err() && breaker.admit(at(6)).is_ok());
        breaker.judge(None, at(6));
        assert!(
            breaker.admit(at(6)).is_ok()
                && !breaker.judge(Some(&fault), at(6))
                && breaker.admit(at(6)).is_ok()
        );
    }
}
