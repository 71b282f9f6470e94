//! The tree of queues.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use anstyle::Style;
use billet_engine::spec::Resources;
use billet_engine::{Quantity, Span, Timestamp};
use serde::Deserialize;

use super::DIM;
use super::table::{Align, Table};

/// What the tree shows of one queue, as a server gives it.
#[derive(Deserialize)]
pub struct QueueRow {
    name: String,
    parent: Option<String>,
    weight: f64,
    #[serde(default)]
    guaranteed: Resources,
    #[serde(default)]
    limit: Resources,
    used: Resources,
    share: f64,
    fair_share: f64,
    waiting: usize,
    waiting_since: Option<Timestamp>,
}

const HEADER: [&str; 10] = [
    "queue",
    "weight",
    "share",
    "fair share",
    "waiting",
    "oldest wait",
    "resource",
    "used",
    "guaranteed",
    "limit",
];

/// `queues` has each parent before its children. A queue takes a line for each resource.
pub fn queues(out: &mut dyn Write, queues: &[QueueRow], now: Timestamp) -> io::Result<()> {
    use Align::{Left, Right};
    let mut table = Table::new(&[Left, Right, Right, Right, Right, Right, Left, Right]);
    table.row(DIM, HEADER.map(str::to_owned));
    let mut depths = HashMap::<&str, usize>::new();
    for queue in queues {
        let parent_depth = queue.parent.as_deref().and_then(|parent| depths.get(parent));
        let depth = parent_depth.map_or(0, |depth| depth + 1);
        depths.insert(&queue.name, depth);

        let mut standing = queue.standing(depth, now);
        let resources: BTreeSet<&String> =
            queue.used.keys().chain(queue.guaranteed.keys()).chain(queue.limit.keys()).collect();
        if resources.is_empty() {
            table.row(Style::new(), standing);
            continue;
        }
        for resource in resources {
            let first_only = std::mem::take(&mut standing);
            table.row(Style::new(), first_only.into_iter().chain(queue.amounts(resource)));
        }
    }
    table.write(out, 0)
}

impl QueueRow {
    fn standing(&self, depth: usize, now: Timestamp) -> [String; 6] {
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        // An idle queue's fair share is what it would get, so the column would not add up with it.
        let is_idle = self.used.is_empty() && self.waiting == 0;
        [
            format!("{}{}", "  ".repeat(depth), self.name),
            self.weight.to_string(),
            percent(self.share),
            if is_idle { "-".to_owned() } else { percent(self.fair_share) },
            self.waiting.to_string(),
            self.waiting_since.map_or("-".to_owned(), |since| rough(now.since(since))),
        ]
    }

    fn amounts(&self, resource: &str) -> [String; 4] {
        let amount = |amounts: &Resources, absent: &str| match amounts.get(resource) {
            Some(amount) => Quantity::readable(amount.milli().into()),
            None => absent.to_owned(),
        };
        [
            resource.to_owned(),
            amount(&self.used, "0"),
            amount(&self.guaranteed, "-"),
            amount(&self.limit, "-"),
        ]
    }
}

/// To the second; or past an hour, to the minute.
fn rough(span: Span) -> String {
    let step_ms = if span.ms() < 3_600_000 { 1000 } else { 60_000 };
    Span::from_ms(span.ms() / step_ms * step_ms).to_string()
}
