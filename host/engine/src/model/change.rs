//! The only ways in which a fleet changes. They are stored, and sent to agents as events.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::spec::{
    AllocationSpec, Devices, ExperienceSpec, LinkSpec, NodeSpec, ProfileSpec, QueueSpec,
    ReservationTerms, Run, WorkloadSpec,
};

/// One change to a fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Adds a node, or declares it anew. Its replicas stay.
    PutNode(Box<NodeSpec>),
    /// The node must be empty.
    RemoveNode(String),
    /// Adds a workload, or declares it anew. Its replicas stay, and count at their new size. If that
    /// is larger, the old one stands on a node that a replica is leaving, and under `on_resize: migrate`.
    PutWorkload(Arc<WorkloadSpec>),
    /// Its replicas go with it.
    RemoveWorkload(String),
    /// Adds a queue, or declares it anew. Its parent must exist.
    PutQueue(Box<QueueSpec>),
    /// The queue must have no workload and no child.
    RemoveQueue(String),
    PutLink(LinkSpec),
    RemoveLink([String; 2]),
    PutProfile(ProfileSpec),
    PutExperience(Box<ExperienceSpec>),
    Learn(Run),
    /// Drops the given and the learned profiles of a class, of a node, of the pair, or all.
    Forget {
        workload: Option<String>,
        node: Option<String>,
    },
    /// Records a replica on a node, whether or not it fits: fitting is the filters' job.
    Allocate(AllocationSpec),
    /// A migrating replica leaves both its nodes.
    Release(Release),
    Move(Move),
    EndMove(MoveEnd),
    Resize(Resize),
    SetStandby(StandbyChange),
    FailOver(StandbyChange),
    /// A batch replica that has been released is not to be placed again.
    Finish {
        workload: String,
        replica: u32,
        success: bool,
    },
    /// Replaces the room that is kept for a waiting workload: one node for each replica.
    Reserve {
        workload: String,
        nodes: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        terms: Option<ReservationTerms>,
    },
}

/// Why a change was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ChangeError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no {kind} named {name:?}{hint}")]
    Unknown { kind: &'static str, name: String, hint: String },
    #[error("{0}")]
    Conflict(String),
}

impl From<String> for ChangeError {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

/// A replica leaves its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    pub workload: String,
    pub replica: u32,
    pub node: String,
    pub reason: String,
}

/// The start of a migration. The replica holds room on its old nodes too, until its [`MoveEnd`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    pub workload: String,
    pub replica: u32,
    pub from: String,
    /// The same as `from`, if only the standby changes.
    pub to: String,
    /// On the new node.
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
    /// The standby that it is to have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<String>,
    /// What the rebalancer moves it for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_by: Option<String>,
    pub reason: String,
}

/// The end of a migration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveEnd {
    pub workload: String,
    pub replica: u32,
    /// If not, it is back where it was.
    pub success: bool,
    /// The node that it no longer runs on, unless only its standby moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves: Option<String>,
    pub reason: String,
}

/// A replica that had kept its old size grows to its workload's, on the node where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resize {
    pub workload: String,
    pub replica: u32,
    pub node: String,
    /// What it holds from now on.
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
}

/// A replica's standby changes at once; or, in a failover, takes over and leaves it without one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandbyChange {
    pub workload: String,
    pub replica: u32,
    pub standby: Option<String>,
    pub reason: String,
}

impl AllocationSpec {
    /// The change that takes it off its node.
    pub fn release(&self, reason: &str) -> Change {
        Change::Release(Release {
            workload: self.workload.clone(),
            replica: self.replica.unwrap_or_default(),
            node: self.node.clone(),
            reason: reason.to_owned(),
        })
    }

    /// The end of its migration.
    pub fn move_end(&self, success: bool, reason: &str) -> MoveEnd {
        let leaves = match &self.migrating_from {
            Some(from) if success => Some(from.clone()),
            Some(_) => Some(self.node.clone()),
            None => None,
        };
        MoveEnd {
            workload: self.workload.clone(),
            replica: self.replica.unwrap_or_default(),
            success,
            leaves,
            reason: reason.to_owned(),
        }
    }

    pub fn standby_change(&self, standby: Option<String>, reason: &str) -> StandbyChange {
        StandbyChange {
            workload: self.workload.clone(),
            replica: self.replica.unwrap_or_default(),
            standby,
            reason: reason.to_owned(),
        }
    }
}
