//! Policies that are compiled and running, as a state holds them.

mod comparison;
mod monitor;
mod running;
mod set;
mod shadow;

pub use comparison::Comparison;
pub use monitor::{Caller, Health, Monitor};
pub use running::RunningPolicy;
pub use set::PolicySet;
pub use shadow::{Shadow, ShadowReport};

/// The name of the policy for the workloads that name none.
pub const DEFAULT_POLICY: &str = "default";
