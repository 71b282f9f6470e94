//! Mends a layout that overfills bins, breaks rules or takes too many moves.
//!
//! Each step picks one fault, and makes the move or swap that lowers the weighted sum of all faults
//! most. If there is none, that fault's weight rises. So a fault that persists is at last traded for
//! others that are easier to mend, which is how chains of moves are found.

use super::id_set::IdSet;
use super::{BinId, ItemId, Problem, Search, Test};

/// What a weight is multiplied by when its fault persists.
const RAISE: f64 = 1.3;
/// Once a weight is this high, all are scaled down, and so old ones are forgotten.
const HIGHEST_WEIGHT: f64 = 1e4;
/// What any overflow costs on top of its size, as a share of a bin. Tiny ones would linger without it.
const OVERFLOW_COST: f64 = 0.02;
/// What a broken rule, a move over the limit and any move cost, in the same unit.
const RULE_COST: f64 = 0.2;
const EXCESS_MOVE_COST: f64 = 0.1;
const MOVE_COST: f64 = 0.001;
/// How many items of a fault, other bins, and items in each of those, one step looks at.
const SUSPECTS: usize = 8;
const BINS: usize = 48;
const PARTNERS: usize = 16;

/// How much each possible fault counts.
pub(super) struct Weights {
    /// For each dimension, the factor that makes a typical bin's capacity 1.
    pub scales: Vec<f64>,
    /// For each bin and then each dimension.
    overflows: Vec<f64>,
    /// The places in `overflows` that are not 1.
    raised: Vec<usize>,
    /// For each tally, as far as it reaches.
    tallies: Vec<f64>,
    excess_moves: f64,
}

#[derive(Clone, Copy)]
enum Fault {
    Overfull(BinId),
    /// The index of a tally.
    Broken(usize),
    TooManyMoves,
}

/// An item's move to a bin, and perhaps another's move from there the other way.
struct Exchange {
    item: ItemId,
    to: BinId,
    partner: Option<ItemId>,
    cost: f64,
}

impl Weights {
    pub fn new(problem: &Problem) -> Self {
        Self {
            scales: problem.scales(),
            overflows: vec![1.0; problem.bins.len() * problem.dimensions],
            raised: Vec::new(),
            tallies: Vec::new(),
            excess_moves: 1.0,
        }
    }

    /// Multiplies each by `factor`, but leaves none below 1.
    fn scale_down(&mut self, factor: f64) {
        self.raised.retain(|&place| {
            self.overflows[place] = (self.overflows[place] * factor).max(1.0);
            self.overflows[place] > 1.0
        });
        for weight in self.tallies.iter_mut().chain([&mut self.excess_moves]) {
            *weight = (*weight * factor).max(1.0);
        }
    }

    /// The weighted overflow of a bin that has `slack`, once it has lost one size and gained another.
    #[inline]
    fn overflow(&self, bin: BinId, slack: &[f64], lost: &[f64], gained: &[f64]) -> f64 {
        let count = slack.len();
        let weights = &self.overflows[bin * count..][..count];
        let (scales, lost, gained) = (&self.scales[..count], &lost[..count], &gained[..count]);
        let mut cost = 0.0;
        for dimension in 0..count {
            let excess = gained[dimension] - lost[dimension] - slack[dimension];
            let full_cost = weights[dimension] * (excess * scales[dimension] + OVERFLOW_COST);
            cost += if excess > 0.0 { full_cost } else { 0.0 };
        }
        cost
    }
}

impl Search<'_, '_> {
    /// Returns whether the layout has become valid, and takes at most `max_moves`.
    pub(super) fn repair(&mut self, steps: usize, max_moves: usize) -> bool {
        self.weights.tallies.clear();
        self.weights.scale_down(0.0);
        for _ in 0..steps {
            let Some(fault) = self.draw_fault(max_moves) else {
                let Some(item) = self.layout.any_without_device() else { return true };
                if !self.free_a_device_for(item) {
                    return false;
                }
                continue;
            };
            if !self.may_go_on() {
                return false;
            }
            match self.best_exchange(fault, max_moves) {
                Some(Exchange { item, to, partner, .. }) => {
                    let from = self.layout.bins()[item];
                    self.layout.place(item, to);
                    if let Some(partner) = partner {
                        self.layout.place(partner, from);
                    }
                }
                None => self.raise_weight(fault),
            }
        }
        self.draw_fault(max_moves).is_none() && self.layout.any_without_device().is_none()
    }

    /// Sends the item elsewhere; or, if it is pinned, another that has a device there. Returns
    /// whether it could.
    fn free_a_device_for(&mut self, item: ItemId) -> bool {
        let mut leaving = Some(item);
        if self.pinned.contains(item) {
            let problem = self.layout.problem;
            let dimension = problem.devices.as_ref().map_or(0, |devices| devices.dimension);
            let size = |id: ItemId| problem.items[id].size[dimension];
            let others = self.layout.contents(self.layout.bins()[item]).iter().copied();
            let holders = others.filter(|&other| size(other) > 0.0 && !self.pinned.contains(other));
            leaving = holders.min_by(|&a, &b| size(a).total_cmp(&size(b)));
        }
        leaving.is_some_and(|leaving| self.set_down(vec![leaving], &IdSet::default()))
    }

    fn draw_fault(&mut self, max_moves: usize) -> Option<Fault> {
        let overfull = self.layout.overfull.len();
        let broken = self.layout.tallies.broken.len();
        let count = overfull + broken + usize::from(self.layout.moves() > max_moves);
        if count == 0 {
            return None;
        }
        let drawn = self.draw(count);
        Some(if drawn < overfull {
            Fault::Overfull(self.layout.overfull.members()[drawn])
        } else if drawn < overfull + broken {
            Fault::Broken(self.layout.tallies.broken.members()[drawn - overfull])
        } else {
            Fault::TooManyMoves
        })
    }

    fn raise_weight(&mut self, fault: Fault) {
        let weights = &mut self.weights;
        let mut highest = 0.0;
        let mut raise = |weight: &mut f64| {
            *weight *= RAISE;
            highest = weight.max(highest);
        };
        match fault {
            Fault::Overfull(bin) => {
                let slack = self.layout.slack(bin);
                for dimension in (0..slack.len()).filter(|&dimension| slack[dimension] < 0.0) {
                    let place = bin * slack.len() + dimension;
                    if weights.overflows[place] == 1.0 {
                        weights.raised.push(place);
                    }
                    raise(&mut weights.overflows[place]);
                }
            }
            Fault::Broken(index) => {
                weights.tallies.resize(weights.tallies.len().max(index + 1), 1.0);
                raise(&mut weights.tallies[index]);
            }
            Fault::TooManyMoves => raise(&mut weights.excess_moves),
        }
        if highest > HIGHEST_WEIGHT {
            weights.scale_down(0.1);
        }
    }

    /// A few of the items whose move could mend the fault.
    fn suspects(&mut self, fault: Fault) -> Vec<ItemId> {
        let layout = &self.layout;
        let items = &layout.problem.items;
        let mut suspects = match fault {
            Fault::Overfull(bin) => layout.contents(bin).to_vec(),
            Fault::Broken(index) => {
                let tally = &layout.tallies.all[index];
                let rule = &layout.problem.rules[tally.counts.rule];
                let mut members = rule.members.clone();
                // Under the other tests, an item that comes can mend it as well as one that goes.
                if matches!(rule.test, Test::AtMost(..) | Test::Apart) {
                    members
                        .retain(|&id| rule.domain(&items[id], layout.bins()[id]) == tally.domain);
                }
                members
            }
            Fault::TooManyMoves => {
                let drawn = (0..8 * SUSPECTS).filter_map(|_| layout.away.draw(&mut self.random));
                let mut may_return: Vec<_> =
                    drawn.filter(|&id| layout.is_open(items[id].home)).collect();
                may_return.sort_unstable();
                may_return.dedup();
                may_return
            }
        };
        self.effort += 10 + suspects.len() as u64;
        suspects.retain(|&id| !self.pinned.contains(id));
        while suspects.len() > SUSPECTS {
            suspects.swap_remove(self.draw(suspects.len()));
        }
        suspects
    }

    /// The best exchange for one of the fault's items, if any lowers the weighted sum.
    fn best_exchange(&mut self, fault: Fault, max_moves: usize) -> Option<Exchange> {
        let mut bins = Vec::new();
        if self.layout.open.len() > BINS {
            bins.extend((0..BINS).filter_map(|_| self.layout.open.draw(&mut self.random)));
        } else {
            bins.extend(self.layout.open.members());
        }
        if matches!(fault, Fault::TooManyMoves) {
            bins.clear();
        }
        let mut best = None;
        for item in self.suspects(fault) {
            let home = self.layout.problem.items[item].home;
            let is_home_left_out = self.layout.is_open(home) && !bins.contains(&home);
            for &to in bins.iter().chain(is_home_left_out.then_some(&home)) {
                self.weigh_exchanges(item, to, max_moves, &mut best);
            }
        }
        best
    }

    /// Weighs the item's move to one bin, and its swaps with what is there.
    fn weigh_exchanges(
        &mut self,
        id: ItemId,
        to: BinId,
        max_moves: usize,
        best: &mut Option<Exchange>,
    ) {
        let problem = self.layout.problem;
        let item = &problem.items[id];
        let from = self.layout.bins()[id];
        self.effort += 1;
        if from == to || !item.may_be_in(to) {
            return;
        }
        let residents = self.layout.contents(to).len();
        let first = if residents > PARTNERS { self.draw(residents - PARTNERS + 1) } else { 0 };
        let partners = &self.layout.contents(to)[first..residents.min(first + PARTNERS)];
        self.effort += (partners.len() + item.memberships.len()) as u64;

        let Self { layout, weights, .. } = &*self;
        let old_slack = layout.slack(from);
        let new_slack = layout.slack(to);
        let before = weights.overflow(from, old_slack, &item.size, &item.size)
            + weights.overflow(to, new_slack, &item.size, &item.size);
        let excess_moves = |added: isize| {
            layout.moves().saturating_add_signed(added).saturating_sub(max_moves) as f64
        };
        let rule_cost = |item, bins, partner| {
            RULE_COST * layout.tallies.cost_of_move(problem, item, bins, partner, &weights.tallies)
        };
        let can_rules_gain = layout.tallies.broken.len() > 0;

        for partner_id in [None].into_iter().chain(partners.iter().copied().map(Some)) {
            let partner = partner_id.map(|id| &problem.items[id]);
            let returning = partner.map_or(&self.no_size, |partner| &partner.size);
            let added = item.added_moves(from, to)
                + partner.map_or(0, |partner| partner.added_moves(to, from));
            let to_beat = best.as_ref().map_or(-1e-9, |best| best.cost);
            let mut cost = MOVE_COST * added as f64 - before
                + EXCESS_MOVE_COST * weights.excess_moves * (excess_moves(added) - excess_moves(0))
                + weights.overflow(from, old_slack, &item.size, returning);
            if cost >= to_beat && !can_rules_gain {
                continue;
            }
            cost += weights.overflow(to, new_slack, returning, &item.size);
            if (cost >= to_beat && !can_rules_gain)
                || partner.is_some_and(|partner| !partner.may_be_in(from))
                || partner_id.is_some_and(|id| self.pinned.contains(id))
            {
                continue;
            }
            cost += rule_cost(item, [from, to], partner);
            cost += partner.map_or(0.0, |partner| rule_cost(partner, [to, from], Some(item)));
            if cost < to_beat {
                *best = Some(Exchange { item: id, to, partner: partner_id, cost });
            }
        }
    }
}
