//! Traces: jobs, with when each arrived and how long it ran.

mod arrivals;
mod history;
mod sacct;
mod sizes;
mod swf;

use std::collections::{HashMap, HashSet};

use billet_engine::spec::{AllocationSpec, NodeSpec, WorkloadSpec};
use billet_engine::{Span, Timestamp, limits};

pub(crate) use swf::is_swf;

use crate::error::Problem;
use crate::{ReadError, Source};

/// One job of a trace.
#[derive(Clone, Debug)]
pub struct Job {
    /// They start together, or not at all.
    pub workloads: Vec<WorkloadSpec>,
    /// Where its replicas were, if they came to a server already placed.
    pub allocations: Vec<AllocationSpec>,
    /// Since the start of the trace.
    pub arrival: Span,
    pub runtime: Span,
    pub success: bool,
    /// The names that the log files it under, such as an account and a partition. Its queue is the
    /// first of them that the fleet declares.
    pub teams: Vec<String>,
    line: u32,
}

/// The jobs that a simulation replays.
#[derive(Debug, Default)]
pub struct Trace {
    /// In order of arrival.
    pub jobs: Vec<Job>,
    /// Where the trace tells the date.
    pub start: Option<Timestamp>,
    /// What it lacks for a replay. A bare list of jobs is still good for filling a fleet.
    pub untimed: Option<ReadError>,
    /// Whether it is a server's own log.
    pub is_history: bool,
    pub warnings: Vec<String>,
}

/// What a reader found.
#[derive(Default)]
struct Draft {
    jobs: Vec<Job>,
    start: Option<Timestamp>,
    untimed: Option<Problem>,
    warnings: Vec<Problem>,
}

impl Job {
    /// What a replay keeps of a real allocation: its node and its devices.
    pub fn start_of(workload: &str, real: AllocationSpec) -> AllocationSpec {
        let AllocationSpec { replica, node, devices, .. } = real;
        AllocationSpec {
            workload: workload.to_owned(),
            replica,
            node,
            devices,
            ..Default::default()
        }
    }

    pub fn name(&self) -> &str {
        let first = &self.workloads[0];
        first.gang.as_deref().unwrap_or(&first.name)
    }
}

impl Trace {
    /// A trace that counts only processors is cut to the size of `nodes`.
    pub fn read(source: &Source, nodes: &[NodeSpec]) -> Result<Self, ReadError> {
        let text = source.text.as_str();
        let file = &source.name;
        let draft = match text.trim_start() {
            "" => Err(Problem::new("the file is empty")),
            _ if history::is_history(text) => history::read(text),
            _ if sacct::is_sacct(text) => sacct::read(text, nodes),
            _ if swf::is_swf(text) => swf::read(text, nodes),
            _ => arrivals::read(text),
        };
        let draft = draft.and_then(Draft::checked).map_err(|problem| problem.in_file(file))?;
        let mut jobs = in_gangs(draft.jobs);
        let mut names = HashSet::new();
        if let Some(job) = jobs.iter().find(|job| !names.insert(job.name())) {
            let cause = format!("{:?} names both a gang and a job outside it", job.name());
            return Err(Problem::at(job.line, cause).in_file(file));
        }
        jobs.sort_by_key(|job| job.arrival);
        Ok(Self {
            jobs,
            start: draft.start,
            is_history: history::is_history(text),
            untimed: draft.untimed.map(|problem| problem.in_file(file)),
            warnings: draft
                .warnings
                .into_iter()
                .map(|problem| problem.in_file(file).to_string())
                .collect(),
        })
    }
}

impl Draft {
    fn checked(mut self) -> Result<Self, Problem> {
        if self.jobs.is_empty() {
            let why =
                self.warnings.first().map(|problem| format!("; {problem}")).unwrap_or_default();
            return Err(Problem::new(format!("it holds no jobs{why}")));
        }
        limits::at_most(self.jobs.len(), limits::WORKLOADS, "jobs").map_err(Problem::new)?;
        let mut lines = HashMap::new();
        for job in &self.jobs {
            for spec in &job.workloads {
                let at = |cause| Problem::at(job.line, format!("job {:?}: {cause}", spec.name));
                spec.check().map_err(at)?;
                if let Some(first) = lines.insert(&spec.name, job.line) {
                    return Err(at(format!("duplicate name; the first is on line {first}")));
                }
            }
        }
        let specs =
            || self.jobs.iter().flat_map(|job| job.workloads.iter().map(|spec| (job.line, spec)));
        let doubts = specs().filter_map(|(line, spec)| Some(Problem::at(line, spec.doubt()?)));
        self.warnings.extend(doubts.take(crate::fleet::DOUBTS));
        if specs().all(|(_, spec)| spec.requests.is_empty() && spec.shared.is_none()) {
            let cause =
                "no job requests anything, so none will wait; name a column cpu, memory or gpu";
            self.warnings.push(Problem::new(cause));
        }
        Ok(self)
    }
}

/// A gang is one job: it arrives with its last member, and runs as long as its longest.
fn in_gangs(jobs: Vec<Job>) -> Vec<Job> {
    let mut all = Vec::<Job>::new();
    let mut places = HashMap::new();
    for job in jobs {
        let gang = job.workloads[0].gang.clone();
        let place = gang.map_or(all.len(), |gang| *places.entry(gang).or_insert(all.len()));
        match all.get_mut(place) {
            Some(gang) => {
                gang.workloads.extend(job.workloads);
                gang.allocations.extend(job.allocations);
                gang.arrival = gang.arrival.max(job.arrival);
                gang.runtime = gang.runtime.max(job.runtime);
                gang.success &= job.success;
            }
            None => all.push(job),
        }
    }
    all
}
