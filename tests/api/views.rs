//! The routes that the console leans on. `tests/console` drives the console itself.

use serde_json::json;

use crate::server::{BY_HEAT, BY_LOAD, FLEET, Server, eventually, stand_in};
use crate::test_dir::{TestDir, each, nodes};

#[test]
fn other_weights_change_one_answer_and_leave_no_trace() {
    let server = Server::start("--policy cool");
    server.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    let ask = |weights| {
        server.send(
            "POST /v1/placements",
            format!("{{workloads: [{{name: w}}], weights: {weights}}}"),
        )
    };
    let answer = ask("{thermal: 3}").json();
    assert_eq!((nodes(&answer), &answer["placements"][0]["total"]), (vec!["cold"], &json!(-80.0)));
    assert!(answer["policy"]["version"].is_null());
    ask("{therml: 1}").is(400, "did you mean \"thermal\"");
    ask("{load: -1}").is(400, "the weight of load");
    let why = server.ok(
        "POST /v1/why",
        "{workload: w, node: cold, workloads: [{name: w, policy: default}], weights: {load: 0}}",
    );
    assert_eq!(why["outcome"], "won");

    assert_eq!(server.ok("POST /v1/policies/default/diff", "{}")["requests"], 0);
    let live = server.ask();
    assert!(nodes(&live) == ["idle"] && live["policy"]["digest"] != answer["policy"]["digest"]);
}

#[test]
fn a_whole_policy_can_be_tried_on_workloads_as_they_were_typed() {
    let server = Server::start("");
    let ask = |text: &str, scorer| {
        let body = json!({"workloads_text": text, "try_policy": {"scorers": [scorer]}});
        server.send("POST /v1/placements", body.to_string())
    };
    let formula = |score| json!({"plugin": "formula", "config": {"score": score}});
    let typed = "{workloads: [{name: x}]}";
    assert_eq!(nodes(&ask(typed, formula("node.metric.temp")).json()), ["idle"]);
    assert_eq!(nodes(&ask(typed, formula("node.metric.cpu_load")).json()), ["cold"]);
    ask(typed, formula("1 +")).is(422, "formula");
    let registry = stand_in(|_, _| String::new());
    ask(typed, json!({"plugin": format!("oci://{registry}/ops/mine:1")})).is(422, "pulls nothing");
    ask("workloads:\n  - nmae: x", formula("1")).is(400, "workloads_text:2");
    assert_eq!(server.ok("POST /v1/policies/default/diff", "{to: default}")["requests"], 0);
}

#[test]
fn a_shadows_counts_start_over_when_the_live_policy_changes() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_LOAD);
    server.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    server.ask();
    let requests = || server.get("/v1/policies/default/shadow?outcomes=false")["requests"].take();
    eventually("the shadow has scored the request", || requests() == 1);
    server.ok("POST /v1/policies/default/rollback", "");
    assert_eq!(requests(), 0);
}

#[test]
fn a_shadow_that_was_replaced_is_not_stopped_by_its_old_digest() {
    let server = Server::start("");
    let stop = |shadow: serde_json::Value| {
        let digest = shadow["shadow"]["digest"].as_str().unwrap().to_owned();
        server.send(&format!("DELETE /v1/policies/default/shadow?if_digest={digest}"), "")
    };
    let seen = server.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    let unseen = server.ok("PUT /v1/policies/default/shadow", BY_LOAD);
    stop(seen).is(412, "look again");
    stop(unseen).is(200, "");
}

#[test]
fn a_node_says_what_is_stale_and_what_holds_up_its_drain() {
    let server = Server::start("");
    server.ok("PUT /v1/nodes/old", "{metrics: {temp: 50}, metrics_at: 2020-01-01T00:00:00Z}");
    assert_eq!(server.get("/v1/nodes/old/condition"), json!({"stale_metrics": ["temp"]}));

    let running = "{workloads: [
        {name: moving, count: 2, disruption_limit: 1},
        {name: picky, constraints: [{attribute: zone, value: a}]},
        {name: pinned, at: [cold]}],
      allocations: [{workload: moving, node: cold}, {workload: moving, node: cold}]}";
    server.ok("POST /v1/workloads", running);
    server.ok("PATCH /v1/nodes/cold", "{status: draining}");
    let drain = || server.get("/v1/nodes/cold/condition")["drain"].take();
    eventually("one replica is moving", || drain()["migrating"] == 1);
    assert_eq!(drain()["left"], 4);
    let obstacles = drain()["obstacles"].to_string();
    for reason in ["pinned with at (pinned/0)", "disruption limit of 1", "needs zone = a"] {
        assert!(obstacles.contains(reason), "no {reason:?} in {obstacles}");
    }
}

#[test]
fn a_replica_that_a_plan_moved_or_that_failed_over_has_a_decision() {
    let server = Server::start("");
    let crowded = "{workloads: [{name: w, count: 2, requests: {cpu: 2, memory: 4Gi}}],
      allocations: [{workload: w, node: cold}, {workload: w, node: cold}]}";
    server.ok("POST /v1/workloads", crowded);
    server.ok("POST /v1/rebalance", "{apply: true, max_moves: 1}");
    let latest = |workload: &str| {
        server.get(&format!("/v1/decisions?workload={workload}&limit=1"))["decisions"][0].take()
    };
    assert_eq!(latest("w")["node"], "idle");
    assert!(latest("w")["reason"].as_str().unwrap().starts_with("moves off cold by a rebalancing"));

    server.ok("DELETE /v1/workloads/w", "");
    let answer = server.ok("PUT /v1/workloads/vm", "{requests: {memory: 1Gi}, standby: {}}");
    server.ok(&format!("DELETE /v1/nodes/{}?force", nodes(&answer)[0]), "");
    assert_eq!(latest("vm")["node"], answer["placements"][0]["standby"]);
    assert!(latest("vm")["reason"].as_str().unwrap().starts_with("fails over from"));
}

#[test]
fn the_metrics_show_capacity_cordons_and_waits() {
    let test_dir = TestDir::new().with("f.yaml", FLEET).with("q.yaml", "queues: [{name: team}]");
    let server = Server::on(test_dir, "f.yaml --queues q.yaml");
    server.ok("PATCH /v1/nodes/cold", "{eligible: false}");
    server.ok("PUT /v1/workloads/w", "{queue: team, count: 2, requests: {cpu: 3}}");
    let metrics = server.send("GET /metrics", "").text;
    for line in [
        "billet_capacity{resource=\"cpu\"} 8.0",
        "billet_used{resource=\"cpu\"} 3.0",
        "billet_nodes_by_status{status=\"ready\"} 1.0",
        "billet_nodes_by_status{status=\"cordoned\"} 1.0",
        "billet_queue_wait_seconds_count{queue=\"team\"} 1",
    ] {
        assert!(metrics.lines().any(|own| own == line), "no {line} in {metrics}");
    }
    let is_idle = || server.send("GET /metrics", "").text.contains("oldest_pending_seconds 0.0\n");
    eventually("the second replica's wait shows", || !is_idle());
    server.ok("DELETE /v1/workloads/w", "");
    assert!(is_idle());
}

#[test]
fn the_heat_map_has_fresh_readings_or_the_fullest_resource() {
    let server = Server::start("");
    server.ok("PUT /v1/nodes/old", "{metrics: {temp: 50}, metrics_at: 2020-01-01T00:00:00Z}");
    server.ok("PUT /v1/workloads/w", "{at: [cold], requests: {cpu: 1, memory: 6Gi}}");
    let column = |query: &str, field: &str| {
        let cells = server.get(&format!("/v1/heatmap?{query}"))["cells"].take();
        cells.as_array().unwrap().iter().map(|it| it[field].clone()).collect::<serde_json::Value>()
    };
    assert_eq!(column("metric=temp", "value"), json!([40.0, 70.0, null]));
    assert_eq!(column("", "value"), json!([75.0, 0.0, null]));
    assert_eq!(column("by=zone&after=cold", "group"), json!(["b", null]));
}

#[test]
fn only_workloads_that_lack_something_are_listed_as_pending() {
    let server = Server::start("");
    let workloads = "[{name: a, requests: {cpu: 9}}, {name: b}, {name: c, kind: system}, {name: d, count: 3, requests: {cpu: 4}}]";
    server.ok("POST /v1/workloads", format!("workloads: {workloads}"));
    assert_eq!(each(&server.get("/v1/workloads?pending")["workloads"], "name"), ["a", "d"]);
    assert_eq!(each(&server.get("/v1/workloads?pending&after=a")["workloads"], "name"), ["d"]);
}

#[test]
fn every_file_of_the_console_is_built_in() {
    let (server, folder) =
        (Server::start(""), crate::test_dir::checkout().join("host/server/console"));
    let names = std::fs::read_dir(&folder)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|it| !it.ends_with(".ts") && !it.ends_with(".json")) {
        let reply = server.send(&format!("GET /console/{name}"), "").is(200, "");
        assert_eq!(reply.text, std::fs::read_to_string(folder.join(&name)).unwrap());
    }
    let page = server.send("GET /", "").is(200, "<title>Billet</title>");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
}
