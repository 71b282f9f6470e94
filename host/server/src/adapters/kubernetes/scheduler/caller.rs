//! Makes the scheduler's writes, many at once and only while it leads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use billet_formats::kubernetes::{Pod, VolumeWrite};
use billet_kubernetes::{CallError, Cluster, Election, Event, ObjectRef, Term};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use super::SchedulerSettings;
use crate::base::lock;
use crate::state::Metrics;
use crate::writer::Writer;

const CONCURRENT_CALLS: usize = 32;
/// How many calls may be under way or waiting before no more bindings are sent. One that is not
/// sent can still be taken back.
const OUTSTANDING_CALLS: usize = 512;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// How long an eviction that a budget holds up is asked for at a time.
const EVICTION_TIME: Duration = Duration::from_secs(2);
/// Further events are dropped.
const WAITING_EVENTS: usize = 10_000;
/// How long one event gives way to the other calls.
const EVENT_DELAY: Duration = Duration::from_millis(200);
/// How long the calls that are under way at shutdown are waited for.
const DRAIN_TIME: Duration = Duration::from_secs(3);

/// A pod's placement, as it is sent.
pub struct Binding {
    pub pod: Arc<Pod>,
    pub node: String,
    pub reason: String,
}

/// A call that will not be tried again.
pub enum Failure {
    Binding(Arc<Pod>, String),
    Volume(Arc<Pod>, VolumeWrite, String),
    Eviction(Arc<Pod>),
    Move(Arc<Pod>, String),
}

/// Where this server stands as a scheduler.
#[derive(Serialize, JsonSchema)]
pub struct SchedulerStatus {
    name: String,
    is_leader: bool,
    /// Who holds the Lease: a host's or a pod's name, an underscore and a number.
    leader: Option<String>,
    /// Why the Lease could not be read or written.
    #[serde(skip_serializing_if = "Option::is_none")]
    trouble: Option<String>,
}

pub struct Caller {
    pub settings: SchedulerSettings,
    pub cluster: Cluster,
    pub election: Arc<Election>,
    pub metrics: Arc<Metrics>,
    pub runtime: Handle,
    campaign: AbortHandle,
    permits: Semaphore,
    outstanding: AtomicUsize,
    failures: Mutex<Vec<Failure>>,
    events: mpsc::Sender<Event>,
}

impl Caller {
    /// Joins the election. On a shared store only the writer can schedule, so only it may lead.
    pub fn start(
        cluster: Cluster,
        settings: &SchedulerSettings,
        writer: Arc<Writer>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        let namespace = settings.lease_namespace.as_deref().unwrap_or(cluster.own_namespace());
        let lease = format!("{namespace}/{}", settings.name);
        let election = Arc::new(Election::new(cluster.clone(), lease, settings.lease_duration));
        let candidate = election.clone();
        let campaign = tokio::spawn(async move { candidate.run(|| writer.is_active()).await });
        let (events, waiting_events) = mpsc::channel(WAITING_EVENTS);
        let caller = Arc::new(Self {
            settings: settings.clone(),
            cluster,
            election,
            metrics,
            runtime: Handle::current(),
            campaign: campaign.abort_handle(),
            permits: Semaphore::new(CONCURRENT_CALLS),
            outstanding: AtomicUsize::new(0),
            failures: Mutex::default(),
            events,
        });
        tokio::spawn(caller.clone().post_events(waiting_events));
        caller
    }

    pub fn status(&self) -> SchedulerStatus {
        SchedulerStatus {
            name: self.settings.name.clone(),
            is_leader: self.election.term().is_some(),
            leader: self.election.leader(),
            trouble: self.election.trouble(),
        }
    }

    /// Frees the Lease once no call is under way. Otherwise it is left to run out, since the next
    /// leader must not list the pods before the last binding is in.
    pub async fn resign(&self) {
        self.campaign.abort();
        if self.await_idle(DRAIN_TIME).await {
            self.election.resign().await;
        }
    }

    /// Waits for there to be no outstanding call. Returns whether that came in time.
    pub async fn await_idle(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.outstanding.load(Ordering::Relaxed) > 0 {
            if Instant::now() > deadline {
                return false;
            }
            sleep(Duration::from_millis(10)).await;
        }
        true
    }

    pub fn has_room(&self) -> bool {
        self.outstanding.load(Ordering::Relaxed) < OUTSTANDING_CALLS
    }

    pub fn take_failures(&self) -> Vec<Failure> {
        std::mem::take(&mut lock(&self.failures))
    }

    /// Runs `work` in the background, and drops it when the term ends.
    fn spawn(
        self: &Arc<Self>,
        term: Term,
        work: impl Future<Output = Option<Failure>> + Send + 'static,
    ) {
        self.outstanding.fetch_add(1, Ordering::Relaxed);
        let this = self.clone();
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                () = this.election.end_of(term) => {}
                failure = work => lock(&this.failures).extend(failure),
            }
            this.outstanding.fetch_sub(1, Ordering::Relaxed);
        });
    }

    async fn limited<T>(&self, call: impl Future<Output = T>) -> T {
        let _permit = self.permits.acquire().await;
        call.await
    }

    pub fn bind(self: &Arc<Self>, binding: &Arc<Binding>, term: Term) {
        self.spawn(term, self.clone().keep_binding(Arc::downgrade(binding)));
    }

    /// Tries until the binding is made, refused, or no longer wanted. After a conflict the pod is
    /// most likely bound or gone, and the watch is about to say so.
    async fn keep_binding(self: Arc<Self>, wanted: Weak<Binding>) -> Option<Failure> {
        let mut pause = FIRST_RETRY;
        loop {
            let permit = self.permits.acquire().await;
            let binding = wanted.upgrade()?;
            let Binding { pod, node, reason } = &*binding;
            match self.cluster.bind(pod, node, reason).await {
                Ok(()) => {
                    self.metrics.pods_bound.inc();
                    let message = format!("Assigned {} to {node}: {reason}", pod.spec.name);
                    self.note(pod, "Scheduled", message, false);
                    return None;
                }
                Err(CallError::Refused(cause)) => {
                    return Some(Failure::Binding(pod.clone(), cause));
                }
                Err(CallError::Unknown(error)) if pause == LAST_RETRY => {
                    tracing::warn!(pod = pod.spec.name, error, "cannot bind a pod, and will retry");
                }
                Err(_) => {}
            }
            drop((permit, binding));
            sleep(pause).await;
            pause = LAST_RETRY.min(2 * pause);
        }
    }

    pub fn evict(self: &Arc<Self>, pod: Arc<Pod>, reason: String, term: Term) {
        self.spawn(term, self.clone().keep_evicting(pod, reason));
    }

    async fn keep_evicting(self: Arc<Self>, pod: Arc<Pod>, reason: String) -> Option<Failure> {
        let message = format!("{}: {reason}", self.settings.name);
        let mut pause = FIRST_RETRY;
        loop {
            match self.limited(self.cluster.evict(&pod, &message)).await {
                Ok(()) => {
                    self.metrics.pods_evicted.inc();
                    self.note(&pod, "Preempted", reason, false);
                    return None;
                }
                // It has gone already, and another pod may have its name.
                Err(CallError::NotFound(_) | CallError::Conflict(_)) => return None,
                Err(CallError::Refused(error)) => {
                    tracing::warn!(pod = pod.spec.name, error, "cannot evict a pod");
                    return Some(Failure::Eviction(pod));
                }
                Err(CallError::Unknown(_)) => sleep(pause).await,
            }
            pause = LAST_RETRY.min(2 * pause);
        }
    }

    /// Asks once to evict a pod that is to move. The watch shows whether that has worked.
    pub fn request_eviction(self: &Arc<Self>, pod: Arc<Pod>, message: String, term: Term) {
        let this = self.clone();
        self.spawn(term, async move {
            match timeout(EVICTION_TIME, this.cluster.request_eviction(&pod)).await.ok()? {
                Ok(()) => {
                    this.metrics.pods_evicted.inc();
                    this.note(&pod, "Moved", message, false);
                    None
                }
                Err(CallError::Refused(cause)) => {
                    // A drain starts the move again at once, and must not hammer the API server.
                    sleep(EVICTION_TIME).await;
                    Some(Failure::Move(pod, cause))
                }
                Err(_) => None,
            }
        });
    }

    /// It is tried once. The patch names the version that it is for, so a repeat could not succeed.
    pub fn write_volume(self: &Arc<Self>, pod: Arc<Pod>, write: VolumeWrite, term: Term) {
        let this = self.clone();
        self.spawn(term, async move {
            let error = this.limited(this.cluster.write_volume(&write)).await.err()?;
            Some(Failure::Volume(pod, write, error.to_string()))
        });
    }

    /// Queues an event about a pod.
    pub fn note(&self, pod: &Pod, reason: &'static str, message: String, is_warning: bool) {
        self.post(Event { about: ObjectRef::pod(pod), reason, message, is_warning });
    }

    pub fn post(&self, event: Event) {
        _ = self.events.try_send(event);
    }

    /// Events go one at a time, and only a few a second while there is anything else to send.
    async fn post_events(self: Arc<Self>, mut events: mpsc::Receiver<Event>) {
        while let Some(event) = events.recv().await {
            self.await_idle(EVENT_DELAY).await;
            if let Err(error) = self.cluster.post_event(&self.settings.name, &event).await {
                tracing::debug!(about = event.about.name, %error, "cannot post an event");
            }
        }
    }
}
