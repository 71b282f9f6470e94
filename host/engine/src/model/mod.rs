//! Plain data: what users declare, and what Billet answers.

pub mod answer;
pub mod assumptions;
pub mod budget;
pub mod change;
pub mod condition;
pub mod plan;
pub mod plugin;
pub mod spec;
pub mod waiting;
pub mod written_policy;

pub(crate) mod balance;
pub(crate) mod headroom;
pub(crate) mod input;
pub(crate) mod node_choice;
pub(crate) mod policy;
pub(crate) mod refusal;

mod explain;
mod removal;
mod schema;

pub use explain::Explain;
