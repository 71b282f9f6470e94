//! Finds bins for items that have none yet, and the fewest moves that make room for them.

use super::id_set::IdSet;
use super::{BinId, ItemId, Search};

/// The steps of repair after the newcomers have been put in.
const REPAIR_STEPS: usize = 400;
/// The attempts to save moves, once there is room, and the steps of each.
const SHORTENINGS: usize = 60;
const SHORTENING_STEPS: usize = 30;

impl Search<'_, '_> {
    /// A guess at the moves that `newcomers` need in `scope`, and at the bulk of what would move.
    /// Nothing if they cannot all go there.
    pub fn estimate_room(&mut self, newcomers: &[ItemId], scope: &[BinId]) -> Option<(usize, f64)> {
        let victims = self.push_in(newcomers, scope);
        self.layout.undo();
        Some(self.price(&victims?))
    }

    fn price(&self, victims: &[ItemId]) -> (usize, f64) {
        let moves = victims.iter().map(|&victim| self.layout.problem.items[victim].moves).sum();
        (moves, victims.iter().map(|&victim| self.bulk(victim)).sum())
    }

    /// Puts `newcomers` into bins of `scope`, and the rest wherever they must then go.
    ///
    /// If it fails, the layout is as it was, and it returns the newcomers' bins that it could not
    /// clear.
    pub fn make_room(&mut self, newcomers: &[ItemId], scope: &[BinId]) -> Result<(), Vec<BinId>> {
        let Some(victims) = self.push_in(newcomers, scope) else {
            self.layout.undo();
            return Err(Vec::new());
        };
        // A victim that has nowhere to go may yet stay, if others go in its place.
        for victim in victims {
            self.layout.place(victim, self.layout.problem.items[victim].home);
            self.set_down(vec![victim], &IdSet::default());
        }
        for &item in newcomers {
            self.pinned.set(item, true);
        }
        let mut bins: Vec<BinId> = newcomers.iter().map(|&id| self.layout.bins()[id]).collect();
        let is_repaired = self.repair(REPAIR_STEPS, self.max_moves);
        if !is_repaired && bins.iter().any(|&bin| self.layout.overfull.contains(bin)) {
            bins.retain(|&bin| self.layout.overfull.contains(bin));
        }
        if !self.conclude(0, self.max_moves) {
            return Err(bins);
        }
        let moves = self.layout.problem.moves_to_empty();
        for _ in 0..SHORTENINGS {
            if self.length > 1 {
                self.try_to_shorten(&moves, SHORTENING_STEPS);
            }
        }
        Ok(())
    }

    /// Puts each newcomer where the least must leave, and parks what must leave where the newcomer
    /// was. Returns those victims.
    fn push_in(&mut self, newcomers: &[ItemId], scope: &[BinId]) -> Option<Vec<ItemId>> {
        let problem = self.layout.problem;
        let mut all_victims = Vec::new();
        for &id in newcomers {
            let item = &problem.items[id];
            let mut best: Option<((usize, f64), BinId, Vec<ItemId>)> = None;
            for &bin in scope.iter().filter(|&&bin| item.may_be_in(bin)) {
                self.effort += 1 + self.layout.contents(bin).len() as u64;
                let Some(victims) = self.victims_for(id, bin) else { continue };
                let price = self.price(&victims);
                if best.as_ref().is_none_or(|(lowest, ..)| price < *lowest) {
                    best = Some((price, bin, victims));
                }
                if price.0 == 0 {
                    break;
                }
            }
            let (_, bin, victims) = best?;
            for &victim in &victims {
                self.layout.place(victim, item.home);
            }
            self.layout.place(id, bin);
            all_victims.extend(victims);
        }
        Some(all_victims)
    }

    /// Few items of `bin` whose going lets a newcomer in: its rivals, and then each time the item
    /// that frees the most of what is lacking.
    fn victims_for(&self, newcomer: ItemId, bin: BinId) -> Option<Vec<ItemId>> {
        let problem = self.layout.problem;
        let item = &problem.items[newcomer];
        let mut staying = self.layout.contents(bin).to_vec();
        staying.retain(|&other| problem.items[other].moves > 0);
        let mut victims = Vec::new();
        if self.layout.tallies.would_clash(problem, item, item.home, bin) {
            let is_rival = |&other: &ItemId| {
                let theirs = &problem.items[other].memberships;
                item.memberships.iter().any(|own| theirs.iter().any(|its| its.rule == own.rule))
            };
            (victims, staying) = staying.into_iter().partition(is_rival);
            if victims.is_empty() {
                return None;
            }
        }

        let mut lacking: Vec<f64> = item
            .size
            .iter()
            .zip(self.layout.slack(bin))
            .map(|(size, slack)| size - slack)
            .collect();
        let mut counted = 0;
        loop {
            for &victim in &victims[counted..] {
                for (lack, size) in lacking.iter_mut().zip(&problem.items[victim].size) {
                    *lack -= size;
                }
            }
            counted = victims.len();
            if lacking.iter().all(|&lack| lack <= 0.0) {
                return Some(victims);
            }
            let merit = |other: ItemId| {
                let sizes = lacking.iter().zip(&problem.items[other].size);
                let shares = sizes.filter(|(lack, _)| **lack > 0.0).map(|(lack, size)| size / lack);
                let relief: f64 = shares.map(|share| share.min(1.0)).sum();
                // Of two that free as much, the smaller is easier to place.
                (relief / problem.items[other].moves as f64, -self.bulk(other))
            };
            let merits: Vec<_> = staying.iter().map(|&other| merit(other)).collect();
            let best =
                (0..merits.len()).reduce(|a, b| if merits[b] > merits[a] { b } else { a })?;
            if merits[best].0 == 0.0 {
                return None;
            }
            victims.push(staying.swap_remove(best));
        }
    }
}
