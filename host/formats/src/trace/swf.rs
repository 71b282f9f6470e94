//! The Standard Workload Format: a job to a line, in 18 numbers, where −1 means unknown.
//! Some logs add columns of their own after those, which are not read.

use billet_engine::spec::{Kind, NodeSpec, WorkloadSpec};
use billet_engine::wording::{clipped, counted};
use billet_engine::{Quantity, Span, Timestamp};

use super::sizes::Sizes;
use super::{Draft, Job};
use crate::error::Problem;

const FIELDS: usize = 18;

// The index of each field in a line.
const NUMBER: usize = 0;
const SUBMITTED: usize = 1;
const RUNTIME: usize = 3;
const ALLOCATED: usize = 4;
const USED_KIB: usize = 6;
const REQUESTED: usize = 7;
const REQUESTED_TIME: usize = 8;
const REQUESTED_KIB: usize = 9;
const STATUS: usize = 10;
const USER: usize = 11;
const GROUP: usize = 12;
const APPLICATION: usize = 13;
const QUEUE: usize = 14;

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with([';', '#'])
}

/// A lone carriage return ends a line too, or the jobs after it would pass for further columns.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

pub(crate) fn is_swf(text: &str) -> bool {
    let first = lines(text).find(|line| !line.trim().is_empty() && !is_comment(line));
    first.is_none_or(|line| {
        line.split_whitespace().take(2).filter(|word| word.parse::<f64>().is_ok()).count() == 2
    })
}

pub(super) fn read(text: &str, nodes: &[NodeSpec]) -> Result<Draft, Problem> {
    let mut draft = Draft::default();
    let sizes = Sizes::of(nodes);
    let mut skipped = Vec::new();
    let mut first_width = None;
    for (line, number) in lines(text).zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        if is_comment(line) {
            let start =
                line.split_once("UnixStartTime:").and_then(|(_, rest)| rest.trim().parse().ok());
            let start = start.map(|seconds: i64| seconds.saturating_mul(1000));
            draft.start = draft.start.or(start.map(Timestamp::from_unix_ms));
            continue;
        }
        let record = Record::parse(line).map_err(|cause| Problem::at(number, cause))?;
        let width = line.split_whitespace().take_while(|word| word.parse::<f64>().is_ok()).count();
        if width >= *first_width.get_or_insert(width) + FIELDS - 1 {
            return Err(Problem::at(number, "this line seems to hold two jobs; split it"));
        }
        // Each part of a job that was swapped out has a line, besides the job's own.
        if matches!(record.fields[STATUS], 2.0 | 3.0 | 4.0) {
            continue;
        }
        match record.job(&sizes, number).map_err(|cause| Problem::at(number, cause))? {
            Some(job) => draft.jobs.push(job),
            None => skipped.push(number),
        }
    }
    if let Some(&first) = skipped.first() {
        let jobs = counted(skipped.len(), "job");
        let cause = format!("left out {jobs} of unknown arrival, length or size");
        draft.warnings.push(Problem::at(first, cause));
    }
    Ok(draft)
}

/// The numbers on one line.
struct Record {
    fields: [f64; FIELDS],
}

impl Record {
    fn parse(line: &str) -> Result<Self, String> {
        let numbers = line.split_whitespace().take(FIELDS).map(|word| {
            let number = word.parse::<f64>().ok().filter(|number| (-1.0..1e15).contains(number));
            number.ok_or_else(|| format!("{:?} is not a number from -1 up", clipped(word, 40)))
        });
        let numbers: Vec<f64> = numbers.collect::<Result<_, _>>()?;
        let found = counted(numbers.len(), "field");
        numbers
            .try_into()
            .map(|fields| Self { fields })
            .map_err(|_| format!("this line has {found}; SWF has {FIELDS}"))
    }

    fn known(&self, field: usize) -> Option<f64> {
        Some(self.fields[field]).filter(|&value| value >= 0.0)
    }

    fn positive(&self, field: usize) -> Option<f64> {
        Some(self.fields[field]).filter(|&value| value > 0.0)
    }

    fn teams(&self) -> Vec<String> {
        let mut teams = Vec::new();
        for (kind, field) in [("user", USER), ("group", GROUP), ("queue", QUEUE)] {
            teams.extend(self.known(field).map(|id| format!("{kind}-{id}")));
        }
        teams
    }

    fn job(&self, sizes: &Sizes, line: u32) -> Result<Option<Job>, String> {
        let span = |seconds: f64| seconds.to_string().parse::<Span>();
        let mut runtime = self.known(RUNTIME);
        // A job that was cancelled with no run time on record never started.
        if runtime.is_none() && self.fields[STATUS] != 5.0 {
            runtime = self.positive(REQUESTED_TIME);
        }
        let Some(runtime) = runtime else { return Ok(None) };
        let Some(arrival) = self.known(SUBMITTED) else { return Ok(None) };
        let Some(processors) = self.positive(REQUESTED).or(self.positive(ALLOCATED)) else {
            return Ok(None);
        };
        let name = format!("job-{}", self.known(NUMBER).unwrap_or(line.into()));
        let kib = if sizes.has_memory {
            self.positive(REQUESTED_KIB).or(self.positive(USED_KIB))
        } else {
            None
        };
        let class = self.known(APPLICATION).map(|id| format!("app-{id}"));
        let template = WorkloadSpec {
            kind: Kind::Batch,
            class: class.or(self.known(USER).map(|id| format!("user-{id}"))).or(Some(name.clone())),
            duration: self.positive(REQUESTED_TIME).map(span).transpose()?,
            gang: Some(name.clone()),
            ..WorkloadSpec::default()
        };
        let processors = processors.ceil() as u64;
        let width = sizes.piece_width(processors);
        let parts = [("", processors / width, width), ("-rest", 1, processors % width)];
        let parts =
            parts.into_iter().filter(|&(_, _, cores)| cores > 0).map(|(ending, count, cores)| {
                let bytes = kib.map(|kib| kib * 1024.0 * cores as f64);
                let requests = [("cpu", Some(cores as f64)), ("memory", bytes)];
                let requests = requests.into_iter().filter_map(|(resource, amount)| {
                    let amount =
                        Quantity::from_milli((amount?.ceil() as u128).saturating_mul(1000));
                    Some((resource.to_owned(), amount.unwrap_or(Quantity::MAX)))
                });
                WorkloadSpec {
                    name: format!("{name}{ending}"),
                    count: Some(count as u32),
                    requests: requests.collect(),
                    ..template.clone()
                }
            });
        Ok(Some(Job {
            workloads: parts.collect(),
            allocations: Vec::new(),
            arrival: span(arrival)?,
            runtime: span(runtime)?,
            success: self.fields[STATUS] != 0.0,
            teams: self.teams(),
            line,
        }))
    }
}
