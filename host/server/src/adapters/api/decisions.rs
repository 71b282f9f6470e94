//! Why past placements were made.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::http::StatusCode;
use billet_engine::{Fleet, Timestamp};
use billet_store::Store;
use billet_store::{Decision, DecisionFilter, DecisionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::damage::damage_warning;
use super::paging::page;
use super::search::Search;
use crate::adapters::http::{Call, NoQuery, Reply};
use crate::base::Problem;
use crate::state::Published;
use crate::writer::DecisionRecord;

const PAGE: usize = 1000;
const DEFAULT_PAGE: usize = 100;
/// How many workloads of a class are looked up.
const MEMBERS: usize = 1000;
/// How many decisions one request looks through for those that match a search.
const SEARCHED: usize = 20_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    id: Option<String>,
    node: Option<String>,
    /// A class, such as a pod's controller, stands for the workloads that it now has.
    workload: Option<String>,
    replica: Option<u32>,
    /// Only those whose workload or node has this in its name, in any case.
    search: Option<String>,
    /// Only those whose workload now has these labels, as `kubectl` takes them: `app=web`.
    selector: Option<String>,
    /// Only those whose node now has these labels.
    node_selector: Option<String>,
    policy: Option<String>,
    /// Of the policy.
    version: Option<u32>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// Default 100.
    #[schemars(range(min = 1, max = PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Decisions {
    decisions: Vec<DecisionRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    /// Names the decisions that this page leaves out as damaged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

/// The row's decision, or `None` if it is damaged. A body with another row's id, or with no policy,
/// counts as damaged, since it could not be restored from a backup.
fn decode(row: &Decision) -> Option<DecisionRecord> {
    let decided: DecisionRecord = serde_json::from_str(&row.body).ok()?;
    let placement = &decided.placement;
    let is_own = placement.id.as_deref().and_then(DecisionId::parse) == Some(row.id);
    (is_own && placement.policy.is_some()).then_some(decided)
}

/// The decisions of the rows that are sound. The others' ids are added to `damaged`.
pub(super) fn decode_all(rows: &[Decision], damaged: &mut Vec<DecisionId>) -> Vec<DecisionRecord> {
    let mut sound = Vec::new();
    for row in rows {
        match decode(row) {
            Some(decided) => sound.push(decided),
            None => damaged.push(row.id),
        }
    }
    sound
}

/// The latest `limit` rows that match. The filter's workload may be a class.
fn find(
    store: &dyn Store,
    fleet: &Fleet,
    filter: &DecisionFilter,
    limit: usize,
) -> Result<Vec<Decision>, Problem> {
    let mut rows = store.decisions(filter, limit)?;
    let class = filter.workload.as_deref().filter(|name| fleet.workload_spec(name).is_none());
    for member in class.into_iter().flat_map(|class| fleet.workloads_of_class(class)).take(MEMBERS)
    {
        let filter = DecisionFilter { workload: Some(member.to_owned()), ..filter.clone() };
        rows.extend(store.decisions(&filter, limit)?);
        rows.sort_by_key(|row| Reverse(row.id));
        rows.truncate(limit);
    }
    Ok(rows)
}

/// The filters that the store cannot apply by itself.
struct Sieve {
    replica: Option<u32>,
    names: Search,
    workloads: Search,
    nodes: Search,
}

impl Sieve {
    fn is_empty(&self) -> bool {
        self.replica.is_none()
            && [&self.names, &self.workloads, &self.nodes].into_iter().all(Search::is_empty)
    }

    fn passes(&self, fleet: &Fleet, row: &Decision) -> bool {
        let is_of = |replica| decode(row).is_some_and(|record| record.placement.replica == replica);
        (self.names.finds_name(&row.workload) || self.names.finds_name(&row.node))
            && self.workloads.finds_workload(fleet, &row.workload)
            && self.nodes.finds_node(fleet, &row.node)
            && self.replica.is_none_or(is_of)
    }
}

/// A page of the rows that pass the sieve, and the next page's cursor. The search stops after
/// [`SEARCHED`] rows, so a page may be short and still have a next.
fn sift(
    store: &dyn Store,
    fleet: &Fleet,
    mut filter: DecisionFilter,
    sieve: &Sieve,
    limit: usize,
) -> Result<(Vec<Decision>, Option<String>), Problem> {
    let cursor = |row: &Decision| row.id.to_string();
    if sieve.is_empty() {
        return page(find(store, fleet, &filter, limit + 1)?.into_iter(), Some(limit), cursor);
    }
    let mut found = Vec::new();
    for _ in 0..SEARCHED / PAGE {
        let rows = find(store, fleet, &filter, PAGE)?;
        let is_last = rows.len() < PAGE;
        filter.before = rows.last().map(|row| row.id);
        found.extend(rows.into_iter().filter(|row| sieve.passes(fleet, row)));
        if is_last || found.len() > limit {
            return page(found.into_iter(), Some(limit), cursor);
        }
    }
    Ok((found, filter.before.map(|id| id.to_string())))
}

pub fn list(
    published: Arc<Published>,
    store: Arc<dyn Store>,
    call: Call<Which>,
) -> Result<Reply<Decisions>, Problem> {
    let sieve = Sieve {
        replica: call.query.replica,
        names: Search::new(call.query.search.as_deref(), None)?,
        workloads: Search::new(None, call.query.selector.as_deref())?,
        nodes: Search::new(None, call.query.node_selector.as_deref())?,
    };
    let Which { id, node, workload, policy, version, since, until, limit, after, .. } = call.query;
    let parse = |id: Option<String>| {
        id.map(|id| {
            DecisionId::parse(&id)
                .ok_or_else(|| Problem::bad_request("a decision's id looks like 12-0"))
        })
        .transpose()
    };
    let since_ms = since.map(Timestamp::unix_ms);
    let until_ms = until.map(Timestamp::unix_ms);
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=PAGE).contains(&limit) {
        return Err(Problem::bad_request(format!("limit must be from 1 to {PAGE}")));
    }
    let filter = DecisionFilter {
        id: parse(id)?,
        before: parse(after)?,
        node,
        workload,
        policy,
        version,
        since_ms,
        until_ms,
        after_revision: None,
    };
    let (found, next) = sift(&*store, &published.current().fleet, filter, &sieve, limit)?;
    let mut damaged = Vec::new();
    let decisions = decode_all(&found, &mut damaged);
    let warnings = Vec::from_iter(damage_warning("decision", &damaged));
    Reply::json(&Decisions { decisions, next, warnings })
}

pub fn get(store: Arc<dyn Store>, call: Call<NoQuery>) -> Result<Reply<DecisionRecord>, Problem> {
    let missing = || {
        Problem::not_found(format!(
            "there is no decision {:?}; only the latest are kept",
            call.name
        ))
    };
    let filter = DecisionFilter {
        id: Some(DecisionId::parse(&call.name).ok_or_else(missing)?),
        ..DecisionFilter::default()
    };
    let row = store.decisions(&filter, 1)?.pop().ok_or_else(missing)?;
    let damaged = || {
        let cause = format!("the store's copy of decision {} is damaged", row.id);
        Problem::new(StatusCode::GONE, cause)
    };
    Reply::json(&decode(&row).ok_or_else(damaged)?)
}
