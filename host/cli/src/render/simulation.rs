//! Policies side by side.

use std::io::{self, Write};

use anstyle::Style;
use billet_simulate::Report;

use super::table::{Align, Table};
use super::{BOLD, DIM, WARN, plain};

/// Unplaced jobs that are named, for each policy.
const NAMED: usize = 5;

pub fn simulation(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    writeln!(out, "{}\n", plain(&report.summary))?;
    let mut table = Table::new(&[Align::Left, Align::Right]);
    let names = report.policies.iter().map(|outcome| outcome.policy.name.clone());
    table.row(BOLD, [String::new()].into_iter().chain(names));
    for (label, cells) in report.table() {
        table.row(Style::new(), [label.to_owned()].into_iter().chain(cells));
    }
    table.write(out, 2)?;

    let (header, rows) = report.costs();
    if !rows.is_empty() {
        writeln!(out)?;
        let mut table = Table::new(&[Align::Left, Align::Left, Align::Right]);
        table.row(DIM, header.into_iter().map(str::to_owned));
        for row in rows {
            table.row(Style::new(), row);
        }
        table.write(out, 2)?;
    }

    // A job that can never fit is the same under every policy.
    let mut said = Vec::new();
    for job in
        report.policies.iter().flat_map(|outcome| outcome.runs[0].unplaced.iter().take(NAMED))
    {
        let line = format!("{}: {}", job.name, job.reason);
        if !said.contains(&line) {
            let gap = if said.is_empty() { "\n" } else { "" };
            writeln!(out, "{gap}{WARN}unplaced{WARN:#} {}", plain(&line))?;
            said.push(line);
        }
    }
    Ok(())
}
