//! What each operator and function gives. NaN is unknown, and a condition is 1, 0 or NaN.
//!
//! Each common operation has a loop of its own with no branch in it, which compiles to SIMD.

use std::sync::Arc;

use crate::evaluate::Numbers;
use crate::expression::Table;
use crate::units;

#[derive(Clone, Copy)]
pub enum Unary {
    Negate,
    Not,
    IsKnown,
    /// A function that is too slow or too rare to need its own loop.
    Other(fn(f64) -> f64),
}

#[derive(Clone, Copy)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Min,
    Max,
    Less,
    AtMost,
    Equal,
    And,
    Or,
    /// The left, or the right where the left is unknown.
    OrValue,
}

/// A function from text to a number.
#[derive(Clone)]
pub enum OfText {
    IsSet,
    Size,
    Quantity,
    Duration,
    Entry(Arc<Table>),
    IsKey(Arc<Table>),
}

#[derive(Clone, Copy)]
pub enum TextTest {
    Equal,
    Less,
    AtMost,
    StartsWith,
    EndsWith,
    Contains,
}

/// A function from a list of numbers to one.
#[derive(Clone, Copy)]
pub enum Reduction {
    Size,
    Sum,
    Min,
    Max,
}

#[inline]
pub fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

/// A comparison is false both ways only if it has an unknown side.
#[inline]
fn compared(holds: bool, opposite_holds: bool) -> f64 {
    let otherwise = if opposite_holds { 0.0 } else { f64::NAN };
    if holds { 1.0 } else { otherwise }
}

/// Unlike `f64::min`, it is unknown if either is.
#[inline]
fn min(a: f64, b: f64) -> f64 {
    if a.is_nan() | (a < b) { a } else { b }
}

#[inline]
fn max(a: f64, b: f64) -> f64 {
    if a.is_nan() | (a > b) { a } else { b }
}

/// Unlike `powf`, it does not take any number to the power 0 to be 1.
fn power(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { a.powf(b) }
}

impl Unary {
    pub fn apply(self, operand: Numbers<'_>) -> Numbers<'_> {
        match self {
            Self::Negate => operand.map(|value| -value),
            Self::Not => operand.map(|value| 1.0 - value),
            Self::IsKnown => operand.map(|value| truth(!value.is_nan())),
            Self::Other(function) => operand.map(function),
        }
    }

    pub fn of_one(self, operand: f64) -> f64 {
        self.apply(Numbers::Same(operand)).at(0)
    }
}

impl Binary {
    pub fn apply<'a>(self, left: Numbers<'a>, right: Numbers<'a>) -> Numbers<'a> {
        match self {
            Self::Add => left.zip(right, |a, b| a + b),
            Self::Subtract => left.zip(right, |a, b| a - b),
            Self::Multiply => left.zip(right, |a, b| a * b),
            Self::Divide => left.zip(right, |a, b| a / b),
            Self::Remainder => left.zip(right, |a, b| a % b),
            Self::Power => left.zip(right, power),
            Self::Min => left.zip(right, min),
            Self::Max => left.zip(right, max),
            Self::Less => left.zip(right, |a, b| compared(a < b, a >= b)),
            Self::AtMost => left.zip(right, |a, b| compared(a <= b, a > b)),
            Self::Equal => left.zip(right, |a, b| compared(a == b, !(a.is_nan() | b.is_nan()))),
            // As in CEL, one side can settle these two though the other is unknown.
            Self::And => left.zip(right, |a, b| if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b }),
            Self::Or => left.zip(right, |a, b| if (a == 1.0) | (b == 1.0) { 1.0 } else { a + b }),
            Self::OrValue => left.zip(right, |a, b| if a.is_nan() { b } else { a }),
        }
    }

    pub fn of_two(self, left: f64, right: f64) -> f64 {
        self.apply(Numbers::Same(left), Numbers::Same(right)).at(0)
    }
}

impl OfText {
    /// `None` is text that is not set.
    pub fn apply(&self, text: Option<&str>) -> f64 {
        match (self, text) {
            (Self::IsSet, _) => truth(text.is_some()),
            (Self::IsKey(_), None) => 0.0,
            (_, None) => f64::NAN,
            (Self::Size, Some(text)) => text.chars().count() as f64,
            (Self::Quantity, Some(text)) => units::quantity(text).unwrap_or(f64::NAN),
            (Self::Duration, Some(text)) => units::seconds(text).unwrap_or(f64::NAN),
            (Self::Entry(table), Some(key)) => table.under_text(key),
            (Self::IsKey(table), Some(key)) => truth(!table.under_text(key).is_nan()),
        }
    }
}

impl TextTest {
    /// Text that is not set passes no test.
    pub fn apply(self, left: Option<&str>, right: Option<&str>) -> f64 {
        let (Some(left), Some(right)) = (left, right) else { return 0.0 };
        truth(match self {
            Self::Equal => left == right,
            Self::Less => left < right,
            Self::AtMost => left <= right,
            Self::StartsWith => left.starts_with(right),
            Self::EndsWith => left.ends_with(right),
            Self::Contains => left.contains(right),
        })
    }
}

impl Reduction {
    /// The least and the greatest of no numbers are unknown.
    pub fn apply(self, list: &[f64]) -> f64 {
        let numbers = list.iter().copied();
        match self {
            Self::Size => list.len() as f64,
            Self::Sum => numbers.fold(0.0, |sum, number| sum + number),
            Self::Min => numbers.reduce(min).unwrap_or(f64::NAN),
            Self::Max => numbers.reduce(max).unwrap_or(f64::NAN),
        }
    }
}
