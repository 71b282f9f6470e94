//! Takes out of a plan the moves that a later move of the same replica undoes.

use super::Planning;
use super::model::BalanceModel;
use super::{by_balance, groups};
use crate::model::plan::{Action, PlannedMove};
use crate::schedule::{Checkpoint, Pass};

/// Each try replays the whole plan.
const TRIES: usize = 8;

fn is_same_replica(a: &PlannedMove, b: &PlannedMove) -> bool {
    (&a.workload, a.replica) == (&b.workload, b.replica)
}

/// `moves` with all those of one replica made one, which stands in the place of the first or the last.
fn direct(moves: &[PlannedMove], of: &PlannedMove, early: bool) -> Option<Vec<PlannedMove>> {
    let own: Vec<_> = moves.iter().filter(|it| is_same_replica(it, of)).collect();
    let (first, last) = (own.first()?, own.last()?);
    let action = Action::between(
        &first.from,
        first.standby_from.as_deref(),
        &last.to,
        last.standby_to.as_deref(),
    );
    let step = if early { first.step } else { last.step };
    let whole = PlannedMove {
        step,
        action,
        from: first.from.clone(),
        standby_from: first.standby_from.clone(),
        ..(*last).clone()
    };
    let goes_anywhere = (&whole.from, &whole.standby_from) != (&whole.to, &whole.standby_to);
    let kept = moves.iter().filter_map(|it| match is_same_replica(it, of) {
        true => (goes_anywhere && it.step == step).then(|| whole.clone()),
        false => Some(it.clone()),
    });
    Some(kept.collect())
}

/// Only the moves from `first` on can go back. A detour stays if the steps after it need it.
pub(super) fn cut_detours(
    pass: &mut Pass,
    start: &Checkpoint,
    first: usize,
    planning: &mut Planning,
) {
    let moves = &planning.moves;
    let goes_back = |at: &usize| {
        moves[..*at].iter().any(|earlier| {
            is_same_replica(earlier, &moves[*at])
                && earlier.from == moves[*at].to
                && earlier.from != earlier.to
                && moves[*at].from != moves[*at].to
        })
    };
    let returns: Vec<PlannedMove> =
        (first..moves.len()).filter(goes_back).take(TRIES).map(|at| moves[at].clone()).collect();
    for back in returns
        .iter()
        .filter(|it| {
            pass.fleet()
                .workload_spec(&it.workload)
                .is_some_and(|spec| !groups::moves_with_others(pass, spec))
        })
        .collect::<Vec<_>>()
    {
        let (end, moves) = (pass.set_aside(start), planning.moves.clone());
        if ![true, false]
            .into_iter()
            .filter_map(|early| direct(&moves, back, early))
            .any(|shorter| replay(pass, start, &shorter, planning))
        {
            pass.take_up(start, end);
            planning.moves = moves;
        }
    }
}

/// Returns whether every step is valid, and lowers the score.
pub(super) fn replay(
    pass: &mut Pass,
    start: &Checkpoint,
    moves: &[PlannedMove],
    planning: &mut Planning,
) -> bool {
    pass.roll_back(start);
    planning.moves.clear();
    let (goal, least) =
        (planning.goal, planning.goal.min_gain.unwrap_or(0.0).max(f64::MIN_POSITIVE));
    let mut model = BalanceModel::new(pass.fleet(), &goal.weights);
    moves
        .chunk_by(|a, b| a.step == b.step)
        .all(|step| by_balance::take_if_better(pass, step.to_vec(), &mut model, least, planning))
}
