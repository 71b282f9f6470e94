//! The `consolidate` objective: frees the most nodes, and then uses the fewest moves.
//!
//! It works in rounds. Each searches the packing model for a better layout, and then makes the moves
//! to it through the real filters. What those refuse, the model learns for the next round.

use super::Planning;
use super::packing_model::PackingModel;
use super::savings::Appraisal;
use crate::model::plan::Plan;
use crate::plan::packing::{BinId, Bound, Layout, Search};
use crate::schedule::{Branch, Checkpoint, Pass};

/// The effort of the first round's search is this much for each pair of items, up to the most.
const EFFORT_PER_PAIR: u64 = 6000;
const MOST_EFFORT: u64 = 40_000_000;
const EFFORT_AFTER_SETBACK: u64 = MOST_EFFORT / 8;
/// For each item, the effort of the sweep that comes before it.
const SWEEP_EFFORT: u64 = 4000;
/// Rounds whose moves do not all go through may use up this many moves between them, and are at
/// least so many and at most so many.
const SETBACK_MOVES: usize = 30_000;
const LEAST_SETBACKS: usize = 2;
const MOST_SETBACKS: usize = 12;

/// What the next round is to do.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// Sweep over the bins, and then search.
    Whole,
    /// Search on from the last layout.
    Further,
    /// Only take out the moves that the last round made in vain.
    Last,
}

/// The best moves so far that the filters have allowed.
struct Best<'g> {
    fleet: Branch,
    planning: Planning<'g>,
    /// The bin of each item after them.
    bins: Vec<BinId>,
}

/// What is kept from one round to the next.
struct Rounds<'g> {
    model: PackingModel,
    bound: Bound,
    start: Checkpoint,
    best: Option<Best<'g>>,
    /// The cost and the moves of that, or of making no move.
    best_score: (f64, usize),
    /// The layout that the next search starts from, and the last whose moves were tried.
    bins: Vec<BinId>,
    last_tried: Vec<BinId>,
    effort: u64,
    /// Detours count as moves too, and a large layout's are known only once it is put in order.
    max_direct_moves: usize,
    setbacks: usize,
    moves_in_setbacks: usize,
}

pub(super) fn free_nodes(pass: &mut Pass, planning: &mut Planning, plan: &mut Plan) {
    let mut model = PackingModel::new(pass, planning, &[]);
    let appraisal = Appraisal::new(pass.fleet(), planning.goal, &mut model, &mut plan.warnings);
    let mut rounds = Rounds::new(pass, planning, model);
    plan.converged = rounds.run(pass, planning) || !pass.stopped;
    let mut bins = Vec::new();
    if let Some(best) = rounds.best {
        pass.take_up(&rounds.start, best.fleet);
        *planning = best.planning;
        bins = best.bins;
    }
    appraisal.report(pass.fleet(), planning, &rounds.model, &bins, plan);
}

impl<'g> Rounds<'g> {
    fn new(pass: &Pass, planning: &Planning, model: PackingModel) -> Self {
        let costs: Vec<f64> = model.problem.bins.iter().map(|bin| bin.cost).collect();
        let items = model.problem.items.len() as u64;
        let at_home = Layout::new(&model.problem);
        Self {
            bound: Bound::of(&model.problem, &costs),
            start: pass.checkpoint(),
            best: None,
            best_score: (at_home.cost(), 0),
            bins: Vec::new(),
            last_tried: at_home.bins().to_vec(),
            effort: (EFFORT_PER_PAIR * items * items).min(MOST_EFFORT),
            max_direct_moves: planning.moves_left(),
            setbacks: 0,
            moves_in_setbacks: 0,
            model,
        }
    }

    /// Returns whether it has shown that no plan is better.
    fn run(&mut self, pass: &mut Pass, planning: &Planning<'g>) -> bool {
        let persists = planning.goal.persists && self.effort > 0;
        let mut round = Round::Whole;
        for seed in 0.. {
            let is_proven = self.search(pass, round, seed);
            let has_gone_through = self.try_moves(pass, planning);
            if round == Round::Last {
                break;
            } else if !has_gone_through {
                let gives_up = !pass.tick() || (self.has_had_too_many_setbacks() && !persists);
                round = if gives_up { Round::Last } else { Round::Whole };
                self.effort = self.effort.min(EFFORT_AFTER_SETBACK);
            } else if persists && !is_proven && pass.tick() {
                round = Round::Further;
                self.effort = self.effort.saturating_mul(2);
            } else {
                return is_proven;
            }
        }
        false
    }

    fn has_had_too_many_setbacks(&self) -> bool {
        self.setbacks >= MOST_SETBACKS
            || (self.setbacks >= LEAST_SETBACKS && self.moves_in_setbacks > SETBACK_MOVES)
    }

    /// Replaces the layout with a better one. Returns whether none can be better than that.
    fn search(&mut self, pass: &mut Pass, round: Round, seed: u64) -> bool {
        let problem = &self.model.problem;
        let mut go_on = || pass.tick();
        let layout = Layout::with(problem, &self.bins);
        let mut search = Search::new(layout, self.max_direct_moves, seed, &mut go_on);
        if round == Round::Whole {
            search.allow_effort(SWEEP_EFFORT * problem.items.len() as u64 + self.effort);
            search.close_easy_bins(&self.bound);
        }
        search.allow_effort(self.effort);
        let is_proven = round != Round::Last && search.improve(&self.bound);
        search.tidy();
        self.bins = search.layout.bins().to_vec();
        is_proven
    }

    /// Makes the moves to the layout if it is new and promising, and keeps them if they are the best.
    /// Returns false if not all went through. The layout is then the one that was reached.
    fn try_moves(&mut self, pass: &mut Pass, planning: &Planning<'g>) -> bool {
        let target = Layout::with(&self.model.problem, &self.bins);
        let score = (target.cost(), target.moves());
        if self.bins == self.last_tried || !is_better(score, self.best_score) {
            return true;
        }
        self.last_tried = std::mem::take(&mut self.bins);
        let mut attempt = Planning::new(planning.goal, planning.spreads);
        let reached = self.model.make_moves(pass, &mut attempt, &target, &reason);
        let fleet = pass.set_aside(&self.start);

        let result = Layout::with(&self.model.problem, &reached.bins);
        let moves = attempt.moves.len();
        let excess = moves.saturating_sub(planning.moves_left());
        let is_sound = result.is_valid() && excess == 0;
        if is_sound {
            self.bins.clone_from(&reached.bins);
        }
        if is_sound && is_better((result.cost(), moves), self.best_score) {
            self.best_score = (result.cost(), moves);
            self.best = Some(Best { fleet, planning: attempt, bins: reached.bins.clone() });
        }
        self.max_direct_moves = self.max_direct_moves.saturating_sub(excess);
        self.model.learn(&reached);
        if !is_sound || !reached.is_complete {
            self.setbacks += 1;
            self.moves_in_setbacks += moves;
        }
        is_sound && reached.is_complete
    }
}

/// Each is a cost and a number of moves. The margin is for rounding in the sum of the costs.
fn is_better(new: (f64, usize), old: (f64, usize)) -> bool {
    let margin = 1e-9 * old.0;
    new.0 < old.0 - margin || (new.0 <= old.0 + margin && new.1 < old.1)
}

fn reason(from: &str, is_closing: bool) -> String {
    if is_closing { format!("frees {from}") } else { format!("makes room on {from}") }
}
