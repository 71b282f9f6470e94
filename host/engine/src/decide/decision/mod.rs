//! The one loop: filter, score, combine, pick.

mod explain;
mod ranking;
mod request;
mod runner;
mod sheet;

use ranking::highest;
pub(crate) use ranking::least;
pub(crate) use request::Request;
pub(crate) use runner::ScorerRunner;
pub(crate) use sheet::ScoreCache;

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
    pub ballots: Vec<Scores<'a>>,
    /// The scorers that faulted and were left out.
    pub skipped: Vec<&'a Scorer>,
    /// The scorer whose fault leaves no winner.
    pub failure: Option<(&'a Scorer, Fault)>,
    /// The highest total in each block of nodes.
    peaks: Vec<f64>,
    lags: Vec<Vec<f64>>,
}

/// One scorer's checked scores.
pub(crate) struct Scores<'a> {
    pub scorer_index: usize,
    pub scorer: &'a Scorer,
    /// By node. Only those of candidates mean anything.
    scores: Arc<Vec<f64>>,
    /// Whether any score may be a veto.
    vetoes: bool,
}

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
            ballots: Vec::with_capacity(runner.policy.scorers.len()),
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
        decision.combine();
        decision
    }

    fn sources(&self) -> Sources<'_> {
        Sources { view: self.view, request: self.request, lags: &self.lags, runs: &[] }
    }

    fn score<'policy: 'a>(&mut self, runner: &mut ScorerRunner<'policy>) {
        let (scorers, workload) =
            (runner.policy.scorers.iter().enumerate(), &self.request.workload);
        for (scorer_index, scorer) in scorers.filter(|(_, scorer)| scorer.applies_to(workload)) {
            match runner.score(scorer_index, self.sources(), &self.candidates) {
                Ok(ballot) => self.ballots.push(ballot),
                Err(_) if scorer.on_fault == OnFault::Skip => self.skipped.push(scorer),
                Err(fault) => return self.failure = Some((scorer, fault)),
            }
        }
    }

    /// Takes out the nodes that a scorer vetoed, or could not judge when it had to.
    fn bar(&mut self, runner: &mut ScorerRunner) {
        for at in 0..self.ballots.len() {
            for code in [Code::Veto, Code::Unknown] {
                let Some(mut barred) = self.ballots[at].barring(code) else { continue };
                barred.keep(&self.feasible);
                self.rejected.extend(self.rejection(&self.ballots[at], code, &barred, runner));
                self.feasible.remove(&barred);
            }
        }
    }

    fn combine(&mut self) {
        self.peaks =
            (0..self.feasible.blocks().len()).map(|block| highest(&self.totals(block))).collect();
    }

    /// Of a block of nodes; −∞ for those that are not feasible. Summing them all compiles to SIMD.
    #[inline]
    fn totals(&self, block: usize) -> [f64; BLOCK] {
        let (mut totals, mut refused) = ([0.0; BLOCK], !self.feasible.blocks()[block]);
        if refused == usize::MAX {
            return [BARRED; BLOCK];
        }
        for ballot in &self.ballots {
            let (points, scores) = (ballot.points(), &ballot.scores[block * BLOCK..]);
            totals.iter_mut().zip(scores).for_each(|(total, &score)| *total += points(score));
        }
        while let Some(total) = totals.get_mut(refused.trailing_zeros() as usize) {
            (*total, refused) = (BARRED, refused & (refused - 1));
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
            let rows =
                self.totals(block).into_iter().zip(block * BLOCK..).filter(move |it| it.0 >= bound);
            rows.map(|(total, row)| (total, roster.rank[row], NodeId::at(row)))
        });
        let best = least(contenders, count, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        best.into_iter().map(|it| it.2).collect()
    }

    /// −∞ unless it is feasible.
    pub fn total(&self, node: NodeId) -> f64 {
        let sum = || self.ballots.iter().fold(0.0, |total, it| total + it.points()(it.score(node)));
        if self.feasible.contains(node) { sum() } else { BARRED }
    }

    pub fn name(&self, node: NodeId) -> &'a str {
        self.view.fleet.name(node)
    }
}

impl Scores<'_> {
    pub fn score(&self, node: NodeId) -> f64 {
        self.scores[node.row()]
    }

    /// A veto counts as unknown here, since a weight of 0 would turn it into NaN.
    fn points(&self) -> impl Fn(f64) -> f64 + use<> {
        let (weight, unknown) = (self.scorer.weight, self.scorer.counted(f64::NAN));
        move |score| weight * if score > BARRED { score } else { unknown }
    }

    fn barring(&self, code: Code) -> Option<NodeSet> {
        match code {
            Code::Veto => self.vetoes.then(|| NodeSet::matching(&self.scores, |&it| it == BARRED)),
            _ => self
                .scorer
                .unknown
                .is_none()
                .then(|| NodeSet::matching(&self.scores, |it| it.is_nan())),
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
