//! Nodes, workloads and allocations from CSV.

mod cell;
mod columns;
mod decimals;
mod row;
mod sheet;

pub(crate) use cell::number;
pub(crate) use columns::normalised;
pub(crate) use sheet::{Row, Sheet, no_header};

use billet_engine::Section;

use crate::error::Problem;
use crate::fleet::Part;
use columns::{Columns, Subject};
use row::Draft;

/// `file` is the file's name in lower case, which may hint at what the rows are.
pub(crate) fn read(sheet: &Sheet, file: &str) -> Result<Part, Problem> {
    let mut part = Part::default();
    let columns = Columns::new(sheet, file, &mut part.warnings)?;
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
            }
            Ok(())
        };
        add().map_err(|problem: Problem| problem.on(row.line))?;
    }
    part.is_table = true;
    Ok(part)
}
