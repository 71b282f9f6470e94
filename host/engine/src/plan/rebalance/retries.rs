//! Gets a small fleet's plan out of a local minimum.
//!
//! The best step can use up the room that later steps needed. So the plan is made again from each
//! of its steps on, with the second-best step in that one's place, and the best plan is kept.

use super::model::BalanceModel;
use super::{ExcludedStep, Planning, by_balance, detours, groups};
use crate::schedule::{Checkpoint, Pass};

/// The largest fleet that gets retries, in replicas × nodes. Each retry costs as much as a plan.
const MAX_PAIRS: usize = 400;
const MAX_RETRIES: usize = 48;
/// Another plan is taken only if it ends at less than this share of the score.
const CLEARLY_BETTER: f64 = 0.9;

/// Replaces the plan if a retry finds a clearly better one. `start` is the fleet before the plan.
pub(super) fn retry_steps(pass: &mut Pass, start: &Checkpoint, planning: &mut Planning) {
    if groups::leaders(pass).len() * pass.fleet().node_count() > MAX_PAIRS {
        return;
    }
    let weights = &planning.goal.weights;
    let mut score = BalanceModel::new(pass.fleet(), weights).score;
    for index in 0..MAX_RETRIES {
        let steps: Vec<_> = planning.moves.chunk_by(|a, b| a.step == b.step).collect();
        // Under this floor, a gain could be a rounding error.
        if index >= steps.len() || score < 1e-9 || !pass.tick() {
            return;
        }
        let best_state = pass.set_aside(start);
        let mut retry = Planning::new(planning.goal, planning.spreads);
        let mut retry_score = f64::INFINITY;
        if detours::replay(pass, start, &steps[..index].concat(), &mut retry) {
            let leading_move = &steps[index][0];
            retry.excluded = Some(ExcludedStep {
                after_moves: retry.moves.len(),
                workload: leading_move.workload.clone(),
                replica: leading_move.replica,
            });
            by_balance::search_and_revise(pass, start, &mut retry);
            retry_score = BalanceModel::new(pass.fleet(), weights).score;
        }
        if retry_score < CLEARLY_BETTER * score && !pass.stopped {
            *planning = retry;
            score = retry_score;
        } else {
            pass.take_up(start, best_state);
        }
    }
}
