//! `billet why`.

use billet_engine::waiting::Precedence;
use billet_engine::why::{Standing, Why};
use serde_json::json;

use crate::exit::{Status, bad_input};
use crate::remote::Shared;
use crate::{assume, inputs, output, render};

/// The arguments of `billet why`.
#[derive(clap::Args)]
pub struct Args {
    /// The workload's name. On a server, a pod's or its controller's, as NAMESPACE/NAME
    workload: String,
    /// The node's name. With --behind there is none, and the files come next
    #[arg(required_unless_present = "behind")]
    node: Option<String>,
    #[command(flatten)]
    inputs: inputs::Args,
    #[command(flatten)]
    assume: assume::Args,
    /// The replica to ask about [default: one that the node gets, else the first to be placed]
    #[arg(long, value_name = "N")]
    replica: Option<u32>,
    /// Ask which goes first, the workload or this other one that waits, and why
    #[arg(long, value_name = "WORKLOAD", conflicts_with_all = ["replica", "down", "assume"])]
    behind: Option<String>,
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let Args { workload, node, mut inputs, assume, replica, behind } = args;
    let Some(other) = behind else {
        return about_node(&workload, &node.unwrap_or_default(), replica, &inputs, &assume, shared);
    };
    if let Some(file) = node {
        inputs.add_first_file(file.into());
    }
    about_precedence(&workload, &other, &inputs, shared)
}

fn about_precedence(
    workload: &str,
    other: &str,
    inputs: &inputs::Args,
    shared: &Shared,
) -> anyhow::Result<Status> {
    let precedence: Precedence = if shared.has_server() {
        inputs.refuse_now()?;
        if inputs.has_files() {
            return Err(bad_input(inputs::SERVER_OR_FILES));
        }
        if inputs.policy.is_some() {
            return Err(bad_input(
                "a server orders workloads by their own policies; leave out --policy",
            ));
        }
        let client = shared.client()?;
        let call = client.get("/v1/workloads").item(workload).item("precedence");
        call.query("other", Some(other)).send()?
    } else {
        let mut inputs = inputs.load(shared)?;
        output::warnings(&inputs.warnings);
        let precedence = inputs.placer().precedence(workload, other);
        precedence.map_err(|error| bad_input(error.to_string()))?
    };
    if shared.json {
        output::json(&precedence)?;
    } else {
        output::text(|out| render::precedence(out, &precedence))?;
        output::warnings(&precedence.warnings);
        output::faults(&precedence.faults);
    }
    Ok(Status::Done)
}

fn about_node(
    workload: &str,
    node: &str,
    replica: Option<u32>,
    inputs: &inputs::Args,
    assume: &assume::Args,
    shared: &Shared,
) -> anyhow::Result<Status> {
    let why: Why = if shared.has_server() {
        let mut body = json!({
            "workload": workload,
            "node": node,
            "replica": replica,
            "workloads": inputs.for_server(shared)?,
            "policy": inputs.policy,
        });
        assume.add_to(&mut body, shared)?;
        shared.client()?.post("/v1/why").json(&body)?
    } else {
        let mut inputs = inputs.load_assuming(assume, shared)?;
        inputs.settle(Some(workload));
        output::warnings(&inputs.warnings);
        let all = inputs.fleet.clone();
        let beside = all.workload_specs().map(|spec| spec.name.as_str());
        inputs
            .placer()
            .why(beside, workload, node, replica)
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
