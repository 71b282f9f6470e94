use std::sync::Arc;

use crate::decide::decision::{Decision, ScorerRunner};
use crate::fleet::NodeId;
use crate::model::Explain;
use crate::model::answer::{Placement, Rejection, Unplaced};

/// What came of one decision.
pub(crate) enum Outcome {
    /// The nodes that each get a replica. Their placements lack only a number and devices.
    Won(Vec<(NodeId, Placement)>),
    Lost(Unplaced),
}

impl Outcome {
    pub fn of(decision: &Decision, runner: &mut ScorerRunner, explain: Explain) -> Self {
        let workload = &decision.request.workload;
        let rejected: Arc<[Rejection]> = decision.rejected.as_slice().into();
        let mut verdicts =
            if explain == Explain::All { decision.verdicts(runner) } else { Vec::new() };
        let feasible = decision.feasible.count();
        if feasible == 0 {
            return Self::Lost(Unplaced {
                workload: workload.name.clone(),
                replica: 0,
                reason: decision.why_unplaced().into(),
                rejected,
                failed_by: decision.failure.as_ref().map(|(scorer, _)| scorer.name.clone()),
                verdicts,
            });
        }
        let mut placement = |row: NodeId, candidates| {
            let placement = Placement {
                workload: workload.name.clone(),
                reason: Placement::NEW.to_owned(),
                node: decision.name(row).to_owned(),
                total: decision.total(row),
                feasible,
                candidates,
                rejected: rejected.clone(),
                skipped: decision.skipped_names(),
                warnings: workload.unmodelled_warnings(),
                verdicts: std::mem::take(&mut verdicts),
                ..Placement::default()
            };
            (row, placement)
        };

        if decision.request.takes_every_node() {
            let mut rows = decision.feasible.to_vec();
            rows.sort_by_cached_key(|&row| decision.name(row));
            let shown = if explain.count() == 0 { &[] } else { rows.as_slice() };
            let mut own = decision.explain(shown, runner).into_iter();
            return Self::Won(
                rows.iter().map(|&row| placement(row, own.next().into_iter().collect())).collect(),
            );
        }
        let best = decision.best(explain.count().max(1));
        let shown = &best[..best.len().min(explain.count())];
        Self::Won(vec![placement(best[0], decision.explain(shown, runner))])
    }
}
