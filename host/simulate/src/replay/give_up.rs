//! Ends the wait of jobs that nothing to come can help, so that every replay ends.

use super::Simulation;
use crate::{Error, QueueRule, jobs};

/// With nothing running for this long, even a repair is not waited for.
const MAX_IDLE_MS: i64 = 30 * 86_400_000;

impl Simulation<'_> {
    /// Drops the job that arrived first, if its wait is hopeless. Returns whether it did.
    pub(super) fn give_up_oldest(&mut self) -> Result<bool, Error> {
        let Some(&oldest) = self.waiting.first() else { return Ok(false) };
        if !self.running.is_empty() || self.may_yet_start(oldest) {
            return Ok(false);
        }
        // A pass may have left it out for being like another job, so it is asked about by itself.
        let job = self.states[oldest].job;
        let answer = job.place(&mut self.fleet.clone(), self.scheduler.policy, self.now());
        let reason = jobs::refusal(&answer).unwrap_or_default();
        self.run.give_up(&job.name, format!("it was refused with nothing running: {reason}"));
        self.end_wait(oldest);
        self.withdraw(oldest)?;
        Ok(true)
    }

    /// With nothing running: whether a repair, an arrival or cooling may still help the job.
    fn may_yet_start(&self, position: usize) -> bool {
        let state = &self.states[position];
        let quiet_ms = self.now_ms - state.since_ms.max(self.quiet_since_ms);
        let cooling_ms = self.cluster.settles_in_ms() + self.settings.sample_every.ms();
        let awaits_anchor = self.scheduler.rule != QueueRule::Strict
            && self.arrived < self.states.len()
            && state.job.workloads.iter().any(|workload| workload.anchor().is_some());
        let is_hopeful = self.outages.awaits_repair()
            || awaits_anchor
            || (self.timers.retry_ms.is_some() && quiet_ms <= cooling_ms);
        is_hopeful && quiet_ms < MAX_IDLE_MS
    }
}
