//! The state of one search, and the attempts that it is made of.
//!
//! An attempt breaks the layout on purpose, as by closing a bin, and tries to repair it in a number
//! of steps. It is kept if that works and the layout is then better, and otherwise undone.

use super::id_set::IdSet;
use super::repair::Weights;
use super::{BinId, ItemId, Layout, ordering};

/// How much effort goes by between two questions whether to go on.
const EFFORT_PER_QUESTION: u64 = 200_000;
/// Up to this many items, each layout is put in order, so that its detours count as moves.
const ORDERED_UP_TO: usize = 150;
/// An item that is set down looks at this many bins that have room for it.
const FITS_COMPARED: usize = 200;
/// What it counts as if a bin has room for an item in sum and no device for it, as a share of a bin.
/// An overflow is preferred, since a repair can see that.
const NO_DEVICE_HARM: f64 = 1.0;

/// A seeded local search. Its effort is counted in moves weighed, so it ends alike on any machine.
pub(in crate::plan) struct Search<'p, 'g> {
    pub layout: Layout<'p>,
    pub(super) random: fastrand::Rng,
    pub(super) weights: Weights,
    /// The items that a repair must leave where they are.
    pub(super) pinned: IdSet,
    /// The most moves that a layout may take.
    pub(super) max_moves: usize,
    /// The moves that the last layout to be kept takes, detours included.
    pub(super) length: usize,
    /// The size of no item.
    pub(super) no_size: Vec<f64>,
    pub(super) effort: u64,
    effort_limit: u64,
    asked_at_effort: u64,
    go_on: &'g mut dyn FnMut() -> bool,
    is_stopped: bool,
}

impl<'p, 'g> Search<'p, 'g> {
    /// `layout` must be valid.
    pub fn new(
        layout: Layout<'p>,
        max_moves: usize,
        seed: u64,
        go_on: &'g mut dyn FnMut() -> bool,
    ) -> Self {
        let mut search = Self {
            weights: Weights::new(layout.problem),
            no_size: vec![0.0; layout.problem.dimensions],
            layout,
            random: fastrand::Rng::with_seed(seed),
            pinned: IdSet::default(),
            max_moves,
            length: 0,
            effort: 0,
            effort_limit: 0,
            asked_at_effort: 0,
            go_on,
            is_stopped: false,
        };
        search.length = search.measure().unwrap_or(search.layout.moves());
        search
    }

    /// Lets it spend this much from now on.
    pub fn allow_effort(&mut self, effort: u64) {
        self.effort_limit = self.effort.saturating_add(effort);
    }

    /// Lets it spend this much, even if it has been told to stop.
    pub(super) fn insist_on_effort(&mut self, effort: u64) {
        self.allow_effort(effort);
        self.asked_at_effort = self.effort_limit;
        self.is_stopped = false;
    }

    pub(super) fn may_go_on(&mut self) -> bool {
        if !self.is_stopped && self.effort >= self.asked_at_effort + EFFORT_PER_QUESTION {
            self.asked_at_effort = self.effort;
            self.is_stopped = !(self.go_on)();
        }
        !self.is_stopped && self.effort < self.effort_limit
    }

    /// A number below `count`. It is drawn in 32 bits, so that it is the same on any processor.
    pub(super) fn draw(&mut self, count: usize) -> usize {
        self.random.u32(..count as u32) as usize
    }

    /// The moves that the layout takes. Nothing if they cannot be put in order.
    fn measure(&mut self) -> Option<usize> {
        let problem = self.layout.problem;
        if problem.items.len() > ORDERED_UP_TO {
            return Some(self.layout.moves());
        }
        self.effort += 10 * (problem.items.len() + problem.bins.len()) as u64;
        ordering::count_moves(&self.layout)
    }

    /// Ends an attempt: repairs the layout and keeps it, if it then takes at most `max_moves`.
    pub(super) fn conclude(&mut self, steps: usize, max_moves: usize) -> bool {
        if self.repair(steps, max_moves)
            && let Some(length) = self.measure()
            && length <= max_moves
        {
            self.length = length;
            self.layout.commit();
            return true;
        }
        self.layout.undo();
        false
    }

    /// The sum of an item's sizes, each as a share of a typical bin.
    pub(super) fn bulk(&self, item: ItemId) -> f64 {
        let size = &self.layout.problem.items[item].size;
        size.iter().zip(&self.weights.scales).map(|(size, scale)| size * scale).sum()
    }

    /// Sends each item to another open bin, the largest first. Returns whether each had one.
    pub(super) fn set_down(&mut self, mut items: Vec<ItemId>, shunned: &IdSet) -> bool {
        items.sort_by(|&a, &b| self.bulk(b).total_cmp(&self.bulk(a)));
        for item in items {
            let Some(bin) = self.best_other_bin(item, shunned) else { return false };
            self.layout.place(item, bin);
        }
        true
    }

    /// The bin that the item fills best. If none takes it, the one where it does the least harm.
    fn best_other_bin(&mut self, id: ItemId, shunned: &IdSet) -> Option<BinId> {
        let problem = self.layout.problem;
        let item = &problem.items[id];
        let from = self.layout.bins()[id];
        let start = self.draw(self.layout.open.len().max(1));
        let (head, tail) = self.layout.open.members().split_at(start);
        let mut best = None;
        let mut lowest = (f64::INFINITY, f64::INFINITY);
        let mut fits = 0;
        for &bin in tail.iter().chain(head).filter(|&&bin| bin != from && item.may_be_in(bin)) {
            self.effort += 1;
            let mut harm = 0.0;
            let mut left = 0.0;
            let slacks = self.layout.slack(bin).iter().zip(&self.weights.scales);
            for (size, (slack, scale)) in item.size.iter().zip(slacks) {
                harm += (size - slack.max(0.0)).max(0.0) * scale;
                left += ((slack - size) * scale).powi(2);
            }
            if harm > lowest.0.max(0.0) {
                continue;
            }
            harm += self.layout.tallies.cost_of_move(problem, item, [from, bin], None, &[]);
            if harm <= 0.0 && self.layout.without_device(bin, Some(id)).is_some() {
                harm = NO_DEVICE_HARM;
            }
            if bin == item.home {
                left = -1.0;
            } else if shunned.contains(bin) {
                left += 1e6;
            } else if harm <= 0.0 {
                fits += 1;
            }
            if (harm, left) < lowest {
                lowest = (harm, left);
                best = Some(bin);
            }
            if fits == FITS_COMPARED {
                break;
            }
        }
        best
    }
}

/// 1, 1, 2, 1, 1, 2, 4, 1, … for attempts 1, 2, 3, …: Luby's sequence, which spends as much on the
/// attempts of each length.
pub(super) fn attempt_length(mut attempt: usize) -> usize {
    loop {
        let power = (attempt + 1).next_power_of_two();
        if attempt + 1 == power {
            return power / 2;
        }
        attempt -= power / 2 - 1;
    }
}
