//! Answers about queues, and about the workloads that wait in them. These types are the JSON that
//! users get, field for field.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Timestamp;
use crate::model::answer::{FaultReport, Score};
use crate::model::spec::{QueueSpec, Resources};

/// Where one queue stands. Its figures include the queues under it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueueReport {
    /// As declared.
    pub queue: QueueSpec,
    pub used: Resources,
    /// The average of its use, in which older use counts less by its `half_life`.
    pub recent: BTreeMap<String, f64>,
    /// The largest share of any resource of the fleet that it uses now, from 0 to 1.
    pub share: f64,
    /// The same for the mean of `recent` and of `used` with half a replica more, divided by its
    /// weight. Of siblings that have their guarantees, the lowest goes next.
    pub weighted_share: f64,
    /// The share that the weights give it, against the queues that run or want anything.
    pub fair_share: f64,
    /// How many workloads lack a replica.
    pub waiting: usize,
    pub waiting_replicas: usize,
    /// What those replicas request together.
    pub waiting_for: Resources,
    /// When the longest of those waits began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Timestamp>,
}

/// Why one workload waits, and for how long. All is left out for one that does not wait.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wait {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<WaitsFor>,
    /// The same in a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_reason: Option<String>,
    /// Its place in its queue's line, from 1. The workloads of a gang share one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    /// When its next replica should start, if durations hold and nothing new goes ahead of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Timestamp>,
    /// For a workload that is too large for every node that would have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<NearestNode>,
    /// Whether a queue's limit stops it, by what is used or by what is kept for those ahead. More
    /// nodes would not help it then.
    #[serde(skip)]
    pub is_limited: bool,
}

/// What keeps a workload waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitsFor {
    /// Its queue is at its limit.
    Quota,
    /// There is room, but workloads that are ahead of it have first call on that.
    Turn,
    /// No node that would have it has the room.
    Room,
    /// Its constraints, or a veto, refuse the nodes that could hold it.
    Rule,
}

/// The node that comes closest to holding a replica that no node could, even if empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NearestNode {
    pub node: String,
    /// How much more it would need to have.
    pub shortfall: Resources,
}

/// Why one waiting workload is ahead of another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Precedence {
    pub ahead: Contender,
    pub behind: Contender,
    pub decided_by: Criterion,
    /// The same in a sentence.
    pub reason: String,
    pub faults: Vec<FaultReport>,
    pub warnings: Vec<String>,
}

/// One of two waiting workloads, with all that its place in line rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contender {
    pub workload: String,
    pub queue: String,
    /// The highest among itself, its gang and all that is colocated with either.
    pub priority: i32,
    /// The sum of the points.
    pub total: f64,
    /// From each scorer of its policy's `order`.
    pub scores: Vec<Score>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitted_at: Option<Timestamp>,
}

/// The first thing that tells two waiting workloads apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    Guarantee,
    Share,
    Priority,
    /// Anchors go before what is colocated with them, and system workloads before others. Of
    /// those submitted together, one with an `affinity_to` goes last.
    Kind,
    Order,
    Submitted,
    Name,
}

impl WaitsFor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quota => "quota",
            Self::Turn => "turn",
            Self::Room => "room",
            Self::Rule => "rule",
        }
    }
}
