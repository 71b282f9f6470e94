//! `billet rebalance`.

use std::path::PathBuf;

use billet_engine::Span;
use billet_engine::plan::{Goal, Objective, Plan};
use serde_json::{Value, json};
use ureq::http::Method;

use crate::exit::{Status, bad_input};
use crate::out_file::OutFile;
use crate::remote::Shared;
use crate::status::WeightsArg;
use crate::{inputs, output, render};

/// The arguments of `billet rebalance`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: inputs::Args,
    /// What to move replicas for: a lower balance score, or the nodes that the policy now prefers
    #[arg(long, default_value = "balance")]
    objective: ObjectiveArg,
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
    #[arg(long)]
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
    Balance,
    Policy,
}

impl From<ObjectiveArg> for Objective {
    fn from(objective: ObjectiveArg) -> Self {
        match objective {
            ObjectiveArg::Balance => Self::Balance,
            ObjectiveArg::Policy => Self::Policy,
        }
    }
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let Args { min_gain, max_moves, disruption_limit, cooldown, may_worsen_spread, .. } = args;
    let objective = args.objective.into();
    let weights = args.weights.parse()?;
    let placed_by = args.placed_by.clone();
    let goal = Goal {
        objective,
        weights,
        min_gain,
        max_moves,
        disruption_limit,
        cooldown,
        placed_by,
        may_worsen_spread,
    };
    goal.check().map_err(bad_input)?;
    if shared.has_server() || !args.inputs.has_files() {
        return ask_server(&args, &goal, shared);
    }
    if args.apply || args.apply_plan.is_some() || args.cancel {
        return Err(bad_input(
            "only a server applies a plan; with files, save the result with --out",
        ));
    }
    let out = args.out.as_deref().map(OutFile::new).transpose()?;
    // No preset vetoes, so the balance objective needs none compiled.
    let mut inputs = match (objective, &args.inputs.policy) {
        (Objective::Balance, None) => args.inputs.load_without_policy(shared)?,
        _ => args.inputs.load(shared)?,
    };
    let spinner = output::spinner("planning")?;
    let mut plan = inputs.placer().rebalance(&goal);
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
    Ok(Status::Done)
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
    let mut was_converged = false;
    let mut body = match &args.apply_plan {
        Some(path) => {
            let source = billet_formats::Source::open(path)?;
            let plan: Plan = serde_json::from_str(&source.text).map_err(|error| {
                bad_input(format!("{}: this is not a plan: {error}", source.name))
            })?;
            was_converged = plan.converged;
            json!({
                "objective": plan.objective,
                "weights": args.weights.text,
                "moves": plan.moves,
                "apply": true,
            })
        }
        None => json!({
            "objective": goal.objective,
            "weights": args.weights.text,
            "min_gain": goal.min_gain,
            "max_moves": goal.max_moves,
            "disruption_limit": goal.disruption_limit,
            "cooldown": goal.cooldown,
            "placed_by": goal.placed_by,
            "apply": args.apply,
        }),
    };
    // A server from before this field refuses a request that has it.
    if goal.may_worsen_spread {
        body["may_worsen_spread"] = json!(true);
    }
    let reply: Value = client.post("/v1/rebalance").json(&body)?;
    let mut plan: Plan = serde_json::from_value(reply.clone())?;
    plan.converged |= was_converged;
    show(&reply, &plan, shared)?;
    if !shared.json && !plan.moves.is_empty() {
        output::line(&match reply["applied"].as_bool() {
            Some(true) => format!(
                "Started {}; {} wait for those to end. See billet migration list.",
                reply["started"], reply["queued"]
            ),
            _ => "Nothing was moved; add --apply.".to_owned(),
        })?;
    }
    Ok(Status::Done)
}
