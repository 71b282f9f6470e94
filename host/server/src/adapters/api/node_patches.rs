//! Changes some fields of one node, or of all that a selector picks: cordons and drains above all.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::spec::{NodeSpec, Status};
use billet_engine::wording::some_of;
use billet_formats::{Document, Source};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::nodes::{MOST_WARNINGS, Node, READ_ONLY, write_one};
use super::search::Search;
use crate::adapters::http::{Call, MergePatch, NoQuery, Reply};
use crate::base::Problem;
use crate::services::PlacementService;
use crate::services::nodes::declare_node;
use crate::state::State;
use crate::writer::{JobPriority, Writer};

/// A patch that sets nothing but whether the node takes new replicas.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cordon {
    eligible: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selected {
    /// The labels of the nodes to change, as `kubectl` takes them: `rack=r3`.
    #[schemars(length(min = 1))]
    selector: String,
}

#[derive(Serialize, JsonSchema)]
pub struct PatchedNodes {
    revision: Revision,
    /// All that the selector picked.
    nodes: Vec<String>,
    /// How many of those the patch made a difference to.
    changed: usize,
    warnings: Vec<String>,
}

/// A cordon interrupts the writer, since a long pass must not go on filling that node.
fn priority_of(patch: &Source) -> JobPriority {
    match Document::parse(patch).and_then(|patch| patch.read()) {
        Ok(Cordon { eligible: false }) => JobPriority::Rescue,
        _ => JobPriority::Normal,
    }
}

/// The declaration of the node `name` with the patch merged in.
fn patched(state: &State, name: &str, patch: &Source) -> Result<NodeSpec, Problem> {
    let current = state.fleet.node_spec(name).ok_or_else(|| Problem::no_such("node", name))?;
    let current = serde_json::to_string(&NodeSpec {
        metrics: BTreeMap::new(),
        metrics_at: None,
        status_since: None,
        ..current
    })?;
    let patch = Document::parse(patch)?;
    let sets_status = patch.has("status");
    let spec: NodeSpec = patch.without(READ_ONLY).merged_over(&current)?.named(name)?.read()?;
    // Here a missing field was removed by the patch, and is not to be kept.
    Ok(NodeSpec {
        status: sets_status.then(|| spec.status()),
        eligible: Some(spec.is_eligible()),
        sets: Some(spec.sets.clone().unwrap_or_default()),
        ..spec
    })
}

pub fn one(
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, MergePatch>,
) -> Result<Reply<Node>, Problem> {
    let name = call.name.clone();
    let patch = call.source()?;
    let priority = priority_of(&patch);
    write_one(&writer, placement, &call, priority, move |state| patched(state, &name, &patch))
}

/// Patches every node that the selector picks. One commit has them all, so that a drain moves
/// nothing onto a node that is drained next.
pub fn selected(
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    call: Call<Selected, MergePatch>,
) -> Result<Reply<PatchedNodes>, Problem> {
    let selector = call.query.selector.clone();
    let search = Search::new(None, Some(&selector))?;
    // Most likely a script's variable that was not set.
    if search.is_empty() {
        return Err(Problem::bad_request("the selector is empty; name a label, such as rack=r3"));
    }
    let patch = call.source()?;
    let (reply, revision) = call.write(&writer, priority_of(&patch), move |txn| {
        let fleet = &txn.state.fleet;
        let picked = fleet.node_names().filter(|name| search.finds_node(fleet, name));
        let nodes: Vec<String> = picked.map(str::to_owned).collect();
        if nodes.is_empty() {
            return Err(Problem::not_found(format!("no node matches the selector {selector:?}")));
        }
        search.refuse_unknown_keys(fleet)?;
        let mut changed = 0;
        let mut were_down = Vec::new();
        let mut warnings = Vec::new();
        for name in &nodes {
            let spec = patched(&txn.state, name, &patch)?;
            let was_down = txn.state.fleet.node_status(name) == Some(Status::Down);
            if was_down && spec.status == Some(Status::Draining) {
                // Ending the drain later would put a dead node into service.
                warnings.push(format!("node {name:?} is down, and stays so"));
                continue;
            }
            if was_down && spec.status == Some(Status::Ready) {
                were_down.push(name);
            }
            if declare_node(txn, &spec, &mut warnings)? {
                changed += 1;
                warnings.extend(txn.state.fleet.undrainable(name, placement.drains_pods));
            }
        }
        warnings.truncate(MOST_WARNINGS);
        if !were_down.is_empty() {
            let names = some_of(were_down.iter().take(10), were_down.len());
            warnings.push(format!("these were down, and are now ready: {names}"));
        }
        warnings.extend(txn.state.fleet.overbooking(nodes.iter().map(String::as_str)));
        Ok(PatchedNodes { revision: 0, nodes, changed, warnings })
    })?;
    Reply::json(&PatchedNodes { revision, ..reply })
}
