//! The `room` objective: the fewest moves after which a pending workload or gang fits.

mod automatic;
mod pins;
mod search;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Planning, step};
use crate::base::limits;
use crate::base::wording::some_of;
use crate::fleet::Fleet;
use crate::model::change::{Change, ChangeError};
use crate::model::plan::{Objective, Plan, PlannedMove, Room};
use crate::model::spec::{ReservationTerms, WorkloadSpec};
use crate::schedule::{Pass, fill, quota};
pub(crate) use automatic::start_making_room;
use pins::pins;
use search::find_room_for;

type Unit = Vec<Arc<WorkloadSpec>>;
/// For each workload, the node of each new replica.
type NewNodes = BTreeMap<String, Vec<String>>;

/// The gang of a pending workload, or else itself. A class stands for one of its workloads.
pub(super) fn unit_named(fleet: &Fleet, name: &str) -> Result<Unit, ChangeError> {
    let workload = fleet.require_workload(fleet.representative(name))?;
    let unit = fleet.workloads().unit(&workload.spec);
    if unit.iter().all(|member| member.missing().unwrap_or(0) == 0) {
        return Err(format!("{name:?} lacks no replica, so it needs no room").into());
    }
    Ok(unit.into_iter().map(|member| member.spec.clone()).collect())
}

/// A workload for each replica that the unit lacks.
fn missing_replicas(fleet: &Fleet, unit: &[Arc<WorkloadSpec>]) -> Unit {
    let copies = |spec: &Arc<WorkloadSpec>| vec![spec.clone(); fleet.missing(&spec.name)];
    unit.iter().flat_map(copies).collect()
}

pub(super) fn make_room(pass: &mut Pass, planning: &mut Planning, plan: &mut Plan) {
    let name = planning.goal.workload.clone().unwrap_or_default();
    let Ok(unit) = unit_named(pass.fleet(), &name) else { return };
    let missing = missing_replicas(pass.fleet(), &unit).len();
    let mut room = Room { workload: name, missing, ..Room::default() };
    match find_room(pass, planning, &unit) {
        Ok(nodes) => {
            keep_room(pass, &nodes);
            room.nodes = nodes;
            plan.warnings.extend(outranked(pass.fleet(), &unit));
        }
        Err(reason) => {
            plan.pinned = pins(pass, planning, &unit);
            room.reason = Some(reason);
        }
    }
    plan.converged = !pass.stopped;
    plan.room = Some(room);
}

/// A warning, if room that is kept for the unit would not be kept from others that wait.
fn outranked(fleet: &Fleet, unit: &Unit) -> Option<String> {
    let priority = unit.iter().map(|spec| spec.priority()).min()?;
    let waiting = fleet.indexes.short.iter().filter_map(|name| fleet.workload_spec(name));
    let is_rival = |other: &&WorkloadSpec| {
        other.priority() > priority && unit.iter().all(|own| own.name != other.name)
    };
    let rivals: Vec<&String> = waiting.filter(is_rival).map(|other| &other.name).collect();
    if rivals.is_empty() {
        return None;
    }
    let names = some_of(rivals.iter().take(3), rivals.len());
    Some(format!("the room is not kept from a higher priority: {names}"))
}

/// Makes the moves, and returns where the unit then fits. A workload that need not start whole gets
/// room for half as many replicas if all will not fit, and so on. The error says why it is refused.
fn find_room(pass: &mut Pass, planning: &mut Planning, unit: &Unit) -> Result<NewNodes, String> {
    let all = missing_replicas(pass.fleet(), unit);
    let (as_it_is, refusal) = trial(pass, unit);
    let Some(refusal) = refusal else { return Ok(as_it_is) };
    let is_whole_only = pass.workload(&unit[0]).starts_all_at_once();
    let most = limits::REPLICAS_TO_MAKE_ROOM;
    if is_whole_only && all.len() > most {
        return Err(format!("{refusal}; room is made for at most {most} replicas at once"));
    }
    let mut count = all.len().min(most);
    while count > replica_count(&as_it_is) && quota::limit_reached(pass, unit).is_none() {
        if could_ever_fit(pass.fleet(), &all[..count])
            && let Some(nodes) = find_room_for(pass, planning, unit, &all[..count])
        {
            return Ok(nodes);
        }
        count = if is_whole_only { 0 } else { count / 2 };
    }
    if as_it_is.is_empty() { Err(refusal) } else { Ok(as_it_is) }
}

fn replica_count(nodes: &NewNodes) -> usize {
    nodes.values().map(Vec::len).sum()
}

/// Whether the fleet has enough free, wherever that is. It spares most hopeless searches.
fn could_ever_fit(fleet: &Fleet, pending: &[Arc<WorkloadSpec>]) -> bool {
    let mut needs = BTreeMap::<&str, u128>::new();
    for (resource, amount) in pending.iter().flat_map(|spec| spec.demands()) {
        *needs.entry(resource).or_default() += u128::from(amount.milli());
    }
    needs.into_iter().all(|(resource, need)| {
        let accounts = fleet.nodes().filter_map(|node| node.ledger.account(resource));
        accounts.map(|account| u128::from(account.free())).sum::<u128>() >= need
    })
}

/// Where the unit would be placed now, with no preemption; and why not all of it would be.
fn trial(pass: &mut Pass, unit: &Unit) -> (NewNodes, Option<String>) {
    let start = pass.checkpoint();
    // The verdict on moves that have been found is worth having even when time is up.
    let go_on = pass.go_on.take();
    let was_stopped = std::mem::take(&mut pass.stopped);
    let setback = pass.without_preemption(|pass| fill::fill_unit(pass, unit));
    pass.go_on = go_on;
    pass.stopped = was_stopped;
    let mut nodes = NewNodes::new();
    for placement in &pass.answer.placements[start.placements..] {
        nodes.entry(placement.workload.clone()).or_default().push(placement.node.clone());
    }
    pass.roll_back(&start);
    (nodes, setback.map(|setback| setback.lost.reason.to_string()))
}

fn keep_room(pass: &mut Pass, nodes: &NewNodes) {
    for (workload, nodes) in nodes.clone() {
        let terms = Some(ReservationTerms { planned: true, ..ReservationTerms::default() });
        pass.commit(Change::Reserve { workload, nodes, terms })
            .expect("a pass removes no workload");
    }
}

/// Reserves the room that `moves` will make for a workload. The moves are not made.
pub(crate) fn keep_room_after(
    pass: &mut Pass,
    workload: &str,
    moves: &[PlannedMove],
) -> Result<(), String> {
    let unit = unit_named(pass.fleet(), workload).map_err(|error| error.to_string())?;
    let start = pass.checkpoint();
    let mut steps = moves.chunk_by(|a, b| a.step == b.step);
    let taken = steps.try_for_each(|step| step::take_step(pass, Objective::Room, step));
    let (nodes, refusal) = trial(pass, &unit);
    pass.roll_back(&start);
    taken?;
    if nodes.is_empty()
        && let Some(refusal) = refusal
    {
        return Err(format!("{workload} would not fit after the moves: {refusal}"));
    }
    keep_room(pass, &nodes);
    Ok(())
}
