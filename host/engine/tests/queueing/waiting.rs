//! What pending workloads are told.

use billet_engine::Placer;
use billet_engine::waiting::{Criterion, WaitsFor};
use serde_json::json;

use crate::cluster::{Cluster, at, job, nodes, with};

#[test]
fn expected_starts_come_true_when_the_durations_do() {
    let mut cluster = Cluster::new(json!({"nodes": nodes(2, 4)}), json!({"reserve_after": "1h"}));
    let jobs: Vec<_> = (0..7).map(|n| job(&format!("j{n}"), 4, 100 + 30 * n)).collect();
    cluster.submit(&jobs);
    let waits: Vec<_> = (2..7).map(|n| cluster.wait(&format!("j{n}"))).collect();
    cluster.run_to(2000);
    for (ahead, wait) in waits.iter().enumerate() {
        assert_eq!(wait.position, Some(ahead + 1));
        assert_eq!(wait.expected_start, Some(at(cluster.started[&format!("j{}", ahead + 2)])));
    }
}

#[test]
fn expected_starts_come_true_under_a_limit_of_the_parent_queue() {
    let queues = json!([{"name": "lab", "limit": {"cpu": 8}}, {"name": "team", "parent": "lab"}]);
    let mut cluster = Cluster::new(json!({"nodes": nodes(8, 4), "queues": queues}), json!({}));
    let in_team = |job| with(job, json!({"queue": "team"}));
    let jobs: Vec<_> = (0..7).map(|n| in_team(job(&format!("j{n}"), 4, 100 + 30 * n))).collect();
    cluster.submit(&jobs);
    let waits: Vec<_> = (2..7).map(|n| cluster.wait(&format!("j{n}"))).collect();
    cluster.run_to(2000);
    for (ahead, wait) in waits.iter().enumerate() {
        assert_eq!(wait.waits_for, Some(WaitsFor::Quota));
        assert_eq!(wait.expected_start, Some(at(cluster.started[&format!("j{}", ahead + 2)])));
    }
}

#[test]
fn no_start_is_expected_while_a_service_fills_the_limit() {
    let queues = json!([{"name": "team", "limit": {"cpu": 8}}]);
    let mut cluster = Cluster::new(json!({"nodes": nodes(8, 8), "queues": queues}), json!({}));
    let in_team = |job| with(job, json!({"queue": "team"}));
    cluster.submit(&[
        in_team(json!({"name": "service", "requests": {"cpu": 4}})),
        in_team(job("running", 4, 100)),
        in_team(job("too-large", 9, 60)),
        in_team(job("small", 4, 60)),
        in_team(job("large", 5, 60)),
    ]);
    assert_eq!(cluster.wait("too-large").expected_start, None);
    assert_eq!(cluster.wait("small").expected_start, Some(at(101)));
    assert_eq!(cluster.wait("large").expected_start, None);
}

#[test]
fn a_full_queue_does_not_hide_that_a_workload_can_never_fit() {
    let queues = json!([{"name": "team", "limit": {"cpu": 24}}]);
    let mut cluster = Cluster::new(json!({"nodes": nodes(2, 8), "queues": queues}), json!({}));
    let in_team = |job| with(job, json!({"queue": "team"}));
    let gang = |name, count| with(job(name, 8, 60), json!({"gang": name, "count": count}));
    cluster.submit(&[
        in_team(gang("running", 2)),
        in_team(job("huge", 9, 60)),
        in_team(gang("pair", 2)),
        in_team(gang("three", 3)),
        gang("unlimited", 3),
    ]);
    assert_eq!(json!(cluster.wait("huge").nearest), json!({"node": "n0", "shortfall": {"cpu": 1}}));
    for (name, is_hopeless) in [("pair", false), ("three", true), ("unlimited", true)] {
        let reason = cluster.wait(name).wait_reason.unwrap();
        assert_eq!(reason.ends_with("no wait will make room for it"), is_hopeless, "{reason}");
    }
}

#[test]
fn each_pending_workload_says_what_it_waits_for() {
    let fleet = json!({"nodes": nodes(1, 8), "queues": [{"name": "capped", "limit": {"cpu": 4}}]});
    let mut cluster = Cluster::new(fleet, json!({}));
    cluster.submit(&[
        with(job("running", 4, 900), json!({"queue": "capped"})),
        job("big", 8, 60),
        job("long", 1, 9000),
        with(job("over", 1, 60), json!({"queue": "capped"})),
        with(job("picky", 1, 60), json!({"constraints": [{"attribute": "zone", "value": "mars"}]})),
        job("huge", 11, 60),
    ]);
    for (name, waits_for, start) in [
        ("big", WaitsFor::Room, Some(900)),
        ("long", WaitsFor::Turn, Some(960)),
        ("over", WaitsFor::Quota, Some(960)),
        ("picky", WaitsFor::Rule, None),
        ("huge", WaitsFor::Room, None),
    ] {
        let wait = cluster.wait(name);
        assert_eq!(
            (wait.waits_for, wait.expected_start),
            (Some(waits_for), start.map(at)),
            "{name}"
        );
    }
    assert_eq!(json!(cluster.wait("huge").nearest), json!({"node": "n0", "shortfall": {"cpu": 3}}));
}

#[test]
fn precedence_names_the_first_thing_that_parts_two_jobs() {
    let queues = json!([{"name": "busy"}, {"name": "owed", "guaranteed": {"cpu": 4}}]);
    let settings = json!({"order": [{"plugin": "short-first"}]});
    let mut cluster = Cluster::new(json!({"nodes": nodes(1, 8), "queues": queues}), settings);
    cluster.submit(&[
        with(job("running", 8, 9000), json!({"queue": "busy"})),
        with(job("heavy", 1, 60), json!({"queue": "busy"})),
        job("long", 1, 5000),
        job("short", 1, 50),
        with(job("urgent", 1, 9000), json!({"priority": 90})),
        with(job("owed", 1, 9000), json!({"queue": "owed"})),
    ]);
    for (ahead, behind, criterion) in [
        ("owed", "urgent", Criterion::Guarantee),
        ("long", "heavy", Criterion::Share),
        ("urgent", "short", Criterion::Priority),
        ("short", "long", Criterion::Order),
    ] {
        let mut scratch = cluster.fleet.clone();
        let placer = Placer::new(&mut scratch, &cluster.policy, cluster.now());
        let found = placer.precedence(behind, ahead).unwrap();
        assert_eq!((found.ahead.workload.as_str(), found.decided_by), (ahead, criterion));
        assert_eq!(found.ahead.total, found.ahead.scores[0].points);
    }
}

#[test]
fn a_gang_that_waits_is_named_since_a_node_may_well_have_room_for_one_member() {
    let mut cluster = Cluster::new(json!({"nodes": nodes(2, 4)}), json!({}));
    let member = |name| with(job(name, 4, 60), json!({"gang": "pair"}));
    cluster.submit(&[job("running", 4, 100)]);
    cluster.submit(&[member("one"), member("two")]);
    let reason = cluster.wait("one").wait_reason.unwrap();
    assert!(reason.starts_with("gang pair does not fit whole; for two, no node fits"), "{reason}");
}
