//! Runs a policy's `order` outside a pass: for a trial before activation, and for a plugin's cases.

use crate::base::Timestamp;
use crate::decide::decision::ScorerRunner;
use crate::decide::decision::runner::ORDER_FELL_BACK;
use crate::decide::policy::Policy;
use crate::fleet::{Fleet, Workload};
use crate::model::answer::{FaultReport, Score};

impl Policy {
    /// Has the scorers under `order` score the named workloads, and give reasons for the first
    /// `explained` of them. Returns the scores of those, or the first fault. Unknown names are
    /// passed over.
    pub fn try_order<'a>(
        &self,
        fleet: &Fleet,
        now: Timestamp,
        names: impl IntoIterator<Item = &'a str>,
        explained: usize,
    ) -> Result<Vec<Vec<Score>>, FaultReport> {
        let rows: Vec<&Workload> =
            names.into_iter().filter_map(|name| fleet.workloads().get(name)).collect();
        let mut runner = ScorerRunner::new(self);
        runner.order_points(fleet, now, &rows);
        let scores = runner.order_scores(fleet, now, &rows[..explained.min(rows.len())]);
        let Some(mut fault) = runner.faults.into_iter().next() else {
            return Ok(scores.unwrap_or_default());
        };
        // No workload was put in order, so nothing fell back.
        if let Some(cause) = fault.error.strip_prefix(ORDER_FELL_BACK) {
            fault.error = cause.to_owned();
        }
        Err(fault)
    }
}
