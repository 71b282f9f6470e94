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

#[derive(Clone, Copy)]
struct Mark {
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
    /// It shares no history with any other, as after rows have been renumbered.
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

    /// The marks from `place` to the end of its page.
    fn from(&self, place: usize) -> &[Mark] {
        let page = match (place / PAGE).checked_sub(self.dropped) {
            Some(page) if page == self.pages.len() => Some(&self.last),
            page => page.and_then(|page| self.pages.get(page)),
        };
        page.and_then(|it| it.get(place % PAGE..)).unwrap_or_default()
    }

    /// Calls `changed` on the nodes that differ, in the `watched` parts, from when `bookmark` was last
    /// moved, and moves it to the end. Returns false if that cannot be told.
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
        while let Some(mark) =
            tail.pop_back_if(|it| self.from(*end - 1).first().is_none_or(|own| own.id != it.id))
        {
            read(&mark);
            *end -= 1;
        }
        let is_related = !tail.is_empty();
        if !is_related {
            *end = (self.dropped + self.pages.len()) * PAGE;
        }
        while let marks @ [_, ..] = self.from(*end) {
            marks.iter().filter(|_| is_related).for_each(&mut read);
            tail.drain(..(tail.len() + marks.len()).saturating_sub(TAIL));
            tail.extend(marks);
            *end += marks.len();
        }
        is_related
    }
}
