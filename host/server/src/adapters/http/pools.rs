//! Bounded queues in front of blocking work, one for each kind, so that no kind can shut out
//! another.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::{Problem, limits};

/// A kind of blocking work, with a bounded queue and bounded concurrency of its own.
#[derive(Clone, Copy, Debug)]
pub enum Pool {
    /// Scoring that changes nothing.
    Query,
    Read,
    Write,
    Telemetry,
    /// Compiling, trial runs and backups.
    Admin,
    /// Rollbacks, and stopping a shadow.
    Rescue,
    /// kube-scheduler's calls. If one timed out behind a query, a pod could be placed past a veto.
    Scheduler,
}

/// The semaphores that bound each pool, and all else that requests hold on to.
pub struct Pools {
    /// For each [`Pool`], the requests that may be in it, and those that may run at once.
    gates: [(Arc<Semaphore>, Arc<Semaphore>); 7],
    pub waiters: Arc<Semaphore>,
    pub forwards: Arc<Semaphore>,
    pub streams: Arc<Semaphore>,
    pub buffered_bytes: Arc<Semaphore>,
}

impl Pools {
    pub fn new(queue: usize) -> Self {
        let room = |permits| Arc::new(Semaphore::new(permits));
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(128);
        // Writes mostly wait for the disk, and the more of them wait, the more share an fsync.
        let sizes =
            [(queue, cores), (2048, 4), (queue, 128), (2048, 2), (64, 2), (64, 4), (256, 4)];
        Self {
            gates: sizes.map(|(admitted, running)| (room(admitted), room(running))),
            waiters: room(limits::WAITERS),
            forwards: room(limits::FORWARDS),
            streams: room(limits::EVENT_STREAMS),
            buffered_bytes: room(limits::BUFFERED_BYTES),
        }
    }

    /// One of a bounded number of places, or 429.
    pub fn place(among: &Arc<Semaphore>, things: &str) -> Result<OwnedSemaphorePermit, Problem> {
        among
            .clone()
            .try_acquire_owned()
            .map_err(|_| Problem::busy(format!("too many {things} at once; try again")))
    }

    /// Runs `work` off the async threads, or refuses at once if the pool is full.
    pub async fn run<T: Send + 'static>(
        &self,
        pool: Pool,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (admitted, running) = &self.gates[pool as usize];
        let place = Pools::place(admitted, "requests of this kind")?;
        let turn = running.clone().acquire_owned().await;

        // The work keeps its place even if the client goes away, since it cannot be stopped.
        let task = tokio::task::spawn_blocking(move || {
            let _held = (place, turn);
            work()
        });
        task.await.unwrap_or_else(|_| Err(Problem::internal("the request failed unexpectedly")))
    }
}
