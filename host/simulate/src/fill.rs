//! Offers a fleet more than it can hold, with nothing leaving, to see how much of it can be used.

use billet_engine::Fleet;
use billet_engine::policy::Policy;
use fastrand::Rng;
use serde::Serialize;

use crate::jobs::{self, Job, Jobs};
use crate::measure::Unit;
use crate::report::Run;
use crate::{Error, Progress, Study};

/// Bounds a trace of tiny requests against a large fleet.
const MAX_JOBS: u128 = 1_000_000;

/// The settings of a fill experiment.
pub struct Fill {
    pub resource: String,
    /// How much the jobs ask for in all, as a percentage of the resource's capacity.
    pub demand_percent: f64,
}

/// A point on the fill curve. Both figures are in percent of capacity.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Level {
    pub asked: f64,
    pub allocated: f64,
}

impl Fill {
    fn capacity(&self, fleet: &Fleet) -> u128 {
        fleet.usage().get(self.resource.as_str()).map_or(0, |usage| usage.capacity)
    }

    fn target(&self, fleet: &Fleet) -> u128 {
        (self.capacity(fleet) as f64 * self.demand_percent / 100.0) as u128
    }

    pub(crate) fn check(&self, fleet: &Fleet, jobs: &Jobs) -> Result<(), Error> {
        let resource = &self.resource;
        let asked: u128 = jobs.all.iter().map(|job| job.demand(resource)).sum();
        let cause = if self.capacity(fleet) == 0 {
            format!("no node has any {resource:?}; name another, as in --fill=cpu")
        } else if asked == 0 {
            format!("no job requests {resource:?}; name another, as in --fill=cpu")
        } else if self.target(fleet).saturating_mul(jobs.all.len() as u128) / asked > MAX_JOBS {
            format!("filling {resource:?} would take over the limit of {MAX_JOBS} jobs")
        } else {
            return Ok(());
        };
        Err(Error::Usage(cause))
    }

    /// The jobs shuffled, then drawn with replacement, until they ask for the target.
    fn order<'a>(&self, jobs: &'a Jobs, target: u128, seed: u64) -> Vec<&'a Job> {
        let mut rng = Rng::with_seed(seed);
        let mut shuffled: Vec<_> = jobs.all.iter().collect();
        // Drawn as 64 bits, so that the order does not depend on the size of a word.
        let mut below = |bound: usize| rng.u64(..bound as u64) as usize;
        for index in 1..shuffled.len() {
            shuffled.swap(index, below(index + 1));
        }
        let drawn = std::iter::repeat_with(|| &jobs.all[below(jobs.all.len())]);
        let mut asked = 0;
        let mut order = Vec::new();
        for job in shuffled.into_iter().chain(drawn) {
            if asked >= target {
                break;
            }
            asked += job.demand(&self.resource);
            order.push(job);
        }
        order
    }

    /// Places the jobs one by one, and records how full the fleet gets. A scorer learns of each job
    /// only as it arrives. A job that is refused stays declared.
    pub(crate) fn run(
        &self,
        study: &Study,
        jobs: &Jobs,
        policy: &Policy,
        run: &mut Run,
        progress: Progress,
    ) -> Result<(), Error> {
        let mut fleet = study.fleet.clone();
        let capacity = self.capacity(&study.fleet);
        let order = self.order(jobs, self.target(&fleet), run.seed);
        let percent = |milli: u128, of: u128| 100.0 * milli as f64 / of as f64;
        let mut asked = 0;
        let mut placed = 0;
        for (number, job) in order.iter().enumerate() {
            let copy = job.copy(number);
            copy.declare(&mut fleet, study.start)?;
            let answer = copy.place(&mut fleet, policy, study.start);
            run.note(&answer);
            placed += usize::from(jobs::refusal(&answer).is_none());
            asked += job.demand(&self.resource);
            let is_last = number + 1 == order.len();
            if is_last || percent(asked, capacity) >= (run.levels.len() + 1) as f64 {
                let used = fleet.usage()[self.resource.as_str()].used;
                run.levels.push(Level {
                    asked: percent(asked, capacity),
                    allocated: percent(used, capacity),
                });
            }
            progress(1.0 / order.len() as f64);
        }

        let mut usage: Vec<_> =
            fleet.usage().into_iter().filter(|(_, usage)| usage.capacity > 0).collect();
        usage.sort_by_key(|&(name, _)| name != self.resource);
        for (name, total) in usage {
            let key = format!("allocated_percent.{name}");
            let label = format!("{name} allocated");
            run.measure(&key, &label, Unit::Percent, percent(total.used, total.capacity));
        }
        run.measure("jobs_placed", "jobs placed", Unit::Count, placed as f64);
        run.measure("jobs_unplaced", "jobs unplaced", Unit::Count, (order.len() - placed) as f64);
        Ok(())
    }
}
