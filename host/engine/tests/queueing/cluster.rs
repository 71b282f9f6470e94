//! A fleet that is kept as a server keeps it, and whose jobs end when their durations say.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::answer::Answer;
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::WorkloadSpec;
use billet_engine::waiting::Wait;
use billet_engine::{Change, ChangeError, Explain, Placer, ScheduledFleet, Timestamp};
use serde_json::{Value, from_value, json};

use crate::scorers::{default_spec, policy};

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms(1_800_000_000_000 + seconds * 1000)
}

/// `count` nodes named `n0`, `n1` and so on.
pub fn nodes(count: usize, cpu: u32) -> Value {
    (0..count).map(|n| json!({"name": format!("n{n}"), "capacity": {"cpu": cpu}})).collect()
}

pub fn job(name: &str, cpu: u32, seconds: u32) -> Value {
    json!({"name": name, "kind": "batch", "requests": {"cpu": cpu}, "duration": format!("{seconds}s")})
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

pub struct Cluster {
    pub fleet: ScheduledFleet,
    pub policy: Policy,
    pub seconds: i64,
    /// Every change that a pass has made.
    pub changes: Vec<Change>,
    /// When each job last started, in seconds.
    pub started: BTreeMap<String, i64>,
    /// The true run times, where they differ from the durations.
    pub run_times: BTreeMap<String, i64>,
}

impl Cluster {
    /// The policy packs, and reserves at once, unless `settings` say otherwise.
    pub fn new(fleet: Value, settings: Value) -> Self {
        let written = json!({"scorers": [{"plugin": "binpack"}], "reserve_after": "0s"});
        let spec: PolicySpec = from_value(with(written, settings)).unwrap();
        let max_metric_age = default_spec().max_metric_age;
        Self {
            fleet: ScheduledFleet::load(from_value(fleet).unwrap(), at(0)).unwrap(),
            policy: policy(&PolicySpec { max_metric_age, ..spec }),
            seconds: 0,
            changes: Vec::new(),
            started: BTreeMap::new(),
            run_times: BTreeMap::new(),
        }
    }

    pub fn now(&self) -> Timestamp {
        at(self.seconds)
    }

    fn pass<T>(&mut self, run: impl FnOnce(Placer) -> T) -> T {
        let now = self.now();
        let first = self.changes.len();
        let placer = Placer::new(&mut self.fleet, &self.policy, now).explaining(Explain::Best(0));
        let outcome = run(placer.recording(&mut self.changes));
        for change in &self.changes[first..] {
            if let Change::Allocate(allocation) = change {
                self.started.insert(allocation.workload.clone(), self.seconds);
            }
        }
        outcome
    }

    /// Changes nothing if it is refused.
    pub fn try_submit(&mut self, jobs: &[Value]) -> Result<Answer, ChangeError> {
        let specs: Vec<Arc<WorkloadSpec>> =
            jobs.iter().map(|job| from_value(job.clone()).unwrap()).collect();
        let before = self.fleet.clone();
        let changes = self.changes.len();
        let outcome = self.pass(|placer| placer.declare(specs, false));
        if outcome.is_err() {
            self.fleet = before;
            self.changes.truncate(changes);
        }
        outcome
    }

    /// Submits each job a second after the last.
    pub fn submit(&mut self, jobs: &[Value]) {
        for job in jobs {
            self.try_submit(std::slice::from_ref(job)).unwrap();
            self.run_to(self.seconds + 1);
        }
    }

    pub fn reconcile(&mut self, timers: bool) -> Answer {
        self.pass(|placer| placer.reconcile(timers))
    }

    pub fn apply(&mut self, change: Value) -> Result<(), ChangeError> {
        let now = self.now();
        self.fleet.apply(from_value(change).unwrap(), now)
    }

    /// When each running job ends.
    fn ends(&self) -> Vec<(i64, String)> {
        let mut ends = Vec::new();
        for spec in self.fleet.workload_specs().filter(|spec| self.is_running(&spec.name)) {
            let declared = spec.duration.map(|duration| duration.ms() / 1000);
            if let Some(length) = self.run_times.get(&spec.name).copied().or(declared) {
                ends.push((self.started[&spec.name] + length, spec.name.clone()));
            }
        }
        ends
    }

    pub fn next_end(&self) -> Option<i64> {
        self.ends().into_iter().map(|(end, _)| end).min()
    }

    /// Removes the jobs that are due to end by now.
    pub fn finish_jobs(&mut self) {
        for (end, name) in self.ends() {
            if end <= self.seconds {
                self.apply(json!({"remove_workload": name})).unwrap();
            }
        }
    }

    /// Runs a pass at each end up to `seconds`, and then.
    pub fn run_to(&mut self, seconds: i64) {
        loop {
            self.seconds = self.next_end().map_or(seconds, |end| end.min(seconds));
            self.finish_jobs();
            self.reconcile(true);
            if self.seconds == seconds {
                return;
            }
        }
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.fleet.allocations(name).next().is_some()
    }

    pub fn record(&self, name: &str) -> WorkloadSpec {
        self.fleet.workload_record(name).unwrap()
    }

    /// The cores that a queue uses.
    pub fn used(&self, queue: &str) -> f64 {
        let reports = self.fleet.queue_reports(self.now());
        let report = reports.iter().find(|report| report.queue.name == queue).unwrap();
        report.used.get("cpu").map_or(0.0, |cores| cores.units())
    }

    pub fn wait(&self, name: &str) -> Wait {
        let mut scratch = self.fleet.clone();
        Placer::new(&mut scratch, &self.policy, self.now()).waits([name]).remove(name).unwrap()
    }
}
