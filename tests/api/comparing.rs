//! Which of two policies is better: the outcomes in a diff and in a shadow's report.

use serde_json::{Value, json};

use crate::server::{Server, eventually};
use crate::test_dir::{TestDir, each};

const FLEET: &str = "nodes:
  - {name: a, labels: {zone: x, price: 1}, capacity: {cpu: 4}, devices: {gpu: 2}, metrics: {temp: 40}}
  - {name: b, labels: {zone: y, price: 5}, capacity: {cpu: 4}, devices: {gpu: 2}}";

/// Two small replicas are placed by `headroom`, one on each node, and a large one then waits.
fn busy_server() -> Server {
    let server =
        Server::on(TestDir::new().with("fleet.yaml", FLEET), "fleet.yaml --policy headroom");
    server.ok("PUT /v1/policies/default/shadow", "extends: binpack");
    server.ok("PUT /v1/workloads/small", "{count: 2, requests: {cpu: 1, gpu: 1}}");
    server.ok("PUT /v1/workloads/large", "{requests: {cpu: 2, gpu: 2}}");
    server
}

#[test]
fn a_diff_and_a_shadow_give_the_fleet_that_each_policy_would_leave() {
    let server = busy_server();
    let before = server.get("/v1/fleet");
    let expected = json!({
        "workloads": 2,
        "replicas": 3,
        // Each node draws 60 W and a quarter of 270 W. Node b has no reading, so it is modelled.
        "from": {
            "unplaced": 1, "nodes_used": 2, "stranded_gpus": 2.0 / 3.0, "fullest_zone_percent": 50.0,
            "expected_watts": 255.0, "expected_peak_temp_c": 44.75, "expected_mean_temp_c": 42.375,
            "cost_total": 6.0, "cost_mean": 3.0, "cost_unknown": 0,
        },
        "to": {
            "unplaced": 0, "nodes_used": 2, "stranded_gpus": 0.0, "fullest_zone_percent": 100.0,
            "expected_watts": 390.0, "expected_peak_temp_c": 51.5, "expected_mean_temp_c": 145.0 / 3.0,
            "cost_total": 7.0, "cost_mean": 7.0 / 3.0, "cost_unknown": 0,
        },
    });
    let diff = server.ok("POST /v1/policies/default/diff", "cost: node.label.price");
    assert_eq!(diff["outcomes"], expected);

    let report = || server.get("/v1/policies/default/shadow?cost=node.label.price");
    eventually("the shadow has both requests", || report()["requests"] == 2);
    assert_eq!(report()["outcomes"], expected);
    assert_eq!(report()["scorers"], report()["scorers"], "reading it calls none of its scorers");
    assert_eq!(server.get("/v1/policies/default/shadow?outcomes=false")["outcomes"], Value::Null);
    assert_eq!(server.get("/v1/fleet"), before);
}

#[test]
fn the_commands_say_which_is_better_by_each_measure() {
    let server = busy_server();
    let run = server.run("policy diff preset:binpack --cost node.metric.temp").exits(0);
    let row = |label: &str| {
        let line = run.stdout.lines().find_map(|line| line.trim().strip_prefix(label));
        line.expect(label).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row("replicas unplaced"), "1 0 preset:binpack");
    assert_eq!(row("expected watts"), "255 390 default v1");
    assert_eq!(row("cost, total"), "40 80", "they are totals of different replicas");
    assert_eq!(row("replicas of unknown cost"), "1 1");
    run.says("Each is better by some measure.");
    server.run("policy shadow --cost node.lable.price").exits(2).says("^^^^^^^^^^^^^^^^");
}

#[test]
fn a_history_replays_from_the_allocations_that_the_server_started_with() {
    let fleet = format!(
        "{FLEET}\nworkloads: [{{name: old, count: 2, requests: {{cpu: 1}}}}]
allocations: [{{workload: old, node: b}}, {{workload: old, node: b}}]"
    );
    let cheapest = "scorers: [{plugin: formula, config: {score: -node.label.price}}]";
    let test_dir = TestDir::new().with("fleet.yaml", fleet).with("cheap.yaml", cheapest);
    let server = Server::on(test_dir, "fleet.yaml --policy binpack");
    assert_eq!(
        server.ok("PUT /v1/workloads/new", "requests: {cpu: 1}")["placements"][0]["node"],
        "b"
    );
    server.ok("PATCH /v1/workloads/old", "count: 3");
    server.ok("DELETE /v1/workloads/old", "");
    server.run("export --out now.yaml").exits(0);
    server.run("export --history --out history").exits(0);

    let line = "simulate now.yaml --trace history --policy cheap.yaml --cost node.label.price";
    let report = server.test_dir.run(&format!("{line} --json --each-job")).exits(0).json();
    let run = &report["policies"][0]["runs"][0];
    assert_eq!(each(&run["jobs"], "name"), ["old", "new", "old#2"]);
    let nodes: Vec<&Value> =
        run["jobs"].as_array().unwrap().iter().map(|job| &job["nodes"]).collect();
    assert_eq!(json!(nodes), json!([["b"], ["a"], ["a", "b"]]));
    // Half of its CPU was in use from the start: 32 °C, and 0.1 °C for each of 195 W.
    assert!(run["measures"]["peak_temp_c"].as_f64().unwrap() >= 51.5);
    let cost = run["measures"]["cost_mean"].as_f64().unwrap();
    assert!(1.0 < cost && cost < 5.0, "{cost}");
}

#[test]
fn after_a_restart_one_request_does_not_crowd_out_the_declared_workloads() {
    let mut server = busy_server();
    server.crash_and_restart();
    server.ok("PUT /v1/workloads/tiny", "{}");
    let no_gpus = "scorers: [{plugin: formula, config: {veto: workload.request.gpu > 0}}]";
    server.send("PUT /v1/policies/default", no_gpus).is(422, "1 of 3 recent requests");
}
