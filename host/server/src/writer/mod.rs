//! The one thread that changes the state.
//!
//! Jobs run one after another, each on a copy that is thrown away if it fails, so nothing is ever
//! overbooked or half done. The jobs that are waiting share one fsync. Nobody is answered, and
//! nothing is published, before it.

pub mod audit;
mod batch;
mod decision;
mod queue;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use billet_store::{Revision, Store};
use tokio::sync::watch;

pub use batch::PendingBatch;
pub use decision::DecisionRecord;
pub use queue::JobPriority;
use queue::{Job, JobQueue};
pub use transaction::Transaction;

use crate::base::{Problem, lock};
use crate::state::{Metrics, Published, State};

/// A batch takes no further jobs after this long, so that the first does not wait on the last.
const BATCH_TIME: Duration = Duration::from_millis(20);

/// The right to write to a store that several servers share.
pub trait WriteLease: Send + Sync {
    fn is_held(&self) -> bool;

    /// Told of each commit, which proves that this server had every other as of `started`.
    fn note_commit(&self, started: Instant);
}

/// The changes that nobody asks for, which the writer runs between jobs.
pub trait Upkeep {
    /// How long the writer may sleep if no job comes.
    fn idle_time(&self, state: &State) -> Duration;

    /// Adds whatever is due to a batch. It is skipped for a batch that has an urgent job.
    fn run(&mut self, batch: &mut PendingBatch);

    /// Sees every batch, just before it is committed.
    fn before_commit(&mut self, batch: &mut PendingBatch);

    /// Told when the store has refused a batch.
    fn back_off(&mut self);
}

/// Takes jobs from any thread, and commits them on the one that calls [`Writer::run`].
pub struct Writer {
    queue: JobQueue,
    published: Arc<Published>,
    store: Arc<dyn Store>,
    metrics: Arc<Metrics>,
    /// Absent if the store is this server's own.
    lease: Option<Arc<dyn WriteLease>>,
    /// The size of the log entries since the last snapshot.
    pub unsnapshotted_bytes: AtomicU64,
    /// Changes whenever a commit may have made room.
    pub room: watch::Sender<()>,
}

impl Writer {
    pub fn new(
        published: Arc<Published>,
        store: Arc<dyn Store>,
        metrics: Arc<Metrics>,
        lease: Option<Arc<dyn WriteLease>>,
    ) -> Self {
        Self {
            queue: JobQueue::default(),
            published,
            store,
            metrics,
            lease,
            unsnapshotted_bytes: AtomicU64::new(0),
            room: watch::Sender::default(),
        }
    }

    /// Runs `work` as one transaction, and returns once it is durable. `work` may be run more than
    /// once.
    pub fn write<T: Send + 'static>(
        &self,
        priority: JobPriority,
        by: &str,
        mut work: impl FnMut(&mut Transaction) -> Result<T, Problem> + Send + 'static,
    ) -> Result<(T, Revision), Problem> {
        let output = Arc::new(Mutex::new(None));
        let job_output = output.clone();
        let work = Box::new(move |txn: &mut Transaction| {
            let value = work(txn)?;
            *lock(&job_output) = Some(value);
            Ok(())
        });
        let (done, finished) = mpsc::sync_channel(1);
        self.queue.push(Job { priority, by: by.to_owned(), work, done });
        let revision = finished.recv().map_err(|_| self.refusal())??;
        let value = lock(&output).take().ok_or_else(|| self.refusal())?;
        Ok((value, revision))
    }

    /// Why a job was dropped without being run.
    fn refusal(&self) -> Problem {
        if self.queue.is_closed() {
            Problem::unavailable("the server is shutting down")
        } else {
            Problem::unavailable("this server cannot write at the moment; nothing was changed")
        }
    }

    /// Whether this server is the one that writes.
    pub fn is_active(&self) -> bool {
        self.queue.is_open() && self.has_lease()
    }

    /// Always true with a store of the server's own, which needs no lease.
    pub fn has_lease(&self) -> bool {
        self.lease.as_ref().is_none_or(|lease| lease.is_held())
    }

    /// Notes that this server has found out who writes.
    pub fn note_role(&self) {
        self.queue.note_role();
    }

    pub fn has_role(&self) -> bool {
        self.queue.has_role()
    }

    /// Lets [`Writer::run`] finish the jobs that are waiting, and return.
    pub fn close(&self) {
        self.queue.close();
    }

    /// Commits batches until shutdown, or until the lease is lost.
    pub fn run(&self, mut upkeep: impl Upkeep) {
        self.queue.set_open(true);
        while self.has_lease() {
            let idle_time = upkeep.idle_time(&self.published.current());
            if !self.queue.wait(idle_time) || !self.has_lease() {
                break;
            }
            self.run_batch(&mut upkeep);
        }
        self.queue.set_open(false);
    }

    /// Runs the waiting jobs and the upkeep, commits them together, and answers the callers.
    fn run_batch(&self, upkeep: &mut impl Upkeep) {
        let mut batch = PendingBatch::new(self.published.begin(), &self.queue.waiting_rescues);
        let mut answers = Vec::new();
        let started = Instant::now();
        let mut is_urgent = false;
        while !is_urgent && (answers.is_empty() || started.elapsed() < BATCH_TIME) {
            let Some(mut job) = self.queue.pop(answers.is_empty()) else { break };
            // Whatever is urgent is committed at once, since the next job may be a long one.
            is_urgent = job.priority != JobPriority::Normal;
            match batch.attempt(&job.by, &mut job.work) {
                Some(result) => answers.push((job.done, result)),
                None => self.queue.push_interrupted(job),
            }
        }
        batch.has_jobs = !answers.is_empty();
        if !is_urgent {
            upkeep.run(&mut batch);
        }
        upkeep.before_commit(&mut batch);
        let committed = self.commit(batch, !answers.is_empty());
        if committed.is_err() {
            upkeep.back_off();
        }
        for (done, result) in answers {
            _ = done.send(committed.clone().and(result));
        }
    }

    /// Makes a batch durable, and then publishes its state.
    fn commit(&self, batch: PendingBatch, is_awaited: bool) -> Result<(), Problem> {
        let started = Instant::now();
        if batch.restored {
            self.store.replace(&batch.state.snapshot()?, &batch.records)?;
            self.published.forget_telemetry();
        } else if !batch.records.entries.is_empty() {
            self.store.append(&batch.records)?;
            self.metrics.committed(started.elapsed());
            let bytes = batch.records.entries.iter().map(|entry| entry.body.len() as u64).sum();
            self.unsnapshotted_bytes.fetch_add(bytes, Ordering::Relaxed);
            if let Some(lease) = &self.lease {
                lease.note_commit(started);
            }
        } else if is_awaited {
            // "That changes nothing" is true only of the latest state, which a former writer lacks.
            // An empty append fails if another server has become the writer.
            self.store.append(&batch.records)?;
        }
        self.metrics.queues.count_waits(batch.waits);
        self.published.publish(batch.state, &batch.declared_nodes);
        self.published.note_declared(&batch.declared_nodes);
        if batch.made_room {
            self.room.send_replace(());
        }
        Ok(())
    }
}
