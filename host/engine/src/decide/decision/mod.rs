//! The one loop: filter, score, combine, pick.

mod explain;
mod peaks;
mod ranking;
mod request;
pub(super) mod runner;
mod score_cache;
mod side_by_side;

use ranking::highest;
pub(crate) use ranking::least;
pub(crate) use request::Request;
pub(crate) use runner::ScorerRunner;
pub(crate) use score_cache::ScoreCache;
use score_cache::ScoreColumn;

use std::collections::VecDeque;
use std::sync::Arc;

use crate::decide::input::Sources;
use crate::decide::policy::Scorer;
use crate::decide::view::FleetView;
use crate::fleet::{BLOCK, NodeId, NodeSet};
use crate::model::answer::{Code, Rejection};
use crate::model::plugin::Fault;
use crate::model::policy::OnFault;

/// Every node, weighed for one replica.
pub(crate) struct Decision<'a> {
    pub view: FleetView<'a>,
    pub request: &'a Request,
    /// The nodes that passed the filters; and those of them that no scorer barred.
    pub candidates: NodeSet,
    pub feasible: NodeSet,
    pub rejected: Vec<Rejection>,
    /// The scorers that answered, in policy order.
    pub scores: Vec<Scores<'a>>,
    /// The scorers that faulted and were left out.
    pub skipped: Vec<&'a Scorer>,
    /// The scorer whose fault leaves no winner.
    pub failure: Option<(&'a Scorer, Fault)>,
    /// The highest total in each block of nodes.
    peaks: Vec<f64>,
    /// For each `spread` rule, the lag of each group.
    lags: Vec<Vec<f64>>,
}

/// One scorer's checked scores.
pub(crate) struct Scores<'a> {
    /// The scorer's place in its policy.
    pub scorer_index: usize,
    pub scorer: &'a Scorer,
    /// Only the scores of candidates mean anything.
    column: Arc<ScoreColumn>,
    /// Whether any score may be a veto.
    vetoes: bool,
}

/// A node that may be among the best.
#[derive(Clone, Copy)]
struct Contender {
    total: f64,
    /// Its place in order of name.
    rank: u32,
    node: NodeId,
}

/// The score of a veto, and the total of a node that is not feasible.
const BARRED: f64 = f64::NEG_INFINITY;

impl<'a> Decision<'a> {
    pub fn make<'policy: 'a>(
        view: FleetView<'a>,
        request: &'a Request,
        runner: &mut ScorerRunner<'policy>,
    ) -> Self {
        let (candidates, rejected) = request.filters.sift(view);
        let mut decision = Self {
            view,
            request,
            lags: request.spreads.iter().map(|spread| spread.lags(&candidates)).collect(),
            feasible: candidates.clone(),
            candidates,
            rejected,
            scores: Vec::with_capacity(runner.policy.scorers.len()),
            skipped: Vec::new(),
            failure: None,
            peaks: Vec::new(),
        };
        if !decision.candidates.is_empty() {
            decision.score(runner);
        }
        match decision.failure {
            None => decision.bar(runner),
            Some(_) => decision.feasible.clear(),
        }
        decision.combine(runner.cache);
        decision
    }

    fn sources(&self) -> Sources<'_> {
        Sources { view: self.view, request: self.request, lags: &self.lags, runs: &[] }
    }

    fn score<'policy: 'a>(&mut self, runner: &mut ScorerRunner<'policy>) {
        // Once the scorers have run side by side, these are the results that are yet to be read.
        let mut finished = VecDeque::new();
        for (scorer_index, scorer) in runner.policy.scorers.iter().enumerate() {
            if !scorer.applies_to(&self.request.workload) {
                continue;
            }
            let sources = self.sources();
            let nodes = &self.candidates;
            let result = if let Some(next) = finished.pop_front() {
                runner.accept(next)
            } else {
                let cached = runner.take_cached(scorer_index, sources);
                if side_by_side::is_worthwhile(nodes, &cached.known) {
                    runner.cache.put_back(scorer_index, cached);
                    finished = side_by_side::score(runner, scorer_index, sources, nodes);
                    runner.accept(finished.pop_front().expect("this scorer applies"))
                } else {
                    runner.complete(scorer_index, sources, nodes, cached)
                }
            };
            match result {
                Ok(scores) => self.scores.push(scores),
                Err(_) if scorer.on_fault == OnFault::Skip => self.skipped.push(scorer),
                Err(fault) => {
                    self.failure = Some((scorer, fault));
                    return;
                }
            }
        }
    }

    /// Takes out the nodes that a scorer vetoed, or could not judge when it had to.
    fn bar(&mut self, runner: &mut ScorerRunner) {
        for at in 0..self.scores.len() {
            for code in [Code::Veto, Code::Unknown] {
                let Some(mut barred) = self.scores[at].barring(code) else { continue };
                barred.keep(&self.feasible);
                self.rejected.extend(self.rejection(&self.scores[at], code, &barred, runner));
                self.feasible.remove(&barred);
            }
        }
    }

    fn combine(&mut self, cache: &ScoreCache) {
        let peak_of = |block| highest(&self.totals(block));
        // A decision with no feasible node would only wipe out what is kept.
        self.peaks = match cache.peaks().filter(|_| !self.feasible.is_empty()) {
            Some(kept) => kept.of(&self.scores, &self.feasible, peak_of),
            None => (0..self.feasible.blocks().len()).map(peak_of).collect(),
        };
    }

    /// The totals of a block of nodes; −∞ for those that are not feasible. Summing them all,
    /// feasible or not, compiles to SIMD.
    #[inline]
    fn totals(&self, block: usize) -> [f64; BLOCK] {
        let mut refused = !self.feasible.blocks()[block];
        if refused == usize::MAX {
            return [BARRED; BLOCK];
        }
        let mut totals = [0.0; BLOCK];
        for scores in &self.scores {
            let points = scores.points();
            for (total, &score) in totals.iter_mut().zip(&scores.column.by_node[block * BLOCK..]) {
                *total += points(score);
            }
        }
        while let Some(total) = totals.get_mut(refused.trailing_zeros() as usize) {
            *total = BARRED;
            refused &= refused - 1;
        }
        totals
    }

    /// The `count` best nodes: the highest total first, and of equals the lowest name.
    pub fn best(&self, count: usize) -> Vec<NodeId> {
        // With that many blocks reaching a total, no node below it is among the best.
        let bound = match count {
            1 => highest(&self.peaks),
            _ if count > self.peaks.len() => BARRED,
            _ => least(self.peaks.iter().copied(), count, |a, b| b.total_cmp(a))
                .pop()
                .unwrap_or(BARRED),
        }
        .max(f64::MIN);
        let roster = self.view.fleet.roster();
        // Where rows are in order of name, the first block to reach the top has the winner.
        let enough = if count == 1 && roster.is_in_order { 1 } else { usize::MAX };
        let blocks = (0..self.peaks.len()).filter(|&block| self.peaks[block] >= bound);
        let contenders = blocks.take(enough).flat_map(|block| {
            let rows = self.totals(block).into_iter().zip(block * BLOCK..);
            let reaching = rows.filter(move |&(total, _)| total >= bound);
            reaching.map(|(total, row)| Contender {
                total,
                rank: roster.rank[row],
                node: NodeId::at(row),
            })
        });
        let best =
            least(contenders, count, |a, b| b.total.total_cmp(&a.total).then(a.rank.cmp(&b.rank)));
        best.into_iter().map(|contender| contender.node).collect()
    }

    /// −∞ unless it is feasible.
    pub fn total(&self, node: NodeId) -> f64 {
        if !self.feasible.contains(node) {
            return BARRED;
        }
        let mut total = 0.0;
        for scores in &self.scores {
            total += scores.points()(scores.score(node));
        }
        total
    }

    pub fn name(&self, node: NodeId) -> &'a str {
        self.view.fleet.name(node)
    }
}

impl Scores<'_> {
    pub fn score(&self, node: NodeId) -> f64 {
        self.column.by_node[node.row()]
    }

    /// A veto counts as unknown here, since a weight of 0 would turn it into NaN.
    fn points(&self) -> impl Fn(f64) -> f64 + use<> {
        let weight = self.scorer.weight;
        let unknown = self.scorer.counted(f64::NAN);
        move |score| weight * if score > BARRED { score } else { unknown }
    }

    /// The nodes that it bars by a veto or by an unknown score, if it can bar any that way.
    fn barring(&self, code: Code) -> Option<NodeSet> {
        match code {
            Code::Veto if self.vetoes => {
                Some(NodeSet::matching(&self.column.by_node, |&score| score == BARRED))
            }
            Code::Unknown if self.scorer.unknown.is_none() => {
                Some(NodeSet::matching(&self.column.by_node, |score| score.is_nan()))
            }
            _ => None,
        }
    }

    pub fn bars(&self, node: NodeId) -> Option<Code> {
        match self.score(node) {
            BARRED => Some(Code::Veto),
            score if score.is_nan() && self.scorer.unknown.is_none() => Some(Code::Unknown),
            _ => None,
        }
    }
}
