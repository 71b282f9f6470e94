//! Checks a step against every filter and veto, and applies it to the fleet.

use super::spreads::Spreads;
use super::{blockers, domains};
use crate::decide::decision::Request;
use crate::fleet::{Fleet, NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::change::{Change, Move};
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::model::spec::{AllocationSpec, MoveCause, StandIn, Status, WorkloadSpec};
use crate::schedule::{Pass, migrate};

/// Takes each step of a plan in turn, and says why if one is refused.
pub(crate) fn recheck(pass: &mut Pass, goal: &Goal, moves: &[PlannedMove]) -> Result<(), String> {
    let spreads = Spreads::to_keep(pass.fleet(), goal);
    for step in moves.chunk_by(|a, b| a.step == b.step) {
        let number = step[0].step;
        // Spreads are judged on the fleet before the step, but any other refusal is reported first.
        let spread_check = spreads.check_step(pass.plain_view(), step);
        if let Err(cause) = take_step(pass, goal.objective, step) {
            return Err(format!("step {number}: {cause}"));
        }
        if let Err(cause) = spread_check {
            return Err(format!("step {number}: {cause}; may_worsen_spread allows that"));
        }
        if !pass.tick() {
            return Err("checking it took too long".to_owned());
        }
    }
    Ok(())
}

/// Takes the move that a stand-in is for, in its place.
pub(crate) fn recheck_stand_in(pass: &mut Pass, name: &str) -> Result<(), String> {
    let stand_in = pass.fleet().workload_spec(name).and_then(|spec| spec.stand_in.clone());
    let StandIn { workload, from, to, reason, .. } = stand_in.ok_or("it has been called off")?;
    pass.commit(Change::RemoveWorkload(name.to_owned())).map_err(|error| error.to_string())?;
    let planned = PlannedMove { workload, from, to, reason, ..PlannedMove::default() };
    take_move(pass, Objective::Balance, &planned)
}

/// Starts steps in order, as migrations, until one cannot start yet. Returns how many moves it
/// started, and what holds up the next.
pub(crate) fn start_steps(
    pass: &mut Pass,
    objective: Objective,
    moves: &[PlannedMove],
) -> (usize, Option<String>) {
    let mut started = 0;
    for step in moves.chunk_by(|a, b| a.step == b.step) {
        let start = pass.checkpoint();
        if let Err(cause) = start_step(pass, objective, step) {
            pass.roll_back(&start);
            return (started, Some(cause));
        }
        started += step.len();
        if !pass.tick() {
            break;
        }
    }
    (started, None)
}

/// Starts a migration for each move of the step. On an error, the caller must roll back.
fn start_step(pass: &mut Pass, objective: Objective, step: &[PlannedMove]) -> Result<(), String> {
    // A dry run shows that the fleet will be valid once the migrations have ended.
    let start = pass.checkpoint();
    take_step(pass, objective, step)?;
    pass.roll_back(&start);

    for planned in step {
        let (spec, allocation) = movable_replica(pass, planned)?;
        if !pass.fleet().may_disrupt(&spec) {
            return Err(format!("{} is at its disruption limit", spec.name));
        }
        // Unlike in the dry run, the step's earlier moves have not freed their room yet.
        check_new_nodes(pass, &spec, &allocation, planned)?;
        if spec.placed_for.is_some() {
            let PlannedMove { workload, from, to, reason, .. } = planned.clone();
            let stand_in = StandIn { workload, from, to, cause: MoveCause::Plan, reason };
            migrate::start_stand_in(pass, &spec, stand_in);
        } else {
            start_migration(pass, objective, &spec, planned)?;
        }
    }
    Ok(())
}

/// Makes every move of the step and completes it. If one is refused, it makes none.
pub(super) fn take_step(
    pass: &mut Pass,
    objective: Objective,
    step: &[PlannedMove],
) -> Result<(), String> {
    let start = pass.checkpoint();
    let result = take_moves(pass, objective, step, start.fleet())
        .and_then(|()| domains::check_step(start.fleet(), pass.fleet(), step));
    if result.is_err() {
        pass.roll_back(&start);
    }
    result
}

fn take_moves(
    pass: &mut Pass,
    objective: Objective,
    step: &[PlannedMove],
    before: &Fleet,
) -> Result<(), String> {
    for planned in step {
        if let Err(cause) = take_move(pass, objective, planned) {
            return Err(format!("{}/{}: {cause}", planned.workload, planned.replica));
        }
    }
    for planned in step {
        check_after_step(pass.fleet(), before, planned)?;
    }
    Ok(())
}

/// Checks one move, starts it as a migration and ends that at once.
fn take_move(pass: &mut Pass, objective: Objective, planned: &PlannedMove) -> Result<(), String> {
    let (spec, allocation) = movable_replica(pass, planned)?;
    check_new_nodes(pass, &spec, &allocation, planned)?;
    start_migration(pass, objective, &spec, planned)?;
    if let Some(migrating) = pass.fleet().allocation(&spec.name, planned.replica) {
        let end = migrating.move_end(true, &planned.reason);
        pass.commit(Change::EndMove(end)).map_err(|error| error.to_string())?;
    }
    Ok(())
}

/// Looks up the replica that a move names, and refuses it if it cannot make that move now.
fn movable_replica(
    pass: &Pass,
    planned: &PlannedMove,
) -> Result<(WorkloadSpec, AllocationSpec), String> {
    let fleet = pass.fleet();
    let allocation = fleet
        .require_allocation(&planned.workload, planned.replica)
        .map_err(|error| error.to_string())?;
    let spec = fleet.workload_spec(&allocation.workload).cloned().unwrap_or_default();
    let cause = if allocation.is_migrating() || fleet.has_stand_in(&spec) {
        "it is migrating"
    } else if allocation.size.is_some() {
        "it is waiting for room to grow"
    } else if allocation.node != planned.from || allocation.standby != planned.standby_from {
        "it is no longer where the plan found it"
    } else if !pass.may_relocate(&spec) {
        "it is pinned or mirrored"
    } else if spec.disruption_limit == Some(0) {
        "its disruption limit is 0"
    } else if allocation.standby.is_some() != planned.standby_to.is_some() {
        "a move neither adds nor drops a standby"
    } else if planned.to == allocation.node && fleet.node_status(&planned.to) == Some(Status::Down)
    {
        "its node is down, so a new standby has nothing to copy"
    } else if pass.options.unrunnable.contains(&spec.policy) {
        "its policy cannot run"
    } else {
        return Ok((spec, allocation));
    };
    Err(cause.to_owned())
}

fn start_migration(
    pass: &mut Pass,
    objective: Objective,
    spec: &WorkloadSpec,
    planned: &PlannedMove,
) -> Result<(), String> {
    let target = require_node(pass, &planned.to)?;
    let devices = if planned.to == planned.from {
        Default::default()
    } else {
        pass.fleet().node(target).ledger.pick_devices(spec)
    };
    let placed_by = match objective {
        Objective::Policy => pass.policies.of(spec).id.versioned(),
        _ => None,
    };
    let migration = Move {
        workload: planned.workload.clone(),
        replica: planned.replica,
        from: planned.from.clone(),
        to: planned.to.clone(),
        devices,
        standby: planned.standby_to.clone(),
        objective: Some(blockers::history_key(pass, spec, objective)),
        placed_by,
        reason: planned.reason.clone(),
    };
    pass.commit(Change::Move(migration)).map_err(|error| error.to_string())
}

fn require_node(pass: &Pass, name: &str) -> Result<NodeId, String> {
    pass.fleet().require_node(name).map_err(|error| error.to_string())
}

/// Checks the move's new primary and new standby, as if the replica were not placed yet.
fn check_new_nodes(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    planned: &PlannedMove,
) -> Result<(), String> {
    let primary = require_node(pass, &planned.to)?;
    let standby = match &planned.standby_to {
        Some(name) => Some(require_node(pass, name)?),
        None => None,
    };
    pass.warn_of_unknown_policy(spec);
    pass.without([allocation.clone().removal("")], |pass| {
        if planned.to != allocation.node {
            let request = pass.request(spec);
            check_node(pass, request, primary)?;
        }
        if let Some(standby) = standby
            && planned.standby_to != allocation.standby
        {
            let request = Request::for_standby(pass.view(spec), pass.workload(spec), None, primary);
            check_node(pass, request, standby)?;
        }
        Ok(())
    })
}

/// Runs the request's filters and vetoes on one node, and returns the first refusal.
fn check_node(pass: &mut Pass, mut request: Request, node: NodeId) -> Result<(), String> {
    request.filters.drop_last_preference();
    // N+1 is left to `check_after_step`, since a move may help a node that still fails it.
    request.filters.drop(Code::Failover);
    let refusals = if pass.policies.of(&request.workload).may_bar() {
        request.filters.confine(NodeSet::of(pass.fleet().node_count(), [node]));
        pass.decide(&request, |decision, runner| match decision.failure {
            Some(_) => Err(decision.why_unplaced()),
            None => Ok(decision.refusals(&[node], runner)),
        })?
    } else {
        request.filters.refusals(pass.view(&request.workload), &[node])
    };
    match refusals.iter().flatten().next() {
        Some(refusal) => Err(format!("{} is refused: {}", pass.fleet().name(node), refusal.reason)),
        None => Ok(()),
    }
}

/// Refuses a move if its step left one of its nodes more overbooked or further from N+1, or left
/// a dependant behind.
fn check_after_step(after: &Fleet, before: &Fleet, planned: &PlannedMove) -> Result<(), String> {
    for name in [&planned.from, &planned.to].into_iter().chain(&planned.standby_to) {
        let Some(id) = before.node_id(name) else { continue };
        let node = after.node(id);
        if let Some(fault) = node.ledger.decline_from(&before.node(id).ledger) {
            return Err(format!("{name} {fault}"));
        }
        if *name != planned.from {
            continue;
        }
        for resident in node.residents() {
            let spec = &resident.workload;
            if spec.anchor() == Some(&planned.workload) && !node.hosts(&planned.workload) {
                return Err(format!("{} would be left on {name} without its anchor", spec.name));
            }
        }
    }
    Ok(())
}

/// The nodes that the filters and vetoes allow one replica, in each role.
pub(super) struct FeasibleNodes {
    pub primary: NodeSet,
    pub standby: NodeSet,
}

/// Finds where a placed replica could go. The filters with the code `waived` are left out.
pub(super) fn feasible_nodes(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    waived: Option<Code>,
) -> FeasibleNodes {
    pass.warn_of_unknown_policy(spec);
    let Some(node) = pass.fleet().node_id(&allocation.node) else {
        let none = NodeSet::none(pass.fleet().node_count());
        return FeasibleNodes { primary: none.clone(), standby: none };
    };
    pass.without([allocation.clone().removal("")], |pass| {
        let standby_request =
            Request::for_standby(pass.view(spec), pass.workload(spec), None, node);
        let primary_request = pass.request(spec);
        let primary = feasible_for(pass, spec, primary_request, waived);
        let mut standby = feasible_for(pass, spec, standby_request, waived);
        // Its own node was refused only for being the primary.
        standby.insert(node);
        FeasibleNodes { primary, standby }
    })
}

fn feasible_for(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    mut request: Request,
    waived: Option<Code>,
) -> NodeSet {
    request.filters.drop(Code::Failover);
    if let Some(code) = waived {
        request.filters.drop(code);
    }
    if pass.policies.of(spec).may_bar() {
        return pass.decide(&request, |decision, _| decision.feasible.clone());
    }
    let (feasible, _) = request.filters.sift(pass.view(spec));
    feasible
}
