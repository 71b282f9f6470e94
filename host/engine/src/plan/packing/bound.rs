//! A cost that no layout can get below.

use super::{BinId, Counted, Problem, Test};

/// How often the prices of the resources are adjusted.
const PRICE_ROUNDS: usize = 60;

/// What the bins that stay open must cost at least, and which are worth keeping.
pub(in crate::plan) struct Bound {
    pub cost: f64,
    /// For each bin, what it supplies at the prices that gave the highest bound.
    pub(super) worth: Vec<f64>,
}

impl Bound {
    /// `costs` has one for each bin. A bin with a cost of 0 is open anyway.
    ///
    /// Any prices turn the totals into one sum, which the open bins must supply. The cheapest way
    /// to do that, if bins could be split, is a bound. The prices rise for whatever that leaves short.
    pub fn of(problem: &Problem, costs: &[f64]) -> Self {
        let count = problem.totals.len();
        let mut best = Self { cost: 0.0, worth: vec![1.0; costs.len()] };
        let mut prices = vec![1.0; count];
        for round in 0..PRICE_ROUNDS + count {
            if round >= PRICE_ROUNDS {
                prices.fill(0.0);
                prices[round - PRICE_ROUNDS] = 1.0;
            }
            let (bound, bins) = Self::at_prices(problem, costs, &prices);
            for (price, total) in prices.iter_mut().zip(&problem.totals) {
                let supplied: f64 = bins.iter().map(|&bin| total.supply[bin]).sum();
                let shortfall = (1.0 - supplied / total.needed.max(1.0)).clamp(-0.5, 0.5);
                *price *= 1.0 + 1.8 * shortfall;
            }
            if bound.cost > best.cost {
                best = bound;
            }
        }

        let mut sorted = costs.to_vec();
        sorted.sort_by(f64::total_cmp);
        let for_rivals: f64 = sorted.iter().take(most_rivals(problem)).sum();
        best.cost = best.cost.max(for_rivals);
        if costs.iter().all(|cost| cost.fract() == 0.0) {
            best.cost = (best.cost - 1e-6).ceil().max(0.0);
        }
        best
    }

    /// Also returns the bins that it takes.
    fn at_prices(problem: &Problem, costs: &[f64], prices: &[f64]) -> (Self, Vec<BinId>) {
        let mut worth = vec![0.0; costs.len()];
        let mut needed = 0.0;
        for (total, price) in problem.totals.iter().zip(prices) {
            let per_unit = price / total.needed.max(1.0);
            needed += per_unit * total.needed;
            for (worth, supply) in worth.iter_mut().zip(&total.supply) {
                *worth += per_unit * supply;
            }
        }
        let mut bins: Vec<BinId> = (0..costs.len()).filter(|&bin| worth[bin] > 0.0).collect();
        bins.sort_by(|&a, &b| (costs[a] / worth[a]).total_cmp(&(costs[b] / worth[b])));
        let mut cost = 0.0;
        let mut taken = 0;
        while needed > 0.0 && taken < bins.len() {
            let bin = bins[taken];
            cost += costs[bin] * (needed / worth[bin]).min(1.0);
            needed -= worth[bin];
            taken += 1;
        }
        bins.truncate(taken);
        (Self { cost, worth }, bins)
    }
}

/// The size of the largest set of items that is known to need a bin each.
fn most_rivals(problem: &Problem) -> usize {
    let mut most = 0;
    for dimension in 0..problem.dimensions {
        let largest = problem.bins.iter().map(|bin| bin.capacity[dimension]).fold(0.0, f64::max);
        let large = problem.items.iter().filter(|item| 2.0 * item.size[dimension] > largest);
        most = most.max(large.count());
    }
    for (index, rule) in problem.rules.iter().enumerate() {
        let Counted::Present(domains) = &rule.counted else { continue };
        let mut homes = Vec::new();
        for item in rule.members.iter().map(|&id| &problem.items[id]) {
            let mut own = item.memberships.iter().filter(|membership| membership.rule == index);
            let is_rival = match rule.test {
                Test::AtMost(1, _) => true,
                Test::Apart => own.any(|membership| membership.both > 0),
                _ => false,
            };
            if is_rival {
                homes.push(domains[item.home]);
            }
        }
        let count = homes.len();
        homes.sort_unstable();
        homes.dedup();
        // A rule that is broken already, or that some bins escape, shows nothing.
        if count > most && homes.len() == count && !domains.contains(&super::NO_DOMAIN) {
            most = count;
        }
    }
    most
}
