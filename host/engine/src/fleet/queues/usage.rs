//! What a queue uses now, and the fading average of what it has used.

use std::collections::BTreeMap;

use crate::base::Span;
use crate::base::quantity::MILLI;
use crate::model::spec::WorkloadSpec;

/// Thousandths, by resource.
pub(crate) type Amounts = BTreeMap<String, u128>;

/// An average below this is forgotten.
const NEGLIGIBLE: f64 = 1e-15;

/// The use of one group of workloads.
#[derive(Clone, Default)]
pub(crate) struct Use {
    pub current: Amounts,
    /// How many replicas `current` is the sum of.
    pub replicas: usize,
    /// In each resource's natural units, up to the time that its queue records.
    pub recent: BTreeMap<String, f64>,
}

impl WorkloadSpec {
    /// What one replica counts against its queue: its requests, all of its shared requests, and
    /// what its standby holds. It counts at the declared size, and once even while it migrates.
    pub(crate) fn footprint(&self) -> Amounts {
        let mut footprint = Amounts::new();
        let shared = self.shared_demands().map(|(_, resource, amount)| (resource, amount));
        let held = self.standby_demands().filter(|&(_, _, is_held)| is_held);
        let held = held.map(|(resource, amount, _)| (resource, amount));
        for (resource, amount) in self.demands().chain(shared).chain(held) {
            *footprint.entry(resource.to_owned()).or_default() += u128::from(amount.milli());
        }
        footprint
    }
}

/// Adds `times` times `amounts` to `sum`.
pub(crate) fn add_amounts(sum: &mut Amounts, amounts: &Amounts, times: usize) {
    for (resource, amount) in amounts {
        match sum.get_mut(resource) {
            Some(held) => *held += amount * times as u128,
            None if times > 0 => _ = sum.insert(resource.clone(), amount * times as u128),
            None => {}
        }
    }
}

/// Takes from `sum` the `amounts` that were added to it.
fn subtract_amounts(sum: &mut Amounts, amounts: &Amounts) {
    for (resource, amount) in amounts {
        if let Some(held) = sum.get_mut(resource) {
            *held = held.saturating_sub(*amount);
        }
    }
    sum.retain(|_, held| *held > 0);
}

/// Thousandths in natural units.
pub(crate) fn in_units(milli: u128) -> f64 {
    milli as f64 / MILLI as f64
}

impl Use {
    pub fn of(&self, resource: &str) -> u128 {
        self.current.get(resource).copied().unwrap_or(0)
    }

    /// Counts more replicas, each with this `footprint`.
    pub fn charge(&mut self, footprint: &Amounts, replicas: usize) {
        add_amounts(&mut self.current, footprint, replicas);
        self.replicas += replicas;
    }

    /// Counts one replica less.
    pub fn refund(&mut self, footprint: &Amounts) {
        subtract_amounts(&mut self.current, footprint);
        self.replicas = self.replicas.saturating_sub(1);
    }

    /// Counts what `other` uses now.
    pub fn include(&mut self, other: &Self) {
        add_amounts(&mut self.current, &other.current, 1);
        self.replicas += other.replicas;
    }

    /// The average for `resource` after a time at the current use, over which the old average has
    /// faded to the share `left`.
    pub fn recent_after(&self, resource: &str, left: f64) -> f64 {
        let before = self.recent.get(resource).copied().unwrap_or(0.0);
        before * left + in_units(self.of(resource)) * (1.0 - left)
    }

    /// Moves the averages on, as [`Use::recent_after`] has it.
    pub fn fade(&mut self, left: f64) {
        for average in self.recent.values_mut() {
            *average *= left;
        }
        for (resource, &milli) in &self.current {
            *self.recent.entry(resource.clone()).or_default() += in_units(milli) * (1.0 - left);
        }
        self.recent.retain(|_, average| *average > NEGLIGIBLE);
    }
}

/// The share of an average that is left after `elapsed`. It uses only arithmetic, since `exp`
/// differs between machines in its last digits.
pub(crate) fn left_after(elapsed: Span, half_life: Span) -> f64 {
    let halvings = elapsed.ms() / half_life.ms();
    if halvings >= 64 {
        return 0.0;
    }
    let fraction = (elapsed.ms() % half_life.ms()) as f64 / half_life.ms() as f64;
    let exponent = -fraction * std::f64::consts::LN_2;
    // The series for `exp`, from its last term inwards.
    let mut series = 1.0;
    for term in (1..=16).rev() {
        series = 1.0 + series * exponent / f64::from(term);
    }
    series / (1_u64 << halvings) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_halves_with_each_half_life() {
        for seconds in [0, 1, 1800, 3599, 3600, 9000, 200_000] {
            let left = left_after(Span::from_seconds(seconds), Span::from_seconds(3600));
            let exact = (-f64::from(seconds) / 3600.0).exp2();
            assert!((left / exact - 1.0).abs() < 1e-13, "{seconds} s: {left} against {exact}");
        }
    }
}
