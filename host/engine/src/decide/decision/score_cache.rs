//! Keeps scorers' answers between decisions, so that a plugin is asked only about changed nodes.
//!
//! Placing a replica changes one node in thousands. A plugin's score for a node depends on that
//! node's row of inputs alone, so every other score still holds for the next replica.
//!
//! # What is cached
//!
//! A [`ScoreCache`] has a list of [`CachedScores`] for each scorer of a policy. One entry serves
//! one kind of request, and has a raw score, before its weight, for each node in its `known` set.
//! The least recently used entry makes way for a new one. A call that faults adds nothing.
//!
//! # What invalidates a row
//!
//! | The input rests on | Such as | A change is noticed by |
//! |---|---|---|
//! | One value for all rows | The requested CPU | The [`CacheKey`], which picks another entry |
//! | The node's own record | What is used, a reading | The fleet's journal |
//! | A set or list of nodes | An affinity, staleness | Comparing the key's dependencies |
//! | Other nodes | Round-trip times | Nothing: every row is scored every time |
//!
//! # Why a journal
//!
//! Comparing each node with how it was would cost as much as scoring it. The fleet cannot tell the
//! cache of its edits either, since one cache serves many clones of a fleet: snapshots, what-ifs,
//! and passes that roll back. So each fleet logs the nodes that it edits, and each entry keeps a
//! bookmark in that log. Where the two have diverged, the entry drops the scores of the nodes that
//! either side has edited since their common ancestor:
//!
//! ```text
//! the entry last saw   edit a, edit b, edit c
//! this fleet has had   edit a, edit d
//! scored again         b, c and d
//! ```
//!
//! If the ancestor is too far back to find, every node is scored again. The cache so changes how
//! long a decision takes, and never its answer.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::fast::FixedState;

use super::peaks::KeptPeaks;
use crate::base::limits;
use crate::decide::input::{CacheKey, Sources};
use crate::decide::policy::Scorer;
use crate::fleet::{BLOCK, Bookmark, NodeId, NodeSet};

/// The cached scores of one policy's scorers. Its clones share them.
#[derive(Clone)]
pub(crate) struct ScoreCache {
    /// In the order of the policy's scorers.
    by_scorer: Arc<[Entries]>,
    peaks: Arc<KeptPeaks>,
    /// If false, an entry knows no scores when it is taken.
    is_enabled: bool,
}

/// One scorer's entries, the most recently used first. An entry that is in use is off the list, so
/// callers never wait for each other's plugins.
#[derive(Default)]
struct Entries(Mutex<VecDeque<Box<CachedScores>>>);

/// One scorer's scores for one kind of request.
#[derive(Default)]
pub(crate) struct CachedScores {
    /// It means nothing outside `known`.
    pub column: Arc<ScoreColumn>,
    /// The nodes whose scores still hold.
    pub known: NodeSet,
    /// Whether any score may be a veto.
    pub vetoes: bool,
    key: CacheKey,
    key_hash: u64,
    /// The serial of a request whose later decisions have this same key, and need not build it.
    steady_for: Option<u64>,
    /// How far it has read the fleet's journal.
    bookmark: Bookmark,
}

/// A score for each node, and when each block of them was last written.
#[derive(Clone)]
pub(crate) struct ScoreColumn {
    pub by_node: Vec<f64>,
    /// No other entry's column has it.
    pub(super) id: u64,
    /// How many times it has been written to.
    pub(super) version: u64,
    /// By block, the version that last wrote to it.
    pub(super) written_at: Vec<u64>,
}

impl Default for ScoreColumn {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        Self { by_node: Vec::new(), id, version: 0, written_at: Vec::new() }
    }
}

impl ScoreColumn {
    fn resize(&mut self, nodes: usize) {
        // Doubling would take twice the memory that the cache is allowed.
        if nodes > self.by_node.capacity() {
            self.by_node.reserve_exact(nodes + nodes / 32 - self.by_node.len());
        }
        self.by_node.resize(nodes, 0.0);
        self.written_at.resize(nodes.div_ceil(BLOCK), self.version);
    }
}

/// How many entries one scorer may keep, in a fleet of this many nodes.
pub(super) fn capacity(nodes: usize) -> usize {
    (limits::KEPT_SCORE_BYTES / (8 * nodes.max(1))).clamp(2, limits::KEPT_SHAPES)
}

impl ScoreCache {
    pub fn new(scorers: usize) -> Self {
        Self {
            by_scorer: (0..scorers).map(|_| Entries::default()).collect(),
            peaks: Arc::default(),
            is_enabled: true,
        }
    }

    pub fn disabled(self) -> Self {
        Self { is_enabled: false, ..self }
    }

    pub(super) fn peaks(&self) -> Option<&KeptPeaks> {
        Some(&*self.peaks).filter(|_| self.is_enabled)
    }

    /// Takes out the scorer's entry for this decision, less the scores that have ceased to hold.
    /// `spare_key` is an empty key whose buffers are reused.
    pub fn take(
        &self,
        scorer_index: usize,
        scorer: &Scorer,
        sources: Sources,
        spare_key: &mut CacheKey,
    ) -> Box<CachedScores> {
        let fleet = sources.view.fleet;
        let mut entry = self.by_scorer[scorer_index].take(scorer, sources, spare_key);
        let CachedScores { column, known, bookmark, .. } = &mut *entry;
        let is_related =
            fleet.journal().catch_up(bookmark, scorer.watches, |node| known.take(node));
        if !is_related {
            known.clear();
        }
        if known.size() != fleet.node_count() {
            Arc::make_mut(column).resize(fleet.node_count());
            known.resize(fleet.node_count());
        }
        entry.vetoes = entry.vetoes && !entry.known.is_empty();
        if !self.is_enabled {
            entry.known.clear();
        }
        entry
    }

    pub fn put_back(&self, scorer_index: usize, entry: Box<CachedScores>) {
        let capacity = capacity(entry.known.size());
        let mut entries = self.by_scorer[scorer_index].lock();
        entries.push_front(entry);
        entries.truncate(capacity);
    }
}

impl Entries {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Box<CachedScores>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The entry for this decision's key, less the rows whose dependencies have changed.
    fn take(&self, scorer: &Scorer, sources: Sources, key: &mut CacheKey) -> Box<CachedScores> {
        let serial = sources.request.serial;
        let steady = self.lock().pop_front_if(|entry| entry.steady_for == Some(serial));
        if let Some(entry) = steady {
            return entry;
        }

        for input in &scorer.inputs {
            key.add(sources, input);
        }
        let key_hash = FixedState::default().hash_one(&key.bytes);
        let found = self.remove_own_or_oldest(key, key_hash, sources.view.size());
        let mut entry = found.unwrap_or_default();
        if entry.key.bytes == key.bytes {
            for (old, new) in entry.key.dependencies.iter().zip(&key.dependencies) {
                old.invalidate(new, &mut entry.known);
            }
        } else {
            entry.known.clear();
        }
        entry.key_hash = key_hash;
        entry.steady_for = if key.changes_with_placement { None } else { Some(serial) };
        std::mem::swap(&mut entry.key, key);
        key.clear();
        entry
    }

    /// The entry with this key; or else, if the list is full, the oldest, whose buffers are reused.
    fn remove_own_or_oldest(
        &self,
        key: &CacheKey,
        key_hash: u64,
        nodes: usize,
    ) -> Option<Box<CachedScores>> {
        let mut entries = self.lock();
        let own = entries
            .iter()
            .position(|entry| entry.key_hash == key_hash && entry.key.bytes == key.bytes);
        match own {
            Some(at) => entries.remove(at),
            None if entries.len() >= capacity(nodes) => entries.pop_back(),
            None => None,
        }
    }
}

/// The nodes of one call to a plugin, in the three forms that it takes to gather and store them.
pub(crate) struct Rows {
    pub set: NodeSet,
    pub nodes: Vec<NodeId>,
    /// Stretches of adjacent rows. Empty unless they are long enough to be worth copying whole.
    pub runs: Vec<Range<usize>>,
}

impl Rows {
    pub fn new(set: NodeSet) -> Self {
        let count = set.count();
        let runs = set.runs();
        let mut nodes = Vec::with_capacity(count);
        for run in &runs {
            nodes.extend(run.clone().map(NodeId::at));
        }
        Self { set, nodes, runs: if count >= 12 * runs.len() { runs } else { Vec::new() } }
    }
}

impl CachedScores {
    /// Stores one score for each of `rows`.
    pub fn insert(&mut self, rows: &Rows, mut scores: &[f64]) {
        let column = Arc::make_mut(&mut self.column);
        column.version += 1;
        let all = column.by_node.as_mut_slice();
        // If there are runs, they use up `scores`, and leave nothing for the second loop.
        for run in &rows.runs {
            all[run.clone()].copy_from_slice(scores.split_off(..run.len()).unwrap_or_default());
            column.written_at[run.start / BLOCK..run.end.div_ceil(BLOCK)].fill(column.version);
        }
        for (node, &score) in rows.nodes.iter().zip(scores) {
            all[node.row()] = score;
            column.written_at[node.row() / BLOCK] = column.version;
        }
        self.known.add(&rows.set);
    }
}
