//! Answers as text for people.

mod advice;
mod balance;
mod capacity;
mod decisions;
mod outcomes;
mod plan;
mod queues;
mod simulation;
mod summary;
mod table;
mod tuning;
mod waiting;
mod why;

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use billet_engine::answer::{FaultReport, Score};
use billet_engine::wording::counted;

pub use advice::{advice, advice_page};
pub use balance::overview;
pub use capacity::capacity;
pub use decisions::{decisions, disagreement, placed};
pub use outcomes::outcomes;
pub use plan::plan;
pub use queues::{QueueRow, queues};
pub use simulation::simulation;
pub use summary::summary;
pub use table::list;
pub use tuning::tuning;
pub use waiting::{precedence, wait};
pub use why::why;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Makes users' and plugins' text safe for a terminal. Whatever could move the cursor, start a line
/// or reverse the direction of writing is spelled out.
pub fn plain(text: &str) -> Cow<'_, str> {
    let needs_escape = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(needs_escape) {
        return text.into();
    }
    text.chars()
        .map(|c| if needs_escape(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn fault(fault: &FaultReport) -> String {
    let times = if fault.count > 1 {
        format!(" ({})", counted(fault.count, "time"))
    } else {
        String::new()
    };
    format!("scorer {:?} faulted: {}{times}", fault.scorer, fault.error)
}

/// Two values of one measure, with the same decimals: none for counts, and else about four digits.
fn side_by_side(values: [Option<f64>; 2]) -> [String; 2] {
    let largest = values.iter().flatten().fold(0.0, |largest, value| value.abs().max(largest));
    let digits = match largest {
        _ if values.iter().flatten().all(|value| value.fract() == 0.0) => 0,
        1000.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 4,
    };
    values.map(|value| value.map_or("-".to_owned(), |value| fixed(value, digits)))
}

/// The fewest decimals, from one to six, that keep different numbers from looking equal.
fn decimals(numbers: impl Iterator<Item = f64>) -> usize {
    let mut numbers: Vec<f64> = numbers.collect();
    numbers.sort_by(f64::total_cmp);
    let apart = |digits: &usize| {
        numbers.windows(2).all(|pair| {
            pair[1] - pair[0] < 1e-6 || fixed(pair[0], *digits) != fixed(pair[1], *digits)
        })
    };
    (1..6).find(apart).unwrap_or(6)
}

/// A number with this many decimals. One that rounds to zero has no minus sign.
fn fixed(number: f64, digits: usize) -> String {
    let text = format!("{number:.digits$}");
    match text.strip_prefix('-') {
        Some(rest) if rest.bytes().all(|c| c == b'0' || c == b'.') => rest.to_owned(),
        _ => text,
    }
}

/// A scorer's points. A question mark says that they stand in for an unknown score.
fn points(score: &Score, digits: usize) -> String {
    format!("{}{}", if score.score.is_none() { "?" } else { "" }, fixed(score.points, digits))
}

/// A scorer's name, with its weight unless that is 1.
fn weighted(score: &Score) -> String {
    if score.weight == 1.0 {
        score.scorer.clone()
    } else {
        format!("{}×{}", score.scorer, score.weight)
    }
}

fn reason(score: &Score) -> String {
    match score.counted_as {
        Some(counted) => format!("{}; unknown counts as {counted}", score.reason),
        None => score.reason.clone(),
    }
}
