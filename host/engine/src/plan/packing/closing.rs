//! Lowers the cost of a layout, by closing bins.

use super::id_set::IdSet;
use super::search::attempt_length;
use super::{BinId, Bound, Search};

/// The steps of repair that each bin gets in the first sweep, and the failures in a row that end it.
const SWEEP_STEPS: usize = 60;
const SWEEP_FAILURES: usize = 40;
/// The steps of repair in the shortest of the later attempts.
const LEAST_STEPS: usize = 150;
/// How many times as much effort goes into closing bins as into saving moves.
const CLOSING_SHARE: u64 = 3;

impl Search<'_, '_> {
    /// Sweeps once over the bins, and closes each that is easily emptied.
    pub fn close_easy_bins(&mut self, bound: &Bound) {
        let problem = self.layout.problem;
        let moves = problem.moves_to_empty();
        let per_cost = |amount: f64, bin: BinId| amount / problem.bins[bin].cost;
        let mut by_moves = self.closable_bins();
        by_moves.sort_by(|&a, &b| {
            per_cost(moves[a] as f64, a).total_cmp(&per_cost(moves[b] as f64, b)).then(a.cmp(&b))
        });
        // Bins that are about as useful count as equal, so that the moves decide between them.
        let grade = |bin: BinId| per_cost(bound.worth[bin].max(0.0), bin).to_bits() >> 49;
        let mut by_worth = by_moves.clone();
        by_worth.sort_by_key(|&bin| grade(bin));

        let is_short_of_moves = moves.iter().sum::<usize>() > self.max_moves;
        if !is_short_of_moves || by_worth == by_moves {
            return self.sweep(&by_worth, &moves);
        }
        let start = (self.layout.clone(), self.length);
        self.sweep(&by_moves, &moves);
        let first = (self.layout.clone(), self.length);
        (self.layout, self.length) = start;
        self.sweep(&by_worth, &moves);
        if (first.0.cost(), first.1) < (self.layout.cost(), self.length) {
            (self.layout, self.length) = first;
        }
    }

    fn closable_bins(&self) -> Vec<BinId> {
        let mut bins = self.layout.open.members().to_vec();
        bins.retain(|&bin| self.layout.problem.bins[bin].cost > 0.0);
        bins
    }

    fn sweep(&mut self, order: &[BinId], moves_to_empty: &[usize]) {
        // Items are kept off the bins that are likely to close too, or they would be set down twice.
        let mut doomed = IdSet::default();
        for &bin in order {
            if self.layout.total_lacking(&[], &[bin]).is_none() {
                self.layout.set_open(bin, false);
                doomed.set(bin, true);
            }
        }
        self.layout.undo();

        let mut least_moves = self.least_moves(moves_to_empty);
        let mut failures = 0;
        for &bin in order {
            if failures == SWEEP_FAILURES || !self.may_go_on() {
                return;
            }
            if least_moves + moves_to_empty[bin] > self.max_moves
                || self.layout.total_lacking(&[], &[bin]).is_some()
            {
                continue;
            }
            if self.exchange_bins(&[], &[bin], &doomed, SWEEP_STEPS, self.max_moves) {
                least_moves += moves_to_empty[bin];
                failures = 0;
            } else {
                doomed.set(bin, false);
                failures += 1;
            }
        }
    }

    /// The moves that it takes just to empty the closed bins.
    pub(super) fn least_moves(&self, moves_to_empty: &[usize]) -> usize {
        self.layout.closed.members().iter().map(|&bin| moves_to_empty[bin]).sum()
    }

    /// One attempt: opens some bins, takes their own items back, and closes others.
    pub(super) fn exchange_bins(
        &mut self,
        opening: &[BinId],
        closing: &[BinId],
        shunned: &IdSet,
        steps: usize,
        max_moves: usize,
    ) -> bool {
        let items = &self.layout.problem.items;
        for &bin in opening {
            self.layout.set_open(bin, true);
        }
        if !opening.is_empty() {
            self.effort += self.layout.away.len() as u64 / 4;
            let away = self.layout.away.members().iter().copied();
            for item in away.filter(|&id| opening.contains(&items[id].home)).collect::<Vec<_>>() {
                self.layout.place(item, items[item].home);
            }
        }
        let mut evacuees = Vec::new();
        for &bin in closing {
            self.layout.set_open(bin, false);
            evacuees.extend(self.layout.contents(bin));
        }
        if !self.set_down(evacuees, shunned) {
            self.layout.undo();
            return false;
        }
        self.conclude(steps, max_moves)
    }

    /// Searches until its effort is spent. Returns whether it ended early, since no layout can be better.
    pub fn improve(&mut self, bound: &Bound) -> bool {
        let moves_to_empty = self.layout.problem.moves_to_empty();
        let mut can_close = self.may_close_more(bound, &moves_to_empty);
        let mut fewest_moves = self.fewest_moves(&moves_to_empty);
        let mut closing = Progress::default();
        let mut shortening = Progress::default();
        while self.may_go_on() {
            let can_shorten = self.length > fewest_moves;
            if !can_close && !can_shorten {
                return true;
            }
            let effort_before = self.effort;
            self.effort += 20;
            if can_close && (!can_shorten || closing.effort <= CLOSING_SHARE * shortening.effort) {
                let outcome = self.try_to_close(bound, &moves_to_empty, closing.steps());
                closing.note(outcome, self.effort - effort_before);
                if outcome == Some(true) {
                    can_close = self.may_close_more(bound, &moves_to_empty);
                    fewest_moves = self.fewest_moves(&moves_to_empty);
                }
            } else {
                let outcome = self.try_to_shorten(&moves_to_empty, shortening.steps() / 8);
                shortening.note(outcome, self.effort - effort_before);
            }
        }
        false
    }

    /// The moves that it takes to empty each bin that has a cost, the fewest first. Nothing unless
    /// they all cost the same.
    fn sorted_moves(&self, moves_to_empty: &[usize]) -> Option<Vec<usize>> {
        let bins = self.layout.problem.bins.iter().zip(moves_to_empty);
        let (costs, mut moves): (Vec<f64>, Vec<usize>) =
            bins.filter(|(bin, _)| bin.cost > 0.0).map(|(bin, &moves)| (bin.cost, moves)).unzip();
        moves.sort_unstable();
        costs.iter().all(|&cost| cost == costs[0]).then_some(moves)
    }

    fn may_close_more(&self, bound: &Bound, moves_to_empty: &[usize]) -> bool {
        let sorted = self.sorted_moves(moves_to_empty).unwrap_or_default();
        let for_one_more: usize = sorted.iter().take(self.layout.closed.len() + 1).sum();
        self.layout.cost() > bound.cost + 1e-9 && for_one_more <= self.max_moves
    }

    /// No layout of this cost takes fewer moves.
    fn fewest_moves(&self, moves_to_empty: &[usize]) -> usize {
        let sorted = self.sorted_moves(moves_to_empty).unwrap_or_default();
        sorted.iter().take(self.layout.closed.len()).sum()
    }

    /// Opens up to two bins, and closes more than those cost. Nothing if the bins that it drew
    /// plainly will not do.
    fn try_to_close(&mut self, bound: &Bound, moves: &[usize], steps: usize) -> Option<bool> {
        let bins = &self.layout.problem.bins;
        let mut opening = Vec::new();
        for _ in 0..[0, 0, 1, 1, 2][self.draw(5)] {
            let rivals = [(); 2].map(|()| self.layout.closed.draw(&mut self.random));
            let worth = |&bin: &BinId| bound.worth[bin] / bins[bin].cost;
            let bin = rivals.into_iter().flatten().max_by(|a, b| worth(a).total_cmp(&worth(b)))?;
            if !opening.contains(&bin) {
                opening.push(bin);
            }
        }
        let mut closing = Vec::new();
        let mut saving = -opening.iter().map(|&bin| bins[bin].cost).sum::<f64>();
        while saving <= 1e-9 {
            let bin = self.draw_light_bin().filter(|bin| !closing.contains(bin))?;
            saving += bins[bin].cost;
            closing.push(bin);
        }
        if !self.is_plausible(&opening, &closing, moves, self.max_moves) {
            return None;
        }
        Some(self.exchange_bins(&opening, &closing, &IdSet::default(), steps, self.max_moves))
    }

    /// Of a few open bins, the one that holds the least for its cost.
    fn draw_light_bin(&mut self) -> Option<BinId> {
        let bins = &self.layout.problem.bins;
        let mut lightest = None;
        let mut least = f64::INFINITY;
        for _ in 0..=self.draw(6) {
            let bin = self.layout.open.draw(&mut self.random)?;
            let load: f64 = self.layout.contents(bin).iter().map(|&item| self.bulk(item)).sum();
            if bins[bin].cost > 0.0 && load / bins[bin].cost < least {
                least = load / bins[bin].cost;
                lightest = Some(bin);
            }
        }
        lightest
    }

    /// Whether an exchange of bins leaves enough of everything, and could be made in `max_moves`.
    pub(super) fn is_plausible(
        &mut self,
        opening: &[BinId],
        closing: &[BinId],
        moves_to_empty: &[usize],
        max_moves: usize,
    ) -> bool {
        if self.layout.total_lacking(opening, closing).is_some() {
            return false;
        }
        self.effort += self.layout.closed.len() as u64 / 4;
        let moves = |bins: &[BinId]| bins.iter().map(|&bin| moves_to_empty[bin]).sum::<usize>();
        self.least_moves(moves_to_empty) + moves(closing) - moves(opening) <= max_moves
    }
}

/// How one kind of attempt has fared.
#[derive(Default)]
struct Progress {
    /// Since the last success.
    failures: usize,
    effort: u64,
}

impl Progress {
    fn steps(&self) -> usize {
        LEAST_STEPS * attempt_length(self.failures + 1)
    }

    /// `outcome` is `None` for an attempt that was never begun.
    fn note(&mut self, outcome: Option<bool>, effort: u64) {
        self.effort += effort;
        match outcome {
            Some(true) => self.failures /= 2,
            Some(false) => self.failures += 1,
            None => {}
        }
    }
}
