//! `billet simulate`.

use std::io::Write;
use std::path::{Path, PathBuf};

use billet_simulate::{Report, Study};

use crate::exit::Status;
use crate::remote::Shared;
use crate::study::{StudyArgs, require_folder_of, with_progress};
use crate::{output, render};

/// The arguments of `billet simulate`.
#[derive(clap::Args)]
pub struct Args {
    /// A preset or a policy file; repeat it to compare several
    #[arg(long = "policy", value_name = "NAME|FILE", default_value = "default")]
    policies: Vec<String>,
    /// Also write a page with plots here; or JSON, if the name ends in .json
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Add each scorer's time, which differs from run to run
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let page = args.report;
    if let Some(path) = &page {
        require_folder_of(path, "the report")?;
    }
    let study = Study { timings: args.timings, ..args.study.study(&args.policies, shared)? };
    let runs = study.policies.len() * study.seeds.len();
    let report = with_progress("simulating", runs, |progress| study.run(progress))?;

    // Printed even if the page cannot be saved, since the run may have been long.
    let saved = match page {
        Some(path) => save(&report, &path),
        None => Ok(()),
    };
    print(&report, shared)?;
    saved?;
    let runs = || report.policies.iter().flat_map(|outcome| &outcome.runs);
    if runs().any(|run| run.has_failed) {
        Ok(Status::Failed)
    } else if runs().any(|run| run.unplaced_count > 0) {
        Ok(Status::Unplaced)
    } else {
        Ok(Status::Done)
    }
}

fn save(report: &Report, path: &Path) -> anyhow::Result<()> {
    billet_formats::save(path, |file| {
        if path.extension().is_some_and(|extension| extension == "json") {
            billet_formats::Format::Json.write(report, file)
        } else {
            file.write_all(billet_simulate::page(report).to_string().as_bytes())
        }
    })?;
    Ok(())
}

fn print(report: &Report, shared: &Shared) -> anyhow::Result<()> {
    if shared.json {
        return output::json(report);
    }
    output::text(|out| render::simulation(out, report))?;
    output::warnings(&report.warnings);
    for outcome in &report.policies {
        for fault in &outcome.faults {
            output::warning(&format!("under {}, {}", outcome.policy.name, render::fault(fault)));
        }
    }
    Ok(())
}
