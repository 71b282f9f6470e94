//! `billet policy tune`.

use std::path::{Path, PathBuf};

use billet_catalog::Choice;
use billet_engine::policy::WrittenPolicy;
use billet_formats::Format;
use billet_simulate::{Bound, Goal, Tuned, Tuning};
use serde_json::json;

use crate::exit::{Status, bad_input};
use crate::remote::Shared;
use crate::render;
use crate::study::{StudyArgs, between, require_folder_of, with_progress};

/// The arguments of `billet policy tune`.
#[derive(clap::Args)]
pub struct Args {
    /// The preset or policy file to start from
    #[arg(long, value_name = "NAME|FILE", default_value = "default")]
    policy: String,
    /// The measure to lower, by its name in billet simulate --json, such as energy_kwh or cost_mean
    #[arg(long, alias = "minimise", value_name = "MEASURE", required_unless_present = "maximize")]
    minimize: Option<String>,
    /// The measure to raise, such as allocated_percent.gpu
    #[arg(long, alias = "maximise", value_name = "MEASURE", conflicts_with = "minimize")]
    maximize: Option<String>,
    /// Keep another measure within a value, 'wait_p95_s<=600', or a change from the start,
    /// 'peak_temp_c<=+5%'. May be repeated
    #[arg(long = "bound", value_name = "BOUND")]
    bounds: Vec<Bound>,
    /// Leave this scorer's weight as it is. May be repeated
    #[arg(long = "fix", value_name = "SCORER")]
    fixed: Vec<String>,
    /// How many sets of weights to try
    #[arg(
        long,
        value_name = "N",
        default_value_t = 60,
        value_parser = clap::value_parser!(u16).range(1..=10_000)
    )]
    trials: u16,
    /// Judge on this much of the jobs, at the end of the trace, which the search does not see
    #[arg(long, value_name = "PERCENT", default_value_t = 30.0, value_parser = between::<5, 95>)]
    hold_out: f64,
    /// Count a smaller gain as none
    #[arg(long, value_name = "PERCENT", default_value_t = 0.5, value_parser = between::<0, 100>)]
    min_gain: f64,
    /// Write the better policy here, if there is one [default: NAME-tuned.yaml, if that is new]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let choice = Choice::of(&args.policy);
    let usual_out = PathBuf::from(format!("{}-tuned.yaml", choice.name()));
    if args.out.is_none() && usual_out.exists() {
        let file = usual_out.display();
        return Err(bad_input(format!("{file} exists; to replace it, add --out {file}")));
    }
    let out = args.out.unwrap_or(usual_out);
    require_folder_of(&out, "the policy")?;
    let format =
        Format::of(&out).ok_or_else(|| bad_input("a policy is written as YAML or JSON"))?;

    let study = args.study.study(&[args.policy], shared)?;
    let goal = Goal {
        is_maximized: args.maximize.is_some(),
        measure: args.minimize.or(args.maximize).unwrap_or_default(),
        bounds: args.bounds,
        least_gain_percent: args.min_gain,
    };
    let tuning = Tuning {
        goal,
        trials: args.trials.into(),
        held_out_percent: args.hold_out,
        fixed: args.fixed,
    };
    let runs = (tuning.trials + 3) * study.seeds.len();
    let tuned = with_progress("tuning", runs, |progress| tuning.run(study, progress))?;

    let mut saved = Ok(());
    if tuned.improved {
        let policy = written(&tuned, &choice, &out)?;
        saved = billet_formats::save(&out, |file| format.write(&policy, file));
    }
    // Printed even if the policy cannot be saved, since the search may have been long.
    let file = Some(out.as_path()).filter(|_| tuned.improved && saved.is_ok());
    let mut reply = json!(tuned);
    reply["file"] = json!(file);
    shared.show(&reply, |text| render::tuning(text, &tuned, file))?;
    saved?;
    Ok(Status::Done)
}

/// The tuned policy as a file at `out`. A component's path is relative to the policy's file, so in
/// another folder it is written in full.
fn written(tuned: &Tuned, start: &Choice, out: &Path) -> anyhow::Result<WrittenPolicy> {
    let mut spec = tuned.policy.spec().clone();
    if start.path().and_then(Path::parent) != out.parent() {
        for scorer in spec.all_scorers_mut() {
            if let Some(path) = start.component(&scorer.plugin) {
                scorer.plugin = std::path::absolute(path)?.to_string_lossy().into_owned();
            }
        }
    }
    Ok(WrittenPolicy::from(&spec))
}
