//! The arguments that set up a simulation, which `billet simulate` and `billet policy tune` share.

use std::path::{Path, PathBuf};

use billet_catalog::{Catalog, Choice};
use billet_engine::{Span, Timestamp};
use billet_formats::{Source, Trace};
use billet_simulate::{
    Error, Experiment, Fill, Outage, Outages, Progress, QueueRule, Replay, Study,
};
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::bad_input;
use crate::inputs;
use crate::remote::Shared;

const MAX_POLICIES: usize = 16;
/// 2026-01-01, so that a trace without dates gives the same result on any day.
const START_MS: i64 = 1_767_225_600_000;
const STEPS_PER_RUN: f64 = 1e9;

/// A fleet, a trace, and what is done with it.
#[derive(clap::Args)]
pub struct StudyArgs {
    /// Fleet files. Workloads in them run throughout
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Jobs: SWF, sacct -P, a CSV of arrivals, openb's pods, or billet export --history; may be
    /// gzipped
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u32,
    /// How many seeds to run each policy under
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        value_parser = clap::value_parser!(u32).range(1..=1000)
    )]
    seeds: u32,
    /// When a trace without dates starts [default: 2026-01-01T00:00:00Z]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    #[command(flatten)]
    replay: ReplayArgs,
    #[command(flatten)]
    fill: FillArgs,
}

/// The options of a replay.
#[derive(clap::Args)]
#[command(next_help_heading = "Replaying")]
struct ReplayArgs {
    /// What happens behind a job that must wait [default: server for a policy that sets order or
    /// backfill, else strict]
    #[arg(long, value_name = "RULE")]
    queue: Option<Queue>,
    /// How often load and temperature reach the scorers
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = at_least_a_second)]
    sample_every: Span,
    /// Count the time that nodes spend hotter than this
    #[arg(long, value_name = "°C", default_value_t = 70.0, value_parser = between::<0, 1000>)]
    temp_limit: f64,
    /// Have jobs arrive this many times as fast
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    pace: f64,
    /// Delay each arrival by a random time up to this
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    jitter: Span,
    /// Fail a node: n1@2h+30m, or for good, n1@2h. May be repeated
    #[arg(long, value_name = "NODE@TIME[+DURATION]")]
    fail: Vec<Outage>,
    /// Fail nodes at random, each after this long on average
    #[arg(long, value_name = "DURATION", value_parser = at_least_a_second)]
    mtbf: Option<Span>,
    /// How long a random failure lasts
    #[arg(long, value_name = "DURATION", default_value = "1h", requires = "mtbf")]
    repair: Span,
    /// List each job's times and nodes in the JSON
    #[arg(long)]
    each_job: bool,
    /// Also report this formula, summed over the replicas' hours, such as node.label.price
    #[arg(long, value_name = "FORMULA", allow_hyphen_values = true)]
    cost: Option<String>,
}

/// The options of a fill experiment.
#[derive(clap::Args)]
#[command(next_help_heading = "Filling")]
struct FillArgs {
    /// In place of a replay, offer the jobs in random order, with none leaving, to fill a resource
    /// [default: gpu]
    #[arg(
        long,
        value_name = "RESOURCE",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "gpu",
        conflicts_with = "ReplayArgs"
    )]
    fill: Option<String>,
    /// Draw jobs until they ask for this much of it
    #[arg(
        long,
        value_name = "PERCENT",
        default_value_t = 130.0,
        value_parser = between::<1, 1000>,
        requires = "fill"
    )]
    demand: f64,
}

/// The values of `--queue`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Queue {
    /// Later jobs wait too
    Strict,
    /// Later jobs that fit go ahead
    Pass,
    /// As on a server: fair share, priority, order, reservations and backfill
    Server,
}

impl From<Queue> for QueueRule {
    fn from(queue: Queue) -> Self {
        match queue {
            Queue::Strict => Self::Strict,
            Queue::Pass => Self::Pass,
            Queue::Server => Self::Server,
        }
    }
}

fn at_least_a_second(text: &str) -> Result<Span, String> {
    let span: Span = text.parse()?;
    if span.ms() < 1000 {
        return Err("it must be 1s or more".into());
    }
    Ok(span)
}

fn within(text: &str, low: f64, high: f64) -> Result<f64, String> {
    let number =
        text.trim_end_matches('%').parse().ok().filter(|number| (low..=high).contains(number));
    number.ok_or_else(|| format!("expected a number from {low} to {high}"))
}

pub fn between<const LOW: u32, const HIGH: u32>(text: &str) -> Result<f64, String> {
    within(text, LOW.into(), HIGH.into())
}

fn factor(text: &str) -> Result<f64, String> {
    within(text, 0.001, 1e6)
}

impl ReplayArgs {
    fn replay(self, catalog: &Catalog) -> anyhow::Result<Replay> {
        let cost = self.cost.map(|formula| catalog.cost(&formula));
        Ok(Replay {
            queue: self.queue.map(QueueRule::from),
            sample_every: self.sample_every,
            temp_limit: self.temp_limit,
            pace: self.pace,
            jitter: self.jitter,
            outages: Outages { planned: self.fail, mean_uptime: self.mtbf, repair: self.repair },
            each_job: self.each_job,
            cost: cost.transpose().map_err(bad_input)?,
        })
    }
}

impl StudyArgs {
    pub fn study(self, policy_names: &[String], shared: &Shared) -> anyhow::Result<Study> {
        billet_engine::limits::at_most(policy_names.len(), MAX_POLICIES, "policies")
            .map_err(bad_input)?;
        let choices: Vec<Choice> = policy_names.iter().map(|text| Choice::of(text)).collect();
        let paths = self.files.iter().chain([&self.trace]).map(PathBuf::as_path);
        inputs::once_from_stdin(paths.chain(choices.iter().filter_map(Choice::path)))?;

        let reader = inputs::read(&self.files, shared)?;
        let mut trace = Trace::read(&Source::open(&self.trace)?, reader.nodes())?;
        let start = self.now.or(trace.start).unwrap_or(Timestamp::from_unix_ms(START_MS));
        let (fleet, warnings) = reader.finish(start)?;
        trace.warnings.splice(..0, warnings);
        if fleet.node_count() == 0 {
            return Err(bad_input("the fleet files hold no nodes; the jobs go under --trace"));
        }

        let catalog = crate::sandbox::local_catalog()?;
        let mut policies = Vec::<billet_catalog::Resolved>::new();
        for (choice, typed) in choices.iter().zip(policy_names) {
            let mut policy = catalog.resolve(choice)?;
            if policies.iter().any(|other| other.name == policy.name) {
                policy.name.clone_from(typed);
            }
            policies.push(policy);
        }
        let experiment = match self.fill.fill {
            Some(resource) => Experiment::Fill(Fill { resource, demand_percent: self.fill.demand }),
            None => Experiment::Replay(Box::new(self.replay.replay(&catalog)?)),
        };
        let mut seeds: Vec<u64> = (self.seed.into()..).take(self.seeds as usize).collect();
        if matches!(&experiment, Experiment::Replay(replay) if !replay.is_random())
            && seeds.len() > 1
        {
            trace.warnings.push(
                "without --jitter or --mtbf every seed gives the same, so one was run".into(),
            );
            seeds.truncate(1);
        }
        Ok(Study { fleet, trace, policies, seeds, experiment, start, timings: false })
    }
}

/// Refuses, before a long run, a file that could not be written after it.
pub fn require_folder_of(file: &Path, what: &str) -> anyhow::Result<()> {
    match file.parent() {
        Some(folder) if !folder.as_os_str().is_empty() && !folder.is_dir() => {
            Err(bad_input(format!("there is no folder {} for {what}", folder.display())))
        }
        _ => Ok(()),
    }
}

/// Shows a bar while `work` does this many `runs` of a trace.
pub fn with_progress<T>(
    doing: &str,
    runs: usize,
    work: impl FnOnce(Progress) -> Result<T, Error>,
) -> anyhow::Result<T> {
    let template = format!("{doing} {{wide_bar}} {{percent}}% ({{eta}} left)");
    let steps = runs as f64 * STEPS_PER_RUN;
    let bar = ProgressBar::new(steps as u64).with_style(ProgressStyle::with_template(&template)?);
    let result = work(&|share| bar.inc((share * STEPS_PER_RUN) as u64));
    bar.finish_and_clear();
    result.map_err(|error| match error {
        Error::Read(error) => error.into(),
        other => bad_input(other.to_string()),
    })
}
