//! `billet why`.

use billet_engine::why::{Standing, Why};
use serde_json::json;

use crate::exit::{Status, bad_input};
use crate::remote::Shared;
use crate::{inputs, output, render};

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
        let body = json!({"workload": workload, "node": node, "replica": replica, "workloads": inputs.for_server(shared)?, "policy": inputs.policy});
        shared.client()?.post("/v1/why").json(&body)?
    } else {
        let mut inputs = inputs.load(shared)?;
        inputs.warnings.iter().for_each(|warning| output::warning(warning));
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
        why.note.iter().try_for_each(|note| output::line(&format!("{note}.")))?;
        why.warnings.iter().for_each(|warning| output::warning(warning));
        why.faults.iter().for_each(|fault| output::warning(&render::fault(fault)));
    }
    Ok(if why.outcome == Standing::Failed { Status::Failed } else { Status::Done })
}
