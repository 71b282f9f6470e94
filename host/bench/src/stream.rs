//! Uniquely named workloads in a few shapes, each declared and placed on the fleet that the last one left.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, ensure};
use billet_bench::standard;
use billet_catalog::{Catalog, Choice};
use billet_engine::plugin::{Batch, Fault, Plugin};
use billet_engine::policy::Policy;
use billet_engine::spec::{AllocationSpec, NodeSpec, WorkloadSpec};
use billet_engine::{Change, Explain, Placer, ScheduledFleet};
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
    /// Have a node join or leave every this many decisions
    #[arg(long, value_name = "DECISIONS", value_parser = clap::value_parser!(u32).range(2..))]
    churn: Option<u32>,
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

/// Nodes like the fleet's first, which join and leave in turn.
struct Churn(NodeSpec);

impl Churn {
    fn new(fleet: &ScheduledFleet) -> anyhow::Result<Self> {
        let first = fleet.node_names().next().and_then(|name| fleet.node_spec(name));
        // With no capacity it gets no replica, and so is free to leave.
        Ok(Self(NodeSpec { capacity: Default::default(), ..first.context("there is no node")? }))
    }

    /// Two join, and then the older and the newer leave. Their names sort among the others'.
    fn next(&self, step: u32) -> Change {
        let name = format!("node-{:06}-new", step / 4 * 2 + step % 2);
        if step % 4 < 2 {
            return Change::PutNode(Box::new(NodeSpec { name, ..self.0.clone() }));
        }
        Change::RemoveNode(name)
    }
}

fn placer<'a>(fleet: &'a mut ScheduledFleet, policy: &'a Policy) -> Placer<'a> {
    Placer::new(fleet, policy, standard::now()).explaining(Explain::Best(1))
}

/// Times the decision alone, as other schedulers do, and books it afterwards.
fn decide(
    fleet: &mut ScheduledFleet,
    policy: &Policy,
    spec: Arc<WorkloadSpec>,
    times: &Times,
) -> anyhow::Result<()> {
    fleet.apply(Change::PutWorkload(spec.clone()), standard::now())?;
    let placement =
        times.time(|| placer(fleet, policy).preview(&spec.name))?.context("nothing was placed")?;
    ensure!(placement.skipped.is_empty(), "{:?} faulted", placement.skipped);
    let allocation = AllocationSpec {
        workload: placement.workload,
        node: placement.node,
        placed_at: Some(standard::now()),
        ..AllocationSpec::default()
    };
    fleet.apply(Change::Allocate(allocation), standard::now())?;
    // As on a server, whose upkeep looks at what each change has left to do.
    fleet.assume_settled();
    Ok(())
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
        (ScheduledFleet::load(standard::fleet(nodes)?, now)?, fastrand::Rng::with_seed(1));
    let mut names = (0..).map(|number| format!("stream-{number}"));
    let mut named = |shape: &WorkloadSpec| {
        Arc::new(WorkloadSpec { name: names.next().unwrap_or_default(), ..shape.clone() })
    };
    let (warming, decisions, wholes) = (Times::default(), Times::default(), Times::default());
    for shape in &shapes {
        decide(&mut fleet, &policy, named(shape), &warming)?;
    }
    for (_, count) in &rows {
        count.store(0, Ordering::Relaxed);
    }
    let churn = Churn::new(&fleet)?;
    let churning = Times::default();
    for turn in 0..args.decisions {
        let spec = named(&shapes[rng.usize(..shapes.len())]);
        if let Some(every) = args.churn.filter(|every| turn % every == 0) {
            let change = churn.next(turn / every);
            churning.time(|| fleet.apply(change, now))?;
        }
        match turn % 2 {
            0 => decide(&mut fleet, &policy, spec, &decisions)?,
            _ => ensure!(
                wholes.time(|| placer(&mut fleet, &policy).declare(vec![spec], false))?.is_whole()
            ),
        }
    }
    let per_decision =
        |rows: &AtomicU64| rows.load(Ordering::Relaxed) as f64 / f64::from(args.decisions);
    Ok(json!({
        "decision_us": decisions.median() / 1e3,
        "decision_mean_us": decisions.mean() / 1e3,
        "with_booking_mean_us": wholes.mean() / 1e3,
        "node_change_mean_us": args.churn.map(|_| churning.mean() / 1e3),
        "first_of_a_shape_us": warming.median() / 1e3,
        "rows_per_decision": rows.iter().map(|(name, count)| (name, per_decision(count))).collect::<Value>(),
    }))
}
