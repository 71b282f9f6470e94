//! Whom a replica that fits nowhere may evict.

use serde_json::{Value, json};

use crate::harness::{each, nodes, place, replicas, settle};

const PREEMPTING: &str = "{preemption: true, scorers: [{plugin: thermal, config: {limit: 80}}]}";

/// Nodes of 4 cores. Each resident is a name, a node, a priority, cores and further fields.
fn fleet(residents: &[(&str, &str, i32, i32, &str)], new: &str) -> String {
    let workloads = residents.iter().map(|(name, _, priority, cpu, rest)| {
        format!("  - {{name: {name}, priority: {priority}, requests: {{cpu: {cpu}}}, {rest}}}\n")
    });
    let allocations: Value =
        residents.iter().map(|it| json!({"workload": it.0, "node": it.1})).collect();
    let mut names: Vec<&str> = residents.iter().map(|it| it.1).collect();
    names.sort_unstable();
    names.dedup();
    let temp = |name| match name {
        "hot" => 90,
        "cool" => 20,
        _ => 50,
    };
    let nodes: Value = names
        .into_iter()
        .map(|name| json!({"name": name, "capacity": {"cpu": 4}, "metrics": {"temp": temp(name)}}))
        .collect();
    format!(
        "nodes: {nodes}\nallocations: {allocations}\nworkloads:\n{}  - {{name: new, priority: 80, {new}}}",
        workloads.collect::<String>()
    )
}

#[test]
fn victims_are_the_lowest_then_the_fewest_and_never_in_vain() {
    let whole = "requests: {cpu: 4}";
    for (case, residents, new, victims) in [
        (
            "the middle one, not a high and a low one",
            &[("high", "a", 70, 2, ""), ("low", "a", 10, 2, ""), ("mid", "b", 40, 4, "")][..],
            whole,
            &["mid"][..],
        ),
        (
            "two low ones before one higher",
            &[("p", "a", 10, 2, ""), ("q", "a", 10, 2, ""), ("mid", "b", 40, 4, "")],
            whole,
            &["p", "q"],
        ),
        (
            "the fewest among equals",
            &[("p", "a", 10, 2, ""), ("q", "a", 10, 2, ""), ("r", "b", 10, 4, "")],
            whole,
            &["r"],
        ),
        (
            "the scorers settle a tie",
            &[("p", "a", 10, 4, ""), ("q", "cool", 10, 4, "")],
            whole,
            &["q"],
        ),
        (
            "no more than it needs",
            &[("p", "a", 10, 1, ""), ("q", "a", 20, 3, "")],
            "requests: {cpu: 3}",
            &["q"],
        ),
        (
            "one that it must keep away from",
            &[("p", "a", 10, 0, "labels: {k: v}"), ("q", "a", 10, 1, "")],
            "anti_affinity: [{selector: {k: v}}]",
            &["p"],
        ),
        ("never an equal", &[("peer", "a", 80, 4, "")], whole, &[]),
        (
            "not where it would still not fit",
            &[("top", "a", 90, 1, ""), ("low", "a", 10, 3, "")],
            whole,
            &[],
        ),
        (
            "not where it would be vetoed",
            &[("low", "hot", 10, 4, ""), ("mid", "b", 40, 4, "")],
            whole,
            &["mid"],
        ),
        (
            "not where a constraint bars it",
            &[("low", "a", 10, 4, "")],
            "requests: {cpu: 4}, constraints: [{attribute: os, value: x}]",
            &[],
        ),
        (
            "not a mirrored or pinned replica",
            &[("p", "a", 10, 4, "source: nomad"), ("q", "b", 10, 4, "at: [b]")],
            whole,
            &[],
        ),
        (
            "not the anchor of a higher priority",
            &[("db", "a", 10, 4, ""), ("app", "a", 90, 0, "colocate_with: db")],
            whole,
            &[],
        ),
        (
            "an anchor with its dependants",
            &[("db", "a", 10, 4, ""), ("app", "a", 20, 0, "colocate_with: db")],
            whole,
            &["app", "db"],
        ),
        (
            "a gang whole",
            &[("p", "a", 10, 4, "gang: g"), ("q", "b", 10, 4, "gang: g")],
            whole,
            &["p", "q"],
        ),
        (
            "a lone replica before a gang",
            &[("p", "a", 10, 4, "gang: g"), ("q", "b", 10, 4, "gang: g"), ("r", "c", 10, 4, "")],
            whole,
            &["r"],
        ),
        (
            "not for a gang that still falls short",
            &[("low", "a", 10, 4, ""), ("top", "b", 90, 4, "")],
            "requests: {cpu: 4}, count: 2, gang: n",
            &[],
        ),
    ] {
        let answer = settle(&fleet(residents, new), PREEMPTING);
        assert_eq!(each(&answer["removed"], "workload"), victims, "{case}");
        assert_eq!(nodes(&answer).len(), victims.len().min(1), "{case}");
        if !victims.is_empty() {
            assert_eq!(answer["placements"][0]["preempted"], answer["removed"], "{case}");
            assert_eq!(answer["unplaced"].as_array().unwrap().len(), victims.len(), "{case}");
        }
    }
}

#[test]
fn it_is_off_unless_the_policy_says_and_a_victim_may_go_elsewhere() {
    let fleet = fleet(&[("low", "a", 10, 2, ""), ("top", "b", 90, 2, "")], "requests: {cpu: 4}");
    assert_eq!(replicas(&settle(&fleet, "default")["unplaced"]), ["new/0@-"]);
    let answer = settle(&fleet, PREEMPTING);
    assert_eq!(replicas(&answer["placements"]), ["new/0@a", "low/0@b"]);
    assert_eq!(
        answer["placements"][1]["reason"],
        "replaces the one on a: preempted by new (priority 80)"
    );
    assert_eq!(
        answer["placements"][0]["rejected"],
        json!([{"code": "insufficient", "reason": "not enough cpu", "count": 1, "nodes": ["b"]}])
    );
}

#[test]
fn a_burst_of_alike_jobs_evicts_one_victim_each_and_names_its_own_preemptor() {
    let nodes = (0..80).map(|number| format!("{{name: n{number}, capacity: {{cpu: 2}}}}"));
    let held = (0..160).map(|number| format!("{{workload: low, node: n{}}}", number / 2));
    let jobs =
        (0..100).map(|number| format!("{{name: j{number}, priority: 90, requests: {{cpu: 1}}}}"));
    let fleet = format!(
        "nodes: [{}]\nallocations: [{}]\nworkloads: [{{name: low, count: 160, requests: {{cpu: 1}}}}, {}]",
        Vec::from_iter(nodes).join(","),
        Vec::from_iter(held).join(","),
        Vec::from_iter(jobs).join(","),
    );
    let answer = place(&fleet, "{preemption: true, scorers: []}");
    let placements = answer["placements"].as_array().unwrap();
    assert_eq!((placements.len(), replicas(&answer["removed"]).len()), (100, 100));
    for placement in placements {
        let reason =
            format!("preempted by {} (priority 90)", placement["workload"].as_str().unwrap());
        assert_eq!(placement["preempted"][0]["reason"], reason);
    }
}
