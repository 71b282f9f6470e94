//! What a workload says about where it belongs, besides its constraints.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Selector, Taint, check_range, is_default};
use crate::base::limits;
use crate::model::condition::{Condition, Grouping, Operand, Operator};

/// Points for the nodes that meet a condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenAffinity", into = "WrittenAffinity")]
pub struct Affinity {
    pub condition: Condition,
    pub and: Vec<Condition>,
    pub weight: f64,
}

// An affinity as files write it. A doc comment here would become part of its JSON Schema.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct WrittenAffinity {
    attribute: String,
    #[serde(default)]
    operator: Operator,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<Operand>,
    /// Further conditions, which must all hold too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    and: Vec<WrittenCondition>,
    #[serde(default = "default_weight")]
    weight: f64,
}

// A condition under `and`, as files write it. A doc comment here would become part of its JSON Schema.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct WrittenCondition {
    attribute: String,
    #[serde(default)]
    operator: Operator,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<Operand>,
}

impl Affinity {
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        [&self.condition].into_iter().chain(&self.and)
    }
}

impl fmt::Display for Affinity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.condition.fmt(f)?;
        for condition in &self.and {
            write!(f, " and {condition}")?;
        }
        write!(f, " ({:+})", self.weight)
    }
}

fn default_weight() -> f64 {
    50.0
}

impl TryFrom<WrittenAffinity> for Affinity {
    type Error = String;

    fn try_from(written: WrittenAffinity) -> Result<Self, String> {
        let WrittenAffinity { attribute, operator, value, and, weight } = written;
        let and =
            and.into_iter().map(|more| Condition::new(more.attribute, more.operator, more.value));
        check_range("the weight", weight, -limits::AFFINITY_WEIGHT, limits::AFFINITY_WEIGHT)?;
        Ok(Self {
            condition: Condition::new(attribute, operator, value)?,
            and: and.collect::<Result<_, _>>()?,
            weight,
        })
    }
}

impl From<Affinity> for WrittenAffinity {
    fn from(Affinity { condition, and, weight }: Affinity) -> Self {
        let (attribute, operator, value) = condition.written();
        let and = and
            .iter()
            .map(Condition::written)
            .map(|(attribute, operator, value)| WrittenCondition { attribute, operator, value });
        Self { attribute, operator, value, and: and.collect(), weight }
    }
}

/// Lets a workload run on nodes with the taints that it matches, as in Kubernetes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Toleration {
    /// Empty, with `Exists`, for every key.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(skip_serializing_if = "is_default")]
    pub operator: TolerationOperator,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Every effect if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
}

/// How a toleration compares its value with a taint's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
    /// The taint's value is a whole number greater than the toleration's.
    Gt,
    /// The same, but less.
    Lt,
}

/// As Kubernetes reads one, with no plus sign and no leading zero.
fn whole_number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

impl Toleration {
    /// Whether it lets a replica run on a node that has `taint`.
    pub fn covers(&self, taint: &Taint) -> bool {
        let numbers = || whole_number(&taint.value).zip(whole_number(&self.value));
        let value_matches = match self.operator {
            TolerationOperator::Equal => self.value == taint.value,
            TolerationOperator::Exists => true,
            TolerationOperator::Gt => numbers().is_some_and(|(taint, own)| taint > own),
            TolerationOperator::Lt => numbers().is_some_and(|(taint, own)| taint < own),
        };
        (self.key.is_empty() || self.key == taint.key)
            && value_matches
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.operator {
            TolerationOperator::Gt | TolerationOperator::Lt
                if whole_number(&self.value).is_none() =>
            {
                Err("a toleration with operator: Gt or Lt takes a whole number".into())
            }
            operator if operator != TolerationOperator::Exists && self.key.is_empty() => {
                Err("a toleration without a key needs operator: Exists".into())
            }
            TolerationOperator::Exists if !self.value.is_empty() => {
                Err("a toleration with operator: Exists takes no value".into())
            }
            _ => Ok(()),
        }
    }
}

/// Replicas apart, or in given shares, across the values of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spread {
    pub attribute: Grouping,
    /// Percent per value. Values that are not listed share the rest evenly.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub targets: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_skew: Option<u32>,
    /// With fewer groups than this, `max_skew` takes the emptiest to have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_groups: Option<u32>,
    /// The workloads whose replicas count; the workload's own class if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Whether `max_skew` leaves out the nodes that a taint or their status closes to the workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Honoured,
    /// The same, for the nodes that its constraints rule out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Honoured,
}

/// Whether a `spread` rule takes something into account when it lists the groups of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Honoured {
    #[default]
    Honor,
    Ignore,
}

impl Spread {
    pub fn across(attribute: Grouping) -> Self {
        Self {
            attribute,
            targets: BTreeMap::new(),
            max_skew: None,
            min_groups: None,
            selector: None,
            taints: Honoured::default(),
            constraints: Honoured::default(),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        for (value, &percent) in &self.targets {
            check_range(&format!("the spread target of {value:?}"), percent, 0.0, 100.0)?;
        }
        let sum: f64 = self.targets.values().sum();
        // The margin lets thirds be written as 33.33, 33.33 and 33.34.
        if sum > 100.0 + 1e-6 {
            return Err(format!("the spread targets add up to {sum}%, which is over 100%"));
        }
        if self.max_skew == Some(0) {
            return Err("max_skew must be 1 or more".into());
        }
        Ok(())
    }
}

/// Never beside the selected workloads' replicas, in either direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AntiAffinity {
    /// The workload's own class if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// The node itself if left out.
    pub attribute: Grouping,
}
