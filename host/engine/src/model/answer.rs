//! What a pass answers. These types are the JSON that users get, field for field.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::model::change::StandbyChange;
use crate::model::spec::{AllocationSpec, Devices};
use crate::model::waiting::Wait;

/// All that one pass decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// From a server: of the state that it answered from, or that it committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    pub policy: PolicyId,
    /// New allocations only, in the order decided.
    pub placements: Vec<Placement>,
    pub unplaced: Vec<Unplaced>,
    pub removed: Vec<Removal>,
    /// Standbys that were found for, or taken from, replicas that stay where they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<StandbyChange>,
    pub workloads: Vec<WorkloadReport>,
    /// The jobs that those workloads belong to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobReport>,
    pub faults: Vec<FaultReport>,
    pub warnings: Vec<String>,
}

/// Names a policy, and identifies its content by a digest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyId {
    pub name: String,
    pub digest: String,
    /// For a policy that a server stores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
}

/// One replica that was given a node, and why that node won.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// Of the decision, once a server has committed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Where that is not the answer's policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyId>,
    pub workload: String,
    pub replica: u32,
    pub node: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<String>,
    /// Why it needed a node.
    #[serde(default)]
    pub reason: String,
    /// The node that it leaves, once it has started on this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrating_from: Option<String>,
    /// The replicas that were evicted to make room for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preempted: Vec<Removal>,
    pub total: f64,
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
    /// How many nodes passed every filter and veto.
    pub feasible: usize,
    /// The best of those, the winner first.
    pub candidates: Vec<Candidate>,
    pub rejected: Arc<[Rejection]>,
    /// Scorers that faulted, and that it was decided without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// What its workload asks for, and the decision left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Every refused node, when everything is explained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<Verdict>,
}

/// A node that could take the replica, and its scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub node: String,
    /// The sum of the points, in order.
    pub total: f64,
    pub scores: Vec<Score>,
}

/// What one scorer gave one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub scorer: String,
    /// `None` if the plugin could not tell.
    pub score: Option<f64>,
    /// What an unknown score counted as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_as: Option<f64>,
    pub weight: f64,
    pub points: f64,
    pub reason: String,
}

/// The nodes that were refused for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    pub code: Code,
    pub reason: String,
    pub count: usize,
    /// The first few by name.
    pub nodes: Vec<Arc<str>>,
}

/// The kind of reason for which a node was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Down,
    Draining,
    Ineligible,
    Pinned,
    Taint,
    Constraint,
    /// Its anchor is not there, or what is colocated with it would not fit there.
    Colocation,
    Insufficient,
    /// The room is kept for a replica that has waited longer.
    Reserved,
    /// Its queue would pass its limit.
    Quota,
    /// It would leave too little free for a failover.
    Failover,
    Distinct,
    AntiAffinity,
    /// It holds none of the replicas that a required `affinity_to` selects.
    Affinity,
    /// It is outside the domain, or the lockstep group, that the workload is kept in.
    Within,
    Skew,
    Veto,
    /// A scorer could not tell, and the policy excludes such nodes.
    Unknown,
}

/// Every reason why one node was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub node: String,
    pub refusals: Vec<Refusal>,
}

/// One reason why one node was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub code: Code,
    pub reason: String,
}

/// One replica that was given no node, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unplaced {
    pub workload: String,
    pub replica: u32,
    pub reason: Arc<str>,
    pub rejected: Arc<[Rejection]>,
    /// The scorer whose fault failed the decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_by: Option<String>,
    /// Every refused node, when everything is explained; on a workload's first unplaced replica.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<Verdict>,
}

/// One replica that was taken off its node, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    pub workload: String,
    pub replica: u32,
    pub node: String,
    pub reason: String,
}

/// Where one workload stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadReport {
    pub name: String,
    pub status: Progress,
    pub needs: String,
    pub summary: String,
    /// The node of each placed replica, in order of replica; for a lockstep workload, of name.
    pub nodes: Vec<String>,
    /// For a lockstep workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    #[serde(flatten)]
    pub wait: Wait,
}

/// The nodes of a lockstep workload, scored together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// The sum of the members' scores.
    pub score: f64,
    /// In name order.
    pub members: Vec<Member>,
}

/// One node of a lockstep workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub node: String,
    /// Its total beside the other members; 0 if it cannot run the workload.
    pub score: f64,
    pub reason: String,
}

/// Where the workloads of one job stand, taken together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobReport {
    pub name: String,
    pub status: Progress,
    pub summary: String,
}

/// How much of a workload or a job is placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Placed,
    Partial,
    Pending,
    /// Every replica of a batch workload has had its final outcome.
    Finished,
    /// It could not be placed whole, and so was not declared.
    Refused,
}

/// One kind of fault of one scorer, and how often it occurred.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultReport {
    pub scorer: String,
    pub error: String,
    pub count: usize,
}

impl Unplaced {
    /// For a replica that stays as it is for a reason that is no node's.
    pub(crate) fn because(allocation: &AllocationSpec, reason: String) -> Self {
        Self {
            workload: allocation.workload.clone(),
            replica: allocation.replica.unwrap_or_default(),
            reason: reason.into(),
            rejected: Arc::default(),
            failed_by: None,
            verdicts: Vec::new(),
        }
    }
}

impl FaultReport {
    /// Counts it with its like. Past a few kinds for one scorer, the rest are counted together.
    pub fn add_to(mut self, all: &mut Vec<Self>) {
        let own = || all.iter().filter(|report| report.scorer == self.scorer);
        if own().count() >= limits::FAULTS_PER_SCORER
            && own().all(|report| report.error != self.error)
        {
            self.error = "other faults".to_owned();
        }
        match all
            .iter_mut()
            .find(|report| (&report.scorer, &report.error) == (&self.scorer, &self.error))
        {
            Some(known) => known.count += self.count,
            None => all.push(self),
        }
    }
}

impl Code {
    /// Whether it refuses a node for want of room: the room is taken, reserved or kept for a
    /// failover.
    pub(crate) fn is_of_room(self) -> bool {
        matches!(self, Self::Insufficient | Self::Reserved | Self::Failover)
    }
}

impl Answer {
    /// Puts each wait in the report of its workload, unless that workload was refused.
    pub fn add_waits(&mut self, mut waits: BTreeMap<String, Wait>) {
        for report in self.workloads.iter_mut().filter(|report| report.status != Progress::Refused)
        {
            report.wait = waits.remove(&report.name).unwrap_or_default();
        }
    }

    /// Adds a warning, unless it is there already.
    pub(crate) fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Whether every workload has what it needs.
    pub fn is_whole(&self) -> bool {
        self.workloads.iter().all(|report| report.status.is_whole())
    }
}

impl PolicyId {
    /// Such as `default@3`, for a policy that a server stores.
    pub fn versioned(&self) -> Option<String> {
        self.version.map(|version| format!("{}@{version}", self.name))
    }
}

impl Progress {
    /// Whether there is nothing left to wait for.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Placed | Self::Finished)
    }
}

impl Placement {
    /// The reason of a replica that replaces none.
    pub const NEW: &str = "new replica";

    /// A copy whose size does not grow with the fleet, for keeping.
    pub fn abridged(&self) -> Self {
        Self {
            id: self.id.clone(),
            policy: self.policy.clone(),
            workload: self.workload.clone(),
            node: self.node.clone(),
            standby: self.standby.clone(),
            reason: self.reason.clone(),
            migrating_from: self.migrating_from.clone(),
            preempted: self.preempted.clone(),
            devices: self.devices.clone(),
            candidates: self.candidates.iter().take(limits::CANDIDATES_KEPT).cloned().collect(),
            rejected: self.rejected.clone(),
            skipped: self.skipped.clone(),
            warnings: self.warnings.clone(),
            verdicts: Vec::new(),
            ..*self
        }
    }
}
