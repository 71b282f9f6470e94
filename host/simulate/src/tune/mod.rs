//! Searches a policy's weights on the first part of a trace, and judges the best on the rest.
//!
//! The rest plays no part in the search, and is run once. A gain that is only luck on the first part
//! is so unlikely to be reported as real.

mod candidates;
mod goal;

use billet_catalog::Resolved;
use billet_engine::ScheduledFleet;
use billet_engine::policy::ScorerSpec;
use billet_engine::wording::{counted, unknown};
use serde::Serialize;

use crate::jobs::Jobs;
use crate::{Error, Experiment, Progress, Study};
use candidates::Candidates;
use goal::Measures;
pub use goal::{Bound, Goal};

/// Candidates that run side by side. It is fixed, so that the result does not depend on the cores.
const ROUND: usize = 4;
const FEWEST_JOBS: usize = 5;

/// The settings of a search.
pub struct Tuning {
    pub goal: Goal,
    /// How many sets of weights to try.
    pub trials: usize,
    /// The share of the jobs, at the end of the trace, that is kept for judging.
    pub held_out_percent: f64,
    /// Scorers whose weights stay as they are.
    pub fixed: Vec<String>,
}

/// What a search found. This is the JSON that users get.
#[derive(Serialize)]
pub struct Tuned {
    /// Whether the best weights beat the start on the jobs that were held out.
    pub improved: bool,
    pub verdict: String,
    pub trials: usize,
    pub bounds: Vec<String>,
    pub weights: Vec<Weight>,
    pub searched: Comparison,
    pub held_out: Comparison,
    pub warnings: Vec<String>,
    /// The measure, then those that have bounds.
    #[serde(skip)]
    pub measures: Vec<String>,
    /// With the best weights.
    #[serde(skip)]
    pub policy: Resolved,
}

#[derive(Serialize)]
pub struct Weight {
    pub scorer: String,
    pub start: f64,
    pub best: f64,
}

/// Every measure on one part of the trace, under the first weights and under the best.
#[derive(Serialize)]
pub struct Comparison {
    pub jobs: usize,
    pub start: Measures,
    pub best: Measures,
}

/// Some of a trace's jobs, and the fleet that they run on.
struct Part {
    fleet: ScheduledFleet,
    jobs: Jobs,
}

impl Tuning {
    /// Tunes the study's one policy. `progress` is told of `trials + 3` runs for each seed.
    pub fn run(mut self, mut study: Study, progress: Progress) -> Result<Tuned, Error> {
        let start = study.policies[0].clone();
        let scorers: Vec<&ScorerSpec> = start.spec().all_scorers().collect();
        let first: Vec<f64> = scorers.iter().map(|scorer| scorer.weight).collect();
        let free = self.free_weights(&scorers)?;
        let mut warnings = std::mem::take(&mut study.trace.warnings);
        let [searched, held_out] = self.split(&mut study, &mut warnings)?;
        // Nearly any measure of a replay gains from leaving jobs out, and a cost from sending them
        // where it is unknown.
        if matches!(study.experiment, Experiment::Replay(_)) {
            self.goal.keep_from_rising("jobs_unplaced");
        }
        if self.goal.measures().any(|measure| matches!(&**measure, "cost_mean" | "cost_total")) {
            self.goal.keep_from_rising("cost_unknown");
        }
        let goal = &self.goal;

        let at_start = searched.measure(&mut study, vec![start.clone()], progress)?.remove(0);
        if at_start.is_empty() {
            return Err(Error::Usage("a scorer of the policy faults; see billet simulate".into()));
        }
        goal.check(&at_start).map_err(Error::Usage)?;
        let mut candidates = Candidates::new(&first, free, study.seeds[0]);
        let mut best = first.clone();
        let mut at_best = at_start.clone();
        let mut trials = 0;
        while trials < self.trials {
            let done = trials as f64 / self.trials as f64;
            let next = std::iter::from_fn(|| candidates.next(&best, done));
            let round: Vec<Vec<f64>> = next.take(ROUND.min(self.trials - trials)).collect();
            if round.is_empty() {
                break;
            }
            trials += round.len();
            let policies = round.iter().map(|weights| start.reweighted(weights)).collect();
            let results = searched.measure(&mut study, policies, progress)?;
            for (weights, measures) in round.into_iter().zip(results) {
                if goal.rank(&measures, &at_start) < goal.rank(&at_best, &at_start) {
                    best = weights;
                    at_best = measures;
                }
            }
        }

        let policy = start.reweighted(&best);
        let mut judged =
            held_out.measure(&mut study, vec![start.clone(), policy.clone()], progress)?;
        let searched = Comparison { jobs: searched.jobs.all.len(), start: at_start, best: at_best };
        let held_out = Comparison {
            jobs: held_out.jobs.all.len(),
            start: judged.remove(0),
            best: judged.remove(0),
        };
        let (improved, verdict) = self.verdict(&searched, &held_out, trials);
        let weight = |(scorer, &best): (&&ScorerSpec, &f64)| Weight {
            scorer: scorer.name().to_owned(),
            start: scorer.weight,
            best,
        };
        Ok(Tuned {
            improved,
            verdict,
            trials,
            bounds: goal.bounds.iter().map(Bound::to_string).collect(),
            weights: scorers.iter().zip(&best).map(weight).collect(),
            searched,
            held_out,
            warnings,
            measures: goal.measures().cloned().collect(),
            policy,
        })
    }

    fn free_weights(&self, scorers: &[&ScorerSpec]) -> Result<Vec<usize>, Error> {
        let names: Vec<&str> = scorers.iter().map(|scorer| scorer.name()).collect();
        if let Some(name) = self.fixed.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(Error::Usage(unknown("scorer", name, &names)));
        }
        let is_free = |&place: &usize| self.fixed.iter().all(|name| name != names[place]);
        let free: Vec<usize> = (0..names.len()).filter(is_free).collect();
        if free.is_empty() || names.len() < 2 {
            let cause = "there is nothing to tune: it takes two scorers, one of them not fixed";
            return Err(Error::Usage(cause.to_owned()));
        }
        Ok(free)
    }

    /// The jobs to search on, and the later ones to judge on. Those that already ran when a server's
    /// history began are in both.
    fn split(&self, study: &mut Study, warnings: &mut Vec<String>) -> Result<[Part; 2], Error> {
        let (running, mut earlier): (Vec<_>, Vec<_>) =
            study.trace.jobs.drain(..).partition(|job| !job.allocations.is_empty());
        let held_out = (earlier.len() as f64 * self.held_out_percent / 100.0).round() as usize;
        let later = earlier.split_off(earlier.len() - held_out);
        if earlier.len().min(later.len()) < FEWEST_JOBS {
            return Err(Error::Usage(format!(
                "the trace is too short: it gives {} to search on and {} to judge on, and each \
                 needs {FEWEST_JOBS}",
                counted(earlier.len(), "job"),
                later.len()
            )));
        }
        // Each part is the same fleet without any of the trace's workloads, and not only its own.
        let whole = [&running[..], &earlier, &later].concat();
        Jobs::new(&mut study.fleet, whole, false, study.start, warnings)?;
        let mut part = |mut jobs: Vec<billet_formats::Job>| {
            jobs.extend(running.iter().cloned());
            jobs.sort_by_key(|job| job.arrival);
            let mut fleet = study.fleet.clone();
            let jobs = Jobs::new(&mut fleet, jobs, false, study.start, &mut Vec::new())?;
            study.check(&jobs)?;
            Ok::<_, Error>(Part { fleet, jobs })
        };
        Ok([part(earlier)?, part(later)?])
    }

    /// Whether the best weights are better, and a sentence that says so.
    fn verdict(
        &self,
        searched: &Comparison,
        held_out: &Comparison,
        trials: usize,
    ) -> (bool, String) {
        let goal = &self.goal;
        let measure = &goal.measure;
        let broken = |part: &Comparison| {
            goal.bounds.iter().find(|bound| bound.excess(&part.best, &part.start) > 0.0)
        };
        let tried = counted(trials, "trial");
        let cause = if let Some(bound) = broken(searched) {
            format!("in {tried}, no weights kept the bound {bound}")
        } else if !goal.is_met_by(&searched.best, &searched.start) {
            let least = goal.least_gain_percent;
            format!("in {tried}, no weights within the bounds improved {measure} by over {least}%")
        } else if let Some(bound) = broken(held_out) {
            format!("the best weights break the bound {bound} on the held-out jobs")
        } else if !goal.is_met_by(&held_out.best, &held_out.start) {
            format!("the best weights of the search do not improve {measure} on the held-out jobs")
        } else {
            let start = held_out.start.get(measure).copied().unwrap_or(0.0);
            let best = held_out.best[measure];
            let change = if start == 0.0 {
                format!("goes from 0 to {best:.2}")
            } else {
                format!("changes by {:+.1}%", 100.0 * (best - start) / start.abs())
            };
            return (true, format!("On the held-out jobs, {measure} {change}, within the bounds."));
        };
        (false, format!("Nothing beats the start: {cause}."))
    }
}

impl Part {
    /// Runs each policy on these jobs. One under which a scorer faults has no measures.
    fn measure(
        &self,
        study: &mut Study,
        policies: Vec<Resolved>,
        progress: Progress,
    ) -> Result<Vec<Measures>, Error> {
        study.fleet = self.fleet.clone();
        study.policies = policies;
        let report = study.run_jobs(&self.jobs, Vec::new(), progress)?;
        let means = report.policies.into_iter().map(|outcome| {
            if !outcome.faults.is_empty() {
                return Measures::new();
            }
            outcome.measures.into_iter().map(|(key, spread)| (key, spread.mean)).collect()
        });
        Ok(means.collect())
    }
}
