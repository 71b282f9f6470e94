//! The fleet's balance, and plans to better it.

use billet_engine::Span;
use billet_engine::balance::{Health, Overview, Weights};
use billet_engine::plan::{Goal, Objective, Plan, PlannedMove};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::automation::Automation;
use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::problem::Problem;
use crate::rebalancer;
use crate::state::Queue;
use crate::writer::Urgency;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weighing {
    weights: Option<Weights>,
}

#[derive(Serialize, JsonSchema)]
pub struct FleetStatus {
    #[serde(flatten)]
    automation: Automation,
    #[serde(flatten)]
    overview: Overview,
    #[serde(flatten)]
    health: Health,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RebalanceRequest")]
pub struct Request {
    objective: Option<Objective>,
    weights: Option<Weights>,
    min_gain: Option<f64>,
    max_moves: Option<usize>,
    /// For the workloads that have none of their own.
    disruption_limit: Option<u32>,
    cooldown: Option<Span>,
    /// Only what this policy version placed, such as `default@3`.
    placed_by: Option<String>,
    /// Whether a move may leave replicas further from their `spread` rules.
    #[serde(default)]
    may_worsen_spread: bool,
    /// Those of an earlier plan, to check or to apply in place of a new one.
    moves: Option<Vec<PlannedMove>>,
    #[serde(default)]
    apply: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Planned {
    revision: Revision,
    applied: bool,
    /// Moves that are now migrations, and moves that wait for those to end.
    started: usize,
    queued: usize,
    #[serde(flatten)]
    plan: Plan,
}

#[derive(Serialize, JsonSchema)]
pub struct Queued {
    revision: Revision,
    #[serde(flatten)]
    queue: Queue,
}

pub fn status(app: &App, call: Call<Weighing>) -> Result<Reply<FleetStatus>, Problem> {
    let state = app.published.current();
    let overview = state.fleet.overview(&call.query.weights.unwrap_or_default());
    let health = state.fleet.health();
    Reply::json(&FleetStatus { automation: Automation::of(app, &state), overview, health })
}

pub fn plan(app: &App, call: Call<NoQuery>) -> Result<Reply<Planned>, Problem> {
    let request: Request = call.body_or_default()?;
    let Request { moves, apply, .. } = request;
    let objective = request.objective.unwrap_or_default();
    let goal = Goal {
        objective,
        weights: request.weights.unwrap_or_default(),
        min_gain: request.min_gain,
        max_moves: request.max_moves,
        disruption_limit: request.disruption_limit,
        cooldown: request.cooldown,
        placed_by: request.placed_by,
        may_worsen_spread: request.may_worsen_spread,
    };
    goal.check().map_err(Problem::bad_request)?;
    let state = app.published.current();
    let plan = match moves {
        None if apply && state.fleet.migrations().next().is_some() => {
            return Err(Problem::conflict(
                "migrations are still under way, and a plan made now would count their replicas twice; wait for them to end",
            ));
        }
        None => app.plan(&state, &goal)?,
        Some(moves) => {
            Problem::at_most(moves.len(), billet_engine::limits::MOVES_PER_PLAN, "moves")?;
            let after = app.recheck(&state, &goal, &moves)?.balance(&goal.weights);
            Plan {
                objective,
                moves,
                before: state.fleet.balance(&goal.weights),
                after,
                converged: false,
                stuck: Vec::new(),
                faults: Vec::new(),
                warnings: Vec::new(),
            }
        }
    };
    if !apply {
        return Reply::json(&Planned {
            revision: state.revision,
            applied: false,
            started: 0,
            queued: 0,
            plan,
        });
    }
    let (started, revision) =
        app.apply_plan(&call.by, call.if_match(), goal, plan.moves.clone())?;
    Reply::json(&Planned {
        revision,
        applied: true,
        started,
        queued: plan.moves.len() - started,
        plan,
    })
}

pub fn queued(app: &App, _: Call<NoQuery>) -> Result<Reply<Queued>, Problem> {
    let state = app.published.current();
    Reply::json(&Queued { revision: state.revision, queue: Queue::clone(&state.queue) })
}

pub fn cancel(app: &App, call: Call<NoQuery>) -> Result<Reply<Queued>, Problem> {
    let (queue, revision) = app.write_for(&call, Urgency::Next, move |txn| {
        rebalancer::cancel(txn, "it was cancelled").map(|()| Queue::clone(&txn.state.queue))
    })?;
    Reply::json(&Queued { revision, queue })
}
