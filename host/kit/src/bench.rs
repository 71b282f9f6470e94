//! Measures what a scorer costs, against its limits.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use billet_engine::Explain;
use billet_engine::plugin::{Batch, Call, Fault, Plugin};
use billet_sandbox::{Component, Pool};
use serde::Serialize;

use crate::check::run;
use crate::{Case, Error};

const LEAST_ROUNDS: usize = 5;
const TIME: Duration = Duration::from_secs(1);

/// The result of a benchmark.
#[derive(Serialize)]
pub struct Measured {
    pub case: String,
    pub score: Cost,
    pub explain: Cost,
    pub memory_bytes: usize,
    pub memory_limit_bytes: usize,
}

/// What one call costs, copying included.
#[derive(Clone, Copy, Serialize)]
pub struct Cost {
    pub rows: u32,
    /// How many calls were measured.
    pub calls: usize,
    /// The median.
    pub seconds: f64,
    pub deadline_seconds: f64,
    /// The most that any of the calls used.
    pub fuel: u64,
    pub fuel_limit: u64,
}

/// A wrapper around a plugin that records the cost of each call.
struct Meter {
    pool: Pool,
    calls: Mutex<Vec<(Call, Cost)>>,
}

impl Meter {
    fn measure<T>(&self, call: Call, batch: &Batch, run: fn(&Pool, &Batch) -> T) -> T {
        let started = Instant::now();
        let limits = self.pool.limits();
        let reply = run(&self.pool, batch);
        let cost = Cost {
            rows: batch.rows,
            calls: 1,
            seconds: started.elapsed().as_secs_f64(),
            deadline_seconds: limits.deadline.as_secs_f64(),
            fuel: self.pool.take_fuel_used(),
            fuel_limit: limits.fuel(batch.rows),
        };
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).push((call, cost));
        reply
    }

    /// The cost of the calls of one kind that had the most rows.
    fn cost(&self, call: Call) -> Option<Cost> {
        let calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        let mut costs: Vec<Cost> =
            calls.iter().filter(|(kind, _)| *kind == call).map(|&(_, cost)| cost).collect();
        let rows = costs.iter().map(|cost| cost.rows).max()?;
        costs.retain(|cost| cost.rows == rows);
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let fuel = costs.iter().map(|cost| cost.fuel).max()?;
        Some(Cost { fuel, calls: costs.len(), ..costs[costs.len() / 2] })
    }
}

impl Plugin for Meter {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.measure(Call::Score, batch, Pool::score)
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.measure(Call::Explain, batch, Pool::explain)
    }
}

/// Runs `case` over and over, with its nodes or waiting workloads copied until there are `rows`.
pub fn bench(
    name: &str,
    component: &Component,
    case: &Case,
    rows: usize,
) -> Result<Measured, Error> {
    let mut meter: Option<Arc<Meter>> = None;
    let mut rounds = 0;
    let mut started = None;
    let mut again = || {
        rounds += 1;
        rounds < LEAST_ROUNDS || started.get_or_insert_with(Instant::now).elapsed() < TIME
    };
    let wrap = |pool| -> Box<dyn Plugin> {
        let shared = Arc::new(Meter { pool, calls: Mutex::default() });
        meter = Some(shared.clone());
        Box::new(shared)
    };
    run(name, component, &case.grown(rows), Explain::default(), &mut again, wrap)
        .map_err(|cause| Error::Failed(format!("scorer {name:?}: {cause}")))?;
    let measured = meter.and_then(|meter| {
        Some(Measured {
            case: case.name.clone(),
            score: meter.cost(Call::Score)?,
            explain: meter.cost(Call::Explain)?,
            memory_bytes: meter.pool.memory_used(),
            memory_limit_bytes: meter.pool.limits().memory_bytes,
        })
    });
    measured
        .ok_or_else(|| Error::Usage(format!("no node of case {:?} reaches the scorer", case.name)))
}
