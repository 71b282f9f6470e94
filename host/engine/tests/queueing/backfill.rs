//! Reservations that have a start time, and the jobs that borrow their room.

use serde_json::{Value, json};

use crate::cluster::{Cluster, at, job, nodes, with};

/// One node of 8 cores, on which 4 are busy for four hours and a job of `cpu` waits.
fn reserved(cpu: u32, settings: Value) -> Cluster {
    let mut cluster = Cluster::new(json!({"nodes": nodes(1, 8)}), settings);
    cluster.submit(&[job("running", 4, 14_400), job("big", cpu, 60)]);
    assert_eq!(cluster.record("big").reservation_terms.starts_at, Some(at(14_400)));
    cluster
}

#[test]
fn reserved_room_is_lent_only_to_a_job_that_ends_in_time() {
    let mut cluster = reserved(8, json!({}));
    let untimed = json!({"name": "untimed", "requests": {"cpu": 1}});
    cluster.submit(&[job("long", 1, 14_400), untimed, job("short", 1, 30)]);
    assert!(cluster.is_running("short"));
    assert!(!cluster.is_running("long") && !cluster.is_running("untimed"));
    cluster.run_to(14_400);
    assert_eq!(cluster.started["big"], 14_400);
}

#[test]
fn a_long_job_may_take_what_the_holder_will_not_need() {
    let mut cluster = reserved(6, json!({}));
    cluster.submit(&[job("too-wide", 3, 90_000), job("narrow", 2, 90_000), job("more", 1, 90_000)]);
    assert!(cluster.is_running("narrow"));
    assert!(!cluster.is_running("too-wide") && !cluster.is_running("more"));
    cluster.run_to(14_400);
    assert_eq!(cluster.started["big"], 14_400);
}

#[test]
fn a_policy_can_turn_backfill_off() {
    let mut cluster = reserved(8, json!({"backfill": false}));
    cluster.submit(&[job("short", 1, 30)]);
    assert!(!cluster.is_running("short"));
}

#[test]
fn a_short_job_is_found_behind_many_long_ones_of_its_shape() {
    let mut cluster = Cluster::new(json!({"nodes": nodes(1, 8)}), json!({"reservations": 1}));
    cluster.submit(&[job("running", 4, 14_400), job("brief", 4, 100), job("big", 8, 60)]);
    let long: Vec<_> = (0..20).map(|n| job(&format!("long{n}"), 4, 20_000)).collect();
    cluster.submit(&long);
    cluster.submit(&[job("short", 4, 30)]);
    cluster.run_to(110);
    assert_eq!(cluster.started["short"], 101);
}

#[test]
fn the_room_that_is_free_soonest_is_reserved() {
    let mut cluster = Cluster::new(json!({"nodes": nodes(2, 8)}), json!({}));
    cluster.submit(&[
        with(job("month", 1, 30 * 86_400), json!({"at": ["n0"]})),
        with(job("minute", 8, 60), json!({"at": ["n1"]})),
        job("big", 8, 60),
    ]);
    assert_eq!(cluster.record("big").reservation, ["n1"]);
}

#[test]
fn a_reservation_that_an_overrun_has_delayed_lends_no_more() {
    let mut cluster = Cluster::new(json!({"nodes": nodes(2, 8)}), json!({}));
    cluster.run_times.insert("late".into(), 100_000);
    cluster.submit(&[
        with(job("late", 4, 100), json!({"at": ["n0"]})),
        with(job("steady", 4, 20_000), json!({"at": ["n1"]})),
        job("big", 8, 60),
    ]);
    cluster.run_to(150);
    cluster.submit(&[with(job("beside-late", 1, 5), json!({"at": ["n0"]}))]);
    assert!(!cluster.is_running("beside-late"));

    // It gives up on that node for one with a known end, and still does not lend.
    cluster.run_to(2000);
    assert_eq!(cluster.record("big").reservation, ["n1"]);
    cluster.submit(&[with(job("beside-steady", 1, 5), json!({"at": ["n1"]}))]);
    assert!(!cluster.is_running("beside-steady"));
}

#[test]
fn a_gang_reserves_the_nodes_that_are_free_together_and_leaves_the_idle_ones_that_it_can() {
    let mut cluster = Cluster::new(json!({"nodes": nodes(4, 1)}), json!({}));
    let pair = with(job("pair", 1, 500), json!({"count": 2, "gang": "pair"}));
    let three = with(job("three", 1, 60), json!({"count": 3, "gang": "three"}));
    cluster.submit(&[pair, three, job("long", 1, 90_000), job("second-long", 1, 90_000)]);
    assert!(cluster.is_running("long") && !cluster.is_running("second-long"));
    cluster.run_to(500);
    assert_eq!(cluster.started["three"], 500);
}

#[test]
fn durations_are_learned_only_if_the_policy_asks() {
    for learned_durations in [false, true] {
        let mut cluster = reserved(8, json!({"learned_durations": learned_durations}));
        let run = json!({"class": "quick", "node": "n0", "success": true, "duration": "30s"});
        cluster.apply(json!({"learn": run})).unwrap();
        cluster.submit(&[json!({"name": "q", "class": "quick", "requests": {"cpu": 1}})]);
        assert_eq!(cluster.is_running("q"), learned_durations);
    }
}

#[test]
fn a_job_that_the_order_puts_first_takes_over_the_reservation() {
    let settings = json!({"reservations": 1, "order": [{"plugin": "short-first"}]});
    let mut cluster = Cluster::new(json!({"nodes": nodes(1, 8)}), settings);
    cluster.submit(&[job("running", 8, 100), job("long", 8, 5000), job("short", 8, 50)]);
    assert!(cluster.record("long").reservation.is_empty());
    cluster.run_to(200);
    assert_eq!((cluster.started["short"], cluster.started["long"]), (100, 150));
}
