//! When a pass is due though no job has come or gone.
//!
//! A server looks at its timers every second. A replay jumps to the moments when that would matter.

use std::collections::VecDeque;

use billet_engine::Timestamp;
use billet_engine::answer::{Code, Unplaced};

use super::Simulation;

/// A server notices that a time has passed within this long.
const TICK_MS: i64 = 1000;

/// The times at which waiting jobs are looked at again.
#[derive(Default)]
pub struct Timers {
    /// When each waiting job may begin to reserve room, with its position. The soonest is first.
    pub starving: VecDeque<(i64, usize)>,
    /// When a reservation will be found overdue.
    overdue_ms: Option<i64>,
    /// When telemetry may have lifted a refusal.
    pub retry_ms: Option<i64>,
}

impl Timers {
    pub fn next_ms(&self) -> Option<i64> {
        let starving_ms = self.starving.front().map(|&(at_ms, _)| at_ms);
        [starving_ms, self.overdue_ms, self.retry_ms].into_iter().flatten().min()
    }

    /// Clears the timers that are due. Returns whether there were any.
    pub fn take_due(&mut self, now_ms: i64) -> bool {
        let is_due = self.next_ms().is_some_and(|at_ms| at_ms <= now_ms);
        while self.starving.pop_front_if(|(at_ms, _)| *at_ms <= now_ms).is_some() {}
        self.overdue_ms.take_if(|at_ms| *at_ms <= now_ms);
        self.retry_ms.take_if(|at_ms| *at_ms <= now_ms);
        is_due
    }
}

impl Simulation<'_> {
    /// Brings the timers up to date after a pass, which has made these refusals.
    pub(super) fn set_timers(&mut self, refusals: &[Unplaced]) {
        while let Some((_, position)) = self.timers.starving.front()
            && !self.waiting.contains(position)
        {
            self.timers.starving.pop_front();
        }
        let last_tick = Timestamp::from_unix_ms(self.now().unix_ms() - TICK_MS);
        let deadline = self.fleet.next_reservation_deadline(last_tick);
        self.timers.overdue_ms = deadline.map(|deadline| self.ms_of(deadline) + TICK_MS);
        if refusals.iter().any(|refusal| self.may_lift(refusal)) {
            let every_ms = self.settings.sample_every.ms();
            self.timers.retry_ms = Some((self.now_ms / every_ms + 1) * every_ms);
        }
    }

    /// Whether a refusal may end without any room being freed, as when a metric changes.
    fn may_lift(&self, refusal: &Unplaced) -> bool {
        let Some(spec) = self.fleet.workload_spec(&refusal.workload) else { return false };
        let is_transient = |code| match code {
            Code::Veto | Code::Unknown => true,
            Code::Constraint => spec.constraints.iter().any(|constraint| !constraint.is_lasting()),
            _ => false,
        };
        // A workload that follows the nodes ends every turn by running out of them.
        let waits = self.position_of(&spec.name).is_some_and(|job| self.waiting.contains(&job));
        let mut codes = refusal.rejected.iter().map(|rejection| rejection.code);
        waits && (refusal.failed_by.is_some() || codes.any(is_transient))
    }
}
