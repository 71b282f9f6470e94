//! The writer on a store in memory. Each test runs the batches on its own thread, so the order of
//! events does not depend on the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;

use billet_engine::policy::Policy;
use billet_engine::{Explain, PassOptions};
use billet_store::{AuditFilter, AuditId, Batch, Decision, DecisionFilter, Entry, Error};
use serde_json::{from_value, json};

use super::JobPriority::{Exclusive, High, Normal, Rescue};
use super::*;
use crate::state::{Caller, Commit, Event, PolicySet, RunningPolicy};

/// A store that notes who made each commit of each batch.
#[derive(Default)]
struct RecordingStore {
    batches: Mutex<Vec<Vec<String>>>,
    is_away: AtomicBool,
}

impl Store for RecordingStore {
    fn append(&self, batch: &Batch) -> Result<(), Error> {
        if self.is_away.load(Ordering::Relaxed) {
            return Err(Error::Fenced);
        }
        let author = |entry: &Entry| serde_json::from_str::<Commit>(&entry.body).unwrap().by;
        lock(&self.batches).push(batch.entries.iter().map(author).collect());
        Ok(())
    }

    fn snapshot(&self) -> Result<Option<Entry>, Error> {
        unreachable!("the writer only appends")
    }

    fn entries(&self, _: Revision) -> Result<Vec<Entry>, Error> {
        unreachable!("the writer only appends")
    }

    fn compact(&self, _: &Entry, _: &BTreeSet<String>) -> Result<(), Error> {
        unreachable!("the writer only appends")
    }

    fn replace(&self, _: &Entry, _: &Batch) -> Result<(), Error> {
        unreachable!("the writer only appends")
    }

    fn blob(&self, _: &str) -> Result<Option<Vec<u8>>, Error> {
        unreachable!("the writer only appends")
    }

    fn decisions(&self, _: &DecisionFilter, _: usize) -> Result<Vec<Decision>, Error> {
        unreachable!("the writer only appends")
    }

    fn audit(&self, _: &AuditFilter, _: usize) -> Result<Vec<(AuditId, String)>, Error> {
        unreachable!("the writer only appends")
    }

    fn telemetry(&self) -> Result<Option<String>, Error> {
        unreachable!("the writer only appends")
    }

    fn save_telemetry(&self, _: &str) -> Result<(), Error> {
        unreachable!("the writer only appends")
    }
}

/// An upkeep with nothing to do.
struct NoUpkeep;

impl Upkeep for NoUpkeep {
    fn idle_time(&self, _: &State) -> Duration {
        Duration::ZERO
    }

    fn run(&mut self, _: &mut PendingBatch) {}

    fn before_commit(&mut self, _: &mut PendingBatch) {}

    fn back_off(&mut self) {}
}

/// Where a job's caller hears how it went.
type Receipt = mpsc::Receiver<Result<Revision, Problem>>;

fn open_writer() -> (Arc<Writer>, Arc<RecordingStore>) {
    let store = Arc::new(RecordingStore::default());
    let published = Arc::new(Published::new(State::default(), false));
    let writer = Writer::new(published, store.clone(), Arc::new(Metrics::new()), None);
    writer.queue.set_open(true);
    (Arc::new(writer), store)
}

fn submit(
    writer: &Writer,
    priority: JobPriority,
    by: &str,
    work: impl FnMut(&mut Transaction) -> Result<(), Problem> + Send + 'static,
) -> Receipt {
    let (done, receipt) = mpsc::sync_channel(1);
    writer.queue.push(Job { priority, by: by.to_owned(), work: Box::new(work), done });
    receipt
}

/// Runs batches until no job is left.
fn drain(writer: &Writer) {
    writer.close();
    while writer.queue.wait(Duration::ZERO) {
        writer.run_batch(&mut NoUpkeep);
    }
}

/// Makes a commit that changes nothing else.
fn touch(txn: &mut Transaction) -> Result<(), Problem> {
    Ok(txn.emit(Event::StartMoves(0))?)
}

fn pause(txn: &mut Transaction) -> Result<(), Problem> {
    Ok(txn.emit(Event::SetPaused(true))?)
}

#[test]
fn jobs_run_in_order_of_priority_and_urgent_ones_commit_alone() {
    let (writer, store) = open_writer();
    for (priority, by) in [
        (Normal, "normal 1"),
        (High, "high 1"),
        (Exclusive, "exclusive"),
        (Normal, "normal 2"),
        (Rescue, "rescue"),
        (High, "high 2"),
    ] {
        submit(&writer, priority, by, touch);
    }
    drain(&writer);

    let batches = lock(&store.batches);
    assert_eq!(batches[..4], [["rescue"], ["high 1"], ["exclusive"], ["high 2"]]);
    assert_eq!(batches[4..].concat(), ["normal 1", "normal 2"]);
}

#[test]
fn a_job_that_fails_or_panics_changes_nothing() {
    let (writer, store) = open_writer();
    let failed = submit(&writer, Normal, "fails", |txn| {
        pause(txn)?;
        Err(Problem::conflict("refused"))
    });
    let panicked = submit(&writer, Normal, "panics", |txn| {
        pause(txn)?;
        panic!("on purpose")
    });
    let succeeded = submit(&writer, Normal, "succeeds", touch);
    drain(&writer);

    assert_eq!(failed.try_recv().unwrap().unwrap_err().status, 409);
    assert_eq!(panicked.try_recv().unwrap().unwrap_err().status, 500);
    assert_eq!(succeeded.try_recv().unwrap().unwrap(), 1);
    assert!(!writer.published.current().paused);
    assert_eq!(lock(&store.batches).concat(), ["succeeds"]);
}

#[test]
fn a_batch_that_the_store_refuses_is_not_published() {
    let (writer, store) = open_writer();
    store.is_away.store(true, Ordering::Relaxed);
    let receipt = submit(&writer, Normal, "caller", pause);
    drain(&writer);

    assert_eq!(receipt.try_recv().unwrap().unwrap_err().status, 503);
    let state = writer.published.current();
    assert_eq!((state.revision, state.paused), (0, false));
}

#[test]
fn jobs_that_wait_share_a_batch_and_keep_their_own_revisions() {
    // A batch rightly closes after `BATCH_TIME`, so a try that the machine held up proves nothing.
    for _ in 0..100 {
        let (writer, store) = open_writer();
        let receipts = ["a", "b", "c"].map(|by| submit(&writer, Normal, by, touch));
        let started = Instant::now();
        writer.run_batch(&mut NoUpkeep);
        if started.elapsed() < BATCH_TIME {
            assert_eq!(*lock(&store.batches), [["a", "b", "c"]]);
            assert_eq!(receipts.map(|receipt| receipt.try_recv().unwrap().unwrap()), [1, 2, 3]);
            return;
        }
    }
    panic!("no try was quicker than {BATCH_TIME:?}");
}

fn policy_set_without_scorers() -> PolicySet {
    let running = Arc::new(RunningPolicy::unwatched(Policy::blank()));
    PolicySet {
        main: running.clone(),
        default: Some(running),
        named: BTreeMap::new(),
        restraint: PassOptions::default(),
        caller: Caller::Live,
    }
}

#[test]
fn a_rescue_interrupts_a_long_pass_which_then_runs_again() {
    let (writer, store) = open_writer();
    let policy_set = policy_set_without_scorers();
    let workload = Arc::new(from_value(json!({"name": "web"})).unwrap());
    let same_writer = writer.clone();
    let mut is_first_run = true;
    let long = submit(&writer, Normal, "long", move |txn| {
        txn.pass(&policy_set, Explain::default(), false, |placer| {
            if std::mem::take(&mut is_first_run) {
                submit(&same_writer, Rescue, "rescue", touch);
                // This only makes the pass a long one. If it went on, it would commit first.
                std::thread::sleep(2 * transaction::GRACE);
            }
            placer.declare(vec![Arc::clone(&workload)], false)
        })?;
        Ok(())
    });
    submit(&writer, Normal, "later", touch);
    writer.run_batch(&mut NoUpkeep);
    assert_eq!(writer.published.current().fleet.workload_count(), 0);
    drain(&writer);

    assert_eq!(lock(&store.batches).concat(), ["rescue", "long", "later"]);
    assert_eq!(long.try_recv().unwrap().unwrap(), 2);
    assert_eq!(writer.published.current().fleet.workload_count(), 1);
}

#[test]
fn a_pass_that_outlasts_its_slice_keeps_what_it_did_and_the_next_goes_on() {
    const JOBS: usize = 2000;
    let (writer, _) = open_writer();
    submit(&writer, Normal, "jobs", |txn| {
        for job in 0..JOBS {
            txn.change(from_value(json!({"put_workload": {"name": format!("j{job}")}}))?)?;
        }
        Ok(txn.change(from_value(json!({"put_node": {"name": "n"}}))?)?)
    });
    writer.run_batch(&mut NoUpkeep);

    let pending = || writer.published.current().fleet.pending_replicas();
    let mut parts = 0;
    while pending() > 0 {
        let before = pending();
        let policy_set = policy_set_without_scorers();
        submit(&writer, Normal, "part", move |txn| {
            txn.slice = Some(Duration::ZERO);
            txn.pass(&policy_set, Explain::default(), true, |placer| Ok(placer.reconcile(false)))?;
            Ok(())
        });
        writer.run_batch(&mut NoUpkeep);
        assert!(pending() < before, "part {parts} left {before}");
        parts += 1;
    }
    assert!(parts > 1);
}
