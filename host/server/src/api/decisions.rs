//! Why past placements were made.

use std::collections::BTreeMap;

use billet_engine::Timestamp;
use billet_engine::answer::Placement;
use billet_store::{Decision, DecisionFilter, DecisionId, Revision};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paging::page;
use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::policies::Running;
use crate::problem::Problem;
use crate::writer::Txn;

const PAGE: usize = 1000;
const DEFAULT_PAGE: usize = 100;

/// A committed placement, with all that decided it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Decision")]
pub struct Decided {
    revision: Revision,
    at: Timestamp,
    by: String,
    /// The digest of each scorer's component.
    plugins: BTreeMap<String, String>,
    /// For each candidate, the metrics that the scorers read; `null` if missing or stale.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<String, BTreeMap<String, Option<f64>>>,
    #[serde(flatten)]
    pub placement: Placement,
}

impl Decided {
    pub fn new(placement: &Placement, running: &Running, txn: &Txn) -> Self {
        let placement =
            Placement { policy: Some(running.policy.id.clone()), ..placement.abridged() };
        let readings = |node: &String| running.policy.readings(&txn.state.fleet, node, txn.now);
        let metrics = placement.candidates.iter().map(|it| (it.node.clone(), readings(&it.node)));
        Self {
            revision: txn.revision(),
            at: txn.now,
            by: txn.by.to_owned(),
            plugins: running.plugins.clone(),
            metrics: metrics.filter(|(_, readings)| !readings.is_empty()).collect(),
            placement,
        }
    }

    pub fn stored(&self) -> Result<Decision, Problem> {
        let Placement { id, policy, workload, node, .. } = &self.placement;
        let named = id.as_deref().and_then(DecisionId::parse).zip(policy.as_ref());
        let (id, policy) =
            named.ok_or_else(|| Problem::internal("a decision has no id or no policy"))?;
        Ok(Decision {
            id,
            at_ms: self.at.unix_ms(),
            workload: workload.clone(),
            node: node.clone(),
            policy: policy.name.clone(),
            version: policy.version,
            body: serde_json::to_string(self)?,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    id: Option<String>,
    node: Option<String>,
    workload: Option<String>,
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
    decisions: Vec<Decided>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub fn list(app: &App, call: Call<Which>) -> Result<Reply<Decisions>, Problem> {
    let Which { id, node, workload, policy, version, since, until, limit, after } = call.query;
    let parse = |id: Option<String>| {
        id.map(|id| {
            DecisionId::parse(&id)
                .ok_or_else(|| Problem::bad_request("a decision's id looks like 12-0"))
        })
        .transpose()
    };
    let (since_ms, until_ms, limit) = (
        since.map(Timestamp::unix_ms),
        until.map(Timestamp::unix_ms),
        limit.unwrap_or(DEFAULT_PAGE),
    );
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
    let (found, next) =
        page(app.store.decisions(&filter, limit + 1)?.into_iter(), Some(limit), |it| {
            it.id.to_string()
        })?;
    Reply::json(&Decisions {
        decisions: found
            .iter()
            .map(|it| serde_json::from_str(&it.body))
            .collect::<Result<_, _>>()?,
        next,
    })
}

pub fn get(app: &App, call: Call<NoQuery>) -> Result<Reply<Decided>, Problem> {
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
    Reply::json(&serde_json::from_str(
        &app.store.decisions(&filter, 1)?.pop().ok_or_else(missing)?.body,
    )?)
}
