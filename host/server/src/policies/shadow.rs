//! Scores live requests under a second policy, on a thread of its own.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use billet_engine::answer::Answer;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Fleet, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Comparison, Health, Running, Serving};
use crate::app::App;
use crate::state::{Pinned, State};
use crate::{limits, lock};

/// Each waiting request holds on to a snapshot.
const QUEUE: usize = 32;

pub struct Shadow {
    running: Running,
    since: Timestamp,
    tally: Mutex<Tally>,
    dropped: AtomicU64,
}

#[derive(Default)]
struct Tally {
    comparison: Comparison,
    live_time: Duration,
    shadow_time: Duration,
}

#[derive(Serialize, JsonSchema)]
pub struct ShadowReport {
    shadow: Arc<Pinned>,
    /// When counting began: when the shadow was set, or the server started.
    since: Timestamp,
    #[serde(flatten)]
    comparison: Comparison,
    /// Requests that it was too busy or too slow for.
    dropped: u64,
    live_mean_us: f64,
    shadow_mean_us: f64,
    /// The shadow's faults and cost, by scorer.
    scorers: Vec<Health>,
}

impl Shadow {
    pub fn new(running: Running) -> Self {
        Self { running, since: crate::now(), tally: Mutex::default(), dropped: AtomicU64::new(0) }
    }

    pub fn report(&self, shadow: Arc<Pinned>) -> ShadowReport {
        let tally = lock(&self.tally);
        let mean = |time: Duration| {
            (time.as_micros() / u128::from(tally.comparison.requests.max(1))) as f64
        };
        ShadowReport {
            shadow,
            since: self.since,
            comparison: tally.comparison.clone(),
            dropped: self.dropped.load(Relaxed),
            live_mean_us: mean(tally.live_time),
            shadow_mean_us: mean(tally.shadow_time),
            scorers: self.running.monitors.iter().map(|monitor| monitor.health()).collect(),
        }
    }
}

struct Job {
    shadow: Arc<Shadow>,
    /// The request's policies, with the shadow in place of the live one.
    serving: Serving,
    fleet: Fleet,
    workloads: Vec<Arc<WorkloadSpec>>,
    live: Arc<Answer>,
    live_time: Duration,
    now: Timestamp,
}

pub struct ShadowQueue {
    sender: mpsc::SyncSender<Job>,
    receiver: Mutex<mpsc::Receiver<Job>>,
}

impl ShadowQueue {
    pub(super) fn new() -> Self {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        Self { sender, receiver: Mutex::new(receiver) }
    }

    pub fn run(&self, app: &App) {
        let receiver = lock(&self.receiver);
        while !app.is_stopping() {
            let Ok(mut job) = receiver.recv_timeout(Duration::from_millis(200)) else { continue };
            let started = Instant::now();
            job.fleet.assume_settled();
            let mut go_on = || started.elapsed() < limits::PASS_TIME;
            let placer = job.serving.placer(&mut job.fleet, job.now).watched(&mut go_on);
            let answer = placer.declare(job.workloads, false);
            let Some(answer) = answer.ok().filter(|_| go_on()) else {
                job.shadow.dropped.fetch_add(1, Relaxed);
                continue;
            };
            let mut tally = lock(&job.shadow.tally);
            tally.shadow_time += started.elapsed();
            tally.live_time += job.live_time;
            tally.comparison.add(&job.live, &answer);
        }
    }
}

impl App {
    /// Hands an answered request to later trials, and to the shadows. It never waits.
    ///
    /// `state` is the one that the request was answered from, at `now`.
    pub fn observe(
        &self,
        state: &State,
        serving: &Serving,
        workloads: &[Arc<WorkloadSpec>],
        live: &Arc<Answer>,
        now: Timestamp,
        live_time: Duration,
    ) {
        self.policies.remember(serving, workloads);
        for (name, shadow) in &state.shadows {
            let workloads: Vec<_> =
                workloads.iter().filter(|it| serving.name_for(it) == name).cloned().collect();
            if workloads.is_empty() {
                continue;
            }
            let job = Job {
                shadow: shadow.clone(),
                serving: serving.clone().substituting(name, shadow.running.policy.clone()),
                fleet: state.fleet.clone(),
                workloads,
                live: live.clone(),
                live_time,
                now,
            };
            if self.policies.shadow_queue.sender.try_send(job).is_err() {
                shadow.dropped.fetch_add(1, Relaxed);
            }
        }
    }
}
