//! Declares and removes nodes, with all that follows for their replicas.

use std::collections::BTreeMap;

use billet_engine::answer::{Placement, Removal};
use billet_engine::spec::{AllocationSpec, NodeSpec, SampledAt, Status};
use billet_engine::wording::counted;
use billet_engine::{Change, Fleet, Reading, Timestamp};

use crate::base::Problem;
use crate::state::Event;
use crate::writer::Transaction;

/// Adds a node or declares it anew. Status, eligibility, sets and metrics are kept where `spec`
/// leaves them out, so that syncing an inventory without them undoes no cordon or drain. Returns
/// whether anything but telemetry changed.
pub fn declare_node(
    txn: &mut Transaction,
    spec: &NodeSpec,
    warnings: &mut Vec<String>,
) -> Result<bool, Problem> {
    let about = |problem: Problem| problem.about("node", &spec.name);
    spec.check().map_err(|cause| about(Problem::bad_request(cause)))?;
    warnings.extend(spec.doubt());
    // A status that comes with `status_since` was read from the server, and confirms nothing.
    let is_confirmed = spec.status == Some(Status::Down) && spec.status_since.is_none();
    if is_confirmed && txn.state.silenced.contains_key(spec.name.as_str()) {
        txn.emit(Event::SetSilent { node: spec.name.clone(), was: None })?;
    }
    let old = txn.state.fleet.node_spec(&spec.name);
    let mut new = merged(spec, old.as_ref(), txn.now, warnings);
    let changed = old.as_ref() != Some(&new);

    if changed {
        // The metrics go into the log with the node, so that they are as durable as it is.
        add_metrics(&mut new, spec, txn.now);
        let lost = replicas_losing_devices(&txn.state.fleet, &new);
        let lost = txn.release(lost, "its device is gone")?.len();
        for taint in old.iter().flat_map(|old| &old.taints) {
            if !new.taints.contains(taint) {
                warnings.push(format!("node {:?} no longer has the taint {taint}", spec.name));
            }
        }
        if lost > 0 {
            let replicas = counted(lost, "replica");
            warnings.push(format!("node {:?} lost {replicas} with its devices", spec.name));
        }
        txn.change(Change::PutNode(Box::new(new))).map_err(|error| about(error.into()))?;
    } else if !spec.metrics.is_empty() {
        let now = txn.now;
        let recorded = txn.state.fleet.record_readings(&spec.name, readings(spec, now), now);
        recorded.map_err(|error| about(error.into()))?;
    }
    if changed || !spec.metrics.is_empty() {
        txn.declared_nodes.push(spec.name.clone());
    }
    Ok(changed)
}

/// The node as `spec` declares it, with what that leaves out taken from `old`. It has only the old
/// metrics, so it equals `old` if nothing but telemetry differs.
fn merged(
    spec: &NodeSpec,
    old: Option<&NodeSpec>,
    now: Timestamp,
    warnings: &mut Vec<String>,
) -> NodeSpec {
    let mut new = NodeSpec { metrics: BTreeMap::new(), metrics_at: None, ..spec.clone() };
    if let Some(since) = spec.status_since
        && since > now
    {
        warnings.push(format!(
            "status_since of {:?} is {since}, which is in the future, so the server's own time is used",
            spec.name
        ));
        // A known time is kept, or each repeat of the declaration would restart the node's timers.
        let has_known_time = old.is_some_and(|old| old.status_since.is_some());
        new.status_since = if has_known_time { None } else { Some(now) };
    }
    if let Some(old) = old {
        new.status = new.status.or(old.status);
        new.eligible = new.eligible.or(old.eligible);
        new.sets = new.sets.or_else(|| old.sets.clone());
        if new.status_since.is_none() {
            let has_same_status = new.status() == old.status();
            new.status_since = if has_same_status { old.status_since } else { Some(now) };
        }
        new.metrics = old.metrics.clone();
        new.metrics_at = old.metrics_at.clone();
    }
    // Defaults are stored as None, so that a repeat that spells one out compares as equal.
    if new.status == Some(Status::Ready) {
        new.status = None;
    }
    if new.eligible == Some(true) {
        new.eligible = None;
    }
    if new.sets.as_ref().is_some_and(|sets| sets.is_empty()) {
        new.sets = None;
    }
    new
}

/// Each metric of `spec` with its reading, which is dated no later than `now`.
fn readings(spec: &NodeSpec, now: Timestamp) -> impl Iterator<Item = (&str, Reading)> {
    spec.metrics.iter().map(move |(metric, &value)| {
        let at = spec.sampled_at(metric).unwrap_or(now).min(now);
        (metric.as_str(), Reading { value, at, window: None })
    })
}

/// Adds the metrics of `declared` to `node`, except where it has a newer reading.
fn add_metrics(node: &mut NodeSpec, declared: &NodeSpec, now: Timestamp) {
    let mut times = BTreeMap::new();
    for metric in node.metrics.keys() {
        times.insert(metric.clone(), node.sampled_at(metric).unwrap_or(now));
    }
    for (metric, reading) in readings(declared, now) {
        if times.get(metric).is_none_or(|&known| reading.replaces(known, now)) {
            times.insert(metric.to_owned(), reading.at);
            node.metrics.insert(metric.to_owned(), reading.value);
        }
    }
    node.metrics_at = if times.is_empty() { None } else { Some(SampledAt::Each(times)) };
}

/// The replicas that hold a device which `node` no longer has. A running replica cannot be handed
/// another device, so these must start over. Mirrored replicas are left out: they run on whatever
/// Billet decides, so they must still count.
fn replicas_losing_devices(fleet: &Fleet, node: &NodeSpec) -> Vec<AllocationSpec> {
    let mut losing = Vec::new();
    for allocation in fleet.allocations_on(&node.name) {
        let is_own =
            fleet.workload_spec(&allocation.workload).is_some_and(|spec| spec.run_by().is_none());
        let holds_missing_device = allocation.devices.iter().any(|(kind, held)| {
            held.iter().any(|index| node.devices.get(kind).is_none_or(|count| index >= count))
        });
        if allocation.node == node.name && is_own && holds_missing_device {
            losing.push(allocation);
        }
    }
    losing
}

/// Removes a node. Each replica on it fails over to its standby, or is released.
pub fn remove_node(txn: &mut Transaction, node: &str) -> Result<Vec<Removal>, Problem> {
    let removed = vacate(txn, node)?;
    txn.change(Change::RemoveNode(node.to_owned()))?;
    Ok(removed)
}

/// The replicas that a node holds or stands by for.
pub fn replicas_involving(txn: &Transaction, node: &str) -> Vec<AllocationSpec> {
    txn.state.fleet.allocations_on(node).chain(txn.state.fleet.standbys_on(node)).collect()
}

/// Moves end on whichever side lacks the node, and standbys take over.
fn vacate(txn: &mut Transaction, node: &str) -> Result<Vec<Removal>, Problem> {
    const REASON: &str = "its node was removed";
    let mut removed = Vec::new();
    for allocation in replicas_involving(txn, node).into_iter().filter(AllocationSpec::is_migrating)
    {
        let arrives = allocation.node != node
            && (allocation.standby.as_deref() != Some(node) || allocation.migrating_from.is_some());
        removed.extend(txn.end_move(&allocation, arrives, REASON)?);
    }
    for allocation in replicas_involving(txn, node) {
        let heir = allocation
            .standby
            .clone()
            .filter(|standby| txn.state.fleet.node_status(standby) != Some(Status::Down));
        if allocation.node != node {
            txn.change(Change::SetStandby(
                allocation.standby_change(None, "its standby was removed"),
            ))?;
        } else if let Some(heir) = heir {
            txn.change(Change::FailOver(allocation.standby_change(Some(heir.clone()), REASON)))?;
            txn.keep_unscored_decision(Placement {
                workload: allocation.workload.clone(),
                replica: allocation.replica.unwrap_or_default(),
                node: heir,
                reason: format!("fails over from {node}: {REASON}"),
                feasible: 1,
                ..Placement::default()
            })?;
            removed.push(allocation.removal(REASON));
        } else {
            removed.extend(txn.release(vec![allocation], REASON)?);
        }
    }
    Ok(removed)
}
