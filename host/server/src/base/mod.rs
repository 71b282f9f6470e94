//! What every layer uses: errors, limits, the clock and shutdown.

pub mod clock;
pub mod limits;
mod locking;
mod names;
pub mod pace;
mod preconditions;
mod problem;
mod shutdown;
pub mod signals;
mod timers;

pub use locking::lock;
pub use names::check_name;
pub use pace::TimeLimit;
pub use preconditions::Preconditions;
pub use problem::Problem;
pub use shutdown::Shutdown;
pub use timers::Timers;
