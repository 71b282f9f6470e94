//! Finds the table in a file that a spreadsheet or a person saved.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::headers::{NAME_HEADERS, VM_HEADERS, normalised};
use super::renames::{Rename, renamed};
use crate::error::Problem;

/// Titles and notes may fill this many rows above the header.
const PREAMBLE_ROWS: usize = 20;

/// A table's header and rows, without the titles and comments around them.
pub(crate) struct Sheet {
    pub header: Row,
    pub rows: Vec<Row>,
    /// Where commas do not separate cells, they are likely to be the decimal mark.
    pub by_semicolons: bool,
    /// The header's cells before any was renamed.
    pub written_header: StringRecord,
    /// The line of a last row of totals, which is not among `rows`.
    pub totals_line: Option<u32>,
}

/// One row's cells, and its line in the file.
pub(crate) struct Row {
    pub line: u32,
    pub cells: StringRecord,
}

pub(crate) fn no_header() -> Problem {
    Problem::at(
        1,
        "found no header row; one column must be called node, workload, vm or name, or be named so by --column 'HEADER=node'",
    )
}

/// Whether a cell is what a spreadsheet puts at the start of a row of sums.
pub(super) fn says_total(cell: &str) -> bool {
    ["total", "totals", "sum", "grand_total"].contains(&normalised(cell).as_str())
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let mut counted = 0;
    let mut line = 1;
    // Text that is already UTF-8, read flexibly, gives the reader nothing to fail on.
    let records = builder.from_reader(text.as_bytes()).into_records().flatten();
    let rows = records.map(move |cells| {
        // A record's position is before the blank lines that precede it, and so is its line number.
        let after_last = cells.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[after_last..].trim_start_matches(['\r', '\n']).len();
        let passed = &text[counted..start];
        line += passed.matches('\n').count().max(passed.matches('\r').count()) as u32;
        counted = start;
        Row { line, cells }
    });
    rows.filter(|row| !row.cells.iter().all(str::is_empty))
}

impl Row {
    /// Whether it has a word such as `Total`, and then nothing but numbers.
    fn is_totals(&self) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.next().is_some_and(says_total)
            && filled.all(|cell| cell.starts_with(|c: char| c.is_ascii_digit()))
    }
}

impl Sheet {
    /// `None` if no row near the top names a column of names.
    pub fn find(text: &str, renames: &[Rename]) -> Option<Result<Self, Problem>> {
        Self::search(text, &[&NAME_HEADERS[..], &VM_HEADERS].concat(), renames)
    }

    /// The header is a row that has one of `headers`.
    pub fn find_by(text: &str, headers: &[&str]) -> Option<Result<Self, Problem>> {
        Self::search(text, headers, &[])
    }

    fn search(text: &str, headers: &[&str], renames: &[Rename]) -> Option<Result<Self, Problem>> {
        let is_header = |row: &Row| {
            let cells = renamed(&row.cells, renames);
            cells.iter().any(|cell| headers.contains(&normalised(cell).as_str()))
        };
        let candidates = [b',', b';', b'\t'].into_iter().flat_map(|delimiter| {
            let top = rows(text, delimiter).take(PREAMBLE_ROWS).enumerate();
            top.filter(|(_, row)| is_header(row)).map(move |(index, row)| (delimiter, index, row))
        });
        // A title may say "Node" too, but the header has more cells.
        let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
        let (delimiter, index, header) =
            candidates.min_by_key(|(_, _, row)| std::cmp::Reverse(filled(row)))?;
        let body = rows(text, delimiter).skip(index + 1);
        let mut body: Vec<Row> = body
            .filter(|row| row.cells != header.cells && !row.cells[0].starts_with('#'))
            .collect();
        let totals = body.pop_if(|row| row.is_totals());
        let sheet = Self {
            header: Row { line: header.line, cells: renamed(&header.cells, renames) },
            rows: body,
            by_semicolons: delimiter == b';',
            written_header: header.cells,
            totals_line: totals.map(|row| row.line),
        };
        Some(sheet.checked(text))
    }

    fn checked(self, text: &str) -> Result<Self, Problem> {
        // The reader lets an open quote swallow every later row into one cell.
        let spans_lines = |row: &&Row| row.cells.iter().any(|cell| cell.contains(['\r', '\n']));
        if let Some(row) = self.rows.last().filter(spans_lines)
            && text.matches('"').count() % 2 == 1
        {
            return Err(Problem::at(row.line, "a quote is never closed"));
        }
        let used = |row: &Row| {
            row.cells.iter().collect::<Vec<_>>().iter().rposition(|cell| !cell.is_empty())
        };
        let width = used(&self.header).map_or(0, |last| last + 1);
        for row in &self.rows {
            let cells = row.cells.len();
            if cells < width || (cells > width && used(row).is_some_and(|last| last >= width)) {
                let cells = billet_engine::wording::counted(cells, "cell");
                return Err(Problem::at(
                    row.line,
                    format!("this row has {cells}, and the header has {width}"),
                ));
            }
        }
        Ok(self)
    }
}
