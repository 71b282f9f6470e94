//! Keeps room for replicas that have waited long, so that a stream of small ones cannot starve them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Pass;
use super::queue::lineup::Unit;
use super::queue::wake::starves_at;
use crate::base::quantity::MILLI;
use crate::base::{Timestamp, limits};
use crate::decide::filter::{Claims, need};
use crate::fleet::{Fleet, NodeId, Resident, Workload, charge};
use crate::model::answer::{Code, Unplaced};
use crate::model::change::Change;
use crate::model::condition::Constraint;
use crate::model::spec::{Kind, WorkloadSpec};

/// How good a node is to wait for. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    /// It would not fit beside the replicas that show no sign of ending.
    blocked: bool,
    /// Keeping to one node is what makes the wait end.
    is_new: bool,
    /// Millionths of the scarcest resource.
    shortage: u64,
    /// Its place in name order, which breaks ties.
    rank: u32,
    node: NodeId,
}

/// Makes, changes or ends the reservations of a unit. `lost` is the decision at which it stopped,
/// if it did. Returns whether it starves with no node to wait for, and a change on any other node
/// might give it one.
pub(super) fn reserve(pass: &mut Pass, unit: &Unit, lost: Option<&Unplaced>) -> bool {
    let mut chosen = Vec::new();
    let mut is_hindered = false;
    if lost.is_some_and(lacks_room)
        && let Some(since) = starving_since(pass, unit)
    {
        match choose_room(pass, unit, since) {
            Some(room) => chosen = room,
            None => {
                is_hindered =
                    unit.iter().any(|spec| pass.request(spec).filters.look_at_other_nodes());
            }
        }
    }
    chosen.resize(unit.len(), Vec::new());
    for (spec, nodes) in unit.iter().zip(chosen) {
        if nodes != pass.workload(spec).history.reservation {
            let change = Change::Reserve { workload: spec.name.clone(), nodes, terms: None };
            pass.commit(change).expect("a pass removes no workload");
        }
    }
    is_hindered
}

fn lacks_room(lost: &Unplaced) -> bool {
    let mut codes = lost.rejected.iter().map(|rejection| rejection.code);
    codes.any(|code| matches!(code, Code::Insufficient | Code::Reserved | Code::Failover))
}

/// When the wait began, if any workload of the unit has waited long enough to reserve.
fn starving_since(pass: &Pass, unit: &Unit) -> Option<Timestamp> {
    let starving =
        unit.iter().filter(|spec| starves_at(pass, spec).is_some_and(|at| at <= pass.now()));
    starving.filter_map(|spec| pass.workload(spec).history.waiting_since).min()
}

/// For each workload, a node for each replica that must start at once. None if waiting cannot help.
fn choose_room(pass: &Pass, unit: &Unit, since: Timestamp) -> Option<Vec<Vec<String>>> {
    let fleet = pass.fleet();
    let mut claims = Claims::against(fleet, unit.first()?);
    if claims.holders >= limits::RESERVATIONS as usize {
        return None;
    }
    let mut chosen = Vec::new();
    let mut lacks_any = false;
    for spec in unit {
        let workload = pass.workload(spec);
        let missing = workload.missing().unwrap_or(0);
        let at_once =
            spec.gang().is_some() || (spec.kind == Kind::Lockstep && workload.replicas.is_empty());
        let wanted = if at_once { missing } else { missing.min(1) };
        // An anchor in the same gang has no node yet.
        let has_anchor_in_unit = unit.iter().any(|other| spec.anchor() == Some(&other.name));
        let waived = has_anchor_in_unit.then_some(Code::Colocation);
        let mut filters = pass.request(spec).filters;
        let mut suited = filters.suited(pass.view(spec), waived);

        // A node that has the room for a lone replica refused it for something else.
        let worth_waiting_for = |node, claims: &Claims| {
            let prospect = prospect(fleet, workload, node, claims, since)?;
            (at_once || prospect.shortage > 0).then_some(Reverse(prospect))
        };
        let mut prospects: BinaryHeap<_> =
            suited.iter().filter_map(|node| worth_waiting_for(node, &claims)).collect();
        let mut nodes = Vec::new();
        while nodes.len() < wanted {
            let Reverse(Prospect { node, shortage, .. }) = prospects.pop()?;
            if !suited.contains(node) {
                continue;
            }
            filters.placed(node);
            if filters.couple_nodes() {
                suited = filters.suited(pass.view(spec), waived);
            }
            lacks_any |= shortage > 0;
            claims.add(fleet, node, spec);
            nodes.push(fleet.name(node).to_owned());
            if may_share_a_node(spec) {
                prospects.extend(worth_waiting_for(node, &claims));
            }
        }
        nodes.sort();
        chosen.push(nodes);
    }
    lacks_any.then_some(chosen)
}

/// Whether two of its replicas may run on one node.
fn may_share_a_node(spec: &WorkloadSpec) -> bool {
    !spec.is_one_per_node()
        && !spec.constraints.contains(&Constraint::DistinctHosts(true))
        && !spec.anti_affinity.iter().any(|rule| spec.selects(rule.selector.as_ref(), spec))
}

/// Whether a replica shows no sign of ending, to one that has waited `since` then.
fn lasts(resident: &Resident, since: Timestamp) -> bool {
    let spec = &resident.workload;
    let ends = resident.is_leaving()
        || spec.kind == Kind::Batch
        || spec.ttl.is_some()
        || spec.duration.is_some();
    spec.follows_nodes() || (!ends && resident.placed_at <= Some(since))
}

/// None if the replica would not fit even once all that can leave has left.
fn prospect(
    fleet: &Fleet,
    workload: &Workload,
    id: NodeId,
    claims: &Claims,
    since: Timestamp,
) -> Option<Prospect> {
    let node = fleet.node(id);
    let spec = &workload.spec;
    let mut prospect = Prospect {
        blocked: false,
        is_new: workload.history.reservation.binary_search(&node.spec.name).is_err(),
        shortage: 0,
        rank: fleet.roster().rank[id.row()],
        node: id,
    };
    let never_leaves = |resident: &Resident| {
        let other = &resident.workload;
        let is_own = other.name == spec.name || (spec.gang.is_some() && other.gang == spec.gang);
        other.follows_nodes() || (is_own && lasts(resident, since))
    };
    for resource in spec.resources() {
        let account = node.ledger.account(resource)?;
        let capacity = u128::from(account.capacity.milli());
        let held_by = |counts: &dyn Fn(&Resident) -> bool| -> u128 {
            let residents = node.residents().iter().filter(|resident| counts(resident));
            let requests = residents.map(|resident| resident.workload.request(resource));
            requests.map(|request| u128::from(charge(request, account.has_devices()))).sum()
        };
        let own = need(fleet, id, spec, resource);
        let claimed = claims.on(id, resource);
        let mut needed = u128::from(own) + u128::from(claimed);
        if needed > capacity || needed + held_by(&never_leaves) > capacity {
            return None;
        }
        prospect.blocked |= needed + held_by(&|resident| lasts(resident, since)) > capacity;
        if account.has_devices() && claimed > 0 {
            // As the filter has it, a share spoils a whole device for those ahead.
            needed += u128::from(own.next_multiple_of(MILLI) - own);
        }
        if own > 0 && account.reserve() > 0 {
            // N+1 asks for more than the reserve to stay free.
            needed += account.reserve() + 1;
        }
        let lacking = needed.saturating_sub(account.room().into());
        let shortage = (lacking * 1_000_000).div_ceil(capacity.max(1));
        prospect.shortage = prospect.shortage.max(shortage as u64);
    }
    Some(prospect)
}
