//! One run of a trace: time jumps from each event to the next.

mod cost;
mod dispatch;
mod forecasts;
mod give_up;
mod lifecycle;
mod real_start;
mod shares;
mod standing;
mod summary;
mod telemetry;
mod timers;

use std::collections::BTreeSet;

use billet_engine::balance::Weights;
use billet_engine::policy::Policy;
use billet_engine::spec::{self, NodeSpec, Status};
use billet_engine::{Change, PassOptions, ScheduledFleet, Span, Timestamp};
use fastrand::Rng;

use crate::cluster::SimulatedCluster;
use crate::jobs::{Job, Jobs};
use crate::outages::OutageSchedule;
use crate::report::Run;
use crate::timeline::Timeline;
use crate::{Error, Progress, QueueRule, Replay, Study};
use cost::{Bill, Rate};
use forecasts::Forecast;
use shares::Shares;
use telemetry::Telemetry;
use timers::Timers;

/// What places the jobs of one replay.
#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub policy: &'a Policy,
    pub rule: QueueRule,
    /// Whether the policy expects a job to run as long as its class has.
    pub learns_durations: bool,
}

/// What has become of one job. Times are since the start of the trace.
struct JobState<'a> {
    job: &'a Job,
    arrival_ms: i64,
    /// As the engine is told: its arrival, or just before, so that no two jobs have the same.
    submitted_ms: i64,
    /// When it last joined the queue or started.
    since_ms: i64,
    waited_ms: i64,
    interruptions: u32,
    /// The nodes that it last started on, without repeats.
    nodes: Vec<usize>,
    end_ms: Option<i64>,
    /// If one was asked for when it arrived.
    forecast: Option<Forecast>,
    rate: Rate,
}

/// The whole state of one replay.
struct Simulation<'a> {
    study: &'a Study,
    settings: &'a Replay,
    scheduler: Scheduler<'a>,
    options: PassOptions,
    jobs: &'a Jobs,
    run: &'a mut Run,
    fleet: ScheduledFleet,
    cluster: SimulatedCluster,
    /// Left out where nothing would read it.
    telemetry: Option<Telemetry>,
    outages: OutageSchedule<'a>,
    timeline: Timeline,
    shares: Shares,
    timers: Timers,
    bill: Bill,
    /// In order of arrival.
    states: Vec<JobState<'a>>,
    /// The position in `states` of each of `jobs`.
    positions: Vec<usize>,
    arrived: usize,
    /// No forecast is made until the job at this position has arrived.
    next_forecast: usize,
    /// The position of each job that has arrived and does not run. The engine decides their order.
    waiting: BTreeSet<usize>,
    /// The end time and position of each running job, soonest first.
    running: BTreeSet<(i64, usize)>,
    /// When a job last left a node.
    quiet_since_ms: i64,
    now_ms: i64,
}

/// Replays the trace under one policy, and writes the results to `run`.
pub fn run(
    study: &Study,
    settings: &Replay,
    jobs: &Jobs,
    scheduler: Scheduler,
    run: &mut Run,
    progress: Progress,
) -> Result<(), Error> {
    let mut simulation = Simulation::new(study, settings, jobs, scheduler, run)?;
    let mut done = 0;
    while let Some(now_ms) = simulation.next_ms() {
        simulation.step(now_ms)?;
        let gone = simulation.arrived - simulation.waiting.len() - simulation.running.len();
        if gone > done {
            progress((gone - done) as f64 / simulation.states.len() as f64);
            done = gone;
        }
    }
    simulation.sum_up();
    Ok(())
}

impl<'a> Simulation<'a> {
    fn new(
        study: &'a Study,
        settings: &'a Replay,
        jobs: &'a Jobs,
        scheduler: Scheduler<'a>,
        run: &'a mut Run,
    ) -> Result<Self, Error> {
        let policy = scheduler.policy;
        let mut rng = Rng::with_seed(run.seed);
        let mut states = Vec::new();
        for job in &jobs.all {
            let arrival_ms = (job.arrival.ms() as f64 / settings.pace).round() as i64;
            let jitter_ms = rng.i64(0..=settings.jitter.ms());
            // What really ran is not late, and is known to have fitted.
            let is_real = !job.allocations.is_empty();
            let arrival_ms = if is_real { arrival_ms } else { arrival_ms + jitter_ms };
            match jobs.misfit(job).filter(|_| !is_real) {
                Some(reason) => run.give_up(&job.name, format!("it can never fit: {reason}")),
                None => states.push(JobState {
                    job,
                    arrival_ms,
                    submitted_ms: arrival_ms,
                    since_ms: arrival_ms,
                    waited_ms: 0,
                    interruptions: 0,
                    nodes: Vec::new(),
                    end_ms: None,
                    forecast: None,
                    rate: Rate::default(),
                }),
            }
        }
        states.sort_by_key(|state| state.arrival_ms);
        // The engine breaks ties by name, but jobs that arrive together keep the trace's order.
        let mut next_ms = i64::MAX;
        for state in states.iter_mut().rev() {
            state.submitted_ms = state.arrival_ms.min(next_ms - 1);
            next_ms = state.submitted_ms;
        }
        let mut positions = vec![usize::MAX; jobs.all.len()];
        for (position, state) in states.iter().enumerate() {
            positions[jobs.by_workload[&state.job.workloads[0].name]] = position;
        }

        let now_ms = states.first().map_or(0, |state| state.arrival_ms);
        let until_ms = states.iter().map(|state| state.arrival_ms + state.job.runtime.ms()).max();
        let fleet = standing::fleet(study, policy)?;
        let loaded = real_start::first_load(&fleet, &states, study.start)?;
        let cluster = SimulatedCluster::new(&loaded, settings.temp_limit, now_ms);
        let mut constraints = jobs
            .all
            .iter()
            .flat_map(|job| &job.workloads)
            .flat_map(|workload| &workload.constraints);
        let is_read = policy.reads_metrics()
            || policy.reads_profiles()
            || settings.cost.as_ref().is_some_and(Policy::reads_metrics)
            || constraints.any(|constraint| !constraint.is_lasting());
        let max_age = policy.max_metric_age("temp").min(policy.max_metric_age("cpu_load"));
        if is_read && settings.sample_every > max_age {
            run.warning = Some(format!(
                "samples are further apart than the max_metric_age of {:?}, {max_age}, \
                 so metrics are at times unknown",
                policy.id.name
            ));
        }
        let telemetry = if is_read {
            Some(Telemetry::new(&fleet, &cluster, study.start, settings.sample_every))
        } else {
            None
        };
        Ok(Self {
            telemetry,
            outages: OutageSchedule::new(&settings.outages, &cluster.names, now_ms, &mut rng),
            timeline: Timeline::new(&cluster, now_ms, until_ms.unwrap_or(0)),
            shares: Shares::new(&fleet, &cluster, states.iter().map(|state| state.job), now_ms),
            timers: Timers::default(),
            bill: Bill::default(),
            options: standing::options(scheduler.rule),
            study,
            settings,
            scheduler,
            jobs,
            run,
            fleet,
            cluster,
            states,
            positions,
            arrived: 0,
            next_forecast: 0,
            waiting: BTreeSet::new(),
            running: BTreeSet::new(),
            quiet_since_ms: 0,
            now_ms,
        })
    }

    fn now(&self) -> Timestamp {
        self.study.start + Span::from_ms(self.now_ms)
    }

    /// An instant as a time since the start of the trace.
    fn ms_of(&self, time: Timestamp) -> i64 {
        time.unix_ms() - self.study.start.unix_ms()
    }

    /// The position of the job that has this workload. The fleet's own workloads have none.
    fn position_of(&self, workload: &str) -> Option<usize> {
        self.jobs.by_workload.get(workload).map(|&job| self.positions[job])
    }

    /// The time of the next event, or `None` once every job has ended or been given up.
    fn next_ms(&self) -> Option<i64> {
        let of_jobs = [
            self.states.get(self.arrived).map(|state| state.arrival_ms),
            self.running.first().map(|&(end_ms, _)| end_ms),
            if self.waiting.is_empty() { None } else { self.timers.next_ms() },
        ];
        let others = [
            self.outages.next_ms(),
            self.telemetry.as_ref().and_then(Telemetry::next_harvest_ms),
            Some(self.timeline.next_point_ms()),
        ];
        if of_jobs == [None; 3] && self.waiting.is_empty() {
            return None;
        }
        let next = of_jobs.into_iter().chain(others).flatten().min()?;
        Some(next.max(self.now_ms))
    }

    /// Handles the events at `now_ms`: first ends, then failures, then arrivals.
    fn step(&mut self, now_ms: i64) -> Result<(), Error> {
        self.now_ms = now_ms;
        self.timeline.elapse(now_ms, &self.cluster, self.waiting.len());
        self.shares.elapse(now_ms);
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.sample(&mut self.cluster, now_ms);
            telemetry.harvest(&mut self.fleet, &self.cluster, now_ms)?;
        }
        if now_ms >= self.timeline.next_point_ms() {
            self.add_point();
        }
        while let Some(&(end_ms, position)) = self.running.first()
            && end_ms <= now_ms
        {
            self.finish(position)?;
        }
        while let Some((node, is_down)) = self.outages.due(now_ms) {
            self.set_node_down(node, is_down)?;
        }
        let first_arrival = self.arrived;
        while self.states.get(self.arrived).is_some_and(|state| state.arrival_ms <= now_ms) {
            self.submit(self.arrived)?;
            self.arrived += 1;
        }
        self.dispatch()?;
        self.forecast(first_arrival..self.arrived);
        Ok(())
    }

    fn add_point(&mut self) {
        self.timeline.add_point(&mut self.cluster, self.fleet.balance(&Weights::default()).total);
    }

    /// Reports a job's run on each of `nodes`, as its agents would.
    fn learn(
        &mut self,
        job: &Job,
        nodes: &[usize],
        success: bool,
        duration: Option<Span>,
    ) -> Result<(), Error> {
        let duration = duration.filter(|_| self.scheduler.learns_durations);
        if duration.is_none() && !self.scheduler.policy.reads_profiles() {
            return Ok(());
        }
        let mut runs = Vec::new();
        for &node in nodes {
            runs.push(spec::Run {
                class: job.workloads[0].class().to_owned(),
                node: self.cluster.names[node].clone(),
                success: Some(success),
                duration,
                ..spec::Run::default()
            });
        }
        let now = self.now();
        Ok(self.fleet.learn(&runs, now)?)
    }

    /// Fails a node, interrupting its jobs, or brings it back.
    fn set_node_down(&mut self, node: usize, is_down: bool) -> Result<(), Error> {
        let name = self.cluster.names[node].clone();
        if is_down {
            let victims: Vec<_> =
                self.fleet.allocations_on(&name).map(|allocation| allocation.workload).collect();
            for workload in victims {
                if let Some(position) = self.position_of(&workload)
                    && self.is_running(position)
                {
                    self.interrupt(position)?;
                    self.learn(self.states[position].job, &[node], false, None)?;
                }
            }
        }
        let status = if is_down { Some(Status::Down) } else { self.study.fleet.node_status(&name) };
        if let Some(spec) = self.fleet.node_spec(&name) {
            let now = self.now();
            self.fleet.apply(Change::PutNode(Box::new(NodeSpec { status, ..spec })), now)?;
        }
        self.cluster.sync_node(&self.fleet, node, self.now_ms);
        Ok(())
    }
}
