//! No request passes a workload that waits ahead of it.

use serde_json::{Value, json};

use crate::server::Server;
use crate::test_dir::{TestDir, each};

fn status(server: &Server, workload: &str) -> Value {
    server.get(&format!("/v1/workloads/{workload}"))["status"].take()
}

#[test]
fn newcomers_take_no_room_from_a_queue_so_long_that_upkeep_backs_off() {
    const NODES: usize = 12;
    let nodes: Value =
        (0..NODES).map(|n| json!({"name": format!("n{n}"), "capacity": {"cpu": 1}})).collect();
    let server =
        Server::on(TestDir::new().with("f.json", json!({"nodes": nodes}).to_string()), "f.json");
    let job = |name: String, priority: i32| json!({"name": name, "kind": "batch", "priority": priority, "requests": {"cpu": 1}});
    let declare = |workloads: Value| {
        server.ok("POST /v1/workloads?explain=0", json!({"workloads": workloads}).to_string())
    };
    declare((0..NODES).map(|n| job(format!("running-{n}"), 50)).collect());
    declare((0..5000).map(|n| job(format!("urgent-{n}"), 90)).collect());

    for n in 0..NODES {
        server.ok("POST /v1/outcomes", format!("{{workload: running-{n}, success: true}}"));
        let answer = declare(json!([job(format!("low-{n}"), 1)]));
        assert_eq!(answer["placements"], json!([]), "newcomer {n}");
        assert_eq!(each(&answer["workloads"], "name"), [format!("low-{n}")]);
    }
    let placed = server.get("/v1/allocations")["allocations"].take();
    assert_eq!(
        each(&placed, "workload").iter().filter(|name| name.starts_with("urgent")).count(),
        NODES
    );
}

#[test]
fn a_node_that_has_cooled_goes_to_the_workload_that_waited_for_that() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 30}}]");
    server.ok("PUT /v1/workloads/high", "{priority: 90, requests: {cpu: 4}}");
    server.ok("POST /v1/metrics", "samples: [{node: cold, metrics: {temp: 20}}]");
    let answer = server.ok("PUT /v1/workloads/low", "{priority: 1, requests: {cpu: 4}}");
    assert_eq!((&answer["placements"], status(&server, "high")), (&json!([]), json!("placed")));
}

#[test]
fn room_that_a_request_frees_by_asking_for_less_goes_to_those_ahead() {
    for query in ["", "?pending=false"] {
        let server = Server::start("");
        server.ok("PUT /v1/workloads/hog", "{priority: 95, count: 2, requests: {cpu: 4}}");
        server.ok("PUT /v1/workloads/high", "{priority: 90, count: 2, requests: {cpu: 3}}");
        server.ok(
            &format!("POST /v1/workloads{query}"),
            "workloads: [{name: hog, priority: 95, count: 2, requests: {cpu: 1}},
                         {name: low, priority: 1, count: 2, requests: {cpu: 3}}]",
        );
        assert_eq!(status(&server, "high"), "placed", "{query}");
    }
}

#[test]
fn room_that_a_preemptor_leaves_over_goes_to_those_ahead() {
    let server = Server::start("");
    server.ok("PATCH /v1/nodes/idle", "eligible: false");
    server.ok("PUT /v1/policies/default", "{preemption: true, scorers: [{plugin: load}]}");
    server.ok("PUT /v1/workloads/victim", "{priority: 60, requests: {cpu: 4}}");
    server.ok("PUT /v1/workloads/middle", "{priority: 50, requests: {cpu: 3}}");
    let answer = server.ok(
        "POST /v1/workloads",
        "workloads: [{name: top, priority: 90, requests: {cpu: 1}},
                     {name: low, priority: 1, policy: binpack, requests: {cpu: 3}}]",
    );
    assert_eq!(each(&answer["placements"], "workload"), ["top", "middle"]);
}
