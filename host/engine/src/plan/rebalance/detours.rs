//! Removes detours from a plan. A detour takes a replica off a node, and later back to it.

use super::model::BalanceModel;
use super::{Planning, by_balance, groups};
use crate::model::plan::{Action, PlannedMove};
use crate::schedule::{Checkpoint, Pass};

/// How many detours are looked at. Each costs up to two replays of the whole plan.
const MAX_DETOURS: usize = 8;

/// Which of a replica's steps gets the one move that replaces all of its moves.
#[derive(Clone, Copy)]
enum MergeInto {
    FirstStep,
    LastStep,
}

/// Replaces each detour with a direct move, or with none, unless the steps in between need it.
///
/// `start` is the fleet before the plan. Only the moves from index `first` on can be returns.
pub(super) fn remove_detours(
    pass: &mut Pass,
    start: &Checkpoint,
    first: usize,
    planning: &mut Planning,
) {
    let mut returns = find_returns(&planning.moves, first);
    returns.retain(|planned| {
        let spec = pass.fleet().workload_spec(&planned.workload);
        spec.is_some_and(|spec| !groups::moves_with_others(pass, spec))
    });
    for returning in &returns {
        remove_detour(pass, start, returning, planning);
    }
}

/// The moves from index `first` on that take a replica back to a node that it left earlier.
fn find_returns(moves: &[PlannedMove], first: usize) -> Vec<PlannedMove> {
    let mut returns = Vec::new();
    for (index, planned) in moves.iter().enumerate().skip(first) {
        let is_undone = |earlier: &PlannedMove| {
            is_same_replica(earlier, planned)
                && earlier.from == planned.to
                && earlier.from != earlier.to
        };
        if planned.from != planned.to && moves[..index].iter().any(is_undone) {
            returns.push(planned.clone());
            if returns.len() == MAX_DETOURS {
                break;
            }
        }
    }
    returns
}

/// Replays the plan with the moves of one replica merged. If that fails, it restores the plan.
fn remove_detour(
    pass: &mut Pass,
    start: &Checkpoint,
    returning: &PlannedMove,
    planning: &mut Planning,
) {
    let original_state = pass.set_aside(start);
    let original_moves = planning.moves.clone();
    for merge_into in [MergeInto::FirstStep, MergeInto::LastStep] {
        if let Some(shorter) = merge_moves(&original_moves, returning, merge_into)
            && replay(pass, start, &shorter, planning)
        {
            return;
        }
    }
    pass.take_up(start, original_state);
    planning.moves = original_moves;
}

/// `moves`, with all those of the replica that `returning` moves merged into one. A replica that
/// ends where it began gets no move. None if `moves` does not move that replica.
fn merge_moves(
    moves: &[PlannedMove],
    returning: &PlannedMove,
    merge_into: MergeInto,
) -> Option<Vec<PlannedMove>> {
    let first = moves.iter().find(|planned| is_same_replica(planned, returning))?;
    let last = moves.iter().rfind(|planned| is_same_replica(planned, returning))?;
    let merged = PlannedMove {
        step: match merge_into {
            MergeInto::FirstStep => first.step,
            MergeInto::LastStep => last.step,
        },
        action: Action::between(
            &first.from,
            first.standby_from.as_deref(),
            &last.to,
            last.standby_to.as_deref(),
        ),
        from: first.from.clone(),
        standby_from: first.standby_from.clone(),
        ..last.clone()
    };
    let ends_where_it_began = merged.from == merged.to && merged.standby_from == merged.standby_to;

    let mut shorter = Vec::new();
    for planned in moves {
        if !is_same_replica(planned, returning) {
            shorter.push(planned.clone());
        } else if planned.step == merged.step && !ends_where_it_began {
            shorter.push(merged.clone());
        }
    }
    Some(shorter)
}

fn is_same_replica(a: &PlannedMove, b: &PlannedMove) -> bool {
    a.workload == b.workload && a.replica == b.replica
}

/// Rolls back to `start` and makes `moves` the plan, a step at a time. Returns false at the first
/// step that is refused or does not lower the score.
pub(super) fn replay(
    pass: &mut Pass,
    start: &Checkpoint,
    moves: &[PlannedMove],
    planning: &mut Planning,
) -> bool {
    pass.roll_back(start);
    planning.moves.clear();
    let min_gain = planning.goal.min_gain.unwrap_or(0.0).max(f64::MIN_POSITIVE);
    let mut model = BalanceModel::new(pass.fleet(), &planning.goal.weights);
    for step in moves.chunk_by(|a, b| a.step == b.step) {
        if !by_balance::take_if_better(pass, step.to_vec(), &mut model, min_gain, planning) {
            return false;
        }
    }
    true
}
