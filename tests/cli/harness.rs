use serde_json::Value;

pub use crate::test_dir::*;

pub const NOW: &str = "2026-01-05T10:00:00Z";

/// The answer for a fleet, under a preset or the text of a policy.
#[track_caller]
pub fn place(fleet: &str, policy: &str) -> Value {
    let test_dir = TestDir::new().with("fleet.yaml", fleet).with("policy.yaml", policy);
    let policy = if policy.contains(':') { "policy.yaml" } else { policy };
    let run = test_dir
        .run(&format!("place fleet.yaml --json --explain all --now {NOW} --policy {policy}"));
    let answer = run.json();
    run.exits(if answer["unplaced"] == serde_json::json!([]) { 0 } else { 3 });
    answer
}

/// How many placements went to nodes whose names start with each prefix.
pub fn counts<const N: usize>(answer: &Value, prefixes: [&str; N]) -> [usize; N] {
    prefixes.map(|prefix| nodes(answer).iter().filter(|node| node.starts_with(prefix)).count())
}

/// Each entry of a list in an answer, as `workload/replica@node`.
#[track_caller]
pub fn replicas(list: &Value) -> Vec<String> {
    let text = |it: &Value| it.as_str().unwrap_or("-").to_owned();
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}/{}@{}", text(&it["workload"]), it["replica"], text(&it["node"])))
        .collect()
}

/// As [`place`], after checking that a second pass over the result changes nothing.
#[track_caller]
pub fn settle(fleet: &str, policy: &str) -> Value {
    let test_dir = TestDir::new().with("0.yaml", fleet).with("policy.yaml", policy);
    let policy = if policy.contains(':') { "policy.yaml" } else { policy };
    let [first, second] = [0, 1].map(|pass| {
        test_dir
            .run(&format!(
                "place {pass}.yaml --out {}.yaml --json --now {NOW} --policy {policy}",
                pass + 1
            ))
            .json()
    });
    assert_eq!((replicas(&second["placements"]), replicas(&second["removed"])), (vec![], vec![]));
    assert_eq!(test_dir.read("1.yaml"), test_dir.read("2.yaml"));
    first
}

/// The text of an input in `tests/cases`.
pub fn case(name: &str) -> String {
    std::fs::read_to_string(checkout().join("tests/cases").join(name)).unwrap()
}
