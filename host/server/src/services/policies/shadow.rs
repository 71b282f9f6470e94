//! Scores live requests under a second policy, on a thread of its own.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use billet_engine::answer::Answer;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{ScheduledFleet, Timestamp};

use crate::base::{Shutdown, limits, lock};
use crate::services::policies::PolicyService;
use crate::state::{PolicySet, Shadow, State};

/// Each waiting request holds on to a snapshot.
const QUEUE: usize = 32;

/// An answered request that waits to be scored by a shadow.
struct Job {
    shadow: Arc<Shadow>,
    /// The request's policies, with the shadow in place of the live one.
    policy_set: PolicySet,
    fleet: ScheduledFleet,
    workloads: Vec<Arc<WorkloadSpec>>,
    live: Arc<Answer>,
    live_time: Duration,
    now: Timestamp,
}

/// The bounded queue between requests and the thread that scores shadows.
pub struct ShadowQueue {
    sender: mpsc::SyncSender<Job>,
    receiver: Mutex<mpsc::Receiver<Job>>,
}

impl ShadowQueue {
    pub(super) fn new() -> Self {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        Self { sender, receiver: Mutex::new(receiver) }
    }

    /// Scores the queued requests until shutdown.
    pub fn run(&self, shutdown: &Shutdown) {
        let receiver = lock(&self.receiver);
        while !shutdown.has_begun() {
            let Ok(mut job) = receiver.recv_timeout(Duration::from_millis(200)) else { continue };
            let started = Instant::now();
            job.fleet.assume_settled();
            let mut go_on = || started.elapsed() < limits::PASS_TIME;
            let placer = job.policy_set.placer(&mut job.fleet, job.now).watched(&mut go_on);
            let answer = placer.declare(job.workloads, false);
            match answer {
                Ok(answer) if go_on() => {
                    job.shadow.record(&job.live, job.live_time, &answer, started.elapsed())
                }
                _ => job.shadow.count_dropped(),
            }
        }
    }
}

impl PolicyService {
    /// Hands an answered request to later trials, and to the shadows. It never waits.
    ///
    /// `state` is the one that the request was answered from, at `now`.
    pub fn observe(
        &self,
        state: &State,
        policy_set: &PolicySet,
        workloads: &[Arc<WorkloadSpec>],
        live: &Arc<Answer>,
        now: Timestamp,
        live_time: Duration,
    ) {
        self.remember(policy_set, workloads);
        for (name, shadow) in &state.shadows {
            let workloads: Vec<_> = workloads
                .iter()
                .filter(|workload| policy_set.name_for(workload) == name)
                .cloned()
                .collect();
            if workloads.is_empty() {
                continue;
            }
            let job = Job {
                shadow: shadow.clone(),
                policy_set: policy_set.clone().substituting(name, shadow.running.policy.clone()),
                fleet: state.fleet.clone(),
                workloads,
                live: live.clone(),
                live_time,
                now,
            };
            if self.shadow_queue.sender.try_send(job).is_err() {
                shadow.count_dropped();
            }
        }
    }
}
