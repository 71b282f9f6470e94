//! A workload is judged by its own policy, whichever request brings its turn.

use serde_json::json;

use crate::server::Server;
use crate::test_dir::each;

/// Under `default`, only the node `cold` is cool enough, and a workload fills it.
fn with_the_cool_node_full() -> Server {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 60}}]");
    server.ok("PUT /v1/workloads/filler", "requests: {cpu: 4}");
    server
}

#[test]
fn room_that_another_policys_request_frees_is_not_taken_past_a_veto() {
    let server = with_the_cool_node_full();
    server.ok("PUT /v1/workloads/other", "{policy: binpack, count: 2, requests: {cpu: 1}}");
    server.ok("PUT /v1/workloads/w", "{priority: 90, requests: {cpu: 1}}");
    server.ok("PUT /v1/workloads/agent", "{priority: 90, kind: system}");

    let smaller = "{policy: binpack, workloads: [{name: other, count: 1, requests: {cpu: 1}}]}";
    assert_eq!(server.ok("POST /v1/placements", smaller)["placements"], json!([]));
    assert_eq!(server.ok("PATCH /v1/workloads/other", "count: 1")["placements"], json!([]));
    assert_eq!(server.get("/v1/workloads/w")["status"], "pending");
    assert_eq!(server.get("/v1/workloads/agent")["nodes"], json!(["cold"]));
}

#[test]
fn a_gangs_other_workloads_keep_their_vetoes() {
    let server = with_the_cool_node_full();
    server.ok("PUT /v1/workloads/first", "{gang: g, requests: {cpu: 1}}");
    let answer =
        server.ok("PUT /v1/workloads/second", "{gang: g, policy: binpack, requests: {cpu: 1}}");
    assert_eq!(answer["policy"]["name"], "preset:binpack");
    assert_eq!(each(&answer["workloads"], "status"), ["pending", "pending"]);
    assert!(each(&answer["unplaced"], "reason")[0].contains("vetoed by thermal"), "{answer}");
}

#[test]
fn a_draining_gang_mate_keeps_its_vetoes() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 60}}]");
    server.ok("PUT /v1/workloads/first", "gang: g");
    server.ok("PATCH /v1/nodes/cold", "status: draining");
    let answer = server.ok("PUT /v1/workloads/second", "{gang: g, policy: binpack}");
    assert_eq!(each(&answer["placements"], "workload"), ["second"]);
    assert_eq!(server.get("/v1/workloads/first")["nodes"], json!(["cold"]));
}

#[test]
fn a_question_names_the_policy_for_a_stored_workload() {
    let server = with_the_cool_node_full();
    server.ok("PUT /v1/workloads/w", "requests: {cpu: 1}");
    let outcome = |policy: &str| {
        let question = format!("{{workload: w, node: idle, policy: {policy}}}");
        server.ok("POST /v1/why", question)["outcome"].take()
    };
    assert_eq!([outcome("null"), outcome("binpack")], ["refused", "won"]);
}
