//! The one loop: filter, score, combine, pick.

mod explain;
mod panel;
mod ranking;
mod request;
mod sheet;

pub(crate) use panel::Panel;
use ranking::highest;
pub(crate) use ranking::least;
pub(crate) use request::Request;
pub(crate) use sheet::Shelf;

use std::sync::Arc;

use crate::answer::{Code, Rejection};
use crate::fleet::{BLOCK, NodeId, NodeSet};
use crate::input::Sources;
use crate::plugin::Fault;
use crate::policy::{OnFault, Scorer};
use crate::scene::Scene;

/// Every node, weighed for one replica.
pub(crate) struct Decision<'a> {
    pub scene: Scene<'a>,
    pub request: &'a Request,
    /// The nodes that passed the filters; and those of them that no scorer barred.
    pub candidates: NodeSet,
    pub feasible: NodeSet,
    pub rejected: Vec<Rejection>,
    /// The scorers that answered, in policy order.
    pub ballots: Vec<Ballot<'a>>,
    /// The scorers that faulted and were left out.
    pub skipped: Vec<&'a Scorer>,
    /// The scorer whose fault leaves no winner.
    pub failure: Option<(&'a Scorer, Fault)>,
    /// By node; −∞ for those that are not feasible.
    totals: Vec<f64>,
    /// The highest total in each block of nodes.
    peaks: Vec<f64>,
    lags: Vec<Vec<f64>>,
}

/// One scorer's checked scores.
pub(crate) struct Ballot<'a> {
    pub seat: usize,
    pub scorer: &'a Scorer,
    /// By node. Only those of candidates mean anything.
    scores: Arc<Vec<f64>>,
    /// Whether any score may be a veto.
    vetoes: bool,
}

const BARRED: f64 = f64::NEG_INFINITY;

impl<'a> Decision<'a> {
    pub fn make<'policy: 'a>(
        scene: Scene<'a>,
        request: &'a Request,
        panel: &mut Panel<'policy>,
    ) -> Self {
        let (candidates, rejected) = request.filters.sift(scene);
        let mut decision = Self {
            scene,
            request,
            lags: request.spreads.iter().map(|spread| spread.lags(&candidates)).collect(),
            feasible: candidates.clone(),
            candidates,
            rejected,
            ballots: Vec::with_capacity(panel.policy.scorers.len()),
            skipped: Vec::new(),
            failure: None,
            totals: Vec::new(),
            peaks: Vec::new(),
        };
        if !decision.candidates.is_empty() {
            decision.score(panel);
        }
        match decision.failure {
            None => decision.bar(panel),
            Some(_) => decision.feasible.clear(),
        }
        decision.combine();
        decision
    }

    fn sources(&self) -> Sources<'_> {
        Sources { scene: self.scene, request: self.request, lags: &self.lags }
    }

    fn score<'policy: 'a>(&mut self, panel: &mut Panel<'policy>) {
        let (scorers, workload) = (panel.policy.scorers.iter().enumerate(), &self.request.workload);
        for (seat, scorer) in scorers.filter(|(_, scorer)| scorer.applies_to(workload)) {
            match panel.score(seat, self.sources(), &self.candidates) {
                Ok(ballot) => self.ballots.push(ballot),
                Err(_) if scorer.on_fault == OnFault::Skip => self.skipped.push(scorer),
                Err(fault) => return self.failure = Some((scorer, fault)),
            }
        }
    }

    /// Takes out the nodes that a scorer vetoed, or could not judge when it had to.
    fn bar(&mut self, panel: &mut Panel) {
        for at in 0..self.ballots.len() {
            for code in [Code::Veto, Code::Unknown] {
                let Some(mut barred) = self.ballots[at].barring(code) else { continue };
                barred.keep(&self.feasible);
                self.rejected.extend(self.rejection(&self.ballots[at], code, &barred, panel));
                self.feasible.remove(&barred);
            }
        }
    }

    /// Sums a block of nodes at a time, feasible or not, since that compiles to SIMD.
    fn combine(&mut self) {
        self.totals = vec![0.0; self.scene.size()];
        let blocks = self.totals.chunks_mut(BLOCK).zip(self.feasible.blocks()).enumerate();
        self.peaks.extend(blocks.map(|(block, (totals, &feasible))| {
            for ballot in self.ballots.iter().filter(|_| feasible != 0) {
                let (weight, unknown) = (ballot.scorer.weight, ballot.scorer.counted(f64::NAN));
                for (total, &score) in totals.iter_mut().zip(&ballot.scores[block * BLOCK..]) {
                    *total += weight * if score > BARRED { score } else { unknown };
                }
            }
            let mut refused = !feasible;
            while let Some(total) = totals.get_mut(refused.trailing_zeros() as usize) {
                (*total, refused) = (BARRED, refused & (refused - 1));
            }
            highest(totals)
        }));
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
        let rank = &self.scene.fleet.roster().rank;
        let blocks = self.peaks.iter().zip(self.totals.chunks(BLOCK)).zip((0..).step_by(BLOCK));
        let contenders =
            blocks.filter(|((peak, _), _)| **peak >= bound).flat_map(|((_, totals), first)| {
                let rows = totals.iter().zip(first..).filter(move |(total, _)| **total >= bound);
                rows.map(|(&total, row)| (total, rank[row], NodeId::at(row)))
            });
        let best = least(contenders, count, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        best.into_iter().map(|it| it.2).collect()
    }

    /// −∞ unless it is feasible.
    pub fn total(&self, node: NodeId) -> f64 {
        self.totals[node.row()]
    }

    pub fn name(&self, node: NodeId) -> &'a str {
        self.scene.fleet.name(node)
    }
}

impl Ballot<'_> {
    pub fn score(&self, node: NodeId) -> f64 {
        self.scores[node.row()]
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
