//! Whole-fleet questions and plans, on a server.

use serde_json::json;

use crate::server::{Server, eventually};
use crate::test_dir::{TestDir, checkout, each};

fn thin() -> Server {
    let fleet = std::fs::read(checkout().join("examples/thin.yaml")).unwrap();
    Server::on(TestDir::new().with("f.yaml", fleet), "f.yaml")
}

fn finish_moves(server: &Server) {
    eventually("every move has ended", || {
        let moving = server.get("/v1/migrations")["migrations"].take();
        for migration in moving.as_array().unwrap() {
            let report = json!({"workload": migration["workload"], "replica": migration["replica"], "success": true});
            server.ok("POST /v1/migrations", report.to_string());
        }
        moving == json!([]) && server.get("/v1/rebalance")["moves"] == json!([])
    });
}

#[test]
fn questions_with_assumptions_answer_as_files_do_and_change_nothing() {
    let server = thin();
    server.test_dir.write("more.yaml", "nodes: [{name: c1, capacity: {cpu: 16}}]");
    server.run("pause").exits(0);
    let revision = server.revision();
    let fits = |body: &str| server.ok("POST /v1/capacity", body)["fits"].take();
    assert_eq!(fits("workload: web"), 14);
    assert_eq!(fits("workload: {name: new, requests: {cpu: 10}}"), 4);
    assert_eq!(server.run("capacity train --assume more.yaml --json").json()["fits"], 1);

    let lost = server.run("place --assume-down rack=a --json").exits(3).json();
    assert_eq!(lost["removed"].as_array().unwrap().len(), 4);
    let added = server.run("place --assume more.yaml --json").exits(0).json();
    assert_eq!(each(&added["placements"], "workload"), ["train"]);
    server.run("status --assume-down rack=a").exits(0).says("4 down");
    server.run("why web a1 --assume-down a1").exits(0).says("down");
    server
        .run("rebalance --objective room --for train --assume more.yaml")
        .exits(0)
        .says("With no move");
    let advice = server.run("advise --json").exits(0).json();
    assert_eq!(each(&advice["findings"], "kind"), ["domain_loss", "room", "consolidation"]);

    server.send("POST /v1/capacity", "workload: wbe").is(404, "did you mean");
    server.send("POST /v1/capacity", "workload: {name: new, cuont: 1}").is(400, "cuont");
    server.send("POST /v1/status", "assume: {down: [rack=z]}").is(400, "no node has rack=z");
    server
        .send("POST /v1/rebalance", "{apply: true, assume: {down: [a1]}}")
        .is(400, "cannot be applied");
    server.send("POST /v1/rebalance", "time_limit: 1h").is(400, "at most 30s");
    assert_eq!(server.revision(), revision);
}

#[test]
fn a_consolidation_is_applied_from_a_file_and_empties_its_nodes() {
    let server = thin();
    let plan = server.run("rebalance --objective consolidate --json").exits(0);
    server.test_dir.write("plan.json", &plan.stdout);
    server.run("rebalance --apply-plan plan.json").exits(0).says("3 nodes freed");
    finish_moves(&server);
    let allocations = server.get("/v1/allocations")["allocations"].take();
    for held in allocations.as_array().unwrap().iter().filter(|held| held["workload"] != "train") {
        assert!(!plan.json()["freed"].as_array().unwrap().contains(&held["node"]), "{held}");
    }
}

#[test]
fn room_that_is_being_made_outlasts_a_restart_and_is_kept_from_a_newcomer() {
    let mut server = thin();
    let plan = server.run("rebalance --objective room --for train --apply --json").exits(0).json();
    let node = &plan["room"]["nodes"]["train"][0];
    server.crash_and_restart();
    let flood = server.ok("PUT /v1/workloads/flood", "{count: 90, requests: {cpu: 1}}");
    assert!(!each(&flood["placements"], "node").contains(&node.as_str().unwrap()));
    finish_moves(&server);
    eventually("it has started", || server.get("/v1/workloads/train")["nodes"] == json!([node]));
}

#[test]
fn room_is_let_go_when_its_move_fails() {
    let server = thin();
    let plan = server.ok("POST /v1/rebalance", "{objective: room, for: train, apply: true}");
    server.ok("PUT /v1/workloads/flood", "{count: 90, requests: {cpu: 1}}");
    let moved = &plan["moves"][0];
    server
        .run(&format!(
            "migration failed {} {}",
            moved["workload"].as_str().unwrap(),
            moved["replica"]
        ))
        .exits(0);
    eventually("others use the node", || {
        server.get("/v1/workloads/flood")["nodes"].as_array().unwrap().contains(&moved["from"])
    });
}

#[test]
fn a_source_cannot_start_a_move_by_listing_a_stand_in() {
    let server = thin();
    let stand_in =
        json!({"workload": "db", "from": "a4", "to": "a1", "cause": "plan", "reason": ""});
    let mirror = json!({
        "workloads": [{"name": "decoy", "stand_in": stand_in}],
        "allocations": [{"workload": "decoy", "node": "a1"}],
    });
    server.ok("PUT /v1/sources/other/allocations", mirror.to_string());
    assert_eq!(server.get("/v1/workloads/decoy")["nodes"], json!(["a1"]));
    assert_eq!(server.get("/v1/migrations")["migrations"], json!([]));
}
