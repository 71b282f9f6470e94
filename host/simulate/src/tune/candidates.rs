//! Proposes the weights to try. Only their ratios matter, so they move by factors.

use std::collections::VecDeque;

use billet_engine::limits;
use fastrand::Rng;

/// The largest factor of a random step, as a power of 2: at the start of the search, and at its end.
const WIDEST_STEP: f64 = 4.0;
const NARROWEST_STEP: f64 = 0.75;
/// Random steps that are drawn in search of one that has not been tried.
const DRAWS: usize = 200;

pub struct Candidates {
    /// The places of the weights that may change.
    free: Vec<usize>,
    /// Tried first, since the start may be far from any good policy.
    probes: VecDeque<Vec<f64>>,
    tried: Vec<Vec<f64>>,
    rng: Rng,
}

/// Two significant digits, which is as much as a trace can tell, within the limits on a weight.
fn rounded(weight: f64) -> f64 {
    let weight: f64 = format!("{:.1e}", weight.min(limits::WEIGHT)).parse().unwrap_or(weight);
    if weight < 1e-6 { 0.0 } else { weight }
}

impl Candidates {
    /// The probes are: equal weights; each scorer far above the others; and each scorer left out.
    pub fn new(start: &[f64], free: Vec<usize>, seed: u64) -> Self {
        let with = |weights: &[f64], place: usize, weight: f64| {
            let mut weights = weights.to_vec();
            weights[place] = weight;
            weights
        };
        let equal = free.iter().fold(start.to_vec(), |weights, &place| with(&weights, place, 1.0));
        let mut probes = VecDeque::from([equal.clone()]);
        probes.extend(free.iter().map(|&place| with(&equal, place, 30.0)));
        probes.extend(free.iter().map(|&place| with(start, place, 0.0)));
        Self { free, probes, tried: vec![start.to_vec()], rng: Rng::with_seed(seed) }
    }

    /// Weights that have not been tried, if it can find any. `done` is the share of the search that
    /// is over: probes get the first half at most, and the steps from `best` narrow as it goes on.
    pub fn next(&mut self, best: &[f64], done: f64) -> Option<Vec<f64>> {
        if done >= 0.5 {
            self.probes.clear();
        }
        let widest = WIDEST_STEP + (NARROWEST_STEP - WIDEST_STEP) * done;
        for _ in 0..DRAWS {
            let weights = self.probes.pop_front().unwrap_or_else(|| self.step_from(best, widest));
            if weights.iter().any(|&weight| weight > 0.0) && !self.tried.contains(&weights) {
                self.tried.push(weights.clone());
                return Some(weights);
            }
        }
        None
    }

    /// Changes one weight, and a third of the others.
    fn step_from(&mut self, best: &[f64], widest: f64) -> Vec<f64> {
        let largest = best.iter().copied().fold(0.0, f64::max).max(1.0);
        let chosen = self.free[self.rng.u32(..self.free.len() as u32) as usize];
        let mut weights = best.to_vec();
        for &place in &self.free {
            if place != chosen && self.rng.u32(..3) > 0 {
                continue;
            }
            weights[place] = rounded(if best[place] == 0.0 {
                largest * libm::exp2(-7.0 * self.rng.f64())
            } else if self.rng.u32(..8) == 0 {
                0.0
            } else {
                best[place] * libm::exp2(widest * (2.0 * self.rng.f64() - 1.0))
            });
        }
        weights
    }
}
