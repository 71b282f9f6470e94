//! Plans moves that improve the fleet.
//!
//! A plan is a list of steps, and a step is the moves that must happen together. An objective
//! (`by_*.rs`) proposes each step, and `step.rs` checks it against the same filters as any placement.
//!
//! `balance` and `policy` look for one good step at a time. `consolidate` and `room` first search for
//! a whole new layout, on the model in `packing_model/`, and then for an order of steps that leads there.

pub(crate) mod by_room;
pub(crate) mod step;

mod blockers;
mod by_balance;
mod by_consolidation;
mod by_policy;
mod candidate;
mod detours;
mod domains;
mod groups;
mod model;
mod packing_model;
mod retries;
mod savings;
mod spreads;
mod stuck;

use std::collections::{HashMap, HashSet};

use crate::base::limits;
use crate::base::wording::{counted, suggestion};
use crate::fleet::Fleet;
use crate::model::change::ChangeError;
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
        let usual = match self.goal.objective {
            Objective::Consolidate => limits::MOVES_PER_PLAN,
            _ => limits::USUAL_MOVES_PER_PLAN,
        };
        self.goal.max_moves.unwrap_or(usual).saturating_sub(self.moves.len())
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

impl Fleet {
    /// Refuses a goal that names what the fleet does not have.
    pub fn check_goal(&self, goal: &Goal) -> Result<(), ChangeError> {
        self.chosen_nodes(&goal.nodes)?;
        if let Some(value) = &goal.value {
            savings::check_value(self, value)?;
        }
        let usage = self.usage();
        if let Some(name) = goal.headroom.resources().find(|name| !usage.contains_key(&***name)) {
            let hint = suggestion(name, usage.keys().copied());
            return Err(ChangeError::Unknown { kind: "resource", name: name.clone(), hint });
        }
        if let Some(name) = &goal.workload {
            by_room::unit_named(self, name)?;
        }
        Ok(())
    }
}

/// Builds a plan for `goal`, and leaves the fleet as it would be with every move done.
pub(crate) fn plan(mut pass: Pass, goal: &Goal) -> Plan {
    let plan = plan_within(&mut pass, goal);
    let faults = pass.policies.into_runners().into_iter().flat_map(|runner| runner.faults);
    Plan { faults: faults.collect(), ..plan }
}

/// The same, as a part of a longer pass, which keeps the scorers' faults.
pub(crate) fn plan_within(pass: &mut Pass, goal: &Goal) -> Plan {
    pass.moves_foreign = goal.moves_foreign;
    let before = pass.fleet().balance(&goal.weights);
    let mut plan = Plan { objective: goal.objective, before, ..Plan::default() };
    let spreads = Spreads::to_keep(pass.fleet(), goal);
    let mut planning = Planning::new(goal, &spreads);
    match goal.objective {
        Objective::Balance => by_balance::lower_balance(pass, &mut planning),
        Objective::Policy => by_policy::follow_policy(pass, &mut planning),
        Objective::Consolidate => by_consolidation::free_nodes(pass, &mut planning, &mut plan),
        Objective::Room => by_room::make_room(pass, &mut planning, &mut plan),
    }

    plan.warnings.extend(pass.answer.warnings.iter().cloned());
    plan.warnings.extend(caveats(pass, goal));
    if matches!(goal.objective, Objective::Balance | Objective::Policy) {
        if planning.moves.is_empty() {
            plan.warnings.extend(why_empty(pass, &planning));
        }
        plan.converged = !pass.stopped && !planning.skipped_for_budget && planning.moves_left() > 0;
        if plan.converged {
            plan.stuck = stuck::stuck(pass, &planning, &mut plan.warnings);
        }
    }
    Plan { moves: planning.moves, after: pass.fleet().balance(&goal.weights), ..plan }
}

/// Warnings about what the plan and its scores leave out.
fn caveats(pass: &Pass, goal: &Goal) -> Vec<String> {
    let mut warnings = Vec::new();
    if pass.stopped && !goal.persists {
        warnings.push("planning was cut short; the moves so far are valid".to_owned());
    }
    let pending = pass.fleet().pending_replicas();
    if pending > 0 && goal.objective != Objective::Room {
        let replicas = counted(pending, "replica");
        warnings.push(format!("{replicas} unplaced, and rebalancing places none"));
    }
    let migrating = pass.fleet().migrations().count() + pass.fleet().stand_ins().count();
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
