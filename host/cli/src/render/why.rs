//! One node's standing in one decision.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::answer::Candidate;
use billet_engine::why::{Standing, Why};

use super::table::{Align, Table};
use super::{BOLD, DIM, decimals, fixed, plain, points, reason, weighted};

pub fn why(out: &mut dyn Write, why: &Why) -> io::Result<()> {
    let replica = format!("{}/{}", why.workload, why.replica);
    if let Some(node) = &why.runs_on {
        writeln!(
            out,
            "{}",
            plain(&format!("{replica} already runs on {node}. If it were placed now:"))
        )?;
    }
    let digits = decimals(why.candidate.iter().chain(&why.rival).map(|candidate| candidate.total));
    writeln!(out, "{BOLD}{}{BOLD:#}", plain(&headline(why, &replica, digits)))?;
    for refusal in &why.refusals {
        writeln!(out, "  - {}", plain(&refusal.reason))?;
    }
    if let Some(candidate) = &why.candidate {
        writeln!(out)?;
        comparison(out, candidate, why.rival.as_ref(), digits)?;
    }
    let closing = closing(why, digits);
    if !closing.is_empty() {
        writeln!(out)?;
    }
    for line in closing {
        writeln!(out, "{}", plain(&line))?;
    }
    Ok(())
}

fn headline(why: &Why, replica: &str, digits: usize) -> String {
    let node = &why.node;
    let rival = why.rival.as_ref().map_or("", |rival| &rival.node);
    let by = match why.margin {
        Some(0.0) => "on a tie, which goes to the lower name".to_owned(),
        margin => format!("by {} points", fixed(margin.unwrap_or_default().abs(), digits)),
    };
    match why.outcome {
        Standing::Won if why.rival.is_some() => {
            format!("{node} wins {replica}, ahead of {rival} {by}.")
        }
        Standing::Won if why.winner.is_some() => {
            format!("{node} wins {replica}, as the only feasible node.")
        }
        Standing::Won => format!(
            "{node} gets a replica of {}, like every node that passes the filters.",
            why.workload
        ),
        Standing::Lost => {
            let rank = why.rank.unwrap_or_default();
            let feasible = why.feasible;
            format!(
                "{node} loses {replica} to {rival} {by}. It is number {rank} of {feasible} \
                 feasible nodes."
            )
        }
        Standing::Refused => format!("{node} is refused for {replica}:"),
        Standing::Failed => format!(
            "{node} passes the filters for {replica}, but a scorer's fault failed the decision."
        ),
    }
}

fn signed(number: f64, digits: usize) -> String {
    format!("{}{}", if number > 0.0 { "+" } else { "" }, fixed(number, digits))
}

fn comparison(
    out: &mut dyn Write,
    own: &Candidate,
    rival: Option<&Candidate>,
    digits: usize,
) -> io::Result<()> {
    let Some(rival) = rival else {
        let mut table = Table::new(&[Align::Left, Align::Right, Align::Left]);
        table.row(DIM, ["scorer", "points", "reason"].map(str::to_owned));
        for score in &own.scores {
            table.row(Style::new(), [weighted(score), points(score, digits), reason(score)]);
        }
        table.row(BOLD, ["total".to_owned(), fixed(own.total, digits)]);
        return table.write(out, 2);
    };
    let mut table =
        Table::new(&[Align::Left, Align::Right, Align::Right, Align::Right, Align::Left]);
    table.row(DIM, ["scorer", &own.node, &rival.node, "margin", "reasons"].map(str::to_owned));
    for (ours, theirs) in own.scores.iter().zip(&rival.scores) {
        let reasons = match (reason(ours), reason(theirs)) {
            (ours, theirs) if ours == theirs => format!("both: {ours}"),
            (ours, theirs) => format!("{ours} | {theirs}"),
        };
        let margin = signed(ours.points - theirs.points, digits);
        table.row(
            Style::new(),
            [weighted(ours), points(ours, digits), points(theirs, digits), margin, reasons],
        );
    }
    let totals = [
        fixed(own.total, digits),
        fixed(rival.total, digits),
        signed(own.total - rival.total, digits),
    ];
    table.row(BOLD, ["total".to_owned()].into_iter().chain(totals));
    table.write(out, 2)
}

fn closing(why: &Why, digits: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if !why.differences.is_empty() {
        let parts: Vec<String> = why
            .differences
            .iter()
            .map(|difference| {
                format!("{} {}", difference.scorer, signed(difference.points, digits))
            })
            .collect();
        lines.push(format!("The margin comes from {}.", parts.join(", ")));
    }
    match (why.outcome, &why.weight_change, &why.winner) {
        (Standing::Lost, Some(change), _) => {
            lines.push(format!(
                "{} would win if the weight of {} were {} instead of {}.",
                why.node, change.scorer, change.to, change.from
            ));
        }
        (Standing::Lost, None, _) => {
            lines.push(format!("No change to a single weight would make {} win.", why.node))
        }
        (Standing::Refused, _, Some(winner)) => {
            lines.push(format!("It goes to {winner}. No weight can overrule a refusal."))
        }
        _ => {}
    }
    lines
}
