//! The rule that the line is served by, and the team's queue that each job waits in.

use billet_engine::policy::PolicySpec;
use billet_engine::{Discipline, Fleet};
use serde::{Serialize, Serializer};

use crate::Error;

/// How a replay's waiting jobs are served. Each is a setting of the engine's one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueRule {
    Strict,
    Pass,
    Server,
}

impl QueueRule {
    /// Only the server's queue heeds `order` and `backfill`, so a policy that sets either gets it.
    pub(crate) fn suiting(policy: &PolicySpec) -> Self {
        if policy.order.is_empty() && policy.backfill.is_none() {
            Self::Strict
        } else {
            Self::Server
        }
    }

    pub(crate) fn discipline(self) -> Discipline {
        match self {
            Self::Strict => Discipline::Strict,
            Self::Pass => Discipline::Passing,
            Self::Server => Discipline::Fair,
        }
    }

    /// As `--queue` takes it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Strict => "strict",
            Self::Pass => "pass",
            Self::Server => "server",
        }
    }

    /// For the report's first sentence.
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::Strict => "strictly in order of arrival",
            Self::Pass => "later jobs may pass a blocked one",
            Self::Server => "queued as on a server",
        }
    }
}

impl Serialize for QueueRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Leaves every job in one queue that the fleet has.
pub fn assign(
    fleet: &Fleet,
    trace: &mut [billet_formats::Job],
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let mut first_undeclared = None;
    for job in trace.iter_mut() {
        let mut queue = named_queue(job)?;
        if let Some(name) = &queue
            && let Err(error) = fleet.require_queue(name)
        {
            if fleet.has_queues() {
                return Err(Error::Usage(format!("job {:?}: {error}", job.name())));
            }
            // Tables from other schedulers often have such a column, which then is just a label.
            for workload in &mut job.workloads {
                workload.labels.entry("queue".to_owned()).or_insert_with(|| name.clone());
            }
            first_undeclared = first_undeclared.or(queue.take());
        }
        let queue = queue.or_else(|| job.teams.iter().find(|team| fleet.has_queue(team)).cloned());
        for workload in &mut job.workloads {
            workload.queue.clone_from(&queue);
        }
    }
    if let Some(name) = first_undeclared {
        warnings.push(format!(
            "the trace names queues, such as {name:?}, but the fleet declares none, so all jobs \
             share one"
        ));
    }
    let is_unmatched = trace.iter().all(|job| job.workloads[0].queue.is_none());
    if fleet.has_queues() && is_unmatched {
        let hint = match trace.iter().find(|job| !job.teams.is_empty()) {
            Some(job) => format!("{} would join one named {}", job.name(), job.teams.join(" or ")),
            None => "give the trace a queue column".to_owned(),
        };
        warnings.push(format!("no job is in any of the fleet's queues; {hint}"));
    }
    Ok(())
}

/// The queue that the job's workloads name. A gang has only one.
fn named_queue(job: &billet_formats::Job) -> Result<Option<String>, Error> {
    let mut names = job.workloads.iter().filter_map(|workload| workload.queue.as_ref());
    let first = names.next();
    match first.zip(names.find(|&name| Some(name) != first)) {
        Some((first, other)) => Err(Error::Usage(format!(
            "job {:?} is in the queues {first:?} and {other:?}; a gang has one queue",
            job.name()
        ))),
        None => Ok(first.cloned()),
    }
}

/// Why a server would not admit a job of this priority to `queue`, if it would not.
pub fn priority_refusal(fleet: &Fleet, queue: &str, priority: i32) -> Option<String> {
    let mut queue = fleet.queue_spec(queue)?;
    loop {
        if let Some(highest) = queue.max_priority.filter(|&highest| priority > highest) {
            let name = queue.name;
            return Some(format!(
                "its priority is {priority}, and queue {name:?} allows at most {highest}"
            ));
        }
        queue = fleet.queue_spec(&queue.parent?)?;
    }
}
