//! Queues in fleet files.

use serde_json::json;

use crate::harness::{NOW, TestDir, each, settle};

const TEAMS: &str = "nodes: [{name: n, capacity: {cpu: 4}}]
queues:
  - {name: vision, parent: research}
  - {name: research, limit: {cpu: 3}}
  - {name: shop}";

const BUSY: &str = "workloads:
  - {name: running, queue: shop, requests: {cpu: 4}, duration: 4h}
  - {name: urgent, queue: vision, priority: 70, requests: {cpu: 2}, duration: 2h}
  - {name: brief, queue: vision, requests: {cpu: 1}, duration: 10m}
  - {name: lengthy, queue: vision, requests: {cpu: 3}, duration: 9h}
  - {name: huge, queue: shop, requests: {cpu: 6}}
allocations: [{workload: running, node: n, placed_at: 2026-01-05T09:00:00Z}]";

fn busy() -> TestDir {
    TestDir::new().with("teams.yaml", TEAMS).with("busy.yaml", BUSY)
}

#[test]
fn teams_share_a_full_fleet_and_a_second_pass_changes_nothing() {
    let mut fleet = format!("{TEAMS}\nworkloads:\n");
    for (queue, jobs) in [("shop", 80), ("vision", 2)] {
        for job in 0..jobs {
            fleet +=
                &format!("  - {{name: {queue}-{job:02}, queue: {queue}, requests: {{cpu: 1}}}}\n");
        }
    }
    let answer = settle(&fleet, "default");
    let mut placed = each(&answer["placements"], "workload");
    placed.sort_unstable();
    assert_eq!(placed, ["shop-00", "shop-01", "vision-00", "vision-01"]);
    let test_dir = TestDir::new().with("f.yaml", fleet);
    test_dir.run("place f.yaml").exits(3).says("number 1 in its queue").says("and 68 more");
}

#[test]
fn a_table_names_queues_and_every_command_keeps_them() {
    let test_dir = busy().with("jobs.csv", "workload,Queue,count,cpu\ntrain,vision,4,1\n");
    let answer = test_dir.run("place teams.yaml jobs.csv --out placed.yaml --json").exits(3).json();
    assert_eq!(answer["workloads"][0]["waits_for"], "quota");
    assert_eq!(answer["workloads"][0]["nodes"], json!(["n", "n", "n"]));
    test_dir.run("status placed.yaml").exits(0).says("75.0%");
    test_dir.run("why train n placed.yaml").exits(0).says("limit of 3");
    test_dir.run("rebalance placed.yaml --out moved.json").exits(0);
    let moved: serde_json::Value = serde_json::from_str(&test_dir.read("moved.json")).unwrap();
    assert_eq!(each(&moved["queues"], "name"), ["research", "shop", "vision"]);
    assert_eq!(moved["workloads"][0]["queue"], "vision");
    test_dir.run("place placed.yaml --out ganeti.data").says("has no queues");
}

#[test]
fn without_queues_a_column_of_that_name_is_a_label() {
    let test_dir = TestDir::new()
        .with("inventory.csv", "name,cpu,queue\nn,4,batch\n")
        .with("jobs.csv", "workload,queue\nw,batch\n");
    let run = test_dir.run("place inventory.csv jobs.csv --out placed.json");
    run.exits(0).says("jobs.csv:2: column \"queue\" is read as a label");
    let placed: serde_json::Value = serde_json::from_str(&test_dir.read("placed.json")).unwrap();
    assert_eq!(placed["nodes"][0]["labels"], json!({"queue": "batch"}));
    assert_eq!(placed["workloads"][0]["labels"], json!({"queue": "batch"}));
}

#[test]
fn bad_queues_are_reported_with_their_file_and_line() {
    for (name, text, place, says) in [
        ("f.yaml", "queues:\n- {name: a, parent: b}\n- {name: b, parent: a}", 2, "a → b → a"),
        ("f.yaml", "queues:\n- {name: a}\n- {name: b, parent: shpo}", 3, "did you mean \"shop\"?"),
        ("f.yaml", "queues:\n- {name: shop}", 2, "the first is at teams.yaml:5"),
        ("f.yaml", "queues:\n- {name: a, guaranteed: {cpu: 2}, limit: {cpu: 1}}", 2, "its limit"),
        ("f.yaml", "queues:\n- name: a\n  garanteed: {}", 3, "did you mean \"guaranteed\"?"),
        (
            "f.yaml",
            "queues: [{name: a, max_priority: 1}]\nworkloads: [{name: w, queue: a}]",
            2,
            "at most 1",
        ),
        ("f.csv", "workload,queue\na,shop\nb,vison", 3, "did you mean \"vision\"?"),
    ] {
        let test_dir = busy().with(name, text);
        for command in ["place", "status", "rebalance", "why w n"] {
            let run = test_dir.run(&format!("{command} teams.yaml {name}"));
            run.exits(2).says(&format!("{name}:{place}: ")).says(says);
        }
    }
}

#[test]
fn place_says_what_each_workload_waits_for() {
    busy()
        .run(&format!("place teams.yaml busy.yaml --now {NOW}"))
        .exits(3)
        .says("waits for room, number 1 in its queue, expected to start 2026-01-05T13:00:00Z")
        .says("waits for room, number 2 in its queue, expected to start 2026-01-05T13:00:00Z")
        .says("the nearest, n, lacks 2 cpu");
}

#[test]
fn why_says_which_of_two_workloads_goes_first() {
    let test_dir = busy();
    let why = |line: &str| test_dir.run(&format!("why {line} teams.yaml busy.yaml --now {NOW}"));
    why("brief --behind urgent").exits(0).says("urgent is ahead of brief: its priority is 70");
    why("huge --behind brief").exits(0).says("brief is ahead of huge: queue research");
    why("brief --behind running").exits(2).says("is not waiting");
    test_dir.run("why brief").exits(2).says("<NODE>");
}

#[test]
fn why_gives_the_points_of_each_scorer_in_the_order() {
    let test_dir = busy().with("p.yaml", "{scorers: [], order: [{plugin: short-first}]}");
    let why = |line: &str| test_dir.run(&format!("why {line} teams.yaml busy.yaml --now {NOW}"));
    why("lengthy --behind brief --policy p.yaml").exits(0).says("short-first").says("total");
    let precedence = why("lengthy --behind brief --policy p.yaml --json").json();
    assert_eq!(precedence["decided_by"], "order");
    assert_eq!(precedence["ahead"]["scores"][0]["points"], precedence["ahead"]["total"]);
}
