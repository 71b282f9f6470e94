//! Tests of a node's attributes, as constraints, affinities and plugins write them.

mod attribute;
mod constraint;
mod nomad;
mod operator;
mod predicate;
mod version;

use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;
use std::sync::Arc;

use foldhash::fast::FixedState;

pub use attribute::Grouping;
pub use constraint::Constraint;
pub use nomad::{NomadOperator, NomadTest, go_float};
pub use operator::{Operand, Operator};
pub(crate) use predicate::Predicate;

use crate::base::wording::clipped;
use crate::model::input::{Figure, NodeInput, NodeNumber};

/// An attribute, an operator and a value, checked and compiled.
#[derive(Clone, Debug)]
pub struct Condition(Arc<Compiled>);

/// The parts of a [`Condition`], which its clones share.
#[derive(Debug)]
struct Compiled {
    attribute: String,
    value: Option<Operand>,
    input: NodeInput,
    predicate: Predicate,
    fingerprint: u64,
}

impl Condition {
    pub fn new(
        attribute: String,
        operator: Operator,
        value: Option<Operand>,
    ) -> Result<Self, String> {
        let input = attribute::resolve(&attribute)?;
        let predicate = Predicate::new(operator, value.as_ref(), &input)?;
        let fingerprint = FixedState::default().hash_one((&attribute, operator, &value));
        Ok(Self(Arc::new(Compiled { attribute, value, input, predicate, fingerprint })))
    }

    /// The attribute, operator and value as they were typed.
    pub fn written(&self) -> (String, Operator, Option<Operand>) {
        (self.0.attribute.clone(), self.0.predicate.operator(), self.0.value.clone())
    }

    /// Equal for equal conditions, and seldom for others.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    pub(crate) fn is_lasting(&self) -> bool {
        matches!(
            self.input(),
            NodeInput::Text(_)
                | NodeInput::Set(_)
                | NodeInput::Number(NodeNumber::Figure(
                    Figure::Physical(_) | Figure::Capacity(_) | Figure::Power(_)
                ))
        )
    }

    pub(crate) fn attribute(&self) -> &str {
        &self.0.attribute
    }

    pub(crate) fn input(&self) -> &NodeInput {
        &self.0.input
    }

    pub(crate) fn predicate(&self) -> &Predicate {
        &self.0.predicate
    }

    /// Equal for two conditions that give the same verdicts on the same column.
    pub(crate) fn test_key(&self) -> (Operator, Option<Operand>) {
        (self.0.predicate.operator(), self.0.value.clone())
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.written() == other.written()
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.0.attribute, self.0.predicate.operator())?;
        if let Some(value) = &self.0.value {
            write!(f, " {}", clipped(&value.to_string(), 200))?;
        }
        Ok(())
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let (attribute, operator, value) = split(line)?;
        Self::new(attribute.to_owned(), operator, value)
    }
}

/// Splits the one-line form, `zone in a,b`, at the first word that is an operator.
fn split(line: &str) -> Result<(&str, Operator, Option<Operand>), String> {
    let mut start = 0;
    for word in line.split(' ') {
        if let Ok(operator) = word.parse::<Operator>()
            && (start > 0 || operator == Operator::DistinctHosts)
        {
            let value = line[start + word.len()..].trim();
            let value = (!value.is_empty()).then(|| Operand::One(value.to_owned()));
            return Ok((line[..start].trim(), operator, value));
        }
        start += word.len() + 1;
    }
    Err(match line.split_whitespace().nth(1).map(str::parse::<Operator>) {
        Some(Err(unknown)) => unknown,
        _ => format!(
            "{:?} has no operator; write it like \"zone = a\", with spaces",
            clipped(line, 80)
        ),
    })
}
