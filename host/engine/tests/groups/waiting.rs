//! Reservations, backfill, queues and long lines, for workloads that need a domain.

use billet_engine::policy::PolicySpec;
use billet_engine::waiting::WaitsFor;
use billet_engine::{Change, Span};
use serde_json::{Value, json};

use crate::cluster::{Cluster, job, one_rack, racks};
use crate::scorers::default_spec;

/// Rack a1 has the nodes that are free first, and rack a2 is the first to be wholly free, in an hour.
/// Then `big` asks for a whole rack, and reserves at once.
fn starving(big: Vec<Value>) -> Cluster {
    let spec = PolicySpec { reserve_after: Some("0s".parse().unwrap()), ..default_spec() };
    let mut cluster = Cluster::load(json!({"nodes": racks(&[("a1", 3), ("a2", 3)])}), &spec);
    cluster.run_on("long", &["a1-0"], json!({"duration": "5h"}));
    cluster.run_on("soon", &["a2-0", "a2-1"], json!({"duration": "1h"}));
    cluster.seconds += 1;
    cluster.declare(big);
    cluster.seconds += 1;
    cluster
}

fn big() -> Value {
    job("big", 3, json!({"within": one_rack(), "duration": "2h"}))
}

fn reservation(cluster: &Cluster, workload: &str) -> Vec<String> {
    cluster.fleet.workload_record(workload).unwrap().reservation
}

#[test]
fn it_reserves_inside_the_domain_that_is_free_soonest() {
    assert_eq!(reservation(&starving(vec![big()]), "big"), ["a2-0", "a2-1", "a2-2"]);

    let cluster = starving(vec![
        job("head", 1, json!({"gang": "g", "within": one_rack()})),
        job("work", 2, json!({"gang": "g"})),
    ]);
    let mut nodes = [reservation(&cluster, "head"), reservation(&cluster, "work")].concat();
    nodes.sort();
    assert_eq!(nodes, ["a2-0", "a2-1", "a2-2"]);
}

#[test]
fn only_a_job_that_ends_in_time_borrows_the_reserved_rack() {
    let mut cluster = starving(vec![big()]);
    cluster.declare([job("slow", 3, json!({"duration": "3h"}))]);
    assert_eq!(cluster.nodes_of("slow"), ["a1-1", "a1-2"]);
    cluster.apply(Change::RemoveWorkload("slow".into()));
    cluster.declare([job("quick", 3, json!({"duration": "30m"}))]);
    assert_eq!(cluster.nodes_of("quick"), ["a1-1", "a1-2", "a2-2"]);

    cluster.seconds = 3600;
    for done in ["quick", "soon"] {
        cluster.apply(Change::RemoveWorkload(done.into()));
    }
    cluster.reconcile();
    assert_eq!(cluster.racks_of(&["big"]), "a2");
}

#[test]
fn each_expected_start_is_that_of_a_whole_domain() {
    let mut cluster = starving(vec![big()]);
    for name in ["second", "third"] {
        cluster.seconds += 1;
        cluster.declare([job(name, 3, json!({"within": one_rack(), "duration": "4h"}))]);
    }
    let waits = cluster.placer().waits(["big", "second", "third"]);
    assert_eq!(waits["big"].waits_for, Some(WaitsFor::Room));
    cluster.seconds = 0;
    let starts = waits.values().map(|wait| wait.expected_start.unwrap().since(cluster.now()));
    assert_eq!(Vec::from_iter(starts), [1, 3, 5].map(|hours| Span::from_seconds(hours * 3600)));
}

#[test]
fn one_refusal_for_want_of_a_domain_answers_for_a_long_line() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2), ("a3", 2)]));
    cluster.run_on("x", &["a1-0", "a2-0"], json!({}));
    cluster.run_on("y", &["a3-0"], json!({}));
    cluster.declare((100..300).map(|n| job(&format!("w{n}"), 2, json!({"within": one_rack()}))));
    cluster.reconcile();
    cluster.apply(Change::RemoveWorkload("y".into()));
    let mut decisions = 0;
    let mut count_one = || {
        decisions += 1;
        true
    };
    cluster.placer().watched(&mut count_one).reconcile(false);
    assert_eq!(cluster.racks_of(&["w100"]), "a3");
    assert!(decisions <= 6, "{decisions} decisions");
}

#[test]
fn a_workload_that_is_tied_to_a_full_rack_holds_up_none_of_its_shape() {
    let mut cluster = Cluster::new(racks(&[("a1", 1), ("a2", 2)]));
    let more = json!({"within": one_rack(), "class": "c"});
    cluster.run_on("x", &["a2-0"], json!({}));
    cluster.run_on("first", &["a1-0"], more.clone());
    cluster.run_on("second", &["a2-1"], more.clone());
    cluster.declare([job("first", 2, more.clone()), job("second", 2, more)]);
    cluster.reconcile();
    cluster.apply(Change::RemoveWorkload("x".into()));
    cluster.reconcile();
    assert_eq!(cluster.nodes_of("second"), ["a2-0", "a2-1"]);
}

#[test]
fn a_limit_stops_all_of_what_requires_a_domain_and_the_rest_of_what_prefers_one() {
    for (required, placed) in [(true, 0), (false, 2)] {
        let queues = json!([{"name": "q", "limit": {"cpu": 8}}]);
        let fleet = json!({"nodes": racks(&[("a1", 3), ("a2", 3)]), "queues": queues});
        let mut cluster = Cluster::load(fleet, &default_spec());
        let within = json!([{"attribute": "rack", "required": required}]);
        let answer = cluster.declare([job("w", 3, json!({"within": within, "queue": "q"}))]);
        assert_eq!(cluster.nodes_of("w").len(), placed);
        assert!(!cluster.racks_of(&["w"]).contains(' '));
        assert!(answer.unplaced[0].reason.contains("queue q"), "{}", answer.unplaced[0].reason);
    }
}

#[test]
fn a_guarantee_is_taken_back_in_one_rack() {
    let queues = json!([{"name": "owner", "guaranteed": {"cpu": 8}}, {"name": "guest"}]);
    let fleet = json!({"nodes": racks(&[("a1", 2), ("a2", 2)]), "queues": queues});
    let mut cluster = Cluster::load(fleet, &PolicySpec { preemption: true, ..default_spec() });
    cluster.run_on("lent", &["a1-0", "a1-1", "a2-0"], json!({"queue": "guest", "priority": 90}));
    let answer = cluster.declare([job("w", 2, json!({"within": one_rack(), "queue": "owner"}))]);
    assert_eq!(cluster.racks_of(&["w"]), "a2");
    assert_eq!(answer.removed.len(), 1);
}
