//! A long run in a screenful.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::Style;
use billet_engine::Fleet;
use billet_engine::answer::{Answer, Progress, Unplaced};
use billet_engine::wording::{counted, some_of};

use super::table::{Align, Table};
use super::{BAD, BOLD, DIM, plain};

const ROWS: usize = 10;

pub fn summary(out: &mut dyn Write, answer: &Answer, fleet: Option<&Fleet>) -> io::Result<()> {
    headline(out, answer)?;
    if answer.workloads.len() <= 2 * ROWS {
        writeln!(out)?;
        workloads(out, answer)?;
    }
    if let Some(fleet) = fleet {
        let overview = fleet.overview(&Default::default());
        if !overview.utilisation.is_empty() {
            writeln!(out)?;
            super::balance::utilisation(out, &overview)?;
        }
    }
    if !answer.unplaced.is_empty() {
        writeln!(out)?;
        unplaced(out, &answer.unplaced)?;
    }
    if answer.workloads.len() > 2 * ROWS {
        waiting(out, answer)?;
    }
    writeln!(
        out,
        "\n{DIM}Add --explain 5 for every decision, or ask: billet why WORKLOAD NODE …{DIM:#}"
    )
}

pub(super) fn headline(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let placed = answer.placements.len();
    let unplaced = answer.unplaced.len();
    let nodes: BTreeSet<&str> =
        answer.placements.iter().map(|placement| placement.node.as_str()).collect();
    match placed + unplaced {
        0 if answer.workloads.is_empty() => {
            write!(out, "Nothing to place: there are no workloads")?
        }
        0 if answer.workloads.iter().all(|report| report.status == Progress::Finished) => write!(
            out,
            "Nothing to place: no replica is missing. A finished job runs again only once it has \
             been deleted"
        )?,
        0 => write!(out, "Nothing to place: no replica is missing")?,
        all => write!(
            out,
            "{BOLD}Placed {placed} of {} on {}{BOLD:#} by policy {}",
            counted(all, "replica"),
            counted(nodes.len(), "node"),
            plain(&answer.policy.name)
        )?,
    }
    if unplaced > 0 {
        write!(out, "; {BAD}{unplaced} unplaced{BAD:#}")?;
    }
    if !answer.removed.is_empty() {
        write!(out, "; {} removed", answer.removed.len())?;
    }
    writeln!(out, ".")
}

fn workloads(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let mut table = Table::new(&[Align::Left]);
    let any_waits = answer.workloads.iter().any(|report| report.wait.waits_for.is_some());
    let waiting = if any_waits { "waiting" } else { "" };
    table.row(DIM, ["workload", "replicas", "nodes", waiting].map(str::to_owned));
    for report in &answer.workloads {
        let nodes: BTreeSet<&String> = report.nodes.iter().collect();
        let progress = report.summary.split(';').next().unwrap_or_default();
        table.row(
            Style::new(),
            [
                report.name.clone(),
                progress.to_owned(),
                some_of(nodes.iter().take(5), nodes.len()),
                super::wait(&report.wait),
            ],
        );
    }
    table.write(out, 2)
}

/// The workloads that are expected to start soonest, and then those at the front of their lines.
fn waiting(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let mut waiting: Vec<_> =
        answer.workloads.iter().filter(|report| report.wait.waits_for.is_some()).collect();
    if waiting.is_empty() {
        return Ok(());
    }
    waiting.sort_by_key(|report| {
        let start = report.wait.expected_start;
        (start.is_none(), start, report.wait.position)
    });
    let mut table = Table::new(&[Align::Left]);
    table.row(DIM, ["workload", "waiting"].map(str::to_owned));
    for report in waiting.iter().take(ROWS) {
        table.row(Style::new(), [report.name.clone(), super::wait(&report.wait)]);
    }
    if waiting.len() > ROWS {
        table.row(Style::new(), [format!("and {} more", waiting.len() - ROWS)]);
    }
    writeln!(out)?;
    table.write(out, 2)
}

/// Replicas that were refused for the same reasons count as one row, however many nodes gave each.
fn unplaced(out: &mut dyn Write, replicas: &[Unplaced]) -> io::Result<()> {
    let mut groups = BTreeMap::<String, Vec<&Unplaced>>::new();
    for workload in replicas.chunk_by(|a, b| a.workload == b.workload) {
        let first = &workload[0];
        let reasons: Vec<&str> =
            first.rejected.iter().map(|rejection| rejection.reason.as_str()).collect();
        let key = if reasons.is_empty() || first.failed_by.is_some() {
            first.reason.to_string()
        } else {
            reasons.join("; ")
        };
        groups.entry(key).or_default().extend(workload);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, members)| Reverse(members.len()));
    let mut table = Table::new(&[Align::Right, Align::Left]);
    table.row(DIM, ["unplaced", "for example", "nodes refused them with"].map(str::to_owned));
    for (reasons, members) in groups.iter().take(ROWS) {
        table.row(
            Style::new(),
            [members.len().to_string(), members[0].workload.clone(), reasons.clone()],
        );
    }
    let others: usize = groups.iter().skip(ROWS).map(|(_, members)| members.len()).sum();
    if others > 0 {
        table.row(Style::new(), [others.to_string(), String::new(), "other reasons".to_owned()]);
    }
    table.write(out, 2)
}
