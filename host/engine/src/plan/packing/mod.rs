//! Packs items into bins. It knows no fleet, so that a search can weigh millions of moves.
//!
//! A [`Problem`] is a flat model of the fleet: a bin for each node, and an item for each replica
//! that may move. A [`Layout`] says where each item is. A [`Search`] changes a layout, by breaking it
//! on purpose and then repairing it. [`ordering`] turns a layout into moves that can be made one
//! after the other.
//!
//! The model leaves things out, such as a veto that only a fuller node draws. So it only proposes:
//! the real filters have the last word on every move.

mod bound;
mod closing;
mod devices;
mod id_set;
mod layout;
pub(super) mod ordering;
mod repair;
mod room;
mod rules;
mod search;
mod shortening;

use std::sync::Arc;

use fixedbitset::FixedBitSet;

pub(super) use bound::Bound;
pub(super) use devices::Devices;
pub(super) use layout::Layout;
pub(super) use rules::{Counted, Membership, NO_DOMAIN, Rule, Test};
pub(super) use search::Search;

pub(super) type ItemId = usize;
pub(super) type BinId = usize;

/// What is to be packed, and into what.
///
/// Amounts are whole numbers that are small enough for a float to hold their sums exactly. With
/// every item at home, no bin is overfull.
#[derive(Default)]
pub(super) struct Problem {
    /// How many amounts make up a size or a capacity.
    pub dimensions: usize,
    pub items: Vec<Item>,
    pub bins: Vec<Bin>,
    pub rules: Vec<Rule>,
    /// What the open bins must supply between them.
    pub totals: Vec<Total>,
    pub devices: Option<Devices>,
}

/// One or more replicas that move as one.
pub(super) struct Item {
    /// Where it is before the plan.
    pub home: BinId,
    pub size: Vec<f64>,
    /// How many moves it takes to send it anywhere else.
    pub moves: usize,
    /// The bins that it may go to. It may always stay at home.
    pub allowed: Arc<FixedBitSet>,
    /// In order of rule.
    pub memberships: Vec<Membership>,
    /// The items of one unit move in one step.
    pub unit: Option<usize>,
}

/// One node.
pub(super) struct Bin {
    /// Less what cannot move.
    pub capacity: Vec<f64>,
    /// What is saved by closing it. With 0 it is never closed.
    pub cost: f64,
}

/// A least amount of one resource, over all the open bins.
pub(super) struct Total {
    pub name: String,
    /// By bin.
    pub supply: Vec<f64>,
    pub needed: f64,
}

impl Item {
    pub fn may_be_in(&self, bin: BinId) -> bool {
        bin == self.home || self.allowed.contains(bin)
    }

    pub fn forbid(&mut self, bin: BinId) {
        Arc::make_mut(&mut self.allowed).set(bin, false);
    }

    /// The change in the number of moves, if it goes from one bin to another.
    fn added_moves(&self, from: BinId, to: BinId) -> isize {
        self.moves as isize * (isize::from(from == self.home) - isize::from(to == self.home))
    }
}

impl Problem {
    /// For each bin, how many moves it takes to empty it.
    pub fn moves_to_empty(&self) -> Vec<usize> {
        let mut moves = vec![0; self.bins.len()];
        for item in &self.items {
            moves[item.home] += item.moves;
        }
        moves
    }

    /// For each dimension, the factor that makes a typical bin's capacity 1.
    fn scales(&self) -> Vec<f64> {
        let mut scales = Vec::new();
        for dimension in 0..self.dimensions {
            let capacities = self.bins.iter().map(|bin| bin.capacity[dimension]);
            let real: Vec<f64> = capacities.filter(|&capacity| capacity > 0.0).collect();
            scales.push(real.len().max(1) as f64 / real.iter().sum::<f64>().max(1.0));
        }
        scales
    }
}
