//! How much of the fleet each team's queue had, and how long its jobs waited.
//!
//! Every job runs in the end, so a share of the whole run shows what a team asked for. What the
//! weights gave it shows only in the *contended* time, when every queue has a job waiting.

use std::collections::BTreeMap;

use billet_engine::Fleet;

use super::JobState;
use super::summary::statistics;
use crate::cluster::SimulatedCluster;
use crate::jobs::Job;
use crate::measure::Unit;
use crate::report::Run;

/// The time that has passed since the first arrival.
#[derive(Clone, Copy, Default)]
struct Clock {
    whole_ms: i64,
    contended_ms: i64,
}

/// One queue that has jobs of its own.
#[derive(Clone)]
struct Team {
    waiting: usize,
    /// For each resource: the share of it that its jobs had, times milliseconds.
    used: Vec<f64>,
    used_contended: Vec<f64>,
}

/// The use of each queue over one run.
#[derive(Default)]
pub struct Shares {
    /// Each resource's name and capacity.
    resources: Vec<(String, u128)>,
    /// The index in `teams` of each queue.
    indexes: BTreeMap<String, usize>,
    teams: Vec<Team>,
    teams_waiting: usize,
    /// By position: each job's team, and when it last started. Empty if the fleet has no queues.
    jobs: Vec<(usize, Clock)>,
    start_ms: i64,
    clock: Clock,
}

impl Shares {
    /// `jobs` are in order of position.
    pub fn new<'a>(
        fleet: &Fleet,
        cluster: &SimulatedCluster,
        jobs: impl Iterator<Item = &'a Job>,
        start_ms: i64,
    ) -> Self {
        let mut shares = Self { start_ms, ..Self::default() };
        if !fleet.has_queues() {
            return shares;
        }
        for resource in &cluster.resources {
            shares.resources.push((resource.name.clone(), resource.capacity));
        }
        for job in jobs {
            let known = shares.indexes.len();
            let team = *shares.indexes.entry(job.queue().to_owned()).or_insert(known);
            shares.jobs.push((team, Clock::default()));
        }
        let unused = vec![0.0; shares.resources.len()];
        let team = Team { waiting: 0, used: unused.clone(), used_contended: unused };
        shares.teams = vec![team; shares.indexes.len()];
        shares
    }

    /// Moves on to `now_ms`. No job may have begun or ended a wait since the last call.
    pub fn elapse(&mut self, now_ms: i64) {
        let whole_ms = now_ms - self.start_ms;
        if self.teams_waiting == self.teams.len() {
            self.clock.contended_ms += whole_ms - self.clock.whole_ms;
        }
        self.clock.whole_ms = whole_ms;
    }

    pub fn begin_wait(&mut self, position: usize) {
        let Some(&(team, _)) = self.jobs.get(position) else { return };
        self.teams_waiting += usize::from(self.teams[team].waiting == 0);
        self.teams[team].waiting += 1;
    }

    pub fn end_wait(&mut self, position: usize) {
        let Some(&(team, _)) = self.jobs.get(position) else { return };
        self.teams[team].waiting -= 1;
        self.teams_waiting -= usize::from(self.teams[team].waiting == 0);
    }

    pub fn start(&mut self, position: usize) {
        if let Some((_, started)) = self.jobs.get_mut(position) {
            *started = self.clock;
        }
    }

    /// Charges the job's queue for its run, whether or not that was cut short.
    pub fn stop(&mut self, position: usize, job: &Job) {
        let Some(&(team, started)) = self.jobs.get(position) else { return };
        let team = &mut self.teams[team];
        for (index, (resource, capacity)) in self.resources.iter().enumerate() {
            let share = job.demand(resource) as f64 / *capacity as f64;
            team.used[index] += share * (self.clock.whole_ms - started.whole_ms) as f64;
            team.used_contended[index] +=
                share * (self.clock.contended_ms - started.contended_ms) as f64;
        }
    }

    /// Adds the measures of each of `queues` that had jobs, with those of the queues under it.
    pub fn measure(&self, fleet: &Fleet, queues: &[String], states: &[JobState], run: &mut Run) {
        let mut waits_ms = vec![Vec::new(); self.teams.len()];
        for (state, &(team, _)) in states.iter().zip(&self.jobs) {
            if state.end_ms.is_some() {
                waits_ms[team].push(state.waited_ms);
            }
        }
        for queue in queues {
            let under = self.indexes.iter().filter(|(name, _)| fleet.is_queue_under(name, queue));
            let teams: Vec<usize> = under.map(|(_, &team)| team).collect();
            if teams.is_empty() {
                continue;
            }
            let mut add = |key: &str, label: &str, unit, value| {
                run.measure(&format!("{key}.{queue}"), &format!("{queue}: {label}"), unit, value);
            };
            let waits_ms: Vec<i64> =
                teams.iter().flat_map(|&team| &waits_ms[team]).copied().collect();
            add("jobs_finished", "jobs finished", Unit::Count, waits_ms.len() as f64);
            if let Some(share) = self.percent(&teams, |team| &team.used, self.clock.whole_ms) {
                add("share_percent", "share", Unit::Percent, share);
            }
            let contended_ms = self.clock.contended_ms;
            if let Some(share) = self.percent(&teams, |team| &team.used_contended, contended_ms) {
                add("contended_share_percent", "share while all wait", Unit::Percent, share);
            }
            let [mean, .., max] = statistics(waits_ms);
            for (which, value) in [mean, max] {
                add(&format!("wait_{which}_s"), &format!("wait, {which}"), Unit::Seconds, value);
            }
        }
    }

    /// The largest mean share of any resource that `teams` had together over `time_ms`.
    fn percent(&self, teams: &[usize], used: fn(&Team) -> &[f64], time_ms: i64) -> Option<f64> {
        if time_ms == 0 {
            return None;
        }
        let total = |resource: usize| -> f64 {
            teams.iter().map(|&team| used(&self.teams[team])[resource]).sum()
        };
        let dominant = (0..self.resources.len()).map(total).fold(0.0, f64::max);
        Some(100.0 * dominant / time_ms as f64)
    }
}
