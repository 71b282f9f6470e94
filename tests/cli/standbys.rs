//! Standbys, N+1 and the balance score.

use serde_json::json;

use crate::harness::{TestDir, each, nodes, replicas, settle};

const MIRRORED: &str = "standby: {holds: [disk], reserves: [memory]}";

fn node(name: &str, memory: u8, rest: &str) -> String {
    format!("{{name: {name}, capacity: {{memory: {memory}, disk: 10}}, {rest}}}")
}

#[test]
fn a_standby_needs_its_disk_and_more_free_memory_than_any_one_node_would_bring() {
    for (memory, disk, count, placed) in [(9, 1, 2, 2), (8, 1, 2, 1), (4, 1, 1, 0), (99, 6, 2, 1)] {
        let fleet = format!(
            "nodes: [{{name: a, capacity: {{memory: 99, disk: 99}}}}, {}]\nworkloads: [{{name: w, count: {count}, requests: {{memory: 4, disk: {disk}}}, affinities: [{{attribute: node.name, value: a}}], {MIRRORED}}}]",
            node("b", memory, "")
        );
        let answer = settle(&fleet, "scorers: [{plugin: policy}]");
        let on_a = answer["placements"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["node"] == "a" && it["standby"] == "b");
        assert_eq!(on_a.count(), placed, "{fleet}");
    }
    let alone = settle(
        &format!("nodes: [{}]\nworkloads: [{{name: w, {MIRRORED}}}]", node("a", 9, "")),
        "default",
    );
    assert!(each(&alone["unplaced"], "reason")[0].starts_with("no standby for a"));
}

#[test]
fn no_placement_takes_what_a_failover_needs() {
    let fleet = |memory: u8| {
        format!(
            "nodes: [{}, {}]\nworkloads: [{{name: vm, requests: {{memory: 4}}, {MIRRORED}}}, {{name: w, at: [b], requests: {{memory: {memory}}}}}]\nallocations: [{{workload: vm, node: a, standby: b}}]",
            node("a", 9, ""),
            node("b", 9, "")
        )
    };
    assert_eq!(nodes(&settle(&fleet(4), "default")), ["b"]);
    assert_eq!(
        each(&settle(&fleet(5), "default")["unplaced"][0]["rejected"], "code"),
        ["pinned", "failover"]
    );
}

#[test]
fn a_replica_that_keeps_its_old_size_gets_a_standby_with_room_for_that_size() {
    // It has asked for less memory, and for more cpu than any node has.
    let standby = |memory: u8| {
        let fleet = format!(
            "nodes: [{{name: a, capacity: {{cpu: 1, memory: 9}}}}, {}]\nworkloads: [{{name: w, requests: {{cpu: 2, memory: 1}}, on_resize: migrate, {MIRRORED}}}]\nallocations: [{{workload: w, node: a, size: {{requests: {{cpu: 1, memory: 6}}}}}}]",
            node("b", memory, "")
        );
        settle(&fleet, "default")["standbys"][0]["standby"].clone()
    };
    assert_eq!(standby(7), "b");
    assert_eq!(standby(6), json!(null));
}

#[test]
fn a_standby_takes_over_and_a_lost_one_is_replaced() {
    let fleet = |a: &str, b: &str| {
        let nodes = [node("a", 9, a), node("b", 9, b), node("c", 99, "")].join(", ");
        settle(
            &format!(
                "nodes: [{nodes}]\nworkloads: [{{name: w, requests: {{memory: 4, disk: 1}}, {MIRRORED}}}]\nallocations: [{{workload: w, node: a, standby: b}}]"
            ),
            "headroom",
        )
    };
    let answer = fleet("status: down", "eligible: false");
    assert_eq!(
        (replicas(&answer["removed"]), nodes(&answer), each(&answer["placements"], "standby")),
        (vec!["w/0@a".into()], vec!["b"], vec!["c"])
    );
    assert_eq!(answer["placements"][0]["reason"], "fails over from a: down");
    for status in ["status: down", "status: draining"] {
        let answer = fleet("", status);
        assert_eq!((nodes(&answer).len(), each(&answer["standbys"], "standby")), (0, vec!["c"]));
    }
    let drained = fleet("status: draining", "");
    assert_eq!((nodes(&drained), each(&drained["placements"], "standby")), (vec!["c"], vec!["b"]));
}

#[test]
fn the_parts_of_the_score_are_as_defined() {
    let test_dir = TestDir::new().with(
        "f.yaml",
        format!(
            "nodes:
  - {{name: a, capacity: {{cpu: 4, memory: 16, disk: 10}}, reserved: {{memory: 4}}, overcommit: {{cpu: 2}}}}
  - {{name: b, capacity: {{cpu: 4, memory: 4, disk: 20}}}}
  - {{name: gone, capacity: {{cpu: 1, memory: 8, disk: 10}}, status: down}}
workloads: [{{name: w, count: 2, requests: {{cpu: 2, memory: 4, disk: 5}}, {MIRRORED}}}]
allocations: [{{workload: w, node: a, standby: b}}, {{workload: w, node: gone, standby: b}}]"
        ),
    );
    // With two nodes up, cv is a quarter of the difference between them.
    let expected = json!({"free_mem_cv": 0.125, "free_disk_cv": 0.0, "reserved_mem_cv": 0.25, "vcpu_ratio_cv": 0.125, "n1_score": 0.5, "offline_score": 0.25, "total": 1.25});
    let status = test_dir.run("status f.yaml --json").exits(0).json();
    assert_eq!(
        (&status["balance"], &status["n1_failures"], &status["utilisation"]["disk"]["used"]),
        (&expected, &json!(["b"]), &json!(15.0))
    );
    assert_eq!(
        test_dir.run("status f.yaml --json --weights n1_score=3,offline_score=0").json()["balance"]
            ["total"],
        2.0
    );
    test_dir.run("status f.yaml --weights n1_scor=3").exits(2).says("did you mean \"n1_score\"");
}

#[test]
fn the_balance_plugin_scores_the_real_change_of_the_total() {
    let test_dir = TestDir::new().with(
        "f.yaml",
        "nodes: [{name: a, capacity: {cpu: 8, memory: 16}}, {name: b, capacity: {cpu: 4, memory: 32}}, {name: c, capacity: {cpu: 8, memory: 8}}]
workloads: [{name: old, requests: {cpu: 3, memory: 2}}, {name: w, requests: {cpu: 1, memory: 4}}]
allocations: [{workload: old, node: a}]",
    );
    let total = |files: &str| {
        test_dir.run(&format!("status {files} --json")).json()["balance"]["total"].as_f64().unwrap()
    };
    let answer = test_dir.run("place f.yaml --policy balance --json").exits(0).json();
    for candidate in answer["placements"][0]["candidates"].as_array().unwrap() {
        test_dir.write(
            "more.yaml",
            format!("allocations: [{{workload: w, node: {}}}]", candidate["node"]),
        );
        let points = -900.0 * (total("f.yaml more.yaml") - total("f.yaml"));
        assert!(
            (candidate["total"].as_f64().unwrap() - points).abs() < 1e-9,
            "{candidate} against {points}"
        );
    }
    assert_eq!(nodes(&answer), ["b"]);
}
