//! `billet place`.

use std::path::PathBuf;

use billet_engine::answer::Answer;
use billet_engine::{Explain, Placer};
use billet_formats::Format;
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::{BadInput, Status};
use crate::inputs::{self, Inputs};
use crate::{output, render};

/// A run with more replicas than this is summed up, unless `--explain` asks for each.
const LONG_RUN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: inputs::Args,
    /// Candidates to show for each replica; `all` adds every refused node [default: 5]
    #[arg(long, value_name = "N|all")]
    explain: Option<Explain>,
    /// Write the resulting fleet here: JSON if the name ends in .json, else YAML
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let out = args.out.as_deref().map(|path| match Format::of(path) {
        Some(format) if path.as_os_str() != "-" => Ok((path, format)),
        _ => Err(BadInput(format!(
            "--out writes a YAML or JSON file, which {} is not",
            path.display()
        ))),
    });
    let out = out.transpose()?;
    let Inputs { mut fleet, policy, now, mut warnings } = args.inputs.load()?;

    let replicas = fleet.missing_replicas();
    let summed_up = replicas > LONG_RUN && args.explain.is_none() && !args.json;
    let explain = if summed_up { Explain::Best(0) } else { args.explain.unwrap_or_default() };
    let bar = progress_bar(replicas)?;
    let mut tick = || bar.inc(1);
    let mut answer =
        Placer::new(&mut fleet, &policy, now).explaining(explain).reporting(&mut tick).place_all();
    bar.finish_and_clear();
    warnings.append(&mut answer.warnings);
    answer.warnings = warnings;

    // Saved before anything is printed, so that a reader who stops early does not lose the file.
    let status = status(&answer);
    if let Some((path, format)) = out.filter(|_| status != Status::Failed) {
        billet_formats::save(path, |file| format.write(&fleet.to_spec(), file))?;
    }
    if args.json {
        output::json(&answer)?;
    } else {
        output::text(|out| match summed_up {
            true => render::summary(out, &answer, &fleet),
            false => render::decisions(out, &answer),
        })?;
        answer.warnings.iter().for_each(|warning| output::warning(warning));
        answer.faults.iter().for_each(|fault| output::warning(&render::fault(fault)));
    }
    if let Some(scorer) = answer.unplaced.iter().find_map(|unplaced| unplaced.failed_by.as_ref()) {
        let unsaved = out.map(|(path, _)| format!("; {} was not written", path.display()));
        output::error(&format!(
            "scorer {scorer:?} faulted, and its on_fault is fail{}",
            unsaved.unwrap_or_default()
        ));
    }
    Ok(status)
}

fn status(answer: &Answer) -> Status {
    match &answer.unplaced {
        unplaced if unplaced.iter().any(|it| it.failed_by.is_some()) => Status::Failed,
        unplaced if unplaced.is_empty() => Status::Done,
        _ => Status::Unplaced,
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
