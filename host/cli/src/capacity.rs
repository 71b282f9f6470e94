//! `billet capacity`.

use billet_engine::capacity::Capacity;
use serde_json::{Value, json};

use crate::exit::{Status, bad_input};
use crate::remote::Shared;
use crate::{assume, inputs, output, render};

/// The arguments of `billet capacity`.
#[derive(clap::Args)]
pub struct Args {
    /// The workload's name. For pods, a pod's or its controller's, as NAMESPACE/NAME
    workload: String,
    #[command(flatten)]
    inputs: inputs::Args,
    #[command(flatten)]
    assume: assume::Args,
}

pub fn run(Args { workload, mut inputs, assume }: Args, shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = if shared.has_server() || !inputs.has_files() {
        let workloads = inputs.for_server(shared)?;
        let mut body =
            json!({"workload": workload, "workloads": workloads, "policy": inputs.policy});
        assume.add_to(&mut body, shared)?;
        shared.client()?.post("/v1/capacity").json(&body)?
    } else {
        inputs.keeps_pods_apart = true;
        let mut inputs = inputs.load_assuming(&assume, shared)?;
        inputs.settle(Some(&workload));
        let counted = inputs.placer().capacity(&workload);
        let mut capacity = counted.map_err(|error| bad_input(error.to_string()))?;
        capacity.warnings.splice(..0, inputs.warnings);
        json!(capacity)
    };
    let capacity: Capacity = serde_json::from_value(reply.clone())?;
    shared.show(&reply, |out| render::capacity(out, &capacity))?;
    if !shared.json {
        output::faults(&capacity.faults);
    }
    Ok(Status::Done)
}
