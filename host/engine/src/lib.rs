//! The fleet, the filters, the score loop and its explanations.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! The engine does no I/O, reads no clock and does not know how plugins run. Start at [`Placer`].

pub mod answer;
pub mod balance;
pub mod condition;
pub mod input;
pub mod limits;
pub mod plan;
pub mod plugin;
pub mod policy;
pub mod spec;
pub mod why;
pub mod wording;

mod decision;
mod filter;
mod fleet;
mod learning;
mod order;
mod pass;
mod quantity;
mod reading;
mod report;
mod rtt;
mod scalar;
mod scene;
mod schema;
mod time;
mod topology;
mod warnings;

pub use fleet::{
    Change, ChangeError, Fleet, Item, Move, MoveEnd, Resize, Section, SpecError, StandbyChange,
    Usage,
};
pub use learning::{HeatWatch, Profile};
pub use pass::{Explain, Placer, Restraint, Survey};
pub use quantity::Quantity;
pub use reading::{Bounds, Reading};
pub use time::{Patience, Span, Timestamp};
