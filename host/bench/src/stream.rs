//! Uniquely named workloads in a few shapes, each declared and placed on the fleet that the last one left.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::ensure;
use billet_bench::standard;
use billet_catalog::{Catalog, Choice};
use billet_engine::plugin::{Batch, Fault, Plugin};
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Explain, Fleet, Placer};
use serde_json::{Value, json};

use crate::times::Times;

#[derive(clap::Args)]
pub struct Args {
    /// A preset or a policy file
    #[arg(long, default_value = "binpack")]
    policy: PathBuf,
    /// Give each workload an affinity and a spread
    #[arg(long)]
    preferring: bool,
    /// Decisions to time, after one of each shape
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    decisions: u32,
}

struct Counted(billet_sandbox::Pool, Arc<AtomicU64>);

impl Plugin for Counted {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.1.fetch_add(batch.rows.into(), Ordering::Relaxed);
        self.0.score(batch)
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.0.explain(batch)
    }
}

pub fn run(args: &Args, nodes: usize, catalog: &Catalog) -> anyhow::Result<Value> {
    let mut rows = Vec::new();
    let policy =
        catalog.resolve(&Choice::of(&args.policy.to_string_lossy()))?.start(|spec, plugin| {
            Box::new(Counted(
                plugin,
                Arc::clone(&rows.push_mut((spec.name().to_owned(), Arc::default())).1),
            ))
        })?;
    let (now, shapes) = (standard::now(), standard::shapes(args.preferring)?);
    let (mut fleet, mut rng) =
        (Fleet::load(standard::fleet(nodes)?, now)?, fastrand::Rng::with_seed(1));
    let mut names = 0..;
    let mut place = |shape: &WorkloadSpec, times: &Times| {
        let spec =
            WorkloadSpec { name: format!("stream-{}", names.next().unwrap_or(0)), ..shape.clone() };
        let answer = times.time(|| {
            Placer::new(&mut fleet, &policy, now)
                .explaining(Explain::Best(1))
                .declare(vec![Arc::new(spec)], false)
        })?;
        ensure!(answer.is_whole() && answer.faults.is_empty(), "not placed: {}", json!(answer));
        Ok(())
    };

    let (warming, times) = (Times::default(), Times::default());
    shapes.iter().try_for_each(|shape| place(shape, &warming))?;
    rows.iter().for_each(|it| it.1.store(0, Ordering::Relaxed));
    (0..args.decisions).try_for_each(|_| place(&shapes[rng.usize(..shapes.len())], &times))?;
    let per_decision =
        |rows: &AtomicU64| rows.load(Ordering::Relaxed) as f64 / f64::from(args.decisions);
    Ok(json!({
        "decision_us": times.median() / 1e3,
        "decision_mean_us": times.mean() / 1e3,
        "first_of_a_shape_us": warming.median() / 1e3,
        "rows_per_decision": rows.iter().map(|(name, it)| (name, per_decision(it))).collect::<Value>(),
    }))
}
