//! The `consolidate` objective: frees the most nodes, and then uses the fewest moves.
//!
//! It works in rounds. Each searches the packing model for a better layout, and then makes the moves
//! to it through the real filters. What those refuse, the model learns for the next round.

use super::Planning;
use super::packing_model::PackingModel;
use super::savings::Appraisal;
use crate::model::plan::Plan;
use crate::plan::packing::{BinId, Bound, Layout, Search};
use crate::schedule::Pass;

/// The effort of the first round's search is this much for each pair of items, up to the most.
const EFFORT_PER_PAIR: u64 = 6000;
const MOST_EFFORT: u64 = 40_000_000;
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

pub(super) fn free_nodes(pass: &mut Pass, planning: &mut Planning, plan: &mut Plan) {
    let mut model = PackingModel::new(pass, planning, &[]);
    let appraisal = Appraisal::new(pass.fleet(), planning.goal, &mut model, &mut plan.warnings);
    let (bins, is_proven) = search(pass, planning, &mut model);
    plan.converged = is_proven || !pass.stopped;
    appraisal.report(pass.fleet(), planning, &model, &bins, plan);
}

/// Leaves the fleet and the planning with the best moves. Returns the bin of each item after those,
/// and whether no layout can be better.
fn search(
    pass: &mut Pass,
    planning: &mut Planning,
    model: &mut PackingModel,
) -> (Vec<BinId>, bool) {
    let costs: Vec<f64> = model.problem.bins.iter().map(|bin| bin.cost).collect();
    let bound = Bound::of(&model.problem, &costs);
    let items = model.problem.items.len() as u64;
    let mut effort = (EFFORT_PER_PAIR * items * items).min(MOST_EFFORT);
    let max_moves = planning.moves_left();
    // Detours count too, and a large layout's are known only once it has been put in order.
    let mut max_direct_moves = max_moves;

    let start = pass.checkpoint();
    let mut best_score = (Layout::new(&model.problem).cost(), 0);
    let mut best = None;
    let mut bins = Vec::new();
    let mut last_tried = Layout::new(&model.problem).bins().to_vec();
    let (mut setbacks, mut moves_in_setbacks) = (0, 0);
    let mut round = Round::Whole;
    let mut is_proven = false;
    for seed in 0.. {
        let mut go_on = || pass.tick();
        let layout = Layout::with(&model.problem, &bins);
        let mut search = Search::new(layout, max_direct_moves, seed, &mut go_on);
        if round == Round::Whole {
            search.allow_effort(SWEEP_EFFORT * items + effort);
            search.close_easy_bins(&bound);
        }
        if round != Round::Last {
            search.allow_effort(effort);
            is_proven = search.improve(&bound) && setbacks == 0;
        }
        search.tidy();
        let target = search.layout;
        bins = target.bins().to_vec();

        let mut has_gone_through = true;
        if bins != last_tried && is_better((target.cost(), target.moves()), best_score) {
            last_tried.clone_from(&bins);
            let mut attempt = Planning::new(planning.goal, planning.spreads);
            let reached = model.make_moves(pass, &mut attempt, &target, &reason);
            let result = Layout::with(&model.problem, &reached.bins);
            let score = (result.cost(), attempt.moves.len());
            let is_sound = result.is_valid() && score.1 <= max_moves;
            let branch = pass.set_aside(&start);
            if is_sound && is_better(score, best_score) {
                best_score = score;
                best = Some((branch, attempt, reached.bins.clone()));
            }
            has_gone_through = is_sound && reached.is_complete;
            max_direct_moves = max_direct_moves.saturating_sub(score.1.saturating_sub(max_moves));
            bins = if is_sound { reached.bins.clone() } else { Vec::new() };
            model.learn(&reached);
            moves_in_setbacks += if has_gone_through { 0 } else { score.1 };
        }

        if round == Round::Last {
            break;
        } else if !has_gone_through {
            setbacks += 1;
            is_proven = false;
            let is_too_many = setbacks >= MOST_SETBACKS
                || (setbacks >= LEAST_SETBACKS && moves_in_setbacks > SETBACK_MOVES);
            let gives_up = !pass.tick() || (is_too_many && !planning.goal.persists);
            round = if gives_up { Round::Last } else { Round::Whole };
            effort = effort.min(MOST_EFFORT / 8);
        } else if planning.goal.persists && !is_proven && items > 0 && pass.tick() {
            round = Round::Further;
            effort = effort.saturating_mul(2);
        } else {
            break;
        }
    }

    let Some((branch, attempt, bins)) = best else { return (Vec::new(), is_proven) };
    pass.take_up(&start, branch);
    *planning = attempt;
    (bins, is_proven)
}

/// Each is a cost and a number of moves. The margin is for rounding in the sum of the costs.
fn is_better(new: (f64, usize), old: (f64, usize)) -> bool {
    let margin = 1e-9 * old.0;
    new.0 < old.0 - margin || (new.0 <= old.0 + margin && new.1 < old.1)
}

fn reason(from: &str, is_closing: bool) -> String {
    if is_closing { format!("frees {from}") } else { format!("makes room on {from}") }
}
