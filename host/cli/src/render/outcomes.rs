//! The fleets that two policies would leave, side by side.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::wording::counted;
use serde_json::Value;

use super::table::{Align, Table};
use super::{DIM, plain, side_by_side};

/// Each measure's field, and its label. For all of them, less is better.
const MEASURES: [(&str, &str); 10] = [
    ("unplaced", "replicas unplaced"),
    ("nodes_used", "nodes used"),
    ("stranded_gpus", "stranded GPUs"),
    ("fullest_zone_percent", "% in the fullest zone"),
    ("expected_watts", "expected watts"),
    ("expected_peak_temp_c", "expected °C, hottest node"),
    ("expected_mean_temp_c", "expected °C, mean replica"),
    ("cost_total", "cost, total"),
    ("cost_mean", "cost, mean"),
    ("cost_unknown", "replicas of unknown cost"),
];

/// `outcomes` is as a server gives it, and `names` are those of its two policies.
pub fn outcomes(out: &mut dyn Write, outcomes: &Value, names: &[String; 2]) -> io::Result<()> {
    let count = |field: &str| outcomes[field].as_u64().unwrap_or(0) as usize;
    writeln!(
        out,
        "\nIf each placed the last {} ({}) again, on today's fleet:\n",
        counted(count("workloads"), "workload"),
        counted(count("replicas"), "replica")
    )?;
    let mut table = Table::new(&[Align::Left, Align::Right, Align::Right, Align::Left]);
    table.row(DIM, [String::new(), names[0].clone(), names[1].clone(), "better".to_owned()]);
    let mut wins = [0, 0];
    for (field, label) in MEASURES {
        let values = ["from", "to"].map(|side| outcomes[side][field].as_f64());
        if values == [None; 2] || (field == "cost_unknown" && values == [Some(0.0); 2]) {
            continue;
        }
        let [from, to] = side_by_side(values);
        // Costs of different replicas say nothing about which is cheaper.
        let is_same = |other: &str| outcomes["from"][other] == outcomes["to"][other];
        let is_comparable = match field {
            "cost_total" => is_same("cost_unknown") && is_same("unplaced"),
            "cost_mean" => is_same("cost_unknown"),
            _ => true,
        };
        let mut better = String::new();
        if let [Some(first), Some(second)] = values
            && from != to
            && is_comparable
        {
            let side = usize::from(second < first);
            wins[side] += 1;
            better.clone_from(&names[side]);
        }
        table.row(Style::new(), [label.to_owned(), from, to, better]);
    }
    table.write(out, 2)?;

    let lacks_cost = |side: &str| outcomes[side]["cost_mean"].is_null();
    if outcomes["from"]["cost_unknown"].as_u64() > Some(0) && lacks_cost("from") && lacks_cost("to")
    {
        writeln!(out, "\nThe cost is unknown for every replica; check the names in it.")?;
    }
    let [from, to] = names.each_ref().map(|name| plain(name));
    match wins {
        [0, 0] => writeln!(out, "\nThey are the same by every measure."),
        [_, 0] => writeln!(out, "\n{from} is better or the same by every measure."),
        [0, _] => writeln!(out, "\n{to} is better or the same by every measure."),
        _ => writeln!(out, "\nEach is better by some measure."),
    }
}
