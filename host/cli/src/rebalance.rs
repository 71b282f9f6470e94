//! `billet rebalance`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use billet_engine::Span;
use billet_engine::plan::{Goal, NodeChoice, Objective, Plan};
use serde_json::{Value, json};
use ureq::http::Method;

use crate::exit::{Status, bad_input};
use crate::out_file::OutFile;
use crate::remote::Shared;
use crate::status::WeightsArg;
use crate::{assume, inputs, output, render};

/// The arguments of `billet rebalance`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: inputs::Args,
    #[command(flatten)]
    assume: assume::Args,
    /// What to move replicas for
    #[arg(long, default_value = "balance")]
    objective: ObjectiveArg,
    /// The pending workload, or a member of the gang, that the objective room is for
    #[arg(long = "for", value_name = "WORKLOAD", required_if_eq("objective", "room"))]
    workload: Option<String>,
    /// Free only these nodes: a name, or labels such as rack=r3. May be repeated
    #[arg(long, value_name = "NODES")]
    nodes: Vec<NodeChoice>,
    /// Free the nodes that are worth the most: watts, or a label that holds a number [default: 1 each]
    #[arg(long, value_name = "watts|LABEL")]
    value: Option<String>,
    /// What the nodes that stay must have free between them, such as 20% or cpu=20%,gpu=8
    #[arg(long, value_name = "AMOUNTS")]
    headroom: Option<String>,
    /// Search for this long, and give the best so far [default: a fixed effort, with the same result
    /// each time]
    #[arg(long, value_name = "DURATION")]
    time_limit: Option<Span>,
    /// Also move pods that another scheduler places, as advice. With files, consolidate and room
    /// always do
    #[arg(long, conflicts_with = "apply")]
    all_pods: bool,
    #[command(flatten)]
    weights: WeightsArg,
    /// The most replicas to move [default: until no move is worthwhile]
    #[arg(long, value_name = "N")]
    max_moves: Option<usize>,
    /// The least that a step must gain [default: 0.1% of the balance score ÷ nodes; or 10 points]
    #[arg(long, value_name = "GAIN")]
    min_gain: Option<f64>,
    /// The most replicas of one workload to move, unless it has a disruption_limit of its own
    #[arg(long, value_name = "N")]
    disruption_limit: Option<u32>,
    /// Leave alone a replica that was moved this recently [default: 10m]
    #[arg(long, value_name = "DURATION")]
    cooldown: Option<Span>,
    /// Move only what one version of a policy placed, such as default@3
    #[arg(long, value_name = "POLICY@N")]
    placed_by: Option<String>,
    /// Allow moves that leave replicas further from their spread rules
    #[arg(long)]
    may_worsen_spread: bool,
    /// Write the fleet as it would be after the moves: .json, Ganeti's .data, else YAML
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Have a server make the moves
    #[arg(long, conflicts_with_all = ["down", "assume"])]
    apply: bool,
    /// Have a server make the moves of a plan that --json printed earlier
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = [
            "apply",
            "objective",
            "max_moves",
            "min_gain",
            "placed_by",
            "cooldown",
            "disruption_limit",
            "workload",
            "nodes",
            "value",
            "headroom",
            "time_limit",
            "all_pods",
            "down",
            "assume",
        ]
    )]
    apply_plan: Option<PathBuf>,
    /// Drop the moves that a server has not started yet
    #[arg(long, conflicts_with_all = ["apply", "apply_plan"])]
    cancel: bool,
}

/// An [`Objective`], as the command line spells it.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ObjectiveArg {
    /// A lower balance score
    Balance,
    /// The nodes that the policy now prefers
    Policy,
    /// The most free nodes, and then the fewest moves
    Consolidate,
    /// The fewest moves after which a pending workload fits
    Room,
}

impl From<ObjectiveArg> for Objective {
    fn from(objective: ObjectiveArg) -> Self {
        match objective {
            ObjectiveArg::Balance => Self::Balance,
            ObjectiveArg::Policy => Self::Policy,
            ObjectiveArg::Consolidate => Self::Consolidate,
            ObjectiveArg::Room => Self::Room,
        }
    }
}

impl Args {
    fn goal(&self) -> anyhow::Result<Goal> {
        let objective = self.objective.into();
        let headroom = self.headroom.as_deref().map(str::parse).transpose();
        let goal = Goal {
            objective,
            weights: self.weights.parse()?,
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
            headroom: headroom.map_err(|cause: String| bad_input(cause))?.unwrap_or_default(),
            workload: self.workload.clone(),
        };
        goal.check().map_err(bad_input)?;
        Ok(goal)
    }
}

pub fn run(mut args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let mut goal = args.goal()?;
    if shared.has_server() || !args.inputs.has_files() {
        return ask_server(&args, &goal, shared);
    }
    if args.apply || args.apply_plan.is_some() || args.cancel {
        return Err(bad_input(
            "only a server applies a plan; with files, save the result with --out",
        ));
    }
    let out = args.out.as_deref().map(OutFile::new).transpose()?;
    goal.moves_foreign |= matches!(goal.objective, Objective::Consolidate | Objective::Room);
    args.inputs.keeps_pods_apart = goal.moves_foreign;
    // No preset vetoes, so an objective that reads no score needs none compiled.
    let reads_scores = matches!(goal.objective, Objective::Policy | Objective::Room);
    let mut inputs = if reads_scores || args.inputs.policy.is_some() || !args.assume.is_empty() {
        args.inputs.load_assuming(&args.assume, shared)?
    } else {
        args.inputs.load_without_policy(shared)?
    };
    inputs.settle(goal.workload.as_deref());
    inputs.fleet.check_goal(&goal).map_err(|error| bad_input(error.to_string()))?;

    let spinner = output::spinner("planning")?;
    let started = Instant::now();
    let mut go_on = || args.time_limit.is_none_or(|limit| started.elapsed() < limit.duration());
    let mut plan = inputs.placer().watched(&mut go_on).rebalance(&goal);
    spinner.finish_and_clear();
    plan.warnings.splice(..0, std::mem::take(&mut inputs.warnings));
    if let Some(out) = out {
        out.save(&inputs.fleet.to_spec(), &inputs.ganeti)?;
    }
    show(&json!(plan), &plan, shared)
}

fn show(reply: &Value, plan: &Plan, shared: &Shared) -> anyhow::Result<Status> {
    shared.show(reply, |out| render::plan(out, plan))?;
    if !shared.json {
        output::faults(&plan.faults);
    }
    let lacks_room = plan.room.as_ref().is_some_and(|room| room.reason.is_some());
    Ok(if lacks_room { Status::Unplaced } else { Status::Done })
}

fn ask_server(args: &Args, goal: &Goal, shared: &Shared) -> anyhow::Result<Status> {
    if args.inputs.has_files() {
        return Err(bad_input(inputs::SERVER_OR_FILES));
    }
    if args.inputs.policy.is_some() || args.out.is_some() {
        return Err(bad_input("--policy and --out work on fleet files, and none was named"));
    }
    args.inputs.refuse_now()?;
    let client = shared.client()?;
    if args.cancel {
        return shared.say(
            &client.call(Method::DELETE, "/v1/rebalance").send()?,
            "No more of its moves will start.",
        );
    }
    let earlier = args.apply_plan.as_deref().map(read_plan).transpose()?;
    let mut body = match &earlier {
        Some(plan) => json!({
            "objective": plan.objective,
            "weights": args.weights.text,
            "for": plan.room.as_ref().map(|room| &room.workload),
            "moves": plan.moves,
            "apply": true,
        }),
        None => json!({
            "objective": goal.objective,
            "weights": args.weights.text,
            "min_gain": goal.min_gain,
            "max_moves": goal.max_moves,
            "disruption_limit": goal.disruption_limit,
            "cooldown": goal.cooldown,
            "placed_by": goal.placed_by,
            "time_limit": args.time_limit,
            "nodes": goal.nodes,
            "value": goal.value,
            "headroom": args.headroom,
            "for": goal.workload,
            "all_pods": goal.moves_foreign,
            "apply": args.apply,
        }),
    };
    body["may_worsen_spread"] = json!(goal.may_worsen_spread);
    args.assume.add_to(&mut body, shared)?;
    // An older server refuses a field that it does not know, so those that say nothing are left out.
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|_, value| ![json!(null), json!(false), json!([])].contains(value));
    }
    if earlier.as_ref().is_some_and(|plan| plan.moves.is_empty()) {
        body["moves"] = json!([]);
    }
    let reply: Value = client.post("/v1/rebalance").json(&body)?;
    let mut plan: Plan = serde_json::from_value(reply.clone())?;
    if let Some(Plan { converged, freed, consolidation, room, .. }) = earlier {
        plan = Plan { converged, freed, consolidation, room, ..plan };
    }
    let status = show(&reply, &plan, shared)?;
    if !shared.json && !plan.moves.is_empty() {
        output::line(&match reply["applied"].as_bool() {
            Some(true) => format!(
                "Started {}; {} wait for those to end. See billet migration list.",
                reply["started"], reply["queued"]
            ),
            _ if goal.moves_foreign || !args.assume.is_empty() => "Nothing was moved.".to_owned(),
            _ => "Nothing was moved; add --apply.".to_owned(),
        })?;
    }
    Ok(status)
}

fn read_plan(path: &Path) -> anyhow::Result<Plan> {
    let source = billet_formats::Source::open(path)?;
    serde_json::from_str(&source.text)
        .map_err(|error| bad_input(format!("{}: this is not a plan: {error}", source.name)))
}
