//! Plans moves that improve the fleet.
//!
//! A plan is a list of steps, and a step is the moves that must happen together. An objective
//! (`by_balance.rs` or `by_policy.rs`) proposes each step, and `step.rs` checks it against the same
//! filters as any placement.

pub(crate) mod step;

mod blockers;
mod by_balance;
mod by_policy;
mod candidate;
mod detours;
mod domains;
mod groups;
mod model;
mod retries;
mod spreads;
mod stuck;

use std::collections::{HashMap, HashSet};

use crate::base::limits;
use crate::base::wording::counted;
use crate::fleet::Fleet;
use crate::model::plan::{Goal, Objective, Plan, PlannedMove};
use crate::schedule::Pass;
use spreads::Spreads;

/// The state of a plan that is being built.
struct Planning<'g> {
    goal: &'g Goal,
    /// The rules that no step may worsen.
    spreads: &'g Spreads,
    moves: Vec<PlannedMove>,
    /// The replicas that the plan has moved, by workload.
    moved: HashMap<String, HashSet<u32>>,
    /// Whether a step was skipped because it had more moves than the budget had left.
    skipped_for_budget: bool,
    /// If set, the nodes that a replica may not return to are read from this earlier fleet. That
    /// lets it return to a node that it left within this plan.
    history_from: Option<Fleet>,
    excluded: Option<ExcludedStep>,
}

/// A step that the search must not take, so that it takes the second best. See `retries.rs`.
struct ExcludedStep {
    /// The exclusion holds only while the plan has exactly this many moves.
    after_moves: usize,
    workload: String,
    replica: u32,
}

impl<'g> Planning<'g> {
    fn new(goal: &'g Goal, spreads: &'g Spreads) -> Self {
        Self {
            goal,
            spreads,
            moves: Vec::new(),
            moved: HashMap::new(),
            skipped_for_budget: false,
            history_from: None,
            excluded: None,
        }
    }

    /// Whether the replica is barred from leading the next step.
    fn excludes(&self, workload: &str, replica: u32) -> bool {
        let Some(excluded) = &self.excluded else { return false };
        excluded.after_moves == self.moves.len()
            && excluded.workload == workload
            && excluded.replica == replica
    }

    fn moves_left(&self) -> usize {
        self.goal.max_moves.unwrap_or(limits::MOVES_PER_PLAN).saturating_sub(self.moves.len())
    }

    /// Appends a step, and gives its moves their step number and scores.
    fn add(&mut self, step: Vec<PlannedMove>, score_before: Option<f64>, score_after: f64) {
        let number = self.moves.last().map_or(1, |last| last.step + 1);
        for planned in step {
            self.moved.entry(planned.workload.clone()).or_default().insert(planned.replica);
            self.moves.push(PlannedMove { step: number, score_before, score_after, ..planned });
        }
    }
}

/// Builds a plan for `goal`, and leaves the fleet as it would be with every move done.
pub(crate) fn plan(mut pass: Pass, goal: &Goal) -> Plan {
    let before = pass.fleet().balance(&goal.weights);
    let spreads = Spreads::to_keep(pass.fleet(), goal);
    let mut planning = Planning::new(goal, &spreads);
    match goal.objective {
        Objective::Balance => by_balance::lower_balance(&mut pass, &mut planning),
        Objective::Policy => by_policy::follow_policy(&mut pass, &mut planning),
    }

    let mut warnings = std::mem::take(&mut pass.answer.warnings);
    warnings.extend(caveats(&pass));
    if planning.moves.is_empty() {
        warnings.extend(why_empty(&pass, &planning));
    }
    let converged = !pass.stopped && !planning.skipped_for_budget && planning.moves_left() > 0;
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

/// Warnings about what the plan and its scores leave out.
fn caveats(pass: &Pass) -> Vec<String> {
    let mut warnings = Vec::new();
    if pass.stopped {
        warnings.push("planning was cut short; the moves so far are valid".to_owned());
    }
    let pending = pass.fleet().pending_replicas();
    if pending > 0 {
        let replicas = counted(pending, "replica");
        warnings.push(format!("{replicas} unplaced, and rebalancing places none"));
    }
    let migrating = pass.fleet().migrations().count();
    if migrating > 0 {
        warnings.push(format!(
            "the scores count {} on both the old and the new nodes; plan again once none is left",
            counted(migrating, "migration")
        ));
    }
    warnings
}

/// Warnings that explain why a plan has no moves.
fn why_empty(pass: &Pass, planning: &Planning) -> Vec<String> {
    let mut warnings = Vec::new();
    if planning.moves_left() > 0 {
        warnings.extend(blockers::summary(pass, planning));
    }
    if let Some(version) = &planning.goal.placed_by {
        let mut residents = pass.fleet().nodes().flat_map(|node| node.residents());
        if !residents.any(|resident| resident.placed_by.as_deref() == Some(version)) {
            warnings.push(format!("no replica was placed by {version}"));
        }
    }
    warnings
}
