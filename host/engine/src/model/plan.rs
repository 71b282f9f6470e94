//! What the rebalancer is asked, and what it answers. These types are the JSON, field for field.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Span;
use crate::model::answer::FaultReport;
use crate::model::balance::{Balance, Weights};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// Lowers the balance score.
    #[default]
    Balance,
    /// Moves a replica when its policy prefers another node by a margin.
    Policy,
}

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
}

impl Goal {
    pub fn check(&self) -> Result<(), String> {
        self.min_gain.iter().try_for_each(|&gain| {
            crate::model::spec::check_range(
                "the minimum gain",
                gain,
                0.0,
                crate::base::limits::SCORE,
            )
        })?;
        crate::base::limits::at_most(
            self.max_moves.unwrap_or(0),
            crate::base::limits::MOVES_PER_PLAN,
            "moves",
        )?;
        match &self.placed_by {
            Some(text)
                if text
                    .rsplit_once('@')
                    .is_none_or(|(_, version)| version.parse::<u32>().is_err()) =>
            {
                Err("what placed them is a policy and its version, such as default@3".to_owned())
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    pub faults: Vec<FaultReport>,
    pub warnings: Vec<String>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The fleet's balance; or the replica's total, which is `null` on a node that is vetoed.
    pub score_before: Option<f64>,
    pub score_after: f64,
    #[serde(default)]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// To a new node. A standby stays, unless `standby_to` differs.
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
