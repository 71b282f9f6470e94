//! Warns of an inventory that was read, but most likely not as it was meant.

use super::columns::Columns;
use super::headers::{Meaning, Subject, normalised};
use super::sheet::Sheet;
use super::statuses;
use crate::error::Problem;

/// Each resource, the column to suggest for it, and what its header is likely to contain.
const HINTS: [(&str, &str, &[&str]); 2] =
    [("cpu", "cpu", &["cpu", "core", "proc", "thread"]), ("memory", "memory_gib", &["mem", "ram"])];

/// What a header says if its column has the use of a resource, or its speed, and not its size.
const NOT_SIZES: [&str; 6] = ["usage", "used", "free", "hz", "load", "per_"];

pub(super) fn about(columns: &Columns, sheet: &Sheet) -> Vec<Problem> {
    let mut doubts = Vec::from_iter(missing_sizes(columns, sheet));
    for (index, meaning) in columns.meanings.iter().enumerate() {
        match meaning {
            Meaning::Field("name") => doubts.extend(subtotal(sheet, index)),
            Meaning::Keyed { field: "capacity" | "requests", .. } => {
                doubts.extend(use_as_size(sheet, index));
            }
            Meaning::Keyed { field: "labels", .. } if columns.subject == Subject::Nodes => {
                doubts.extend(status_as_label(sheet, index));
            }
            _ => {}
        }
    }
    doubts
}

/// A name such as `Subtotal` or `Rack 1 Total`.
fn subtotal(sheet: &Sheet, column: usize) -> Option<Problem> {
    let is_total =
        |word: &str| ["total", "subtotal"].iter().any(|total| word.eq_ignore_ascii_case(total));
    let row = sheet.rows.iter().find(|row| row.cells[column].split_whitespace().any(is_total))?;
    let name = &row.cells[column];
    Some(Problem::at(
        row.line,
        format!(
            "{name:?} looks like a row of totals, and is read like any other; remove it if it is one"
        ),
    ))
}

/// Proxmox has what is in use under `cpu`, and the size under `maxcpu`.
fn use_as_size(sheet: &Sheet, column: usize) -> Option<Problem> {
    let header = &sheet.header.cells[column];
    let is_its_most =
        |other: &&str| normalised(other).replace('_', "") == format!("max{}", normalised(header));
    let most = sheet.header.cells.iter().find(is_its_most)?;
    let cause = format!(
        "column {header:?} is read as a size; if it is what is in use, add --column '{most}={header}'"
    );
    Some(Problem::at(sheet.header.line, cause))
}

/// A label that says of some node that it is down, or in maintenance.
fn status_as_label(sheet: &Sheet, column: usize) -> Option<Problem> {
    let header = &sheet.header.cells[column];
    let word = normalised(header);
    if word.starts_with("label") {
        return None;
    }
    for row in &sheet.rows {
        let cell = &row.cells[column];
        let meant = if word.contains("maintenance") && statuses::is_yes(cell) == Some(true) {
            "status.draining"
        } else if (word.ends_with("state") || word.ends_with("status")) && statuses::is_closed(cell)
        {
            "status"
        } else {
            continue;
        };
        return Some(Problem::at(
            row.line,
            format!(
                "column {header:?} says {cell:?}, but is read as a label; to keep replicas off this \
             node, add --column '{header}={meant}'"
            ),
        ));
    }
    None
}

fn is_numeric(sheet: &Sheet, column: usize) -> bool {
    let cells = sheet.rows.iter().filter_map(|row| row.cells.get(column));
    let mut filled = cells.filter(|cell| !cell.is_empty()).peekable();
    filled.peek().is_some() && filled.all(|cell| cell.starts_with(|c: char| c.is_ascii_digit()))
}

/// A warning if the rows lack a size, with the `--column` flags that would likely give them one.
fn missing_sizes(columns: &Columns, sheet: &Sheet) -> Option<Problem> {
    let (rows, size) = match columns.subject {
        Subject::Nodes => ("nodes", "capacity"),
        Subject::Running => ("workloads", "size"),
        Subject::Workloads | Subject::Allocations => return None,
    };
    let mut sized = Vec::new();
    let mut numeric_labels = Vec::new();
    for (index, (meaning, header)) in columns.meanings.iter().zip(&sheet.header.cells).enumerate() {
        match meaning {
            Meaning::Keyed { field: "capacity" | "devices" | "requests", key, .. } => {
                sized.push(key.as_str());
            }
            Meaning::Keyed { field: "labels", .. } | Meaning::DecimalLabel(_)
                if is_numeric(sheet, index) =>
            {
                numeric_labels.push(header);
            }
            _ => {}
        }
    }

    let mut lacking = Vec::new();
    let mut flags = Vec::new();
    for (resource, column, hints) in HINTS {
        let is_likely = |header: &&&str| {
            let word = normalised(header);
            !word.starts_with("label")
                && hints.iter().any(|hint| word.contains(hint))
                && !NOT_SIZES.iter().any(|other| word.contains(other))
        };
        if !sized.contains(&resource)
            && let Some(header) = numeric_labels.iter().find(is_likely)
        {
            let is_in_megabytes = resource == "memory"
                && ["mb", "mib"].iter().any(|unit| normalised(header).ends_with(unit));
            let column = if is_in_megabytes { "memory_mib" } else { column };
            lacking.push(resource);
            flags.push(format!("--column '{header}={column}'"));
        }
    }
    let cause = if !flags.is_empty() {
        let lacking = if sized.is_empty() { size.to_owned() } else { lacking.join(" or ") };
        format!("these {rows} have no {lacking}; it is likely that you need {}", flags.join(" "))
    } else if sized.is_empty() && !sheet.rows.is_empty() {
        let mut cause = format!(
            "these {rows} have no {size}, since no column is called cpu, memory, disk or gpu; \
             --column 'HEADER=cpu' names one"
        );
        if !numeric_labels.is_empty() {
            cause += &format!(". These hold numbers: {}", numeric_labels.join(", "));
        }
        cause
    } else {
        return None;
    };
    Some(Problem::at(sheet.header.line, cause))
}
