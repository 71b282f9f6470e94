//! Activating, shadowing, comparing and rolling back policies.

use std::sync::atomic::{AtomicBool, Ordering};

use billet_fixtures::{FIRST_INPUT, Fixture, LOOP, TRAP};
use serde_json::{Value, json};

use crate::server::{BY_HEAT, BY_LOAD, Server, eventually, in_parallel};
use crate::test_dir::{TestDir, each, nodes};

const VETO_ALL: &str = "scorers: [{plugin: thermal, config: {limit: 0}}]";

fn scoring(each: &str) -> Vec<u8> {
    Fixture { each, ..Fixture::default() }.build()
}

#[test]
fn two_hundred_swaps_under_load_lose_no_request_and_mix_no_versions() {
    let server = Server::start("");
    // Every scorer of a version has the version for its weight, and the winner alternates.
    let swap = |version: u64| {
        let (first, second) =
            (if version.is_multiple_of(2) { "load" } else { "thermal" }, format!("s{version}"));
        let policy = json!({"scorers": [{"plugin": first, "weight": version}, {"plugin": "headroom", "name": second, "weight": version}]});
        assert_eq!(server.ok("PUT /v1/policies/default", policy.to_string())["version"], version);
    };
    swap(2);
    let done = AtomicBool::new(false);
    let seen = in_parallel(4, |thread| {
        let mut versions = Vec::new();
        if thread == 0 {
            let _stop = StopOnDrop(&done);
            (3..=50).for_each(swap);
            #[cfg(target_os = "linux")]
            let before = server.mappings();
            (51..=202).for_each(swap);
            #[cfg(target_os = "linux")]
            assert!(
                server.mappings() < before + 150,
                "152 swaps took the mappings from {before} to {}",
                server.mappings()
            );
        }
        while !done.load(Ordering::Relaxed) {
            let answer =
                server.ok("POST /v1/placements", "workloads: [{name: a, count: 2}, {name: b}]");
            let version = answer["policy"]["version"].as_u64().unwrap();
            assert_eq!(
                nodes(&answer),
                [if version.is_multiple_of(2) { "idle" } else { "cold" }; 3]
            );
            let candidates = answer["placements"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|it| it["candidates"].as_array().unwrap());
            assert!(
                candidates
                    .flat_map(|it| it["scores"].as_array().unwrap())
                    .all(|score| score["weight"] == version as f64),
                "{answer}"
            );
            versions.push(version);
        }
        assert!(versions.is_sorted(), "a client never sees an older version again");
        versions.dedup();
        versions.len()
    });
    assert!(seen.iter().sum::<usize>() > 30, "the queries saw too few of the swaps: {seen:?}");
    assert_eq!(
        server.get("/v1/policies/default/versions")["versions"].as_array().unwrap().len(),
        100
    );
    eventually("old series go", || {
        server.send("GET /metrics", "").text.matches("billet_scorer_rows_total{").count() == 2
    });
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_bad_policy_is_refused_and_the_last_good_one_serves_across_a_restart() {
    let mut server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    server.ok("PUT /v1/plugins/traps", Fixture { score: TRAP, ..Fixture::default() }.build());
    server.ok("PUT /v1/plugins/loops", Fixture { score: LOOP, ..Fixture::default() }.build());
    server.ok("PUT /v1/plugins/wild", scoring("(f64.const 300)"));
    server.ok(
        "PUT /v1/plugins/short",
        Fixture { length: "(i32.const 1)", ..Fixture::default() }.build(),
    );
    server.test_dir.write("mine.wasm", scoring("(f64.const 1)"));
    for (scorers, cause) in [
        ("{plugin: traps}", "scorer \"traps\" faulted in its trial run: trapped"),
        ("{plugin: loops}", "out of fuel"),
        ("{plugin: wild}", "outside its range"),
        ("{plugin: short}", "returned 1 score for 2 rows"),
        ("{plugin: load}, {plugin: load}", "duplicate name"),
        ("{plugin: trap}", "did you mean \"traps\"?"),
        ("{plugin: thermal, config: {limt: 1}}", "unknown field `limt`"),
        ("{plugin: load, sha256: abc}", "pinned"),
        ("{plugin: ./mine.wasm}", "cannot name a file"),
        ("{plugin: mine}", "no plugin named"),
    ] {
        server
            .send("PUT /v1/policies/default?force=true", format!("scorers: [{scorers}]"))
            .is(422, cause);
        assert_eq!(server.winner(), "cold");
    }
    server.send("PUT /v1/plugins/junk", "not wasm").is(422, "not a WebAssembly file");
    server.send("PUT /v1/plugins/load", scoring("(f64.const 1)")).is(409, "built-in");
    server.crash_and_restart();
    assert_eq!((server.winner(), &server.ask()["policy"]["version"]), ("cold".into(), &json!(2)));
}

#[test]
fn a_broken_plugin_is_caught_even_with_no_node_to_try_it_on() {
    let server = Server::on(TestDir::new(), "");
    server.ok("PUT /v1/plugins/traps", Fixture { score: TRAP, ..Fixture::default() }.build());
    server.send("PUT /v1/policies/default", "scorers: [{plugin: traps}]").is(422, "trial run");
}

#[test]
fn a_policy_that_would_strand_recent_requests_needs_force() {
    let mut server = Server::start("");
    server.ask();
    server.send("PUT /v1/policies/default", VETO_ALL).is(422, "1 of 1 recent requests unplaced");
    server.ok("PUT /v1/workloads/w", "{}");
    server.crash_and_restart();
    server.send("PUT /v1/policies/default", VETO_ALL).is(422, "such as \"w\"");
    assert_eq!(
        server.ok("PUT /v1/policies/default?force&dry_run", VETO_ALL)["version"],
        Value::Null
    );
    assert_eq!(server.winner(), "idle");
    server.ok("PUT /v1/policies/default?force", VETO_ALL);
    assert_eq!(server.winner(), "");
}

#[test]
fn a_live_policy_keeps_its_component_and_a_rollback_brings_back_the_old_one() {
    let mut server = Server::start("--keep-events 1");
    let total = |server: &Server| server.ask()["placements"][0]["total"].as_f64().unwrap();
    server.ok("PUT /v1/plugins/mine", scoring("(f64.const 11)"));
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: mine}]");
    server.ok("PUT /v1/plugins/mine", scoring("(f64.const 22)"));
    assert_eq!(total(&server), 11.0);
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: mine}]");
    server.ok("DELETE /v1/plugins/mine", "");
    eventually("the log is compacted", || {
        server
            .send(&format!("GET /v1/events?follow=false&after={}", server.revision() - 2), "")
            .status
            == 410
    });
    server.crash_and_restart();
    assert_eq!(total(&server), 22.0);
    server.ok("POST /v1/policies/default/rollback", "");
    assert_eq!(total(&server), 11.0);
}

#[test]
fn each_rollback_goes_further_back() {
    let server = Server::start("");
    for policy in [BY_LOAD, BY_HEAT, BY_HEAT] {
        server.ok("PUT /v1/policies/p", policy);
    }
    server.ok("PUT /v1/policies/p", "scorers: []");
    let digests: Vec<String> = each(&server.get("/v1/policies/p/versions")["versions"], "digest")
        .into_iter()
        .map(Into::into)
        .collect();
    assert_eq!(digests.len(), 3, "the same policy again is no new version");
    assert_eq!(server.ok("POST /v1/policies/p/rollback", "")["digest"], digests[1]);
    assert_eq!(server.ok("POST /v1/policies/p/rollback", "")["digest"], digests[2]);
    server.send("POST /v1/policies/p/rollback", "").is(409, "no earlier version");
    assert_eq!(server.ok("POST /v1/policies/p/rollback?version=3", "")["digest"], digests[0]);
    assert_eq!(
        each(&server.get("/v1/policies/p/versions")["versions"], "how")[2..4],
        ["rolled_back", "applied"]
    );
    server.send("DELETE /v1/policies/default", "").is(409, "not deleted");
}

#[test]
fn a_shadow_reports_where_it_disagrees_and_can_be_promoted() {
    let mut server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_LOAD);
    server.send("POST /v1/policies/default/promote", "").is(404, "has no shadow");
    server.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    server.crash_and_restart();
    assert_eq!(server.winner(), "idle");
    server.ok("PUT /v1/workloads/pinned", "at: [idle]");
    eventually("it has seen both", || server.get("/v1/policies/default/shadow")["requests"] == 2);

    let report = server.get("/v1/policies/default/shadow");
    let reason = |side: &str| {
        report["examples"][0][side]["placement"]["candidates"][0]["scores"][0]["reason"].clone()
    };
    assert_eq!(
        (&report["disagreement_rate"], reason("from"), reason("to")),
        (&json!(0.5), json!("10% busy"), json!("40 °C"))
    );
    assert!(report["scorers"][0]["mean_fuel"].as_f64().unwrap() > 0.0);
    let diff = server.ok("POST /v1/policies/default/diff", "{}");
    assert_eq!(
        (&diff["requests"], &diff["disagreements"], &diff["examples"][0]["to"]["node"]),
        (&json!(2), &json!(1), &json!("cold"))
    );

    server.ok("POST /v1/policies/default/promote", "");
    assert_eq!(
        (server.winner(), &server.get("/v1/policies/default")["how"]),
        ("cold".into(), &json!("promoted"))
    );
    server.send("GET /v1/policies/default/shadow", "").is(404, "");
}

#[test]
fn a_shadow_that_vetoes_traps_or_loops_changes_no_live_answer() {
    let server = Server::start("");
    server.ok("PUT /v1/plugins/traps", Fixture { score: TRAP, ..Fixture::default() }.build());
    server.ok("PUT /v1/plugins/loops", Fixture { score: LOOP, ..Fixture::default() }.build());
    let expected = server.ask()["placements"].clone();
    for (policy, shows) in [
        (VETO_ALL, "/newly_unplaced"),
        ("scorers: [{plugin: traps}]", "/scorers/0/faults"),
        ("scorers: [{plugin: loops}]", "/scorers/0/faults"),
    ] {
        server.ok("PUT /v1/policies/default/shadow", policy);
        for answer in (0..100).map(|_| server.ask()) {
            assert_eq!((&answer["placements"], &answer["faults"]), (&expected, &json!([])));
        }
        let count = |field: &str| {
            server.get("/v1/policies/default/shadow").pointer(field).unwrap().as_u64().unwrap()
        };
        eventually("each is scored or dropped", || count("/requests") + count("/dropped") == 100);
        assert!(count(shows) > 0, "{policy}");
        server.send("POST /v1/policies/default/promote", "").is(422, "");
    }
}

/// A server whose scorer `echo` faults, and stops once the metric x is back within its range.
fn with_a_faulting_scorer() -> Server {
    let server = Server::start("");
    // It scores a node as its metric x, so the fleet decides whether it is in range.
    server.ok(
        "PUT /v1/plugins/echo",
        Fixture { input: Some("node.metric.x"), each: FIRST_INPUT, ..Fixture::default() }.build(),
    );
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: load}, {plugin: echo, weight: 9}]");
    server.ok("PUT /v1/policies/strict", "scorers: [{plugin: echo, on_fault: fail}]");
    server.ok("POST /v1/metrics", "samples: [{node: cold, metrics: {x: 300}}]");
    server
}

#[test]
fn a_scorer_that_keeps_faulting_is_suspended_and_later_retried() {
    let server = with_a_faulting_scorer();
    let mut names = 0..;
    let mut commit = || server.ok(&format!("PUT /v1/workloads/w{}", names.next().unwrap()), "{}");
    for _ in 0..5 {
        assert!(each(&commit()["faults"], "error")[0].contains("outside its range"));
    }
    let resting = commit();
    assert!(each(&resting["faults"], "error")[0].starts_with("suspended"), "{resting}");
    assert_eq!(
        (nodes(&resting), &server.get("/v1/policies/default")["health"][1]["suspended"]),
        (vec!["idle"], &json!(true))
    );
    let strict = server.ok("POST /v1/placements", "{policy: strict, workloads: [{name: w}]}");
    assert_eq!((nodes(&strict).len(), &strict["unplaced"][0]["failed_by"]), (0, &json!("echo")));

    server.ok("POST /v1/metrics", "samples: [{node: cold, metrics: {x: 100}}]");
    eventually("it counts again", || nodes(&commit()) == ["cold"]);
}

#[test]
fn the_faults_of_queries_suspend_no_live_scorer() {
    let server = with_a_faulting_scorer();
    server.ok("PUT /v1/policies/default/shadow", "scorers: [{plugin: echo}]");
    for _ in 0..6 {
        server.ask();
        server.ok("POST /v1/placements", "{weights: {load: 2}, workloads: [{name: w}]}");
        server.ok("POST /v1/why", "{workload: w, node: cold, workloads: [{name: w}]}");
        server.ok("POST /v1/policies/default/diff", "");
    }
    let health = server.get("/v1/policies/default")["health"][1].take();
    assert_eq!((&health["faults"], &health["suspended"]), (&json!(0), &json!(false)));
    assert_eq!(health["queries"]["suspended"], true);
    server.run("policy list").exits(0).says("echo is suspended for queries");

    server.ok("POST /v1/metrics", "samples: [{node: cold, metrics: {x: 100}}]");
    let live = server.ok("PUT /v1/workloads/w", "{}");
    assert_eq!((nodes(&live), &live["faults"]), (vec!["cold"], &json!([])));
}

#[test]
fn a_refused_apply_replaces_no_upload_and_a_promoted_shadow_can_be_sent_back() {
    let server = Server::start("");
    let kept = server.ok("PUT /v1/plugins/mine", Fixture::default().build());
    server.test_dir.write("mine.wasm", Fixture { text: "another", ..Fixture::default() }.build());
    server.test_dir.write("p.yaml", "scorers: [{plugin: ./mine.wasm}]");
    server.run("policy apply p.yaml --if-version 9").exits(1).says("does not match");
    assert_eq!(server.get("/v1/plugins/mine")["digest"], kept["digest"]);

    server.run("policy shadow p.yaml").exits(0);
    server.ok("POST /v1/policies/default/diff", "");
    server.run("policy promote").exits(0);
    let live = server.get("/v1/policies/default");
    assert_eq!(
        server.ok("PUT /v1/policies/default", live["policy"].to_string())["digest"],
        live["digest"]
    );
}

#[test]
fn a_server_with_only_a_policy_of_its_own_is_not_restored_over_by_accident() {
    let server = Server::on(crate::test_dir::TestDir::new(), "");
    let backup = server.send("GET /v1/backup", "").text;
    server.ok("PUT /v1/policies/mine", BY_HEAT);
    server.send("POST /v1/restore", backup).is(409, "not empty");
}

#[test]
fn a_promotion_or_a_rollback_goes_ahead_only_for_the_digests_that_were_seen() {
    let server = Server::start("");
    let digest = |reply: &Value| reply["digest"].as_str().unwrap().to_owned();
    let first = digest(&server.get("/v1/policies/default"));
    let seen = digest(&server.ok("PUT /v1/policies/default/shadow", BY_LOAD)["shadow"]);
    let unseen = digest(&server.ok("PUT /v1/policies/default/shadow", BY_HEAT)["shadow"]);
    server
        .send(&format!("POST /v1/policies/default/promote?if_digest={seen}"), "")
        .is(412, &unseen);
    server.send("POST /v1/policies/default/promote?if_digest=abc", "").is(400, "at least 8");
    server.run(&format!("policy promote --if-digest {}", &unseen[7..19])).exits(0);

    for wrong in [format!("--if-digest {unseen}"), format!("--if-live-digest {first}")] {
        server.run(&format!("policy rollback {wrong}")).exits(1).says("look again");
    }
    server.run(&format!("policy rollback --if-digest {first} --if-live-digest {unseen}")).exits(0);
    assert_eq!(digest(&server.get("/v1/policies/default")), first);
}
