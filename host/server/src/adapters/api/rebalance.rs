//! The fleet's balance, and plans to better it.

use std::sync::Arc;

use billet_engine::balance::{Health, Overview, Weights};
use billet_engine::plan::{Goal, NodeChoice, Objective, Plan, PlannedMove};
use billet_engine::{Assumptions, Span};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::automation::Automation;
use crate::adapters::http::{Call, NoQuery, OptionalJson, Reply};
use crate::base::{Problem, limits};
use crate::services::{Heartbeats, PlacementService, Rebalancer, rebalancer};
use crate::state::{Published, QueuedMoves, State};
use crate::writer::{JobPriority, Writer};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weighing {
    weights: Option<Weights>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct StatusQuery {
    weights: Option<Weights>,
    assume: Assumptions,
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
    /// The search stops after this long, with the best so far. `consolidate` uses all of it.
    time_limit: Option<Span>,
    /// The nodes that `consolidate` may free; all if left out.
    #[serde(default)]
    nodes: Vec<NodeChoice>,
    /// What a node is worth to `consolidate`: `watts`, or a label that holds a number.
    value: Option<String>,
    /// What `consolidate` must leave free, such as `20%` or `cpu=20%,gpu=8`.
    headroom: Option<String>,
    /// The pending workload that `room` is for.
    #[serde(rename = "for")]
    workload: Option<String>,
    /// Whether pods that another scheduler places may move too. Such a plan is only advice.
    #[serde(default)]
    all_pods: bool,
    #[serde(default)]
    assume: Assumptions,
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
    let weights = call.query.weights.unwrap_or_default();
    Reply::json(&FleetStatus::of(&published.current(), &heartbeats, &weights))
}

pub fn status_assuming(
    published: Arc<Published>,
    heartbeats: Arc<Heartbeats>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, OptionalJson<StatusQuery>>,
) -> Result<Reply<FleetStatus>, Problem> {
    let StatusQuery { weights, assume } = call.body()?;
    let state = published.current();
    let state =
        State { paused: state.paused, ..placement.assuming_settled(&state, &assume, None)? };
    Reply::json(&FleetStatus::of(&state, &heartbeats, &weights.unwrap_or_default()))
}

impl FleetStatus {
    fn of(state: &State, heartbeats: &Heartbeats, weights: &Weights) -> Self {
        let automation = Automation::of(heartbeats, state);
        Self { automation, overview: state.fleet.overview(weights), health: state.fleet.health() }
    }
}

impl Request {
    fn goal(&self) -> Result<Goal, String> {
        let objective = self.objective.unwrap_or_default();
        let goal = Goal {
            objective,
            weights: self.weights.clone().unwrap_or_default(),
            min_gain: self.min_gain,
            max_moves: self.max_moves,
            disruption_limit: self.disruption_limit,
            cooldown: self.cooldown,
            placed_by: self.placed_by.clone(),
            may_worsen_spread: self.may_worsen_spread,
            moves_foreign: self.all_pods,
            rests_replacements: false,
            persists: self.time_limit.is_some() && objective == Objective::Consolidate,
            nodes: self.nodes.clone(),
            value: self.value.clone(),
            headroom: self.headroom.as_deref().map(str::parse).transpose()?.unwrap_or_default(),
            workload: self.workload.clone(),
        };
        goal.check()?;
        if self.apply && (self.all_pods || !self.assume.is_empty()) {
            return Err("a plan with all_pods or with assumptions cannot be applied".to_owned());
        }
        if self.time_limit.is_some_and(|limit| limit.duration() > limits::PASS_TIME) {
            let seconds = limits::PASS_TIME.as_secs();
            return Err(format!("a server plans for at most {seconds}s; lower the time limit"));
        }
        Ok(goal)
    }
}

pub fn plan(
    published: Arc<Published>,
    rebalancer: Arc<Rebalancer>,
    call: Call<NoQuery, OptionalJson<Request>>,
) -> Result<Reply<Planned>, Problem> {
    let request: Request = call.body()?;
    let goal = request.goal().map_err(Problem::bad_request)?;
    let Request { moves, apply, time_limit, assume, .. } = request;
    let mut state = published.current();
    if !assume.is_empty() {
        let waiting = goal.workload.as_deref();
        state = rebalancer.placement.assuming_settled(&state, &assume, waiting)?.into();
    }
    let time = time_limit.map_or(limits::PASS_TIME, |limit| limit.duration());
    let plan = match moves {
        None if apply && state.fleet.has_moves_under_way() => {
            return Err(Problem::conflict(
                "migrations are still under way, and a plan made now would count their replicas twice; wait for them to end",
            ));
        }
        None => rebalancer.plan(&state, &goal, time)?,
        Some(moves) => {
            Problem::at_most(moves.len(), billet_engine::limits::MOVES_PER_PLAN, "moves")?;
            let after = rebalancer.recheck(&state, &goal, &moves)?.balance(&goal.weights);
            let before = state.fleet.balance(&goal.weights);
            Plan { objective: goal.objective, moves, before, after, ..Plan::default() }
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
