//! The sentence that a formula gives for a node.

use crate::compile::{Compiler, Value};
use crate::evaluate::{Cell, Rows};
use crate::mistake::{Checked, Span, mistake};
use crate::syntax;

/// The host cuts a longer reason, and a sandbox's reply must stay small.
const MAX_BYTES: usize = 900;
const ITEMS_SHOWN: usize = 8;

/// Words, with values between them.
pub struct Reason {
    /// Each value, after the words that come before it.
    parts: Vec<(String, Value)>,
    last_words: String,
    is_template: bool,
}

impl Reason {
    /// `a = 1, b = 2`, for the values that the formula reads.
    pub fn listing(read: Vec<(String, Value)>) -> Self {
        let last_words = if read.is_empty() { "a constant" } else { "" }.to_owned();
        let mut parts = Vec::new();
        for (name, value) in read {
            let comma = if parts.is_empty() { "" } else { ", " };
            parts.push((format!("{comma}{name} = "), value));
        }
        Self { parts, last_words, is_template: false }
    }

    /// The user's own words, with a formula in each pair of braces.
    pub fn from_template(template: &str, compiler: &mut Compiler) -> Checked<Self> {
        syntax::check_size(template)?;
        let mut parts = Vec::new();
        let mut start = 0;
        while let Some(offset) = template[start..].find('{') {
            let inside = start + offset + 1;
            let Some(length) = template[inside..].find('}') else {
                return mistake(Span { start: inside - 1, end: inside }, "this is never closed");
            };
            let value = compiler.shown(&template[inside..inside + length]);
            let value = value.map_err(|mistake| mistake.moved_by(inside))?;
            parts.push((template[start..inside - 1].to_owned(), value));
            start = inside + length + 1;
        }
        Ok(Self { parts, last_words: template[start..].to_owned(), is_template: true })
    }

    pub fn is_template(&self) -> bool {
        self.is_template
    }

    /// The sentence for a batch of one row.
    pub fn of(&self, row: &Rows) -> String {
        let mut sentence = String::new();
        for (words, value) in &self.parts {
            sentence += words;
            sentence += &shown(value, row);
            if sentence.len() > MAX_BYTES {
                break;
            }
        }
        clipped(sentence + &self.last_words)
    }
}

pub fn clipped(mut sentence: String) -> String {
    if sentence.len() > MAX_BYTES {
        sentence.truncate(sentence.floor_char_boundary(MAX_BYTES));
        sentence.push('…');
    }
    sentence
}

fn shown(value: &Value, row: &Rows) -> String {
    match value {
        Value::Number(number) => figure(row.numbers(number).at(0)),
        Value::Condition(condition) => match row.numbers(condition).at(0) {
            1.0 => "true",
            0.0 => "false",
            _ => "unknown",
        }
        .to_owned(),
        Value::Text(text) | Value::Label(text) => match row.texts(text).at(0) {
            Cell::Set(text) => text,
            Cell::NotSet => "not set",
            Cell::Unknown => "unknown",
        }
        .to_owned(),
        Value::NumberList(slot) => list(row.number_list(*slot, 0), |&number| figure(number)),
        Value::TextList(slot) => list(row.text_list(*slot, 0), String::clone),
        Value::Table(_) => "a table".to_owned(),
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    let shown: Vec<String> = items.iter().take(ITEMS_SHOWN).map(show).collect();
    let more = if items.len() > ITEMS_SHOWN { ", …" } else { "" };
    format!("[{}{more}]", shown.join(", "))
}

/// A number with three decimals at most, unless it is so small that those would hide it.
pub fn figure(number: f64) -> String {
    if number.is_nan() {
        return "unknown".to_owned();
    }
    if number != 0.0 && !(0.001..1e15).contains(&number.abs()) {
        return format!("{number:.2e}");
    }
    let text = format!("{:.3}", number + 0.0);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}
