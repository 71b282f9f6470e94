//! Declaring workloads whose replicas are running already.

use serde_json::json;

use crate::server::Server;

fn declare(server: &Server, workload: &str, allocations: &str) -> crate::test_dir::Run {
    server
        .test_dir
        .write("w.yaml", format!("{{workloads: [{workload}], allocations: [{allocations}]}}"));
    server.run("workload declare w.yaml --policy headroom")
}

#[test]
fn a_files_allocations_are_adopted_and_the_rest_is_placed() {
    let server = Server::start("");
    let workload = "{name: w, count: 3, requests: {cpu: 1}}";
    let allocations = "{workload: w, node: idle}, {workload: w, replica: 0, node: idle}";
    declare(&server, workload, allocations).exits(0).says("adopted");
    assert_eq!(server.get("/v1/workloads/w")["nodes"], json!(["idle", "idle", "cold"]));

    let revision = server.revision();
    let again = declare(&server, workload, allocations).exits(0);
    assert_eq!((server.revision(), again.stderr.as_str()), (revision, ""));
    declare(&server, workload, "{workload: w, replica: 2, node: idle}")
        .exits(0)
        .says("not adopted");
}

#[test]
fn an_allocation_that_cannot_be_true_refuses_the_whole_request() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/filler", "{at: [idle], requests: {cpu: 4}}");
    let workload = "{name: w, requests: {cpu: 1}}";
    for (allocation, cause) in [
        ("{workload: w, node: idle}", "cannot be adopted on idle: needs 1 more cpu"),
        ("{workload: w, node: idel}", "did you mean \"idle\""),
        ("{workload: other, node: cold}", "not in the request"),
    ] {
        assert_ne!(declare(&server, workload, allocation).says(cause).status, 0);
        server.send("GET /v1/workloads/w", "").is(404, "");
    }
}

#[test]
fn a_replica_whose_rules_are_ignored_during_execution_is_adopted_where_it_breaks_them() {
    for (rule, cause) in [
        ("requests: {cpu: 1}", "needs 1 more cpu"),
        ("constraints: [{attribute: zone, value: a}]", "zone"),
    ] {
        let server = Server::start("");
        server.ok("PUT /v1/workloads/filler", "{at: [idle], requests: {cpu: 4}}");
        let allocation = "{workload: w, node: idle}";
        let strict = declare(&server, &format!("{{name: w, {rule}}}"), allocation);
        assert_ne!(strict.says("cannot be adopted on idle").says(cause).status, 0);

        let lenient = format!("{{name: w, ignored_during_execution: true, {rule}}}");
        declare(&server, &lenient, allocation).exits(0).says("adopted");
        assert_eq!(server.get("/v1/workloads/w")["nodes"], json!(["idle"]), "{rule}");
    }
}

#[test]
fn a_taint_that_evicts_bars_adoption_even_if_rules_are_ignored_during_execution() {
    let server = Server::start("");
    server.ok("PUT /v1/nodes/old", "taints: [{key: retired, effect: NoExecute}]");
    let workload = "{name: w, ignored_during_execution: true}";
    let run = declare(&server, workload, "{workload: w, node: old}");
    assert_ne!(run.says("cannot be adopted on old").says("retired").status, 0);
}
