//! Plans moves off the writer's thread, and has the writer start them as room allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::answer::Answer;
use billet_engine::plan::{Goal, Plan, PlannedMove};
use billet_engine::{Explain, ScheduledFleet};
use billet_store::Revision;

use crate::base::{Preconditions, Problem, Shutdown, clock, limits};
use crate::services::{Heartbeats, PlacementService};
use crate::state::{Event, Published, State};
use crate::writer::{JobPriority, Transaction, Writer};

const TICK: Duration = Duration::from_millis(100);

/// Rebalancing that nobody has to ask for.
pub struct Continuous {
    pub goal: Goal,
    pub every: Duration,
}

/// Makes, checks and applies plans of moves.
pub struct Rebalancer {
    pub placement: Arc<PlacementService>,
    pub writer: Arc<Writer>,
    pub shutdown: Arc<Shutdown>,
}

impl Rebalancer {
    /// Works out a plan on a copy of the fleet. It changes nothing.
    pub fn plan(&self, state: &State, goal: &Goal) -> Result<Plan, Problem> {
        let policy_set = self.placement.policy_set_for_plan(state)?;
        let mut fleet = state.fleet.clone();
        let started = Instant::now();
        let mut go_on = || started.elapsed() < limits::PASS_TIME && !self.shutdown.has_begun();
        Ok(policy_set.placer(&mut fleet, clock::now()).watched(&mut go_on).rebalance(goal))
    }

    /// The fleet as it would be with the moves done, if each step still holds.
    pub fn recheck(
        &self,
        state: &State,
        goal: &Goal,
        moves: &[PlannedMove],
    ) -> Result<ScheduledFleet, Problem> {
        recheck(&self.placement, state, goal, moves)
    }

    /// Rechecks the whole plan, queues it, and starts what can start. Returns how many moves did.
    pub fn apply_plan(
        &self,
        by: &str,
        preconditions: Preconditions,
        goal: Goal,
        moves: Vec<PlannedMove>,
    ) -> Result<(usize, Revision), Problem> {
        let placement = self.placement.clone();
        self.writer.write(JobPriority::Normal, by, move |txn| {
            preconditions.check(Some(txn.state.revision))?;
            if txn.state.paused {
                return Err(Problem::conflict("the server is paused; resume it first"));
            }
            if !txn.state.queued_moves.moves.is_empty() {
                return Err(Problem::conflict(
                    "an earlier plan is still under way; wait for it, or cancel it",
                ));
            }
            // A move takes room too, and whatever is pending needs that more.
            placement.serve_waiters(txn, i32::MIN)?;
            recheck(&placement, &txn.state, &goal, &moves)?;
            if !moves.is_empty() {
                txn.emit(Event::QueueMoves { objective: goal.objective, moves: moves.clone() })?;
            }
            start_queued_moves(txn, &placement)
        })
    }
}

fn recheck(
    placement: &PlacementService,
    state: &State,
    goal: &Goal,
    moves: &[PlannedMove],
) -> Result<ScheduledFleet, Problem> {
    let policy_set = placement.policy_set_for_all(state)?.for_query();
    let mut fleet = state.fleet.clone();
    let started = Instant::now();
    let mut go_on = || started.elapsed() < limits::PASS_TIME;
    let rechecked =
        policy_set.placer(&mut fleet, clock::now()).watched(&mut go_on).recheck_for(goal, moves);
    rechecked.map_err(|cause| {
        Problem::conflict(format!("the plan does not hold now, and nothing was moved: {cause}"))
    })?;
    Ok(fleet)
}

/// Starts the queued steps that can start now, in order. Returns how many moves that is.
pub fn start_queued_moves(
    txn: &mut Transaction,
    placement: &PlacementService,
) -> Result<usize, Problem> {
    let queue = txn.state.queued_moves.clone();
    if queue.moves.is_empty() || txn.state.paused {
        return Ok(0);
    }
    let policy_set = placement.policy_set_for_all(&txn.state)?;
    let mut started = 0;
    let mut obstacle = None;
    txn.pass(&policy_set, Explain::default(), true, |placer| {
        (started, obstacle) = placer.start_steps(queue.objective, &queue.moves);
        Ok(Answer::default())
    })?;

    if started > 0 {
        txn.emit(Event::StartMoves(started))?;
    }
    // With nothing under way, nothing will free the room that the next step waits for.
    if let Some(cause) = obstacle
        && txn.state.fleet.migrations().all(|migration| migration.changed_at().is_none())
    {
        cancel(txn, &cause)?;
    }
    Ok(started)
}

/// Drops the queued moves that have not started.
pub fn cancel(txn: &mut Transaction, reason: &str) -> Result<(), Problem> {
    if !txn.state.queued_moves.moves.is_empty() {
        txn.emit(Event::DropMoves { reason: reason.to_owned() })?;
    }
    Ok(())
}

impl Continuous {
    /// Rebalances at every interval until shutdown, unless moves are under way or held back.
    pub(crate) fn run(
        &self,
        rebalancer: &Rebalancer,
        published: &Published,
        heartbeats: &Heartbeats,
    ) {
        let mut last = Instant::now();
        while !rebalancer.shutdown.has_begun() {
            std::thread::sleep(TICK);
            let state = published.current();
            let is_busy =
                !state.queued_moves.moves.is_empty() || state.fleet.migrations().next().is_some();
            if last.elapsed() < self.every
                || !rebalancer.writer.is_active()
                || is_busy
                || state.paused
                || heartbeats.is_holding_off()
            {
                continue;
            }
            if let Err(problem) = self.rebalance_once(rebalancer, &state) {
                tracing::warn!(%problem, "this round of rebalancing is skipped");
            }
            last = Instant::now();
        }
    }

    fn rebalance_once(&self, rebalancer: &Rebalancer, state: &State) -> Result<(), Problem> {
        let plan = rebalancer.plan(state, &self.goal)?;
        if !plan.moves.is_empty() {
            rebalancer.apply_plan(
                "billet",
                Preconditions::default(),
                self.goal.clone(),
                plan.moves,
            )?;
        }
        Ok(())
    }
}
