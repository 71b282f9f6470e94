//! Plans for the whole fleet: how well it is balanced, which moves would improve it, and how much
//! more it would take.

pub mod balance;
pub mod capacity;

pub(crate) mod rebalance;

mod packing;

pub use crate::model::headroom::Headroom;
pub use crate::model::node_choice::NodeChoice;
pub use crate::model::plan::*;
