use serde_json::Value;

pub use crate::desk::*;

pub const NOW: &str = "2026-01-05T10:00:00Z";

/// The answer for a fleet, under a preset or the text of a policy.
#[track_caller]
pub fn place(fleet: &str, policy: &str) -> Value {
    let desk = Desk::new().with("fleet.yaml", fleet).with("policy.yaml", policy);
    let policy = if policy.contains(':') { "policy.yaml" } else { policy };
    let run =
        desk.run(&format!("place fleet.yaml --json --explain all --now {NOW} --policy {policy}"));
    let answer = run.json();
    run.exits(if answer["unplaced"] == serde_json::json!([]) { 0 } else { 3 });
    answer
}

/// How many placements went to nodes whose names start with each prefix.
pub fn counts<const N: usize>(answer: &Value, prefixes: [&str; N]) -> [usize; N] {
    prefixes.map(|prefix| nodes(answer).iter().filter(|node| node.starts_with(prefix)).count())
}
