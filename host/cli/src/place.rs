//! `billet place`.

use std::path::PathBuf;

use billet_engine::answer::{Answer, Progress};
use billet_engine::{Explain, Fleet};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::exit::{Status, bad_input};
use crate::out_file::OutFile;
use crate::remote::Shared;
use crate::{assume, inputs, output, render};

/// A run with more replicas than this is summed up, unless `--explain` asks for each.
const LONG_RUN: usize = 20;

/// The arguments of `billet place`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: inputs::Args,
    #[command(flatten)]
    assume: assume::Args,
    #[command(flatten)]
    detail: Detail,
    /// Write the resulting fleet here: .json, Ganeti's .data, else YAML
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// How much of each decision to print.
#[derive(clap::Args)]
pub struct Detail {
    /// Candidates to show for each replica; `all` adds every refused node [default: 5]
    #[arg(long, value_name = "N|all")]
    pub explain: Option<Explain>,
}

impl Detail {
    fn sums_up(&self, replicas: usize, shared: &Shared) -> bool {
        replicas > LONG_RUN && self.explain.is_none() && !shared.json
    }

    /// Prints a server's answer, and gives the exit status that it calls for.
    pub fn show(&self, answer: &Answer, shared: &Shared) -> anyhow::Result<Status> {
        let replicas = answer.placements.len() + answer.unplaced.len();
        self.print(answer, None, shared, self.sums_up(replicas, shared))
    }

    fn print(
        &self,
        answer: &Answer,
        fleet: Option<&Fleet>,
        shared: &Shared,
        summed_up: bool,
    ) -> anyhow::Result<Status> {
        if shared.json {
            output::json(answer)?;
        } else {
            if summed_up {
                output::text(|out| render::summary(out, answer, fleet))?;
            } else {
                output::text(|out| render::decisions(out, answer))?;
            }
            output::warnings(&answer.warnings);
            output::faults(&answer.faults);
        }
        if let Some(scorer) =
            answer.unplaced.iter().find_map(|unplaced| unplaced.failed_by.as_ref())
        {
            output::error(&format!("scorer {scorer:?} faulted, and its on_fault is fail"));
        }
        Ok(status(answer))
    }
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    if shared.has_server() {
        return ask_server(&args, shared);
    }
    let out = args.out.as_deref().map(OutFile::new).transpose()?;
    let mut inputs = args.inputs.load_assuming(&args.assume, shared)?;

    let replicas = inputs.fleet.missing_replicas();
    let summed_up = args.detail.sums_up(replicas, shared);
    let explain =
        if summed_up { Explain::Best(0) } else { args.detail.explain.unwrap_or_default() };
    let bar = progress_bar(replicas)?;
    let mut tick = || {
        bar.inc(1);
        true
    };
    let mut answer = inputs.placer().explaining(explain).watched(&mut tick).place_all();
    bar.finish_and_clear();
    answer.warnings.retain(|warning| !inputs.warnings.contains(warning));
    answer.warnings.extend(inputs.fleet.misspelt_inputs(&inputs.policy));
    answer.warnings.splice(..0, inputs.warnings);

    // Saved before anything is printed, so that a reader who stops early does not lose the file.
    match out {
        Some(out) if status(&answer) == Status::Failed => {
            answer.warnings.push(format!("{} was not written", out.path.display()))
        }
        Some(out) => out.save(&inputs.fleet.to_spec(), &inputs.ganeti)?,
        None => {}
    }
    args.detail.print(&answer, Some(&inputs.fleet), shared, summed_up)
}

fn ask_server(args: &Args, shared: &Shared) -> anyhow::Result<Status> {
    if args.out.is_some() {
        return Err(bad_input(
            "with --server nothing changes, so there is no --out; see billet export",
        ));
    }
    let explain = args.detail.explain.map(|explain| explain.to_string());
    let mut body = json!({
        "workloads": args.inputs.for_server(shared)?,
        "policy": args.inputs.policy,
        "explain": explain,
    });
    args.assume.add_to(&mut body, shared)?;
    args.detail.show(&shared.client()?.post("/v1/placements").json(&body)?, shared)
}

fn status(answer: &Answer) -> Status {
    let is_refused = answer.workloads.iter().any(|workload| workload.status == Progress::Refused);
    if answer.unplaced.iter().any(|replica| replica.failed_by.is_some()) {
        Status::Failed
    } else if is_refused || !answer.unplaced.is_empty() {
        Status::Unplaced
    } else {
        Status::Done
    }
}

/// Drawn on standard error, and only if that is a terminal.
fn progress_bar(replicas: usize) -> anyhow::Result<ProgressBar> {
    if replicas <= LONG_RUN {
        return Ok(ProgressBar::hidden());
    }
    let style =
        ProgressStyle::with_template("placing {wide_bar} {human_pos}/{human_len} ({eta} left)")?;
    Ok(ProgressBar::new(replicas as u64).with_style(style))
}
