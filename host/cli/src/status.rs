//! `billet status`.

use std::path::PathBuf;

use billet_engine::balance::{Health, Overview, Weights};
use serde_json::{Value, json};

use crate::exit::{Status, bad_input};
use crate::inputs::Inputs;
use crate::remote::Shared;
use crate::{assume, inputs, output, render};

/// The arguments of `billet status`.
#[derive(clap::Args)]
pub struct Args {
    /// Fleet files, merged in any order; - is standard input. With none, a server is asked
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    weights: WeightsArg,
    #[command(flatten)]
    assume: assume::Args,
}

/// The option that weighs the parts of the balance score.
#[derive(clap::Args)]
pub struct WeightsArg {
    /// Of the balance score's parts: default, hbal, or changes such as n1_score=4,free_disk_cv=0
    #[arg(long = "weights", value_name = "WEIGHTS", default_value = "default")]
    pub text: String,
}

impl WeightsArg {
    pub fn parse(&self) -> anyhow::Result<Weights> {
        self.text.parse().map_err(|cause| bad_input(format!("--weights: {cause}")))
    }
}

pub fn run(
    Args { files, weights: asked, assume }: Args,
    shared: &Shared,
) -> anyhow::Result<Status> {
    let weights = asked.parse()?;
    let reply: Value = if files.is_empty() && !assume.is_empty() {
        let body = json!({"weights": asked.text, "assume": assume.read(shared)?});
        shared.client()?.post("/v1/status").json(&body)?
    } else if files.is_empty() {
        shared.client()?.get("/v1/status").query("weights", Some(&asked.text)).send()?
    } else if shared.has_server() {
        return Err(bad_input(inputs::SERVER_OR_FILES));
    } else {
        let files = inputs::Args::of_files(files);
        let mut inputs = if assume.is_empty() {
            files.load_without_policy(shared)?
        } else {
            files.load_assuming(&assume, shared)?
        };
        inputs.settle(None);
        let Inputs { fleet, warnings, .. } = inputs;
        let mut reply = json!(fleet.overview(&weights));
        let health = fleet.health();
        reply["not_evacuable"] = json!(health.not_evacuable);
        reply["conflicts"] = json!(health.conflicts);
        reply["warnings"] =
            warnings.into_iter().chain(fleet.overbooking(fleet.node_names())).collect();
        reply
    };
    let overview: Overview = serde_json::from_value(reply.clone())?;
    let health: Health = serde_json::from_value(reply.clone())?;
    shared.show(&reply, |out| render::overview(out, &overview, &health, &weights))?;
    for (field, note) in [
        ("paused", "automatic moves and evictions are paused"),
        ("holding_off", "replicas on silent nodes are being left where they are"),
    ] {
        if reply[field] == true && !shared.json {
            output::warning(note);
        }
    }
    Ok(Status::Done)
}
