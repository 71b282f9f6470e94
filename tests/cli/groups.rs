//! Colocation, gangs and lockstep groups.

use crate::harness::{TestDir, each, nodes, replicas, settle};

#[test]
fn a_cycle_or_a_missing_anchor_is_an_error() {
    for (workloads, cause) in [
        (
            "  - {name: a}\n  - {name: web, colocate_with: dbb}\n  - {name: db}",
            "f.yaml:3: workload \"web\": its anchor is missing: there is no workload named \"dbb\"; did you mean \"db\"?",
        ),
        ("  - {name: a, colocate_with: a}", "cycle: a → a"),
        (
            "  - {name: a, colocate_with: b}\n  - {name: b, colocate_with: c}\n  - {name: c, colocate_with: b}",
            "cycle: a → b → c → b",
        ),
    ] {
        TestDir::new()
            .with("f.yaml", format!("workloads:\n{workloads}"))
            .run("place f.yaml")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn dependants_follow_their_anchor_to_a_node_with_room_for_all() {
    for status in ["down", "draining"] {
        let answer = settle(
            &format!(
                "nodes:
  - {{name: old, capacity: {{cpu: 4}}, status: {status}}}
  - {{name: snug, capacity: {{cpu: 2}}, metrics: {{cpu_load: 0}}}}
  - {{name: wide, capacity: {{cpu: 4}}, metrics: {{cpu_load: 50}}}}
workloads:
  - {{name: db, requests: {{cpu: 2}}}}
  - {{name: cache, colocate_with: db, requests: {{cpu: 1}}, replace_after: never}}
  - {{name: agent, colocate_with: cache}}
allocations: [{{workload: db, node: old}}, {{workload: cache, node: old}}, {{workload: agent, node: old}}]"
            ),
            "scorers: [{plugin: load}]",
        );
        assert_eq!(replicas(&answer["placements"]), ["db/0@wide", "cache/0@wide", "agent/0@wide"]);
    }
    let cramped = settle(
        "nodes: [{name: n, capacity: {cpu: 2}}]\nworkloads: [{name: db, requests: {cpu: 2}}, {name: cache, colocate_with: db, requests: {cpu: 1}}]",
        "default",
    );
    assert_eq!(
        [&cramped["placements"], &cramped["unplaced"]].map(replicas),
        [["db/0@n"], ["cache/0@-"]]
    );
}

#[test]
fn of_two_interleaved_gangs_one_is_whole_and_the_other_holds_nothing() {
    let answer = settle(
        "nodes: [{name: n, capacity: {cpu: 3}}]
workloads:
  - {name: w1, gang: a, requests: {cpu: 1}}
  - {name: w2, gang: b, requests: {cpu: 1}}
  - {name: w3, gang: a, requests: {cpu: 1}}
  - {name: w4, gang: b, requests: {cpu: 1}}
  - {name: w5, requests: {cpu: 1}}",
        "default",
    );
    assert_eq!(each(&answer["placements"], "workload"), ["w1", "w3", "w5"]);
    assert_eq!(
        each(&answer["unplaced"], "reason"),
        ["gang b does not fit whole; for w4, no node fits: not enough cpu (1 node)"; 2]
    );
}

#[test]
fn a_gang_is_tried_in_another_order_before_it_is_given_up() {
    let answer = settle(
        "nodes: [{name: large, capacity: {cpu: 4}}, {name: small, capacity: {cpu: 1}}]
workloads: [{name: a, gang: g, requests: {cpu: 1}}, {name: b, gang: g, requests: {cpu: 4}}]",
        "headroom",
    );
    assert_eq!(replicas(&answer["placements"]), ["b/0@large", "a/0@small"]);
}

#[test]
fn a_gang_that_cannot_be_mended_gives_its_room_to_whoever_is_first() {
    let answer = settle(
        "nodes: [{name: up, capacity: {cpu: 2}}, {name: lost, capacity: {cpu: 2}, status: down}]
workloads:
  - {name: g, gang: g, count: 2, requests: {cpu: 2}}
  - {name: high, priority: 90, requests: {cpu: 2}}
  - {name: low, priority: 10, requests: {cpu: 2}}
allocations: [{workload: g, node: up}, {workload: g, node: lost}]",
        "default",
    );
    assert_eq!(each(&answer["removed"], "reason"), ["down", "gang g cannot be placed whole"]);
    assert_eq!(replicas(&answer["placements"]), ["high/0@up"]);
}

const SITES: &str = "nodes:
  - {name: c, capacity: {cpu: 1}, labels: {site: near}, metrics: {cpu_load: 0}}
  - {name: b, capacity: {cpu: 1}, labels: {site: far}, metrics: {cpu_load: 10}}
  - {name: a, capacity: {cpu: 1}, labels: {site: near}, metrics: {cpu_load: 30}}
  - {name: full, labels: {site: far}}
  - {name: off, capacity: {cpu: 1}, eligible: false}
links:
  - {between: [site=near, site=near], rtt_ms: 5}
  - {between: [site=near, site=far], rtt_ms: 40}
  - {between: [a, c], rtt_ms: 7}";

#[test]
fn a_lockstep_group_grows_from_the_best_node_to_those_near_it() {
    let fleet = |rest: &str| format!("{SITES}\nworkloads: [{{name: w, {rest}}}]");
    let answer =
        settle(&fleet("kind: lockstep, count: 2"), "scorers: [{plugin: load}, {plugin: latency}]");
    let group = &answer["workloads"][0]["group"];
    assert_eq!((nodes(&answer), each(&group["members"], "node")), (vec!["c", "a"], vec!["a", "c"]));
    assert_eq!(
        (&group["score"], &group["members"][0]["reason"]),
        (&(70.0 - 14.0 + 100.0 - 14.0).into(), &"30% busy; 7 ms from 1 peer".into())
    );

    assert_eq!(nodes(&settle(&fleet("kind: lockstep, count: 2"), "default")), ["c", "a"]);
    assert_eq!(
        nodes(&settle(&fleet("count: 2"), "default")),
        ["c", "b"],
        "a service pays no heed to latency"
    );
    let short = settle(&fleet("kind: lockstep, count: 4, requests: {cpu: 1}"), "default");
    assert_eq!((nodes(&short).len(), replicas(&short["unplaced"]).len()), (0, 4));
}

#[test]
fn with_no_count_it_takes_every_node_and_one_that_cannot_run_it_counts_nothing() {
    let answer = settle(
        &format!("{SITES}\nworkloads: [{{name: w, kind: lockstep, requests: {{cpu: 1}}}}]"),
        "scorers: [{plugin: load}]",
    );
    let group = &answer["workloads"][0]["group"];
    assert_eq!(
        (nodes(&answer), each(&group["members"], "node")),
        (vec!["a", "b", "c"], vec!["a", "b", "c", "full"])
    );
    assert_eq!((&group["score"], &group["members"][3]["score"]), (&260.0.into(), &0.0.into()));
    assert!(each(&group["members"], "reason")[3].starts_with("cannot run it: needs 1 more cpu"));
}

#[test]
fn a_bad_link_is_an_error_at_its_line() {
    for (link, cause) in [
        ("{between: [a, bb], rtt_ms: 1}", "did you mean \"b\""),
        ("{between: [a], rtt_ms: 1}", "must list 2 ends"),
        ("{between: [a, b], rtt_ms: -1}", "rtt_ms is -1"),
        ("{between: [c, a], rtt_ms: 1}", "duplicate link"),
    ] {
        TestDir::new()
            .with("f.yaml", format!("{SITES}\n  - {link}"))
            .run("place f.yaml")
            .exits(2)
            .says("f.yaml:11")
            .says(cause);
    }
}

#[test]
fn an_anchor_stays_on_a_draining_node_until_its_dependants_can_follow() {
    let answer = settle(
        "nodes: [{name: a, capacity: {cpu: 4}, status: draining}, {name: b, capacity: {cpu: 2}}]
workloads: [{name: db, requests: {cpu: 2}}, {name: side, colocate_with: db, requests: {cpu: 1}}]
allocations: [{workload: db, node: a}, {workload: side, node: a}]",
        "default",
    );
    assert!(
        nodes(&answer).is_empty()
            && answer["warnings"].to_string().contains("could not also take side"),
        "{answer}"
    );
}

#[test]
fn why_says_what_a_gang_or_a_preemption_makes_of_a_decision() {
    let test_dir = TestDir::new().with("p.yaml", "{preemption: true, scorers: []}").with(
        "f.yaml",
        "nodes: [{name: n, capacity: {cpu: 2}}]
workloads: [{name: low, priority: 1, requests: {cpu: 2}}, {name: high, requests: {cpu: 1}}, {name: x, gang: g}, {name: y, gang: g, requests: {cpu: 9}}]
allocations: [{workload: low, node: n}]",
    );
    test_dir
        .run("why high n f.yaml --policy p.yaml")
        .exits(0)
        .says("high/0 takes n by preempting low/0");
    test_dir
        .run("why x n f.yaml")
        .exits(0)
        .says("It is not placed, since gang g does not fit whole");
}
