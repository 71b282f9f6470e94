//! Nodes, workloads and allocations from CSV.

mod cell;
mod columns;
mod decimals;
mod doubts;
mod headers;
mod renames;
mod row;
mod sheet;
mod statuses;

use std::collections::HashMap;

pub(crate) use cell::number;
pub(crate) use headers::normalised;
pub use renames::Rename;
pub(crate) use sheet::{Row, Sheet, no_header};

use billet_engine::Section;
use billet_engine::spec::WorkloadSpec;

use crate::error::Problem;
use crate::fleet::Part;
use columns::Columns;
use headers::Subject;
use row::Draft;

/// `file` is the file's name in lower case, which may hint at what the rows are.
pub(crate) fn read(sheet: &Sheet, file: &str) -> Result<Part, Problem> {
    let mut part = Part::default();
    let columns = Columns::new(sheet, file, &mut part.warnings)?;
    part.warnings.extend(doubts::about(&columns, sheet));
    if let Some(line) = sheet.totals_line {
        part.warnings.push(Problem::at(line, "this row of totals is left out"));
    }
    let mut running = RunningWorkloads::new();
    for row in &sheet.rows {
        let mut add = || {
            let draft = Draft::new(&columns, sheet, row, &mut part.warnings)?;
            match columns.subject {
                Subject::Nodes => {
                    part.spec.nodes.push(draft.into_node()?);
                    part.lines.push((Section::Nodes, row.line));
                }
                Subject::Workloads => {
                    part.spec.workloads.push(draft.into_workload()?);
                    part.lines.push((Section::Workloads, row.line));
                }
                Subject::Allocations => {
                    part.spec.allocations.push(draft.read()?);
                    part.lines.push((Section::Allocations, row.line));
                }
                Subject::Running => add_running(&mut part, &mut running, draft, row.line)?,
            }
            Ok(())
        };
        add().map_err(|problem: Problem| problem.on(row.line))?;
    }
    part.is_table = true;
    part.headers = sheet.written_header.iter().map(str::to_owned).collect();
    Ok(part)
}

/// By name, each workload as its first row has it, and its place in the part.
type RunningWorkloads = HashMap<String, (WorkloadSpec, usize)>;

/// Adds a workload and its allocation. Rows that differ only in their node are replicas of one
/// workload.
fn add_running(
    part: &mut Part,
    running: &mut RunningWorkloads,
    draft: Draft,
    line: u32,
) -> Result<(), Problem> {
    let (workload, allocation) = draft.into_running()?;
    match running.get(&workload.name) {
        Some((first, _)) if *first != workload => {
            return Err(Problem::new(format!(
                "{:?} is in an earlier row with another size or other labels; rows of one name \
                 are its replicas, and must be alike",
                workload.name
            )));
        }
        // If the rows have a count of their own, it is used in place of the number of rows.
        Some((first, _)) if first.count.is_some() => {}
        Some(&(_, place)) => *part.spec.workloads[place].count.get_or_insert(1) += 1,
        None => {
            running.insert(workload.name.clone(), (workload.clone(), part.spec.workloads.len()));
            part.spec.workloads.push(workload);
            part.lines.push((Section::Workloads, line));
        }
    }
    if let Some(allocation) = allocation {
        part.spec.allocations.push(allocation);
        part.lines.push((Section::Allocations, line));
    }
    Ok(())
}
