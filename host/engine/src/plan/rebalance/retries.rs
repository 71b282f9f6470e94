//! Gets a small fleet's plan out of a dead end.
//!
//! The best step can use up the room that later steps needed. So the plan is made again from each of
//! its steps on, with the second-best step in that one's place, and the best of these plans is kept.

use super::Planning;
use super::model::BalanceModel;
use super::{by_balance, detours, groups};
use crate::schedule::{Checkpoint, Pass};

/// Each try costs as much as a plan, so only a fleet with at most this many replicas × nodes has any.
const PAIRS: usize = 400;
const TRIES: usize = 48;
/// Another plan is taken only if it ends at less than this share of the score.
const CLEARLY_BETTER: f64 = 0.9;

/// `start` is the fleet before the plan.
pub(super) fn retry_steps(pass: &mut Pass, start: &Checkpoint, planning: &mut Planning) {
    if groups::leaders(pass).len() * pass.fleet().node_count() > PAIRS {
        return;
    }
    let weights = &planning.goal.weights;
    let mut score = BalanceModel::new(pass.fleet(), weights).score;
    for step in 0..TRIES {
        let steps: Vec<_> = planning.moves.chunk_by(|a, b| a.step == b.step).collect();
        // Under this floor, a gain could be an error of rounding.
        if step >= steps.len() || score < 1e-9 || !pass.tick() {
            return;
        }
        let end = pass.set_aside(start);
        let mut other = Planning::new(planning.goal, planning.spreads);
        let mut other_score = f64::INFINITY;
        if detours::replay(pass, start, &steps[..step].concat(), &mut other) {
            let first = &steps[step][0];
            other.excluded = Some(super::ExcludedStep {
                after_moves: other.moves.len(),
                workload: first.workload.clone(),
                replica: first.replica,
            });
            by_balance::descend_twice(pass, start, &mut other);
            other_score = BalanceModel::new(pass.fleet(), weights).score;
        }
        if other_score < CLEARLY_BETTER * score && !pass.stopped {
            *planning = other;
            score = other_score;
        } else {
            pass.take_up(start, end);
        }
    }
}
