//! Backups that were damaged, and backups of a store that is.

use billet_fixtures::Fixture;
use serde_json::json;

use crate::server::Server;
use crate::test_dir::{TestDir, each};

/// Stops the server, changes its database, and starts it again.
fn tamper(server: &mut Server, sql: &str) {
    server.terminate();
    let database =
        rusqlite::Connection::open(server.test_dir.path("billet-data/billet.db")).unwrap();
    database.execute_batch(sql).unwrap();
    drop(database);
    server.crash_and_restart();
}

/// One small plugin keeps its backup short.
fn small_server() -> Server {
    let test_dir = TestDir::new()
        .with("f.yaml", "nodes: [{name: a, capacity: {cpu: 16}}]")
        .with("mine.wasm", Fixture::default().build())
        .with("p.yaml", "scorers: [{plugin: ./mine.wasm}]");
    Server::on(test_dir, "f.yaml --policy p.yaml")
}

#[test]
fn a_backup_with_a_flipped_bit_or_a_missing_end_is_refused() {
    let server = small_server();
    server.ok("PUT /v1/workloads/w", "{}");
    let backup = server.send("GET /v1/backup", "").text;
    let revision = server.revision();
    let refused =
        |bytes: &[u8]| server.send("POST /v1/restore?force", bytes).is(400, "cannot restore");

    let mut rng = fastrand::Rng::with_seed(15);
    let sixteen = backup.find("\"cpu\":16").unwrap() + 6;
    let edges =
        (0..backup.find('\n').unwrap() + 2).chain(backup.find("{\"end\"").unwrap()..backup.len());
    let mut flips = vec![(sixteen, 3)];
    for at in edges {
        flips.extend((0..8).map(|bit| (at, bit)));
        refused(&backup.as_bytes()[..at]);
    }
    flips.extend((0..200).map(|_| (rng.usize(..backup.len()), rng.u8(..8))));
    for (at, bit) in flips {
        let mut bytes = backup.clone().into_bytes();
        bytes[at] ^= 1 << bit;
        refused(&bytes);
    }
    assert_eq!(server.revision(), revision);
    server.ok("POST /v1/restore?force", &backup);

    let mut unsummed: Vec<&str> = backup.lines().skip(1).collect();
    unsummed.retain(|line| !line.starts_with("{\"end\":{\""));
    unsummed.insert(0, r#"{"billet_backup":{"format":1}}"#);
    server.ok("POST /v1/restore?force", unsummed.join("\n"));
}

#[test]
fn damaged_decisions_are_named_and_the_rest_are_served_and_saved() {
    let mut server = small_server();
    let placed = server.ok("PUT /v1/workloads/w", "count: 6");
    let ids = each(&placed["placements"], "id");
    tamper(
        &mut server,
        "UPDATE decisions SET body = substr(body, 1, 40) WHERE place = 1;
         UPDATE decisions SET body = CAST(x'ff' AS TEXT) WHERE place = 2;
         UPDATE decisions SET at_ms = 'noon' WHERE place = 3;
         UPDATE decisions SET body = replace(body, '\"id\":\"', '\"id\":\"9') WHERE place = 4;
         INSERT OR REPLACE INTO telemetry VALUES (0, CAST(x'ff' AS TEXT))",
    );
    let warning =
        format!("left out 4 damaged decisions: {}, {}, {}, {}", ids[4], ids[3], ids[2], ids[1]);
    let listed = server.get("/v1/decisions");
    assert_eq!(each(&listed["decisions"], "id"), [ids[5], ids[0]]);
    assert_eq!(listed["warnings"], json!([warning]));
    assert_eq!(server.get(&format!("/v1/decisions?limit=2&after={}", ids[5]))["next"], ids[3]);
    server.send(&format!("GET /v1/decisions/{}", ids[2]), "").is(410, "is damaged");
    server.run("decision").exits(0).says(&warning);

    server.run("backup saved").exits(0).says(&warning);
    server.run("restore saved --force").exits(0).says(&warning);
    assert_eq!(server.get("/v1/decisions"), json!({"decisions": listed["decisions"]}));
}

#[test]
fn a_damaged_component_costs_a_backup_only_the_policies_that_run_it() {
    let mut server = Server::start("");
    server.ok("PUT /v1/plugins/mine", Fixture::default().build());
    server.ok("PUT /v1/policies/own", "scorers: [{plugin: mine}]");
    tamper(&mut server, "UPDATE blobs SET bytes = x'00'");
    server.run("backup saved").exits(0).says("left out the damaged component sha256:");

    let new = Server::on(TestDir::new().with("saved", server.test_dir.read("saved")), "");
    new.run("restore saved").exits(0).says("policy \"own\"").says("upload its plugins");
    assert_eq!(new.winner(), "idle");
    new.ok("PUT /v1/plugins/mine", Fixture::default().build());
    new.ok("PUT /v1/policies/own", "scorers: [{plugin: mine}]");
    new.ok("POST /v1/placements", "{policy: own, workloads: [{name: w}]}");
}

#[test]
fn an_agent_that_meets_a_damaged_event_is_told_to_start_over() {
    let server = small_server();
    let revision = server.ok("PUT /v1/workloads/w", "{}")["revision"].as_u64().unwrap();
    server.ok("PUT /v1/workloads/later", "{}");
    let database =
        rusqlite::Connection::open(server.test_dir.path("billet-data/billet.db")).unwrap();
    database.execute("UPDATE entries SET body = 'x' WHERE revision = ?", [revision]).unwrap();
    server
        .send("GET /v1/events?oldest", "")
        .is(410, &format!("revision {revision} fails its checksum; list the allocations again"));
    server.send(&format!("GET /v1/events?after={revision}&follow=false"), "").is(200, "later");
    server.run("backup saved").exits(0);
}
