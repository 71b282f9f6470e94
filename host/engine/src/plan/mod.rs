//! Plans for the whole fleet: how well it is balanced, and which moves would improve it.

pub mod balance;

pub(crate) mod rebalance;

pub use crate::model::plan::*;
