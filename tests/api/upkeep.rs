//! What a server does by itself as nodes fail, drain and come back.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use crate::server::{Server, eventually};
use crate::test_dir::{TestDir, each};

fn nodes_of(server: &Server, workload: &str) -> Value {
    server.get(&format!("/v1/workloads/{workload}"))["nodes"].take()
}

/// Returns once the server has made a pass that began after this was called.
fn after_a_pass(server: &Server) {
    server.ok("PUT /v1/workloads/marker", "ttl: 1200ms");
    eventually("the marker expired", || server.send("GET /v1/workloads/marker", "").status == 404);
}

#[test]
fn a_replica_is_replaced_once_its_node_has_been_down_long_enough() {
    let server = Server::start("");
    server.ok("POST /v1/workloads", "workloads: [{name: quick, replace_after: 500ms}, {name: patient}, {name: side, colocate_with: quick}]");
    assert_eq!(nodes_of(&server, "quick"), json!(["idle"]));
    server.run("node down idle").exits(0);
    eventually("both have moved", || nodes_of(&server, "side") == json!(["cold"]));
    assert_eq!(
        (nodes_of(&server, "quick"), nodes_of(&server, "patient")),
        (json!(["cold"]), json!(["idle"]))
    );
    let reason = server.get("/v1/decisions?workload=quick")["decisions"][0]["reason"].take();
    assert!(reason.as_str().unwrap().starts_with("replaces the one on idle: down for"), "{reason}");
    server.send("DELETE /v1/workloads/quick", "").is(409, "\"side\" is colocated with");
    server.send("PATCH /v1/workloads/quick", "colocate_with: side").is(400, "cycle");
}

#[test]
fn a_drain_starts_each_replica_before_it_stops_the_old_one() {
    let mut server = Server::start("");
    server.ok("PATCH /v1/nodes/cold", "eligible: false");
    server.ok("PUT /v1/workloads/w", "{count: 2, requests: {cpu: 1}, disruption_limit: 1}");
    server.ok("PATCH /v1/nodes/cold", "eligible: true");
    server.run("node drain idle").exits(0);
    eventually("a move began", || nodes_of(&server, "w") == json!(["cold", "idle"]));
    server.crash_and_restart();
    after_a_pass(&server);
    assert_eq!(each(&server.get("/v1/migrations")["migrations"], "migrating_from"), ["idle"]);
    assert_eq!(
        ["idle", "cold"].map(|node| server.get(&format!("/v1/nodes/{node}"))["replicas"].take()),
        [2, 1]
    );

    server
        .send("POST /v1/migrations", "{workload: w, replica: 1, success: false}")
        .is(409, "is not migrating");
    server.run("migration done w 0").exits(0).says("w/0 has left idle");
    eventually("the next move began", || nodes_of(&server, "w") == json!(["cold", "cold"]));
    server.run("pause").exits(0);
    server.run("migration failed w 1").exits(0).says("w/1 stays where it was");
    assert_eq!(nodes_of(&server, "w"), json!(["cold", "idle"]));
}

#[test]
fn a_move_that_nobody_reports_on_ends_by_itself() {
    let server = Server::start("--migration-timeout 100ms");
    server.ok("POST /v1/workloads", "workloads: [{name: w}, {name: logs, kind: system}]");
    server.ok("PATCH /v1/nodes/idle", "status: draining");
    eventually("the node is empty", || server.get("/v1/nodes/idle")["replicas"] == 0);
    server.ok("PUT /v1/nodes/new", "{}");
    eventually("logs follows the nodes", || nodes_of(&server, "logs") == json!(["cold", "new"]));
}

#[test]
fn a_pause_outlasts_a_restart_and_stops_evictions_but_not_placements() {
    let mut server = Server::start("");
    server.ok("PUT /v1/policies/default", "{preemption: true, scorers: [{plugin: load}]}");
    server.ok("POST /v1/workloads", "workloads: [{name: low, priority: 1, requests: {cpu: 4}}, {name: w, replace_after: 0s, requests: {cpu: 4}}]");
    server.run("pause").exits(0);
    server.ok("PATCH /v1/nodes/idle", "status: down");
    server.crash_and_restart();
    assert_eq!(
        server.ok("PUT /v1/workloads/top", "{priority: 40, requests: {cpu: 1}}")["removed"],
        json!([])
    );
    assert_eq!(server.ok("PUT /v1/workloads/free", "{}")["placements"][0]["node"], "cold");
    after_a_pass(&server);
    assert_eq!(
        (nodes_of(&server, "w"), &server.get("/v1/pause")["paused"]),
        (json!(["idle"]), &json!(true))
    );

    server.run("resume").exits(0);
    eventually("w has taken the room of low", || nodes_of(&server, "w") == json!(["cold"]));
    assert_eq!(server.get("/v1/workloads/low")["status"], "pending");
}

#[test]
fn gangs_that_arrive_interleaved_leave_one_whole_and_the_other_empty() {
    let server = Server::start("");
    for (name, gang) in [("a1", "a"), ("b1", "b"), ("a2", "a"), ("b2", "b")] {
        server.ok(
            &format!("PUT /v1/workloads/{name}"),
            format!("{{gang: {gang}, job: {gang}, requests: {{cpu: 3}}}}"),
        );
    }
    assert_eq!(each(&server.get("/v1/jobs")["jobs"], "status"), ["pending", "placed"]);
    assert!(
        server.get("/v1/workloads/a1")["summary"]
            .as_str()
            .unwrap()
            .contains("gang a does not fit whole")
    );
    // Asked to store only what fits, it leaves a running gang as it was.
    let refused = server.ok("PATCH /v1/workloads/b1?pending=false", "count: 2");
    assert_eq!(
        (each(&refused["workloads"], "status"), &refused["removed"]),
        (vec!["refused", "placed"], &json!([]))
    );
    server.ok("DELETE /v1/workloads/b1", "");
    server.ok("DELETE /v1/workloads/b2", "");
    eventually("the other gang runs", || server.get("/v1/jobs/a")["status"] == "placed");
}

#[test]
fn a_silent_node_is_marked_down_but_many_at_once_move_nothing() {
    let nodes: Vec<String> = (0..4).map(|n| format!("n{n}")).collect();
    let fleet = json!({"nodes": nodes.iter().map(|name| json!({"name": name})).collect::<Value>()});
    let server = Server::on(
        TestDir::new().with("f.json", fleet.to_string()),
        "f.json --heartbeat-timeout 3s",
    );
    let alive = Mutex::new(nodes.clone());
    let status = |node: &str| server.get(&format!("/v1/nodes/{node}"))["status"].take();
    std::thread::scope(|scope| {
        let script = scope.spawn(|| {
            let keep_alive = |count: usize| *alive.lock().unwrap() = nodes[..count].to_vec();
            server.ok("PUT /v1/workloads/w", "{count: 4, replace_after: 0s}");
            keep_alive(1);
            eventually("three are down", || nodes[1..].iter().all(|node| status(node) == "down"));
            after_a_pass(&server);
            assert_eq!(
                (nodes_of(&server, "w"), &server.get("/v1/pause")["holding_off"]),
                (json!(nodes), &json!(true))
            );

            keep_alive(3);
            eventually("the one that stays silent is replaced", || {
                nodes_of(&server, "w")[3] != "n3"
            });
            assert_eq!(nodes_of(&server, "w").as_array().unwrap()[..3], nodes[..3]);
            // An operator's word stands, whatever the node says.
            server.ok("PATCH /v1/nodes/n3", "status: down");
            keep_alive(4);
            after_a_pass(&server);
            assert_eq!((status("n2"), status("n3")), (json!("ready"), json!("down")));
        });
        while !script.is_finished() {
            server.ok("POST /v1/heartbeats", json!({"nodes": *alive.lock().unwrap()}).to_string());
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    server.send("POST /v1/nodes/nobody/heartbeat", "").is(404, "no node named");
}

#[test]
fn links_are_merged_or_replaced_and_go_with_their_nodes() {
    let server = Server::start("");
    let link = |a, b, ms| json!({"between": [a, b], "rtt_ms": ms});
    let send = |method: &str, links: Value| {
        server.ok(&format!("{method} /v1/links"), json!({"links": links}).to_string())["revision"]
            .take()
    };
    let first = send("POST", json!([link("idle", "cold", 2.0)]));
    assert_eq!(send("PUT", json!([link("cold", "idle", 2.0)])), first);
    send("POST", json!([link("zone=a", "zone=b", 9.0)]));
    server.ok("PUT /v1/workloads/w", "kind: lockstep");
    assert!(
        server.get("/v1/workloads/w")["group"]["members"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("2 ms from 1 peer")
    );
    server.ok("DELETE /v1/nodes/cold?force", "");
    assert_eq!(server.get("/v1/links")["links"], json!([link("zone=a", "zone=b", 9.0)]));
    send("PUT", json!([]));
    assert_eq!(server.get("/v1/links")["links"], json!([]));
}

#[test]
fn a_replica_that_ends_in_mid_move_is_stopped_on_both_nodes() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/w", "kind: batch");
    server.ok("PATCH /v1/nodes/idle", "status: draining");
    eventually("a move began", || nodes_of(&server, "w") == json!(["cold"]));
    let reply = server.ok("POST /v1/outcomes", "{workload: w, node: idle, success: true}");
    assert_eq!(
        (each(&reply["removed"], "node"), &server.get("/v1/workloads/w")["status"]),
        (vec!["cold", "idle"], &json!("finished"))
    );
}

#[test]
fn room_that_a_request_frees_goes_first_to_a_higher_priority_that_waits() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/hog", "{count: 2, requests: {cpu: 4}}");
    server.ok("PUT /v1/workloads/high", "{priority: 90, requests: {cpu: 4}}");
    let answer = server.ok("POST /v1/workloads", "workloads: [{name: hog, count: 1, requests: {cpu: 4}}, {name: low, priority: 1, requests: {cpu: 4}}]");
    assert_eq!(
        (each(&answer["placements"], "workload"), each(&answer["unplaced"], "workload")),
        (vec!["high"], vec!["low"])
    );
}

#[test]
fn an_anchor_outlives_its_ttl_while_something_is_colocated_with_it() {
    let server = Server::start("");
    server.ok(
        "POST /v1/workloads",
        "workloads: [{name: db, ttl: 100ms}, {name: app, colocate_with: db}]",
    );
    after_a_pass(&server);
    assert_eq!(nodes_of(&server, "db"), nodes_of(&server, "app"));
}
