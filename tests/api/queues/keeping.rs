//! Queues and their history outlast the server that they were declared on.

use serde_json::{Value, json};

use super::{finish, serve, submit};
use crate::server::{Api, Server, eventually};
use crate::test_dir::TestDir;

fn exported(api: &Api) -> Value {
    api.get("/v1/fleet")["queues"].clone()
}

fn recent_cpu(api: &Api) -> f64 {
    api.get("/v1/queues/vision")["recent"]["cpu"].as_f64().unwrap()
}

#[test]
fn a_restart_a_backup_and_an_export_keep_queues_and_their_recent_use() {
    let mut server = serve("nodes: [{name: n, capacity: {cpu: 4}}]", "");
    server.ok("PUT /v1/queues/research", "{weight: 2, guaranteed: {cpu: 2}}");
    let etag = server.ok("PUT /v1/queues/vision", "parent: research")["revision"].clone();
    submit(&server, "done", "vision", 4, "1h");
    eventually("its use counts", || recent_cpu(&server) > 0.0);
    finish(&server, "done");
    let queues = exported(&server);
    assert!(queues[1]["recent_use"]["own"]["cpu"].as_f64() > Some(0.0), "{queues}");

    server.crash_and_restart();
    assert_eq!(exported(&server), queues);
    server.run("backup saved").exits(0);
    server.run("export --out export.yaml").exits(0);

    // A restore is stored as a snapshot, which the restart then reads.
    let mut restored = Server::on(TestDir::new().with("saved", server.test_dir.read("saved")), "");
    restored.ok("PUT /v1/queues/own", "{}");
    restored.run("restore saved").exits(1).says("not empty");
    restored.run("restore saved --force").exits(0);
    restored.crash_and_restart();
    assert_eq!(exported(&restored), queues);
    assert_eq!(restored.get("/v1/queues/vision")["revision"], etag);

    let seeded = serve(&server.test_dir.read("export.yaml"), "");
    assert_eq!(seeded.get("/v1/queues/research")["guaranteed"], json!({"cpu": 2}));
    assert!((recent_cpu(&seeded) / recent_cpu(&server) - 1.0).abs() < 0.01);
}

#[test]
fn a_seeded_queue_has_been_using_its_replicas_since_its_history_ends() {
    let fleet = "nodes: [{name: n, capacity: {cpu: 4}}]
queues: [{name: vision, recent_use: {at: 2020-01-01T00:00:00Z, own: {cpu: 1}, total: {cpu: 1}}}]
workloads: [{name: w, queue: vision, requests: {cpu: 3}}]
allocations: [{workload: w, node: n}]";
    let server = serve(fleet, "");
    assert_eq!(recent_cpu(&server), 3.0);

    let forged = "{weight: 2, recent_use: {at: 2099-01-01T00:00:00Z}}";
    server.ok("PUT /v1/queues/vision", forged);
    assert!(recent_cpu(&server) > 2.99);
}
