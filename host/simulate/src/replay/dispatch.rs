//! The queue: first come, first served.

use std::collections::{BTreeSet, HashMap};

use billet_engine::answer::{Answer, Code};

use super::Simulation;
use crate::Error;
use crate::jobs::{self, Job};

/// With nothing running for this long, even a repair is not waited for.
const MAX_IDLE_MS: i64 = 30 * 86_400_000;

/// The jobs that have arrived and not started, and which of them are worth trying.
#[derive(Default)]
pub struct Queue {
    /// The jobs' positions in the order of arrival.
    pub waiting: BTreeSet<usize>,
    /// Whether something has happened that may let a refused job start.
    pub needs_retry: bool,
    /// When telemetry may have lifted a refusal.
    pub retry_ms: Option<i64>,
    /// Jobs before this position have been refused since the last retry began.
    tried: usize,
    /// The shapes that have found no room since the last retry began.
    crowded_out: BTreeSet<usize>,
    /// By position: why each job was last refused.
    reasons: HashMap<usize, String>,
    /// When a job last left a node.
    quiet_since_ms: Option<i64>,
}

impl Queue {
    /// Notes that a job has left its nodes, so that the waiting jobs are tried again.
    pub fn job_left(&mut self, now_ms: i64) {
        self.needs_retry = true;
        self.quiet_since_ms = Some(now_ms);
    }
}

/// Whether a refusal may end without any room being freed, as when a metric changes.
fn may_lift(job: &Job, answer: &Answer) -> bool {
    let is_transient = |code| match code {
        Code::Veto | Code::Unknown => true,
        Code::Constraint => job
            .workloads
            .iter()
            .flat_map(|workload| &workload.constraints)
            .any(|constraint| !constraint.is_lasting()),
        _ => false,
    };
    let mut unplaced = answer.unplaced.iter();
    unplaced.any(|replica| {
        replica.failed_by.is_some()
            || replica.rejected.iter().any(|rejection| is_transient(rejection.code))
    })
}

impl Simulation<'_> {
    /// Starts every waiting job that can start.
    pub(super) fn dispatch(&mut self) -> Result<(), Error> {
        loop {
            let queue = &mut self.queue;
            if std::mem::take(&mut queue.needs_retry)
                || queue.retry_ms.is_some_and(|retry_ms| retry_ms <= self.now_ms)
            {
                queue.tried = 0;
                queue.retry_ms = None;
                queue.crowded_out.clear();
            }
            let next = if self.settings.passing {
                queue.waiting.range(queue.tried..).next()
            } else {
                queue.waiting.first().filter(|&&head| head >= queue.tried)
            };
            if let Some(&position) = next {
                queue.tried = position + 1;
                self.try_to_start(position)?;
            } else if !self.give_up_head()? {
                return Ok(());
            }
        }
    }

    /// A quick check that the job cannot fit. It spares a wide job from being placed replica by
    /// replica only to be taken back.
    fn lacks_room(&self, job: &Job) -> bool {
        let lacks = |resource: &crate::cluster::Resource| {
            job.demand(&resource.name) > resource.capacity.saturating_sub(resource.used)
        };
        !self.running.is_empty()
            && !self.policy.preempts()
            && (self.queue.crowded_out.contains(&job.shape)
                || self.cluster.resources.iter().any(lacks))
    }

    fn try_to_start(&mut self, position: usize) -> Result<(), Error> {
        let job = self.states[position].job;
        let now = self.now();
        if self.lacks_room(job) {
            return Ok(());
        }
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.deliver(&mut self.fleet, &self.cluster, 0..self.cluster.names.len())?;
        }
        let answer = job.place(&mut self.fleet, self.policy, now);
        self.run.note(&answer);
        match jobs::refusal(&answer) {
            None => self.start(position, &answer),
            Some(reason) => {
                self.queue.reasons.insert(position, reason);
                self.refused(job, &answer);
                Ok(())
            }
        }
    }

    fn refused(&mut self, job: &Job, answer: &Answer) {
        let of_room =
            |code| matches!(code, Code::Insufficient | Code::Constraint | Code::Taint | Code::Down);
        if may_lift(job, answer) {
            let every_ms = self.settings.sample_every.ms();
            self.queue.retry_ms = Some((self.now_ms / every_ms + 1) * every_ms);
        } else if answer
            .unplaced
            .iter()
            .flat_map(|replica| &*replica.rejected)
            .all(|rejection| of_room(rejection.code))
        {
            self.queue.crowded_out.insert(job.shape);
        }
    }

    fn start(&mut self, position: usize, answer: &Answer) -> Result<(), Error> {
        let names = answer
            .placements
            .iter()
            .flat_map(|placement| [&placement.node].into_iter().chain(&placement.standby));
        let nodes: BTreeSet<usize> = names.filter_map(|name| self.cluster.node(name)).collect();
        let state = &mut self.states[position];
        state.waited_ms += self.now_ms - state.since_ms;
        state.since_ms = self.now_ms;
        state.nodes = nodes.into_iter().collect();
        for &node in &state.nodes {
            self.cluster.sync_node(&self.fleet, node, self.now_ms);
        }
        if let Some(telemetry) = &mut self.telemetry
            && self.policy.reads_profiles()
        {
            telemetry.watch(&self.fleet, &self.cluster, &state.nodes, self.now_ms);
        }
        self.running.insert((self.now_ms + state.job.runtime.ms(), position));
        self.queue.waiting.remove(&position);
        self.queue.reasons.remove(&position);
        // What is colocated with it may have been waiting for it.
        let mut workloads = state.job.workloads.iter();
        self.queue.needs_retry |=
            workloads.any(|workload| self.fleet.dependants(&workload.name).next().is_some());

        for victim in &answer.removed {
            self.interrupt(&victim.workload)?;
            if let Some(node) = self.cluster.node(&victim.node) {
                self.cluster.sync_node(&self.fleet, node, self.now_ms);
            }
        }
        Ok(())
    }

    /// Drops the first in line if nothing that is to come can help it. Returns whether it did.
    fn give_up_head(&mut self) -> Result<bool, Error> {
        if !self.running.is_empty() {
            return Ok(false);
        }
        let Some(&head) = self.queue.waiting.first() else {
            return Ok(false);
        };
        let state = &self.states[head];
        let quiet_ms = self.now_ms - state.since_ms.max(self.queue.quiet_since_ms.unwrap_or(0));
        let cooling_ms = self.cluster.settles_in_ms() + self.settings.sample_every.ms();
        let awaits_anchor = self.settings.passing
            && self.arrived < self.states.len()
            && state.job.workloads.iter().any(|workload| workload.anchor().is_some());
        let may_yet_start = self.outages.awaits_repair()
            || awaits_anchor
            || (self.queue.retry_ms.is_some() && quiet_ms <= cooling_ms);
        if may_yet_start && quiet_ms < MAX_IDLE_MS {
            return Ok(false);
        }
        let job = state.job;
        let now = self.now();
        let reason = self.queue.reasons.remove(&head).unwrap_or_default();
        self.run.give_up(&job.name, format!("it was refused with nothing running: {reason}"));
        self.queue.waiting.remove(&head);
        job.withdraw(&mut self.fleet, now)?;
        Ok(true)
    }
}
