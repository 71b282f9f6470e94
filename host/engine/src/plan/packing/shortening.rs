//! Lowers the number of moves that a layout takes, and leaves its cost no higher.

use std::collections::BTreeMap;

use super::id_set::IdSet;
use super::{BinId, ItemId, Search};

/// The steps of repair that each item gets when all are sent home in turn.
const TIDYING_STEPS: usize = 6;
/// What tidying may spend for each item that is away.
const TIDYING_EFFORT: u64 = 600;

impl Search<'_, '_> {
    /// Takes out the moves that are plainly needless. It is quick, and runs even after a stop.
    pub fn tidy(&mut self) {
        self.insist_on_effort(TIDYING_EFFORT * (self.layout.away.len() as u64 + 500));
        let mut length = usize::MAX;
        while self.length < length && self.may_go_on() {
            length = self.length;
            for bin in self.layout.open.members().to_vec() {
                self.trade_places(bin);
            }
            for item in self.layout.away.members().to_vec() {
                self.send_home(item, TIDYING_STEPS);
            }
        }
    }

    /// Swaps all that is in `bin` with all that is in the home of most of it, if that saves moves.
    fn trade_places(&mut self, bin: BinId) {
        let problem = self.layout.problem;
        let own = self.layout.contents(bin).to_vec();
        let mut moves_by_home = BTreeMap::<BinId, usize>::new();
        for item in own.iter().map(|&id| &problem.items[id]) {
            *moves_by_home.entry(item.home).or_default() += item.moves;
        }
        self.effort += own.len() as u64;
        let staying = moves_by_home.get(&bin).copied().unwrap_or(0);
        for (other, _) in moves_by_home.into_iter().filter(|&(_, moves)| moves > staying) {
            let theirs = self.layout.contents(other).to_vec();
            let may_go = |items: &[ItemId], to| {
                items.iter().all(|&id| problem.items[id].may_be_in(to) && !self.pinned.contains(id))
            };
            let is_closed = !self.layout.is_open(other);
            let may_close = problem.bins[bin].cost >= problem.bins[other].cost
                && self.layout.total_lacking(&[other], &[bin]).is_none();
            if !may_go(&own, other) || !may_go(&theirs, bin) || (is_closed && !may_close) {
                continue;
            }
            if is_closed {
                self.layout.set_open(other, true);
                self.layout.set_open(bin, false);
            }
            for (items, to) in [(&own, other), (&theirs, bin)] {
                for &item in items {
                    self.layout.place(item, to);
                }
            }
            if self.conclude(0, self.length.saturating_sub(1)) {
                return;
            }
        }
    }

    /// One attempt, unless the item is at home or cannot go there.
    fn send_home(&mut self, id: ItemId, steps: usize) -> Option<bool> {
        let item = &self.layout.problem.items[id];
        if !self.layout.away.contains(id) || !self.layout.is_open(item.home) || item.moves == 0 {
            return None;
        }
        self.layout.place(id, item.home);
        self.pinned.set(id, true);
        let is_shorter = self.conclude(steps, self.length.saturating_sub(1));
        self.pinned.set(id, false);
        Some(is_shorter)
    }

    /// Sends an item home or elsewhere, or closes one bin in place of another. Nothing if what it
    /// drew plainly will not do.
    pub(super) fn try_to_shorten(&mut self, moves: &[usize], steps: usize) -> Option<bool> {
        let bins = &self.layout.problem.bins;
        let fewer = self.length.checked_sub(1)?;
        let item = self.layout.away.draw(&mut self.random)?;
        match self.draw(4) {
            0 => self.send_home(item, steps),
            1 => {
                // A layout of as many moves may have another way on, or need no detour.
                let to = self.layout.open.draw(&mut self.random)?;
                if !self.layout.problem.items[item].may_be_in(to) || self.pinned.contains(item) {
                    return None;
                }
                self.layout.place(item, to);
                Some(self.conclude(steps, self.length) && self.length <= fewer)
            }
            _ => {
                let opening = self.layout.closed.draw(&mut self.random)?;
                let closing = self.layout.open.draw(&mut self.random)?;
                let most = self.length;
                if bins[closing].cost < bins[opening].cost
                    || !self.is_plausible(&[opening], &[closing], moves, most)
                {
                    return None;
                }
                let is_kept =
                    self.exchange_bins(&[opening], &[closing], &IdSet::default(), steps, most);
                Some(is_kept && self.length <= fewer)
            }
        }
    }
}
