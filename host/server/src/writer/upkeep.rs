//! The changes that nobody asks for: expiring workloads, and placing what is pending.

use std::time::{Duration, Instant};

use billet_engine::Explain;

use super::{Round, Txn};
use crate::app::App;
use crate::problem::Problem;
use crate::state::State;

const ACTOR: &str = "billet";
/// Telemetry and time lift vetoes without any commit, so pending replicas are retried this often.
const RETRY: Duration = Duration::from_secs(2);
/// A pass that is quicker than this may follow the last at once.
const CHEAP: Duration = Duration::from_millis(2);
const EXPIRIES_PER_COMMIT: usize = 1000;

pub(super) struct Upkeep {
    /// Room may have been made since the last pass.
    pub owed: bool,
    retry_at: Instant,
    /// Keeps passes to half of the writer's time, and a failing store from being hammered.
    not_before: Instant,
}

impl Upkeep {
    pub fn new() -> Self {
        Self { owed: true, retry_at: Instant::now(), not_before: Instant::now() }
    }

    /// How long the writer may sleep.
    pub fn patience(&self, state: &State) -> Duration {
        let now = Instant::now();
        let until = |at: billet_engine::Timestamp| {
            Duration::from_millis((at.unix_ms() - crate::now().unix_ms()).max(0) as u64)
        };
        let expiry = state.expiries.get_min().map_or(RETRY, |(at, _)| until(*at));
        let pass =
            if self.owed { Duration::ZERO } else { self.retry_at.saturating_duration_since(now) };
        expiry.min(pass).max(self.not_before.saturating_duration_since(now))
    }

    pub fn committed(&mut self, succeeded: bool) {
        if !succeeded {
            (self.owed, self.not_before) = (true, Instant::now() + RETRY);
        }
    }

    pub fn run(&mut self, app: &App, round: &mut Round) {
        let started = Instant::now();
        if started < self.not_before {
            return;
        }
        let mut succeeded = true;
        let mut attempt = |round: &mut Round, chore: fn(&mut Txn) -> Result<(), Problem>| {
            if let Some(Err(problem)) = round.attempt(app, ACTOR, &mut { chore }) {
                tracing::error!(%problem, "upkeep failed");
                succeeded = false;
            }
        };
        if round.state.expiries.get_min().is_some_and(|(at, _)| *at <= crate::now()) {
            attempt(round, expire);
            self.owed = true;
        }
        if self.owed || started >= self.retry_at {
            if !round.state.wanting.is_empty() {
                attempt(round, place_pending);
            }
            let cost = started.elapsed();
            (self.owed, self.retry_at) = (false, Instant::now() + RETRY.max(cost * 10));
            self.not_before = Instant::now() + if cost < CHEAP { Duration::ZERO } else { cost };
        }
        self.committed(succeeded);
    }
}

fn expire(txn: &mut Txn) -> Result<(), Problem> {
    let (expiries, now) = (txn.state.expiries.clone(), txn.now);
    for (_, workload) in expiries.iter().take_while(|(at, _)| *at <= now).take(EXPIRIES_PER_COMMIT)
    {
        txn.remove_workload(workload, "its ttl ran out")?;
    }
    Ok(())
}

fn place_pending(txn: &mut Txn) -> Result<(), Problem> {
    let state = txn.state.clone();
    let specs = state.wanting.iter().filter_map(|name| state.fleet.workload_spec(name));
    // One policy that cannot run must not hold up the workloads of the others.
    let specs: Vec<_> =
        specs.filter(|spec| txn.app.running(&state, spec.policy.as_deref()).is_ok()).collect();
    if !specs.is_empty() {
        let names = specs.iter().map(|spec| spec.name.as_str());
        let serving = txn.app.serving_stored(&state, names.clone())?;
        txn.pass(&serving, Explain::default(), true, |placer| Ok(placer.place(names)))?;
    }
    Ok(())
}
