//! The queue: first come, first served.

use std::collections::{BTreeSet, HashMap};

use billet_engine::answer::{Answer, Code};

use super::World;
use crate::Error;
use crate::jobs::{self, Job};

/// With nothing running for this long, even a repair is not waited for.
const PATIENCE_MS: i64 = 30 * 86_400_000;

#[derive(Default)]
pub struct Queue {
    /// Places in the order of arrival.
    pub waiting: BTreeSet<usize>,
    /// Whether something has happened that may let a refused job start.
    pub stirred: bool,
    /// When telemetry may have lifted a refusal.
    pub retry_ms: Option<i64>,
    /// Those before this place have been refused since it was last stirred.
    tried: usize,
    /// The shapes that found no room since then.
    crowded_out: BTreeSet<usize>,
    reasons: HashMap<usize, String>,
    /// When a job last left a node.
    quiet_since_ms: Option<i64>,
}

impl Queue {
    pub fn stir(&mut self, now_ms: i64) {
        (self.stirred, self.quiet_since_ms) = (true, Some(now_ms));
    }
}

/// Whether a refusal can lift with no room being made.
fn may_lift(job: &Job, answer: &Answer) -> bool {
    let is_passing = |code| match code {
        Code::Veto | Code::Unknown => true,
        Code::Constraint => {
            job.workloads.iter().flat_map(|it| &it.constraints).any(|it| !it.is_lasting())
        }
        _ => false,
    };
    let mut unplaced = answer.unplaced.iter();
    unplaced.any(|it| it.failed_by.is_some() || it.rejected.iter().any(|it| is_passing(it.code)))
}

impl World<'_> {
    pub(super) fn dispatch(&mut self) -> Result<(), Error> {
        loop {
            let queue = &mut self.queue;
            if std::mem::take(&mut queue.stirred)
                || queue.retry_ms.is_some_and(|it| it <= self.now_ms)
            {
                (queue.tried, queue.retry_ms) = (0, None);
                queue.crowded_out.clear();
            }
            let next = match self.settings.passing {
                true => queue.waiting.range(queue.tried..).next(),
                false => queue.waiting.first().filter(|&&head| head >= queue.tried),
            };
            if let Some(&place) = next {
                queue.tried = place + 1;
                self.try_to_start(place)?;
            } else if !self.give_up_head()? {
                return Ok(());
            }
        }
    }

    /// Spares a wide job from being placed replica by replica only to be taken back.
    fn lacks_room(&self, job: &Job) -> bool {
        let lacks = |it: &crate::plant::Resource| {
            job.demand(&it.name) > it.capacity.saturating_sub(it.used)
        };
        !self.running.is_empty()
            && !self.policy.preempts()
            && (self.queue.crowded_out.contains(&job.shape)
                || self.plant.resources.iter().any(lacks))
    }

    fn try_to_start(&mut self, place: usize) -> Result<(), Error> {
        let (job, now) = (self.lives[place].job, self.now());
        if self.lacks_room(job) {
            return Ok(());
        }
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.deliver(&mut self.fleet, &self.plant, 0..self.plant.names.len())?;
        }
        let answer = job.place(&mut self.fleet, self.policy, now);
        self.run.note(&answer);
        match jobs::refusal(&answer) {
            None => self.start(place, &answer),
            Some(reason) => {
                self.queue.reasons.insert(place, reason);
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
        } else if answer.unplaced.iter().flat_map(|it| &*it.rejected).all(|it| of_room(it.code)) {
            self.queue.crowded_out.insert(job.shape);
        }
    }

    fn start(&mut self, place: usize, answer: &Answer) -> Result<(), Error> {
        let names =
            answer.placements.iter().flat_map(|it| [&it.node].into_iter().chain(&it.standby));
        let nodes: BTreeSet<usize> = names.filter_map(|it| self.plant.node(it)).collect();
        let life = &mut self.lives[place];
        life.waited_ms += self.now_ms - std::mem::replace(&mut life.since_ms, self.now_ms);
        life.nodes = nodes.into_iter().collect();
        life.nodes.iter().for_each(|&node| self.plant.follow(&self.fleet, node, self.now_ms));
        if let Some(telemetry) = self.telemetry.as_mut().filter(|_| self.policy.reads_profiles()) {
            telemetry.watch(&self.fleet, &self.plant, &life.nodes, self.now_ms);
        }
        self.running.insert((self.now_ms + life.job.runtime.ms(), place));
        self.queue.waiting.remove(&place);
        self.queue.reasons.remove(&place);
        // What is colocated with it may have been waiting for it.
        let mut workloads = life.job.workloads.iter();
        self.queue.stirred |= workloads.any(|it| self.fleet.dependants(&it.name).next().is_some());

        for victim in &answer.removed {
            self.interrupt(&victim.workload)?;
            let node = self.plant.node(&victim.node);
            node.into_iter().for_each(|node| self.plant.follow(&self.fleet, node, self.now_ms));
        }
        Ok(())
    }

    /// Drops the first in line if nothing that is to come can help it. Returns whether it did.
    fn give_up_head(&mut self) -> Result<bool, Error> {
        let Some(&head) = self.queue.waiting.first().filter(|_| self.running.is_empty()) else {
            return Ok(false);
        };
        let life = &self.lives[head];
        let quiet_ms = self.now_ms - life.since_ms.max(self.queue.quiet_since_ms.unwrap_or(0));
        let cooling_ms = self.plant.settles_in_ms() + self.settings.sample_every.ms();
        let awaits_anchor = self.settings.passing
            && self.arrived < self.lives.len()
            && life.job.workloads.iter().any(|it| it.anchor().is_some());
        let has_hope = self.calendar.awaits_repair()
            || awaits_anchor
            || (self.queue.retry_ms.is_some() && quiet_ms <= cooling_ms);
        if has_hope && quiet_ms < PATIENCE_MS {
            return Ok(false);
        }
        let (job, now) = (life.job, self.now());
        let reason = self.queue.reasons.remove(&head).unwrap_or_default();
        self.run.give_up(&job.name, format!("it was refused with nothing running: {reason}"));
        self.queue.waiting.remove(&head);
        job.withdraw(&mut self.fleet, now)?;
        Ok(true)
    }
}
