//! Plain data: what users declare, and what Billet answers.

pub mod answer;
pub mod change;
pub mod condition;
pub mod plan;
pub mod plugin;
pub mod spec;

mod explain;
mod removal;
mod schema;

pub use explain::Explain;
