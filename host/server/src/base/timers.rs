//! The configurable delays.

use billet_engine::{Patience, Span};

/// How long the server waits before it acts by itself.
#[derive(Clone, Copy)]
pub struct Timers {
    /// Until a migration that nobody has reported on is ended.
    pub migration: Patience,
    /// Until a batch workload that has finished is deleted.
    pub keep_finished: Span,
    /// From a placement to the temperature that shows its impact.
    pub warm_up: Span,
}
