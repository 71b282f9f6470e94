//! `billet why`.

use serde_json::json;

use crate::harness::{TestDir, each};

fn test_dir() -> TestDir {
    let fleet = "nodes:
  - {name: cold, capacity: {memory: 8Gi}, metrics: {cpu_load: 60, temp: 40}}
  - {name: idle, capacity: {memory: 4Gi}, metrics: {cpu_load: 10, temp: 70}}
  - {name: poor, capacity: {memory: 8Gi}, metrics: {cpu_load: 70, temp: 80}}
  - {name: tiny, capacity: {memory: 3584Mi}, labels: {os: windows}, taints: [{key: ml}], status: draining}
workloads:
  - {name: web, count: 2, requests: {memory: 4Gi}, constraints: [{attribute: os, operator: '!=', value: windows}]}";
    TestDir::new().with("f.yaml", fleet)
}

#[test]
fn a_loser_learns_the_margin_its_parts_and_the_weight_that_would_turn_it() {
    let command = "why web cold f.yaml --policy cool --replica 0";
    let why = test_dir().run(&format!("{command} --json")).exits(0).json();
    assert_eq!(
        (&why["outcome"], &why["winner"], &why["rank"], &why["margin"]),
        (&json!("lost"), &json!("idle"), &json!(2), &json!(-20.0))
    );
    assert_eq!(
        why["differences"],
        json!([{"scorer": "load", "points": -50.0}, {"scorer": "thermal", "points": 30.0}])
    );
    assert_eq!(why["weight_change"], json!({"scorer": "load", "from": 1.0, "to": 0.6}));
    test_dir()
        .run(command)
        .says("cold loses web/0 to idle by 20.0 points")
        .says("if the weight of load were 0.6 instead of 1");
}

#[test]
fn a_node_that_is_worse_in_every_way_is_told_so() {
    test_dir()
        .run("why web poor f.yaml --policy cool")
        .exits(0)
        .says("No change to a single weight would make poor win");
}

#[test]
fn a_node_that_gets_a_later_replica_is_shown_winning_it() {
    test_dir()
        .run("why web cold f.yaml --policy cool")
        .exits(0)
        .says("cold wins web/1, ahead of poor by 50.0 points");
    test_dir().run("why web idle f.yaml --policy cool --replica 1").says("needs 4Gi more memory");
}

#[test]
fn a_refused_node_gets_every_filter_and_by_how_much() {
    let why = test_dir().run("why web tiny f.yaml --json").exits(0).json();
    let reasons = [
        "draining",
        "taint ml:NoSchedule is not tolerated",
        "needs os != windows, but os is \"windows\"",
        "needs 512Mi more memory (asks for 4Gi; 3.5Gi of 3.5Gi is free)",
    ];
    assert_eq!(
        (each(&why["refusals"], "reason"), &why["outcome"]),
        (reasons.to_vec(), &json!("refused"))
    );
}

#[test]
fn workloads_that_go_first_have_taken_their_room() {
    let test_dir = test_dir().with(
        "first.yaml",
        "workloads: [{name: db, priority: 99, at: [idle], requests: {memory: 1Gi}}]",
    );
    test_dir.run("why web idle f.yaml first.yaml").says("needs 1Gi more memory");
}

#[test]
fn a_replica_that_already_runs_is_weighed_afresh() {
    let test_dir = test_dir();
    test_dir.run("place f.yaml --policy cool --out placed.yaml").exits(0);
    test_dir
        .run("why web idle placed.yaml --policy cool")
        .exits(0)
        .says("web/0 already runs on idle")
        .says("idle wins web/0");
}

#[test]
fn a_system_workload_has_no_losers() {
    test_dir()
        .with("s.yaml", "workloads: [{name: agent, kind: system}]")
        .run("why agent poor f.yaml s.yaml")
        .says("poor gets a replica of agent");
}

#[test]
fn unknown_names_are_bad_input() {
    test_dir().run("why wbe cold f.yaml").exits(2).says("did you mean \"web\"?");
    test_dir().run("why web clod f.yaml").exits(2).says("did you mean \"cold\"?");
    test_dir().run("why web cold f.yaml --replica 7").exits(2).says("has no replica 7");
}
