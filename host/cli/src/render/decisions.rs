//! Each decision of a short run: the winner and runners-up, and who was refused.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::answer::{Answer, Candidate, Placement, Rejection, Unplaced, Verdict};
use billet_engine::wording::{counted, some_of};

use super::table::{Align, Table};
use super::{BAD, BOLD, DIM, GOOD, decimals, fixed, plain, points, reason, summary, weighted};

pub fn decisions(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    for removal in &answer.removed {
        let line = format!(
            "{}/{} leaves {}: {}",
            removal.workload, removal.replica, removal.node, removal.reason
        );
        writeln!(out, "{BOLD}{}{BOLD:#}\n", plain(&line))?;
    }
    for placement in &answer.placements {
        placed(out, placement)?;
    }
    for replicas in answer.unplaced.chunk_by(|a, b| a.workload == b.workload) {
        unplaced(out, replicas)?;
    }
    summary::headline(out, answer)
}

fn placed(out: &mut dyn Write, placement: &Placement) -> io::Result<()> {
    let devices = placement
        .devices
        .iter()
        .map(|(resource, held)| format!(" ({resource} {})", some_of(held, 0)));
    writeln!(
        out,
        "{BOLD}{}/{}{BOLD:#} → {GOOD}{}{GOOD:#}{}  {DIM}{}{DIM:#}",
        plain(&placement.workload),
        placement.replica,
        plain(&placement.node),
        plain(&devices.collect::<String>()),
        counted(placement.feasible, "feasible node"),
    )?;
    if let Some(winner) = placement.candidates.first() {
        scores(out, winner, &placement.candidates)?;
        let mut reasons = Table::new(&[Align::Left]);
        for (index, score) in winner.scores.iter().enumerate() {
            let label = if index == 0 { "because" } else { "" };
            reasons.row(Style::new(), [label.to_owned(), score.scorer.clone(), reason(score)]);
        }
        reasons.write(out, 2)?;
    }
    if !placement.skipped.is_empty() {
        writeln!(out, "  decided without {}, which faulted", plain(&placement.skipped.join(", ")))?;
    }
    refused(out, &placement.rejected, &placement.verdicts)?;
    writeln!(out)
}

fn scores(out: &mut dyn Write, winner: &Candidate, candidates: &[Candidate]) -> io::Result<()> {
    let digits = decimals(candidates.iter().take(5).map(|candidate| candidate.total));
    let mut table = Table::new(&[Align::Left, Align::Right]);
    table.row(
        DIM,
        ["node", "total"].map(str::to_owned).into_iter().chain(winner.scores.iter().map(weighted)),
    );
    for (index, candidate) in candidates.iter().enumerate() {
        let start = [candidate.node.clone(), fixed(candidate.total, digits)];
        let style = if index == 0 { BOLD } else { Style::new() };
        table.row(
            style,
            start.into_iter().chain(candidate.scores.iter().map(|score| points(score, digits))),
        );
    }
    table.write(out, 2)
}

fn unplaced(out: &mut dyn Write, replicas: &[Unplaced]) -> io::Result<()> {
    let first = &replicas[0];
    let numbers = some_of(replicas.iter().take(5).map(|it| it.replica), replicas.len());
    let cause = if first.rejected.is_empty() || first.failed_by.is_some() {
        &first.reason
    } else {
        "no node fits"
    };
    writeln!(
        out,
        "{BOLD}{}/{numbers}{BOLD:#} {BAD}unplaced{BAD:#}: {}",
        plain(&first.workload),
        plain(cause)
    )?;
    refused(out, &first.rejected, &first.verdicts)?;
    writeln!(out)
}

/// By reason, or node by node if the answer has every verdict.
fn refused(out: &mut dyn Write, groups: &[Rejection], verdicts: &[Verdict]) -> io::Result<()> {
    let by_node = verdicts
        .iter()
        .flat_map(|it| it.refusals.iter().map(|refusal| [it.node.clone(), refusal.reason.clone()]));
    let by_reason = groups.iter().map(|group| {
        [
            counted(group.count, "node"),
            format!("{} [{}]", group.reason, some_of(group.nodes.iter().take(5), group.count)),
        ]
    });
    let rows: Vec<[String; 2]> =
        if verdicts.is_empty() { by_reason.collect() } else { by_node.collect() };
    let mut table = Table::new(&[Align::Left]);
    for (index, row) in rows.into_iter().enumerate() {
        table.row(
            Style::new(),
            [if index == 0 { "refused" } else { "" }.to_owned()].into_iter().chain(row),
        );
    }
    table.write(out, 2)
}
