//! The rules that keep a workload's replicas near each other, or near those of other workloads.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Selector, WorkloadSpec, check_range, is_default};
use crate::base::limits;
use crate::model::condition::Grouping;

/// Keeps a workload, or its whole gang, on nodes that share one value of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Within {
    pub attribute: Grouping,
    /// If true it waits rather than span two values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
}

/// Draws a workload to the nodes that share the value of an attribute with the selected replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AffinityTo {
    /// The workload's own class if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// The node itself if left out.
    pub attribute: Grouping,
    /// Points for those nodes. If left out, no other node will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
}

/// A phrase such as `a zone with app=db`.
impl fmt::Display for AffinityTo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.selector {
            Some(selector) => write!(f, "a {} with {selector}", self.attribute),
            None => write!(f, "a {} with its own class", self.attribute),
        }
    }
}

impl WorkloadSpec {
    /// The rules of its `affinity_to` that have no weight.
    pub(crate) fn required_affinities(&self) -> impl Iterator<Item = &AffinityTo> {
        self.affinity_to.iter().filter(|rule| rule.weight.is_none())
    }

    /// Whether any rule of its `affinity_to` selects `other`.
    pub(crate) fn is_drawn_to(&self, other: &Self) -> bool {
        self.affinity_to.iter().any(|rule| self.selects(rule.selector.as_ref(), other))
    }

    pub(super) fn check_affinity_to(&self) -> Result<(), String> {
        limits::at_most(self.affinity_to.len(), limits::RULES, "rules under affinity_to")?;
        for weight in self.affinity_to.iter().filter_map(|rule| rule.weight) {
            let most = limits::AFFINITY_WEIGHT;
            check_range("the weight under affinity_to", weight, -most, most)?;
        }
        Ok(())
    }

    pub(super) fn check_within(&self) -> Result<(), String> {
        limits::at_most(self.within.len(), limits::WITHIN_LEVELS, "levels under within")?;
        for (at, level) in self.within.iter().enumerate() {
            let attribute = &level.attribute;
            if self.within[..at].iter().any(|outer| outer.attribute.text() == attribute.text()) {
                return Err(format!("within lists {attribute} twice; keep one"));
            }
        }
        if let Some(level) = self.within.first()
            && self.follows_nodes()
        {
            return Err(format!(
                "a workload that runs on every node cannot stay within one {}; \
                 name that one in a constraint",
                level.attribute
            ));
        }
        Ok(())
    }
}
