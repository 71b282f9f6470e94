//! One run of a trace: time jumps from each event to the next.

mod dispatch;
mod summary;
mod telemetry;

use std::collections::BTreeSet;

use billet_engine::balance::Weights;
use billet_engine::policy::Policy;
use billet_engine::spec::{self, NodeSpec, Status};
use billet_engine::{Change, Explain, Fleet, Placer, Span, Timestamp};
use fastrand::Rng;

use crate::jobs::{Job, Jobs};
use crate::outages::Calendar;
use crate::plant::{self, Plant};
use crate::report::Run;
use crate::timeline::Timeline;
use crate::{Error, Progress, Replay, Study};
use dispatch::Queue;
use telemetry::Telemetry;

/// A job that outlasts its nodes' time between failures would start over for ever.
const INTERRUPTIONS: u32 = 100;

/// What has become of one job. Times are since the start of the trace.
struct Life<'a> {
    job: &'a Job,
    arrival_ms: i64,
    /// When it last joined the queue or started.
    since_ms: i64,
    waited_ms: i64,
    interruptions: u32,
    /// Each once.
    nodes: Vec<usize>,
    end_ms: Option<i64>,
}

struct World<'a> {
    study: &'a Study,
    settings: &'a Replay,
    policy: &'a Policy,
    jobs: &'a Jobs,
    run: &'a mut Run,
    fleet: Fleet,
    plant: Plant,
    /// Left out where nothing would read it.
    telemetry: Option<Telemetry>,
    calendar: Calendar<'a>,
    timeline: Timeline,
    /// In order of arrival, which is their order in the queue.
    lives: Vec<Life<'a>>,
    /// The place in `lives` of each of `jobs`.
    places: Vec<usize>,
    arrived: usize,
    queue: Queue,
    /// By when each ends.
    running: BTreeSet<(i64, usize)>,
    now_ms: i64,
}

pub fn run(
    study: &Study,
    settings: &Replay,
    jobs: &Jobs,
    policy: &Policy,
    run: &mut Run,
    progress: Progress,
) -> Result<(), Error> {
    let mut world = World::new(study, settings, jobs, policy, run)?;
    let mut done = 0;
    while let Some(now_ms) = world.next_ms() {
        world.step(now_ms)?;
        let gone = world.arrived - world.queue.waiting.len() - world.running.len();
        if gone > done {
            progress((gone - std::mem::replace(&mut done, gone)) as f64 / world.lives.len() as f64);
        }
    }
    world.sum_up();
    Ok(())
}

/// The fleet as a run starts with it: scorers see the same power model that the plant uses.
fn prepared(study: &Study, policy: &Policy) -> Result<Fleet, Error> {
    let mut fleet = study.fleet.clone();
    for spec in study.fleet.node_names().filter_map(|it| study.fleet.node_spec(it)) {
        let spec = NodeSpec { power: spec.power.or(Some(plant::POWER)), metrics_at: None, ..spec };
        fleet.apply(Change::PutNode(Box::new(spec)), study.start)?;
    }
    Placer::new(&mut fleet, policy, study.start).explaining(Explain::Best(0)).place_all();
    Ok(fleet)
}

impl<'a> World<'a> {
    fn new(
        study: &'a Study,
        settings: &'a Replay,
        jobs: &'a Jobs,
        policy: &'a Policy,
        run: &'a mut Run,
    ) -> Result<Self, Error> {
        let (mut rng, mut lives) = (Rng::with_seed(run.seed), Vec::new());
        for job in &jobs.all {
            let arrival_ms = (job.arrival.ms() as f64 / settings.pace).round() as i64;
            let arrival_ms = arrival_ms + rng.i64(0..=settings.jitter.ms());
            match jobs.misfit(job) {
                Some(reason) => run.give_up(&job.name, format!("it can never fit: {reason}")),
                None => lives.push(Life {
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
        lives.sort_by_key(|it| it.arrival_ms);
        let mut places = vec![usize::MAX; jobs.all.len()];
        for (place, life) in lives.iter().enumerate() {
            places[jobs.by_workload[&life.job.workloads[0].name]] = place;
        }

        let now_ms = lives.first().map_or(0, |it| it.arrival_ms);
        let until_ms = lives.iter().map(|it| it.arrival_ms + it.job.runtime.ms()).max();
        let fleet = prepared(study, policy)?;
        let plant = Plant::new(&fleet, settings.temp_limit, now_ms);
        let mut constraints =
            jobs.all.iter().flat_map(|it| &it.workloads).flat_map(|it| &it.constraints);
        let is_read = policy.reads_metrics()
            || policy.reads_profiles()
            || constraints.any(|it| !it.is_lasting());
        let max_age = policy.max_metric_age("temp").min(policy.max_metric_age("cpu_load"));
        run.warning = (is_read && settings.sample_every > max_age).then(|| {
            format!("samples are further apart than the max_metric_age of {:?}, {max_age}, so metrics are at times unknown", policy.id.name)
        });
        Ok(Self {
            telemetry: is_read
                .then(|| Telemetry::new(&fleet, &plant, study.start, settings.sample_every)),
            calendar: Calendar::new(&settings.outages, &plant.names, now_ms, &mut rng),
            timeline: Timeline::new(&plant, now_ms, until_ms.unwrap_or(0)),
            study,
            settings,
            policy,
            jobs,
            run,
            fleet,
            plant,
            lives,
            places,
            arrived: 0,
            queue: Queue::default(),
            running: BTreeSet::new(),
            now_ms,
        })
    }

    fn now(&self) -> Timestamp {
        self.study.start + Span::from_ms(self.now_ms)
    }

    fn next_ms(&self) -> Option<i64> {
        let of_jobs = [
            self.lives.get(self.arrived).map(|it| it.arrival_ms),
            self.running.first().map(|it| it.0),
            self.queue.retry_ms.filter(|_| !self.queue.waiting.is_empty()),
        ];
        let others = [
            self.calendar.next_ms(),
            self.telemetry.as_ref().and_then(Telemetry::next_harvest_ms),
            Some(self.timeline.next_point_ms()),
        ];
        let is_over = of_jobs == [None; 3] && self.queue.waiting.is_empty();
        let next = of_jobs.into_iter().chain(others).flatten().min().filter(|_| !is_over)?;
        Some(next.max(self.now_ms))
    }

    /// Of events at one instant, ends come first, then failures, then arrivals.
    fn step(&mut self, now_ms: i64) -> Result<(), Error> {
        self.now_ms = now_ms;
        self.timeline.elapse(now_ms, &self.plant, self.queue.waiting.len());
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.sample(&mut self.plant, now_ms);
            telemetry.harvest(&mut self.fleet, &self.plant, now_ms)?;
        }
        if now_ms >= self.timeline.next_point_ms() {
            self.add_point();
        }
        while let Some(&(_, place)) = self.running.first().filter(|it| it.0 <= now_ms) {
            self.finish(place)?;
        }
        while let Some((node, is_down)) = self.calendar.due(now_ms) {
            self.switch(node, is_down)?;
        }
        while let Some(life) = self.lives.get(self.arrived).filter(|it| it.arrival_ms <= now_ms) {
            life.job.declare(&mut self.fleet, self.study.start)?;
            self.queue.waiting.insert(self.arrived);
            self.arrived += 1;
        }
        self.dispatch()
    }

    fn add_point(&mut self) {
        self.timeline.add_point(&mut self.plant, self.fleet.balance(&Weights::default()).total);
    }

    /// Takes a running job off its nodes, and out of the fleet.
    fn stop(&mut self, place: usize) -> Result<(), Error> {
        let (life, now) = (&self.lives[place], self.now());
        self.running.remove(&(life.since_ms + life.job.runtime.ms(), place));
        life.job.withdraw(&mut self.fleet, now)?;
        life.nodes.iter().for_each(|&node| self.plant.follow(&self.fleet, node, self.now_ms));
        self.queue.stir(self.now_ms);
        Ok(())
    }

    /// Reports a job's run on each of `nodes`, as its agents would.
    fn learn(&mut self, job: &Job, nodes: &[usize], success: bool) -> Result<(), Error> {
        let runs = nodes.iter().filter(|_| self.policy.reads_profiles()).map(|&node| spec::Run {
            class: job.workloads[0].class().to_owned(),
            node: self.plant.names[node].clone(),
            success: Some(success),
            ..spec::Run::default()
        });
        let (runs, now) = (runs.collect::<Vec<_>>(), self.now());
        Ok(self.fleet.learn(&runs, now)?)
    }

    fn finish(&mut self, place: usize) -> Result<(), Error> {
        self.stop(place)?;
        let life = &mut self.lives[place];
        life.end_ms = Some(self.now_ms);
        let (job, nodes) = (life.job, life.nodes.clone());
        self.learn(job, &nodes, job.success)
    }

    /// The job loses its work, and waits in its old place.
    fn interrupt(&mut self, workload: &str) -> Result<Option<&'a Job>, Error> {
        let place = self.jobs.by_workload.get(workload).map(|&job| self.places[job]);
        let Some(place) = place.filter(|&place| {
            let life = &self.lives[place];
            self.running.contains(&(life.since_ms + life.job.runtime.ms(), place))
        }) else {
            return Ok(None);
        };
        self.stop(place)?;
        let life = &mut self.lives[place];
        (life.since_ms, life.interruptions) = (self.now_ms, life.interruptions + 1);
        if life.interruptions < INTERRUPTIONS {
            life.job.declare(&mut self.fleet, self.study.start)?;
            self.queue.waiting.insert(place);
        } else {
            self.run.give_up(&life.job.name, format!("it was interrupted {INTERRUPTIONS} times"));
        }
        Ok(Some(life.job))
    }

    fn switch(&mut self, node: usize, is_down: bool) -> Result<(), Error> {
        let name = self.plant.names[node].clone();
        let victims = self.fleet.allocations_on(&name).filter(|_| is_down);
        for workload in victims.map(|it| it.workload).collect::<Vec<_>>() {
            if let Some(job) = self.interrupt(&workload)? {
                self.learn(job, &[node], false)?;
            }
        }
        let status = if is_down { Some(Status::Down) } else { self.study.fleet.node_status(&name) };
        if let Some(spec) = self.fleet.node_spec(&name) {
            let now = self.now();
            self.fleet.apply(Change::PutNode(Box::new(NodeSpec { status, ..spec })), now)?;
        }
        self.plant.follow(&self.fleet, node, self.now_ms);
        self.queue.stirred |= !is_down;
        Ok(())
    }
}
