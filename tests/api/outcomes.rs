//! Outcomes, and the profiles that are learned from them.

use serde_json::json;

use crate::server::{Server, eventually};
use crate::test_dir::{each, nodes};

#[test]
fn a_final_outcome_frees_the_room_for_good_and_the_workload_expires() {
    let mut server = Server::start("--keep-finished 2s");
    let batch = "{kind: batch, count: 2, job: night, requests: {cpu: 4}}";
    server.ok("PUT /v1/workloads/b", batch);
    server.ok("PUT /v1/workloads/next", "requests: {cpu: 4}");
    server.send("POST /v1/outcomes", "{workload: b, success: true}").is(400, "give the replica");
    let done = "{workload: b, replica: 0, success: true}";
    assert_eq!(each(&server.ok("POST /v1/outcomes", done)["removed"], "reason"), ["it succeeded"]);
    assert_eq!(server.ok("POST /v1/outcomes", done)["recorded"], 0);
    eventually("its room is taken", || server.get("/v1/workloads/next")["status"] == "placed");

    server.crash_and_restart();
    server.ok("DELETE /v1/workloads/next", "");
    let again = server.ok("PUT /v1/workloads/b", batch);
    assert_eq!(
        (nodes(&again).len(), &again["workloads"][0]["summary"]),
        (0, &json!("1 of 2 placed, 1 succeeded"))
    );
    server.ok("POST /v1/outcomes", "{workload: b, replica: 1, success: false}");
    eventually("it has expired", || match server.send("GET /v1/jobs/night", "") {
        reply if reply.status == 404 => true,
        reply => reply.is(200, "\"finished\"").status == 404,
    });
}

#[test]
fn a_failing_node_is_demoted_durably_until_its_profile_is_reset() {
    let mut server = Server::start("--keep-events 1");
    assert_eq!(nodes(&server.ok("PUT /v1/workloads/w", "class: web")), ["idle"]);
    server.ok("POST /v1/outcomes", "{workload: w, success: false, retry: true}");
    eventually("it has moved", || server.get("/v1/workloads/w")["nodes"] == json!(["cold"]));
    server.ok("POST /v1/outcomes", "outcomes: [{workload: web, node: idle, success: false, temp_rise: 9}, {workload: w, success: true}]");
    let saved = server.get("/v1/fleet");
    server.crash_and_restart();
    assert_eq!(server.get("/v1/fleet")["experience"], saved["experience"]);

    let why = server.ok("POST /v1/why", "{workload: w, node: idle}");
    let reason = why["candidate"]["scores"][3]["reason"].as_str().unwrap();
    assert!(
        why["outcome"] == "lost"
            && reason.starts_with("on this node")
            && reason.ends_with("(2 samples)"),
        "{reason}"
    );
    let listed = server.run("profile list --node idle --json").exits(0).json();
    assert_eq!(
        (each(&listed["profiles"], "node"), &listed["profiles"][1]["workload"]),
        (vec!["idle"; 2], &json!("web"))
    );
    let next = server.get("/v1/profiles?limit=3")["next"].as_str().unwrap().replace('\t', "%09");
    assert_eq!(
        each(&server.get(&format!("/v1/profiles?after={next}"))["profiles"], "node"),
        ["cold", "idle"]
    );

    server.send("DELETE /v1/profiles", "").is(400, "or all");
    server.run("profile reset --class typo").exits(0).says("nothing was reset");
    server.run("profile reset --node idle").exits(0).says("are reset");
    assert_eq!(server.winner(), "idle");
    server.ok("POST /v1/profiles", "profiles: [{workload: asked, node: idle, instability: 90}]");
    assert_eq!(server.winner(), "cold");
    server.run("profile reset --all").exits(0);
    assert_eq!(server.get("/v1/profiles")["profiles"], json!([]));
}

#[test]
fn a_bad_outcome_refuses_the_whole_report() {
    let server = Server::start("");
    let revision = server.ok("PUT /v1/workloads/w", "{}")["revision"].take();
    for (outcome, status, cause) in [
        ("{workload: gone, success: true}", 404, "no workload named"),
        ("{workload: w, replica: 7, success: true}", 409, "give the node"),
        ("{workload: w, node: idel, success: true}", 400, "did you mean \"idle\""),
        ("{workload: w, success: true, throughput: -1}", 400, "throughput is -1"),
        ("{workload: w, success: true, final: true, retry: true}", 400, "both final and retried"),
        ("{workload: w}", 400, "success"),
    ] {
        server
            .send(
                "POST /v1/outcomes",
                format!("outcomes: [{{workload: w, success: false}}, {outcome}]"),
            )
            .is(status, cause);
    }
    assert_eq!(server.revision(), revision);
}

#[test]
fn thermal_impact_is_learned_from_telemetry_around_a_placement() {
    let server = Server::start("--warm-up 0s");
    assert_eq!(nodes(&server.ok("PUT /v1/workloads/w", "{}")), ["idle"]);
    server.ok("POST /v1/metrics", "samples: [{node: idle, metrics: {temp: 85}}]");
    let profile = || server.get("/v1/profiles?workload=w&node=idle")["profiles"][0].clone();
    eventually("it is learned", || profile()["samples"] == 1.0);
    assert!(profile()["thermal"].as_f64().unwrap() > 20.0);
}
