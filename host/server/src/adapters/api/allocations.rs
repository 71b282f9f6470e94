//! What runs where.

use std::ops::Bound;
use std::sync::Arc;

use billet_engine::spec::AllocationSpec;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paging::page;
use super::search::Search;
use crate::adapters::http::{Call, Reply};
use crate::base::{Problem, limits};
use crate::state::Published;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    node: Option<String>,
    workload: Option<String>,
    /// Only those of workloads with these labels, as `kubectl` takes them: `app=web`.
    selector: Option<String>,
    /// Only those on nodes with these labels.
    node_selector: Option<String>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Allocations {
    /// Follow the events from the first page's revision.
    revision: Revision,
    allocations: Vec<AllocationSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

/// In order of workload and replica.
pub fn list(published: Arc<Published>, call: Call<Which>) -> Result<Reply<Allocations>, Problem> {
    let Which { node, workload, selector, node_selector, limit, after } = call.query;
    let workloads = Search::new(None, selector.as_deref())?;
    let nodes = Search::new(None, node_selector.as_deref())?;
    let state = published.current();
    let cursor = after.as_deref().map(|after| {
        let cursor = after
            .rsplit_once('/')
            .and_then(|(workload, replica)| Some((workload, replica.parse::<u32>().ok()?)));
        cursor.ok_or_else(|| Problem::bad_request("after must be the next of an earlier page"))
    });
    let cursor = cursor.transpose()?;
    let all: Box<dyn Iterator<Item = AllocationSpec>> = match (&node, &workload) {
        (Some(node), _) => {
            let mut all: Vec<_> =
                state.fleet.allocations_on(node).chain(state.fleet.standbys_on(node)).collect();
            all.sort_by(|a, b| (&a.workload, a.replica).cmp(&(&b.workload, b.replica)));
            Box::new(all.into_iter())
        }
        (None, Some(workload)) => Box::new(state.fleet.allocations(workload)),
        (None, None) => {
            let from = (
                cursor.map_or(Bound::Unbounded, |(workload, _)| Bound::Included(workload)),
                Bound::Unbounded,
            );
            Box::new(
                state
                    .workloads
                    .range::<_, str>(from)
                    .flat_map(|(name, _)| state.fleet.allocations(name)),
            )
        }
    };
    let wanted = all.filter(|allocation| {
        workload.as_ref().is_none_or(|name| *name == allocation.workload)
            && workloads.finds_workload(&state.fleet, &allocation.workload)
            && nodes.finds_node(&state.fleet, &allocation.node)
            && cursor.is_none_or(|cursor| {
                (allocation.workload.as_str(), allocation.replica.unwrap_or(0)) > cursor
            })
    });
    let (allocations, next) = page(wanted, limit, |allocation| {
        format!("{}/{}", allocation.workload, allocation.replica.unwrap_or(0))
    })?;
    Reply::json(&Allocations { revision: state.revision, allocations, next })
}
