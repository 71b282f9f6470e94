//! In good times, every server is as good as any other.

use billet_fixtures::Fixture;
use serde_json::json;

use super::{Group, is_writer};
use crate::server::{BY_HEAT, Server, eventually, in_parallel};
use crate::test_dir::{TestDir, each, nodes};

#[test]
#[ignore = "needs PostgreSQL"]
fn any_server_takes_a_write_and_every_server_shows_it() {
    let group = Group::of(3, "");
    let [writer, second, third] = &group.servers[..] else { unreachable!() };
    assert_eq!([writer, second, third].map(is_writer), [true, false, false]);

    let reply = second.send("PUT /v1/workloads/web", "{requests: {cpu: 1}}").is(200, "");
    let revision = reply.json()["revision"].as_u64().unwrap();
    assert_eq!(
        [reply.header("etag"), reply.header("billet-revision")],
        [format!("\"{revision}\""), revision.to_string()]
    );
    let seen = third.get(&format!("/v1/workloads/web?min_revision={revision}"));
    assert_eq!(seen["nodes"], json!(nodes(&reply.json())));
    assert_eq!(each(&third.get("/v1/decisions")["decisions"], "workload"), ["web"]);
    third.with("if-match", "\"1\"").send("DELETE /v1/workloads/web", "").is(412, "does not match");
    third.send("PUT /v1/workloads/bad", "cuont: 1").is(400, "did you mean");
    for server in [writer, third] {
        server.send("GET /v1/nodes?min_revision=999", "").is(409, "some other store");
    }

    let mut events = third.stream(&format!("/v1/events?after={revision}"));
    second.ok("DELETE /v1/workloads/web", "");
    assert!(events.any(|line| line.contains("\"remove_workload\":\"web\"")));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_token_stays_confined_when_a_follower_forwards_its_write() {
    let tokens = "tokens:
  - {name: oncall, roles: [admin], token: secret-for-oncall-0}
  - {name: team, roles: [submit], queues: [équipe], token: secret-for-team-000}";
    let folder = TestDir::new().with("tokens.yaml", tokens);
    let group = Group::of(2, &format!("--tokens {}", folder.path("tokens.yaml").display()));
    let admin = group.servers[1].with("authorization", "Bearer secret-for-oncall-0");
    let team = group.servers[1].with("authorization", "Bearer secret-for-team-000");
    admin.ok("POST /v1/queues", "queues: [{name: équipe}]");
    admin.ok("PUT /v1/workloads/theirs", "{}");
    team.send("DELETE /v1/workloads/theirs", "").is(403, "confined to the queue \"équipe\"");
    team.ok("PUT /v1/workloads/mine", "requests: {cpu: 1}");
    assert_eq!(team.get("/v1/queues/%C3%A9quipe")["used"], json!({"cpu": 1}));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn plugins_policies_telemetry_and_profiles_reach_every_server() {
    let mut group = Group::of(3, "");
    let entry = group.servers[1].api.clone();
    entry.ok("PUT /v1/plugins/mine", Fixture::default().build());
    entry.ok("PUT /v1/policies/default", "scorers: [{plugin: mine}, {plugin: thermal}]");
    entry.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    entry.ok("PUT /v1/workloads/w", "{}");
    entry.ok("POST /v1/outcomes", "{workload: w, success: false}");
    entry.ok(
        "POST /v1/metrics",
        "samples: [{node: cold, metrics: {temp: 95}}, {selector: {zone: b}, metrics: {carbon: 5}}]",
    );
    entry.ok(
        "PUT /v1/nodes/idle",
        "{capacity: {cpu: 4, memory: 8Gi}, labels: {zone: b}, metrics: {temp: 30}}",
    );
    entry.ok("PUT /v1/nodes/later", "labels: {zone: b}");
    group.add("");

    assert_eq!(group.agreed("/v1/nodes/later")["metrics"], json!({"carbon": 5.0}));
    assert_eq!(group.agreed("/v1/nodes/idle")["metrics"]["temp"], 30.0);
    assert_eq!(group.agreed("/v1/nodes/cold")["metrics"]["temp"], 95.0);
    assert!(!group.agreed("/v1/profiles")["profiles"].as_array().unwrap().is_empty());
    for server in &group.servers {
        assert_eq!(
            (&server.ask()["policy"]["version"], server.winner()),
            (&json!(2), "idle".to_owned())
        );
        eventually("its shadow has run", || {
            server.get("/v1/policies/default/shadow")["requests"] != 0
        });
    }
    eventually("each is listed with its version", || {
        let listed = entry.get("/v1/servers");
        listed["servers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["policies"] == json!({"default": 2}))
            .count()
            == 4
    });
    group.servers[2].run("servers").exits(0).says("writer").says("default=2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_hears_no_notification_polls_and_one_far_behind_loads_the_snapshot() {
    let mut group = Group::of(1, "--keep-events 5");
    group.proxy.deafen();
    group.add("");
    let [writer, follower] = &group.servers[..] else { unreachable!() };
    writer.ok("PUT /v1/workloads/first", "{}");
    assert_eq!(group.agreed("/v1/workloads/first")["name"], "first");

    follower.signal("STOP");
    let behind = writer.revision();
    writer.ok("PUT /v1/policies/default", BY_HEAT);
    (0..30).for_each(|number| _ = writer.ok(&format!("PUT /v1/workloads/w{number}"), "{}"));
    eventually("the log is compacted", || {
        writer.send(&format!("GET /v1/events?follow=false&after={}", behind + 5), "").status == 410
    });
    follower.signal("CONT");
    assert_eq!(group.agreed("/v1/fleet")["workloads"].as_array().unwrap().len(), 31);
    assert_eq!(follower.winner(), "cold");
    assert!(follower.test_dir.read("log").contains("loading the store anew"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_that_start_together_make_one_store_with_one_writer() {
    let group = Group::of(0, "");
    let servers = in_parallel(4, |_| Server::on(TestDir::new(), &group.flags));
    assert_eq!(servers.iter().filter(|it| is_writer(it)).count(), 1);
    assert!(servers.iter().all(|it| it.get("/readyz")["revision"] == 1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backup_moves_a_fleet_from_sqlite_to_postgresql_and_back() {
    let (first, group, last) =
        (Server::start(""), Group::of(2, ""), Server::on(TestDir::new(), ""));
    first.ok("PUT /v1/plugins/mine", Fixture::default().build());
    first.ok("PUT /v1/policies/default", "scorers: [{plugin: mine}, {plugin: load}]");
    first.ok("POST /v1/metrics", "samples: [{selector: {zone: a}, metrics: {carbon: 5}}]");
    first.ok(
        "PUT /v1/workloads/w?explain=1",
        "{count: 600, ttl: 1h, labels: {note: \"é ' \\\\ $1\"}}",
    );
    first.ok("POST /v1/outcomes", "{workload: w, replica: 0, success: false}");
    let follower = &group.servers[1];
    let restored = follower.ok("POST /v1/restore?force", first.send("GET /v1/backup", "").text);
    follower.get(&format!("/healthz?min_revision={}", restored["revision"]));
    eventually("the samples are there", || {
        follower.send("GET /v1/backup", "").text.contains("\"selector\":{\"zone\"")
    });
    last.ok("POST /v1/restore", follower.send("GET /v1/backup", "").text);

    for path in [
        "/v1/fleet",
        "/v1/decisions?limit=1000",
        "/v1/plugins",
        "/v1/policies/default/versions",
        "/v1/workloads/w",
    ] {
        assert_eq!(
            [group.agreed(path), last.get(path)],
            [first.get(path), first.get(path)],
            "{path}"
        );
    }
    for server in [follower, &last] {
        assert_eq!(server.ask()["placements"], first.ask()["placements"]);
        server.ok("PUT /v1/nodes/later", "labels: {zone: a}");
        eventually("the selector covers it", || {
            server.send("GET /v1/nodes/later", "").text.contains("carbon")
        });
    }
}
