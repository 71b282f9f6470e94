//! Holds a step to every filter and veto, and makes it.

use super::blockers;
use super::spreads::Spreads;
use crate::decide::decision::Request;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::change::{Change, Move};
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};
use crate::schedule::Pass;

/// Takes each step in turn, and says why if one is refused.
pub(crate) fn recheck(pass: &mut Pass, goal: &Goal, moves: &[PlannedMove]) -> Result<(), String> {
    let spreads = Spreads::to_keep(pass.fleet(), goal);
    for step in moves.chunk_by(|a, b| a.step == b.step) {
        let number = step[0].step;
        let keeps_spreads = spreads.check_step(pass.plain_view(), step);
        take_step(pass, goal.objective, step).map_err(|cause| format!("step {number}: {cause}"))?;
        keeps_spreads
            .map_err(|cause| format!("step {number}: {cause}; may_worsen_spread allows that"))?;
        if !pass.tick() {
            return Err("checking it took too long".to_owned());
        }
    }
    Ok(())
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
        let checked = take_step(pass, objective, step);
        pass.roll_back(&start);
        if let Err(cause) =
            checked.and_then(|()| step.iter().try_for_each(|it| start_tracked(pass, objective, it)))
        {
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

fn start_tracked(
    pass: &mut Pass,
    objective: Objective,
    planned: &PlannedMove,
) -> Result<(), String> {
    let (spec, allocation) = subject(pass, planned)?;
    if !pass.fleet().may_disrupt(&spec) {
        return Err(format!("{} is at its disruption limit", spec.name));
    }
    // The step's earlier moves have not freed their room yet.
    check_nodes(pass, &spec, &allocation, planned)?;
    start(pass, objective, &spec, planned)
}

/// Makes every move of the step and completes it; or, if one is refused, none.
pub(super) fn take_step(
    pass: &mut Pass,
    objective: Objective,
    step: &[PlannedMove],
) -> Result<(), String> {
    let start = pass.checkpoint();
    let made = step.iter().try_for_each(|planned| {
        take_move(pass, objective, planned)
            .map_err(|cause| format!("{}/{}: {cause}", planned.workload, planned.replica))
    });
    let kept = made.and_then(|()| {
        step.iter().try_for_each(|planned| check_aftermath(pass, start.fleet(), planned))
    });
    kept.inspect_err(|_| pass.roll_back(&start))
}

fn subject(pass: &Pass, planned: &PlannedMove) -> Result<(WorkloadSpec, AllocationSpec), String> {
    let it = pass
        .fleet()
        .require_allocation(&planned.workload, planned.replica)
        .map_err(|error| error.to_string())?;
    let spec = pass.fleet().workload_spec(&it.workload).cloned().unwrap_or_default();
    let faults = [
        (it.is_migrating(), "it is migrating"),
        (it.size.is_some(), "it is waiting for room to grow"),
        (
            (&it.node, &it.standby) != (&planned.from, &planned.standby_from),
            "it is no longer where the plan found it",
        ),
        (!spec.is_movable(), "it is pinned or mirrored"),
        (spec.disruption_limit == Some(0), "its disruption limit is 0"),
        (
            it.standby.is_some() != planned.standby_to.is_some(),
            "a move neither adds nor drops a standby",
        ),
        (
            planned.to == it.node && pass.fleet().node_status(&it.node) == Some(Status::Down),
            "its node is down, so a new standby has nothing to copy",
        ),
        (pass.options.unrunnable.contains(&spec.policy), "its policy cannot run"),
    ];
    faults.into_iter().find(|it| it.0).map_or(Ok((spec, it)), |(_, cause)| Err(cause.to_owned()))
}

fn take_move(pass: &mut Pass, objective: Objective, planned: &PlannedMove) -> Result<(), String> {
    let (spec, allocation) = subject(pass, planned)?;
    check_nodes(pass, &spec, &allocation, planned)?;
    start(pass, objective, &spec, planned)?;
    let end = pass
        .fleet()
        .allocation(&spec.name, planned.replica)
        .map(|it| it.move_end(true, &planned.reason));
    end.into_iter()
        .try_for_each(|end| pass.commit(Change::EndMove(end)))
        .map_err(|error| error.to_string())
}

fn start(
    pass: &mut Pass,
    objective: Objective,
    spec: &WorkloadSpec,
    planned: &PlannedMove,
) -> Result<(), String> {
    let PlannedMove { workload, replica, from, to, standby_to: standby, reason, .. } =
        planned.clone();
    let target = pass.fleet().require_node(&to).map_err(|error| error.to_string())?;
    let devices = if to == from {
        Default::default()
    } else {
        pass.fleet().node(target).ledger.pick_devices(spec)
    };
    let placed_by =
        pass.policies.of(spec).id.versioned().filter(|_| objective == Objective::Policy);
    let objective = Some(blockers::history_key(pass, spec, objective));
    pass.commit(Change::Move(Move {
        workload,
        replica,
        from,
        to,
        devices,
        standby,
        objective,
        placed_by,
        reason,
    }))
    .map_err(|error| error.to_string())
}

/// N+1 is left to [`check_aftermath`], since a move may help a node that still fails it.
fn check_nodes(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    it: &AllocationSpec,
    planned: &PlannedMove,
) -> Result<(), String> {
    let id = |name: &str| pass.fleet().require_node(name).map_err(|error| error.to_string());
    let (to, standby) = (id(&planned.to)?, planned.standby_to.as_deref().map(id).transpose()?);
    pass.warn_of_unknown_policy(spec);
    pass.without([it.clone().removal("")], |pass| {
        let primary = (planned.to != it.node).then(|| (to, pass.request(spec)));
        let new_standby = standby.filter(|_| planned.standby_to != it.standby);
        let standby = new_standby
            .map(|node| (node, Request::for_standby(pass.view(spec), pass.workload(spec), to)));
        primary
            .into_iter()
            .chain(standby)
            .try_for_each(|(node, request)| admits(pass, request, node))
    })
}

fn admits(pass: &mut Pass, mut request: Request, node: NodeId) -> Result<(), String> {
    request.filters.drop_preferences();
    request.filters.drop(Code::Failover);
    let refusals = match pass.policies.of(&request.workload).may_bar() {
        false => request.filters.refusals(pass.view(&request.workload), &[node]),
        true => {
            request.filters.confine(NodeSet::of(pass.fleet().node_count(), [node]));
            pass.decide(&request, |decision, runner| match decision.failure {
                Some(_) => Err(decision.why_unplaced()),
                None => Ok(decision.refusals(&[node], runner)),
            })?
        }
    };
    refusals
        .concat()
        .first()
        .map_or(Ok(()), |it| Err(format!("{} is refused: {}", pass.fleet().name(node), it.reason)))
}

fn check_aftermath(
    pass: &Pass,
    before: &crate::fleet::Fleet,
    planned: &PlannedMove,
) -> Result<(), String> {
    for name in [&planned.from, &planned.to].into_iter().chain(&planned.standby_to) {
        let Some((old, new)) =
            before.node_id(name).map(|id| (before.node(id), pass.fleet().node(id)))
        else {
            continue;
        };
        if let Some(fault) = new.ledger.decline_from(&old.ledger) {
            return Err(format!("{name} {fault}"));
        }
        let is_stranded = |it: &&crate::fleet::Resident| {
            it.workload.anchor() == Some(&planned.workload) && !new.hosts(&planned.workload)
        };
        if let Some(dependant) =
            new.residents().iter().filter(|_| *name == planned.from).find(is_stranded)
        {
            return Err(format!(
                "{} would be left on {name} without its anchor",
                dependant.workload.name
            ));
        }
    }
    Ok(())
}

/// The nodes that the filters and vetoes would let a replica run on, and stand by on. Filters
/// with the code `waived` are left out.
pub(super) fn openings(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    it: &AllocationSpec,
    waived: Option<Code>,
) -> [NodeSet; 2] {
    pass.warn_of_unknown_policy(spec);
    let Some(node) = pass.fleet().node_id(&it.node) else {
        return [(); 2].map(|()| NodeSet::none(pass.fleet().node_count()));
    };
    pass.without([it.clone().removal("")], |pass| {
        let standby = Request::for_standby(pass.view(spec), pass.workload(spec), node);
        let [primary, mut standby] = [pass.request(spec), standby].map(|mut request| {
            request.filters.drop(Code::Failover);
            if let Some(code) = waived {
                request.filters.drop(code);
            }
            let open = match pass.policies.of(spec).may_bar() {
                true => pass.decide(&request, |decision, _| decision.feasible.to_vec()),
                false => request.filters.sift(pass.view(spec)).0.to_vec(),
            };
            NodeSet::of(pass.fleet().node_count(), open)
        });
        // Its own node was refused only for being the primary.
        standby.insert(node);
        [primary, standby]
    })
}
