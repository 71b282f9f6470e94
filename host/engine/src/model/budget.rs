//! Limits on eviction that another system keeps.

use crate::model::spec::Selector;

/// How many more of the selected replicas may be evicted for now. A preemption keeps to it if
/// that leaves any way to make room.
#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub selector: Selector,
    pub allowed: u32,
}
