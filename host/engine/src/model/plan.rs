//! What the rebalancer is asked, and what it answers. These types are the JSON, field for field.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Span, limits};
use crate::model::answer::FaultReport;
use crate::model::balance::{Balance, Weights};
use crate::model::headroom::Headroom;
use crate::model::node_choice::NodeChoice;
use crate::model::spec::check_range;

/// What a rebalancing plan tries to improve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// Lowers the balance score.
    #[default]
    Balance,
    /// Moves a replica when its policy prefers another node by a margin.
    Policy,
    /// Frees the most nodes, and then uses the fewest moves.
    Consolidate,
    /// Makes room for a pending workload, with the fewest moves.
    Room,
}

/// What the rebalancer is asked for, and the limits that it must keep to.
#[derive(Clone, Debug, Default)]
pub struct Goal {
    pub objective: Objective,
    pub weights: Weights,
    /// For each step: of the balance score, or in points for each replica.
    pub min_gain: Option<f64>,
    pub max_moves: Option<usize>,
    /// For the workloads that have none of their own.
    pub disruption_limit: Option<u32>,
    pub cooldown: Option<Span>,
    /// Only the replicas of this policy version, such as `default@3`.
    pub placed_by: Option<String>,
    /// Whether a move may leave replicas further from their `spread` rules.
    pub may_worsen_spread: bool,
    /// Whether it may move what another scheduler places. Such a plan cannot be applied.
    pub moves_foreign: bool,
    /// Whether the cooldown also runs from when a replica was placed, if a move replaces it. A
    /// replacement has no record of the move that made it.
    pub rests_replacements: bool,
    /// Whether the search goes on until its caller stops it, and not only for a fixed effort.
    pub persists: bool,
    /// The nodes that may be freed; all if there are none.
    pub nodes: Vec<NodeChoice>,
    /// What a node is worth: `watts`, or a label that holds a number. 1 each if left out.
    pub value: Option<String>,
    pub headroom: Headroom,
    /// The one that room is to be made for.
    pub workload: Option<String>,
}

impl Goal {
    pub fn check(&self) -> Result<(), String> {
        if let Some(gain) = self.min_gain {
            check_range("the minimum gain", gain, 0.0, limits::SCORE)?;
        }
        limits::at_most(self.max_moves.unwrap_or(0), limits::MOVES_PER_PLAN, "moves")?;
        let is_consolidating = self.objective == Objective::Consolidate;
        let is_making_room = self.objective == Objective::Room;
        if is_making_room != self.workload.is_some() {
            return Err("the objective room and the workload that it is for go together".to_owned());
        }
        let has_terms = !self.nodes.is_empty() || self.value.is_some() || !self.headroom.is_none();
        if has_terms && !is_consolidating {
            return Err("nodes, value and headroom are for the objective consolidate".to_owned());
        }
        if self.min_gain.is_some() && (is_consolidating || is_making_room) {
            return Err("a minimum gain is for the objectives balance and policy".to_owned());
        }
        if let Some(placed_by) = &self.placed_by {
            let has_version = placed_by
                .rsplit_once('@')
                .is_some_and(|(_, version)| version.parse::<u32>().is_ok());
            if !has_version {
                let help = "what placed them is a policy and its version, such as default@3";
                return Err(help.to_owned());
            }
        }
        Ok(())
    }
}

/// The moves that the rebalancer proposes, and what they would achieve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub objective: Objective,
    /// In the order to make them.
    pub moves: Vec<PlannedMove>,
    pub before: Balance,
    pub after: Balance,
    /// Whether it ended for want of a worthwhile move, rather than of budget or time.
    pub converged: bool,
    /// The replicas that it would move and cannot, by node. Only a plan that converged lists them.
    #[serde(default)]
    pub stuck: Vec<Stuck>,
    /// Under `consolidate`, the nodes that it empties.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freed: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consolidation: Option<Consolidation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
    /// Under `consolidate`, the nodes that stay in use. Under `room`, if it finds none, the nodes
    /// that are large enough.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned: Vec<Pin>,
    pub faults: Vec<FaultReport>,
    pub warnings: Vec<String>,
}

/// What a plan to free nodes achieves. A node is in use if it is ready, and holds more than what
/// serves the node itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Consolidation {
    /// The number of nodes in use.
    pub nodes: Reduction<usize>,
    /// Their value, if the goal gives them one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Reduction<f64>>,
    /// Empty nodes that it takes into use.
    pub opened: Vec<String>,
    /// Empty nodes that it leaves empty.
    pub idle: Vec<String>,
    /// What switching off the freed nodes saves, less what the opened ones draw.
    pub watts: f64,
}

/// A figure that a plan lowers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reduction<T> {
    pub before: T,
    pub after: T,
    /// No plan gets below this, however many moves it makes.
    pub lower_bound: T,
}

/// What a plan to make room achieves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Room {
    pub workload: String,
    /// How many replicas it lacks, with the rest of its gang.
    pub missing: usize,
    /// For each workload, the node of each replica that fits after the moves.
    pub nodes: BTreeMap<String, Vec<String>>,
    /// Why none does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A node that a plan cannot clear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub node: String,
    /// The replica that holds it, such as `db/0`, if it is one replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    pub cause: String,
    /// Whether that replica could not move however much room the other nodes had.
    #[serde(default)]
    pub immovable: bool,
}

/// A replica that should leave its node, and that the plan cannot move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stuck {
    pub workload: String,
    pub replica: u32,
    pub node: String,
    /// Why it should leave, such as `thermal vetoes a`.
    pub reason: String,
    /// Why it stays, such as `placed by kubernetes`.
    pub cause: String,
}

/// One move of one replica in a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedMove {
    /// From 1. Replicas that move together share a step, and its scores.
    pub step: u32,
    pub workload: String,
    pub replica: u32,
    pub action: Action,
    pub from: String,
    pub to: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby_from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby_to: Option<String>,
    /// The fleet's balance; or the replica's total, which is `null` on a node that is vetoed. The
    /// other objectives score no single step, and have `null` and 0.
    pub score_before: Option<f64>,
    pub score_after: f64,
    #[serde(default)]
    pub reason: String,
}

/// What a planned move does with a replica and its standby.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// To a new node. A standby stays, unless `standby_to` differs.
    #[default]
    Move,
    /// The two nodes swap roles.
    Failover,
    ReplaceStandby,
    /// The standby takes over, and a new node stands by.
    FailoverAndReplaceStandby,
    /// A new node takes over, and the old one stands by.
    ReplaceStandbyAndFailover,
}

impl Action {
    pub(crate) fn between(
        from: &str,
        standby_from: Option<&str>,
        to: &str,
        standby_to: Option<&str>,
    ) -> Self {
        match (from == to, standby_from == Some(to), standby_to == Some(from)) {
            (true, ..) => Self::ReplaceStandby,
            (_, true, true) => Self::Failover,
            (_, true, false) => Self::FailoverAndReplaceStandby,
            (_, false, true) => Self::ReplaceStandbyAndFailover,
            (_, false, false) => Self::Move,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Move => "move",
            Self::Failover => "fail over",
            Self::ReplaceStandby => "replace standby",
            Self::FailoverAndReplaceStandby => "fail over, replace standby",
            Self::ReplaceStandbyAndFailover => "replace standby, fail over",
        }
    }
}
