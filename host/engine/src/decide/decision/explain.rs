//! Puts a decision into words, for the rows that somebody will read.

use super::{Decision, ScorerRunner, Scores};
use crate::base::limits;
use crate::base::wording::{clipped, counted};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::{Candidate, Code, Refusal, Rejection, Score, Verdict};

impl Decision<'_> {
    /// One scorer's reasons for `rows`, in the order given.
    fn reasons(&self, ballot: &Scores, rows: &[NodeId], runner: &mut ScorerRunner) -> Vec<String> {
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_unstable_by_key(|&at| rows[at]);
        let nodes: Vec<NodeId> = order.iter().map(|&at| rows[at]).collect();
        let mut reasons = vec![String::new(); rows.len()];
        for (at, reason) in
            order.into_iter().zip(runner.reasons(ballot.seat, self.sources(), &nodes))
        {
            reasons[at] = reason;
        }
        reasons
    }

    /// The points of feasible `rows`: the very products that their totals were summed from.
    pub fn explain(&self, rows: &[NodeId], runner: &mut ScorerRunner) -> Vec<Candidate> {
        let blank = |&row: &NodeId| Candidate {
            node: self.name(row).to_owned(),
            total: self.total(row),
            scores: Vec::with_capacity(self.ballots.len()),
        };
        let mut candidates: Vec<Candidate> = rows.iter().map(blank).collect();
        for ballot in self.ballots.iter().filter(|_| !rows.is_empty()) {
            let (scorer, reasons) = (ballot.scorer, self.reasons(ballot, rows, runner));
            for ((candidate, &row), reason) in candidates.iter_mut().zip(rows).zip(reasons) {
                // Adding 0 turns −0 into 0.
                let (known, counted) =
                    (!ballot.score(row).is_nan(), scorer.counted(ballot.score(row)) + 0.0);
                candidate.scores.push(Score {
                    scorer: scorer.name.clone(),
                    score: known.then_some(counted),
                    counted_as: (!known).then_some(counted),
                    weight: scorer.weight,
                    points: scorer.weight * counted + 0.0,
                    reason,
                });
            }
        }
        candidates
    }

    /// The group of `nodes` that one scorer barred, with its reason for the first of them.
    pub(super) fn rejection(
        &self,
        ballot: &Scores,
        code: Code,
        nodes: &NodeSet,
        runner: &mut ScorerRunner,
    ) -> Option<Rejection> {
        let rank = &self.view.fleet.roster().rank;
        let first = nodes.iter().min_by_key(|node| rank[node.row()])?;
        let (barred, example) =
            (barred_by(ballot, code), self.reasons(ballot, &[first], runner).concat());
        let reason = match nodes.count() {
            1 => format!("{barred}: {example}"),
            _ => format!("{barred} ({}: {example})", self.name(first)),
        };
        Some(Rejection::new(self.view.fleet, code, reason, nodes))
    }

    /// For each of `nodes`, everything that stands against it; nothing if it is feasible.
    pub fn refusals(&self, nodes: &[NodeId], runner: &mut ScorerRunner) -> Vec<Vec<Refusal>> {
        let mut refusals = self.request.filters.refusals(self.view, nodes);
        // A filter that gave way still lists the nodes that it would have refused.
        let passed =
            nodes.iter().zip(&mut refusals).filter(|(node, _)| self.candidates.contains(**node));
        passed.for_each(|(_, list)| list.clear());
        for ballot in &self.ballots {
            let candidates =
                nodes.iter().enumerate().filter(|(_, node)| self.candidates.contains(**node));
            let barred =
                candidates.filter_map(|(at, &node)| Some(((at, ballot.bars(node)?), node)));
            let (barred, rows): (Vec<_>, Vec<_>) = barred.unzip();
            for ((at, code), reason) in barred.into_iter().zip(self.reasons(ballot, &rows, runner))
            {
                refusals[at].push(Refusal {
                    code,
                    reason: format!("{}: {reason}", barred_by(ballot, code)),
                });
            }
        }
        refusals
    }

    /// Every refused node, in name order.
    pub fn verdicts(&self, runner: &mut ScorerRunner) -> Vec<Verdict> {
        let nodes: Vec<NodeId> = (0..self.view.size()).map(NodeId::at).collect();
        let refused =
            nodes.iter().zip(self.refusals(&nodes, runner)).filter(|(_, list)| !list.is_empty());
        let named = refused.map(|(&node, refusals)| Verdict {
            node: self.view.fleet.name(node).to_owned(),
            refusals,
        });
        let mut verdicts: Vec<Verdict> = named.collect();
        verdicts.sort_by(|a, b| a.node.cmp(&b.node));
        verdicts
    }

    /// One sentence on why there is no winner.
    pub fn why_unplaced(&self) -> String {
        if let Some((scorer, fault)) = &self.failure {
            return format!("scorer {:?} faulted: {fault}", scorer.name);
        }
        if self.view.size() == 0 {
            return "the fleet has no nodes".to_owned();
        }
        let groups =
            self.rejected.iter().map(|it| format!("{} ({})", it.reason, counted(it.count, "node")));
        clipped(
            &format!("no node fits: {}", groups.collect::<Vec<_>>().join("; ")),
            limits::REASON_BYTES,
        )
    }

    pub fn skipped_names(&self) -> Vec<String> {
        self.skipped.iter().map(|scorer| scorer.name.clone()).collect()
    }
}

fn barred_by(ballot: &Scores, code: Code) -> String {
    let verb = if code == Code::Veto { "vetoed by" } else { "unknown to" };
    format!("{verb} {}", ballot.scorer.name)
}
