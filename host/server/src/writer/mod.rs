//! The one thread that changes the state.
//!
//! Jobs run one after another, each on a copy that is thrown away if it fails, so nothing is ever
//! overbooked or half done. The jobs that are waiting share one fsync. Nobody is answered, and
//! nothing is published, before it.

mod chores;
mod decided;
mod nodes;
mod txn;
mod upkeep;

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use billet_engine::Timestamp;
use billet_store::{Batch, Revision};

pub use chores::{serve_waiters, tend};
pub use decided::Decided;
pub use nodes::{declare_node, involving, remove_node};
pub use txn::Txn;

use crate::app::App;
use crate::lock;
use crate::problem::Problem;
use crate::state::State;
use upkeep::Upkeep;

/// A batch takes no further jobs after this long, so that the first does not wait on the last.
const BATCH_TIME: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    InTurn,
    /// Before the jobs that are waiting.
    Next,
    /// Also interrupts a long job, which is then run again.
    Rescue,
    /// In a batch of its own.
    Alone,
}

type Work = Box<dyn FnMut(&mut Txn) -> Result<(), Problem> + Send>;

struct Job {
    urgency: Urgency,
    by: String,
    work: Work,
    done: mpsc::SyncSender<Result<Revision, Problem>>,
}

#[derive(Default)]
pub struct Writer {
    /// Each job's caller blocks a thread of some lane, so the lanes bound this.
    queue: Mutex<Queue>,
    wake: Condvar,
    rescues: AtomicUsize,
    /// Of log entries, since the last snapshot.
    pub unsnapshotted_bytes: AtomicU64,
    /// Changes whenever a commit may have made room.
    pub room: tokio::sync::watch::Sender<()>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// While [`run`] runs.
    open: bool,
    closed: bool,
    /// Whether this server has found out who writes.
    has_role: bool,
}

/// The jobs since the last fsync, and the state that they lead to.
struct Round {
    state: State,
    batch: Batch,
    declared_nodes: Vec<String>,
    /// The nodes that were given replicas, and when.
    placed: BTreeSet<(String, Timestamp)>,
    made_room: bool,
    restored: bool,
}

impl Writer {
    /// Runs `work` as one transaction, and returns once it is durable. It may be run more than once.
    pub fn write<T: Send + 'static>(
        &self,
        urgency: Urgency,
        by: &str,
        mut work: impl FnMut(&mut Txn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<(T, Revision), Problem> {
        let (slot, (done, finished)) = (Arc::new(Mutex::new(None)), mpsc::sync_channel(1));
        let filled = slot.clone();
        let work =
            Box::new(move |txn: &mut Txn| work(txn).map(|value| *lock(&filled) = Some(value)));
        self.enqueue(Job { urgency, by: by.to_owned(), work, done }, false);
        let stopped = || match lock(&self.queue).closed {
            true => Problem::unavailable("the server is shutting down"),
            false => {
                Problem::unavailable("this server cannot write at the moment; nothing was changed")
            }
        };
        let revision = finished.recv().map_err(|_| stopped())??;
        Ok((lock(&slot).take().ok_or_else(stopped)?, revision))
    }

    fn enqueue(&self, job: Job, again: bool) {
        let mut queue = lock(&self.queue);
        if (queue.closed || !queue.open) && !again {
            return;
        }
        self.rescues.fetch_add(usize::from(job.urgency == Urgency::Rescue), Ordering::Relaxed);
        let ahead = queue.jobs.iter().take_while(|it| it.urgency != Urgency::InTurn).count();
        let at = match job.urgency {
            Urgency::Rescue => 0,
            Urgency::InTurn if !again => queue.jobs.len(),
            _ => ahead,
        };
        queue.jobs.insert(at, job);
        self.wake.notify_one();
    }

    fn take(&self, first: bool) -> Option<Job> {
        let job =
            lock(&self.queue).jobs.pop_front_if(|job| first || job.urgency != Urgency::Alone)?;
        self.rescues.fetch_sub(usize::from(job.urgency == Urgency::Rescue), Ordering::Relaxed);
        Some(job)
    }

    pub fn is_open(&self) -> bool {
        lock(&self.queue).open
    }

    /// The jobs that are waiting when it shuts are refused.
    fn set_open(&self, open: bool) {
        let mut queue = lock(&self.queue);
        (queue.open, queue.has_role) = (open, true);
        queue.jobs.clear();
        self.rescues.store(0, Ordering::Relaxed);
    }

    pub fn note_role(&self) {
        lock(&self.queue).has_role = true;
    }

    pub fn has_role(&self) -> bool {
        lock(&self.queue).has_role
    }

    /// Lets [`run`] finish the jobs that are waiting, and return.
    pub fn close(&self) {
        lock(&self.queue).closed = true;
        self.wake.notify_one();
    }

    /// Waits for a job, or for `patience` to pass. False once there will be no more jobs.
    fn wait(&self, patience: Duration) -> bool {
        let idle = |queue: &mut Queue| queue.jobs.is_empty() && !queue.closed;
        let (queue, _) = self
            .wake
            .wait_timeout_while(lock(&self.queue), patience, idle)
            .unwrap_or_else(PoisonError::into_inner);
        !(queue.closed && queue.jobs.is_empty())
    }
}

/// Returns at shutdown, or when the lease is lost.
pub fn run(app: &App) {
    let mut upkeep = Upkeep::new(app);
    app.writer.set_open(true);
    while app.has_lease()
        && app.writer.wait(upkeep.patience(&app.published.current()))
        && app.has_lease()
    {
        let mut round = Round::new(app);
        let (mut answers, started, mut urgent) = (Vec::new(), Instant::now(), false);
        while !urgent && (answers.is_empty() || started.elapsed() < BATCH_TIME) {
            let Some(mut job) = app.writer.take(answers.is_empty()) else { break };
            // Whatever is urgent is committed at once, since the next job may be a long one.
            urgent = job.urgency != Urgency::InTurn;
            match round.attempt(app, &job.by, &mut job.work) {
                Some(result) => answers.push((job.done, result)),
                None => app.writer.enqueue(job, true),
            }
        }
        if !urgent {
            upkeep.run(app, &mut round);
        }
        upkeep.watch_heat(&mut round);
        let committed = round.commit(app, !answers.is_empty()).inspect_err(|_| upkeep.failed());
        for (done, result) in answers {
            _ = done.send(committed.clone().and(result));
        }
    }
    app.writer.set_open(false);
}

impl Round {
    fn new(app: &App) -> Self {
        Self {
            state: app.published.begin(),
            batch: Batch::default(),
            declared_nodes: Vec::new(),
            placed: BTreeSet::new(),
            made_room: false,
            restored: false,
        }
    }

    /// Runs one job. `None` if it gave way to a rescue, and must be run again.
    fn attempt(
        &mut self,
        app: &App,
        by: &str,
        work: &mut dyn FnMut(&mut Txn) -> Result<(), Problem>,
    ) -> Option<Result<Revision, Problem>> {
        let mut txn = Txn::new(app, self.state.clone(), by);
        let result = catch_unwind(AssertUnwindSafe(|| work(&mut txn)));
        match result.unwrap_or_else(|_| {
            Err(Problem::internal("the change failed unexpectedly, and was not made"))
        }) {
            Err(_) if txn.gave_way => None,
            result => Some(result.and_then(|()| txn.finish(self))),
        }
    }

    fn commit(self, app: &App, is_awaited: bool) -> Result<(), Problem> {
        let started = Instant::now();
        if self.restored {
            app.store.replace(&self.state.snapshot()?, &self.batch)?;
            app.published.forget_telemetry();
        } else if !self.batch.entries.is_empty() {
            app.store.append(&self.batch)?;
            app.metrics.committed(started.elapsed());
            let bytes = self.batch.entries.iter().map(|entry| entry.body.len() as u64).sum();
            app.writer.unsnapshotted_bytes.fetch_add(bytes, Ordering::Relaxed);
            app.sharing.iter().for_each(|it| it.note_current(started));
        } else if is_awaited {
            // "That changes nothing" is true only of the latest state, which a former writer lacks.
            app.store.append(&self.batch)?;
        }
        app.published.publish(self.state, &self.declared_nodes);
        app.published.note_declared(&self.declared_nodes);
        if self.made_room {
            app.writer.room.send_replace(());
        }
        Ok(())
    }
}
