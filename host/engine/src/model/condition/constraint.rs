//! A hard rule about where a workload may run.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Grouping, Operand, Operator};
use crate::base::limits;
use crate::model::input::NodeInput;
use crate::model::spec::NodeSpec;

/// A hard rule about where a workload may run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub enum Constraint {
    Holds(Condition),
    /// Passes if every constraint of any one alternative does. Holds no `distinct_…` constraint.
    AnyOf(Vec<Vec<Constraint>>),
    /// One replica to a node, unless switched off with `value: false`.
    DistinctHosts(bool),
    /// At most `limit` replicas for each value of the attribute.
    DistinctProperty {
        attribute: Grouping,
        limit: u32,
    },
}

impl Constraint {
    /// How many tests it takes to evaluate.
    pub fn size(&self) -> usize {
        match self {
            Self::AnyOf(alternatives) => alternatives.iter().flatten().map(Self::size).sum(),
            _ => 1,
        }
    }

    /// Whether it rests on what a node is declared to be. Metrics and free room come and go, and
    /// must not make replicas flap.
    pub fn is_lasting(&self) -> bool {
        self.conditions().into_iter().all(Condition::is_lasting)
    }

    /// Whether a node with this name and these labels meets it. A test of anything else fails.
    pub fn holds_for(&self, node: &NodeSpec) -> bool {
        match self {
            Self::Holds(condition) => match condition.input() {
                NodeInput::Text(text) => condition.predicate().passes_text(text.of(node)),
                _ => false,
            },
            Self::AnyOf(alternatives) => {
                alternatives.iter().any(|all| all.iter().all(|inner| inner.holds_for(node)))
            }
            Self::DistinctHosts(_) | Self::DistinctProperty { .. } => false,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::AnyOf(alternatives) => {
                1 + alternatives.iter().flatten().map(Self::depth).max().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// Every condition in it, at any depth.
    pub(crate) fn conditions(&self) -> Vec<&Condition> {
        match self {
            Self::Holds(condition) => vec![condition],
            Self::AnyOf(alternatives) => {
                alternatives.iter().flatten().flat_map(Self::conditions).collect()
            }
            Self::DistinctHosts(_) | Self::DistinctProperty { .. } => Vec::new(),
        }
    }

    fn any_of(alternatives: Vec<Vec<Self>>) -> Result<Self, String> {
        if alternatives.is_empty() || alternatives.iter().any(Vec::is_empty) {
            return Err("any_of needs a list of alternatives, each a list of constraints".into());
        }
        let counts_replicas =
            |inner: &Self| matches!(inner, Self::DistinctHosts(_) | Self::DistinctProperty { .. });
        if alternatives.iter().flatten().any(counts_replicas) {
            return Err("distinct_hosts and distinct_property cannot stand inside any_of".into());
        }
        let constraint = Self::AnyOf(alternatives);
        limits::at_most(constraint.depth(), limits::ANY_OF_DEPTH, "levels of any_of")?;
        Ok(constraint)
    }

    fn single(
        attribute: String,
        operator: Operator,
        value: Option<Operand>,
    ) -> Result<Self, String> {
        let text = value.as_ref().map(Operand::to_string).unwrap_or_default();
        match operator {
            Operator::DistinctHosts => match text.to_lowercase().as_str() {
                "" | "true" => Ok(Self::DistinctHosts(true)),
                "false" => Ok(Self::DistinctHosts(false)),
                _ => Err(format!("distinct_hosts takes true or false, not {text:?}")),
            },
            _ if attribute.is_empty() => Err(format!("the operator {operator} needs an attribute")),
            Operator::DistinctProperty => {
                let limit = if text.is_empty() { Some(1) } else { text.parse().ok() };
                let limit = limit.filter(|&limit| limit > 0).ok_or_else(|| {
                    format!("distinct_property takes the most replicas per value, not {text:?}")
                })?;
                Ok(Self::DistinctProperty { attribute: attribute.try_into()?, limit })
            }
            _ => Condition::new(attribute, operator, value).map(Self::Holds),
        }
    }
}

// A constraint as files write it. A doc comment here would become part of its JSON Schema.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(inline)]
struct Written {
    #[serde(skip_serializing_if = "String::is_empty")]
    attribute: String,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    operator: Option<Operator>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Operand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    any_of: Option<Vec<Vec<Constraint>>>,
}

/// YAML would take a bare `operator: ~` for an absent one, which would silently make it `=`.
fn present<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Operator>, D::Error> {
    Operator::deserialize(deserializer).map(Some)
}

impl TryFrom<Written> for Constraint {
    type Error = String;

    fn try_from(Written { attribute, operator, value, any_of }: Written) -> Result<Self, String> {
        match any_of {
            None => Self::single(attribute, operator.unwrap_or_default(), value),
            Some(_) if !attribute.is_empty() || operator.is_some() || value.is_some() => {
                Err("any_of cannot stand beside attribute, operator or value".into())
            }
            Some(alternatives) => Self::any_of(alternatives),
        }
    }
}

impl From<Constraint> for Written {
    fn from(constraint: Constraint) -> Self {
        let (attribute, operator, value) = match constraint {
            Constraint::AnyOf(alternatives) => {
                return Self { any_of: Some(alternatives), ..Self::default() };
            }
            Constraint::Holds(condition) => condition.written(),
            Constraint::DistinctHosts(on) => (
                String::new(),
                Operator::DistinctHosts,
                (!on).then(|| Operand::One(on.to_string())),
            ),
            Constraint::DistinctProperty { attribute, limit } => (
                attribute.into(),
                Operator::DistinctProperty,
                Some(Operand::One(limit.to_string())),
            ),
        };
        Self { attribute, operator: Some(operator), value, any_of: None }
    }
}

impl FromStr for Constraint {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let (attribute, operator, value) = super::split(line)?;
        Self::single(attribute.to_owned(), operator, value)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Holds(condition) => condition.fmt(f),
            Self::AnyOf(alternatives) => {
                let all = |list: &Vec<Self>| {
                    list.iter().map(Self::to_string).collect::<Vec<_>>().join(" and ")
                };
                write!(f, "({})", alternatives.iter().map(all).collect::<Vec<_>>().join(" or "))
            }
            Self::DistinctHosts(true) => f.write_str("distinct_hosts"),
            Self::DistinctHosts(false) => f.write_str("distinct_hosts false"),
            Self::DistinctProperty { attribute, limit } => {
                write!(f, "{attribute} distinct_property {limit}")
            }
        }
    }
}
