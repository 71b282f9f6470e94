//! Moves that fail, and workloads that change size while they run.

use serde_json::{Value, json};

use crate::desk::Desk;
use crate::server::{Server, eventually};

/// Nodes a, b and so on, with so many CPUs each. `binpack` fills the first by name first.
fn server_with(cpus: &[u32]) -> Server {
    let nodes: Value = (cpus.iter().zip('a'..))
        .map(|(cpu, name)| json!({"name": name, "capacity": {"cpu": cpu}}))
        .collect();
    let desk = Desk::new().with("fleet.json", json!({"nodes": nodes}).to_string());
    Server::on(desk, "fleet.json --policy binpack")
}

fn await_migration(server: &Server) -> Value {
    let migration = || server.get("/v1/migrations")["migrations"][0].clone();
    eventually("a move began", || !migration().is_null());
    migration()
}

fn report_move(server: &Server, success: bool) {
    server.ok("POST /v1/migrations", format!("{{workload: w, replica: 0, success: {success}}}"));
}

#[test]
fn a_failed_move_is_tried_again_later_and_elsewhere() {
    let mut server = server_with(&[8, 8, 8]);
    server.ok("PUT /v1/workloads/w", "requests: {cpu: 1}");
    server.ok("PATCH /v1/nodes/a", "status: draining");
    assert_eq!(await_migration(&server)["node"], "b");
    report_move(&server, false);
    server.crash_and_restart();

    let time = |text: &Value| text.as_str().unwrap().parse::<billet_engine::Timestamp>().unwrap();
    let waited_ms = |it: &Value| time(&it["placed_at"]).since(time(&it["failed_moves"]["at"])).ms();
    let second = await_migration(&server);
    assert!(second["node"] == "c" && waited_ms(&second) >= 1000, "{second}");
    report_move(&server, false);
    let third = await_migration(&server);
    assert!(third["node"] == "b" && waited_ms(&third) >= 2000, "{third}");
    report_move(&server, true);
    assert_eq!(server.get("/v1/allocations")["allocations"][0].get("failed_moves"), None);
}

#[test]
fn a_failed_move_of_a_standby_is_tried_again_elsewhere() {
    let server = server_with(&[8, 8, 8, 8]);
    server.ok("PUT /v1/workloads/w", "{requests: {cpu: 1}, standby: {holds: [cpu]}}");
    server.ok("PATCH /v1/nodes/b", "status: draining");
    assert_eq!(await_migration(&server)["standby"], "c");
    report_move(&server, false);
    assert_eq!(await_migration(&server)["standby"], "d");
}
