//! What a workload must be able to reach from its node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_name;
use crate::base::limits;
use crate::model::condition::Constraint;

/// Something that only some nodes can reach, such as a disk in one zone.
///
/// Unlike the workload's own constraints, it leaves out no group of nodes when a spread is counted,
/// and it evicts no replica that runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// What it is, in words that can follow "has no access to".
    pub to: String,
    /// A node that meets all of these can reach it.
    pub constraints: Vec<Constraint>,
}

impl Access {
    pub(super) fn check(&self) -> Result<(), String> {
        check_name("the name under access", &self.to)?;
        let counts_replicas = |rule: &Constraint| rule.conditions().is_empty();
        if self.constraints.iter().any(|rule| counts_replicas(rule) || !rule.is_lasting()) {
            return Err(
                "the constraints under access may test only what a node is declared as".into()
            );
        }
        let size = self.constraints.iter().map(Constraint::size).sum();
        limits::at_most(size, limits::RULES, "constraints under access")
    }
}
