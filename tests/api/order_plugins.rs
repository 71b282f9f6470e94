//! A policy's `order` on a server: swaps, trials and faults.

use billet_fixtures::{FIRST_INPUT, Fixture, TRAP};
use serde_json::Value;

use crate::server::{Server, eventually};
use crate::test_dir::{TestDir, each};

const BY_SUBMISSION: &str = "scorers: [{plugin: binpack}]";
const SHORT_FIRST: &str = "{scorers: [{plugin: binpack}], order: [{plugin: short-first}]}";
const BY_MINE: &str = "{scorers: [{plugin: binpack}], order: [{plugin: mine}]}";

/// A server with room for one job.
fn one_slot() -> Server {
    Server::on(TestDir::new().with("f.yaml", "nodes: [{name: n, capacity: {cpu: 1}}]"), "f.yaml")
}

fn submit(server: &Server, name: &str, seconds: u32) -> Value {
    let job = format!("{{kind: batch, duration: {seconds}s, requests: {{cpu: 1}}}}");
    server.ok(&format!("PUT /v1/workloads/{name}"), job)
}

/// Ends the job that runs, and returns the one that takes its place.
fn next_after(server: &Server, running: &str) -> String {
    server.ok("POST /v1/outcomes", format!("{{workload: {running}, success: true}}"));
    let allocations = || server.get("/v1/allocations")["allocations"].take();
    eventually("another job runs", || !each(&allocations(), "workload").is_empty());
    each(&allocations(), "workload").concat()
}

/// Scores a workload as its duration, and so faults on one of over 100 seconds.
fn longest_first() -> Fixture<'static> {
    Fixture { each: FIRST_INPUT, input: Some("waiting.duration"), ..Fixture::default() }
}

#[test]
fn swapping_the_order_changes_who_goes_next() {
    let server = one_slot();
    server.ok("PUT /v1/policies/default", BY_SUBMISSION);
    for (name, seconds) in [("a", 50), ("b", 40), ("c", 30), ("d", 90), ("e", 10), ("f", 20)] {
        submit(&server, name, seconds);
    }
    server.ok("PUT /v1/policies/default", SHORT_FIRST);
    assert_eq!(next_after(&server, "a"), "e");

    server.ok("POST /v1/policies/default/rollback", "");
    assert_eq!(next_after(&server, "e"), "b");

    server.ok("PUT /v1/plugins/mine", longest_first().build());
    server.ok("PUT /v1/policies/default", BY_MINE);
    assert_eq!(next_after(&server, "b"), "d");
}

#[test]
fn a_local_order_plugin_is_uploaded_and_outlives_its_upload_and_a_restart() {
    let mut server = one_slot();
    server.test_dir.write("mine.wasm", longest_first().build());
    server.test_dir.write("p.yaml", BY_MINE.replace("mine", "./mine.wasm"));
    server.run("policy apply p.yaml --name default").exits(0);
    server.run("policy list").says("binpack order:mine");
    for (name, seconds) in [("a", 50), ("b", 10), ("c", 90)] {
        submit(&server, name, seconds);
    }
    server.ok("DELETE /v1/plugins/mine", "");
    server.crash_and_restart();
    assert_eq!(next_after(&server, "a"), "c");
}

#[test]
fn the_trial_runs_the_order_on_an_idle_fleet_and_on_what_waits() {
    let server = one_slot();
    for fixture in
        [Fixture { score: TRAP, ..longest_first() }, Fixture { explain: TRAP, ..longest_first() }]
    {
        server.ok("PUT /v1/plugins/mine", fixture.build());
        server.send("PUT /v1/policies/default", BY_MINE).is(422, "faulted in its trial run");
    }
    submit(&server, "running", 10);
    submit(&server, "slow", 500);
    server.ok("PUT /v1/plugins/mine", longest_first().build());
    server.send("PUT /v1/policies/default", BY_MINE).is(422, "scored slow 500.0, outside");

    server
        .send("PUT /v1/policies/default", "{scorers: [], order: [{plugin: load}]}")
        .is(422, "the rows under `order` are waiting workloads");
    assert_eq!(server.get("/v1/policies/default")["version"], 1);
}

#[test]
fn a_fault_in_service_falls_back_to_submission_and_is_counted() {
    let server = one_slot();
    server.ok("PUT /v1/plugins/mine", longest_first().build());
    server.ok("PUT /v1/policies/default", BY_MINE);
    for (name, seconds) in [("a", 50), ("b", 10), ("c", 90)] {
        submit(&server, name, seconds);
    }
    let answer = submit(&server, "d", 500);
    assert_eq!(each(&answer["faults"], "scorer"), ["mine"]);
    assert!(answer["warnings"].to_string().contains("in order of submission"), "{answer}");
    assert_eq!(next_after(&server, "a"), "b");

    let health = server.get("/v1/policies/default")["health"].take();
    assert_eq!(each(&health, "scorer"), ["binpack", "mine"]);
    assert!(health[1]["faults"].as_u64().unwrap() > 0, "{health}");
}
