//! Plain data: what users declare, and what Billet answers.

pub mod answer;
pub mod condition;
pub mod plan;
pub mod plugin;
pub mod spec;

mod explain;
mod schema;

pub use explain::Explain;
