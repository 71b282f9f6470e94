//! Prints, for each seed, a hash of everything that the engine answers along a random history. Two
//! builds that print the same lines behave the same on those histories.
//!
//! ```sh
//! cargo run --release -p billet-engine --example differential -- 0..3000 > before.txt
//! cargo run --release -p billet-engine --example differential -- 17..18 --verbose
//! ```
//!
//! `--verbose` prints the JSON in place of the hash. Compare only builds of one Rust toolchain,
//! since the histories depend on its hasher.

#[path = "../tests/support/history.rs"]
mod history;
#[path = "../tests/support/policies.rs"]
mod policies;
#[path = "../tests/support/scorers.rs"]
mod scorers;
#[path = "../tests/support/specs.rs"]
mod specs;

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::process::ExitCode;
use std::sync::Arc;

use billet_engine::balance::Weights;
use billet_engine::plan::{Goal, Objective};
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, Explain, PassOptions, Placer, ScheduledFleet, Timestamp};
use fastrand::Rng;
use history::{History, Pick, Step};
use policies::Policies;
use proptest::strategy::ValueTree;
use serde::Serialize;
use serde_json::{from_value, json};
use specs::pick;

const STEPS: usize = 60;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((seeds, verbose)) = parse(&arguments) else {
        eprintln!("usage: differential FIRST..END [--verbose]");
        return ExitCode::FAILURE;
    };
    for seed in seeds {
        let (_, history) = history::generate(seed, STEPS);
        let transcript = Transcript { seed, step: 0, verbose, hasher: DefaultHasher::new() };
        let hash = follow(&history.current(), transcript);
        if !verbose {
            println!("{seed} {hash:016x}");
        }
    }
    ExitCode::SUCCESS
}

fn parse(arguments: &[String]) -> Option<(Range<u64>, bool)> {
    let (seeds, verbose) = match arguments {
        [seeds] => (seeds, false),
        [seeds, switch] if switch == "--verbose" => (seeds, true),
        _ => return None,
    };
    let (first, end) = seeds.split_once("..")?;
    Some((first.parse().ok()?..end.parse().ok()?, verbose))
}

/// Everything that has been observed along one history.
struct Transcript {
    seed: u64,
    step: i64,
    verbose: bool,
    hasher: DefaultHasher,
}

impl Transcript {
    fn note(&mut self, what: &str, value: &impl Serialize) {
        let json = serde_json::to_string(value).unwrap();
        if self.verbose {
            println!("{} {} {what} {json}", self.seed, self.step);
        }
        self.hasher.write(what.as_bytes());
        self.hasher.write(json.as_bytes());
    }

    fn note_result(&mut self, what: &str, result: Result<impl Serialize, impl ToString>) {
        self.note(what, &result.map_err(|error| error.to_string()));
    }
}

/// Returns the hash of the transcript.
fn follow(history: &History, transcript: Transcript) -> u64 {
    let links = json!([
        {"between": ["zone=a", "zone=b"], "rtt_ms": 3},
        {"between": ["zone=b", "zone=c"], "rtt_ms": 11},
    ]);
    let start = from_value(json!({"nodes": history.nodes, "links": links})).unwrap();
    let mut run = Run {
        fleet: ScheduledFleet::load(start, history::at(0)).unwrap(),
        policies: Policies::new(history.preemption),
        now: history::at(0),
        rng: Rng::with_seed(transcript.seed),
        transcript,
    };
    for step in &history.steps {
        run.take(step);
    }
    run.transcript.note("fleet", &run.fleet.to_spec());
    run.transcript.hasher.finish()
}

/// A fleet part of the way through a history.
struct Run {
    fleet: ScheduledFleet,
    policies: Policies,
    now: Timestamp,
    rng: Rng,
    transcript: Transcript,
}

impl Run {
    fn take(&mut self, step: &Step) {
        self.now = step.now();
        self.rng = step.rng().fork();
        self.transcript.step = step.number;
        if let Some(objective) = step.rebalance {
            self.rebalance(objective);
        }
        for mut change in step.changes(&self.fleet) {
            if self.transcript.seed % 2 == 1 {
                change = specs::enrich(&mut self.rng, change);
            }
            self.apply(change);
        }
        if let Some((node, degrees)) = step.temperature(&self.fleet) {
            let readings = [("temp", degrees), ("cpu_load", f64::from(self.rng.u32(..100)))];
            let recorded = self.fleet.record(&node, readings, self.now);
            self.transcript.note_result("record", recorded.map(|_| node));
        }
        if let Some((workloads, whole_only)) = step.request(&self.fleet) {
            self.pass("declare", |placer| placer.declare(workloads, whole_only));
        }
        match self.rng.u32(..24) {
            0 | 1 => self.ask_why(),
            2 | 3 => self.survey(),
            4 | 5 => self.adopt(),
            6 => self.report(),
            7 => self.pass("place_all", |placer| Ok::<_, String>(placer.place_all())),
            8 => self.reload(),
            // The next pass then has two steps to see to.
            9 | 10 => return,
            _ => {}
        }
        let timers = self.rng.u32(..8) > 0;
        self.pass("tend", |placer| Ok::<_, String>(placer.reconcile(timers)));
        let paused = self.rng.bool();
        let backlog = (self.fleet.needs_reconciling(paused), self.fleet.pending_replicas());
        self.transcript.note("backlog", &backlog);
    }

    fn apply(&mut self, change: Change) {
        self.transcript.note("event", &change);
        self.transcript.note_result("applied", self.fleet.apply(change, self.now));
    }

    /// Runs a pass with random options, now and then stopping it early, and notes all that it did.
    fn pass<T: Serialize, E: ToString>(
        &mut self,
        what: &str,
        run: impl FnOnce(Placer) -> Result<T, E>,
    ) {
        let rng = &mut self.rng;
        let explain = match rng.u32(..8) {
            0 => Explain::All,
            1 => Explain::Best(2),
            _ => Explain::Best(0),
        };
        let mut options = PassOptions {
            paused: rng.u32(..16) == 0,
            tracks_moves: rng.u32(..8) > 0,
            ..PassOptions::default()
        };
        if rng.u32(..16) == 0 {
            options.spared.extend(Pick(rng.u64(..)).node(&self.fleet).map(|node| node.name));
        }
        if rng.u32(..24) == 0 {
            options.unrunnable.push(pick(rng, &[None, Some("strict".to_owned())]));
        }
        let budget = if rng.u32(..8) == 0 { rng.u32(1..4) } else { u32::MAX };
        let mut ticks = 0;
        let mut go_on = || {
            ticks += 1;
            ticks < budget
        };
        let mut changes = Vec::new();
        let placer = self.policies.placer(&mut self.fleet, self.now);
        let placer = placer.explaining(explain).with_options(options);
        let result = run(placer.watched(&mut go_on).recording(&mut changes));
        self.transcript.note_result(what, result);
        self.transcript.note("changes", &changes);
        self.transcript.note("ticks", &ticks);
    }

    /// Plans, and then keeps the plan's result, or goes back and starts its steps as migrations.
    fn rebalance(&mut self, objective: Objective) {
        let rng = &mut self.rng;
        let goal = Goal {
            objective,
            weights: if rng.u32(..4) == 0 { "hbal".parse().unwrap() } else { Weights::default() },
            max_moves: pick(rng, &[None, None, None, Some(2)]),
            disruption_limit: pick(rng, &[None, None, None, Some(1)]),
            may_worsen_spread: rng.bool(),
            ..Goal::default()
        };
        let start = self.fleet.clone();
        let mut moves = Vec::new();
        self.pass("rebalance", |placer| {
            let plan = placer.rebalance(&goal);
            moves.clone_from(&plan.moves);
            Ok::<_, String>(plan)
        });
        if self.rng.bool() {
            return;
        }
        // Without its first move, the rest of a plan may be refused.
        if moves.len() > 1 && self.rng.u32(..3) == 0 {
            moves.remove(0);
        }
        self.fleet = start.clone();
        self.pass("recheck", |placer| placer.recheck_for(&goal, &moves));
        self.fleet = start;
        self.pass("start_steps", |placer| Ok::<_, String>(placer.start_steps(objective, &moves)));
    }

    fn some_node(&mut self) -> String {
        Pick(self.rng.u64(..)).node(&self.fleet).map_or("nowhere".to_owned(), |node| node.name)
    }

    fn some_workload(&mut self) -> String {
        Pick(self.rng.u64(..)).workload(&self.fleet).map_or("nothing".to_owned(), |spec| spec.name)
    }

    /// A new workload, which may be mirrored from another system or name an unknown policy.
    fn new_workload(&mut self, prefix: &str) -> WorkloadSpec {
        let name = format!("{prefix}{}", self.transcript.step);
        let mut spec = specs::workload(&mut self.rng, name, None);
        match self.rng.u32(..8) {
            0..=3 => spec.source = Some("kubernetes".to_owned()),
            4 => spec.policy = Some("unknown".to_owned()),
            _ => {}
        }
        spec
    }

    fn ask_why(&mut self) {
        let start = self.fleet.clone();
        let mut workload = self.some_workload();
        if self.rng.bool() {
            let spec = self.new_workload("q");
            workload.clone_from(&spec.name);
            self.apply(Change::PutWorkload(Arc::new(spec)));
        }
        let node = self.some_node();
        let replica = pick(&mut self.rng, &[None, None, Some(0), Some(1)]);
        self.pass("why", |placer| placer.why([], &workload, &node, replica));
        self.fleet = start;
    }

    fn survey(&mut self) {
        let start = self.fleet.clone();
        let spec = self.new_workload("q");
        let workload = spec.name.clone();
        self.apply(Change::PutWorkload(Arc::new(spec)));
        let nodes = [self.some_node(), self.some_node(), self.some_node()];
        let mut offered = vec!["nowhere"];
        for node in &nodes {
            if !offered.contains(&node.as_str()) {
                offered.push(node);
            }
        }
        self.pass("survey", |placer| {
            let survey = placer.survey(&workload, &offered, "kubernetes");
            survey.map(|survey| (survey.answer, survey.totals, survey.refused, survey.is_narrowed))
        });
        self.pass("preview", |placer| placer.preview(&workload));
        self.fleet = start;
    }

    /// Declares a workload with a replica that runs already.
    fn adopt(&mut self) {
        let start = self.fleet.clone();
        let spec = self.new_workload("a");
        let running = from_value(json!({"workload": spec.name, "node": self.some_node()})).unwrap();
        let whole_only = self.rng.u32(..4) == 0;
        let mut is_refused = false;
        self.pass("adopt", |placer| {
            let answer = placer.adopting([running]).declare(vec![Arc::new(spec)], whole_only);
            is_refused = answer.is_err();
            answer
        });
        // A server throws away the fleet of a request that fails.
        if is_refused {
            self.fleet = start;
        }
    }

    fn report(&mut self) {
        let workload = self.some_workload();
        self.transcript.note("report", &self.fleet.report(&workload));
        self.transcript.note("balance", &self.fleet.balance(&Weights::default()));
        self.transcript.note("health", &self.fleet.health());
        self.transcript.note("profiles", &self.fleet.profiles(None, self.now).collect::<Vec<_>>());
    }

    /// Saves the fleet and loads it again, as a restart does.
    fn reload(&mut self) {
        let saved = self.fleet.to_spec();
        self.transcript.note("saved", &saved);
        match ScheduledFleet::load(saved, self.now) {
            Ok(loaded) => self.fleet = loaded,
            Err(error) => self.transcript.note("unloadable", &error.to_string()),
        }
    }
}
