//! The inventory.

use std::collections::{BTreeMap, HashSet};

use billet_engine::answer::Removal;
use billet_engine::spec::{AllocationSpec, NodeSpec, SampledAt, Status};
use billet_engine::wording::counted;
use billet_engine::{Change, Quantity};
use billet_formats::Document;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::paging::{Paging, after, page};
use crate::app::App;
use crate::http::{Call, Flag, NoQuery, Reply};
use crate::problem::Problem;
use crate::state::{Event, State};
use crate::writer::{Txn, Urgency};

const READ_ONLY: &[&str] =
    &["revision", "used", "free", "replicas", "standbys", "silent", "warnings"];

const MOST_WARNINGS: usize = 100;

/// A node as declared, and what is on it.
#[derive(Serialize, JsonSchema)]
pub struct Node {
    #[serde(flatten)]
    spec: NodeSpec,
    /// When it was last declared.
    revision: Revision,
    used: BTreeMap<String, Quantity>,
    free: BTreeMap<String, Quantity>,
    replicas: usize,
    /// Replicas that it stands by for.
    standbys: usize,
    /// It is down for missing its heartbeats, and comes back with the next.
    silent: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Nodes {
    revision: Revision,
    nodes: Vec<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    nodes: Vec<NodeSpec>,
}

#[derive(Serialize, JsonSchema)]
pub struct Synced {
    revision: Revision,
    added: usize,
    changed: usize,
    unchanged: usize,
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Removing {
    /// Removes it even if it holds replicas, which then go elsewhere or wait.
    force: Option<Flag>,
}

fn view(state: &State, name: &str) -> Option<Node> {
    let (spec, usage) = (state.fleet.node_spec(name)?, state.fleet.node_usage(name));
    let amounts = |amount: fn(&billet_engine::Usage) -> u128| {
        usage
            .iter()
            .map(|(&resource, it)| {
                (resource.to_owned(), Quantity::from_milli(amount(it)).unwrap_or(Quantity::MAX))
            })
            .collect()
    };
    Some(Node {
        spec: NodeSpec { status: Some(spec.status()), eligible: Some(spec.is_eligible()), ..spec },
        revision: *state.nodes.get(name)?,
        used: amounts(|it| it.used),
        free: amounts(|it| it.capacity.saturating_sub(it.used)),
        replicas: state.fleet.allocations_on(name).count(),
        standbys: state.fleet.standbys_on(name).count(),
        silent: state.silenced.contains_key(name),
        warnings: state.fleet.overbooking([name]).into_iter().collect(),
    })
}

fn reply(state: &State, name: &str, warnings: Vec<String>) -> Result<Reply<Node>, Problem> {
    let mut node = view(state, name).ok_or_else(|| Problem::no_such("node", name))?;
    node.warnings.extend(warnings);
    Reply::tagged(&node, Some(node.revision))
}

pub fn list(app: &App, call: Call<Paging>) -> Result<Reply<Nodes>, Problem> {
    let state = app.published.current();
    let all = state
        .nodes
        .range::<_, str>(after(call.query.after.as_deref()))
        .filter_map(|(name, _)| view(&state, name));
    let (nodes, next) = page(all, call.query.limit, |it| it.spec.name.clone())?;
    Reply::tagged(&Nodes { revision: state.revision, nodes, next }, Some(state.revision))
}

pub fn get(app: &App, call: Call<NoQuery>) -> Result<Reply<Node>, Problem> {
    reply(&app.published.current(), &call.name, Vec::new())
}

/// Status, eligibility, sets and metrics are kept where `spec` leaves them out, so that an inventory
/// sync never undoes a cordon. Returns whether anything but telemetry changed.
pub fn declare(
    txn: &mut Txn,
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
    if let Some(old) = &old {
        new.status = new.status.or(old.status);
        new.eligible = new.eligible.or(old.eligible);
        new.sets = new.sets.or_else(|| old.sets.clone());
        new.status_since = new.status_since.or(if new.status() == old.status() {
            old.status_since
        } else {
            Some(txn.now)
        });
        (new.metrics, new.metrics_at) = (old.metrics.clone(), old.metrics_at.clone());
    }
    // One spelling for each meaning, so that a repeat is seen to change nothing.
    new.status.take_if(|status| *status == Status::Ready);
    new.eligible.take_if(|eligible| *eligible);
    new.sets.take_if(|sets| sets.is_empty());
    let changed = old.as_ref() != Some(&new);

    let now = txn.now;
    let readings = spec.metrics.iter().map(|(metric, &value)| {
        (metric, value, spec.sampled_at(metric).map_or(now, |at| at.min(now)))
    });
    if changed {
        // Here the metrics ride along in the log, so that they are as durable as the node.
        let mut times: BTreeMap<_, _> = new
            .metrics
            .keys()
            .map(|metric| (metric.clone(), new.sampled_at(metric).unwrap_or(now)))
            .collect();
        for (metric, value, at) in readings {
            if times.get(metric).is_none_or(|&known| at >= known) {
                times.insert(metric.clone(), at);
                new.metrics.insert(metric.clone(), value);
            }
        }
        new.metrics_at = (!times.is_empty()).then_some(SampledAt::Each(times));
        // A running replica cannot be handed another device, so one whose device is gone starts over.
        let lost = txn.state.fleet.allocations_on(&spec.name).filter(|it| {
            it.node == spec.name
                && it.devices.iter().any(|(kind, held)| {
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
        warnings.extend((lost > 0).then(|| {
            format!("node {:?} lost {} with its devices", spec.name, counted(lost, "replica"))
        }));
        txn.change(Change::PutNode(Box::new(new))).map_err(|error| about(error.into()))?;
    } else {
        for (metric, value, at) in readings {
            txn.state
                .fleet
                .record(&spec.name, [(metric.as_str(), value)], at)
                .map_err(|error| about(error.into()))?;
        }
    }
    txn.declared_nodes.extend((changed || !spec.metrics.is_empty()).then(|| spec.name.clone()));
    Ok(changed)
}

fn write_one(
    app: &App,
    call: &Call<NoQuery>,
    spec: impl Fn(&State) -> Result<NodeSpec, Problem> + Send + 'static,
) -> Result<Reply<Node>, Problem> {
    let (if_match, name) = (call.if_match(), call.name.clone());
    let written = app.writer.write(Urgency::InTurn, &call.by, move |txn| {
        let spec = spec(&txn.state)?;
        if_match.check(txn.state.nodes.get(name.as_str()).copied())?;
        let mut warnings = Vec::new();
        declare(txn, &spec, &mut warnings)?;
        reply(&txn.state, &name, warnings)
    });
    written.map(|(reply, _)| reply)
}

pub fn put(app: &App, call: Call<NoQuery>) -> Result<Reply<Node>, Problem> {
    let spec: NodeSpec = call.named_body(READ_ONLY)?;
    write_one(app, &call, move |_| Ok(spec.clone()))
}

pub fn patch(app: &App, call: Call<NoQuery>) -> Result<Reply<Node>, Problem> {
    let (name, source) = (call.name.clone(), call.source()?);
    write_one(app, &call, move |state| {
        let current =
            state.fleet.node_spec(&name).ok_or_else(|| Problem::no_such("node", &name))?;
        let current = serde_json::to_string(&NodeSpec {
            metrics: BTreeMap::new(),
            metrics_at: None,
            status_since: None,
            ..current
        })?;
        let patch = Document::parse(&source)?;
        let sets_status = patch.has("status");
        let spec: NodeSpec =
            patch.without(READ_ONLY).merged_over(&current)?.named(&name)?.read()?;
        // Here a missing field was removed by the patch, and is not to be kept.
        Ok(NodeSpec {
            status: sets_status.then(|| spec.status()),
            eligible: Some(spec.is_eligible()),
            sets: Some(spec.sets.clone().unwrap_or_default()),
            ..spec
        })
    })
}

pub fn put_many(app: &App, call: Call<NoQuery>) -> Result<Reply<Synced>, Problem> {
    let (Inventory { nodes }, if_match) = (call.body()?, call.if_match());
    let mut names = HashSet::new();
    if let Some(repeat) = nodes.iter().find(|node| !names.insert(&node.name)) {
        return Err(Problem::bad_request("duplicate name").about("node", &repeat.name));
    }
    let (synced, revision) = app.writer.write(Urgency::InTurn, &call.by, move |txn| {
        if_match.check(Some(txn.state.revision))?;
        let (before, mut written, mut warnings) = (txn.state.fleet.node_count(), 0, Vec::new());
        for node in &nodes {
            written += usize::from(declare(txn, node, &mut warnings)?);
        }
        let added = txn.state.fleet.node_count() - before;
        warnings.truncate(MOST_WARNINGS);
        warnings.extend(txn.state.fleet.overbooking(nodes.iter().map(|node| node.name.as_str())));
        Ok(Synced {
            revision: 0,
            added,
            changed: written - added,
            unchanged: nodes.len() - written,
            warnings,
        })
    })?;
    Reply::json(&Synced { revision, ..synced })
}

pub fn delete(app: &App, call: Call<Removing>) -> Result<Reply<Changed>, Problem> {
    let (if_match, name, Flag(force)) =
        (call.if_match(), call.name, call.query.force.unwrap_or_default());
    let (removed, revision) = app.writer.write(Urgency::InTurn, &call.by, move |txn| {
        let declared =
            txn.state.nodes.get(name.as_str()).ok_or_else(|| Problem::no_such("node", &name))?;
        if_match.check(Some(*declared))?;
        let held = involving(txn, &name).len();
        if held > 0 && !force {
            return Err(Problem::conflict(format!(
                "node {name:?} holds {}, counting standbys; with force, they are placed elsewhere or wait",
                counted(held, "replica")
            )));
        }
remove(txn, &name)
    })?;
    Reply::json(&Changed { revision, removed })
}

/// Whatever it holds.
pub fn remove(txn: &mut Txn, node: &str) -> Result<Vec<Removal>, Problem> {
    let removed = vacate(txn, node)?;
    txn.change(Change::RemoveNode(node.to_owned()))?;
    Ok(removed)
}

fn involving(txn: &Txn, node: &str) -> Vec<AllocationSpec> {
    txn.state.fleet.allocations_on(node).chain(txn.state.fleet.standbys_on(node)).collect()
}

/// Moves end on whichever side lacks the node, and standbys take over.
fn vacate(txn: &mut Txn, node: &str) -> Result<Vec<Removal>, Problem> {
    const REASON: &str = "its node was removed";
    let mut removed = Vec::new();
    for it in involving(txn, node).into_iter().filter(AllocationSpec::is_migrating) {
        let arrives =
            it.node != node && (it.standby.as_deref() != Some(node) || it.migrating_from.is_some());
        removed.extend(txn.end_move(&it, arrives, REASON)?);
    }
    for it in involving(txn, node) {
        let heir = it
            .standby
            .clone()
            .filter(|standby| txn.state.fleet.node_status(standby) != Some(Status::Down));
        if it.node != node {
            txn.change(Change::SetStandby(it.standby_change(None, "its standby was removed")))?;
        } else if heir.is_some() {
            txn.change(Change::FailOver(it.standby_change(heir, REASON)))?;
            removed.push(it.removal(REASON));
        } else {
            removed.extend(txn.release(vec![it], REASON)?);
        }
    }
    Ok(removed)
}
