//! `billet advise`.

use std::io::Write;
use std::path::PathBuf;

use billet_engine::advice::Advice;
use serde_json::{Value, json};

use crate::exit::{Status, bad_input};
use crate::remote::Shared;
use crate::{inputs, output, render};

/// The arguments of `billet advise`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: inputs::Args,
    /// A label whose values might each be lost. May be repeated [default: those for racks, zones,
    /// datacenters and regions]
    #[arg(long = "domain", value_name = "LABEL")]
    domains: Vec<String>,
    /// Also write the advice as one HTML page
    #[arg(long, visible_alias = "html", value_name = "FILE.html")]
    report: Option<PathBuf>,
}

pub fn run(mut args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let is_page =
        |path: &PathBuf| path.extension().is_some_and(|end| end == "html" || end == "htm");
    if !args.report.as_ref().is_none_or(is_page) {
        return Err(bad_input("--report writes an HTML page, so its name must end in .html"));
    }
    let reply = if shared.has_server() || !args.inputs.has_files() {
        ask_server(&args, shared)?
    } else {
        args.inputs.keeps_pods_apart = true;
        let mut inputs = args.inputs.load(shared)?;
        let spinner = output::spinner("looking")?;
        let advice = inputs.placer().advise(&args.domains);
        spinner.finish_and_clear();
        let mut advice = advice.map_err(|error| bad_input(error.to_string()))?;
        advice.warnings.splice(..0, inputs.warnings);
        advice.write_commands(&args.inputs.as_arguments(shared), args.inputs.policy.as_deref());
        json!(advice)
    };
    let advice: Advice = serde_json::from_value(reply.clone())?;
    if let Some(path) = &args.report {
        billet_formats::save(path, |file| write!(file, "{}", render::advice_page(&advice)))?;
    }
    shared.show(&reply, |out| render::advice(out, &advice))?;
    if !shared.json {
        output::faults(&advice.faults);
    }
    Ok(Status::Done)
}

fn ask_server(args: &Args, shared: &Shared) -> anyhow::Result<Value> {
    if args.inputs.has_files() {
        return Err(bad_input(inputs::SERVER_OR_FILES));
    }
    if args.inputs.policy.is_some() {
        return Err(bad_input(
            "a server judges workloads by their own policies; leave out --policy",
        ));
    }
    args.inputs.refuse_now()?;
    let domains = Some(args.domains.join(",")).filter(|list| !list.is_empty());
    shared.client()?.get("/v1/advice").query("domains", domains.as_ref()).send()
}
