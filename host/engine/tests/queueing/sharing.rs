//! Weights, guarantees and limits.

use billet_engine::ScheduledFleet;
use serde_json::{Value, from_value, json};

use crate::cluster::{Cluster, at, job, nodes, with};

fn jobs(queue: &str, count: usize, cpu: u32, seconds: u32) -> Vec<Value> {
    let one = |n| with(job(&format!("{queue}{n:03}"), cpu, seconds), json!({"queue": queue}));
    (0..count).map(one).collect()
}

fn cluster(node_count: usize, queues: Value, settings: Value) -> Cluster {
    Cluster::new(json!({"nodes": nodes(node_count, 8), "queues": queues}), settings)
}

#[test]
fn saturated_queues_divide_the_fleet_by_weight_level_by_level() {
    let queues = json!([
        {"name": "left", "parent": "large"},
        {"name": "right", "parent": "large", "weight": 4},
        {"name": "small"},
        {"name": "medium", "weight": 2},
        {"name": "large", "weight": 5},
    ]);
    let mut cluster = cluster(5, queues, json!({}));
    let names = ["small", "medium", "left", "right"];
    let all: Vec<_> = names.iter().flat_map(|queue| jobs(queue, 80, 1, 100)).collect();
    cluster.try_submit(&all).unwrap();
    for seconds in [0, 150, 250] {
        cluster.run_to(seconds);
        assert_eq!(names.map(|queue| cluster.used(queue)), [5.0, 10.0, 5.0, 20.0]);
    }
}

#[test]
fn teams_whose_jobs_each_fill_the_fleet_take_turns() {
    let mut cluster = cluster(1, json!([{"name": "a"}, {"name": "b"}]), json!({}));
    cluster.submit(&jobs("a", 4, 8, 100));
    cluster.submit(&jobs("b", 2, 8, 100));
    cluster.run_to(1000);
    let mut order: Vec<_> = cluster.started.iter().collect();
    order.sort_by_key(|&(_, start)| start);
    let order: Vec<_> = order.into_iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(order, ["a000", "b000", "a001", "b001", "a002", "a003"]);
}

#[test]
fn recent_use_is_the_same_after_a_restart() {
    let mut cluster = cluster(1, json!([{"name": "a", "half_life": "100s"}]), json!({}));
    cluster.submit(&jobs("a", 1, 8, 1000));
    let saved = serde_json::to_string(&cluster.fleet).unwrap();
    let mut reader = serde_json::Deserializer::from_str(&saved);
    let restarted = ScheduledFleet::read_saved(&mut reader, at(50)).unwrap();
    let reports = restarted.queue_reports(at(100));
    assert_eq!(reports, cluster.fleet.queue_reports(at(100)));
    assert_eq!(reports[0].recent["cpu"], 4.0);
}

#[test]
fn a_returning_team_takes_back_its_guarantee_and_no_more() {
    let queues = json!([
        {"name": "owner", "guaranteed": {"cpu": 6}},
        {"name": "guest", "guaranteed": {"cpu": 2}},
    ]);
    for (preemption, owned) in [(true, 6.0), (false, 0.0)] {
        let mut cluster = cluster(2, queues.clone(), json!({"preemption": preemption}));
        let urgent = jobs("guest", 16, 1, 9000).into_iter();
        cluster.submit(&urgent.map(|job| with(job, json!({"priority": 99}))).collect::<Vec<_>>());
        cluster.submit(&jobs("owner", 10, 1, 9000));
        cluster.run_to(600);
        assert_eq!((cluster.used("owner"), cluster.used("guest")), (owned, 16.0 - owned));
    }
}

#[test]
fn a_burst_on_a_large_fleet_stops_at_either_queues_guarantee() {
    // With so many equally good nodes, one search for victims serves many jobs.
    for (owner, guest, owned) in [(70, 0, 70.0), (200, 1530, 70.0)] {
        let mut queues =
            json!([{"name": "owner", "guaranteed": {"cpu": owner}}, {"name": "guest"}]);
        if guest > 0 {
            queues[1]["guaranteed"] = json!({"cpu": guest});
        }
        let mut cluster = cluster(200, queues, json!({"preemption": true}));
        cluster.submit(&[with(job("wide", 1, 9000), json!({"queue": "guest", "count": 1600}))]);
        cluster.submit(&jobs("owner", 100, 1, 9000));
        assert_eq!((cluster.used("owner"), cluster.used("guest")), (owned, 1600.0 - owned));
    }
}

#[test]
fn nothing_is_taken_back_from_a_queue_within_its_guarantee_nor_in_vain() {
    let queues = json!([
        {"name": "owner", "guaranteed": {"cpu": 8}},
        {"name": "guest", "guaranteed": {"cpu": 5}},
    ]);
    let mut cluster = cluster(1, queues, json!({"preemption": true}));
    cluster.submit(&jobs("guest", 8, 1, 9000));
    cluster.submit(&jobs("owner", 1, 4, 9000));
    assert_eq!(cluster.used("guest"), 8.0);
    cluster.submit(&[with(job("fits", 3, 9000), json!({"queue": "owner"}))]);
    assert_eq!(cluster.used("guest"), 5.0);
}

#[test]
fn priority_preempts_only_inside_a_queue() {
    let mut cluster =
        cluster(1, json!([{"name": "a"}, {"name": "b"}]), json!({"preemption": true}));
    cluster.submit(&jobs("a", 1, 8, 9000));
    cluster.submit(&[with(job("other", 8, 60), json!({"queue": "b", "priority": 99}))]);
    assert!(cluster.is_running("a000"));
    cluster.apply(json!({"remove_workload": "other"})).unwrap();
    cluster.submit(&[with(job("own", 8, 60), json!({"queue": "a", "priority": 99}))]);
    assert!(cluster.is_running("own"));
}

#[test]
fn a_large_job_does_not_starve_behind_small_ones_at_the_limit() {
    let mut cluster = cluster(4, json!([{"name": "a", "limit": {"cpu": 4}}]), json!({}));
    cluster.submit(&jobs("a", 4, 1, 100));
    cluster.submit(&[with(job("large", 4, 50), json!({"queue": "a"}))]);
    cluster.submit(&jobs("a", 12, 1, 100)[4..]);
    cluster.run_to(120);
    assert_eq!(cluster.started["large"], 103);
    cluster.run_to(160);
    assert_eq!(cluster.used("a"), 4.0);
}

#[test]
fn a_limit_holds_against_growth_moves_and_system_workloads() {
    let queues = json!([{"name": "top", "limit": {"cpu": 3}}, {"name": "a", "parent": "top"}]);
    let mut cluster = cluster(5, queues, json!({}));
    let daemon = json!({"name": "daemon", "kind": "system", "queue": "a", "requests": {"cpu": 1}});
    cluster.submit(&[daemon.clone(), job("outside", 1, 900)]);
    assert_eq!(cluster.used("top"), 3.0);
    let grown = with(daemon, json!({"requests": {"cpu": 2}}));
    let moved = with(job("outside", 1, 900), json!({"queue": "a"}));
    for declaration in [grown, moved] {
        let error = cluster.try_submit(&[declaration]).unwrap_err().to_string();
        assert!(error.contains("queue top uses 3 of its limit of 3"), "{error}");
    }
}

#[test]
fn a_workload_is_refused_for_what_its_queue_does_not_allow() {
    let queues = json!([
        {"name": "top", "max_priority": 60, "policies": ["default"]},
        {"name": "team", "parent": "top"},
    ]);
    let mut cluster = cluster(1, queues, json!({}));
    cluster.submit(&[with(job("mate", 1, 900), json!({"gang": "g"}))]);
    for (fields, cause) in [
        (json!({"queue": "teem"}), "no queue named \"teem\"; did you mean \"team\"?"),
        (json!({"queue": "team", "priority": 61}), "queue \"top\" allows at most 60"),
        (json!({"queue": "team", "policy": "gpu"}), "does not allow the policy \"gpu\""),
        (json!({"queue": "team", "gang": "g"}), "a gang has one queue"),
    ] {
        let error = cluster.try_submit(&[with(job("w", 1, 60), fields)]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_bad_change_to_the_queues_is_refused_and_changes_nothing() {
    let queues = json!([{"name": "top", "limit": {"cpu": 4}}, {"name": "team", "parent": "top"}]);
    let mut cluster = cluster(1, queues, json!({}));
    cluster.submit(&jobs("team", 1, 1, 900));
    let before = cluster.fleet.to_spec();
    let put = |queue| json!({"put_queue": queue});
    for (change, cause) in [
        (put(json!({"name": "top", "parent": "team"})), "cycle: top → team → top"),
        (put(json!({"name": "x", "parent": "x"})), "cycle: x → x"),
        (put(json!({"name": "x", "parent": "tpo"})), "no queue named \"tpo\""),
        (put(json!({"name": "x", "weight": 0})), "the weight is 0"),
        (
            put(json!({"name": "x", "guaranteed": {"cpu": 2}, "limit": {"cpu": 1}})),
            "its limit of 1",
        ),
        (put(json!({"name": "x", "parent": "top", "guaranteed": {"cpu": 5}})), "its limit of 4"),
        (json!({"remove_queue": "team"}), "has 1 workload"),
        (json!({"remove_queue": "top"}), "has 1 queue"),
        (json!({"remove_queue": "default"}), "always exists"),
    ] {
        let error = cluster.apply(change).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(cluster.fleet.to_spec(), before);
    }
    let looped = json!({"queues": [{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}]});
    let error = ScheduledFleet::load(from_value(looped).unwrap(), at(0)).err().unwrap();
    assert!(error.to_string().contains("cycle: a → b → a"), "{error}");
}
