//! Turns one decision into placements, or into the reason why there are none.

use std::sync::Arc;

use super::Pass;
use crate::decide::decision::{Decision, Request, ScorerRunner};
use crate::fleet::{NodeId, NodeSet};
use crate::model::Explain;
use crate::model::answer::{Code, Placement, Rejection, Removal, Unplaced};
use crate::model::spec::AllocationSpec;

/// What came of one decision.
pub(crate) enum Outcome {
    /// The nodes that each get a replica. Their placements lack only a number and devices.
    Won(Vec<(NodeId, Placement)>),
    Lost(Unplaced),
}

/// Decides where the request's next replica goes. If nowhere, it gives up its preferences in turn.
pub(crate) fn choose(pass: &mut Pass, request: &mut Request) -> Outcome {
    let explain = pass.explain;
    loop {
        let outcome =
            pass.decide(request, |decision, runner| Outcome::of(decision, runner, explain));
        let is_refused = matches!(&outcome, Outcome::Lost(lost) if lost.failed_by.is_none());
        if !is_refused || !request.filters.drop_last_preference() {
            return outcome;
        }
    }
}

/// The best node that no move of the replica has lately failed to. If there is none, it is the one
/// whose failure is the oldest. `request` makes a fresh request for each try.
pub(super) fn choose_avoiding_failures(
    pass: &mut Pass,
    allocation: &AllocationSpec,
    request: &dyn Fn(&Pass) -> Request,
) -> Result<(NodeId, Placement), Unplaced> {
    let mut avoided: &[String] = match &allocation.failed_moves {
        Some(failed) => failed.recent_nodes(pass.now()),
        None => &[],
    };
    loop {
        let mut request = request(pass);
        if !avoided.is_empty() {
            let nodes = avoided.iter().filter_map(|name| pass.fleet().node_id(name));
            let nodes = NodeSet::of(pass.fleet().node_count(), nodes);
            request.filters.keep_off(nodes, Code::Ineligible, "a move to it has failed");
        }
        match choose(pass, &mut request) {
            Outcome::Won(mut winners) => return Ok(winners.swap_remove(0)),
            Outcome::Lost(lost) if avoided.is_empty() || lost.failed_by.is_some() => {
                return Err(lost);
            }
            Outcome::Lost(_) => avoided = &avoided[1..],
        }
    }
}

/// Puts a replica on each node that won. The first one's placement lists the `preempted`.
pub(super) fn place_winners(
    pass: &mut Pass,
    request: &mut Request,
    winners: Vec<(NodeId, Placement)>,
    mut preempted: Vec<Removal>,
) {
    for (node, mut placement) in winners {
        let allocation = pass.allocate(request, node, placement.standby.clone());
        placement.replica = allocation.replica.unwrap_or_default();
        placement.devices = allocation.devices;
        placement.preempted = std::mem::take(&mut preempted);
        pass.report_placement(&request.workload, placement);
    }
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
