//! The fleet, the filters, the score loop and its explanations.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! The engine does no I/O, reads no clock and does not know how plugins run. Start at [`Placer`].

// The layers. Each imports only those before it.
mod base;

mod model;

mod fleet;

mod decide;

mod txn;

mod schedule;

pub mod plan;

mod explain;

mod placer;

pub use base::scalar::{OneOr, one_or};
pub use base::{
    Bounds, Patience, Quantity, Reading, Span, Timestamp, limits, on_all_cores, wording,
};
pub use decide::{input, policy};
pub use explain::drain::DrainReport;
pub use explain::outcome::PolicyOutcome;
pub use explain::start::Leaving;
pub use explain::survey::Survey;
pub use explain::{advice, why};
pub use fleet::learning::{HeatWatch, Profile};
pub use fleet::{Fleet, Item, Section, SpecError, Usage};
pub use model::assumptions::Assumptions;
pub use model::budget::DisruptionBudget;
pub use model::change::{Change, ChangeError, Move, MoveEnd, Release, Resize, StandbyChange};
pub use model::{Explain, answer, condition, plugin, spec, waiting};
pub use placer::Placer;
pub use plan::{balance, capacity};
pub use schedule::{Discipline, PassOptions, ScheduledFleet};
