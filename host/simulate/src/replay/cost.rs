//! Adds up the user's cost formula over the time that replicas run.

use super::Simulation;
use crate::measure::Unit;
use crate::report::Run;

const HOUR_MS: f64 = 3_600_000.0;

/// What the replicas of one running job cost, as priced when it started.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    sum: f64,
    replicas: usize,
}

/// The cost of the runs that have ended.
#[derive(Default)]
pub struct Bill {
    cost_ms: f64,
    replica_ms: f64,
    unknown: usize,
}

impl Bill {
    pub fn charge(&mut self, rate: Rate, ms: i64) {
        // A job of no length still counts for something in the mean.
        let ms = ms.max(1) as f64;
        self.cost_ms += rate.sum * ms;
        self.replica_ms += rate.replicas as f64 * ms;
    }

    pub fn measure(&self, run: &mut Run) {
        if self.replica_ms > 0.0 {
            let mean = self.cost_ms / self.replica_ms;
            run.measure("cost_mean", "cost, mean", Unit::Number, mean);
            run.measure("cost_total", "cost × hours", Unit::Number, self.cost_ms / HOUR_MS);
        }
        run.measure("cost_unknown", "replicas of unknown cost", Unit::Count, self.unknown as f64);
    }
}

impl Simulation<'_> {
    /// Prices a job that has just started.
    pub(super) fn price(&mut self, position: usize) {
        let Some(cost) = &self.settings.cost else { return };
        let mut rate = Rate::default();
        for workload in &self.states[position].job.workloads {
            let costs =
                cost.costs(&self.fleet, &workload.name, self.now()).unwrap_or_else(|fault| {
                    self.run.warning =
                        Some(format!("the cost faulted, and counts as unknown: {fault}"));
                    self.fleet.allocations(&workload.name).map(|_| f64::NAN).collect()
                });
            for cost in costs {
                if cost.is_nan() {
                    self.bill.unknown += 1;
                } else {
                    rate.sum += cost;
                    rate.replicas += 1;
                }
            }
        }
        self.states[position].rate = rate;
    }
}
