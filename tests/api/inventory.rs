//! Nodes, their telemetry, and lists.

use serde_json::json;

use crate::server::{BY_HEAT, Server, eventually};
use crate::test_dir::each;

#[test]
fn the_nightly_sync_leaves_a_cordon_in_place() {
    let mut server = Server::start("");
    server.ok("PATCH /v1/nodes/idle", "{eligible: false, status: draining, sets: {images: [web]}}");
    let (before, node) = (server.revision(), server.get("/v1/nodes/idle"));
    let sync = "nodes: [{name: idle, capacity: {cpu: 4, memory: 8Gi}, labels: {zone: b}}]";
    assert_eq!(
        server.ok("POST /v1/nodes", sync),
        json!({"revision": before, "added": 0, "changed": 0, "unchanged": 1, "warnings": []})
    );
    server.crash_and_restart();
    assert_eq!((server.get("/v1/nodes/idle"), server.winner()), (node.clone(), "cold".into()));

    let grown = server.ok("PUT /v1/nodes/idle", "capacity: {cpu: 8}");
    for kept in ["eligible", "status", "status_since", "sets", "metrics"] {
        assert!(grown[kept] == node[kept] && !grown[kept].is_null(), "{kept}");
    }
    assert_eq!((&grown["capacity"], &grown["labels"]), (&json!({"cpu": 8}), &json!(null)));
}

#[test]
fn a_patch_merges_and_null_removes() {
    let server = Server::start("");
    server.ok("PATCH /v1/nodes/idle", "eligible: false");
    let node = server.ok("PATCH /v1/nodes/idle", r#"{"labels": {"zone": null, "py": 3.10}, "capacity": {"cpu": 9}, "eligible": null, "metrics": {"fan": 3}}"#);
    assert_eq!(
        (&node["labels"], &node["capacity"], &node["eligible"]),
        (&json!({"py": "3.10"}), &json!({"cpu": 9, "memory": "8Gi"}), &json!(true))
    );
    assert_eq!(node["metrics"], json!({"cpu_load": 10.0, "fan": 3.0, "temp": 70.0}));
}

#[test]
fn an_occupied_node_is_removed_only_by_force_and_its_replicas_move() {
    let server = Server::start("");
    server.ok("POST /v1/workloads", "workloads: [{name: web}, {name: zagent, kind: system}]");
    server.send("DELETE /v1/nodes/idle", "").is(409, "holds 2 replicas");
    assert_eq!(
        each(&server.ok("DELETE /v1/nodes/idle?force=true", "")["removed"], "workload"),
        ["web", "zagent"]
    );
    eventually("web moves", || server.get("/v1/workloads/web")["nodes"] == json!(["cold"]));
    server.ok("PUT /v1/nodes/new", "{}");
    eventually("the agent follows", || {
        server.get("/v1/workloads/zagent")["nodes"] == json!(["cold", "new"])
    });
}

#[test]
fn samples_merge_by_name_make_no_revision_and_the_newest_wins() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    let before = server.revision();
    let reply = server.ok(
        "POST /v1/metrics",
        "samples: [{node: idle, metrics: {temp: 20}}, {node: gone, metrics: {temp: 1}}]",
    );
    assert_eq!(reply, json!({"accepted": 1, "warnings": ["there is no node named \"gone\""]}));
    server.ok(
        "POST /v1/metrics",
        "samples: [{node: idle, metrics: {temp: 99}, at: 2020-01-01T00:00:00Z}]",
    );
    assert_eq!(
        (server.winner(), &server.get("/v1/nodes/idle")["metrics"]),
        ("idle".into(), &json!({"cpu_load": 10.0, "temp": 20.0}))
    );

    server.ok(
        "POST /v1/metrics",
        "samples: [{node: cold, metrics: {temp: 1}, at: 2999-01-01T00:00:00Z}]",
    );
    server.ok("POST /v1/metrics", "samples: [{node: cold, metrics: {temp: 50}}]");
    assert_eq!(
        (server.winner(), server.revision()),
        ("idle".into(), before),
        "a wrong clock does not pin a reading"
    );
    server.send("POST /v1/metrics", "samples: [{node: gone, metrics: {}}]").is(404, "gone");
    server
        .send("POST /v1/metrics", "samples: [{metrics: {}}]")
        .is(400, "either a node or a selector");
}

#[test]
fn a_selector_covers_later_nodes_and_telemetry_outlives_a_shutdown() {
    let mut server = Server::start("");
    server.ok("POST /v1/metrics", "samples: [{selector: {zone: a}, metrics: {carbon: 120}}]");
    assert_eq!(server.terminate(), Some(0));
    server.crash_and_restart();
    server.ok("PUT /v1/nodes/later", "labels: {zone: a}");
    let carbon = ["cold", "idle", "later"]
        .map(|node| server.get(&format!("/v1/nodes/{node}"))["metrics"]["carbon"].as_f64());
    assert_eq!(carbon, [Some(120.0), None, Some(120.0)]);
}

#[test]
fn a_pending_replica_is_placed_once_a_node_cools() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 30}}]");
    server.ok("PUT /v1/workloads/w", "{}");
    assert!(
        server.get("/v1/workloads/w")["summary"].as_str().unwrap().contains("vetoed by thermal")
    );
    server.ok("POST /v1/metrics", "samples: [{node: idle, metrics: {temp: 25}}]");
    eventually("it is placed", || server.get("/v1/workloads/w")["nodes"] == json!(["idle"]));
}

#[test]
fn pages_add_up_to_the_whole_list() {
    let server = Server::start("");
    server.ok(
        "POST /v1/workloads",
        "workloads: [{name: a/1, count: 12}, {name: b}, {name: c, count: 2}]",
    );
    for (path, field, total) in [
        ("allocations?", "allocations", 15),
        ("allocations?node=idle&", "allocations", 0),
        ("nodes?", "nodes", 2),
        ("workloads?", "workloads", 3),
        ("decisions?", "decisions", 15),
    ] {
        let whole = server.get(&format!("/v1/{path}"))[field].as_array().unwrap().clone();
        let (mut paged, mut after) = (Vec::new(), String::new());
        loop {
            let page = server.get(&format!("/v1/{path}limit=2{after}"));
            paged.extend(page[field].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { break };
            after = format!("&after={next}");
        }
        assert_eq!(paged, whole, "{path}");
        assert!(whole.len() == total || (total == 0 && whole.len() > 2), "{path}");
    }
}

#[test]
fn a_node_that_loses_a_device_renumbers_no_replica() {
    let server = Server::start("");
    server.ok("PUT /v1/nodes/g", "devices: {gpu: 3}");
    server.ok("PUT /v1/workloads/w", "{count: 3, requests: {gpu: 1}}");
    let before = server.revision();
    server
        .send("PATCH /v1/nodes/g", "devices: {gpu: 2}")
        .is(200, "lost 1 replica with its devices");
    let events = server.send(&format!("GET /v1/events?after={before}&follow=false"), "");
    events.is(
        200,
        r#"{"release":{"workload":"w","replica":2,"node":"g","reason":"its device is gone"}}"#,
    );
    assert_eq!(server.get("/v1/workloads/w")["nodes"], json!(["g", "g"]));
}

#[test]
fn a_change_that_drops_a_taint_or_overbooks_says_so() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/w", "requests: {cpu: 3}");
    server.ok("PATCH /v1/nodes/idle", "taints: [{key: maint}]");
    let warnings = [
        "node \"idle\" no longer has the taint maint:NoSchedule",
        "existing allocations overbook idle (cpu)",
    ];
    assert_eq!(
        server.ok("POST /v1/nodes", "nodes: [{name: idle, capacity: {cpu: 1}}]")["warnings"],
        json!(warnings)
    );
}

#[test]
fn a_report_that_would_take_too_long_to_spread_is_refused() {
    let server = Server::start("");
    let empty = json!({"samples": vec![json!({"selector": {}, "metrics": {}}); 1001]});
    server.send("POST /v1/metrics", empty.to_string()).is(400, "metrics under selectors");
    let nodes: Vec<_> = (0..1000).map(|index| json!({"name": format!("n{index}")})).collect();
    server.ok("POST /v1/nodes", json!({"nodes": nodes}).to_string());
    let metrics: serde_json::Value = (0..1000).map(|index| (format!("m{index}"), 1)).collect();
    server
        .send(
            "POST /v1/metrics",
            json!({"samples": [{"selector": {}, "metrics": metrics}]}).to_string(),
        )
        .is(400, "readings");
}
