//! Plans moves off the writer's thread, and has the writer start them as room allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::answer::{Answer, Placement};
use billet_engine::plan::{Goal, Plan, PlannedMove};
use billet_engine::spec::{MoveCause, StandIn};
use billet_engine::{Explain, ScheduledFleet};
use billet_store::Revision;

use super::SERVER_ACTOR;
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
    pub fn plan(&self, state: &State, goal: &Goal, time: Duration) -> Result<Plan, Problem> {
        state.fleet.check_goal(goal)?;
        let policy_set = self.placement.policy_set_for_plan(state)?;
        let mut fleet = state.fleet.clone();
        let started = Instant::now();
        let mut go_on = || started.elapsed() < time && !self.shutdown.has_begun();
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
            if let Some(workload) = goal.workload.as_ref().filter(|_| !moves.is_empty()) {
                keep_room(txn, &placement, workload, &moves)?;
            }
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
    rechecked.map_err(outdated)?;
    Ok(fleet)
}

fn outdated(cause: String) -> Problem {
    Problem::conflict(format!("the plan does not hold now, and nothing was moved: {cause}"))
}

/// Reserves for a pending workload the room that the moves will make.
fn keep_room(
    txn: &mut Transaction,
    placement: &PlacementService,
    workload: &str,
    moves: &[PlannedMove],
) -> Result<(), Problem> {
    let policy_set = placement.policy_set_for_all(&txn.state)?.for_query();
    let mut kept = Ok(());
    txn.pass(&policy_set, Explain::default(), false, |placer| {
        kept = placer.keep_room(workload, moves);
        Ok(Answer::default())
    })?;
    kept.map_err(outdated)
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

    for planned in &queue.moves[..started] {
        keep_decision(txn, planned)?;
    }
    if started > 0 {
        txn.emit(Event::StartMoves(started))?;
    }
    // With nothing under way, nothing will free the room that the next step waits for.
    if let Some(cause) = obstacle
        && txn.state.fleet.migrations().all(|migration| migration.changed_at().is_none())
        && txn.state.fleet.stand_ins().next().is_none()
    {
        cancel(txn, &cause)?;
    }
    Ok(started)
}

/// Records why a replica has moved. A pod gets its decision when its replacement is placed.
fn keep_decision(txn: &mut Transaction, planned: &PlannedMove) -> Result<(), Problem> {
    let PlannedMove { workload, replica, from, to, standby_to, reason, .. } = planned.clone();
    if from == to || txn.state.fleet.workload_spec(&workload).is_none_or(|spec| !spec.is_own()) {
        return Ok(());
    }
    txn.keep_unscored_decision(Placement {
        workload,
        replica,
        node: to,
        standby: standby_to,
        reason: format!("moves off {from} by a rebalancing plan: {reason}"),
        migrating_from: Some(from),
        feasible: 1,
        ..Placement::default()
    })
}

/// Drops what is left of the plan, if anything is.
pub fn cancel(txn: &mut Transaction, reason: &str) -> Result<(), Problem> {
    if txn.state.queued_moves.moves.is_empty() && unevicted(&txn.state).is_empty() {
        return Ok(());
    }
    drop_plan(txn, reason)
}

/// Drops the queued moves, and calls off those of pods that have yet to be evicted.
pub fn drop_plan(txn: &mut Transaction, reason: &str) -> Result<(), Problem> {
    for stand_in in unevicted(&txn.state) {
        txn.remove_workload(&stand_in, reason)?;
    }
    Ok(txn.emit(Event::DropMoves { reason: reason.to_owned() })?)
}

/// The names of the plan's stand-ins whose pods still run where they were.
fn unevicted(state: &State) -> Vec<String> {
    let fleet = &state.fleet;
    let stand_ins = fleet.stand_ins().filter(|(_, StandIn { workload, from, cause, .. })| {
        *cause == MoveCause::Plan
            && fleet.workload_spec(workload).is_some_and(|pod| !pod.terminating)
            && fleet.allocation(workload, 0).is_some_and(|held| held.node == *from)
    });
    stand_ins.map(|(spec, _)| spec.name.clone()).collect()
}

/// A plan may move a pod twice. Its second move is then of the pod that has replaced it.
pub fn rename_in_queue(txn: &mut Transaction, renamed: &[(String, String)]) -> Result<(), Problem> {
    for (old, new) in renamed.iter().filter(|(old, new)| old != new) {
        let queue = txn.state.queued_moves.clone();
        if queue.moves.iter().any(|planned| planned.workload == *old) {
            let mut moves = queue.moves.clone();
            for planned in moves.iter_mut().filter(|planned| planned.workload == *old) {
                planned.workload.clone_from(new);
            }
            txn.emit(Event::QueueMoves { objective: queue.objective, moves })?;
        }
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
            let is_busy = !state.queued_moves.moves.is_empty() || state.fleet.has_moves_under_way();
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
        let plan = rebalancer.plan(state, &self.goal, limits::PASS_TIME)?;
        if !plan.moves.is_empty() {
            rebalancer.apply_plan(
                SERVER_ACTOR,
                Preconditions::default(),
                self.goal.clone(),
                plan.moves,
            )?;
        }
        Ok(())
    }
}
