//! A scorer's scores from earlier decisions. A score depends on its row alone, so it holds until an
//! input of that row changes.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::fast::FixedState;

use crate::base::limits;
use crate::decide::input::{CacheKey, Sources};
use crate::decide::policy::Scorer;
use crate::fleet::{Bookmark, NodeId, NodeSet};

/// The scores for one kind of request.
#[derive(Default)]
pub(crate) struct CachedScores {
    /// By node. It means nothing outside `known`.
    pub scores: Arc<Vec<f64>>,
    pub known: NodeSet,
    /// Whether any of them may be a veto.
    pub vetoes: bool,
    basis: CacheKey,
    key_hash: u64,
    /// The request whose further decisions have the same basis, if they do.
    steady_for: Option<u64>,
    bookmark: Bookmark,
}

/// One scorer's sheets, the most recently used first. One that is in use is not on it, so callers
/// never wait for each other's plugins.
#[derive(Default)]
pub(crate) struct ScoreCache(Mutex<VecDeque<Box<CachedScores>>>);

fn room_for(nodes: usize) -> usize {
    (limits::KEPT_SCORE_BYTES / (8 * nodes.max(1))).clamp(2, limits::KEPT_SHAPES)
}

impl ScoreCache {
    fn sheets(&self) -> MutexGuard<'_, VecDeque<Box<CachedScores>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The scorer's sheet for this decision, knowing only what still holds. `spare` is for reuse.
    pub fn take(
        &self,
        scorer: &Scorer,
        sources: Sources,
        spare: &mut CacheKey,
    ) -> Box<CachedScores> {
        let (fleet, serial) = (sources.view.fleet, sources.request.serial);
        let steady = self.sheets().pop_front_if(|it| it.steady_for == Some(serial));
        let mut sheet = steady.unwrap_or_else(|| {
            scorer.inputs.iter().for_each(|input| spare.add(sources, input));
            let mut sheet = self.take_for(spare, fleet.node_count());
            sheet.steady_for = (!sheet.basis.shifts).then_some(serial);
            sheet
        });
        let CachedScores { scores, known, bookmark, .. } = &mut *sheet;
        if !fleet.journal().catch_up(bookmark, scorer.watches, |it| known.take(it)) {
            Arc::make_mut(scores).resize(fleet.node_count(), 0.0);
            *known = NodeSet::none(fleet.node_count());
        }
        sheet.vetoes = sheet.vetoes && !sheet.known.is_empty();
        sheet
    }

    /// Leaves `basis` empty.
    fn take_for(&self, basis: &mut CacheKey, nodes: usize) -> Box<CachedScores> {
        let key_hash = FixedState::default().hash_one(&basis.key);
        let found = {
            let mut sheets = self.sheets();
            let own =
                sheets.iter().position(|it| it.key_hash == key_hash && it.basis.key == basis.key);
            let oldest = (sheets.len() >= room_for(nodes)).then(|| sheets.len() - 1);
            own.or(oldest).and_then(|at| sheets.remove(at))
        };
        let mut sheet = found.unwrap_or_default();
        if sheet.basis.key == basis.key {
            let pairs = sheet.basis.witnesses.iter().zip(&basis.witnesses);
            pairs.for_each(|(old, new)| old.revoke(new, &mut sheet.known));
        } else {
            sheet.known.clear();
        }
        sheet.key_hash = key_hash;
        std::mem::swap(&mut sheet.basis, basis);
        basis.key.clear();
        basis.witnesses.clear();
        basis.shifts = false;
        sheet
    }

    pub fn put_back(&self, sheet: Box<CachedScores>) {
        let (mut sheets, room) = (self.sheets(), room_for(sheet.scores.len()));
        sheets.push_front(sheet);
        sheets.truncate(room);
    }
}

/// The nodes of one call.
pub(crate) struct Rows {
    pub set: NodeSet,
    pub nodes: Vec<NodeId>,
    /// Empty unless they are long.
    pub runs: Vec<Range<usize>>,
}

impl Rows {
    pub fn new(set: NodeSet) -> Self {
        let (count, runs) = (set.count(), set.runs());
        let mut nodes = Vec::with_capacity(count);
        runs.iter().for_each(|run| nodes.extend(run.clone().map(NodeId::at)));
        Self { set, nodes, runs: if count >= 12 * runs.len() { runs } else { Vec::new() } }
    }
}

impl CachedScores {
    pub fn enter(&mut self, rows: &Rows, mut scores: &[f64]) {
        let all = Arc::make_mut(&mut self.scores).as_mut_slice();
        for run in &rows.runs {
            all[run.clone()].copy_from_slice(scores.split_off(..run.len()).unwrap_or_default());
        }
        rows.nodes.iter().zip(scores).for_each(|(node, &score)| all[node.row()] = score);
        self.known.add(&rows.set);
    }
}
