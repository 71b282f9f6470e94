//! The inventory.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use billet_engine::Quantity;
use billet_engine::spec::NodeSpec;
use billet_engine::wording::counted;
use billet_formats::Document;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::paging::{Paging, after, page};
use crate::adapters::http::{Call, Flag, Json, MergePatch, Named, NoQuery, Reply};
use crate::base::Problem;
use crate::services::PlacementService;
use crate::services::nodes::{declare_node, remove_node, replicas_involving};
use crate::state::{Published, State};
use crate::writer::{JobPriority, Writer};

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
    let spec = state.fleet.node_spec(name)?;
    let usage = state.fleet.node_usage(name);
    let amounts = |amount: fn(&billet_engine::Usage) -> u128| {
        usage
            .iter()
            .map(|(&resource, usage)| {
                (resource.to_owned(), Quantity::from_milli(amount(usage)).unwrap_or(Quantity::MAX))
            })
            .collect()
    };
    Some(Node {
        spec: NodeSpec { status: Some(spec.status()), eligible: Some(spec.is_eligible()), ..spec },
        revision: *state.nodes.get(name)?,
        used: amounts(|usage| usage.used),
        free: amounts(|usage| usage.capacity.saturating_sub(usage.used)),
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

pub fn list(published: Arc<Published>, call: Call<Paging>) -> Result<Reply<Nodes>, Problem> {
    let state = published.current();
    let all = state
        .nodes
        .range::<_, str>(after(call.query.after.as_deref()))
        .filter_map(|(name, _)| view(&state, name));
    let (nodes, next) = page(all, call.query.limit, |node| node.spec.name.clone())?;
    Reply::tagged(&Nodes { revision: state.revision, nodes, next }, Some(state.revision))
}

pub fn get(published: Arc<Published>, call: Call<NoQuery>) -> Result<Reply<Node>, Problem> {
    let state = published.current();
    let doubt = state.fleet.node_spec(&call.name).and_then(|spec| spec.doubt());
    reply(&state, &call.name, Vec::from_iter(doubt))
}

fn write_one<Body>(
    writer: &Writer,
    placement: Arc<PlacementService>,
    call: &Call<NoQuery, Body>,
    priority: JobPriority,
    spec: impl Fn(&State) -> Result<NodeSpec, Problem> + Send + 'static,
) -> Result<Reply<Node>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name.clone();
    let written = writer.write(priority, &call.by, move |txn| {
        let spec = spec(&txn.state)?;
        preconditions.check(txn.state.nodes.get(name.as_str()).copied())?;
        let mut warnings = Vec::new();
        if declare_node(txn, &spec, &mut warnings)? {
            warnings.extend(txn.state.fleet.undrainable(&name, placement.drains_pods));
        }
        reply(&txn.state, &name, warnings)
    });
    written.map(|(reply, _)| reply)
}

pub fn put(
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, Named<NodeSpec>>,
) -> Result<Reply<Node>, Problem> {
    let spec: NodeSpec = call.body(READ_ONLY)?;
    write_one(&writer, placement, &call, JobPriority::Normal, move |_| Ok(spec.clone()))
}

/// A patch that sets nothing but whether the node takes new replicas.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cordon {
    eligible: bool,
}

pub fn patch(
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, MergePatch>,
) -> Result<Reply<Node>, Problem> {
    let name = call.name.clone();
    let source = call.source()?;
    // A long pass must not go on filling a node that is being cordoned.
    let is_cordon = Document::parse(&source).and_then(|patch| patch.read::<Cordon>());
    let is_cordon = is_cordon.is_ok_and(|patch| !patch.eligible);
    let priority = if is_cordon { JobPriority::Rescue } else { JobPriority::Normal };
    write_one(&writer, placement, &call, priority, move |state| {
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

pub fn put_many(
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, Json<Inventory>>,
) -> Result<Reply<Synced>, Problem> {
    let Inventory { nodes } = call.body()?;
    let mut names = HashSet::new();
    if let Some(repeat) = nodes.iter().find(|node| !names.insert(&node.name)) {
        return Err(Problem::bad_request("duplicate name").about("node", &repeat.name));
    }
    let (synced, revision) = call.write(&writer, JobPriority::Normal, move |txn| {
        let before = txn.state.fleet.node_count();
        let mut written = 0;
        let mut warnings = Vec::new();
        for node in &nodes {
            if declare_node(txn, node, &mut warnings)? {
                written += 1;
                warnings.extend(txn.state.fleet.undrainable(&node.name, placement.drains_pods));
            }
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

pub fn delete(writer: Arc<Writer>, call: Call<Removing>) -> Result<Reply<Changed>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name;
    let Flag(force) = call.query.force.unwrap_or_default();
    let (removed, revision) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        let declared =
            txn.state.nodes.get(name.as_str()).ok_or_else(|| Problem::no_such("node", &name))?;
        preconditions.check(Some(*declared))?;
        let held = replicas_involving(txn, &name).len();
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
