//! One decision: which nodes may take a replica, and which of them is best.
//!
//! Nothing here changes the fleet. Start at [`decision`].

pub mod input;
pub mod policy;

pub(crate) mod balance;
pub(crate) mod claims;
pub(crate) mod decision;
pub(crate) mod filter;
pub(crate) mod topology;
pub(crate) mod view;

mod attraction;
mod cost;
mod order;
mod order_trial;
mod rejection;
mod rtt;
