//! What every other layer uses: quantities, time, readings, limits, wording and cores.

pub mod limits;
pub mod wording;

pub(crate) mod quantity;
pub(crate) mod scalar;

mod cores;
mod name_map;
mod reading;
mod time;

pub use cores::on_all_cores;
pub(crate) use name_map::NameMap;
pub use quantity::Quantity;
pub use reading::{Bounds, Reading};
pub use time::{Patience, Span, Timestamp};
