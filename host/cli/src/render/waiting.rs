//! What pending workloads wait for, and which of two goes first.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::Timestamp;
use billet_engine::answer::Score;
use billet_engine::waiting::{Contender, Precedence, Wait, WaitsFor};

use super::table::{Align, Table};
use super::{BOLD, DIM, decimals, fixed, plain, points, reason, weighted};

fn to_the_second(time: Timestamp) -> Timestamp {
    Timestamp::from_unix_ms(time.unix_ms().div_euclid(1000) * 1000)
}

/// Such as `waits for room, number 2 in its queue, expected to start 2026-01-05T14:00:00Z`. It is
/// empty for a workload that does not wait.
pub fn wait(wait: &Wait) -> String {
    let cause = match wait.waits_for {
        None => return String::new(),
        Some(WaitsFor::Quota) => "waits for quota",
        Some(WaitsFor::Turn) => "waits its turn",
        Some(WaitsFor::Room) if wait.nearest.is_some() => "too large for any node",
        Some(WaitsFor::Room) => "waits for room",
        Some(WaitsFor::Rule) => "held back by a rule",
    };
    let mut parts = vec![cause.to_owned()];
    parts.extend(wait.position.map(|position| format!("number {position} in its queue")));
    if let Some(start) = wait.expected_start {
        parts.push(format!("expected to start {}", to_the_second(start)));
    }
    parts.join(", ")
}

pub fn precedence(out: &mut dyn Write, precedence: &Precedence) -> io::Result<()> {
    writeln!(out, "{BOLD}{}.{BOLD:#}\n", plain(&precedence.reason))?;
    let both = [&precedence.ahead, &precedence.behind];
    let mut table = Table::new(&[Align::Left, Align::Right, Align::Right, Align::Left]);
    let mut row = |style, label: &str, cells: [String; 2], note: String| {
        table.row(style, [label.to_owned()].into_iter().chain(cells).chain([note]));
    };
    let plainly = Style::new();
    row(DIM, "", both.map(|side| side.workload.clone()), String::new());
    row(plainly, "queue", both.map(|side| side.queue.clone()), String::new());
    row(plainly, "priority", both.map(|side| side.priority.to_string()), String::new());

    let digits = decimals(both.iter().map(|side| side.total));
    let scorers = scorers(both);
    for first in &scorers {
        let scores = both.map(|side| side.scores.iter().find(|score| score.scorer == first.scorer));
        let cells = scores.map(|score| score.map_or("-".to_owned(), |score| points(score, digits)));
        let reasons = scores.map(|score| score.map_or("-".to_owned(), reason));
        row(plainly, &weighted(first), cells, reasons.join(" | "));
    }
    if !scorers.is_empty() {
        row(BOLD, "total", both.map(|side| fixed(side.total, digits)), String::new());
    }
    if both.iter().any(|side| side.submitted_at.is_some()) {
        let time = |side: &Contender| side.submitted_at.map_or("-".to_owned(), |at| at.to_string());
        row(plainly, "submitted", both.map(time), String::new());
    }
    table.write(out, 2)
}

/// One score of each scorer that either has. Under two policies, they may have different ones.
fn scorers(both: [&Contender; 2]) -> Vec<&Score> {
    let mut found: Vec<&Score> = Vec::new();
    for score in both.into_iter().flat_map(|side| &side.scores) {
        if found.iter().all(|known| known.scorer != score.scorer) {
            found.push(score);
        }
    }
    found
}
