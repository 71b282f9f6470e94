//! When the writer does what nobody asks for. `chores.rs` has what that is.

use std::time::{Duration, Instant};

use billet_engine::HeatWatch;

use super::{Round, Txn, chores};
use crate::app::App;
use crate::policies::DEFAULT;
use crate::problem::Problem;
use crate::state::State;

pub(super) const ACTOR: &str = "billet";
/// How often timers are looked at, and refusals that telemetry may have lifted are tried again.
const TICK: Duration = Duration::from_secs(1);
/// A pass that is quicker than this may follow the last at once.
const CHEAP: Duration = Duration::from_millis(50);

pub(super) struct Upkeep {
    heat: HeatWatch,
    tick_at: Instant,
    /// Keeps passes to half of the writer's time, and a failing store from being hammered.
    not_before: Instant,
}

fn is_owed(state: &State) -> bool {
    has_started(state) && state.fleet.needs_tending(state.paused)
}

/// A new store has no policy until the writer has committed one.
fn has_started(state: &State) -> bool {
    state.policies.contains_key(DEFAULT)
}

impl Upkeep {
    pub fn new(app: &App) -> Self {
        Self {
            heat: HeatWatch::new(app.timers.warm_up),
            tick_at: Instant::now(),
            not_before: Instant::now(),
        }
    }

    /// How long the writer may sleep.
    pub fn patience(&self, state: &State) -> Duration {
        let now = Instant::now();
        let expiry =
            state.expiries.get_min().map_or(TICK, |(at, _)| at.since(crate::now()).duration());
        let pass = if is_owed(state) {
            Duration::ZERO
        } else {
            self.tick_at.saturating_duration_since(now)
        };
        expiry.min(pass).max(self.not_before.saturating_duration_since(now))
    }

    pub fn failed(&mut self) {
        self.not_before = Instant::now() + 2 * TICK;
    }

    pub fn watch_heat(&mut self, round: &mut Round) {
        for (node, at) in std::mem::take(&mut round.placed) {
            self.heat.placed(&round.state.fleet, &node, at);
        }
    }

    pub fn run(&mut self, app: &App, round: &mut Round) {
        let started = Instant::now();
        if started < self.not_before {
            return;
        }
        let (ticks, mut failed) = (started >= self.tick_at, false);
        let mut attempt =
            |round: &mut Round, chore: &mut dyn FnMut(&mut Txn) -> Result<(), Problem>| {
                if let Some(Err(problem)) = round.attempt(app, ACTOR, chore) {
                    tracing::error!(%problem, "upkeep failed");
                    failed = true;
                }
            };
        if round.state.expiries.get_min().is_some_and(|(at, _)| *at <= crate::now()) {
            attempt(round, &mut chores::expire);
        }
        if ticks {
            attempt(round, &mut chores::follow_heartbeats);
            attempt(round, &mut chores::end_overdue_migrations);
            attempt(round, &mut |txn| chores::learn_heat(txn, &mut self.heat));
        }
        let owed = is_owed(&round.state);
        if ticks || owed {
            if has_started(&round.state) {
                attempt(round, &mut |txn| chores::tend(txn, ticks));
            }
            let cost = started.elapsed();
            self.not_before =
                Instant::now() + if cost < CHEAP || !owed { Duration::ZERO } else { cost };
            // One long pass must not put off the timers for ten times as long.
            self.tick_at = if ticks {
                Instant::now() + (cost * 10).clamp(TICK, 10 * TICK)
            } else {
                self.tick_at
            };
        }
        if failed {
            self.failed();
        }
    }
}
