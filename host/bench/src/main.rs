//! Times one decision with the built-in plugins in the sandbox, beside the same code run natively.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{anyhow, ensure};
use billet_bench::native::{self, Started};
use billet_bench::standard;
use billet_catalog::Catalog;
use billet_engine::answer::Placement;
use billet_engine::plugin::{Batch, Fault, Plugin};
use billet_engine::policy::{Policy, PolicySpec, ScorerSpec};
use billet_engine::{Change, Fleet, Placer, Timestamp};
use billet_sandbox::{Limits, Sandbox};
use clap::Parser;

/// Times one decision in the sandbox and natively, in one run
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(100..))]
    nodes: u32,
    /// Decisions to time on each side
    #[arg(long, default_value_t = 4000, value_parser = clap::value_parser!(u32).range(1..))]
    decisions: u32,
    /// A preset
    #[arg(long, default_value = "default")]
    policy: String,
}

/// The sides take turns of this many decisions, so that both meet the same noise.
const TURN: u32 = 50;

/// Nanoseconds, one entry for each decision.
#[derive(Clone, Default)]
struct Times(Arc<Mutex<Vec<f64>>>);

impl Times {
    fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(start.elapsed().as_nanos() as f64);
        result
    }

    fn percentile(&self, share: f64) -> f64 {
        let mut times = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        times.sort_by(f64::total_cmp);
        times[(times.len() as f64 * share) as usize]
    }

    fn median(&self) -> f64 {
        self.percentile(0.5)
    }
}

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
        Ok(Self { policy, decisions: Times::default(), scoring, explaining })
    }

    /// Filters, scores, explains the best five and allocates; then, untimed, undoes the allocation.
    fn decide(
        &self,
        fleet: &mut Fleet,
        workload: &str,
        now: Timestamp,
    ) -> anyhow::Result<Placement> {
        let mut answer =
            self.decisions.time(|| Placer::new(fleet, &self.policy, now).place([workload]));
        ensure!(answer.faults.is_empty(), "a scorer faulted: {:?}", answer.faults);
        for allocation in fleet.allocations(workload).collect::<Vec<_>>() {
            fleet.apply(Change::Release(allocation.removal("")), now)?;
        }
        answer.placements.pop().ok_or_else(|| anyhow!("nothing was placed"))
    }
}

fn main() -> anyhow::Result<()> {
    ensure!(!cfg!(debug_assertions), "build the benchmark with --release");
    let args = Args::parse();
    let (now, mut spec) = (Timestamp::from_unix_ms(0), billet_catalog::preset(&args.policy)?.spec);
    let request = Arc::new(standard::request()?);
    // One that is for other kinds is never called, and must not count among the scorers.
    spec.scorers.retain(|it| it.kinds.is_empty() || it.kinds.contains(&request.kind));
    let catalog =
        Catalog::new(Sandbox::new(None, Arc::new(|scorer, line| eprintln!("[{scorer}] {line}")))?);
    let sandboxed = Side::new(&spec, |scorer, config| {
        let component = catalog.builtin(&scorer.plugin)?;
        let configured = component.configure(scorer.name(), config, Limits::default());
        configured
            .map(|(setup, pool)| (setup, Box::new(pool) as _))
            .map_err(|error| error.to_string())
    })?;
    let native = Side::new(&spec, |scorer, config| native::start(&scorer.plugin, config))?;

    let declared = standard::fleet(args.nodes as usize)?;
    let allocations = declared.allocations.len();
    let mut fleet = Fleet::load(declared, now)?;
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
    let (nodes, rows) = (args.nodes, expected.feasible);
    println!(
        "{nodes} nodes, {allocations} allocations, {rows} feasible; policy {}; medians, one thread\n",
        args.policy
    );
    report(&spec, rows, &sandboxed, &native);
    Ok(())
}

fn report(spec: &PolicySpec, rows: usize, sandboxed: &Side, native: &Side) {
    println!("{:<36} {:>9} {:>9} {:>7}", "", "sandbox", "native", "ratio");
    let line = |label: &str, per: f64, measure: &dyn Fn(&Side) -> f64| {
        let (sandboxed, native) = (measure(sandboxed) / per, measure(native) / per);
        println!("{label:<36} {sandboxed:>9.2} {native:>9.2} {:>6.2}x", sandboxed / native);
    };
    let sum = |times: &[Times]| times.iter().map(Times::median).sum::<f64>();
    line("decision, µs", 1e3, &|side| side.decisions.median());
    line("decision at the 99th percentile, µs", 1e3, &|side| side.decisions.percentile(0.99));
    line("  score calls, µs", 1e3, &|side| sum(&side.scoring));
    line("  explain calls, µs", 1e3, &|side| sum(&side.explaining));
    line("scoring, ns per row and scorer", (rows * spec.scorers.len()) as f64, &|side| {
        sum(&side.scoring)
    });
    for (index, scorer) in spec.scorers.iter().enumerate() {
        line(&format!("  {}", scorer.name()), rows as f64, &|side| side.scoring[index].median());
    }
}
