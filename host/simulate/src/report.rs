//! What a study found. These types are the JSON that users get.

use std::collections::BTreeMap;

use billet_engine::answer::{Answer, FaultReport, PolicyId};
use billet_engine::wording::counted;
use serde::Serialize;

use crate::fill::Level;
use crate::measure::{Measure, Spread, Unit};
use crate::meter::Cost;
use crate::timeline::Point;
use crate::{Experiment, QueueRule, Study};

/// Unplaced jobs that one run lists by name.
const MAX_LISTED: usize = 100;

/// The results of a study.
#[derive(Serialize)]
pub struct Report {
    /// Always true: nothing here was measured on real machines.
    simulated: bool,
    /// `replay` or `fill`.
    pub(crate) experiment: &'static str,
    pub summary: String,
    pub policies: Vec<Outcome>,
    pub warnings: Vec<String>,
    /// In the order to show them.
    #[serde(skip)]
    measures: Vec<Measure>,
}

/// The results of one policy, over all seeds.
#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub policy: PolicyId,
    /// The rule that a replay's line was served by.
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<QueueRule>,
    pub(crate) measures: BTreeMap<String, Spread>,
    /// Summed over the seeds, as are the faults.
    pub scorers: Vec<Cost>,
    pub faults: Vec<FaultReport>,
    pub runs: Vec<Run>,
}

/// The results of one policy under one seed.
#[derive(Default, Serialize)]
pub struct Run {
    pub seed: u64,
    measures: BTreeMap<String, f64>,
    pub unplaced: Vec<UnplacedJob>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<JobRecord>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) timeline: Vec<Point>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) levels: Vec<Level>,
    #[serde(skip)]
    pub unplaced_count: usize,
    /// Whether a scorer's fault failed a decision.
    #[serde(skip)]
    pub has_failed: bool,
    #[serde(skip)]
    policy: PolicyId,
    #[serde(skip)]
    pub(crate) queue: Option<QueueRule>,
    #[serde(skip)]
    shown: Vec<Measure>,
    #[serde(skip)]
    pub(crate) costs: Vec<Cost>,
    #[serde(skip)]
    faults: Vec<FaultReport>,
    #[serde(skip)]
    pub(crate) warning: Option<String>,
}

/// A job that was given up, and why.
#[derive(Serialize)]
pub struct UnplacedJob {
    pub name: String,
    pub reason: String,
}

/// When and where one finished job ran.
#[derive(Serialize)]
pub struct JobRecord {
    pub name: String,
    pub arrival_s: f64,
    pub wait_s: f64,
    /// The start of the attempt that finished.
    pub start_s: f64,
    pub end_s: f64,
    pub nodes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// The start that was forecast when it arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_start_s: Option<f64>,
}

impl Run {
    pub(crate) fn new(seed: u64, policy: PolicyId) -> Self {
        Self { seed, policy, ..Self::default() }
    }

    pub(crate) fn measure(&mut self, key: &str, label: &str, unit: Unit, value: f64) {
        self.measures.insert(key.to_owned(), value);
        self.shown.push(Measure { key: key.to_owned(), label: label.to_owned(), unit });
    }

    pub(crate) fn give_up(&mut self, job: &str, reason: String) {
        self.unplaced_count += 1;
        if self.unplaced.len() < MAX_LISTED {
            self.unplaced.push(UnplacedJob { name: job.to_owned(), reason });
        }
    }

    /// Records the plugin faults in an answer.
    pub(crate) fn note(&mut self, answer: &Answer) {
        for fault in &answer.faults {
            fault.clone().add_to(&mut self.faults);
        }
        self.has_failed |= answer.unplaced.iter().any(|replica| replica.failed_by.is_some());
    }
}

impl Outcome {
    fn new(runs: Vec<Run>) -> Self {
        let mut scorers = runs[0].costs.clone();
        let mut faults = Vec::new();
        let mut values = BTreeMap::<&String, Vec<f64>>::new();
        for run in &runs[1..] {
            for (sum, cost) in scorers.iter_mut().zip(&run.costs) {
                sum.add(cost);
            }
        }
        for run in &runs {
            for fault in &run.faults {
                fault.clone().add_to(&mut faults);
            }
            for (key, &value) in &run.measures {
                values.entry(key).or_default().push(value);
            }
        }
        let measures = values
            .into_iter()
            .filter_map(|(key, samples)| Some((key.clone(), Spread::of(&samples)?)));
        Self {
            policy: runs[0].policy.clone(),
            queue: runs[0].queue,
            measures: measures.collect(),
            scorers,
            faults,
            runs,
        }
    }
}

/// The measures that any run has. One that earlier runs lack follows the one before it in its own.
fn all_measures(runs: &[Run]) -> Vec<Measure> {
    let mut all: Vec<Measure> = Vec::new();
    for run in runs {
        let mut next = 0;
        for measure in &run.shown {
            match all.iter().position(|known| known.key == measure.key) {
                Some(position) => next = position,
                None => all.insert(next, measure.clone()),
            }
            next += 1;
        }
    }
    all
}

impl Report {
    /// `runs` is ordered by policy, then by seed.
    pub(crate) fn new(
        study: &Study,
        jobs: usize,
        mut runs: Vec<Run>,
        mut warnings: Vec<String>,
    ) -> Self {
        let measures = all_measures(&runs);
        warnings.extend(runs.iter().find_map(|run| run.warning.clone()));
        let mut policies = Vec::new();
        while !runs.is_empty() {
            policies.push(Outcome::new(runs.drain(..study.seeds.len()).collect()));
        }
        let (experiment, how) = match &study.experiment {
            Experiment::Replay(_) => {
                let first = policies.first().and_then(|outcome| outcome.queue);
                let shared = first.filter(|_| policies.iter().all(|other| other.queue == first));
                (
                    "replay",
                    shared.map_or("each policy with its own queue", QueueRule::phrase).into(),
                )
            }
            Experiment::Fill(fill) => (
                "fill",
                format!(
                    "drawn until they ask for {}% of the {}",
                    fill.demand_percent, fill.resource
                ),
            ),
        };
        let seeds = match study.seeds.len() {
            1 => String::new(),
            count => format!("; mean ± deviation over {count} seeds"),
        };
        let jobs = counted(jobs, "job");
        let nodes = counted(study.fleet.node_count(), "node");
        let summary = format!("Simulated: {jobs} on {nodes}, {how}{seeds}.");
        Self { simulated: true, experiment, summary, policies, warnings, measures }
    }

    /// The queue that each policy ran; then each measure's label, and a cell for each policy.
    pub fn table(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        let rules = self.policies.iter().map(|outcome| Some(outcome.queue?.name().to_owned()));
        let rules = rules.collect::<Option<Vec<String>>>().map(|cells| ("queue", cells));
        let measures = self.measures.iter().map(|measure| {
            let spreads =
                self.policies.iter().map(|outcome| outcome.measures.get(&measure.key).copied());
            (measure.label.as_str(), measure.cells(&spreads.collect::<Vec<_>>()))
        });
        rules.into_iter().chain(measures)
    }

    /// A header, and a row for each scorer of each policy.
    pub fn costs(&self) -> (Vec<&'static str>, Vec<Vec<String>>) {
        let mut scorers = self.policies.iter().flat_map(|outcome| &outcome.scorers);
        let width = 5 + usize::from(scorers.any(|cost| cost.seconds.is_some()));
        let rows = self.policies.iter().flat_map(|outcome| {
            outcome.scorers.iter().map(|cost| {
                let names = [outcome.policy.name.clone(), cost.scorer.clone()];
                names.into_iter().chain(cost.cells()).take(width).collect()
            })
        });
        (
            ["policy", "scorer", "calls", "rows", "fuel a row", "time a row"][..width].to_vec(),
            rows.collect(),
        )
    }
}
