//! A table of workloads with columns for times: a plain list of arrivals, or openb's pods.

use billet_engine::spec::WorkloadSpec;
use billet_engine::wording::clipped;
use billet_engine::{Span, Timestamp};

use super::{Draft, Job};
use crate::error::Problem;
use crate::table::{self, Row, Sheet, normalised};

/// Headers, each list in order of preference.
const NAME: &[&str] = &["workload", "name", "workload_name", "job_id", "id", "job"];
const ARRIVAL: &[&str] = &[
    "arrival",
    "arrival_time",
    "arrival_s",
    "submit",
    "submit_time",
    "submitted_at",
    "creation_time",
];
const RUNTIME: &[&str] = &["runtime", "run_time", "runtime_s", "duration_s"];
const STARTED: &[&str] = &["scheduled_time"];
const ENDED: &[&str] = &["deletion_time"];
const OUTCOME: &[&str] = &["success", "pod_phase"];

/// A time in a cell: a date, or an offset from the start of the trace.
#[derive(Clone, Copy)]
enum Moment {
    Date(Timestamp),
    Offset(Span),
}

impl Moment {
    fn ms(self) -> i64 {
        match self {
            Self::Date(time) => time.unix_ms(),
            Self::Offset(span) => span.ms(),
        }
    }
}

/// A table, with its normalised headers to find columns by.
struct Layout<'a> {
    sheet: &'a Sheet,
    words: Vec<String>,
}

pub(super) fn read(text: &str) -> Result<Draft, Problem> {
    let sheet = Sheet::find_by(text, &[NAME, ARRIVAL].concat()).ok_or_else(|| {
        Problem::at(1, "this is not SWF, sacct's output, a server's history, or a table with an arrival column")
    })??;
    let layout =
        Layout { words: sheet.header.cells.iter().map(normalised).collect(), sheet: &sheet };
    layout.refuse_units()?;
    let part = table::read(&layout.workloads(), "")?;
    if part.spec.workloads.len() < sheet.rows.len() || !part.spec.allocations.is_empty() {
        return Err(Problem::at(
            sheet.header.line,
            "a trace has no node column; the policy chooses",
        ));
    }
    let mut draft = Draft { warnings: part.warnings, ..Draft::default() };
    let mut arrivals = Vec::new();
    for (row, spec) in sheet.rows.iter().zip(part.spec.workloads) {
        let on_row = |cause| Problem::at(row.line, cause);
        let arrival = layout.moment(row, ARRIVAL).map_err(on_row)?;
        let runtime = layout.runtime(row, arrival, &spec).map_err(on_row)?;
        if arrival.is_none() || runtime.is_none() {
            let what = if arrival.is_none() { "arrival" } else { "runtime or duration" };
            draft.untimed.get_or_insert(on_row(format!("job {:?} has no {what}", spec.name)));
        }
        arrivals.push(arrival);
        draft.jobs.push(Job {
            workloads: vec![spec],
            allocations: Vec::new(),
            arrival: Span::from_ms(0),
            runtime: runtime.unwrap_or(Span::from_ms(0)),
            success: layout.success(row).map_err(on_row)?,
            teams: Vec::new(),
            line: row.line,
        });
    }
    let dates = arrivals.iter().filter_map(|arrival| match arrival {
        Some(Moment::Date(time)) => Some(*time),
        _ => None,
    });
    draft.start = dates.min();
    for (job, arrival) in draft.jobs.iter_mut().zip(arrivals) {
        if draft.start.is_some() && matches!(arrival, Some(Moment::Offset(_))) {
            return Err(Problem::at(job.line, "other arrivals are dates, so this must be one too"));
        }
        let start = draft.start.map_or(0, Timestamp::unix_ms);
        job.arrival = Span::from_ms(arrival.map_or(0, |moment| moment.ms() - start));
    }
    Ok(draft)
}

impl Layout<'_> {
    fn column(&self, headers: &[&str]) -> Option<usize> {
        headers.iter().find_map(|header| self.words.iter().position(|word| word == header))
    }

    /// `runtime (min)` would otherwise pass for a label.
    fn refuse_units(&self) -> Result<(), Problem> {
        for headers in
            [ARRIVAL, RUNTIME].into_iter().filter(|headers| self.column(headers).is_none())
        {
            if let Some(at) = self.words.iter().position(|word| word.starts_with(headers[0])) {
                let typed = &self.sheet.header.cells[at];
                let wanted = headers[0];
                let cause = format!(
                    "name the column {typed:?} just {wanted}, and write seconds or a unit in each \
                     cell, as in 90m"
                );
                return Err(Problem::at(self.sheet.header.line, cause));
            }
        }
        Ok(())
    }

    /// The header and the text, unless the cell is empty.
    fn cell<'r>(&self, row: &'r Row, headers: &[&str]) -> Option<(&str, &'r str)> {
        let column = self.column(headers)?;
        let text = &row.cells[column];
        if text.is_empty() { None } else { Some((&self.sheet.header.cells[column], text)) }
    }

    /// The same table as a fleet's would be: without times, and with names.
    fn workloads(&self) -> Sheet {
        let name = self.column(NAME);
        let own =
            [NAME, ARRIVAL, RUNTIME, STARTED, ENDED, OUTCOME].map(|headers| self.column(headers));
        let reduced = |row: &Row, name: &str| {
            let kept = row.cells.iter().enumerate().filter(|(at, _)| !own.contains(&Some(*at)));
            Row { line: row.line, cells: kept.map(|(_, cell)| cell).chain([name]).collect() }
        };
        let rows = self.sheet.rows.iter().zip(1..).map(|(row, place)| match name {
            Some(column) => reduced(row, &row.cells[column]),
            None => reduced(row, &format!("job-{place}")),
        });
        let header = reduced(&self.sheet.header, "workload");
        Sheet { written_header: header.cells.clone(), header, rows: rows.collect(), ..*self.sheet }
    }

    fn span(&self, (header, text): (&str, &str)) -> Result<Span, String> {
        let is_bare = text.chars().all(|c| c.is_ascii_digit() || ",.".contains(c));
        let span = if is_bare {
            table::number(text, self.sheet.by_semicolons).and_then(|(digits, _)| digits.parse())
        } else {
            text.parse()
        };
        span.map_err(|cause| format!("{cause} (in column {header})"))
    }

    fn moment(&self, row: &Row, headers: &[&str]) -> Result<Option<Moment>, String> {
        let Some((header, text)) = self.cell(row, headers) else { return Ok(None) };
        if !text.contains([':', '/']) {
            return Ok(Some(Moment::Offset(self.span((header, text))?)));
        }
        let date = text.parse().map_err(|cause| format!("{cause} (in column {header})"))?;
        Ok(Some(Moment::Date(date)))
    }

    fn runtime(
        &self,
        row: &Row,
        arrival: Option<Moment>,
        spec: &WorkloadSpec,
    ) -> Result<Option<Span>, String> {
        if let Some(cell) = self.cell(row, RUNTIME) {
            return self.span(cell).map(Some);
        }
        match self.moment(row, STARTED)?.or(arrival).zip(self.moment(row, ENDED)?) {
            Some((start, end)) if end.ms() < start.ms() => Err("it ends before it starts".into()),
            Some((start, end)) => Ok(Some(Span::from_ms(end.ms() - start.ms()))),
            None => Ok(spec.duration),
        }
    }

    fn success(&self, row: &Row) -> Result<bool, String> {
        let Some((header, text)) = self.cell(row, OUTCOME) else { return Ok(true) };
        match text.to_lowercase().as_str() {
            "false" | "no" | "0" | "failed" => Ok(false),
            "true" | "yes" | "1" | "succeeded" | "running" | "pending" | "unknown" => Ok(true),
            _ => Err(format!(
                "expected yes or no, found {:?} (in column {header})",
                clipped(text, 40)
            )),
        }
    }
}
