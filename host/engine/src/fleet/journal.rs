//! Which nodes were edited lately, and in what respect, so that scores can be kept for the rest.
//!
//! A fleet's clones go separate ways, and a pass may roll back. Every mark has a number of its own,
//! so a reader can tell where its history parts from any other, and undo its own back to there.

use std::collections::VecDeque;
use std::ops::BitOr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use imbl::Vector;

use super::NodeId;

/// Marks that are kept: enough for a few rounds of telemetry from every node.
const MARKS_PER_NODE: usize = 4;
const LEAST_MARKS: usize = 4096;
/// How far back a reader can undo.
const TAIL: usize = 256;
const PAGE: usize = 64;

/// Parts of a node's record. Metrics share some bits, which at worst has a row scored again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Touched(u32);

impl Touched {
    pub const NOTHING: Self = Self(0);
    /// With this, anything may have changed.
    pub const DECLARATION: Self = Self(1);
    pub const RESIDENTS: Self = Self(2);
    /// When a sample was taken. Scores follow only whether it is stale, which is checked apart.
    pub const SAMPLE_TIME: Self = Self(4);

    pub fn metric(name: &str) -> Self {
        let hash =
            name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        Self(8 << (hash % 29))
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Touched {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One edit of one node.
#[derive(Clone, Copy)]
struct Mark {
    /// No other mark of any fleet has it.
    id: u64,
    node: NodeId,
    touched: Touched,
}

impl Mark {
    fn new(node: NodeId, touched: Touched) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), node, touched }
    }
}

/// A fleet's latest marks, oldest first. A mark's *position* counts from the journal's start.
#[derive(Clone)]
pub(crate) struct Journal {
    /// Whole pages, which clones share, and then the page being written, which is never empty.
    pages: Vector<Arc<Vec<Mark>>>,
    last: Arc<Vec<Mark>>,
    /// Pages that have been dropped from the front.
    dropped: usize,
}

/// Where a reader has got to.
#[derive(Default)]
pub(crate) struct Bookmark {
    /// The last marks that it read, and how many there have been up to the end of those.
    tail: VecDeque<Mark>,
    end: usize,
}

impl Default for Journal {
    /// It shares no history with any other.
    fn default() -> Self {
        let first = Mark::new(NodeId::at(0), Touched::NOTHING);
        Self { pages: Vector::new(), last: Arc::new(vec![first]), dropped: 0 }
    }
}

impl Journal {
    pub(super) fn note(&mut self, node: NodeId, touched: Touched, nodes: usize) {
        if self.last.len() == PAGE {
            self.pages
                .push_back(std::mem::replace(&mut self.last, Arc::new(Vec::with_capacity(PAGE))));
            if self.pages.len() * PAGE > LEAST_MARKS + MARKS_PER_NODE * nodes {
                self.pages.pop_front();
                self.dropped += 1;
            }
        }
        Arc::make_mut(&mut self.last).push(Mark::new(node, touched));
    }

    /// The marks from `position` to the end of its page. None if it is dropped, or yet to come.
    fn marks_from(&self, position: usize) -> &[Mark] {
        let page = match (position / PAGE).checked_sub(self.dropped) {
            Some(page) if page == self.pages.len() => Some(&self.last),
            Some(page) => self.pages.get(page),
            None => None,
        };
        page.and_then(|marks| marks.get(position % PAGE..)).unwrap_or_default()
    }

    /// Whether `mark` is part of this history, at `position`.
    fn has(&self, mark: &Mark, position: usize) -> bool {
        self.marks_from(position).first().is_some_and(|own| own.id == mark.id)
    }

    /// The position of the first mark of the page being written.
    fn last_page_start(&self) -> usize {
        (self.dropped + self.pages.len()) * PAGE
    }

    /// Each edit that it has beyond those of `earlier`. None if it does not go on from that one.
    pub(super) fn edits_since(&self, earlier: &Self) -> Option<Vec<(NodeId, Touched)>> {
        let mut position = earlier.last_page_start() + earlier.last.len();
        if !self.has(earlier.last.last()?, position - 1) {
            return None;
        }
        let mut edits = Vec::new();
        while let marks @ [_, ..] = self.marks_from(position) {
            edits.extend(marks.iter().map(|mark| (mark.node, mark.touched)));
            position += marks.len();
        }
        Some(edits)
    }

    /// Calls `changed` on the nodes that differ, in the `watched` parts, from when `bookmark` was
    /// last moved, and moves it to the end. Returns false if that cannot be told.
    pub fn catch_up(
        &self,
        bookmark: &mut Bookmark,
        watched: Touched,
        mut changed: impl FnMut(NodeId),
    ) -> bool {
        let Bookmark { tail, end } = bookmark;
        let mut read = |mark: &Mark| {
            if mark.touched.meets(watched) {
                changed(mark.node);
            }
        };
        // Edits that the reader saw, and this fleet never had, are differences too.
        while let Some(mark) = tail.pop_back_if(|mark| !self.has(mark, *end - 1)) {
            read(&mark);
            *end -= 1;
        }
        let shares_history = !tail.is_empty();
        if !shares_history {
            *end = self.last_page_start();
        }
        while let marks @ [_, ..] = self.marks_from(*end) {
            if shares_history {
                for mark in marks {
                    read(mark);
                }
            }
            tail.drain(..(tail.len() + marks.len()).saturating_sub(TAIL));
            tail.extend(marks);
            *end += marks.len();
        }
        shares_history
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(journal: &mut Journal, rows: impl IntoIterator<Item = usize>, touched: Touched) {
        for row in rows {
            journal.note(NodeId::at(row), touched, 1);
        }
    }

    /// The rows whose residents have changed, or None if the journal cannot tell.
    fn changed(journal: &Journal, bookmark: &mut Bookmark) -> Option<Vec<usize>> {
        let mut rows = Vec::new();
        let can_tell = journal.catch_up(bookmark, Touched::RESIDENTS, |node| rows.push(node.row()));
        can_tell.then_some(rows)
    }

    fn read_to_the_end() -> (Journal, Bookmark) {
        let journal = Journal::default();
        let mut bookmark = Bookmark::default();
        assert_eq!(changed(&journal, &mut bookmark), None);
        (journal, bookmark)
    }

    #[test]
    fn a_reader_hears_once_of_each_edit_that_it_watches() {
        let (mut journal, mut bookmark) = read_to_the_end();
        edit(&mut journal, [7], Touched::metric("temp"));
        edit(&mut journal, 0..3 * PAGE, Touched::RESIDENTS);
        assert_eq!(changed(&journal, &mut bookmark), Some((0..3 * PAGE).collect()));
        assert_eq!(changed(&journal, &mut bookmark), Some(Vec::new()));
    }

    #[test]
    fn a_reader_that_changes_clones_hears_of_the_edits_of_both() {
        let (mut one, mut bookmark) = read_to_the_end();
        let mut other = one.clone();
        edit(&mut one, [1], Touched::RESIDENTS);
        edit(&mut other, [2], Touched::RESIDENTS);
        assert_eq!(changed(&one, &mut bookmark), Some(vec![1]));
        assert_eq!(changed(&other, &mut bookmark), Some(vec![1, 2]));
        assert_eq!(other.edits_since(&one), None);
    }

    #[test]
    fn nothing_is_claimed_about_edits_that_have_been_dropped() {
        let (mut journal, mut bookmark) = read_to_the_end();
        let start = journal.clone();
        edit(&mut journal, 0..LEAST_MARKS, Touched::RESIDENTS);
        assert_eq!(journal.edits_since(&start).map(|edits| edits.len()), Some(LEAST_MARKS));
        edit(&mut journal, 0..2 * PAGE, Touched::RESIDENTS);
        assert_eq!(journal.edits_since(&start), None);
        assert_eq!(changed(&journal, &mut bookmark), None);
    }
}
