//! Lists, cordons and drains that are narrowed by label or by part of a name.

use crate::server::Server;
use crate::test_dir::{TestDir, each};

const RACKS: &str = "nodes:
  - {name: r1-a, capacity: {cpu: 4}, labels: {rack: r1}, metrics: {temp: 50}}
  - {name: r1-b, capacity: {cpu: 4}, labels: {rack: r1, spot: 'yes'}}
  - {name: r2-a, capacity: {cpu: 8}, labels: {rack: r2}, metrics: {temp: 70}}
workloads:
  - {name: Web, count: 2, requests: {cpu: 1}, labels: {tier: front}}
  - {name: db, requests: {cpu: 1}, labels: {tier: data}, at: [r2-a]}
allocations: [{workload: Web, node: r1-a}, {workload: Web, node: r1-b}]";

fn server() -> Server {
    Server::on(TestDir::new().with("f.yaml", RACKS), "f.yaml")
}

#[test]
fn lists_take_a_selector_and_part_of_a_name() {
    let server = server();
    for (query, list, field, expected) in [
        ("nodes?selector=rack=r1,!spot", "nodes", "name", "r1-a"),
        ("nodes?search=-A&selector=rack%20in%20(r1,r2)", "nodes", "name", "r1-a r2-a"),
        ("workloads?selector=tier!=front", "workloads", "name", "db"),
        ("workloads?search=we", "workloads", "name", "Web"),
        ("allocations?selector=tier=front&node_selector=spot", "allocations", "node", "r1-b"),
        ("heatmap?metric=temp&order=hottest", "cells", "node", "r2-a r1-a r1-b"),
        ("heatmap?metric=temp&order=hottest&selector=rack=r1&limit=1", "cells", "node", "r1-a"),
        ("decisions?search=R2&selector=tier=data&replica=0", "decisions", "workload", "db"),
        ("decisions?node_selector=rack=r1", "decisions", "workload", ""),
        ("decisions?replica=1", "decisions", "workload", ""),
    ] {
        let reply = server.get(&format!("/v1/{query}"));
        assert_eq!(each(&reply[list], field).join(" "), expected, "{query}");
    }
    assert_eq!(server.get("/v1/nodes?selector=rack=r1&limit=1&after=r1-a&total")["total"], 2);
    server.send("GET /v1/nodes?selector=rack:%20r1", "").is(400, "KEY=VALUE");
    let listed = server.run("workload list --selector tier=data").exits(0).says("db").stdout;
    assert!(!listed.contains("Web"), "{listed}");
}

#[test]
fn a_search_of_decisions_pages_past_those_that_do_not_match() {
    let server = server();
    server.ok("PUT /v1/workloads/rare", "{count: 2}");
    server.ok("PUT /v1/workloads/common", "{count: 1500}");
    let first = server.get("/v1/decisions?search=rare&limit=1");
    let next = first["next"].as_str().unwrap();
    let second = server.get(&format!("/v1/decisions?search=rare&limit=1&after={next}"));
    assert_eq!([&first, &second].map(|page| &page["decisions"][0]["replica"]), [1, 0]);
    assert!(second["next"].is_null());
}

#[test]
fn a_rack_is_drained_in_one_commit_so_nothing_moves_within_it() {
    let server = server();
    server.run("node cordon --selector spot").exits(0).says("1 node (r1-b)");
    server.run("node list -l spot").exits(0).says("ready, cordoned");
    server.run("node uncordon -l spot").exits(0);
    server.run("node drain -l rack=r1").exits(0).says("2 nodes (r1-a, r1-b)");
    let targets = || each(&server.get("/v1/migrations")["migrations"], "node").join(" ");
    crate::server::eventually("both replicas move to the other rack", || targets() == "r2-a r2-a");

    let revision = server.revision();
    server.run("node drain -l rack=r9").exits(2).says("no node matches");
    server.send("PATCH /v1/nodes?selector=", "{status: draining}").is(400, "is empty");
    server.send("PATCH /v1/nodes", "{status: draining}").is(400, "selector");
    server.send("PATCH /v1/nodes?selector=rack", "{reserved: {cpu: 6}}").is(400, "r1-a");
    assert_eq!(server.revision(), revision);
}

#[test]
fn the_line_is_listed_in_its_order() {
    let server = server();
    for (name, priority) in [("a", 10), ("b", 90), ("c", 50)] {
        let spec = format!("{{priority: {priority}, requests: {{cpu: 8}}}}");
        server.ok(&format!("PUT /v1/workloads/{name}"), spec);
    }
    let head = server.get("/v1/workloads?order=position&limit=2&total");
    assert_eq!((each(&head["workloads"], "name"), &head["total"]), (vec!["b", "c"], &3.into()));
}

#[test]
fn a_selector_revives_no_dead_node_in_silence_and_a_misspelt_one_changes_nothing() {
    let server = server();
    server.run("node cordon -l rakc!=r1").exits(2).says("did you mean \"rack\"?");
    assert_eq!(server.get("/v1/nodes/r2-a")["eligible"], true);
    server.run("node down r1-a").exits(0);
    server.run("node drain -l rack=r1").exits(0).says("\"r1-a\" is down, and stays so");
    assert_eq!(server.get("/v1/nodes/r1-a")["status"], "down");
    server.run("node ready -l rack=r1").exits(0).says("were down, and are now ready: r1-a");
}
