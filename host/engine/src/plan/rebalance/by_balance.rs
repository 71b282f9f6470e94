//! The `balance` objective: a greedy search that always takes the best step that it knows of.
//!
//! In a small fleet every move is scored before each step. In a large one that would take too long.
//! There the candidates are sorted by their last gain and scored again in batches, and the step is
//! taken from the first batch that has a worthwhile one.

use super::candidate::{Candidate, NodeSample};
use super::model::{BalanceModel, NodeIndex};
use super::{Planning, detours, groups, retries, step};
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::schedule::{Checkpoint, Pass};

/// How many pairs of a candidate and a node are scored in one batch.
const PAIRS_PER_BATCH: usize = 20_000;
/// The fewest candidates in a batch, however many nodes there are.
const MIN_BATCH_SIZE: usize = 8;
/// How many pairs are scored for the rough ranking before the first step.
const PAIRS_FOR_ESTIMATE: usize = 2_000_000;
/// The default minimum gain, as a share of one node's part of the score.
const DEFAULT_MIN_GAIN_SHARE: f64 = 0.001;

/// The least that a step must lower the score by.
pub(super) fn min_gain(model: &BalanceModel, goal: &Goal) -> f64 {
    let default = model.score * DEFAULT_MIN_GAIN_SHARE / model.nodes.len().max(1) as f64;
    // A smaller gain than this could be a rounding error.
    let floor = 1e-13 + model.score * 1e-9;
    goal.min_gain.unwrap_or(default).max(floor)
}

/// Adds steps to the plan until none lowers the balance score enough.
pub(super) fn lower_balance(pass: &mut Pass, planning: &mut Planning) {
    let start = pass.checkpoint();
    search_and_revise(pass, &start, planning);
    retries::retry_steps(pass, &start, planning);
}

/// Searches twice. `start` is the fleet before the plan's first move.
///
/// An early move can look wrong after later ones. So the second search lets replicas return to
/// the nodes that they left, and such round trips are then removed from the plan. Otherwise the
/// next plan would have to undo the move.
pub(super) fn search_and_revise(pass: &mut Pass, start: &Checkpoint, planning: &mut Planning) {
    Search::new(pass, planning).run(pass, planning);
    let first_search_moves = planning.moves.len();
    if first_search_moves > 0 && planning.moves_left() > 0 && !pass.stopped {
        planning.history_from = Some(start.fleet().clone());
        Search::new(pass, planning).run(pass, planning);
        detours::remove_detours(pass, start, first_search_moves, planning);
    }
}

/// The state of one greedy search.
struct Search<'g> {
    model: BalanceModel<'g>,
    /// For each node of the model, whether it is ready and eligible.
    schedulable: Vec<bool>,
    /// In order of name, which breaks ties.
    candidates: Vec<Candidate>,
}

impl<'g> Search<'g> {
    fn new(pass: &Pass, planning: &Planning<'g>) -> Self {
        let model = BalanceModel::new(pass.fleet(), &planning.goal.weights);
        let mut schedulable = Vec::with_capacity(model.nodes.len());
        for &node in &model.nodes {
            schedulable.push(pass.fleet().node(node).spec.is_open());
        }
        let candidates = groups::leaders(pass)
            .into_iter()
            .map(|leader| Candidate::new(pass, leader, planning))
            .collect();
        Self { model, schedulable, candidates }
    }

    /// Takes steps until none is worthwhile, the budget is spent or the pass is stopped.
    fn run(&mut self, pass: &mut Pass, planning: &mut Planning) {
        let is_first_search = planning.history_from.is_none();
        if is_first_search && self.candidates.len() * self.node_count() > PAIRS_PER_BATCH {
            self.estimate_gains();
        }
        let mut order: Vec<usize> = (0..self.candidates.len()).collect();
        let mut moves_at_last_reset = 0;
        while planning.moves_left() > 0 && pass.tick() {
            order.sort_by(|&a, &b| self.compare(a, b));
            if self.take_best_step(pass, &order, planning) {
                continue;
            }
            // What the filters refused before the latest steps, they may allow now.
            let had_refusals = self.forget_refusals();
            if !had_refusals || planning.moves.len() == moves_at_last_reset {
                return;
            }
            moves_at_last_reset = planning.moves.len();
        }
    }

    /// At least 1, so that it can be divided by.
    fn node_count(&self) -> usize {
        self.model.nodes.len().max(1)
    }

    /// Orders two candidates, given by index: the higher gain first, and then the lower name.
    fn compare(&self, a: usize, b: usize) -> std::cmp::Ordering {
        self.candidates[b].gain.total_cmp(&self.candidates[a].gain).then(a.cmp(&b))
    }

    /// Gives each candidate a first gain, by scoring it against a sample of the nodes.
    fn estimate_gains(&mut self) {
        let pairs = self.candidates.len() * self.node_count();
        let stride = pairs.div_ceil(PAIRS_FOR_ESTIMATE).clamp(1, self.node_count().div_ceil(4));
        for (index, candidate) in self.candidates.iter_mut().enumerate() {
            let sample = NodeSample { first: index % stride, stride };
            candidate.score(&mut self.model, &self.schedulable, sample);
        }
    }

    /// Drops what the candidates have cached from the filters. Returns whether there was any.
    fn forget_refusals(&mut self) -> bool {
        let mut had_refusals = false;
        for candidate in &mut self.candidates {
            had_refusals |= candidate.feasible.is_some();
            candidate.feasible = None;
        }
        had_refusals
    }

    /// Goes through the candidates in `order`, a batch at a time. Returns whether it took a step.
    fn take_best_step(
        &mut self,
        pass: &mut Pass,
        order: &[usize],
        planning: &mut Planning,
    ) -> bool {
        let min_gain = min_gain(&self.model, planning.goal);
        let batch_size = PAIRS_PER_BATCH.div_ceil(self.node_count()).max(MIN_BATCH_SIZE);
        for batch in order.chunks(batch_size) {
            self.score_batch(pass, batch, planning);
            if self.take_best_of_batch(pass, batch, min_gain, planning) {
                return true;
            }
            if !pass.tick() {
                break;
            }
        }
        false
    }

    fn score_batch(&mut self, pass: &Pass, batch: &[usize], planning: &Planning) {
        for &index in batch {
            let candidate = &mut self.candidates[index];
            if candidate.depends_on_others(planning) {
                candidate.reload(pass, planning);
            }
            candidate.score(&mut self.model, &self.schedulable, NodeSample::ALL);
            if planning.excludes(&candidate.leader.spec.name, candidate.leader.number) {
                candidate.gain = f64::NEG_INFINITY;
            }
        }
    }

    /// Tries the batch's steps, best first, until one is accepted. Returns whether one was.
    fn take_best_of_batch(
        &mut self,
        pass: &mut Pass,
        batch: &[usize],
        min_gain: f64,
        planning: &mut Planning,
    ) -> bool {
        let mut refusals = vec![0; batch.len()];
        while let Some(best) = (0..batch.len()).min_by(|&a, &b| self.compare(batch[a], batch[b]))
            && self.candidates[batch[best]].gain >= min_gain
            && pass.tick()
        {
            let candidate = &mut self.candidates[batch[best]];
            if candidate.move_count() > planning.moves_left() {
                planning.skipped_for_budget = true;
                candidate.gain = f64::NEG_INFINITY;
                continue;
            }
            let step = candidate.step(pass, &self.model);
            if take_if_better(pass, step, &mut self.model, min_gain, planning) {
                candidate.reload(pass, planning);
                return true;
            }
            refusals[best] += 1;
            if refusals[best] == 1 {
                candidate.run_filters(pass, planning);
            } else {
                candidate.exclude_targets(&self.model, refusals[best]);
            }
            candidate.score(&mut self.model, &self.schedulable, NodeSample::ALL);
        }
        false
    }
}

/// Makes the step and adds it to the plan, if it is valid and lowers the score by `min_gain`.
/// Returns whether it did.
pub(super) fn take_if_better(
    pass: &mut Pass,
    step: Vec<PlannedMove>,
    model: &mut BalanceModel,
    min_gain: f64,
    planning: &mut Planning,
) -> bool {
    let touched = nodes_touched(pass, &step);
    let start = pass.checkpoint();
    let score_before = model.score;
    if planning.spreads.check_step(pass.plain_view(), &step).is_err()
        || step::take_step(pass, Objective::Balance, &step).is_err()
    {
        return false;
    }
    // The model's estimate leaves out shared requests and the like, so measure the real gain.
    model.refresh(pass.fleet(), touched.iter().copied());
    if score_before - model.score < min_gain {
        pass.roll_back(&start);
        model.refresh(pass.fleet(), touched);
        return false;
    }
    planning.add(step, Some(score_before), model.score);
    true
}

/// The old and new nodes of the step's replicas and standbys.
fn nodes_touched(pass: &Pass, step: &[PlannedMove]) -> Vec<NodeIndex> {
    let mut touched = Vec::new();
    for planned in step {
        let standbys = planned.standby_from.iter().chain(&planned.standby_to);
        for name in [&planned.from, &planned.to].into_iter().chain(standbys) {
            if let Some(node) = pass.fleet().node_id(name) {
                touched.push(BalanceModel::index_of(pass.fleet(), node));
            }
        }
    }
    touched
}
