//! Keeps the highest total of each block of nodes between decisions.
//!
//! A decision finds its best nodes from these peaks. A block's peak still holds if the same nodes of
//! it are feasible, and no scorer has scored any of them since. So a decision sums the blocks that
//! have changed, and not the fleet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::Scores;
use super::score_cache::capacity;
use crate::fleet::NodeSet;

/// How many blocks are checked for changes at once.
const STRETCH: usize = 32;

/// The peaks of one policy's recent kinds of request, the most recently used first.
#[derive(Default)]
pub(super) struct KeptPeaks(Mutex<VecDeque<Box<Peaks>>>);

/// The peaks of one sum of scores.
#[derive(Default)]
struct Peaks {
    terms: Vec<Term>,
    /// For each term, the version of its column that was summed.
    versions: Vec<u64>,
    /// By block: which of its nodes were feasible, and their highest total.
    feasible: Vec<usize>,
    highest: Vec<f64>,
}

/// One scorer's part in a sum: the id of its column, and its weight's bits.
type Term = (u64, u64);

fn term(scores: &Scores) -> Term {
    (scores.column.id, scores.scorer.weight.to_bits())
}

impl KeptPeaks {
    /// The highest total in each block. `peak_of` works out that of a block that has changed.
    pub fn of(
        &self,
        scores: &[Scores],
        feasible: &NodeSet,
        peak_of: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_own = |peaks: &Peaks| peaks.terms.iter().copied().eq(scores.iter().map(term));
        let mut kept = lock();
        let found = kept.iter().position(|peaks| is_own(peaks)).and_then(|at| kept.remove(at));
        drop(kept);

        let mut peaks = found.unwrap_or_default();
        peaks.update(scores, feasible.blocks(), peak_of);
        let highest = peaks.highest.clone();
        let mut kept = lock();
        kept.push_front(peaks);
        kept.truncate(capacity(feasible.size()));
        highest
    }
}

impl Peaks {
    /// Whether any of `blocks` has other feasible nodes or newer scores than when it was summed.
    #[inline]
    fn has_changed(&self, scores: &[Scores], feasible: &[usize], blocks: Range<usize>) -> bool {
        let pairs = feasible[blocks.clone()].iter().zip(&self.feasible[blocks.clone()]);
        if pairs.fold(0, |differing, (now, then)| differing | (now ^ then)) != 0 {
            return true;
        }
        scores.iter().zip(&self.versions).any(|(scores, &summed)| {
            // A later version makes the difference wrap around, which sets its highest bit.
            let written = scores.column.written_at[blocks.clone()].iter();
            scores.column.version > summed
                && written.fold(0, |any, &version| any | summed.wrapping_sub(version)) >> 63 != 0
        })
    }

    fn update(&mut self, scores: &[Scores], feasible: &[usize], peak_of: impl Fn(usize) -> f64) {
        // Another thread may have summed a later version of a column than this decision has.
        let mut versions = scores.iter().zip(&self.versions);
        if versions.any(|(scores, &summed)| scores.column.version < summed) {
            *self = Self::default();
        }
        // A block in which no node is feasible has this peak, so new blocks start out right.
        self.feasible.resize(feasible.len(), 0);
        self.highest.resize(feasible.len(), super::BARRED);

        // Nearly every stretch is as it was, and seeing that compiles to SIMD.
        for start in (0..feasible.len()).step_by(STRETCH) {
            let stretch = start..feasible.len().min(start + STRETCH);
            if !self.has_changed(scores, feasible, stretch.clone()) {
                continue;
            }
            for block in stretch {
                if self.has_changed(scores, feasible, block..block + 1) {
                    self.highest[block] = peak_of(block);
                    self.feasible[block] = feasible[block];
                }
            }
        }
        self.terms.clear();
        self.terms.extend(scores.iter().map(term));
        self.versions.clear();
        self.versions.extend(scores.iter().map(|scores| scores.column.version));
    }
}
