//! What survives a crash, a compaction and a move.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use billet_fixtures::Fixture;
use serde_json::{Value, json};

use crate::server::{BY_HEAT, Server, eventually};
use crate::test_dir::{TestDir, nodes};

#[test]
fn kill_9_at_random_moments_loses_nothing_that_was_acknowledged() {
    let mut server = Server::start("--keep-events 20");
    let mut rng = fastrand::Rng::with_seed(7);
    // For each workload, the nodes that it was promised, or `None` once its deletion was confirmed.
    let promised = Mutex::new(BTreeMap::<String, Option<Value>>::new());
    for round in 0..8 {
        let (api, before) = (server.api.clone(), promised.lock().unwrap().len());
        std::thread::scope(|scope| {
            for client in 0..4 {
                let (api, promised) = (api.clone(), &promised);
                scope.spawn(move || {
                    for index in 0.. {
                        let name = format!("w-{round}-{client}-{index}");
                        let Ok(reply) = api.attempt(
                            &format!("PUT /v1/workloads/{name}"),
                            "{count: 3, requests: {memory: 1Ki}}",
                        ) else {
                            return;
                        };
                        let mut fate = Some(json!(nodes(&reply.is(200, "").json())));
                        if index % 3 == 0 {
                            let Ok(reply) =
                                api.attempt(&format!("DELETE /v1/workloads/{name}"), "")
                            else {
                                return;
                            };
                            reply.is(200, "");
                            fate = None;
                        }
                        promised.lock().unwrap().insert(name, fate);
                    }
                });
            }
            eventually("commits are flowing", || promised.lock().unwrap().len() > before + 4);
            std::thread::sleep(Duration::from_millis(rng.u64(..400)));
            server.kill();
        });
        server.crash_and_restart();
        let listed = server.get("/v1/workloads?limit=10000");
        let stored: BTreeMap<_, _> = listed["workloads"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (it["name"].as_str().unwrap(), &it["nodes"]))
            .collect();
        for (name, fate) in promised.lock().unwrap().iter() {
            assert_eq!(
                stored.get(name.as_str()).copied(),
                fate.as_ref(),
                "{name} after round {round}"
            );
        }
        assert!(
            stored.values().all(|nodes| nodes.as_array().unwrap().len() == 3),
            "no commit is half there"
        );
    }
    server.send("GET /v1/events?after=0", "").is(410, "reaches back only");
}

#[test]
fn a_second_process_cannot_use_the_same_store() {
    let server = Server::start("");
    server
        .test_dir
        .run("serve --listen 127.0.0.1:0")
        .exits(1)
        .says("billet-data: another process is using this store");
    assert_eq!(server.winner(), "idle");
}

#[test]
fn files_fill_a_new_store_and_undo_nothing_at_a_restart() {
    let fleet = "nodes: [{name: a}, {name: b}]\nworkloads: [{name: w, count: 2}]\nallocations: [{workload: w, node: b}]";
    let mut server = Server::on(TestDir::new().with("f.yaml", fleet), "f.yaml");
    assert_eq!(server.get("/v1/workloads/w")["nodes"], json!(["b", "a"]));
    server.ok("DELETE /v1/workloads/w", "");
    server.ok("DELETE /v1/nodes/a", "");
    server.ok("DELETE /v1/nodes/b", "");
    server.crash_and_restart();
    assert_eq!(server.get("/v1/fleet"), json!({}));
}

#[test]
fn a_backup_moves_everything_to_another_server() {
    let old = Server::start("");
    old.ok("PUT /v1/plugins/mine", Fixture::default().build());
    old.ok("PUT /v1/policies/default", "scorers: [{plugin: mine}]");
    old.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    old.ok("POST /v1/metrics", "samples: [{selector: {zone: a}, metrics: {carbon: 5}}]");
    old.ok("PUT /v1/workloads/w?explain=1", "{count: 600, ttl: 1h}");
    old.ok(
        "PUT /v1/sources/nomad/allocations",
        "allocations: [{workload: theirs, node: idle, requests: {cpu: 1}}]",
    );
    old.run("backup saved").exits(0);
    let saved = old.test_dir.read("saved");

    let mut new = Server::on(
        TestDir::new().with("saved", &saved).with("cut", &saved[..saved.len() - 11]),
        "",
    );
    new.run("restore cut").exits(2).says("cut short");
    new.send("POST /v1/restore", saved.replacen("\"format\":2", "\"format\":99", 1))
        .is(400, "it has format 99");
    new.send("POST /v1/restore", saved.replace("{\"component\":\"AGFz", "{\"component\":\"AGFa"))
        .is(400, "missing or damaged");
    new.run("restore saved").exits(0);
    new.crash_and_restart();
    for path in [
        "/v1/fleet",
        "/v1/decisions?limit=1000",
        "/v1/plugins",
        "/v1/policies/default/versions",
        "/v1/workloads/w",
    ] {
        assert_eq!(new.get(path), old.get(path), "{path}");
    }
    assert_eq!(
        (&new.ask()["placements"], &new.get("/v1/policies/default/shadow")["shadow"]),
        (&old.ask()["placements"], &old.get("/v1/policies/default/shadow")["shadow"])
    );
    assert_eq!(new.ok("PUT /v1/nodes/later", "labels: {zone: a}")["name"], "later");
    assert_eq!(new.get("/v1/nodes/later")["metrics"], json!({"carbon": 5.0}));

    let seen = new.revision();
    new.run("restore saved").exits(1).says("not empty");
    new.run("restore saved --force").exits(0);
    new.send("GET /v1/nodes/later", "").is(404, "");
    new.send(&format!("GET /v1/events?after={seen}"), "").is(410, "list the allocations again");
}
