//! What the log holds. These shapes are both the stored format and `/v1/events`.

use std::collections::BTreeMap;

use billet_engine::plan::{Objective, PlannedMove};
use billet_engine::policy::PolicySpec;
use billet_engine::spec::Status;
use billet_engine::{Change, Timestamp};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Everything that one revision changed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub revision: Revision,
    pub at: Timestamp,
    pub by: String,
    pub changes: Vec<Event>,
}

/// One change to the state of the server or its fleet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// When a workload's `ttl` runs out, if it has one.
    SetExpiry {
        workload: String,
        at: Option<Timestamp>,
    },
    /// Pauses or resumes automatic moves and evictions.
    SetPaused(bool),
    /// A node is down for missing its heartbeats, and returns to `was` with the next. With no `was`,
    /// an operator has confirmed that it is down.
    SetSilent {
        node: String,
        was: Option<Status>,
    },
    /// A rebalancing plan is applied, and its moves are queued.
    QueueMoves {
        objective: Objective,
        moves: Vec<PlannedMove>,
    },
    /// This many of the queued moves have started as migrations.
    StartMoves(usize),
    /// The moves that are still queued are dropped.
    DropMoves {
        reason: String,
    },
    PutPlugin(Upload),
    RemovePlugin(String),
    ActivatePolicy {
        name: String,
        version: Box<Version>,
    },
    SetShadow {
        name: String,
        shadow: Option<Box<Pinned>>,
    },
    /// Records the fingerprint of the policy's file as it was last acted on.
    NotePolicyFile {
        name: String,
        fingerprint: String,
    },
    RemovePolicy(String),
    #[serde(untagged)]
    Fleet(Change),
}

/// A plugin that was uploaded to the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub name: String,
    pub digest: String,
    pub bytes: usize,
    /// The version that the plugin gives for itself.
    pub version: String,
    pub description: String,
    pub config_schema: String,
    pub at: Timestamp,
    pub by: String,
}

/// A policy together with the exact components that it runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pinned {
    pub digest: String,
    pub policy: PolicySpec,
    /// What it was built on when it was made, as `NAME@VERSION` or `preset:NAME`. `policy` is whole,
    /// and does not follow later changes to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extends: Option<String>,
    /// The digest of each scorer's component.
    pub plugins: BTreeMap<String, String>,
    pub at: Timestamp,
    pub by: String,
}

/// One entry in a policy's history.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub version: u32,
    pub how: How,
    /// The version that a rollback from this one returns to.
    pub previous: Option<u32>,
    #[serde(flatten)]
    pub pinned: Pinned,
}

/// How a version of a policy went live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Applied,
    Promoted,
    RolledBack,
    /// Set by the server's `--policy` flag.
    Configured,
}
