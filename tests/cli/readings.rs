//! Readings that no sensor can give, times that are still to come, and metrics that nobody reports.

use serde_json::{Value, json};

use crate::harness::{NOW, TestDir, nodes, place};

const IMPOSSIBLE: &str = "
nodes:
  - {name: n1, capacity: {cpu: 16}, metrics: {cpu_load: 20, temp: 91234}}
  - {name: n2, capacity: {cpu: 16}, metrics: {cpu_load: 20, temp: 50}}
  - {name: n3, capacity: {cpu: 16}, metrics: {cpu_load: 95, temp: -128}}
workloads: [{name: w, count: 3, requests: {cpu: 1}}]
allocations: [{workload: w, node: n1}, {workload: w, node: n1}]";

#[test]
fn an_impossible_temperature_neither_wins_nor_empties_a_node() {
    let test_dir = TestDir::new()
        .with("f.yaml", IMPOSSIBLE)
        .with("limit.yaml", "scorers: [{plugin: thermal, config: {limit: 85}}]");
    let run = test_dir.run("place f.yaml --json --policy cool --out out.json");
    assert_eq!(nodes(&run.json()), ["n2"]);
    run.says("reports temp -128, which is impossible")
        .says("temp is impossible on 2 of 3 nodes (n1, n3)");
    assert!(test_dir.read("out.json").contains("91234"), "the file keeps what was reported");

    // With no weight, only the scorer's veto could move a replica.
    test_dir.write("veto.yaml", "scorers: [{plugin: thermal, weight: 0, config: {limit: 85}}]");
    let plan = test_dir.run("rebalance f.yaml --json --objective policy --policy veto.yaml");
    assert_eq!(plan.says("impossible").json()["moves"], json!([]));
    test_dir.run("place f.yaml --policy limit.yaml").says("cannot check temp on 2 of 3 nodes");
}

#[test]
fn every_metric_with_bounds_is_unknown_outside_them_in_a_table_too() {
    for (metric, value, is_possible) in [
        ("temp", "-50", true),
        ("temp", "-273.15", false),
        ("temp", "255", false),
        ("gpu_temp", "2147483632", false),
        ("cpu_load", "-0.2", true),
        ("cpu_load", "-1", false),
        ("cpu_load", "6553", false),
        ("memory_used", "-3", false),
        ("watts", "-1", false),
        ("price", "-128", true),
    ] {
        let workload = format!(
            "workloads: [{{name: w, constraints: [{{attribute: node.metric.{metric}, operator: '>', value: -999}}]}}]"
        );
        let test_dir = TestDir::new()
            .with("n.csv", format!("node,metric.{metric}\na,{value}\n"))
            .with("w.yaml", workload);
        let run = test_dir.run("place n.csv w.yaml --policy binpack");
        assert_eq!(run.stderr.contains("impossible"), !is_possible, "{metric} {value}");
        run.exits(if is_possible { 0 } else { 3 });
    }
}

#[test]
fn a_time_in_the_future_counts_as_now_in_every_field() {
    let fleet = "
nodes: [{name: a, status: down, status_since: LATER, metrics: {temp: 40}, metrics_at: LATER}, {name: b}]
experience: [{workload: w, node: a, at: LATER}]
workloads: [{name: w, replace_after: 1m}, {name: big, requests: {cpu: 9}, submitted_at: LATER, waiting_since: LATER}]
allocations: [{workload: w, node: a, placed_at: LATER, moved: {at: LATER, objective: balance}}]";
    let test_dir = TestDir::new().with("f.yaml", fleet.replace("LATER", "2099-01-01T00:00:00Z"));
    test_dir
        .run(&format!("place f.yaml --now {NOW} --out out.yaml"))
        .says("status_since of \"a\" is 2099-01-01T00:00:00Z, which is in the future")
        .says("like 6 other times");
    assert!(!test_dir.read("out.yaml").contains("2099"), "{}", test_dir.read("out.yaml"));
    let later = test_dir.run("place out.yaml --json --now 2026-01-05T10:01:00Z").json();
    assert_eq!(nodes(&later), ["b"]);
}

#[test]
fn a_policy_that_reads_a_metric_which_no_node_reports_draws_a_warning() {
    let fleet = "nodes: [{name: a, metrics: {carbon: 5}}]\nworkloads: [{name: w}]";
    let policy = |metric: &str| {
        let rule = json!({"attribute": format!("node.metric.{metric}"), "operator": "<", "value": 9, "weight": 1});
        json!({"scorers": [{"plugin": "policy", "config": {"rules": [rule]}}]}).to_string()
    };
    let check = |metric: &str| -> Value {
        let test_dir = TestDir::new().with("f.yaml", fleet).with("p.yaml", policy(metric));
        test_dir.run("policy check p.yaml f.yaml --json").exits(0).json()["warnings"].take()
    };
    let start = "no node reports the metric";
    assert_eq!(
        check("crabon"),
        json!([format!(
            r#"{start} "crabon", which scorer "policy" reads; did you mean "carbon"?"#
        )])
    );
    assert_eq!(
        check("co2"),
        json!([format!(r#"{start} "co2", which scorer "policy" reads; the nodes report carbon"#)])
    );
    assert_eq!(check("carbon"), json!([]));
    assert_eq!(
        place(fleet, &policy("crabon"))["warnings"],
        json!([format!(r#"{start} "crabon"; did you mean "carbon"?"#)])
    );
}
