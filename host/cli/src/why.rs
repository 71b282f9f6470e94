//! `billet why`.

use billet_engine::why::{Standing, Why};
use serde_json::json;

use crate::exit::{Status, bad_input};
use crate::remote::Shared;
use crate::{inputs, output, render};

/// The arguments of `billet why`.
#[derive(clap::Args)]
pub struct Args {
    /// The workload's name
    workload: String,
    /// The node's name
    node: String,
    #[command(flatten)]
    inputs: inputs::Args,
    /// The replica to ask about [default: one that the node gets, else the first to be placed]
    #[arg(long, value_name = "N")]
    replica: Option<u32>,
}

pub fn run(
    Args { workload, node, inputs, replica }: Args,
    shared: &Shared,
) -> anyhow::Result<Status> {
    let why: Why = if shared.has_server() {
        let body = json!({
            "workload": workload,
            "node": node,
            "replica": replica,
            "workloads": inputs.for_server(shared)?,
            "policy": inputs.policy,
        });
        shared.client()?.post("/v1/why").json(&body)?
    } else {
        let mut inputs = inputs.load(shared)?;
        output::warnings(&inputs.warnings);
        let all = inputs.fleet.clone();
        let beside = all.workload_specs().map(|spec| spec.name.as_str());
        inputs
            .placer()
            .why(beside, &workload, &node, replica)
            .map_err(|error| bad_input(error.to_string()))?
    };
    if shared.json {
        output::json(&why)?;
    } else {
        output::text(|out| render::why(out, &why))?;
        if let Some(note) = &why.note {
            output::line(&format!("{note}."))?;
        }
        output::warnings(&why.warnings);
        output::faults(&why.faults);
    }
    Ok(if why.outcome == Standing::Failed { Status::Failed } else { Status::Done })
}
