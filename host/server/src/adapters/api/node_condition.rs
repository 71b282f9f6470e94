//! What is amiss with a node. It changes with time alone, so it is kept out of the node's own
//! reply, which has an ETag.

use std::sync::Arc;

use billet_engine::DrainReport;
use schemars::JsonSchema;
use serde::Serialize;

use crate::adapters::http::{Call, NoQuery, Reply};
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::services::PlacementService;
use crate::state::Published;

#[derive(Serialize, JsonSchema)]
pub struct NodeCondition {
    /// The metrics whose readings are too old for the default policy.
    stale_metrics: Vec<String>,
    /// While the node is draining.
    #[serde(skip_serializing_if = "Option::is_none")]
    drain: Option<DrainReport>,
}

pub fn get(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery>,
) -> Result<Reply<NodeCondition>, Problem> {
    let state = published.current();
    let node = call.name.as_str();
    if !state.nodes.contains_key(node) {
        return Err(Problem::no_such("node", node));
    }
    let now = clock::now();
    let ages = state.max_metric_age();
    let mut stale_metrics = Vec::new();
    for (_, metric, _, sampled_at) in state.fleet.readings_of(node) {
        if now.since(sampled_at) > ages.of(metric) {
            stale_metrics.push(metric.to_owned());
        }
    }
    let policy_set = placement.policy_set_for_all(&state)?.for_query();
    let mut fleet = state.fleet.clone();
    let mut limit = TimeLimit::of(limits::REASON_TIME);
    let mut go_on = || limit.go_on();
    let drain = policy_set.placer(&mut fleet, now).watched(&mut go_on).drain_report(node);
    Reply::json(&NodeCondition { stale_metrics, drain })
}
