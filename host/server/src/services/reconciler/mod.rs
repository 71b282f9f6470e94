//! Schedules the changes that nobody asks for, on the writer's thread. `tasks.rs` makes them.

mod tasks;

use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::{HeatWatch, Patience};

use super::SERVER_ACTOR;
use crate::base::{Problem, Timers, clock, limits};
use crate::services::PlacementService;
use crate::state::{DEFAULT_POLICY, State};
use crate::writer::{PendingBatch, Transaction, Upkeep};

/// How often timers are looked at, and refusals that telemetry may have lifted are tried again.
const TICK: Duration = Duration::from_secs(1);
/// A pass that is quicker than this may follow the last at once.
const CHEAP: Duration = Duration::from_millis(50);
/// A longer pass is committed in parts of about this length, with other jobs between them.
const SLICE: Duration = Duration::from_secs(1);
/// With no job for this long, a pause between passes has served its purpose.
const QUIET: Duration = Duration::from_millis(20);

/// The writer's upkeep: expiries, overdue migrations, heat and pending workloads.
pub struct Reconciler {
    placement: Arc<PlacementService>,
    migration_timeout: Patience,
    heat: HeatWatch,
    next_tick: Instant,
    /// Keeps a failing store from being hammered.
    not_before: Instant,
    /// Keeps passes to half of the writer's time, while jobs keep coming.
    paused_until: Instant,
    /// It doubles while passes are cut short with nothing done, as by one large gang.
    slice: Duration,
}

fn is_owed(state: &State) -> bool {
    has_started(state) && state.fleet.needs_reconciling(state.paused)
}

/// A new store has no policy until the writer has committed one.
fn has_started(state: &State) -> bool {
    state.policies.contains_key(DEFAULT_POLICY)
}

impl Reconciler {
    pub fn new(placement: Arc<PlacementService>, timers: Timers) -> Self {
        Self {
            placement,
            migration_timeout: timers.migration,
            heat: HeatWatch::new(timers.warm_up),
            next_tick: Instant::now(),
            not_before: Instant::now(),
            paused_until: Instant::now(),
            slice: SLICE,
        }
    }
}

impl Upkeep for Reconciler {
    fn idle_time(&self, state: &State) -> Duration {
        let now = Instant::now();
        let until_expiry =
            state.expiries.get_min().map_or(TICK, |(at, _)| at.since(clock::now()).duration());
        let until_pass = if is_owed(state) {
            Duration::ZERO
        } else {
            self.next_tick.saturating_duration_since(now)
        };
        let pause = self.paused_until.saturating_duration_since(now).min(QUIET);
        until_expiry.min(until_pass).max(pause).max(self.not_before.saturating_duration_since(now))
    }

    fn run(&mut self, batch: &mut PendingBatch) {
        let started = Instant::now();
        if started < self.not_before || (started < self.paused_until && batch.has_jobs) {
            return;
        }
        let is_tick = started >= self.next_tick;
        let mut failed = false;
        let mut attempt =
            |batch: &mut PendingBatch,
             task: &mut dyn FnMut(&mut Transaction) -> Result<(), Problem>| {
                if let Some(Err(problem)) = batch.attempt(SERVER_ACTOR, task) {
                    tracing::error!(%problem, "upkeep failed");
                    failed = true;
                }
            };
        if batch.state().expiries.get_min().is_some_and(|(at, _)| *at <= clock::now()) {
            attempt(batch, &mut tasks::expire);
        }
        if is_tick {
            attempt(batch, &mut |txn| tasks::end_overdue_migrations(txn, self.migration_timeout));
            attempt(batch, &mut |txn| tasks::learn_heat(txn, &mut self.heat));
        }
        let owed = is_owed(batch.state());
        if is_tick || owed {
            if has_started(batch.state()) {
                attempt(batch, &mut |txn| {
                    txn.slice = Some(self.slice);
                    self.placement.reconcile(txn, is_tick)?;
                    let is_stuck = txn.was_cut_short && !txn.has_changes();
                    self.slice =
                        if is_stuck { limits::PASS_TIME.min(2 * self.slice) } else { SLICE };
                    Ok(())
                });
            }
            let cost = started.elapsed();
            let pause = if cost < CHEAP || !owed { Duration::ZERO } else { cost };
            self.paused_until = Instant::now() + pause;
            if is_tick {
                // One long pass must not put off the timers for ten times as long.
                self.next_tick = Instant::now() + (cost * 10).clamp(TICK, 10 * TICK);
            }
        }
        if failed {
            self.back_off();
        }
    }

    fn before_commit(&mut self, batch: &mut PendingBatch) {
        for (node, at) in batch.take_placed() {
            self.heat.placed(&batch.state().fleet, &node, at);
        }
    }

    fn back_off(&mut self) {
        self.not_before = Instant::now() + 2 * TICK;
    }
}
