//! Each decision of a short run: the winner and runners-up, and who was refused.

use std::collections::HashMap;
use std::io::{self, Write};

use anstyle::Style;
use billet_engine::answer::{
    Answer, Candidate, Code, Group, Placement, Progress, Rejection, Unplaced, Verdict,
};
use billet_engine::waiting::Wait;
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
    for change in &answer.standbys {
        let standby = change
            .standby
            .as_ref()
            .map_or("no standby".to_owned(), |node| format!("standby {node}"));
        writeln!(
            out,
            "{}\n",
            plain(&format!(
                "{}/{} now has {standby}: {}",
                change.workload, change.replica, change.reason
            ))
        )?;
    }
    let waits: HashMap<&String, &Wait> =
        answer.workloads.iter().map(|report| (&report.name, &report.wait)).collect();
    for replicas in answer.unplaced.chunk_by(|a, b| a.workload == b.workload) {
        unplaced(out, replicas, waits.get(&replicas[0].workload).copied())?;
    }
    for report in &answer.workloads {
        if let Some(members) = &report.group {
            group(out, &report.name, members)?;
        }
    }
    for report in answer.workloads.iter().filter(|report| report.status == Progress::Refused) {
        writeln!(
            out,
            "{} was not stored, since it does not fit whole. Any earlier declaration stands.",
            plain(&report.name)
        )?;
    }
    summary::headline(out, answer)
}

fn group(out: &mut dyn Write, name: &str, group: &Group) -> io::Result<()> {
    if group.members.is_empty() {
        return Ok(());
    }
    let members = counted(group.members.len(), "member");
    writeln!(
        out,
        "{BOLD}{}{BOLD:#} has {members}, and scores {}",
        plain(name),
        fixed(group.score, 1)
    )?;
    let mut table = Table::new(&[Align::Left, Align::Right, Align::Left]);
    for member in &group.members {
        table.row(
            Style::new(),
            [member.node.clone(), fixed(member.score, 1), member.reason.clone()],
        );
    }
    table.write(out, 2)?;
    writeln!(out)
}

pub fn placed(out: &mut dyn Write, placement: &Placement) -> io::Result<()> {
    let mut notes = vec![counted(placement.feasible, "feasible node")];
    if let Some(standby) = &placement.standby {
        notes.push(format!("standby {standby}"));
    }
    if let Some(policy) = &placement.policy {
        notes.push(format!("policy {}", policy.name));
    }
    if let Some(id) = &placement.id {
        notes.push(format!("decision {id}"));
    }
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
        plain(&notes.join(", ")),
    )?;
    if placement.reason != Placement::NEW && !placement.reason.is_empty() {
        writeln!(out, "  {}", plain(&placement.reason))?;
    }
    if !placement.preempted.is_empty() {
        let victims = placement
            .preempted
            .iter()
            .take(10)
            .map(|victim| format!("{}/{}", victim.workload, victim.replica));
        writeln!(out, "  preempts {}", plain(&some_of(victims, placement.preempted.len())))?;
    }
    if let Some(winner) = placement.candidates.first() {
        scores(out, winner, &placement.candidates, 2)?;
        let mut reasons = Table::new(&[Align::Left]);
        for (index, score) in winner.scores.iter().enumerate() {
            let label = if index == 0 { "because" } else { "" };
            reasons.row(Style::new(), [label.to_owned(), score.scorer.clone(), reason(score)]);
        }
        reasons.write(out, 2)?;
    }
    for warning in &placement.warnings {
        writeln!(out, "  {}", plain(warning))?;
    }
    if !placement.skipped.is_empty() {
        writeln!(out, "  decided without {}, which faulted", plain(&placement.skipped.join(", ")))?;
    }
    refused(out, &placement.rejected, &placement.verdicts)?;
    writeln!(out)
}

/// Where two policies send one replica, or why not; and how each rates both choices.
pub fn disagreement(
    out: &mut dyn Write,
    replica: &str,
    names: &[String; 2],
    sides: &[Result<Placement, String>; 2],
) -> io::Result<()> {
    let nodes =
        sides.each_ref().map(|side| side.as_ref().map_or("unplaced", |placement| &placement.node));
    writeln!(out, "{BOLD}{}{BOLD:#}: {} → {}", plain(replica), plain(nodes[0]), plain(nodes[1]))?;
    for (name, side) in names.iter().zip(sides) {
        match side {
            Err(reason) => writeln!(out, "  {}: {}", plain(name), plain(reason))?,
            Ok(placement) => {
                writeln!(out, "  {}:", plain(name))?;
                let both: Vec<_> = placement
                    .candidates
                    .iter()
                    .filter(|candidate| nodes.contains(&candidate.node.as_str()))
                    .cloned()
                    .collect();
                if let Some(winner) = both.first() {
                    scores(out, winner, &both, 4)?;
                }
                for group in placement.rejected.iter() {
                    if group.nodes.iter().any(|node| nodes.contains(&node.as_ref())) {
                        writeln!(out, "    refused: {}", plain(&group.reason))?;
                    }
                }
            }
        }
    }
    writeln!(out)
}

fn scores(
    out: &mut dyn Write,
    winner: &Candidate,
    candidates: &[Candidate],
    indent: usize,
) -> io::Result<()> {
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
    table.write(out, indent)
}

fn unplaced(out: &mut dyn Write, replicas: &[Unplaced], wait: Option<&Wait>) -> io::Result<()> {
    let first = &replicas[0];
    let numbers = some_of(replicas.iter().take(5).map(|unplaced| unplaced.replica), replicas.len());
    let cause = if first.rejected.is_empty() || !first.reason.starts_with("no node fits") {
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
    // A limit refuses every node alike, and the line above has said so.
    if first.rejected.iter().all(|group| group.code != Code::Quota) {
        refused(out, &first.rejected, &first.verdicts)?;
    }
    if let Some(wait) = wait.filter(|wait| wait.waits_for.is_some()) {
        writeln!(out, "  {}", super::wait(wait))?;
        // Any other reason repeats the refusals.
        if let Some(reason) = wait.wait_reason.as_ref().filter(|_| wait.nearest.is_some()) {
            writeln!(out, "  {}", plain(reason))?;
        }
    }
    writeln!(out)
}

/// By reason, or node by node if the answer has every verdict.
fn refused(out: &mut dyn Write, groups: &[Rejection], verdicts: &[Verdict]) -> io::Result<()> {
    let by_node = verdicts.iter().flat_map(|verdict| {
        verdict.refusals.iter().map(|refusal| [verdict.node.clone(), refusal.reason.clone()])
    });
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
        let label = if index == 0 { "refused" } else { "" };
        table.row(Style::new(), [label.to_owned()].into_iter().chain(row));
    }
    table.write(out, 2)
}
