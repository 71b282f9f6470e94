//! Values that every other layer uses: quantities, time, readings, limits and wording.

pub mod limits;
pub mod wording;

pub(crate) mod quantity;
pub(crate) mod scalar;

mod reading;
mod time;

pub use quantity::Quantity;
pub use reading::{Bounds, Reading};
pub use time::{Patience, Span, Timestamp};
