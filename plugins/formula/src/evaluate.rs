//! Evaluates an expression for many rows at once, one operation at a time.

use std::borrow::Cow;
use std::ops::Range;

use billet_sdk::Column;

use crate::expression::{Number, Slot, Text};
use crate::operations::truth;

/// Some rows of a batch.
pub struct Rows<'a> {
    columns: &'a [Column<'a>],
    range: Range<usize>,
}

/// A number for each row. An input is borrowed, and a partial result is overwritten by the next.
pub enum Numbers<'a> {
    Same(f64),
    Each(Cow<'a, [f64]>),
}

/// Text in one row.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Set(&'a str),
    NotSet,
    /// It was chosen by a condition that is unknown.
    Unknown,
}

/// Text for each row.
pub enum Texts<'a> {
    Same(Cell<'a>),
    /// Row i holds `values[codes[i]]`, and is not set if there is no such value.
    Coded {
        values: &'a [String],
        codes: &'a [u32],
    },
    Each(Vec<Cell<'a>>),
}

impl<'a> Numbers<'a> {
    pub fn at(&self, row: usize) -> f64 {
        match self {
            Self::Same(value) => *value,
            Self::Each(values) => values[row],
        }
    }

    pub fn each(self, rows: usize) -> Cow<'a, [f64]> {
        match self {
            Self::Same(value) => vec![value; rows].into(),
            Self::Each(values) => values,
        }
    }

    #[inline]
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Same(value) => Self::Same(function(value)),
            Self::Each(Cow::Borrowed(values)) => values.iter().map(|&x| function(x)).collect(),
            Self::Each(Cow::Owned(mut values)) => {
                for value in &mut values {
                    *value = function(*value);
                }
                Self::Each(values.into())
            }
        }
    }

    #[inline]
    pub fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        match (self, other) {
            (Self::Same(left), right) => right.map(|right| function(left, right)),
            (left, Self::Same(right)) => left.map(|left| function(left, right)),
            (Self::Each(Cow::Owned(mut lefts)), Self::Each(rights)) => {
                for (left, &right) in lefts.iter_mut().zip(rights.iter()) {
                    *left = function(*left, right);
                }
                Self::Each(lefts.into())
            }
            (Self::Each(lefts), Self::Each(rights)) => {
                let pairs = lefts.iter().zip(rights.iter());
                pairs.map(|(&left, &right)| function(left, right)).collect()
            }
        }
    }

    /// The value of a condition, if it is true in every row or false in every row.
    fn unanimous(&self) -> Option<bool> {
        let first = self.at(0);
        let mut dissent = 0_u64;
        if let Self::Each(values) = self {
            // Counting has no early exit, so it compiles to SIMD.
            for &value in values.iter() {
                dissent += u64::from(value != first);
            }
        }
        if dissent == 0 && !first.is_nan() { Some(first == 1.0) } else { None }
    }
}

impl FromIterator<f64> for Numbers<'_> {
    #[inline]
    fn from_iter<Values: IntoIterator<Item = f64>>(values: Values) -> Self {
        Self::Each(Cow::Owned(values.into_iter().collect()))
    }
}

impl<'a> Cell<'a> {
    fn new(text: Option<&'a str>) -> Self {
        text.map_or(Self::NotSet, Self::Set)
    }

    /// Passes it to a function of text that may be not set. Unknown text gives an unknown number.
    fn give_to(self, function: impl FnOnce(Option<&'a str>) -> f64) -> f64 {
        match self {
            Self::Set(text) => function(Some(text)),
            Self::NotSet => function(None),
            Self::Unknown => f64::NAN,
        }
    }
}

impl<'a> Texts<'a> {
    pub fn at(&self, row: usize) -> Cell<'a> {
        match self {
            Self::Same(cell) => *cell,
            Self::Coded { values, codes } => {
                Cell::new(values.get(codes[row] as usize).map(String::as_str))
            }
            Self::Each(cells) => cells[row],
        }
    }

    /// A label has far fewer values than rows, and `function` is then called once for each value.
    fn map(&self, rows: usize, function: &dyn Fn(Option<&str>) -> f64) -> Numbers<'static> {
        match *self {
            Self::Same(cell) => Numbers::Same(cell.give_to(function)),
            Self::Coded { values, codes } if values.len() < rows => {
                let results: Vec<f64> = values.iter().map(|value| function(Some(value))).collect();
                let not_set = function(None);
                codes.iter().map(|&code| *results.get(code as usize).unwrap_or(&not_set)).collect()
            }
            _ => (0..rows).map(|row| self.at(row).give_to(function)).collect(),
        }
    }
}

impl<'a> Rows<'a> {
    /// `range` must not be empty.
    pub fn new(columns: &'a [Column<'a>], range: Range<usize>) -> Self {
        Self { columns, range }
    }

    pub fn count(&self) -> usize {
        self.range.len()
    }

    pub fn numbers(&self, expression: &Number) -> Numbers<'a> {
        match expression {
            Number::Constant(value) => Numbers::Same(*value),
            Number::Input(slot) => match self.columns[*slot] {
                Column::Numbers(values) => Numbers::Each(values[self.range.clone()].into()),
                Column::Number(value) => Numbers::Same(value),
                _ => unreachable!("the SDK has checked the column's shape"),
            },
            Number::Unary(operation, operand) => operation.apply(self.numbers(operand)),
            Number::Binary(operation, operands) => {
                let [left, right] = &**operands;
                operation.apply(self.numbers(left), self.numbers(right))
            }
            Number::Choice(parts) => self.choice(parts),
            Number::OfText(function, text) => {
                self.texts(text).map(self.count(), &|text| function.apply(text))
            }
            Number::TextTest(test, operands) => {
                self.pairs(operands, &|left, right| test.apply(left, right))
            }
            Number::Entry(table, key) => self.numbers(key).map(|key| table.under_number(key)),
            Number::IsKey(table, key) => self.numbers(key).map(|key| {
                if key.is_nan() { key } else { truth(!table.under_number(key).is_nan()) }
            }),
            Number::OfNumberList(reduction, slot) => {
                self.by_row(&|row| reduction.apply(self.number_list(*slot, row)))
            }
            Number::SizeOfTextList(slot) => {
                self.by_row(&|row| self.text_list(*slot, row).len() as f64)
            }
            Number::InNumberList(number, slot) => {
                let numbers = self.numbers(number);
                self.by_row(&|row| match numbers.at(row) {
                    number if number.is_nan() => number,
                    number => truth(self.number_list(*slot, row).contains(&number)),
                })
            }
            Number::InTextList(text, slot) => {
                let texts = self.texts(text);
                self.by_row(&|row| {
                    let mut items = self.text_list(*slot, row).iter();
                    texts.at(row).give_to(|text| truth(items.any(|item| Some(&**item) == text)))
                })
            }
        }
    }

    fn by_row(&self, function: &dyn Fn(usize) -> f64) -> Numbers<'a> {
        (0..self.count()).map(function).collect()
    }

    fn choice(&self, [condition, then, otherwise]: &[Number; 3]) -> Numbers<'a> {
        let conditions = self.numbers(condition);
        if let Some(holds) = conditions.unanimous() {
            return self.numbers(if holds { then } else { otherwise });
        }
        let mut chosen = conditions.each(self.count()).into_owned();
        let thens = self.numbers(then).each(self.count());
        let otherwises = self.numbers(otherwise).each(self.count());
        let branches = thens.iter().zip(otherwises.iter());
        for (condition, (&then, &otherwise)) in chosen.iter_mut().zip(branches) {
            let unless = if *condition == 0.0 { otherwise } else { f64::NAN };
            *condition = if *condition == 1.0 { then } else { unless };
        }
        Numbers::Each(chosen.into())
    }

    /// A function of two texts.
    fn pairs(
        &self,
        [left, right]: &[Text; 2],
        function: &dyn Fn(Option<&str>, Option<&str>) -> f64,
    ) -> Numbers<'a> {
        let rows = self.count();
        match (self.texts(left), self.texts(right)) {
            (lefts, Texts::Same(right)) => {
                lefts.map(rows, &|left| right.give_to(|right| function(left, right)))
            }
            (Texts::Same(left), rights) => {
                rights.map(rows, &|right| left.give_to(|left| function(left, right)))
            }
            (lefts, rights) => self.by_row(&|row| {
                lefts.at(row).give_to(|left| rights.at(row).give_to(|right| function(left, right)))
            }),
        }
    }

    pub fn texts<'e>(&self, expression: &'e Text) -> Texts<'e>
    where
        'a: 'e,
    {
        match expression {
            Text::Constant(text) => Texts::Same(Cell::Set(text)),
            Text::Input(slot) => match self.columns[*slot] {
                Column::Texts { values, codes } => {
                    Texts::Coded { values, codes: &codes[self.range.clone()] }
                }
                Column::Text(text) => Texts::Same(Cell::new(text)),
                _ => unreachable!("the SDK has checked the column's shape"),
            },
            Text::Choice(condition, branches) => {
                let conditions = self.numbers(condition);
                let [thens, otherwises] = [self.texts(&branches[0]), self.texts(&branches[1])];
                let chosen = |row| match conditions.at(row) {
                    1.0 => thens.at(row),
                    0.0 => otherwises.at(row),
                    _ => Cell::Unknown,
                };
                Texts::Each((0..self.count()).map(chosen).collect())
            }
        }
    }

    pub fn number_list(&self, slot: Slot, row: usize) -> &'a [f64] {
        match self.columns[slot] {
            Column::NumberLists { values, offsets } => self.list(values, offsets, row),
            Column::NumberList(values) => values,
            _ => unreachable!("the SDK has checked the column's shape"),
        }
    }

    pub fn text_list(&self, slot: Slot, row: usize) -> &'a [String] {
        match self.columns[slot] {
            Column::TextLists { values, offsets } => self.list(values, offsets, row),
            Column::TextList(values) => values,
            _ => unreachable!("the SDK has checked the column's shape"),
        }
    }

    fn list<T>(&self, values: &'a [T], offsets: &[u32], row: usize) -> &'a [T] {
        let row = self.range.start + row;
        &values[offsets[row] as usize..offsets[row + 1] as usize]
    }
}
