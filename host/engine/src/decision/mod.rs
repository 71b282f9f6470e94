//! The one loop: filter, score, combine, pick.

mod explain;
mod panel;
mod ranking;
mod request;

pub(crate) use panel::Panel;
pub(crate) use ranking::least;
pub(crate) use request::Request;

use crate::answer::{Code, Rejection};
use crate::fleet::NodeId;
use crate::input::Sources;
use crate::plugin::Fault;
use crate::policy::{OnFault, Scorer};
use crate::scene::Scene;

/// Every node, weighed for one replica.
pub(crate) struct Decision<'a> {
    pub scene: Scene<'a>,
    pub request: &'a Request,
    /// The nodes that passed the filters, ascending. A "row" is an index into this.
    pub candidates: Vec<NodeId>,
    pub rejected: Vec<Rejection>,
    /// The scorers that answered, in policy order.
    pub ballots: Vec<Ballot<'a>>,
    /// The scorers that faulted and were left out.
    pub skipped: Vec<&'a Scorer>,
    /// The scorer whose fault leaves no winner.
    pub failure: Option<(&'a Scorer, Fault)>,
    /// By row; −∞ where a scorer barred the node.
    pub totals: Vec<f64>,
    lags: Vec<Vec<f64>>,
}

/// One scorer's checked scores, by row.
pub(crate) struct Ballot<'a> {
    pub seat: usize,
    pub scorer: &'a Scorer,
    pub scores: Vec<f64>,
    /// Whether any score is a veto.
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
            candidates,
            rejected,
            ballots: Vec::new(),
            skipped: Vec::new(),
            failure: None,
            totals: Vec::new(),
        };
        if !decision.candidates.is_empty() {
            decision.score(panel);
        }
        if decision.failure.is_none() {
            decision.combine();
            decision.bar(panel);
        }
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

    fn combine(&mut self) {
        self.totals = vec![0.0; self.candidates.len()];
        for ballot in &self.ballots {
            let (weight, unknown) = (ballot.scorer.weight, ballot.scorer.counted(f64::NAN));
            for (total, &score) in self.totals.iter_mut().zip(&ballot.scores) {
                // A veto adds nothing here, since a weight of 0 would turn it into NaN.
                *total += weight * if score > BARRED { score } else { unknown };
            }
        }
    }

    /// Takes out the nodes that a scorer vetoed, or could not judge when it had to.
    fn bar(&mut self, panel: &mut Panel) {
        for at in 0..self.ballots.len() {
            for code in [Code::Veto, Code::Unknown] {
                let ballot = &self.ballots[at];
                if !ballot.may_bar(code) {
                    continue;
                }
                let open = (0..self.totals.len()).filter(|&row| self.totals[row] > BARRED);
                let rows: Vec<usize> = open.filter(|&row| ballot.bars(row) == Some(code)).collect();
                if let Some(rejection) = self.rejection(ballot, code, &rows, panel) {
                    self.rejected.push(rejection);
                }
                rows.into_iter().for_each(|row| self.totals[row] = BARRED);
            }
        }
    }

    /// The rows that may take the replica.
    pub fn feasible(&self) -> impl Iterator<Item = usize> {
        self.totals.iter().enumerate().filter(|(_, total)| **total > BARRED).map(|(row, _)| row)
    }

    /// The `count` best rows: the highest total first, and of equals the lowest name.
    pub fn best(&self, count: usize) -> Vec<usize> {
        let rank = &self.scene.fleet.roster().rank;
        let place = |row: usize| rank[self.candidates[row].row()];
        least(self.feasible(), count, |&a, &b| {
            self.totals[b].total_cmp(&self.totals[a]).then_with(|| place(a).cmp(&place(b)))
        })
    }

    pub fn name(&self, row: usize) -> &'a str {
        self.scene.fleet.name(self.candidates[row])
    }
}

impl Ballot<'_> {
    fn may_bar(&self, code: Code) -> bool {
        if code == Code::Veto { self.vetoes } else { self.scorer.unknown.is_none() }
    }

    pub fn bars(&self, row: usize) -> Option<Code> {
        match self.scores[row] {
            BARRED => Some(Code::Veto),
            score if score.is_nan() && self.scorer.unknown.is_none() => Some(Code::Unknown),
            _ => None,
        }
    }
}
