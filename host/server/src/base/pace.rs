//! Keeps long queries out of the way of quick ones, and ends those whose client has gone.
//!
//! Nobody knows how long a query will be, so each starts in the quick lane. One that is still
//! running after [`QUICK`] gives that place up, and queues for the long lane. The engine asks a
//! [`TimeLimit`] after each decision whether it may go on, and that is where this happens.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const QUICK: Duration = Duration::from_millis(5);
/// Each holds a thread while it waits. Past this many, a long query stays in the quick lane.
const LONG_QUERIES: usize = 64;
/// How often a long query offers its core to whatever else wants one.
const OFFER_EVERY: Duration = Duration::from_micros(200);

thread_local! {
    /// The query that this thread is running. Services set time limits without knowing who asks.
    static QUERY: RefCell<Option<Query>> = const { RefCell::new(None) };
}

/// The long queries: those that run, and those that wait to.
#[derive(Clone)]
pub struct LongLane {
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

/// Held for as long as a client waits for its answer.
#[derive(Default)]
pub struct Client(Arc<AtomicBool>);

/// One running query's share of the cores.
pub struct Query {
    /// Its permit to run, in whichever lane it is in.
    turn: Option<OwnedSemaphorePermit>,
    long_lane: LongLane,
    /// Set once it is in the long lane.
    long_place: Option<OwnedSemaphorePermit>,
    has_no_client: Arc<AtomicBool>,
    /// When it next looks at the others.
    next_look: Instant,
}

impl LongLane {
    pub fn new(cores: usize) -> Self {
        let admitted = Arc::new(Semaphore::new(LONG_QUERIES + cores));
        Self { admitted, running: Arc::new(Semaphore::new(cores)) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Query {
    /// `turn` is its permit to run in the quick lane.
    pub fn new(turn: OwnedSemaphorePermit, long_lane: LongLane, client: &Client) -> Self {
        Self {
            turn: Some(turn),
            long_lane,
            long_place: None,
            has_no_client: client.0.clone(),
            next_look: Instant::now() + QUICK,
        }
    }

    /// Runs `work` as this query, on one of the runtime's blocking threads.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        /// Frees the query's places even if `work` panics, since the thread lives on.
        struct End;
        impl Drop for End {
            fn drop(&mut self) {
                QUERY.set(None);
            }
        }
        QUERY.set(Some(self));
        let _end = End;
        work()
    }

    /// Lets other queries pass, and returns how long it queued for that.
    fn give_way(&mut self, now: Instant) -> Duration {
        if now < self.next_look {
            return Duration::ZERO;
        }
        self.next_look = now + OFFER_EVERY;
        if self.long_place.is_some() {
            std::thread::yield_now();
            return Duration::ZERO;
        }
        self.long_place = self.long_lane.admitted.clone().try_acquire_owned().ok();
        if self.long_place.is_some() {
            self.turn = None;
            let turn = self.long_lane.running.clone().acquire_owned();
            self.turn = tokio::runtime::Handle::current().block_on(turn).ok();
        }
        now.elapsed()
    }
}

/// The time that one pass may take. Time spent queueing behind other queries does not count.
pub struct TimeLimit {
    deadline: Instant,
}

impl TimeLimit {
    pub fn of(time: Duration) -> Self {
        Self { deadline: Instant::now() + time }
    }

    /// Whether the work may go on. In a query it may first wait for a core.
    pub fn go_on(&mut self) -> bool {
        let now = Instant::now();
        let is_in_time = now < self.deadline;
        QUERY.with_borrow_mut(|query| {
            let Some(query) = query else { return is_in_time };
            if !is_in_time || query.has_no_client.load(Ordering::Relaxed) {
                return false;
            }
            self.deadline += query.give_way(now);
            true
        })
    }
}
