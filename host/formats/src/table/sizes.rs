//! Warns of a table whose rows end up with no size, and guesses which columns hold it.

use super::columns::Columns;
use super::headers::{Meaning, Subject, normalised};
use super::sheet::Sheet;
use crate::error::Problem;

/// Each resource, the column to suggest for it, and what its header is likely to contain.
const HINTS: [(&str, &str, &[&str]); 2] =
    [("cpu", "cpu", &["cpu", "core", "proc", "thread"]), ("memory", "memory_gib", &["mem", "ram"])];

fn is_numeric(sheet: &Sheet, column: usize) -> bool {
    let cells = sheet.rows.iter().filter_map(|row| row.cells.get(column));
    let mut filled = cells.filter(|cell| !cell.is_empty()).peekable();
    filled.peek().is_some() && filled.all(|cell| cell.starts_with(|c: char| c.is_ascii_digit()))
}

/// A warning if the rows lack a size, with the `--column` flags that would likely give them one.
pub(super) fn doubt(columns: &Columns, sheet: &Sheet) -> Option<Problem> {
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
            !header.starts_with("label")
                && hints.iter().any(|hint| normalised(header).contains(hint))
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
