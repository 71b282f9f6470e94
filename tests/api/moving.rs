//! Moves that fail, and workloads that change size while they run.

use serde_json::{Value, json};

use crate::server::{Server, eventually};
use crate::test_dir::TestDir;

/// Nodes a, b and so on, with so many CPUs each. `binpack` fills the first by name first.
fn server_with(cpus: &[u32]) -> Server {
    let nodes: Value = (cpus.iter().zip('a'..))
        .map(|(cpu, name)| json!({"name": name, "capacity": {"cpu": cpu}}))
        .collect();
    let test_dir = TestDir::new().with("fleet.json", json!({"nodes": nodes}).to_string());
    Server::on(test_dir, "fleet.json --policy binpack")
}

fn await_migration(server: &Server) -> Value {
    let migration = || server.get("/v1/migrations")["migrations"][0].clone();
    eventually("a move began", || !migration().is_null());
    migration()
}

fn report_move(server: &Server, success: bool) {
    server.ok("POST /v1/migrations", format!("{{workload: w, replica: 0, success: {success}}}"));
}

#[test]
fn a_failed_move_is_tried_again_later_and_elsewhere() {
    let mut server = server_with(&[8, 8, 8]);
    server.ok("PUT /v1/workloads/w", "requests: {cpu: 1}");
    server.ok("PATCH /v1/nodes/a", "status: draining");
    assert_eq!(await_migration(&server)["node"], "b");
    report_move(&server, false);
    server.crash_and_restart();

    let time = |text: &Value| text.as_str().unwrap().parse::<billet_engine::Timestamp>().unwrap();
    let waited_ms = |it: &Value| time(&it["placed_at"]).since(time(&it["failed_moves"]["at"])).ms();
    let second = await_migration(&server);
    assert!(second["node"] == "c" && waited_ms(&second) >= 1000, "{second}");
    report_move(&server, false);
    let third = await_migration(&server);
    assert!(third["node"] == "b" && waited_ms(&third) >= 2000, "{third}");
    report_move(&server, true);
    assert_eq!(server.get("/v1/allocations")["allocations"][0].get("failed_moves"), None);
}

#[test]
fn a_failed_move_of_a_standby_is_tried_again_elsewhere() {
    let server = server_with(&[8, 8, 8, 8]);
    server.ok("PUT /v1/workloads/w", "{requests: {cpu: 1}, standby: {holds: [cpu]}}");
    server.ok("PATCH /v1/nodes/b", "status: draining");
    assert_eq!(await_migration(&server)["standby"], "c");
    report_move(&server, false);
    assert_eq!(await_migration(&server)["standby"], "d");
}

/// The CPUs that are booked on each node.
fn used(server: &Server, nodes: &[&str]) -> Vec<f64> {
    let fleet = server.get("/v1/fleet");
    let cpus = |allocation: &Value, size: &str| {
        let workloads = fleet["workloads"].as_array().unwrap();
        let workload = workloads.iter().find(|it| it["name"] == allocation["workload"]).unwrap();
        let amount = &allocation.get(size).unwrap_or(workload)["requests"]["cpu"];
        amount.to_string().trim_matches('"').parse::<f64>().unwrap()
    };
    let on = |node: &&str| {
        let allocations = fleet["allocations"].as_array().unwrap().iter();
        let own = allocations.clone().filter(|it| it["node"] == *node).map(|it| cpus(it, "size"));
        let leaving = allocations.filter(|it| it["migrating_from"] == *node);
        own.chain(leaving.map(|it| cpus(it, "migrating_from_size"))).sum::<f64>()
    };
    nodes.iter().map(on).collect()
}

#[test]
fn a_replica_that_outgrows_its_node_migrates_if_it_asks_to() {
    let server = server_with(&[4, 8]);
    server.ok("PUT /v1/workloads/w", "{requests: {cpu: 3}, on_resize: migrate}");
    let in_place = server.ok("PATCH /v1/workloads/w", "requests: {cpu: 4}");
    assert_eq!((&in_place["placements"], used(&server, &["a", "b"])), (&json!([]), vec![4.0, 0.0]));

    let moved = server.ok("PATCH /v1/workloads/w", "requests: {cpu: 6}");
    assert_eq!(
        (&moved["removed"], &moved["placements"][0]["migrating_from"]),
        (&json!([]), &json!("a"))
    );
    assert_eq!(used(&server, &["a", "b"]), [4.0, 6.0]);
    report_move(&server, false);
    await_migration(&server);
    report_move(&server, true);
    assert_eq!(used(&server, &["a", "b"]), [0.0, 6.0]);
}

#[test]
fn a_replica_with_nowhere_to_grow_keeps_running_until_there_is_room() {
    let mut server = server_with(&[8]);
    server.ok("PUT /v1/workloads/w", "{requests: {cpu: 3}, on_resize: migrate}");
    server.ok("PUT /v1/workloads/other", "{priority: 1, requests: {cpu: 4}}");
    let answer = server.ok("PATCH /v1/workloads/w", "requests: {cpu: 6}");
    assert_eq!((&answer["removed"], &answer["workloads"][0]["nodes"]), (&json!([]), &json!(["a"])));
    assert!(
        answer["warnings"][0].as_str().unwrap().starts_with("w/0 keeps its old size"),
        "{answer}"
    );
    server.crash_and_restart();
    assert_eq!(used(&server, &["a"]), [7.0]);

    server.ok("DELETE /v1/workloads/other", "");
    eventually("it has grown", || used(&server, &["a"]) == [6.0]);
    server.send("GET /v1/events?oldest&follow=false", "").is(200, "\"resize\"");
}

#[test]
fn a_workload_that_grows_in_mid_move_overbooks_neither_node() {
    let server = server_with(&[8, 8]);
    server.ok("PUT /v1/workloads/pinned", "{at: [a], requests: {cpu: 4}}");
    server.ok("PUT /v1/workloads/w", "requests: {cpu: 4}");
    server.ok("PATCH /v1/nodes/a", "status: draining");
    await_migration(&server);
    server.ok("PATCH /v1/workloads/w", "requests: {cpu: 5}");
    assert_eq!(used(&server, &["a", "b"]), [8.0, 5.0]);
    server.ok("POST /v1/pause", "");
    report_move(&server, false);
    assert_eq!(used(&server, &["a", "b"]), [8.0, 0.0]);
}

#[test]
fn the_room_of_a_failed_move_is_kept_for_its_next_try() {
    let server = server_with(&[4, 4]);
    server.ok("PUT /v1/workloads/w", "{priority: 90, requests: {cpu: 4}}");
    server.ok("PATCH /v1/nodes/a", "status: draining");
    assert_eq!(await_migration(&server)["node"], "b");
    server.ok("PUT /v1/workloads/low", "{priority: 1, requests: {cpu: 4}}");
    report_move(&server, false);
    assert_eq!(await_migration(&server)["node"], "b");

    report_move(&server, false);
    server.ok("PATCH /v1/nodes/a", "status: ready");
    eventually("the room was let go", || server.get("/v1/workloads/low")["nodes"] == json!(["b"]));
}

#[test]
fn a_replica_does_not_grow_into_reserved_room() {
    let test_dir = TestDir::new()
        .with("fleet.yaml", "nodes: [{name: a, capacity: {cpu: 8}}]")
        .with("policy.yaml", "{reserve_after: 0s, scorers: [{plugin: spread}]}");
    let server = Server::on(test_dir, "fleet.yaml --policy policy.yaml");
    server.ok("PUT /v1/workloads/small", "{priority: 10, requests: {cpu: 1}}");
    server.ok("PUT /v1/workloads/job", "{kind: batch, requests: {cpu: 4}}");
    server.ok("PUT /v1/workloads/urgent", "{priority: 90, requests: {cpu: 6}}");
    eventually("it reserved", || server.get("/v1/workloads/urgent")["reservation"] == json!(["a"]));
    server.ok("PUT /v1/workloads/small", "{priority: 10, requests: {cpu: 4}}");
    server.ok("DELETE /v1/workloads/job", "");
    eventually("it ran", || server.get("/v1/workloads/urgent")["nodes"] == json!(["a"]));
}

#[test]
fn a_balanced_scale_down_keeps_the_replicas_that_run() {
    let server = server_with(&[2, 1]);
    let workload = |count: u32| {
        json!({
            "count": count, "requests": {"cpu": 1}, "scale_down": "balanced",
            "spread": [{"attribute": "node.name"}], "replace_after": "never",
        })
        .to_string()
    };
    server.ok("PUT /v1/workloads/w", workload(3));
    server.ok("PATCH /v1/nodes/b", "status: down");
    server.ok("PUT /v1/workloads/w", workload(2));
    assert_eq!(server.get("/v1/workloads/w")["nodes"], json!(["a", "a"]));
}

#[test]
fn an_export_is_adopted_with_its_old_sizes_and_finished_replicas() {
    for route in ["POST /v1/workloads", "POST /v1/workloads?pending=false"] {
        let server = server_with(&[4, 4]);
        let export = "
            workloads:
              - {name: first, priority: 90, requests: {cpu: 3}}
              - {name: vm, on_resize: migrate, requests: {cpu: 6}}
              - {name: job, kind: batch, count: 2, finished: [{replica: 0, success: true}]}
            allocations:
              - {workload: vm, node: a, size: {requests: {cpu: 3}}}
              - {workload: job, replica: 1, node: a}";
        server.ok(route, export);
        let allocations = server.get("/v1/allocations")["allocations"].take();
        let places: Vec<Value> = (allocations.as_array().unwrap().iter())
            .map(|found| json!([found["workload"], found["replica"], found["node"]]))
            .collect();
        assert_eq!(json!(places), json!([["first", 0, "b"], ["job", 1, "a"], ["vm", 0, "a"]]));
    }
}
