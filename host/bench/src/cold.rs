//! One decision with no score kept: the built-in plugins in the sandbox, beside the same code run natively.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use billet_bench::native::{self, Started};
use billet_bench::standard;
use billet_catalog::Catalog;
use billet_engine::answer::Placement;
use billet_engine::plugin::{Batch, Fault, Plugin};
use billet_engine::policy::{Policy, PolicySpec, ScorerSpec};
use billet_engine::{Change, Placer, ScheduledFleet, Timestamp};
use billet_sandbox::Limits;
use serde_json::{Value, json};

use crate::times::Times;

#[derive(clap::Args)]
pub struct Args {
    /// Decisions to time on each side
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    decisions: u32,
    /// A preset
    #[arg(long, default_value = "default")]
    policy: String,
}

/// The sides take turns of this many decisions, so that both meet the same noise.
const TURN: u32 = 50;

/// Times a plugin's calls as the engine sees them, copying included.
struct Timed {
    plugin: Box<dyn Plugin>,
    scoring: Times,
    explaining: Times,
}

impl Plugin for Timed {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.scoring.time(|| self.plugin.score(batch))
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.explaining.time(|| self.plugin.explain(batch))
    }
}

struct Side {
    policy: Policy,
    decisions: Times,
    with_booking: Times,
    scoring: Vec<Times>,
    explaining: Vec<Times>,
}

impl Side {
    fn new(
        spec: &PolicySpec,
        start: impl Fn(&ScorerSpec, &str) -> Result<Started, String>,
    ) -> anyhow::Result<Self> {
        let clocks = || spec.scorers.iter().map(|_| Times::default()).collect::<Vec<_>>();
        let (scoring, explaining) = (clocks(), clocks());
        let policy = Policy::new(String::new(), String::new(), spec, |index| {
            let (setup, plugin) = start(&spec.scorers[index], &spec.scorers[index].config.json())?;
            let (scoring, explaining) = (scoring[index].clone(), explaining[index].clone());
            Ok((setup, Box::new(Timed { plugin, scoring, explaining }) as _))
        })?;
        Ok(Self {
            policy: policy.keeping_no_scores(),
            decisions: Times::default(),
            with_booking: Times::default(),
            scoring,
            explaining,
        })
    }

    fn sandboxed(spec: &PolicySpec, catalog: &Catalog) -> anyhow::Result<Self> {
        Self::new(spec, |scorer, config| {
            let component = catalog.builtin(&scorer.plugin)?;
            let configured = component.configure(scorer.name(), config, Limits::default());
            configured
                .map(|(setup, pool)| (setup, Box::new(pool) as _))
                .map_err(|error| error.to_string())
        })
    }

    /// Medians, but for the mean and the 99th percentile.
    fn figures(&self, spec: &PolicySpec) -> Value {
        let sum = |times: &[Times]| times.iter().map(Times::median).sum::<f64>() / 1e3;
        let each = spec.scorers.iter().zip(&self.scoring);
        json!({
            "decision_us": self.decisions.median() / 1e3,
            "decision_mean_us": self.decisions.mean() / 1e3,
            "decision_p99_us": self.decisions.percentile(0.99) / 1e3,
            "with_booking_mean_us": self.with_booking.mean() / 1e3,
            "score_calls_us": sum(&self.scoring),
            "explain_calls_us": sum(&self.explaining),
            "score_call_us": each.map(|(it, times)| (it.name(), times.median() / 1e3)).collect::<Value>(),
        })
    }

    /// Filters, scores and explains the best five. Then does so again, books the winner and writes the answer.
    fn decide(
        &self,
        fleet: &mut ScheduledFleet,
        workload: &str,
        now: Timestamp,
    ) -> anyhow::Result<Placement> {
        self.decisions.time(|| Placer::new(fleet, &self.policy, now).preview(workload))?;
        let mut answer =
            self.with_booking.time(|| Placer::new(fleet, &self.policy, now).place([workload]));
        ensure!(answer.faults.is_empty(), "a scorer faulted: {:?}", answer.faults);
        for allocation in fleet.allocations(workload).collect::<Vec<_>>() {
            fleet.apply(allocation.release(""), now)?;
        }
        answer.placements.pop().ok_or_else(|| anyhow!("nothing was placed"))
    }
}

/// The median time of a call to the one scorer of each policy. The two must choose alike.
pub fn score_calls_us(
    specs: &[PolicySpec; 2],
    decisions: u32,
    nodes: usize,
    catalog: &Catalog,
) -> anyhow::Result<[f64; 2]> {
    let sides = [Side::sandboxed(&specs[0], catalog)?, Side::sandboxed(&specs[1], catalog)?];
    let now = standard::now();
    let request = Arc::new(standard::request()?);
    let mut fleet = ScheduledFleet::load(standard::fleet(nodes)?, now)?;
    fleet.apply(Change::PutWorkload(request.clone()), now)?;

    let expected = sides[0].decide(&mut fleet, &request.name, now)?.node;
    for _ in 0..decisions.div_ceil(TURN) {
        for side in &sides {
            for _ in 0..TURN {
                let chosen = side.decide(&mut fleet, &request.name, now)?.node;
                ensure!(chosen == expected, "the two sides disagree");
            }
        }
    }
    Ok(sides.map(|side| side.scoring[0].median() / 1e3))
}

pub fn run(args: &Args, nodes: usize, catalog: &Catalog) -> anyhow::Result<Value> {
    let (now, mut spec) = (standard::now(), billet_catalog::preset(&args.policy)?);
    let request = Arc::new(standard::request()?);
    // One that is for other kinds is never called, and must not count among the scorers.
    spec.scorers.retain(|scorer| scorer.kinds.is_empty() || scorer.kinds.contains(&request.kind));
    let sandboxed = Side::sandboxed(&spec, catalog)?;
    let native = Side::new(&spec, |scorer, config| native::start(&scorer.plugin, config))?;

    let declared = standard::fleet(nodes)?;
    let allocations = declared.allocations.len();
    let mut fleet = ScheduledFleet::load(declared, now)?;
    fleet.apply(Change::PutWorkload(request.clone()), now)?;

    let expected = native.decide(&mut fleet, &request.name, now)?;
    for _ in 0..args.decisions.div_ceil(TURN) {
        for side in [&sandboxed, &native] {
            for _ in 0..TURN {
                ensure!(
                    side.decide(&mut fleet, &request.name, now)? == expected,
                    "the two sides disagree"
                );
            }
        }
    }
    let sides = json!({"sandbox": sandboxed.figures(&spec), "native": native.figures(&spec)});
    Ok(
        json!({"nodes": nodes, "allocations": allocations, "feasible": expected.feasible, "sides": sides}),
    )
}
