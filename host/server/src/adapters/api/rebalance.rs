//! The fleet's balance, and plans to better it.

use std::sync::Arc;

use billet_engine::Span;
use billet_engine::balance::{Health, Overview, Weights};
use billet_engine::plan::{Goal, Objective, Plan, PlannedMove};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::automation::Automation;
use crate::adapters::http::{Call, NoQuery, OptionalJson, Reply};
use crate::base::Problem;
use crate::services::{Heartbeats, Rebalancer, rebalancer};
use crate::state::{Published, QueuedMoves};
use crate::writer::{JobPriority, Writer};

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
    queue: QueuedMoves,
}

pub fn status(
    published: Arc<Published>,
    heartbeats: Arc<Heartbeats>,
    call: Call<Weighing>,
) -> Result<Reply<FleetStatus>, Problem> {
    let state = published.current();
    let overview = state.fleet.overview(&call.query.weights.unwrap_or_default());
    let health = state.fleet.health();
    Reply::json(&FleetStatus { automation: Automation::of(&heartbeats, &state), overview, health })
}

pub fn plan(
    published: Arc<Published>,
    rebalancer: Arc<Rebalancer>,
    call: Call<NoQuery, OptionalJson<Request>>,
) -> Result<Reply<Planned>, Problem> {
    let request: Request = call.body()?;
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
    let state = published.current();
    let plan = match moves {
        None if apply && state.fleet.migrations().next().is_some() => {
            return Err(Problem::conflict(
                "migrations are still under way, and a plan made now would count their replicas twice; wait for them to end",
            ));
        }
        None => rebalancer.plan(&state, &goal)?,
        Some(moves) => {
            Problem::at_most(moves.len(), billet_engine::limits::MOVES_PER_PLAN, "moves")?;
            let after = rebalancer.recheck(&state, &goal, &moves)?.balance(&goal.weights);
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
        rebalancer.apply_plan(&call.by, call.preconditions(), goal, plan.moves.clone())?;
    Reply::json(&Planned {
        revision,
        applied: true,
        started,
        queued: plan.moves.len() - started,
        plan,
    })
}

pub fn queued(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Queued>, Problem> {
    let state = published.current();
    Reply::json(&Queued {
        revision: state.revision,
        queue: QueuedMoves::clone(&state.queued_moves),
    })
}

pub fn cancel(writer: Arc<Writer>, call: Call<NoQuery>) -> Result<Reply<Queued>, Problem> {
    let (queue, revision) = call.write(&writer, JobPriority::High, move |txn| {
        rebalancer::cancel(txn, "it was cancelled")
            .map(|()| QueuedMoves::clone(&txn.state.queued_moves))
    })?;
    Reply::json(&Queued { revision, queue })
}
