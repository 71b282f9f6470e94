//! Policies that follow files.

use billet_fixtures::Fixture;
use serde_json::Value;

use crate::server::{BY_HEAT, BY_LOAD, FLEET, Server, eventually};
use crate::test_dir::TestDir;

fn test_dir() -> TestDir {
    TestDir::new().with("fleet.yaml", FLEET)
}

fn save_as_an_editor_does(test_dir: &TestDir, name: &str, content: &str) {
    test_dir.write(".draft", content);
    std::fs::rename(test_dir.path(".draft"), test_dir.path(name)).unwrap();
}

#[test]
fn a_bad_edit_is_reported_and_a_rollback_holds_until_the_file_changes() {
    let mut server =
        Server::on(test_dir().with("p.yaml", BY_LOAD), "fleet.yaml --policy p.yaml --watch");
    let policy = |server: &Server| server.get("/v1/policies/default");
    assert_eq!(
        (server.winner(), &policy(&server)["file"]["wanted_digest"]),
        ("idle".into(), &policy(&server)["digest"])
    );
    save_as_an_editor_does(&server.test_dir, "p.yaml", BY_HEAT);
    eventually("the edit is live", || server.winner() == "cold");

    server.ok("POST /v1/policies/default/rollback", "");
    server.crash_and_restart();
    assert_eq!(server.winner(), "idle");
    assert_ne!(policy(&server)["file"]["wanted_digest"], policy(&server)["digest"]);

    save_as_an_editor_does(&server.test_dir, "p.yaml", "scorers: [{plugin: termal}]");
    eventually("the error shows", || {
        policy(&server)["file"]["last_error"].as_str().is_some_and(|it| it.contains("termal"))
    });
    server.crash_and_restart();
    assert!(server.winner() == "idle" && policy(&server)["file"]["last_error"].is_string());

    save_as_an_editor_does(&server.test_dir, "p.yaml", "scorers: [{plugin: thermal, weight: 2}]");
    eventually("the next edit is live", || {
        server.winner() == "cold" && policy(&server)["file"]["last_error"] == Value::Null
    });
}

#[cfg(unix)]
#[test]
fn a_folder_follows_a_config_map_through_its_link_swaps() {
    use std::os::unix::fs::symlink;
    let publish = |test_dir: &TestDir, generation: &str, score: &str| {
        test_dir.write(&format!("map/{generation}/batch.yaml"), "scorers: [{plugin: mine}]");
        test_dir.write(
            &format!("map/{generation}/mine.wasm"),
            Fixture { each: score, ..Fixture::default() }.build(),
        );
        symlink(generation, test_dir.path("map/..next")).unwrap();
        std::fs::rename(test_dir.path("map/..next"), test_dir.path("map/..data")).unwrap();
    };
    let test_dir = test_dir();
    publish(&test_dir, "..1", "(f64.const 11)");
    for name in ["batch.yaml", "mine.wasm"] {
        symlink(format!("..data/{name}"), test_dir.path(&format!("map/{name}"))).unwrap();
    }
    let server = Server::on(test_dir, "fleet.yaml --policy ./map --watch");
    let total = || {
        server.ok("POST /v1/placements", "{policy: batch, workloads: [{name: w}]}")["placements"][0]
            ["total"]
            .as_f64()
    };
    assert_eq!(total(), Some(11.0));
    publish(&server.test_dir, "..2", "(f64.const 22)");
    eventually("the new component is live", || total() == Some(22.0));

    server.test_dir.write("map/broken.yaml", "scorers: 3");
    eventually("the refusal shows", || {
        server.get("/v1/policies")["refused_files"]["broken"]["last_error"].is_string()
    });
}

#[test]
fn with_no_last_good_version_a_bad_file_stops_the_start() {
    test_dir()
        .with("p.yaml", "scorers: [{plugin: termal}]")
        .run("serve --listen 127.0.0.1:0 --policy p.yaml")
        .exits(2)
        .says("did you mean \"thermal\"?");
}

#[test]
fn a_heat_limit_is_judged_on_what_still_exists_and_a_file_can_force_it() {
    let server =
        Server::on(test_dir().with("p.yaml", BY_LOAD), "fleet.yaml --policy p.yaml --watch");
    let limit =
        |degrees: u32| format!("scorers: [{{plugin: thermal, config: {{limit: {degrees}}}}}]");
    let policy = || server.get("/v1/policies/default");
    server.ok("PUT /v1/workloads/gone", "{}");
    server.ok("DELETE /v1/workloads/gone", "");
    server.ok("PUT /v1/policies/default?dry_run", limit(30));

    server.ok("PUT /v1/workloads/here", "{}");
    save_as_an_editor_does(&server.test_dir, "p.yaml", &limit(30));
    eventually("the refusal shows", || {
        policy()["file"]["last_error"]
            .as_str()
            .is_some_and(|error| error.contains("1 of 1") && error.contains("\"here\""))
    });
    let refused = policy()["file"]["wanted_digest"].take();
    save_as_an_editor_does(&server.test_dir, "p.yaml", &format!("force: true\n{}", limit(30)));
    eventually("it is live", || policy()["digest"] == refused);
}
