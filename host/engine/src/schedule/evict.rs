//! Takes off their nodes the replicas that cannot stay: as few, and of as low a priority, as will do.

use super::victims::{NodeSearch, VictimSearch};
use super::{Pass, anti_affinity, scale_down, standby, within};
use crate::base::{Patience, Span};
use crate::decide::filter::misfit;
use crate::fleet::{Ledger, NodeId, Role};
use crate::model::spec::{Status, WorkloadSpec};

/// How long a replica waits for a node that is down, unless its workload says otherwise.
const REPLACE_AFTER: Patience = Patience::After(Span::from_seconds(60));

/// Checks the suspect nodes, and with `timers` those that are down. What has no other way out goes
/// first, so that it may spare the rest.
pub(crate) fn evict_invalid(pass: &mut Pass, mut timers: bool) {
    let may_evict = !pass.options.paused && !pass.options.only_preempts;
    while may_evict && (timers || pass.queue.has_suspects()) {
        let suspects = pass.queue.take_suspects(pass.txn.fleet());
        let down = if timers { pass.fleet().closed_nodes(Status::Down) } else { Vec::new() };
        timers = false;
        for &node in suspects.iter().chain(&down) {
            evict_misfits(pass, node);
        }
        trim_due(pass);
        within::evict_strays(pass, &suspects);
        anti_affinity::enforce_anti_affinity(pass, &suspects);
        for &node in &suspects {
            relieve_overbooked(pass, node);
        }
    }
    trim_due(pass);
}

fn trim_due(pass: &mut Pass) {
    for name in &pass.queue.due().clone() {
        scale_down::trim(pass, name);
    }
}

/// Evicts what the node would refuse even if it were empty, and what has given it up for lost.
fn evict_misfits(pass: &mut Pass, node: NodeId) {
    drop_standbys(pass, node, |pass, spec| {
        misfit(pass.view(spec), spec, node).or_else(|| lost_for(pass, spec, node))
    });
    loop {
        let mut removals = Vec::new();
        for resident in pass.fleet().node(node).residents() {
            let spec = &resident.workload;
            if resident.role == Role::Settled
                && spec.run_by().is_none()
                && let Some(cause) = cause_to_leave(pass, spec, node)
            {
                removals.push(pass.removal(&spec.name, resident.replica, node, &cause));
            }
        }
        if removals.is_empty() {
            return;
        }
        // Their dependants go in the next turn of the loop.
        for removal in removals {
            standby::fail_over_or_remove(pass, removal);
        }
    }
}

fn cause_to_leave(pass: &Pass, spec: &WorkloadSpec, id: NodeId) -> Option<String> {
    if let Some(cause) = misfit(pass.view(spec), spec, id) {
        return Some(cause);
    }
    if !spec.is_movable() {
        return None;
    }
    if let Some(cause) = lost_for(pass, spec, id) {
        return Some(cause);
    }
    let anchor = spec.anchor()?;
    let node = pass.fleet().node(id);
    // Off a draining node it follows its anchor as a drain has it: starting first, within its limit.
    let can_follow =
        node.spec.status() == Status::Draining && pass.fleet().workload_spec(anchor).is_some();
    if node.hosts(anchor) || can_follow {
        return None;
    }
    Some(format!("its anchor {anchor} is not there"))
}

/// How long the node has been down, if that is long enough for the workload to give it up.
pub(crate) fn lost_for(pass: &Pass, spec: &WorkloadSpec, node: NodeId) -> Option<String> {
    let node = &pass.fleet().node(node).spec;
    if node.status() != Status::Down || pass.options.spared.contains(&node.name) {
        return None;
    }
    let Patience::After(wait) = spec.replace_after.unwrap_or(REPLACE_AFTER) else { return None };
    match node.status_since {
        None => Some("down".to_owned()),
        Some(since) if since + wait <= pass.now() => {
            Some(format!("down for {}s", pass.now().since(since).ms() / 1000))
        }
        Some(_) => None,
    }
}

/// Takes from a node, the lowest priority first, each standby that there is a `cause` for.
fn drop_standbys(
    pass: &mut Pass,
    node: NodeId,
    cause: impl Fn(&Pass, &WorkloadSpec) -> Option<String>,
) {
    let mut standbys = pass.fleet().node(node).standbys().to_vec();
    standbys.sort_by_key(|standby| standby.workload.priority());
    for held in standbys {
        if held.workload.is_movable()
            && let Some(cause) = cause(pass, &held.workload)
            && let Some(allocation) = pass.fleet().allocation(&held.workload.name, held.replica)
            && !allocation.is_migrating()
        {
            let reason = format!("it lost its standby on {}: {cause}", pass.fleet().name(node));
            standby::set_standby(pass, &allocation, None, &reason);
        }
    }
}

/// Evicts from an overbooked node until all that could be evicted fits.
fn relieve_overbooked(pass: &mut Pass, id: NodeId) {
    // Standbys go first, since giving one up stops nothing.
    drop_standbys(pass, id, |pass, spec| {
        let resource = standby::overbooked_resource(&pass.fleet().node(id).ledger, spec)?;
        Some(format!("the node no longer has enough {resource}"))
    });
    let fleet = pass.fleet();
    let node = fleet.node(id);
    let overbooked = node.ledger.accounts().iter().filter(|account| account.is_overbooked());
    let short: Vec<&str> = overbooked.map(|account| &*account.resource).collect();
    if short.is_empty() {
        return;
    }
    let all_fit = |ledger: &Ledger, gone: &[u32]| {
        node.residents().iter().zip(gone).all(|(resident, &gone)| {
            gone > 0
                || !resident.gives_way()
                || ledger.shortage(&resident.workload, &resident.devices).is_none()
        })
    };
    let evictions = VictimSearch::new(fleet, false).on(id, |resident, _| resident.gives_way());
    let Some(victims) = NodeSearch::new(node, evictions, &short).fewest(&all_fit) else { return };
    let cause = format!("the node no longer has enough {}", short.join(" and "));
    for removal in victims.removals(fleet, &cause) {
        standby::fail_over_or_remove(pass, removal);
    }
}
