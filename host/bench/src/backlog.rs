//! A full fleet with a long line of jobs of one class. One job ends at a time, and the pass that
//! refills its room is timed.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use billet_bench::standard;
use billet_catalog::{Catalog, Choice};
use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, Placer, ScheduledFleet, Span, Timestamp};
use serde_json::{Value, from_value, json};

use crate::times::Times;

/// Each node has 32 cores, and each job takes 4.
const JOBS_PER_NODE: usize = 8;
const JOBS_PER_REQUEST: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// A preset or a policy file
    #[arg(long, default_value = "default")]
    policy: PathBuf,
    /// Jobs that wait
    #[arg(long, default_value_t = 50_000)]
    waiting: usize,
    /// Queues that the jobs are dealt out to
    #[arg(long, default_value_t = 0)]
    queues: usize,
    /// Give the jobs no duration
    #[arg(long)]
    untimed: bool,
    /// Refills to time
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    refills: u32,
}

fn fleet(nodes: usize, queues: usize) -> anyhow::Result<ScheduledFleet> {
    let node = |number| json!({"name": format!("node-{number}"), "capacity": {"cpu": 32, "memory": "128Gi"}});
    let queue = |number: usize| json!({"name": format!("team-{number}"), "weight": 1 + number % 3});
    let spec = json!({
        "nodes": (0..nodes).map(node).collect::<Value>(),
        "queues": (0..queues).map(queue).collect::<Value>(),
    });
    Ok(ScheduledFleet::load(from_value(spec)?, standard::now())?)
}

fn jobs(args: &Args, count: usize) -> anyhow::Result<Vec<Arc<WorkloadSpec>>> {
    let template: WorkloadSpec = from_value(
        json!({"name": "", "class": "job", "kind": "batch", "requests": {"cpu": 4, "memory": "8Gi"}}),
    )?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut jobs = Vec::new();
    for number in 0..count {
        let duration = Span::from_seconds(rng.u32(3600..8 * 3600));
        jobs.push(Arc::new(WorkloadSpec {
            name: format!("job-{number:07}"),
            duration: (!args.untimed).then_some(duration),
            queue: (args.queues > 0).then(|| format!("team-{}", number % args.queues)),
            ..template.clone()
        }));
    }
    Ok(jobs)
}

/// Removes a job and runs the pass, beside a published copy of the fleet, as a server does.
fn refill(
    fleet: &mut ScheduledFleet,
    policy: &Policy,
    job: &str,
    now: Timestamp,
) -> anyhow::Result<()> {
    let _published = fleet.clone();
    let mut changes = Vec::new();
    fleet.apply(Change::RemoveWorkload(job.to_owned()), now)?;
    let answer = Placer::new(fleet, policy, now).recording(&mut changes).reconcile(false);
    ensure!(answer.placements.len() == 1, "{} jobs took its room", answer.placements.len());
    Ok(())
}

pub fn run(args: &Args, nodes: usize, catalog: &Catalog) -> anyhow::Result<Value> {
    ensure!(args.waiting >= args.refills as usize, "fewer jobs wait than there are refills");
    let resolved = catalog.resolve(&Choice::of(&args.policy.to_string_lossy()))?;
    let policy = resolved.start(|_, plugin| Box::new(plugin))?;
    let mut fleet = fleet(nodes, args.queues)?;
    let mut now = standard::now();
    let requests = Times::default();
    for request in jobs(args, nodes * JOBS_PER_NODE + args.waiting)?.chunks(JOBS_PER_REQUEST) {
        requests.time(|| Placer::new(&mut fleet, &policy, now).declare(request.to_vec(), false))?;
    }
    // By now the first in line have waited long enough to hold reservations.
    now = now + Span::from_seconds(600);

    let refills = Times::default();
    let timers = Times::default();
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..args.refills {
        timers.time(|| Placer::new(&mut fleet, &policy, now).reconcile(true));
        let node = format!("node-{}", rng.usize(..nodes));
        let job = fleet.allocations_on(&node).next().context("a node is empty")?.workload;
        refills.time(|| refill(&mut fleet, &policy, &job, now))?;
        now = now + Span::from_seconds(1);
    }
    Ok(json!({
        "refill_ms": refills.median() / 1e6,
        "refill_mean_ms": refills.mean() / 1e6,
        "refill_p99_ms": refills.percentile(0.99) / 1e6,
        "timers_ms": timers.median() / 1e6,
        "declaring_a_thousand_ms": requests.median() / 1e6,
    }))
}
