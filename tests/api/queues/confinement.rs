//! Tokens that are confined to queues.

use serde_json::json;

use super::workload;
use crate::server::{Api, Server, eventually};
use crate::test_dir::{TestDir, each};

const TOKENS: &str = "tokens:
  - {name: oncall, roles: [admin], token: secret-for-oncall-0000}
  - {name: lab, roles: [submit, report], queues: [lab], token: secret-for-lab-0000}
  - {name: both, roles: [submit], queues: [lab, spare], token: secret-for-both-0000}
  - {name: boss, roles: [admin], queues: [lab], token: secret-for-boss-0000}";

const FLEET: &str = "nodes: [{name: a, capacity: {cpu: 8}}, {name: b, capacity: {cpu: 8}}]
queues:
  - {name: lab, limit: {cpu: 10}}
  - {name: vision, parent: lab}
  - {name: shop}
  - {name: spare}
workloads:
  - {name: theirs, queue: shop, class: web, job: sale, gang: front, requests: {cpu: 4}}
  - {name: plain}
allocations: [{workload: theirs, node: a}, {workload: plain, node: b}]";

fn start() -> Server {
    let test_dir = TestDir::new().with("fleet.yaml", FLEET).with("tokens.yaml", TOKENS);
    Server::on(test_dir, "fleet.yaml --tokens tokens.yaml")
}

fn holder(server: &Server, name: &str) -> Api {
    server.with("authorization", &format!("Bearer secret-for-{name}-0000"))
}

#[test]
fn a_workload_goes_to_the_tokens_queue_and_moves_only_within_it() {
    let server = start();
    let lab = holder(&server, "lab");
    lab.ok("PUT /v1/workloads/mine", "{}");
    assert_eq!(workload(&lab, "mine")["queue"], "lab");
    lab.ok("PATCH /v1/workloads/mine", "queue: vision");
    lab.ok("PUT /v1/workloads/beside", "{colocate_with: mine, job: own, gang: own}");
    lab.ok("DELETE /v1/workloads/beside", "");
    let asked = lab.ok(
        "POST /v1/placements",
        "workloads: [{name: w, count: 2, requests: {cpu: 4}}, {name: x, requests: {cpu: 4}}]",
    );
    assert_eq!(asked["workloads"][1]["waits_for"], "quota");

    let both = holder(&server, "both");
    both.send("PUT /v1/workloads/new", "{}").is(403, "must name its queue");
    both.ok("PATCH /v1/workloads/mine", "queue: spare");
    lab.send("DELETE /v1/workloads/mine", "").is(403, "is in queue \"spare\"");
    holder(&server, "oncall").ok("PUT /v1/queues/spare", "parent: lab");
    lab.ok("DELETE /v1/workloads/mine", "");
}

#[test]
fn no_write_reaches_another_queue() {
    let server = start();
    let lab = holder(&server, "lab");
    lab.ok("PUT /v1/workloads/mine", "at: [b]");
    let mirror = "{workloads: [{name: vm, queue: shop}], allocations: [{workload: vm, node: b}]}";
    holder(&server, "oncall").ok("PUT /v1/sources/shop/allocations", mirror);
    let revision = server.revision();

    let theirs = "workload \"theirs\" is in queue \"shop\"";
    let adopted =
        "{workloads: [{name: theirs, count: 2}], allocations: [{workload: theirs, node: b}]}";
    let squeezed_in = "{workloads: [{name: w, requests: {cpu: 6}, ignored_during_execution: true}], \
                       allocations: [{workload: w, node: a}]}";
    let outcomes =
        "outcomes: [{workload: mine, success: true}, {workload: theirs, success: false}]";
    let declare = "PUT /v1/workloads/w";
    let outcome = "POST /v1/outcomes";
    let own_source = "PUT /v1/sources/own/allocations";
    let mirrored = |fields: &str, node: &str| {
        format!(
            "{{workloads: [{{name: m, {fields}}}], allocations: [{{workload: m, node: {node}}}]}}"
        )
    };
    for (line, body, says) in [
        (declare, "queue: shop", "it names the queue \"shop\""),
        (declare, "queue: default", "it names the queue \"default\""),
        (declare, "gang: front", "its gang \"front\" has workloads in queue \"shop\""),
        (declare, "job: sale", "its job \"sale\" has workloads in queue \"shop\""),
        (declare, "colocate_with: theirs", "its anchor \"theirs\""),
        (declare, "nominated_node: a", "nominated_node"),
        ("PUT /v1/workloads/theirs", "queue: lab", theirs),
        ("PUT /v1/workloads/plain", "{}", "is in queue \"default\""),
        ("PATCH /v1/workloads/theirs", "count: 0", theirs),
        ("PATCH /v1/workloads/mine", "queue: shop", "it names the queue"),
        ("DELETE /v1/workloads/theirs", "", theirs),
        ("POST /v1/workloads", "workloads: [{name: w}, {name: theirs}]", theirs),
        ("POST /v1/workloads", adopted, theirs),
        ("POST /v1/workloads", squeezed_in, "would overbook node \"a\""),
        (outcome, outcomes, theirs),
        (outcome, "{workload: web, node: a, success: false}", "is not declared"),
        (outcome, "{workload: mine, node: a, success: false}", "no such replica on \"a\""),
        ("POST /v1/migrations", "{workload: theirs, replica: 0, success: false}", theirs),
        ("PUT /v1/sources/shop/allocations", "allocations: []", "\"vm\" is in queue \"shop\""),
        ("DELETE /v1/sources/shop/allocations", "", "\"vm\" is in queue \"shop\""),
        (own_source, &mirrored("queue: shop", "b"), "it names the queue"),
        (own_source, &mirrored("job: sale", "b"), "its job"),
        (own_source, &mirrored("anti_affinity: [{}]", "b"), "anti_affinity"),
        (own_source, &mirrored("requests: {cpu: 6}", "a"), "would overbook node \"a\""),
    ] {
        lab.send(line, body)
            .is(403, says)
            .is(403, "token \"lab\" is confined to the queue \"lab\"");
    }
    assert_eq!(server.revision(), revision);
}

#[test]
fn a_confined_admin_has_no_route_that_acts_on_the_whole_fleet() {
    let server = start();
    let boss = holder(&server, "boss");
    let mut admitted = Vec::new();
    for (path, methods) in server.get("/openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            // The unknown parameter makes a request that gets in stop there, with 400.
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let reply = boss.send(&format!("{line}?x=1"), "");
            if method == "get" {
                reply.is(400, "");
            } else if reply.status == 400 {
                admitted.push(line);
            } else {
                reply.is(403, "acts on the whole fleet");
            }
        }
    }
    admitted.sort();
    assert_eq!(
        admitted,
        [
            "DELETE /v1/sources/name/allocations",
            "DELETE /v1/workloads/name",
            "PATCH /v1/workloads/name",
            "POST /v1/capacity",
            "POST /v1/migrations",
            "POST /v1/outcomes",
            "POST /v1/placements",
            "POST /v1/status",
            "POST /v1/why",
            "POST /v1/workloads",
            "PUT /v1/sources/name/allocations",
            "PUT /v1/workloads/name",
        ]
    );
}

#[test]
fn a_mirror_counts_against_the_tokens_queue_and_its_limit() {
    let server = start();
    let lab = holder(&server, "lab");
    let mirror = |small: u32| {
        let allocations = json!([
            {"workload": "large", "node": "b", "requests": {"cpu": 8}},
            {"workload": "small", "node": "a", "requests": {"cpu": small}},
        ]);
        lab.send("PUT /v1/sources/own/allocations", json!({"allocations": allocations}).to_string())
    };
    mirror(2).is(200, "");
    assert_eq!(lab.get("/v1/queues/lab")["used"], json!({"cpu": 10}));
    mirror(3).is(403, "would use 11 cpu, over its limit of 10");
    lab.ok("DELETE /v1/sources/own/allocations", "");
}

#[test]
fn outcomes_teach_nothing_about_a_class_while_another_queue_has_it() {
    let mut server = start();
    holder(&server, "lab").ok("PUT /v1/workloads/mine", "class: web");
    holder(&server, "lab").ok("PUT /v1/workloads/copy", "{class: plain, kind: batch}");
    server.test_dir.write("token", "secret-for-oncall-0000");
    // What has which class is not stored, and must be worked out again from a snapshot.
    server.run("backup saved --token-file token").exits(0);
    server.run("restore saved --force --token-file token").exits(0);
    server.crash_and_restart();

    let lab = holder(&server, "lab");
    let fail =
        |name: &str| lab.send("POST /v1/outcomes", format!("{{workload: {name}, success: false}}"));
    fail("mine").is(200, "nothing is learned");
    fail("copy").is(200, "nothing is learned");
    assert_eq!(workload(&lab, "copy")["status"], "finished");
    assert_eq!(lab.get("/v1/profiles")["profiles"], json!([]));

    holder(&server, "oncall").ok("DELETE /v1/workloads/theirs", "");
    assert_eq!(fail("mine").json()["warnings"], json!([]));
    assert_eq!(each(&lab.get("/v1/profiles?workload=web")["profiles"], "workload")[0], "web");
}

#[test]
fn a_token_reports_on_its_own_migrations() {
    let server = start();
    let lab = holder(&server, "lab");
    let placed = lab.ok("PUT /v1/workloads/mine", "{}");
    let node = placed["placements"][0]["node"].as_str().unwrap();
    holder(&server, "oncall").ok(&format!("PATCH /v1/nodes/{node}"), "status: draining");
    eventually("it is moving", || {
        each(&lab.get("/v1/migrations")["migrations"], "workload").contains(&"mine")
    });
    let done = lab.ok("POST /v1/migrations", "{workload: mine, replica: 0, success: true}");
    assert_eq!(each(&done["removed"], "node"), [node]);
}

#[test]
fn a_team_may_keep_its_queue_in_its_file_but_not_change_it() {
    let server = start();
    server.test_dir.write("token", "secret-for-lab-0000");
    let declare = |cpu: u32| {
        let file =
            format!("queues: [{{name: lab, limit: {{cpu: {cpu}}}}}]\nworkloads: [{{name: w}}]");
        server.test_dir.write("team.yaml", file);
        server.run("workload declare team.yaml --token-file token")
    };
    declare(10).exits(0);
    declare(99).exits(1).says("cannot declare the files' queues").says("lacks the role admin");
}

#[test]
fn a_token_with_no_queue_listed_is_an_error_and_not_unconfined() {
    for queues in ["[]", "null"] {
        let entry =
            format!("{{name: a, roles: [submit], queues: {queues}, token: secret-for-nobody-0}}");
        // The store is a file, so even a broken guard would stop before anything is bound.
        let test_dir = TestDir::new().with("t.yaml", format!("tokens: [{entry}]"));
        test_dir.run("serve --tokens t.yaml --store t.yaml").exits(2).says("its queues are empty");
    }
}
