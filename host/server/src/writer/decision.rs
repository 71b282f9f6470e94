//! What is stored of a decision.

use std::collections::BTreeMap;

use billet_engine::Timestamp;
use billet_engine::answer::Placement;
use billet_store::{Decision, DecisionId, Revision};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Transaction;
use crate::base::Problem;
use crate::state::RunningPolicy;

/// A committed placement, with all that decided it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Decision")]
pub struct DecisionRecord {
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

impl DecisionRecord {
    pub fn new(placement: &Placement, running: &RunningPolicy, txn: &Transaction) -> Self {
        let placement =
            Placement { policy: Some(running.policy.id.clone()), ..placement.abridged() };
        let readings = |node: &String| running.policy.readings(&txn.state.fleet, node, txn.now);
        let metrics = placement
            .candidates
            .iter()
            .map(|candidate| (candidate.node.clone(), readings(&candidate.node)));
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
