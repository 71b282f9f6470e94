//! The inventory.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use billet_engine::Quantity;
use billet_engine::spec::NodeSpec;
use billet_engine::wording::counted;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::paging::page;
use super::search::Search;
use crate::adapters::http::{Call, Flag, Json, Named, NoQuery, Reply};
use crate::base::{Problem, limits};
use crate::services::PlacementService;
use crate::services::nodes::{declare_node, remove_node, replicas_involving};
use crate::state::{Published, State};
use crate::writer::{JobPriority, Writer};

pub(super) const READ_ONLY: &[&str] =
    &["revision", "used", "free", "replicas", "standbys", "silent", "warnings"];

pub(super) const MOST_WARNINGS: usize = 100;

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
    total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// Only those whose name has this in it, in any case.
    search: Option<String>,
    /// Only those with these labels, as `kubectl` takes them: `zone=a,tier!=web`.
    selector: Option<String>,
    /// Adds `total`, which counts the matches on every page.
    total: Option<Flag>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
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

pub fn list(published: Arc<Published>, call: Call<Which>) -> Result<Reply<Nodes>, Problem> {
    let Which { search, selector, total, limit, after: cursor } = call.query;
    let search = Search::new(search.as_deref(), selector.as_deref())?;
    let state = published.current();
    let total = Flag::is_on(total).then(|| search.nodes(&state, None).count());
    let all = search.nodes(&state, cursor.as_deref()).filter_map(|name| view(&state, name));
    let (nodes, next) = page(all, limit, |node| node.spec.name.clone())?;
    Reply::tagged(&Nodes { revision: state.revision, nodes, total, next }, Some(state.revision))
}

pub fn get(published: Arc<Published>, call: Call<NoQuery>) -> Result<Reply<Node>, Problem> {
    let state = published.current();
    let doubt = state.fleet.node_spec(&call.name).and_then(|spec| spec.doubt());
    reply(&state, &call.name, Vec::from_iter(doubt))
}

pub(super) fn write_one<Body>(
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
    let force = Flag::is_on(call.query.force);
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
