//! The transactions that will share one fsync.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;

use billet_engine::{Span, Timestamp};
use billet_store::{Batch, Revision};

use crate::base::Problem;
use crate::state::State;
use crate::writer::Transaction;

/// The transactions that have succeeded since the last fsync, and the state that they lead to.
pub struct PendingBatch<'a> {
    pub(super) state: State,
    /// What the store is to make durable.
    pub(super) records: Batch,
    pub(super) declared_nodes: Vec<String>,
    /// The nodes that were given replicas, and when.
    pub(super) placed: BTreeSet<(String, Timestamp)>,
    /// The queue of each replica that was placed, and how long it had waited.
    pub(super) waits: Vec<(String, Span)>,
    pub(super) made_room: bool,
    pub(super) restored: bool,
    /// Whether any caller waits for it.
    pub has_jobs: bool,
    waiting_rescues: &'a AtomicUsize,
}

impl<'a> PendingBatch<'a> {
    pub(super) fn new(state: State, waiting_rescues: &'a AtomicUsize) -> Self {
        Self {
            state,
            records: Batch::default(),
            declared_nodes: Vec::new(),
            placed: BTreeSet::new(),
            waits: Vec::new(),
            made_room: false,
            restored: false,
            has_jobs: false,
            waiting_rescues,
        }
    }

    /// The state after the transactions so far.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Takes the list of the nodes that were given replicas, and when.
    pub fn take_placed(&mut self) -> BTreeSet<(String, Timestamp)> {
        std::mem::take(&mut self.placed)
    }

    /// Runs one transaction, and adds it to the batch if it succeeds. Returns `None` if it gave
    /// way to a rescue, and must be run again.
    pub fn attempt(
        &mut self,
        by: &str,
        work: &mut dyn FnMut(&mut Transaction) -> Result<(), Problem>,
    ) -> Option<Result<Revision, Problem>> {
        let mut txn = Transaction::new(self.waiting_rescues, self.state.clone(), by);
        let result = catch_unwind(AssertUnwindSafe(|| work(&mut txn))).unwrap_or_else(|_| {
            Err(Problem::internal("the change failed unexpectedly, and was not made"))
        });
        match result {
            Ok(()) => Some(txn.finish(self)),
            Err(_) if txn.gave_way => None,
            Err(problem) => Some(Err(problem)),
        }
    }
}
