//! The jobs that wait for the writer, in the order in which it takes them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::time::Duration;

use billet_store::Revision;

use crate::base::{Problem, lock};
use crate::writer::Transaction;

/// Where a job joins the queue. Any but a `Normal` job is committed as soon as it has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobPriority {
    /// At the back.
    Normal,
    /// Ahead of the `Normal` jobs.
    High,
    /// At the front. It also interrupts a long job, which is then run again.
    Rescue,
    /// As `High`, but in a batch of its own.
    Exclusive,
}

/// The body of a job's transaction.
type Work = Box<dyn FnMut(&mut Transaction) -> Result<(), Problem> + Send>;

/// One transaction that waits to run, and the way back to its caller.
pub(super) struct Job {
    pub priority: JobPriority,
    pub by: String,
    pub work: Work,
    pub done: mpsc::SyncSender<Result<Revision, Problem>>,
}

/// The writer's queue. Each job's caller blocks a thread of a bounded pool, which bounds this too.
#[derive(Default)]
pub(super) struct JobQueue {
    inner: Mutex<Inner>,
    wake: Condvar,
    /// How many rescues are queued. A long job polls this without taking the lock.
    pub waiting_rescues: AtomicUsize,
}

/// The part of the queue that is under its lock.
#[derive(Default)]
struct Inner {
    jobs: VecDeque<Job>,
    /// True while the writer's loop runs.
    is_open: bool,
    /// True from shutdown on.
    is_closed: bool,
    /// Whether this server has found out who writes.
    has_role: bool,
}

impl Inner {
    fn first_normal_position(&self) -> usize {
        self.jobs.iter().take_while(|job| job.priority != JobPriority::Normal).count()
    }
}

impl JobQueue {
    /// Adds a job. If no jobs are being taken it is dropped, which its caller sees as a refusal.
    pub fn push(&self, job: Job) {
        let mut inner = lock(&self.inner);
        if inner.is_closed || !inner.is_open {
            return;
        }
        let position = match job.priority {
            JobPriority::Rescue => 0,
            JobPriority::High | JobPriority::Exclusive => inner.first_normal_position(),
            JobPriority::Normal => inner.jobs.len(),
        };
        self.insert(&mut inner, position, job);
    }

    /// Puts back a job that gave way to a rescue, ahead of the `Normal` ones.
    pub fn push_interrupted(&self, job: Job) {
        let mut inner = lock(&self.inner);
        let position =
            if job.priority == JobPriority::Rescue { 0 } else { inner.first_normal_position() };
        self.insert(&mut inner, position, job);
    }

    fn insert(&self, inner: &mut Inner, position: usize, job: Job) {
        if job.priority == JobPriority::Rescue {
            self.waiting_rescues.fetch_add(1, Ordering::Relaxed);
        }
        inner.jobs.insert(position, job);
        self.wake.notify_one();
    }

    /// Takes the next job, unless it is `Exclusive` and the batch has a job already.
    pub fn pop(&self, batch_is_empty: bool) -> Option<Job> {
        let may_join = |job: &mut Job| batch_is_empty || job.priority != JobPriority::Exclusive;
        let job = lock(&self.inner).jobs.pop_front_if(may_join)?;
        if job.priority == JobPriority::Rescue {
            self.waiting_rescues.fetch_sub(1, Ordering::Relaxed);
        }
        Some(job)
    }

    /// Waits for a job, or for `timeout` to pass. Returns false once there will be no more jobs.
    pub fn wait(&self, timeout: Duration) -> bool {
        let is_idle = |inner: &mut Inner| inner.jobs.is_empty() && !inner.is_closed;
        let waited = self.wake.wait_timeout_while(lock(&self.inner), timeout, is_idle);
        let (inner, _) = waited.unwrap_or_else(PoisonError::into_inner);
        !(inner.is_closed && inner.jobs.is_empty())
    }

    /// Starts or stops taking jobs. Those that are waiting are refused.
    pub fn set_open(&self, is_open: bool) {
        let mut inner = lock(&self.inner);
        inner.is_open = is_open;
        inner.has_role = true;
        inner.jobs.clear();
        self.waiting_rescues.store(0, Ordering::Relaxed);
    }

    pub fn is_open(&self) -> bool {
        lock(&self.inner).is_open
    }

    /// Refuses new jobs for good, but keeps those that are waiting.
    pub fn close(&self) {
        lock(&self.inner).is_closed = true;
        self.wake.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.inner).is_closed
    }

    pub fn note_role(&self) {
        lock(&self.inner).has_role = true;
    }

    pub fn has_role(&self) -> bool {
        lock(&self.inner).has_role
    }
}
