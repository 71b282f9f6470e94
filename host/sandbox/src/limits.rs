//! The bounds on what a plugin may use.

use std::time::Duration;

/// The largest component that is accepted.
pub const COMPONENT_BYTES: usize = 64 << 20;
/// A thread that calls a plugin must have more stack left than this.
pub(crate) const STACK_BYTES: usize = 512 << 10;
pub(crate) const TABLE_ELEMENTS: usize = 100_000;
/// Each memory reserves 4 GiB of address space, whatever it uses.
pub(crate) const MEMORIES: usize = 2;
pub(crate) const TABLES: usize = 16;
pub(crate) const CORE_INSTANCES: usize = 128;
/// WASI streams that are open at once.
pub(crate) const HANDLES: usize = 64;
/// The most random bytes that one request may ask for.
pub(crate) const WASI_BYTES: u64 = 16 << 10;
pub(crate) const HOST_CALL_FUEL: u64 = 5000;
pub(crate) const LOG_LINES_PER_CALL: usize = 20;
pub(crate) const LOG_LINE_BYTES: usize = 1024;

/// What one call into a plugin may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Roughly, instructions. Unlike time, it runs out at the same point on every machine.
    pub fuel_per_call: u64,
    pub fuel_per_row: u64,
    /// The backstop, for what fuel does not count.
    pub deadline: Duration,
    /// Across all of an instance's memories.
    pub memory_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel_per_call: 100_000_000,
            // An ordinary scorer in Python or JavaScript takes a tenth to a third of this.
            fuel_per_row: 200_000,
            deadline: Duration::from_secs(5),
            memory_bytes: 256 << 20,
        }
    }
}

impl Limits {
    pub fn fuel(&self, rows: u32) -> u64 {
        self.fuel_per_call.saturating_add(self.fuel_per_row.saturating_mul(rows.into()))
    }

    /// The most that a call may hand back, as a result or as one line of log.
    pub(crate) fn reply_bytes(rows: u32) -> usize {
        (1 << 20) + 16 * rows as usize
    }
}
