//! Measures a serving scorer, and suspends it while it keeps faulting.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use billet_engine::plugin::{Batch, Call, Fault, Plugin};
use billet_sandbox::Pool;
use schemars::JsonSchema;
use serde::Serialize;

use crate::lock;
use crate::metrics::{ScorerLabels, ScorerSeries};

/// Faults in a row that suspend a scorer.
const STRIKES: u32 = 5;
/// The rest doubles with each retry that fails.
const FIRST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Breaker {
    faults_in_a_row: u32,
    resting_until: Option<Instant>,
    last_fault: Option<String>,
}

impl Breaker {
    fn rest(&mut self, now: Instant) {
        let doublings = (self.faults_in_a_row - STRIKES).min(16);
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
            (self.faults_in_a_row, self.resting_until) = (0, None);
            return false;
        };
        self.faults_in_a_row = self.faults_in_a_row.saturating_add(1);
        self.last_fault = Some(fault.to_string());
        if self.faults_in_a_row >= STRIKES {
            self.rest(now);
        }
        self.faults_in_a_row == STRIKES
    }
}

pub struct Monitor {
    pub labels: ScorerLabels,
    plugin: Pool,
    series: Arc<ScorerSeries>,
    /// One for each [`Call`], since a broken `explain` is no reason to stop scoring.
    breakers: [Mutex<Breaker>; 2],
    calls: AtomicU64,
    nanos: AtomicU64,
    fuel: AtomicU64,
    faults: AtomicU64,
}

/// How a scorer has fared since its version started.
#[derive(Serialize, JsonSchema)]
pub struct Health {
    scorer: String,
    calls: u64,
    mean_us: f64,
    mean_fuel: f64,
    faults: u64,
    last_fault: Option<String>,
    pub suspended: bool,
}

impl Monitor {
    pub fn new(plugin: Pool, series: Arc<ScorerSeries>, labels: ScorerLabels) -> Self {
        let [calls, nanos, fuel, faults] = Default::default();
        Self { labels, plugin, series, breakers: Default::default(), calls, nanos, fuel, faults }
    }

    pub fn health(&self) -> Health {
        let (calls, scoring) =
            (self.calls.load(Relaxed), lock(&self.breakers[Call::Score as usize]));
        let mean = |sum: &AtomicU64| (sum.load(Relaxed) / calls.max(1)) as f64;
        Health {
            scorer: self.labels.scorer.clone(),
            calls,
            mean_us: mean(&self.nanos) / 1000.0,
            mean_fuel: mean(&self.fuel),
            faults: self.faults.load(Relaxed),
            last_fault: scoring
                .last_fault
                .clone()
                .or_else(|| lock(&self.breakers[Call::Explain as usize]).last_fault.clone()),
            suspended: scoring.resting_until.is_some(),
        }
    }

    fn count_fuel(&self) {
        let fuel = self.plugin.take_fuel_used();
        self.fuel.fetch_add(fuel, Relaxed);
        self.series.fuel.inc_by(fuel);
    }
}

impl Plugin for Monitor {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        let started = Instant::now();
        lock(&self.breakers[Call::Score as usize]).admit(started)?;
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

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        lock(&self.breakers[Call::Explain as usize]).admit(Instant::now())?;
        let result = self.plugin.explain(batch);
        self.count_fuel();
        result
    }

    fn judged(&self, call: Call, fault: Option<&Fault>) {
        if matches!(fault, Some(Fault::Suspended(_))) {
            return;
        }
        self.faults.fetch_add(fault.is_some().into(), Relaxed);
        self.series.faults.inc_by(fault.is_some().into());
        if lock(&self.breakers[call as usize]).judge(fault, Instant::now()) {
            let ScorerLabels { policy, scorer, role } = &self.labels;
            tracing::warn!(
                policy,
                scorer,
                role,
                ?call,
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
        let (mut breaker, start, fault) =
            (Breaker::default(), Instant::now(), Fault::Broken("trapped".into()));
        let at = |seconds| start + Duration::from_secs(seconds);
        let began: Vec<bool> = (0..STRIKES)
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
