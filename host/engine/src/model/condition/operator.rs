//! Operators, and the values that they compare with.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::NomadOperator;
use crate::base::scalar::{OneOr, one_or, parsed};
use crate::base::wording::unknown;

/// How a condition compares an attribute with its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operator {
    #[default]
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Regexp,
    Glob,
    In,
    NotIn,
    SetContains,
    SetContainsAny,
    IsSet,
    IsNotSet,
    Version,
    DistinctHosts,
    DistinctProperty,
    /// Written with `nomad:` before it.
    Nomad(NomadOperator),
}

/// An operator's first spelling is the one that is written back.
const SPELLINGS: [(&str, Operator); 30] = [
    ("=", Operator::Equal),
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::AtMost),
    (">", Operator::Greater),
    (">=", Operator::AtLeast),
    ("regexp", Operator::Regexp),
    ("~", Operator::Regexp),
    ("glob", Operator::Glob),
    ("in", Operator::In),
    ("not_in", Operator::NotIn),
    ("set_contains", Operator::SetContains),
    ("set_contains_any", Operator::SetContainsAny),
    ("is_set", Operator::IsSet),
    ("is_not_set", Operator::IsNotSet),
    ("version", Operator::Version),
    ("distinct_hosts", Operator::DistinctHosts),
    ("distinct_property", Operator::DistinctProperty),
    ("nomad:=", Operator::Nomad(NomadOperator::Equal)),
    ("nomad:!=", Operator::Nomad(NomadOperator::NotEqual)),
    ("nomad:<", Operator::Nomad(NomadOperator::Less)),
    ("nomad:<=", Operator::Nomad(NomadOperator::AtMost)),
    ("nomad:>", Operator::Nomad(NomadOperator::Greater)),
    ("nomad:>=", Operator::Nomad(NomadOperator::AtLeast)),
    ("nomad:regexp", Operator::Nomad(NomadOperator::Regexp)),
    ("nomad:set_contains", Operator::Nomad(NomadOperator::SetContains)),
    ("nomad:set_contains_any", Operator::Nomad(NomadOperator::SetContainsAny)),
    ("nomad:version", Operator::Nomad(NomadOperator::Version)),
    ("nomad:semver", Operator::Nomad(NomadOperator::Semver)),
];

impl Operator {
    pub(crate) fn spellings() -> [&'static str; SPELLINGS.len()] {
        SPELLINGS.map(|(spelling, _)| spelling)
    }
}

impl FromStr for Operator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match SPELLINGS.iter().find(|(spelling, _)| *spelling == text) {
            Some(&(_, operator)) => Ok(operator),
            // YAML reads a bare > as the start of an empty block of text.
            None if text.trim().is_empty() => Err("the operator is empty; put it in quotes".into()),
            None => Err(unknown("operator", text, &Self::spellings())),
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (spelling, _) =
            SPELLINGS.iter().find(|(_, operator)| operator == self).ok_or(fmt::Error)?;
        f.write_str(spelling)
    }
}

impl Serialize for Operator {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Operator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer)
    }
}

/// The value that a condition compares with: one text, or a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Operand {
    One(String),
    List(Vec<String>),
}

impl Operand {
    /// A list's items; text counts as a list separated by commas.
    pub(super) fn items(&self) -> Vec<&str> {
        match self {
            Self::One(text) => comma_list(text).collect(),
            Self::List(items) => items.iter().map(String::as_str).collect(),
        }
    }
}

pub(super) fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::One(text) => f.write_str(text),
            Self::List(items) => f.write_str(&items.join(",")),
        }
    }
}

impl<'de> Deserialize<'de> for Operand {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match one_or(deserializer)? {
            OneOr::One(text) => Self::One(text),
            OneOr::Many(items) => Self::List(items),
        })
    }
}
