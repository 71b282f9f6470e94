//! A server's log, one commit to a line: from `billet export --history`, or `/v1/events` as it
//! comes.

use std::collections::{BTreeMap, HashMap};

use billet_engine::spec::{AllocationSpec, WorkloadSpec};
use billet_engine::{Change, Span, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::{Draft, Job};
use crate::error::Problem;

/// The changes that a job's life is read from. The log has many more.
const READ: [&str; 4] = ["put_workload", "remove_workload", "allocate", "finish"];

/// One line of the log.
#[derive(Deserialize)]
struct Commit {
    at: Timestamp,
    changes: Vec<Value>,
}

/// A workload that has not ended yet.
struct OpenJob {
    job: Job,
    declared: WorkloadSpec,
    started: Option<Span>,
    /// The highest replica number seen, plus one.
    replicas: u32,
    finished: u32,
}

/// The state of replaying a log into jobs.
#[derive(Default)]
struct Reader {
    draft: Draft,
    open_jobs: BTreeMap<String, OpenJob>,
    /// How many jobs have had each name.
    name_uses: HashMap<String, u32>,
    now: Option<Span>,
    /// The line on which each other system's allocations first appear.
    first_lines: HashMap<String, u32>,
}

fn is_framing(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with(':') || line.starts_with("id:")
}

pub(super) fn is_history(text: &str) -> bool {
    let first = text.lines().find(|line| !is_framing(line));
    first.is_none_or(|line| line.starts_with("data:") || line.trim_start().starts_with('{'))
}

pub(super) fn read(text: &str) -> Result<Draft, Problem> {
    let mut reader = Reader::default();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !is_framing(line)) {
        let unreadable = |error: serde_json::Error| {
            Problem::at(number, format!("this is not a commit from a server's history: {error}"))
        };
        let json = line.strip_prefix("data:").unwrap_or(line);
        let Commit { at, changes } = serde_json::from_str(json).map_err(unreadable)?;
        // A server's clock may have been set back.
        reader.now = reader.now.max(Some(at.since(*reader.draft.start.get_or_insert(at))));
        for change in
            changes.into_iter().filter(|change| READ.iter().any(|key| change.get(key).is_some()))
        {
            reader.apply(serde_json::from_value(change).map_err(unreadable)?, number);
        }
    }
    while let Some(name) = reader.open_jobs.keys().next().cloned() {
        reader.end(&name);
    }
    reader.draft.jobs.sort_by_key(|job| job.line);
    Ok(reader.draft)
}

impl Reader {
    fn now(&self) -> Span {
        self.now.unwrap_or(Span::from_ms(0))
    }

    fn apply(&mut self, change: Change, line: u32) {
        match change {
            Change::PutWorkload(spec) => {
                self.declare(WorkloadSpec::clone(&spec).without_history(), line)
            }
            Change::RemoveWorkload(name) => self.end(&name),
            Change::Allocate(allocation) => self.allocate(allocation, line),
            Change::Finish { workload, success, .. } => {
                let Some(open) = self.open_jobs.get_mut(&workload) else { return };
                open.job.success &= success;
                open.finished += 1;
                if Some(open.finished) == open.declared.count() {
                    self.end(&workload);
                }
            }
            _ => {}
        }
    }

    fn allocate(&mut self, allocation: AllocationSpec, line: u32) {
        let now = self.now();
        let Some(open) = self.open_jobs.get_mut(&allocation.workload) else { return };
        open.started.get_or_insert(now);
        open.replicas = open.replicas.max(allocation.replica.unwrap_or(0).saturating_add(1));

        // A choice that was made before the history began stands, as does one that a user made.
        // Those that this server's policies or another scheduler made since are made again.
        let is_older =
            allocation.placed_at.zip(self.draft.start).is_some_and(|(at, start)| at < start);
        let was_given = match &open.declared.source {
            Some(source) => *self.first_lines.entry(source.clone()).or_insert(line) == line,
            None => true,
        };
        let stands = is_older || (allocation.placed_by.is_none() && was_given);
        if stands && open.job.line == line {
            open.job.allocations.retain(|other| other.replica != allocation.replica);
            open.job.allocations.push(Job::start_of(&open.job.workloads[0].name, allocation));
        }
    }

    /// A workload that is declared anew ends there, and arrives again as another job. Replicas that
    /// came to the server already placed stay where they were.
    fn declare(&mut self, declared: WorkloadSpec, line: u32) {
        let name = declared.name.clone();
        let previous = self.open_jobs.get(&name);
        if previous.is_some_and(|open| open.declared == declared) {
            return;
        }
        let was_running = previous.is_some_and(|open| open.started.is_some());
        let mut standing = previous.map(|open| open.job.allocations.clone()).unwrap_or_default();
        standing.retain(|real| declared.count().is_none_or(|count| real.replica < Some(count)));
        self.end(&name);
        let uses = self.name_uses.entry(name.clone()).or_insert(0);
        *uses += 1;
        let spec = WorkloadSpec {
            name: if *uses > 1 { format!("{name}#{uses}") } else { name.clone() },
            class: Some(declared.class().to_owned()),
            gang: declared.gang.as_ref().map(|gang| format!("{gang}@{line}")),
            ..declared.clone()
        };
        let arrival = self.now();
        let job = Job {
            allocations: standing.into_iter().map(|real| Job::start_of(&spec.name, real)).collect(),
            workloads: vec![spec],
            arrival,
            runtime: arrival,
            success: true,
            teams: Vec::new(),
            line,
        };
        let started = if was_running { Some(arrival) } else { None };
        self.open_jobs.insert(name, OpenJob { job, declared, started, replicas: 0, finished: 0 });
    }

    fn end(&mut self, name: &str) {
        let Some(OpenJob { mut job, declared, started, replicas, .. }) =
            self.open_jobs.remove(name)
        else {
            return;
        };
        let since = |start: Span| Span::from_ms(self.now().ms() - start.ms());
        job.runtime = started.map(since).or(declared.duration).unwrap_or(since(job.arrival));
        // What another system placed is replayed as if Billet had been asked.
        if job.workloads[0].source.take().is_some() && !job.workloads[0].follows_nodes() {
            job.workloads[0].count = Some(replicas.max(1));
        }
        if job.workloads[0].count != Some(0) {
            self.draft.jobs.push(job);
        }
    }
}
