//! Where each item is, and what is wrong with that.

use super::id_set::IdSet;
use super::rules::Tallies;
use super::{BinId, ItemId, Problem};

/// An assignment of items to bins. It may overfill a bin or break a rule, and keeps track of those.
#[derive(Clone)]
pub(in crate::plan) struct Layout<'p> {
    pub(super) problem: &'p Problem,
    bins: Vec<BinId>,
    contents: Vec<Vec<ItemId>>,
    /// Capacity less load, for each bin and then each dimension.
    slack: Vec<f64>,
    pub(super) open: IdSet,
    pub(super) closed: IdSet,
    pub(super) overfull: IdSet,
    /// The items that are not at home.
    pub(super) away: IdSet,
    pub(super) tallies: Tallies,
    moves: usize,
    /// For each of the problem's totals, what the open bins supply.
    supplies: Vec<f64>,
    /// The items that have moved since the last commit, each with the bin that it was in then.
    moved_since: Vec<(ItemId, BinId)>,
    has_moved_since: IdSet,
    /// The bins that have been opened or closed since then.
    toggled_since: Vec<BinId>,
}

impl<'p> Layout<'p> {
    /// With every item at home.
    pub fn new(problem: &'p Problem) -> Self {
        Self::with(problem, &[])
    }

    /// `bins` has the bins of the first items, and the rest are at home. A bin is open unless it is
    /// empty and has a cost.
    pub fn with(problem: &'p Problem, bins: &[BinId]) -> Self {
        let mut layout = Self {
            problem,
            bins: problem.items.iter().map(|item| item.home).collect(),
            contents: vec![Vec::new(); problem.bins.len()],
            slack: problem.bins.iter().flat_map(|bin| bin.capacity.iter().copied()).collect(),
            open: IdSet::default(),
            closed: IdSet::default(),
            overfull: IdSet::default(),
            away: IdSet::default(),
            tallies: Tallies::new(problem),
            moves: 0,
            supplies: vec![0.0; problem.totals.len()],
            moved_since: Vec::new(),
            has_moved_since: IdSet::default(),
            toggled_since: Vec::new(),
        };
        for (id, item) in problem.items.iter().enumerate() {
            layout.contents[item.home].push(id);
            layout.charge(item.home, &item.size, 1.0);
        }
        for (item, &bin) in bins.iter().enumerate() {
            layout.place(item, bin);
        }
        for (id, bin) in problem.bins.iter().enumerate() {
            layout.closed.set(id, true);
            layout.set_open(id, bin.cost == 0.0 || !layout.contents[id].is_empty());
        }
        layout.commit();
        layout
    }

    /// The bin of each item.
    pub fn bins(&self) -> &[BinId] {
        &self.bins
    }

    pub fn contents(&self, bin: BinId) -> &[ItemId] {
        &self.contents[bin]
    }

    pub fn slack(&self, bin: BinId) -> &[f64] {
        let dimensions = self.problem.dimensions;
        &self.slack[bin * dimensions..][..dimensions]
    }

    /// How many moves it takes to get here, if none needs a detour.
    pub fn moves(&self) -> usize {
        self.moves
    }

    pub fn is_open(&self, bin: BinId) -> bool {
        self.open.contains(bin)
    }

    /// The sum of the open bins' costs.
    pub fn cost(&self) -> f64 {
        let open = self.problem.bins.iter().enumerate().filter(|&(id, _)| self.is_open(id));
        open.map(|(_, bin)| bin.cost).sum()
    }

    pub fn is_valid(&self) -> bool {
        self.overfull.len() == 0 && self.tallies.broken.len() == 0
    }

    pub(super) fn has_room(&self, item: ItemId, bin: BinId) -> bool {
        let size = &self.problem.items[item].size;
        size.iter().zip(self.slack(bin)).all(|(&size, &slack)| size == 0.0 || size <= slack)
    }

    /// An item of `bin` that cannot go straight to any other open bin, and whether some have room.
    pub fn hardest_to_move(&self, bin: BinId) -> Option<(ItemId, bool)> {
        for &id in self.contents(bin) {
            let item = &self.problem.items[id];
            let others = self.open.members().iter().copied().filter(|&other| other != bin);
            let mut roomy = others.filter(|&other| self.has_room(id, other)).peekable();
            let has_room = roomy.peek().is_some();
            let takes_it = |other| {
                item.may_be_in(other)
                    && self.tallies.cost_of_move(self.problem, item, [bin, other], None, &[]) <= 0.0
            };
            if !roomy.any(takes_it) {
                return Some((id, has_room));
            }
        }
        None
    }

    /// The index of a total that would not be met, if some bins were opened and others closed.
    pub fn total_lacking(&self, opening: &[BinId], closing: &[BinId]) -> Option<usize> {
        self.problem.totals.iter().zip(&self.supplies).position(|(total, supplied)| {
            let sum = |bins: &[BinId]| bins.iter().map(|&bin| total.supply[bin]).sum::<f64>();
            // The margin is for rounding in the sums.
            supplied + sum(opening) - sum(closing) < total.needed * (1.0 - 1e-12)
        })
    }

    fn charge(&mut self, bin: BinId, size: &[f64], times: f64) {
        let mut is_overfull = false;
        for (slack, size) in self.slack[bin * size.len()..].iter_mut().zip(size) {
            *slack -= times * size;
            is_overfull |= *slack < 0.0;
        }
        self.overfull.set(bin, is_overfull);
    }

    /// Moves an item, whether or not it fits.
    pub(super) fn place(&mut self, id: ItemId, to: BinId) {
        let from = std::mem::replace(&mut self.bins[id], to);
        if from == to {
            return;
        }
        if !self.has_moved_since.contains(id) {
            self.has_moved_since.set(id, true);
            self.moved_since.push((id, from));
        }
        let item = &self.problem.items[id];
        self.contents[from].retain(|&other| other != id);
        self.contents[to].push(id);
        self.charge(from, &item.size, -1.0);
        self.charge(to, &item.size, 1.0);
        self.tallies.note_move(self.problem, item, from, to);
        self.moves = self.moves.saturating_add_signed(item.added_moves(from, to));
        self.away.set(id, to != item.home);
    }

    /// What is in a bin stays there when it closes.
    pub(super) fn set_open(&mut self, bin: BinId, is_open: bool) {
        if self.is_open(bin) == is_open {
            return;
        }
        self.open.set(bin, is_open);
        self.closed.set(bin, !is_open);
        self.toggled_since.push(bin);
        for (supplied, total) in self.supplies.iter_mut().zip(&self.problem.totals) {
            *supplied += if is_open { total.supply[bin] } else { -total.supply[bin] };
        }
    }

    /// Since the last commit.
    pub(super) fn moved_items(&self) -> impl Iterator<Item = ItemId> {
        self.moved_since.iter().map(|&(item, _)| item)
    }

    /// Makes the layout as it is the one that [`Layout::undo`] goes back to.
    pub(super) fn commit(&mut self) {
        for (item, _) in self.moved_since.drain(..) {
            self.has_moved_since.set(item, false);
        }
        self.toggled_since.clear();
    }

    pub(super) fn undo(&mut self) {
        for (item, bin) in self.moved_since.clone() {
            self.place(item, bin);
        }
        for bin in self.toggled_since.clone() {
            self.set_open(bin, !self.is_open(bin));
        }
        self.commit();
    }
}
