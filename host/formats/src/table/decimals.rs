//! Columns of labels that hold numbers with a decimal comma, such as prices.
//!
//! A label is text, and `190,50` could also be a list, so a column is judged as a whole.

use std::borrow::Cow;

use super::sheet::Sheet;
use crate::error::Problem;

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The sign and digits before the comma of a number such as `-1.234,50`, and the digits after it.
fn split(text: &str) -> Option<(String, &str)> {
    const GROUP_MARKS: [char; 4] = ['.', ' ', '\u{a0}', '\u{202f}'];
    let (whole, fraction) = text.split_once(',')?;
    let mut groups = whole.strip_prefix(['-', '+']).unwrap_or(whole).split(GROUP_MARKS);
    let is_number = groups.next().is_some_and(is_digits)
        && groups.all(|group| group.len() == 3 && is_digits(group))
        && is_digits(fraction);
    if is_number { Some((whole.replace(GROUP_MARKS, ""), fraction)) } else { None }
}

/// Whether a cell such as `1,024` or `1.024` could be a number with its thousands grouped by
/// `mark`.
fn may_group(text: &str, mark: char) -> bool {
    text.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(head, tail)| {
        is_digits(head) && head.len() <= 3 && head != "0" && is_digits(tail) && tail.len() == 3
    })
}

/// A cell of a column that [`has_decimal_commas`], with a point for its comma.
pub(super) fn with_point(text: &str) -> Cow<'_, str> {
    match split(text) {
        Some((whole, fraction)) => format!("{whole}.{fraction}").into(),
        None => text.into(),
    }
}

/// Whether the commas in a column of labels are decimal marks. Warns where they may or may not be.
pub(super) fn has_decimal_commas(
    sheet: &Sheet,
    column: usize,
    warnings: &mut Vec<Problem>,
) -> bool {
    let cells = || sheet.rows.iter().filter_map(|row| Some((row.line, row.cells.get(column)?)));
    let with_comma = || cells().filter(|(_, text)| text.contains(','));
    let Some(first) = with_comma().next() else { return false };
    if with_comma().any(|(_, text)| split(text).is_none()) {
        return false;
    }
    let mut warn = |(line, text): (u32, &str), reading: &str| {
        let header = &sheet.header.cells[column];
        let cause = format!(
            "{text:?} in column {header:?} is read as {reading}; write a number without \
             separators, with . for decimals"
        );
        warnings.push(Problem::at(line, cause));
    };
    if !sheet.by_semicolons || with_comma().all(|(_, text)| may_group(text, ',')) {
        warn(first, "text, since its comma may not be a decimal mark");
        return false;
    }
    if let Some(cell) = cells().find(|(_, text)| may_group(text, '.')) {
        warn(cell, "a decimal, though its point may group thousands");
    }
    true
}
