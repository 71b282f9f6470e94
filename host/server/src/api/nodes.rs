//! The inventory.

use std::collections::{BTreeMap, HashSet};

use billet_engine::Quantity;
use billet_engine::spec::NodeSpec;
use billet_engine::wording::counted;
use billet_formats::Document;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::paging::{Paging, after, page};
use crate::app::App;
use crate::http::{Call, Flag, NoQuery, Reply};
use crate::problem::Problem;
use crate::state::State;
use crate::writer::{Urgency, declare_node, involving, remove_node};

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
    let state = app.published.current();
    let doubt = state.fleet.node_spec(&call.name).and_then(|spec| spec.doubt());
    reply(&state, &call.name, Vec::from_iter(doubt))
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
        declare_node(txn, &spec, &mut warnings)?;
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
    let Inventory { nodes } = call.body()?;
    let mut names = HashSet::new();
    if let Some(repeat) = nodes.iter().find(|node| !names.insert(&node.name)) {
        return Err(Problem::bad_request("duplicate name").about("node", &repeat.name));
    }
    let (synced, revision) = app.write_for(&call, Urgency::InTurn, move |txn| {
        let (before, mut written, mut warnings) = (txn.state.fleet.node_count(), 0, Vec::new());
        for node in &nodes {
            written += usize::from(declare_node(txn, node, &mut warnings)?);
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
        remove_node(txn, &name)
    })?;
    Reply::json(&Changed { revision, removed })
}
