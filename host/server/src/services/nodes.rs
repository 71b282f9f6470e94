//! Declares and removes nodes, with all that follows for their replicas.

use std::collections::BTreeMap;

use billet_engine::answer::Removal;
use billet_engine::spec::{AllocationSpec, NodeSpec, SampledAt, Status};
use billet_engine::wording::counted;
use billet_engine::{Change, Reading};

use crate::base::Problem;
use crate::state::Event;
use crate::writer::Transaction;

/// Adds a node or declares it anew. Status, eligibility, sets and metrics are kept where `spec`
/// leaves them out, so that an inventory sync never undoes a cordon. Returns whether anything but
/// telemetry changed.
pub fn declare_node(
    txn: &mut Transaction,
    spec: &NodeSpec,
    warnings: &mut Vec<String>,
) -> Result<bool, Problem> {
    let about = |problem: Problem| problem.about("node", &spec.name);
    spec.check().map_err(|cause| about(Problem::bad_request(cause)))?;
    warnings.extend(spec.doubt());
    // With its time, the status is one that was read and is only being put back.
    let is_confirmed = spec.status == Some(Status::Down) && spec.status_since.is_none();
    if is_confirmed && txn.state.silenced.contains_key(spec.name.as_str()) {
        txn.emit(Event::SetSilent { node: spec.name.clone(), was: None })?;
    }
    let old = txn.state.fleet.node_spec(&spec.name);
    let mut new = NodeSpec { metrics: BTreeMap::new(), metrics_at: None, ..spec.clone() };
    // Not clamped, or each repeat of the declaration would start the node's timers again.
    if let Some(since) = new.status_since.take_if(|since| *since > txn.now) {
        warnings.push(format!(
            "status_since of {:?} is {since}, which is in the future, so the server's own time is used",
            spec.name
        ));
        if old.as_ref().is_none_or(|old| old.status_since.is_none()) {
            new.status_since = Some(txn.now);
        }
    }
    if let Some(old) = &old {
        new.status = new.status.or(old.status);
        new.eligible = new.eligible.or(old.eligible);
        new.sets = new.sets.or_else(|| old.sets.clone());
        new.status_since = new.status_since.or(if new.status() == old.status() {
            old.status_since
        } else {
            Some(txn.now)
        });
        new.metrics = old.metrics.clone();
        new.metrics_at = old.metrics_at.clone();
    }
    // One spelling for each meaning, so that a repeat is seen to change nothing.
    new.status.take_if(|status| *status == Status::Ready);
    new.eligible.take_if(|eligible| *eligible);
    new.sets.take_if(|sets| sets.is_empty());
    let changed = old.as_ref() != Some(&new);

    let now = txn.now;
    let readings = spec.metrics.iter().map(|(metric, &value)| {
        let at = spec.sampled_at(metric).unwrap_or(now).min(now);
        (metric.as_str(), Reading { value, at, window: None })
    });
    if changed {
        // Here the metrics ride along in the log, so that they are as durable as the node.
        let mut times: BTreeMap<_, _> = new
            .metrics
            .keys()
            .map(|metric| (metric.clone(), new.sampled_at(metric).unwrap_or(now)))
            .collect();
        for (metric, reading) in readings {
            if times.get(metric).is_none_or(|&known| reading.replaces(known, now)) {
                times.insert(metric.to_owned(), reading.at);
                new.metrics.insert(metric.to_owned(), reading.value);
            }
        }
        new.metrics_at = (!times.is_empty()).then_some(SampledAt::Each(times));
        // A running replica cannot be handed another device, so one whose device is gone starts
        // over. A mirrored one runs on whatever Billet thinks, so it must still count.
        let fleet = &txn.state.fleet;
        let lost = fleet.allocations_on(&spec.name).filter(|allocation| {
            allocation.node == spec.name
                && fleet
                    .workload_spec(&allocation.workload)
                    .is_some_and(|spec| spec.source.is_none())
                && allocation.devices.iter().any(|(kind, held)| {
                    held.iter()
                        .any(|index| new.devices.get(kind).is_none_or(|count| index >= count))
                })
        });
        let lost = txn.release(lost.collect(), "its device is gone")?.len();
        let dropped =
            old.iter().flat_map(|old| &old.taints).filter(|taint| !new.taints.contains(taint));
        warnings.extend(
            dropped.map(|taint| format!("node {:?} no longer has the taint {taint}", spec.name)),
        );
        if lost > 0 {
            warnings.push(format!(
                "node {:?} lost {} with its devices",
                spec.name,
                counted(lost, "replica")
            ));
        }
        txn.change(Change::PutNode(Box::new(new))).map_err(|error| about(error.into()))?;
        warnings.extend(txn.state.fleet.undrainable(&spec.name));
    } else if !spec.metrics.is_empty() {
        let recorded = txn.state.fleet.record_readings(&spec.name, readings, now);
        recorded.map_err(|error| about(error.into()))?;
    }
    if changed || !spec.metrics.is_empty() {
        txn.declared_nodes.push(spec.name.clone());
    }
    Ok(changed)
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
        } else if heir.is_some() {
            txn.change(Change::FailOver(allocation.standby_change(heir, REASON)))?;
            removed.push(allocation.removal(REASON));
        } else {
            removed.extend(txn.release(vec![allocation], REASON)?);
        }
    }
    Ok(removed)
}
