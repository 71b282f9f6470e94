//! What a question takes to be so, though it is not.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::node_choice::NodeChoice;
use crate::model::spec::{NodeSpec, QueueSpec, WorkloadSpec};

/// Changes to the fleet that hold for one answer only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Assumptions {
    /// Nodes that are lost.
    pub down: Vec<NodeChoice>,
    /// Each of these is added, or takes the place of the one with its name.
    pub nodes: Vec<NodeSpec>,
    pub queues: Vec<QueueSpec>,
    pub workloads: Vec<Arc<WorkloadSpec>>,
}

impl Assumptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn workload_names(&self) -> impl Iterator<Item = &str> {
        self.workloads.iter().map(|spec| spec.name.as_str())
    }
}
