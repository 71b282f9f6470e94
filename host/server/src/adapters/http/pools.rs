//! Bounded queues in front of blocking work, one for each kind, so that no kind can shut out
//! another.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::pace::{Client, LongLane, Query};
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
    long_queries: LongLane,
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
            long_queries: LongLane::new(cores),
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
        let turn = running.clone().acquire_owned().await.expect("the semaphore is never closed");

        // This future is dropped if the client goes away. Only a query then stops, so the work
        // keeps its place until it ends.
        let client = Client::default();
        let task = if let Pool::Query = pool {
            let query = Query::new(turn, self.long_queries.clone(), &client);
            tokio::task::spawn_blocking(move || {
                let _held = place;
                query.run(work)
            })
        } else {
            tokio::task::spawn_blocking(move || {
                let _held = (place, turn);
                work()
            })
        };
        task.await.unwrap_or_else(|_| Err(Problem::internal("the request failed unexpectedly")))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;
    use crate::base::TimeLimit;

    /// Only a backstop.
    const AGES: Duration = Duration::from_secs(60);

    #[tokio::test(flavor = "multi_thread")]
    async fn a_quick_query_passes_endless_ones_which_end_when_their_clients_go() {
        let pools = Arc::new(Pools::new(512));
        let endless = 2 + pools.gates[Pool::Query as usize].1.available_permits().min(32);
        let (events, heard) = mpsc::channel();
        let mut clients = Vec::new();
        for _ in 0..endless {
            let pools = pools.clone();
            let events = events.clone();
            let work = move || {
                events.send("started").unwrap();
                let mut limit = TimeLimit::of(10 * AGES);
                while limit.go_on() {}
                events.send("ended").unwrap();
                Ok(())
            };
            clients.push(tokio::spawn(async move { pools.run(Pool::Query, work).await }));
            assert_eq!(heard.recv_timeout(AGES), Ok("started"));
        }

        assert!(pools.run(Pool::Query, || Ok(())).await.is_ok());
        assert!(heard.try_recv().is_err(), "the others still run");
        for client in clients {
            client.abort();
        }
        for _ in 0..endless {
            assert_eq!(heard.recv_timeout(AGES), Ok("ended"));
        }
    }
}
