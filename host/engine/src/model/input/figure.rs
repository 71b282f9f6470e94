//! The numbers that are read straight off a node's record.

use std::sync::Arc;

use super::Neighbours;

/// A number that can be read off a node's record alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Figure {
    Physical(String),
    Capacity(String),
    Used(String),
    Free(String),
    Allocations,
    Neighbours(Arc<Neighbours>),
    /// A metric's last value, however old.
    Reading(String),
    SampledAtMs(String),
    CpuSince(String),
    Power(Watts),
}

/// One of the numbers in a node's `power` model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Watts {
    Off,
    Idle,
    Full,
    PerGpu,
}
