//! The `room` objective: the fewest moves after which a pending workload or gang fits.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::packing_model::PackingModel;
use super::spreads::Spreads;
use super::{Planning, step};
use crate::base::limits;
use crate::base::wording::some_of;
use crate::fleet::{Fleet, Ledger, Levels};
use crate::model::change::{Change, ChangeError};
use crate::model::plan::{Goal, Objective, Pin, Plan, PlannedMove, Room};
use crate::model::spec::{ReservationTerms, WorkloadSpec};
use crate::plan::packing::{BinId, ItemId, Layout, Search};
use crate::schedule::{Pass, fill, migrate, quota};

/// How many places are tried for the unit, the most promising first.
const ATTEMPTS: usize = 32;
/// The effort that one attempt may spend.
const EFFORT: u64 = 20_000_000;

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
    let names = some_of(rivals.iter().take(3), rivals.len());
    (!rivals.is_empty()).then(|| format!("the room is not kept from a higher priority: {names}"))
}

/// Makes the moves, and returns where the unit then fits. A workload that need not start whole gets
/// room for half as many replicas if all will not fit, and so on. The error says why it is refused.
fn find_room(pass: &mut Pass, planning: &mut Planning, unit: &Unit) -> Result<NewNodes, String> {
    let all = missing_replicas(pass.fleet(), unit);
    let (as_it_is, refusal) = trial(pass, unit);
    let Some(refusal) = refusal else { return Ok(as_it_is) };
    let is_whole_only = pass.workload(&unit[0]).starts_all_at_once();
    let mut count = all.len();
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
    (pass.go_on, pass.stopped) = (go_on, was_stopped);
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

/// Some bins that the pending replicas are tried in, and a guess at the moves that would take.
struct Scope {
    bins: Vec<BinId>,
    estimate: usize,
}

/// The places to try, the cheapest last: each domain of a required `within`; each node, for one
/// replica; or else the whole fleet.
fn scopes(
    fleet: &Fleet,
    model: &PackingModel,
    spec: &WorkloadSpec,
    items: &[ItemId],
) -> Vec<Scope> {
    let levels = Levels::of(fleet, spec);
    let all: Vec<BinId> = (0..model.nodes.len()).collect();
    let groups: Vec<Vec<BinId>> = if items.len() == 1 {
        all.into_iter().map(|bin| vec![bin]).collect()
    } else {
        let mut by_domain = BTreeMap::<_, Vec<BinId>>::new();
        for bin in all {
            by_domain
                .entry(fleet.domain(levels.required(), model.nodes[bin]))
                .or_default()
                .push(bin);
        }
        by_domain.into_values().collect()
    };
    let mut go_on = || true;
    let mut search = Search::new(Layout::new(&model.problem), 0, 0, &mut go_on);
    let mut scopes = Vec::new();
    for bins in groups {
        if let Some(estimate) = search.estimate_room(items, &bins) {
            scopes.push((estimate, bins));
        }
    }
    scopes.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    scopes.into_iter().rev().map(|((estimate, _), bins)| Scope { bins, estimate }).collect()
}

/// Makes the fewest moves that it finds for the `pending` replicas of the unit.
fn find_room_for(
    pass: &mut Pass,
    planning: &mut Planning,
    unit: &Unit,
    pending: &[Arc<WorkloadSpec>],
) -> Option<NewNodes> {
    let mut model = PackingModel::new(pass, planning, pending);
    let count = model.problem.items.len();
    let items: Vec<ItemId> = (count - pending.len()..count).collect();
    let mut scopes = scopes(pass.fleet(), &model, &unit[0], &items);
    let mut max_moves = planning.moves_left();
    let start = pass.checkpoint();
    let mut best = None;
    for seed in 0..ATTEMPTS as u64 {
        let Some(mut scope) = scopes.pop().filter(|scope| scope.estimate <= max_moves) else {
            break;
        };
        if !pass.tick() {
            break;
        }
        let mut go_on = || pass.tick();
        let mut search = Search::new(Layout::new(&model.problem), max_moves, seed, &mut go_on);
        search.allow_effort(EFFORT);
        let unsuitable = match search.make_room(&items, &scope.bins) {
            Err(bins) if bins.is_empty() => continue,
            Err(bins) => bins,
            Ok(()) => {
                let target = search.layout;
                let mut attempt = Planning::new(planning.goal, planning.spreads);
                let bins: Vec<BinId> = items.iter().map(|&item| target.bins()[item]).collect();
                keep_room(pass, &node_names(pass.fleet(), &model, pending, &bins));
                let reason = |_: &str, _| format!("makes room for {}", unit[0].name);
                let reached = model.make_moves(pass, &mut attempt, &target, &reason);
                let (nodes, _) = trial(pass, unit);
                let branch = pass.set_aside(&start);
                if replica_count(&nodes) >= pending.len() && attempt.moves.len() <= max_moves {
                    max_moves = attempt.moves.len().saturating_sub(1);
                    best = Some((branch, attempt, nodes));
                    continue;
                }
                model.learn(&reached);
                if reached.refusals.is_empty() { bins } else { Vec::new() }
            }
        };
        // It is tried again with what has been learned, and without the first bin that would not do.
        scope.bins.retain(|bin| unsuitable.first() != Some(bin));
        if !scope.bins.is_empty() {
            scopes.insert(scopes.partition_point(|other| other.estimate > scope.estimate), scope);
        }
    }
    let (branch, attempt, nodes) = best?;
    pass.take_up(&start, branch);
    *planning = attempt;
    Some(nodes)
}

fn node_names(
    fleet: &Fleet,
    model: &PackingModel,
    pending: &[Arc<WorkloadSpec>],
    bins: &[BinId],
) -> NewNodes {
    let mut nodes = NewNodes::new();
    for (spec, &bin) in pending.iter().zip(bins) {
        nodes.entry(spec.name.clone()).or_default().push(fleet.name(model.nodes[bin]).to_owned());
    }
    nodes
}

/// Says what holds each node that would take the unit's first replica if it were empty.
fn pins(pass: &mut Pass, planning: &Planning, unit: &Unit) -> Vec<Pin> {
    if quota::limit_reached(pass, unit).is_some() {
        return Vec::new();
    }
    let pending = missing_replicas(pass.fleet(), unit);
    let model = PackingModel::new(pass, planning, &pending[..1]);
    let newcomer = model.problem.items.len() - 1;
    let layout = Layout::new(&model.problem);
    let mut pins = Vec::new();
    for bin in model.problem.items[newcomer].allowed.ones() {
        let node = pass.fleet().node(model.nodes[bin]);
        let is_large_enough = Ledger::new(&node.spec).is_ok_and(|empty| empty.fits(&pending[0]));
        if !is_large_enough || node.ledger.fits(&pending[0]) {
            continue;
        }
        let mut sizes =
            model.problem.items[newcomer].size.iter().zip(&model.problem.bins[bin].capacity);
        let can_be_cleared = sizes.all(|(size, capacity)| size <= capacity);
        let (replica, cause) = match (&model.pins[bin], layout.hardest_to_move(bin)) {
            (Some(pin), _) if !can_be_cleared => (pin.replica.clone(), pin.cause.as_str()),
            _ if !can_be_cleared => {
                (None, "what serves the node, or is leaving it, takes too much")
            }
            (_, Some((item, true))) => {
                (Some(model.cargo[item].name()), "its rules bar the nodes that have room")
            }
            (_, Some((item, false))) => {
                (Some(model.cargo[item].name()), "no other node has room for it")
            }
            (_, None) => (None, "too few of its replicas can go elsewhere within the limits"),
        };
        pins.push(Pin {
            node: node.spec.name.clone(),
            replica,
            cause: cause.to_owned(),
            immovable: !can_be_cleared,
        });
    }
    pins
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
    if let Some(refusal) = refusal.filter(|_| nodes.is_empty()) {
        return Err(format!("{workload} would not fit after the moves: {refusal}"));
    }
    keep_room(pass, &nodes);
    Ok(())
}

/// For a policy with `make_room`: plans moves for the unit, and starts them if all can start now.
pub(crate) fn start_making_room(pass: &mut Pass, unit: &[Arc<WorkloadSpec>]) {
    let unit = unit.to_vec();
    let pending = missing_replicas(pass.fleet(), &unit);
    let batch: usize = unit.iter().map(|spec| pass.workload(spec).next_batch()).sum();
    if batch == 0 || !could_ever_fit(pass.fleet(), &pending[..batch]) {
        return;
    }
    let goal = Goal {
        objective: Objective::Room,
        max_moves: Some(limits::MOVES_TO_MAKE_ROOM),
        ..Goal::default()
    };
    let spreads = Spreads::to_keep(pass.fleet(), &goal);
    let mut planning = Planning::new(&goal, &spreads);
    let start = pass.checkpoint();
    let attempts = std::mem::take(&mut pass.attempts);
    let found = find_room(pass, &mut planning, &unit);
    pass.roll_back(&start);
    pass.attempts = attempts;
    let Ok(nodes) = found else { return };
    if planning.moves.is_empty() {
        return;
    }
    keep_room(pass, &nodes);
    let mut started = HashSet::new();
    for planned in &planning.moves {
        if !started.insert((&planned.workload, planned.replica)) || !start_move(pass, planned) {
            return pass.roll_back(&start);
        }
    }
}

/// Starts one move as a drain would, so that the answer has its decision.
fn start_move(pass: &mut Pass, planned: &PlannedMove) -> bool {
    let fleet = pass.fleet();
    let (Some(spec), Some(allocation), Some(node)) = (
        fleet.workload_spec(&planned.workload).cloned(),
        fleet.allocation(&planned.workload, planned.replica),
        fleet.node_id(&planned.to),
    ) else {
        return false;
    };
    planned.from != planned.to
        && fleet.may_disrupt(&spec)
        && migrate::move_towards(pass, &spec, &allocation, node, &planned.reason).is_ok()
}
