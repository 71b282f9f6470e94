//! The header and rows that `sacct --parsable` and `--parsable2` print.

use billet_engine::wording::counted;

use crate::error::Problem;

/// What to run for a trace that has all that is read.
pub const COMMAND: &str = "sacct --allusers --allocations --parsable2 --starttime DATE --format \
                           JobID,User,Account,Partition,Submit,Start,Elapsed,Timelimit,State,AllocTRES";
pub const ID: &[&str] = &["JobID", "JobIDRaw"];
/// A prompt or a title may come before the header.
const HEADER_WITHIN_LINES: usize = 10;

/// The columns of the output, and where its rows begin.
pub struct Header<'a> {
    pub line: u32,
    text: &'a str,
    names: Vec<&'a str>,
}

/// One job or step.
pub struct Row<'a> {
    pub line: u32,
    header: &'a Header<'a>,
    cells: Vec<&'a str>,
}

fn is_id(name: &str) -> bool {
    ID.iter().any(|id| id.eq_ignore_ascii_case(name))
}

/// The lines that hold anything, each with its number.
fn lines(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let all = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    all.zip(1..).filter(|(line, _)| line.contains(|c: char| c != '|' && !c.is_whitespace()))
}

/// Why text that seems to come from `sacct`, but has no header that can be read, is refused.
pub fn unreadable(text: &str) -> Option<Problem> {
    let first: Vec<(&str, u32)> = lines(text).take(HEADER_WITHIN_LINES).collect();
    for pair in first.windows(2) {
        let (header, number) = pair[0];
        if header.split_whitespace().any(is_id) && pair[1].0.starts_with("---") {
            let cause = format!("sacct cuts values short in fixed-width output; run {COMMAND}");
            return Some(Problem::at(number, cause));
        }
    }
    let &(line, number) = first.first()?;
    let words: Vec<&str> =
        line.split([',', ';', '\t']).map(|word| word.trim_matches('"')).collect();
    let has_tres = words.iter().any(|word| ["AllocTRES", "ReqTRES"].contains(word));
    if has_tres && words.iter().any(|word| is_id(word)) {
        let cause = format!("sacct's output is read only with | between fields; run {COMMAND}");
        return Some(Problem::at(number, cause));
    }
    if line.starts_with(|c: char| c.is_ascii_digit()) && line.matches('|').count() >= 2 {
        return Some(Problem::at(
            number,
            format!("sacct's output needs its header; run {COMMAND}"),
        ));
    }
    None
}

impl<'a> Header<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        for (line, number) in lines(text).take(HEADER_WITHIN_LINES) {
            let names: Vec<&str> = line.split('|').map(str::trim).collect();
            if names.len() > 1 && names.iter().any(|name| is_id(name)) {
                return Some(Self { line: number, text: line, names });
            }
        }
        None
    }

    fn column(&self, wanted: &str) -> Option<usize> {
        self.names.iter().position(|name| name.eq_ignore_ascii_case(wanted))
    }

    pub fn has(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.column(name).is_some())
    }

    /// The rows below it. Where several outputs were joined, the header comes again.
    pub fn rows(&'a self, text: &'a str) -> impl Iterator<Item = Result<Row<'a>, Problem>> {
        let rows = lines(text).filter(|&(line, number)| number > self.line && line != self.text);
        rows.map(|(line, number)| self.row(line, number))
    }

    fn row(&'a self, line: &'a str, number: u32) -> Result<Row<'a>, Problem> {
        let mut cells: Vec<&str> = line.split('|').map(str::trim).collect();
        // Nothing is quoted, so a job's name may hold the delimiter. The name is not read.
        if let Some(name) = self.column("JobName")
            && let Some(extra @ 1..) = cells.len().checked_sub(self.names.len())
        {
            cells.drain(name..name + extra);
        }
        if cells.len() != self.names.len() {
            let found = counted(cells.len(), "field");
            let cause = format!("this line has {found}; the header has {}", self.names.len());
            return Err(Problem::at(number, cause));
        }
        Ok(Row { line: number, header: self, cells })
    }
}

impl Row<'_> {
    /// The text in the first of these columns that has any.
    pub fn text(&self, columns: &[&str]) -> Option<&str> {
        let cells = columns.iter().filter_map(|name| self.header.column(name));
        cells.map(|column| self.cells[column]).find(|text| !text.is_empty())
    }

    /// The first value that `parse` finds in these columns.
    pub fn value<T>(
        &self,
        columns: &[&str],
        parse: impl Fn(&str) -> Result<Option<T>, String>,
    ) -> Result<Option<T>, String> {
        for &column in columns {
            let Some(text) = self.text(&[column]) else { continue };
            let value = parse(text).map_err(|cause| format!("{cause} (in column {column})"))?;
            if value.is_some() {
                return Ok(value);
            }
        }
        Ok(None)
    }
}
