//! A formula whose names and types have been checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::operations::{Binary, OfText, Reduction, TextTest, Unary};

/// The place of an input among a batch's columns.
pub type Slot = usize;

/// An expression that gives a number, or NaN for unknown. A condition is one that gives 1 or 0.
#[derive(Clone)]
pub enum Number {
    Constant(f64),
    Input(Slot),
    Unary(Unary, Box<Number>),
    Binary(Binary, Box<[Number; 2]>),
    /// A condition, the value if it holds, and the value if it does not.
    Choice(Box<[Number; 3]>),
    OfText(OfText, Box<Text>),
    TextTest(TextTest, Box<[Text; 2]>),
    /// A table's entry under a number.
    Entry(Arc<Table>, Box<Number>),
    /// Whether a table has an entry under a number.
    IsKey(Arc<Table>, Box<Number>),
    OfNumberList(Reduction, Slot),
    SizeOfTextList(Slot),
    InNumberList(Box<Number>, Slot),
    InTextList(Box<Text>, Slot),
}

/// An expression that gives text, which may be not set.
#[derive(Clone)]
pub enum Text {
    Constant(String),
    Input(Slot),
    Choice(Box<Number>, Box<[Text; 2]>),
}

impl Number {
    /// An operation on a constant is done at once, as in the next two.
    pub fn unary(operation: Unary, operand: Self) -> Self {
        match operand {
            Self::Constant(value) => Self::Constant(operation.of_one(value)),
            _ => Self::Unary(operation, Box::new(operand)),
        }
    }

    pub fn binary(operation: Binary, left: Self, right: Self) -> Self {
        match (&left, &right) {
            (&Self::Constant(left), &Self::Constant(right)) => {
                Self::Constant(operation.of_two(left, right))
            }
            _ => Self::Binary(operation, Box::new([left, right])),
        }
    }

    pub fn of_text(function: OfText, text: Text) -> Self {
        match text {
            Text::Constant(text) => Self::Constant(function.apply(Some(&text))),
            _ => Self::OfText(function, Box::new(text)),
        }
    }
}

/// Numbers by key: a table of the config, or a map or a list that is written out.
pub struct Table {
    by_text: BTreeMap<String, f64>,
    /// The entries whose keys are numbers, in order of key.
    by_number: Vec<(f64, f64)>,
}

impl Table {
    pub fn new(by_text: BTreeMap<String, f64>) -> Arc<Self> {
        let mut by_number = Vec::new();
        for (key, &value) in &by_text {
            if let Ok(number) = key.parse::<f64>()
                && number.is_finite()
            {
                by_number.push((number + 0.0, value));
            }
        }
        by_number.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        Arc::new(Self { by_text, by_number })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.by_text.keys().map(String::as_str)
    }

    pub fn under_text(&self, key: &str) -> f64 {
        self.by_text.get(key).copied().unwrap_or(f64::NAN)
    }

    pub fn under_number(&self, key: f64) -> f64 {
        // Adding 0 turns −0 into 0.
        match self.by_number.binary_search_by(|(other, _)| other.total_cmp(&(key + 0.0))) {
            Ok(index) => self.by_number[index].1,
            Err(_) => f64::NAN,
        }
    }
}
