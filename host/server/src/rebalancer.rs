//! Plans moves off the writer's thread, and has the writer start them as room allows.

use std::time::{Duration, Instant};

use billet_engine::answer::Answer;
use billet_engine::plan::{Goal, Plan, PlannedMove};
use billet_engine::{Explain, Fleet};
use billet_store::Revision;

use crate::app::App;
use crate::http::IfMatch;
use crate::limits;
use crate::problem::Problem;
use crate::state::{Event, State};
use crate::writer::{Txn, Urgency, serve_waiters};

const TICK: Duration = Duration::from_millis(100);

/// Rebalancing that nobody has to ask for.
pub struct Continuous {
    pub goal: Goal,
    pub every: Duration,
}

impl App {
    pub fn plan(&self, state: &State, goal: &Goal) -> Result<Plan, Problem> {
        let (serving, mut fleet, started) =
            (self.serving_plan(state)?, state.fleet.clone(), Instant::now());
        let mut go_on = || started.elapsed() < limits::PASS_TIME && !self.is_stopping();
        Ok(serving.placer(&mut fleet, crate::now()).watched(&mut go_on).rebalance(goal))
    }

    /// The fleet as it would be with the moves done, if each step still holds.
    pub fn recheck(
        &self,
        state: &State,
        goal: &Goal,
        moves: &[PlannedMove],
    ) -> Result<Fleet, Problem> {
        let (serving, mut fleet, started) =
            (self.serving_all(state)?.for_query(), state.fleet.clone(), Instant::now());
        let mut go_on = || started.elapsed() < limits::PASS_TIME;
        let rechecked =
            serving.placer(&mut fleet, crate::now()).watched(&mut go_on).recheck_for(goal, moves);
        rechecked.map_err(|cause| {
            Problem::conflict(format!("the plan does not hold now, and nothing was moved: {cause}"))
        })?;
        Ok(fleet)
    }

    /// Rechecks the whole plan, queues it, and starts what can start. Returns how many moves did.
    pub fn apply_plan(
        &self,
        by: &str,
        if_match: IfMatch,
        goal: Goal,
        moves: Vec<PlannedMove>,
    ) -> Result<(usize, Revision), Problem> {
        self.writer.write(Urgency::InTurn, by, move |txn| {
            if_match.check(Some(txn.state.revision))?;
            if txn.state.paused {
                return Err(Problem::conflict("the server is paused; resume it first"));
            }
            if !txn.state.queue.moves.is_empty() {
                return Err(Problem::conflict(
                    "an earlier plan is still under way; wait for it, or cancel it",
                ));
            }
            // A move takes room too, and whatever is pending needs that more.
            serve_waiters(txn, i32::MIN)?;
            txn.app.recheck(&txn.state, &goal, &moves)?;
            if !moves.is_empty() {
                txn.emit(Event::QueueMoves { objective: goal.objective, moves: moves.clone() })?;
            }
            advance(txn)
        })
    }
}

/// Starts the queued steps that can start now, in order. Returns how many moves that is.
pub fn advance(txn: &mut Txn) -> Result<usize, Problem> {
    let queue = txn.state.queue.clone();
    if queue.moves.is_empty() || txn.state.paused {
        return Ok(0);
    }
    let (serving, mut outcome) = (txn.app.serving_all(&txn.state)?, (0, None));
    txn.pass(&serving, Explain::default(), true, |placer| {
        outcome = placer.start_steps(queue.objective, &queue.moves);
        Ok(Answer::default())
    })?;
    let (started, obstacle) = outcome;
    if started > 0 {
        txn.emit(Event::StartMoves(started))?;
    }
    // With nothing under way, nothing will free the room that the next step waits for.
    if let Some(cause) =
        obstacle.filter(|_| txn.state.fleet.migrations().all(|it| it.changed_at().is_none()))
    {
        cancel(txn, &cause)?;
    }
    Ok(started)
}

pub fn cancel(txn: &mut Txn, reason: &str) -> Result<(), Problem> {
    if !txn.state.queue.moves.is_empty() {
        txn.emit(Event::DropMoves { reason: reason.to_owned() })?;
    }
    Ok(())
}

impl Continuous {
    pub fn run(&self, app: &App) {
        let mut last = Instant::now();
        while !app.is_stopping() {
            std::thread::sleep(TICK);
            let state = app.published.current();
            let is_busy =
                !state.queue.moves.is_empty() || state.fleet.migrations().next().is_some();
            if last.elapsed() < self.every
                || !app.is_writer()
                || is_busy
                || state.paused
                || app.heartbeats.is_holding_off()
            {
                continue;
            }
            let applied =
                app.plan(&state, &self.goal).and_then(|plan| match plan.moves.is_empty() {
                    true => Ok(()),
                    false => app
                        .apply_plan("billet", IfMatch::default(), self.goal.clone(), plan.moves)
                        .map(drop),
                });
            if let Err(problem) = applied {
                tracing::warn!(%problem, "this round of rebalancing is skipped");
            }
            last = Instant::now();
        }
    }
}
