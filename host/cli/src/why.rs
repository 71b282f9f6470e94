//! `billet why`.

use billet_engine::Placer;
use billet_engine::why::Standing;

use crate::exit::{BadInput, Status};
use crate::inputs::{self, Inputs};
use crate::{output, render};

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
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let Inputs { mut fleet, policy, now, warnings } = args.inputs.load()?;
    let why = Placer::new(&mut fleet, &policy, now).why(&args.workload, &args.node, args.replica);
    let why = why.map_err(|error| BadInput(error.to_string()))?;
    if args.json {
        output::json(&why)?;
    } else {
        output::text(|out| render::why(out, &why))?;
        why.faults.iter().for_each(|fault| output::warning(&render::fault(fault)));
    }
    warnings.iter().for_each(|warning| output::warning(warning));
    Ok(if why.outcome == Standing::Failed { Status::Failed } else { Status::Done })
}
