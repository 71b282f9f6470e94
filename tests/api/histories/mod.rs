//! Requests at random against a busy server, judged by its events. `BILLET_SEEDS=0..300` runs more.

mod ledger;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::seeds::seeds;
use crate::server::Server;
use crate::test_dir::TestDir;
use ledger::{HEAT_LIMITS, Ledger};

const NODES: [&str; 4] = ["a", "b", "c", "d"];
const STEPS: usize = 50;
/// Enough that a pass over them takes over 50 ms, from which on upkeep backs off.
const HOPELESS: usize = if cfg!(debug_assertions) { 400 } else { 8000 };

fn any<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    rng.choice(options).unwrap().clone()
}

/// With a new label each time, so that the temperature is in the log.
fn any_node(rng: &mut Rng, name: &str, step: usize) -> Value {
    json!({"name": name, "capacity": {"cpu": 6}, "labels": {"step": step.to_string()},
        "status": any(rng, &["ready", "ready", "draining"]), "metrics": {"temp": any(rng, &[40, 40, 70, 90])}})
}

fn any_workload(rng: &mut Rng, name: &str) -> Value {
    json!({"name": name, "kind": "batch", "count": rng.u32(1..4), "priority": any(rng, &[1, 50, 90]),
        "requests": {"cpu": rng.u32(1..5)}, "on_resize": any(rng, &["replace", "migrate"]),
        "policy": any(rng, &[None, None, Some("strict"), Some("careless")])})
}

/// A request that an agent or a user might send next. Upkeep may have made it outdated meanwhile.
fn any_request(rng: &mut Rng, server: &Server, step: usize) -> (String, Value) {
    let allocations = server.get("/v1/allocations")["allocations"].take();
    let allocations = allocations.as_array().unwrap();
    let migrating: Vec<&Value> =
        allocations.iter().filter(|it| it["migrating_from"].is_string()).collect();
    let placed = rng.choice(allocations);
    let path = |it: &Value| format!("/v1/workloads/{}", it["workload"].as_str().unwrap());
    match (rng.u32(..14), placed, rng.choice(migrating)) {
        (0 | 1, _, Some(it)) => {
            let report = json!({"workload": it["workload"], "replica": it["replica"], "success": rng.u32(..3) > 0});
            ("POST /v1/migrations".into(), report)
        }
        (2 | 3, _, Some(it)) | (3, Some(it), _) => {
            (format!("PATCH {}", path(it)), json!({"requests": {"cpu": rng.u32(1..6)}}))
        }
        (4, Some(it), _) => (format!("PATCH {}", path(it)), json!({"count": rng.u32(..3)})),
        (5 | 6, Some(it), _) => (
            "POST /v1/outcomes".into(),
            json!({"workload": it["workload"], "replica": it["replica"], "success": true}),
        ),
        (7..=9, ..) => {
            let name = any(rng, &NODES);
            (format!("PUT /v1/nodes/{name}"), any_node(rng, name, step))
        }
        _ => {
            let workloads =
                ["x", "y"].map(|suffix| any_workload(rng, &format!("w{}{suffix}", step % 8)));
            let policy = any(rng, &[None, Some("careless")]);
            let query = any(rng, &["", "", "?pending=false"]);
            (
                format!("POST /v1/workloads{query}"),
                json!({"workloads": workloads[..rng.usize(1..3)], "policy": policy}),
            )
        }
    }
}

fn busy_server(rng: &mut Rng) -> Server {
    let test_dir = TestDir::new();
    for (name, limit) in HEAT_LIMITS {
        let policy = json!({"scorers": [{"plugin": "thermal", "config": {"limit": limit}}], "reserve_after": "never", "max_metric_age": "1d"});
        test_dir.write(&format!("policies/{name}.json"), policy.to_string());
    }
    let server = Server::on(test_dir, "--policy ./policies");
    server.ok(
        "POST /v1/nodes",
        json!({"nodes": NODES.map(|name| any_node(rng, name, STEPS))}).to_string(),
    );
    // They ask for no room, so any room that is made has each of them tried again.
    let hopeless: Value = (0..HOPELESS)
        .map(|n| json!({"name": format!("hopeless-{n}"), "priority": 50, "constraints": [{"attribute": "nowhere", "operator": "is_set"}]}))
        .collect();
    server.ok("POST /v1/workloads?explain=0", json!({"workloads": hopeless}).to_string());
    server
}

#[test]
fn no_replica_passes_its_veto_or_a_waiter_and_no_node_is_overbooked() {
    let mut kinds = std::collections::BTreeSet::new();
    for seed in seeds(3) {
        let rng = &mut Rng::with_seed(seed);
        let server = busy_server(rng);
        for step in 0..STEPS {
            let (line, body) = any_request(rng, &server, step);
            let reply = server.send(&line, body.to_string());
            assert!(
                [200, 409].contains(&reply.status),
                "seed {seed}: {line} {body}: {}",
                reply.text
            );
        }
        let mut ledger = Ledger::default();
        let events = server.send("GET /v1/events?oldest&follow=false", "").text;
        for commit in events.lines().filter_map(|line| line.strip_prefix("data: ")) {
            if let Err(fault) = ledger.follow(&serde_json::from_str(commit).unwrap()) {
                panic!("seed {seed}: {fault}, in {commit}");
            }
        }
        kinds.extend(ledger.seen.into_keys());
    }
    for kind in ["allocate", "release", "move", "finish"] {
        assert!(kinds.contains(kind), "the histories have no {kind}: {kinds:?}");
    }
}
