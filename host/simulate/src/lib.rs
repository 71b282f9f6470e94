//! Runs a trace through the engine and real components, in simulated time.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod cluster;
mod fill;
pub mod html;
mod jobs;
mod measure;
mod meter;
mod outages;
mod queues;
mod replay;
mod report;
mod timeline;
mod tune;

use billet_catalog::Resolved;
use billet_engine::policy::Policy;
use billet_engine::{ChangeError, ScheduledFleet, Span, Timestamp, on_all_cores};
use billet_formats::{ReadError, Trace};

pub use fill::Fill;
pub use html::page;
pub use measure::{Measure, Spread};
pub use outages::{Outage, Outages};
pub use queues::QueueRule;
pub use report::{Outcome, Report};
pub use tune::{Bound, Goal, Tuned, Tuning};

use jobs::Jobs;
use meter::Meters;
use report::Run;

/// A comparison of policies: each runs the same trace on the same fleet, once for each seed.
pub struct Study {
    pub fleet: ScheduledFleet,
    pub trace: Trace,
    pub policies: Vec<Resolved>,
    pub seeds: Vec<u64>,
    pub experiment: Experiment,
    /// When the trace starts.
    pub start: Timestamp,
    /// Scorers' time differs from one run to the next, so it is reported only if asked for.
    pub timings: bool,
}

/// What is done with the trace.
pub enum Experiment {
    Replay(Box<Replay>),
    Fill(Fill),
}

/// The settings of a replay, in which jobs arrive, wait, run and end at the trace's times.
pub struct Replay {
    /// If `None`, each policy runs under the rule that suits it.
    pub queue: Option<QueueRule>,
    pub sample_every: Span,
    pub temp_limit: f64,
    /// Arrival times are divided by this.
    pub pace: f64,
    /// Each job arrives later by a random time up to this.
    pub jitter: Span,
    pub outages: Outages,
    /// Whether the report lists every job.
    pub each_job: bool,
    /// Its one scorer prices each replica when it starts.
    pub cost: Option<Policy>,
}

/// Why a study could not be run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Change(#[from] ChangeError),
}

/// A callback that is given the share of one run that has been done since its last call.
pub type Progress<'a> = &'a (dyn Fn(f64) + Sync);

impl Replay {
    pub fn is_random(&self) -> bool {
        self.jitter.ms() > 0 || self.outages.mean_uptime.is_some()
    }
}

impl Study {
    /// Runs every policy under every seed, on all cores. The result does not depend on how many.
    pub fn run(mut self, progress: Progress) -> Result<Report, Error> {
        let mut warnings = std::mem::take(&mut self.trace.warnings);
        let jobs = Jobs::new(
            &mut self.fleet,
            self.trace.jobs.split_off(0),
            self.trace.is_history,
            self.start,
            &mut warnings,
        )?;
        self.check(&jobs)?;
        self.run_jobs(&jobs, warnings, progress)
    }

    fn check(&mut self, jobs: &Jobs) -> Result<(), Error> {
        match &self.experiment {
            Experiment::Replay(replay) => match self.trace.untimed.take() {
                Some(error) => Err(error.into()),
                None => replay.outages.check(&self.fleet),
            },
            Experiment::Fill(fill) => fill.check(&self.fleet, jobs),
        }
    }

    fn run_jobs(
        &self,
        jobs: &Jobs,
        warnings: Vec<String>,
        progress: Progress,
    ) -> Result<Report, Error> {
        let total = self.policies.len() * self.seeds.len();
        let runs = on_all_cores(total, || |index| self.run_one(index, jobs, progress));
        let runs = runs.into_iter().collect::<Result<_, _>>()?;
        Ok(Report::new(self, jobs.all.len(), runs, warnings))
    }

    /// Runs one policy under one seed. Each run has plugin instances of its own, so that even its
    /// fuel is repeatable.
    fn run_one(&self, position: usize, jobs: &Jobs, progress: Progress) -> Result<Run, Error> {
        let resolved = &self.policies[position / self.seeds.len()];
        let seed = self.seeds[position % self.seeds.len()];
        let (policy, meters) = Meters::around(resolved)?;
        let mut run = Run::new(seed, policy.id.clone());
        match &self.experiment {
            Experiment::Replay(settings) => {
                let rule = settings.queue.unwrap_or(QueueRule::suiting(resolved.spec()));
                let learns_durations = resolved.spec().learned_durations;
                let scheduler = replay::Scheduler { policy: &policy, rule, learns_durations };
                run.queue = Some(rule);
                replay::run(self, settings, jobs, scheduler, &mut run, progress)?
            }
            Experiment::Fill(fill) => fill.run(self, jobs, &policy, &mut run, progress)?,
        }
        run.costs = meters.read(self.timings);
        Ok(run)
    }
}
