//! Prices replicas that are placed, with a scorer that measures and decides nothing.

use crate::base::Timestamp;
use crate::decide::decision::{Request, ScorerRunner};
use crate::decide::input::Sources;
use crate::decide::policy::Policy;
use crate::fleet::{Fleet, NodeSet};
use crate::model::plugin::Fault;

impl Policy {
    /// For each replica of `workload`, what this policy's first scorer gives for its node as that
    /// now is, with the replica on it. NaN is unknown.
    pub fn costs(&self, fleet: &Fleet, workload: &str, now: Timestamp) -> Result<Vec<f64>, Fault> {
        let Some(workload) = fleet.workloads().get(workload) else { return Ok(Vec::new()) };
        let replicas = || workload.replicas.iter().map(|&(_, node)| node);
        let nodes = NodeSet::of(fleet.node_count(), replicas());
        let view = self.view(fleet, now, None);
        let request = Request::new(view, workload).among_members(fleet);
        let lags: Vec<_> = request.spreads.iter().map(|spread| spread.lags(&nodes)).collect();
        let sources = Sources { view, request: &request, lags: &lags, runs: &[] };
        let scores = ScorerRunner::new(self).score(0, sources, &nodes)?;
        Ok(replicas().map(|node| scores.score(node)).collect())
    }
}
