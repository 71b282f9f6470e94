//! Puts a decision into words, for the rows that somebody will read.

use super::{Decision, ScorerRunner, Scores};
use crate::base::limits;
use crate::base::wording::{clipped, counted};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::{Candidate, Code, Refusal, Rejection, Verdict};
use crate::model::refusal::{Cause, NodeCause, barred_group};

impl Decision<'_> {
    /// One scorer's reasons for `rows`, in the order given.
    fn reasons(&self, scores: &Scores, rows: &[NodeId], runner: &mut ScorerRunner) -> Vec<String> {
        // The runner wants its nodes ascending.
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_unstable_by_key(|&at| rows[at]);
        let nodes: Vec<NodeId> = order.iter().map(|&at| rows[at]).collect();
        let sorted = runner.reasons(scores.scorer_index, self.sources(), &nodes);
        let mut reasons = vec![String::new(); rows.len()];
        for (at, reason) in order.into_iter().zip(sorted) {
            reasons[at] = reason;
        }
        reasons
    }

    /// The points of feasible `rows`: the very products that their totals were summed from.
    pub fn explain(&self, rows: &[NodeId], runner: &mut ScorerRunner) -> Vec<Candidate> {
        if rows.is_empty() {
            return Vec::new();
        }
        let blank = |&row: &NodeId| Candidate {
            node: self.name(row).to_owned(),
            total: self.total(row),
            scores: Vec::with_capacity(self.scores.len()),
        };
        let mut candidates: Vec<Candidate> = rows.iter().map(blank).collect();
        for scores in &self.scores {
            let reasons = self.reasons(scores, rows, runner);
            for ((candidate, &row), reason) in candidates.iter_mut().zip(rows).zip(reasons) {
                candidate.scores.push(scores.scorer.shown(scores.score(row), reason));
            }
        }
        candidates
    }

    /// The group of `nodes` that one scorer barred, with its reason for the first of them.
    pub(super) fn rejection(
        &self,
        scores: &Scores,
        code: Code,
        nodes: &NodeSet,
        runner: &mut ScorerRunner,
    ) -> Option<Rejection> {
        let rank = &self.view.fleet.roster().rank;
        let first = nodes.iter().min_by_key(|node| rank[node.row()])?;
        let example = self.reasons(scores, &[first], runner).concat();
        let reason =
            barred_group(barred_by(scores, code), nodes.count(), self.name(first), &example);
        Some(Rejection::new(self.view.fleet, code, reason, nodes))
    }

    /// For each of `nodes`, everything that stands against it; nothing if it is feasible.
    pub fn refusals(&self, nodes: &[NodeId], runner: &mut ScorerRunner) -> Vec<Vec<Refusal>> {
        let mut refusals = self.request.filters.refusals(self.view, nodes);
        // A filter that gave way still lists the nodes that it would have refused.
        for (&node, list) in nodes.iter().zip(&mut refusals) {
            if self.candidates.contains(node) {
                list.clear();
            }
        }
        for scores in &self.scores {
            let mut barred = Vec::new();
            let mut rows = Vec::new();
            for (at, &node) in nodes.iter().enumerate() {
                if self.candidates.contains(node)
                    && let Some(code) = scores.bars(node)
                {
                    barred.push((at, code));
                    rows.push(node);
                }
            }
            let reasons = self.reasons(scores, &rows, runner);
            for ((at, code), reason) in barred.into_iter().zip(&reasons) {
                let cause = NodeCause::Barred { cause: barred_by(scores, code), reason };
                refusals[at].push(Refusal::new(code, &cause));
            }
        }
        refusals
    }

    /// Every refused node, in name order.
    pub fn verdicts(&self, runner: &mut ScorerRunner) -> Vec<Verdict> {
        let nodes: Vec<NodeId> = (0..self.view.size()).map(NodeId::at).collect();
        let mut verdicts = Vec::new();
        for (&node, refusals) in nodes.iter().zip(self.refusals(&nodes, runner)) {
            if !refusals.is_empty() {
                verdicts.push(Verdict { node: self.name(node).to_owned(), refusals });
            }
        }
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
        let groups = self
            .rejected
            .iter()
            .map(|group| format!("{} ({})", group.reason, counted(group.count, "node")));
        clipped(
            &format!("no node fits: {}", groups.collect::<Vec<_>>().join("; ")),
            limits::REASON_BYTES,
        )
    }

    pub fn skipped_names(&self) -> Vec<String> {
        self.skipped.iter().map(|scorer| scorer.name.clone()).collect()
    }
}

fn barred_by<'a>(scores: &Scores<'a>, code: Code) -> Cause<'a> {
    let scorer = &scores.scorer.name;
    if code == Code::Veto { Cause::Vetoed { scorer } } else { Cause::Unknown { scorer } }
}
