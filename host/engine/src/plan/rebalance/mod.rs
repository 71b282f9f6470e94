//! Plans moves for a better score. An objective proposes each step, and `step.rs` holds it to the
//! same filters as any placement.

pub(crate) mod step;

mod by_balance;
mod by_policy;
mod detours;
mod model;
mod movers;
mod retries;
mod spreads;
mod stuck;

use std::collections::{HashMap, HashSet};

use crate::base::limits;
use crate::fleet::Fleet;
use crate::model::plan::{Goal, Objective, Plan, PlannedMove};
use crate::schedule::Pass;
use spreads::Spreads;

/// A plan under way.
struct Planning<'g> {
    goal: &'g Goal,
    /// The rules that no step may worsen.
    spreads: &'g Spreads,
    moves: Vec<PlannedMove>,
    /// The replicas that it has moved, by workload.
    moved: HashMap<String, HashSet<u32>>,
    /// Whether a step was passed over for being larger than the budget left.
    is_cramped: bool,
    /// If set, replicas may go back to the nodes that they have left since this fleet.
    forgetting_since: Option<Fleet>,
    /// A number of moves, and the workload and replica that may not be the next after so many.
    passed_over: Option<(usize, String, u32)>,
}

impl<'g> Planning<'g> {
    fn new(goal: &'g Goal, spreads: &'g Spreads) -> Self {
        Self {
            goal,
            spreads,
            moves: Vec::new(),
            moved: HashMap::new(),
            is_cramped: false,
            forgetting_since: None,
            passed_over: None,
        }
    }

    fn passes_over(&self, workload: &str, replica: u32) -> bool {
        self.passed_over.as_ref().is_some_and(|(moves, name, number)| {
            *moves == self.moves.len() && name == workload && *number == replica
        })
    }

    fn moves_left(&self) -> usize {
        self.goal.max_moves.unwrap_or(limits::MOVES_PER_PLAN).saturating_sub(self.moves.len())
    }

    fn add(&mut self, step: Vec<PlannedMove>, score_before: Option<f64>, score_after: f64) {
        let number = self.moves.last().map_or(1, |it| it.step + 1);
        for planned in step {
            self.moved.entry(planned.workload.clone()).or_default().insert(planned.replica);
            self.moves.push(PlannedMove { step: number, score_before, score_after, ..planned });
        }
    }
}

/// Leaves the fleet as it would be with every move done.
pub(crate) fn plan(mut pass: Pass, goal: &Goal) -> Plan {
    let before = pass.fleet().balance(&goal.weights);
    let spreads = Spreads::to_keep(pass.fleet(), goal);
    let mut planning = Planning::new(goal, &spreads);
    match goal.objective {
        Objective::Balance => by_balance::lower_balance(&mut pass, &mut planning),
        Objective::Policy => by_policy::follow_policy(&mut pass, &mut planning),
    }
    let (pending, mut warnings) =
        (pass.fleet().pending_replicas(), std::mem::take(&mut pass.answer.warnings));
    warnings.extend(
        pass.stopped.then(|| "planning was cut short; the moves so far are valid".to_owned()),
    );
    warnings.extend((pending > 0).then(|| {
        format!(
            "{} unplaced, and rebalancing places none",
            crate::base::wording::counted(pending, "replica")
        )
    }));
    let migrating = pass.fleet().migrations().count();
    warnings.extend((migrating > 0).then(|| {
        format!(
            "the scores count {} on both the old and the new nodes; plan again once none is left",
            crate::base::wording::counted(migrating, "migration")
        )
    }));
    if planning.moves.is_empty() && planning.moves_left() > 0 {
        warnings.extend(movers::hindrances(&pass, &planning));
    }
    if let Some(version) = &goal.placed_by
        && planning.moves.is_empty()
        && !pass
            .fleet()
            .nodes()
            .flat_map(|it| it.residents())
            .any(|it| it.placed_by.as_deref() == Some(version))
    {
        warnings.push(format!("no replica was placed by {version}"));
    }
    let converged = !pass.stopped && !planning.is_cramped && planning.moves_left() > 0;
    let stuck =
        if converged { stuck::stuck(&mut pass, &planning, &mut warnings) } else { Vec::new() };
    Plan {
        objective: goal.objective,
        converged,
        stuck,
        moves: planning.moves,
        before,
        after: pass.fleet().balance(&goal.weights),
        faults: pass.policies.into_runners().into_iter().flat_map(|runner| runner.faults).collect(),
        warnings,
    }
}
