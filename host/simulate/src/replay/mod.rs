//! One run of a trace: time jumps from each event to the next.

mod dispatch;
mod summary;
mod telemetry;

use std::collections::BTreeSet;

use billet_engine::balance::Weights;
use billet_engine::policy::Policy;
use billet_engine::spec::{self, NodeSpec, Status};
use billet_engine::{Change, Explain, Placer, ScheduledFleet, Span, Timestamp};
use fastrand::Rng;

use crate::cluster::{self, SimulatedCluster};
use crate::jobs::{Job, Jobs};
use crate::outages::OutageSchedule;
use crate::report::Run;
use crate::timeline::Timeline;
use crate::{Error, Progress, Replay, Study};
use dispatch::Queue;
use telemetry::Telemetry;

/// A job that outlasts its nodes' time between failures would start over for ever.
const MAX_INTERRUPTIONS: u32 = 100;

/// What has become of one job. Times are since the start of the trace.
struct JobState<'a> {
    job: &'a Job,
    arrival_ms: i64,
    /// When it last joined the queue or started.
    since_ms: i64,
    waited_ms: i64,
    interruptions: u32,
    /// The nodes that it last started on, without repeats.
    nodes: Vec<usize>,
    end_ms: Option<i64>,
}

/// The whole state of one replay.
struct Simulation<'a> {
    study: &'a Study,
    settings: &'a Replay,
    policy: &'a Policy,
    jobs: &'a Jobs,
    run: &'a mut Run,
    fleet: ScheduledFleet,
    cluster: SimulatedCluster,
    /// Left out where nothing would read it.
    telemetry: Option<Telemetry>,
    outages: OutageSchedule<'a>,
    timeline: Timeline,
    /// In order of arrival, which is their order in the queue.
    states: Vec<JobState<'a>>,
    /// The position in `states` of each of `jobs`.
    positions: Vec<usize>,
    arrived: usize,
    queue: Queue,
    /// The end time and position of each running job, soonest first.
    running: BTreeSet<(i64, usize)>,
    now_ms: i64,
}

/// Replays the trace under one policy, and writes the results to `run`.
pub fn run(
    study: &Study,
    settings: &Replay,
    jobs: &Jobs,
    policy: &Policy,
    run: &mut Run,
    progress: Progress,
) -> Result<(), Error> {
    let mut simulation = Simulation::new(study, settings, jobs, policy, run)?;
    let mut done = 0;
    while let Some(now_ms) = simulation.next_ms() {
        simulation.step(now_ms)?;
        let gone = simulation.arrived - simulation.queue.waiting.len() - simulation.running.len();
        if gone > done {
            progress((gone - done) as f64 / simulation.states.len() as f64);
            done = gone;
        }
    }
    simulation.sum_up();
    Ok(())
}

/// The fleet as a run starts with it: scorers see the same power model that the cluster uses.
fn prepared(study: &Study, policy: &Policy) -> Result<ScheduledFleet, Error> {
    let mut fleet = study.fleet.clone();
    for spec in study.fleet.node_names().filter_map(|name| study.fleet.node_spec(name)) {
        let spec =
            NodeSpec { power: spec.power.or(Some(cluster::POWER)), metrics_at: None, ..spec };
        fleet.apply(Change::PutNode(Box::new(spec)), study.start)?;
    }
    Placer::new(&mut fleet, policy, study.start).explaining(Explain::Best(0)).place_all();
    Ok(fleet)
}

impl<'a> Simulation<'a> {
    fn new(
        study: &'a Study,
        settings: &'a Replay,
        jobs: &'a Jobs,
        policy: &'a Policy,
        run: &'a mut Run,
    ) -> Result<Self, Error> {
        let mut rng = Rng::with_seed(run.seed);
        let mut states = Vec::new();
        for job in &jobs.all {
            let arrival_ms = (job.arrival.ms() as f64 / settings.pace).round() as i64;
            let arrival_ms = arrival_ms + rng.i64(0..=settings.jitter.ms());
            match jobs.misfit(job) {
                Some(reason) => run.give_up(&job.name, format!("it can never fit: {reason}")),
                None => states.push(JobState {
                    job,
                    arrival_ms,
                    since_ms: arrival_ms,
                    waited_ms: 0,
                    interruptions: 0,
                    nodes: Vec::new(),
                    end_ms: None,
                }),
            }
        }
        states.sort_by_key(|state| state.arrival_ms);
        let mut positions = vec![usize::MAX; jobs.all.len()];
        for (position, state) in states.iter().enumerate() {
            positions[jobs.by_workload[&state.job.workloads[0].name]] = position;
        }

        let now_ms = states.first().map_or(0, |state| state.arrival_ms);
        let until_ms = states.iter().map(|state| state.arrival_ms + state.job.runtime.ms()).max();
        let fleet = prepared(study, policy)?;
        let cluster = SimulatedCluster::new(&fleet, settings.temp_limit, now_ms);
        let mut constraints = jobs
            .all
            .iter()
            .flat_map(|job| &job.workloads)
            .flat_map(|workload| &workload.constraints);
        let is_read = policy.reads_metrics()
            || policy.reads_profiles()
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
            study,
            settings,
            policy,
            jobs,
            run,
            fleet,
            cluster,
            states,
            positions,
            arrived: 0,
            queue: Queue::default(),
            running: BTreeSet::new(),
            now_ms,
        })
    }

    fn now(&self) -> Timestamp {
        self.study.start + Span::from_ms(self.now_ms)
    }

    /// The time of the next event, or `None` once every job has ended or been given up.
    fn next_ms(&self) -> Option<i64> {
        let of_jobs = [
            self.states.get(self.arrived).map(|state| state.arrival_ms),
            self.running.first().map(|&(end_ms, _)| end_ms),
            if self.queue.waiting.is_empty() { None } else { self.queue.retry_ms },
        ];
        let others = [
            self.outages.next_ms(),
            self.telemetry.as_ref().and_then(Telemetry::next_harvest_ms),
            Some(self.timeline.next_point_ms()),
        ];
        if of_jobs == [None; 3] && self.queue.waiting.is_empty() {
            return None;
        }
        let next = of_jobs.into_iter().chain(others).flatten().min()?;
        Some(next.max(self.now_ms))
    }

    /// Handles the events at `now_ms`: first ends, then failures, then arrivals.
    fn step(&mut self, now_ms: i64) -> Result<(), Error> {
        self.now_ms = now_ms;
        self.timeline.elapse(now_ms, &self.cluster, self.queue.waiting.len());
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
        while let Some(state) = self.states.get(self.arrived)
            && state.arrival_ms <= now_ms
        {
            state.job.declare(&mut self.fleet, self.study.start)?;
            self.queue.waiting.insert(self.arrived);
            self.arrived += 1;
        }
        self.dispatch()
    }

    fn add_point(&mut self) {
        self.timeline.add_point(&mut self.cluster, self.fleet.balance(&Weights::default()).total);
    }

    /// Takes a running job off its nodes, and out of the fleet.
    fn stop(&mut self, position: usize) -> Result<(), Error> {
        let state = &self.states[position];
        let now = self.now();
        self.running.remove(&(state.since_ms + state.job.runtime.ms(), position));
        state.job.withdraw(&mut self.fleet, now)?;
        for &node in &state.nodes {
            self.cluster.sync_node(&self.fleet, node, self.now_ms);
        }
        self.queue.job_left(self.now_ms);
        Ok(())
    }

    /// Reports a job's run on each of `nodes`, as its agents would.
    fn learn(&mut self, job: &Job, nodes: &[usize], success: bool) -> Result<(), Error> {
        let mut runs = Vec::new();
        if self.policy.reads_profiles() {
            for &node in nodes {
                runs.push(spec::Run {
                    class: job.workloads[0].class().to_owned(),
                    node: self.cluster.names[node].clone(),
                    success: Some(success),
                    ..spec::Run::default()
                });
            }
        }
        let now = self.now();
        Ok(self.fleet.learn(&runs, now)?)
    }

    fn finish(&mut self, position: usize) -> Result<(), Error> {
        self.stop(position)?;
        let state = &mut self.states[position];
        state.end_ms = Some(self.now_ms);
        let job = state.job;
        let nodes = state.nodes.clone();
        self.learn(job, &nodes, job.success)
    }

    /// Stops the running job that has this workload, if there is one. The job loses its work, and
    /// waits at its old position in the queue.
    fn interrupt(&mut self, workload: &str) -> Result<Option<&'a Job>, Error> {
        let Some(&job) = self.jobs.by_workload.get(workload) else {
            return Ok(None);
        };
        let position = self.positions[job];
        let state = &self.states[position];
        if !self.running.contains(&(state.since_ms + state.job.runtime.ms(), position)) {
            return Ok(None);
        }
        self.stop(position)?;
        let state = &mut self.states[position];
        state.since_ms = self.now_ms;
        state.interruptions += 1;
        if state.interruptions < MAX_INTERRUPTIONS {
            state.job.declare(&mut self.fleet, self.study.start)?;
            self.queue.waiting.insert(position);
        } else {
            self.run
                .give_up(&state.job.name, format!("it was interrupted {MAX_INTERRUPTIONS} times"));
        }
        Ok(Some(state.job))
    }

    /// Fails a node, interrupting its jobs, or brings it back.
    fn set_node_down(&mut self, node: usize, is_down: bool) -> Result<(), Error> {
        let name = self.cluster.names[node].clone();
        if is_down {
            let victims: Vec<_> =
                self.fleet.allocations_on(&name).map(|allocation| allocation.workload).collect();
            for workload in victims {
                if let Some(job) = self.interrupt(&workload)? {
                    self.learn(job, &[node], false)?;
                }
            }
        }
        let status = if is_down { Some(Status::Down) } else { self.study.fleet.node_status(&name) };
        if let Some(spec) = self.fleet.node_spec(&name) {
            let now = self.now();
            self.fleet.apply(Change::PutNode(Box::new(NodeSpec { status, ..spec })), now)?;
        }
        self.cluster.sync_node(&self.fleet, node, self.now_ms);
        self.queue.needs_retry |= !is_down;
        Ok(())
    }
}
