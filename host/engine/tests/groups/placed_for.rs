//! Workloads that Billet places for another system, which starts and stops them.

use std::sync::Arc;

use billet_engine::spec::Status;
use billet_engine::waiting::WaitsFor;
use billet_engine::{Change, DisruptionBudget, Leaving};
use serde_json::{Value, from_value, json};

use crate::cluster::{Cluster, job, one_rack, racks};

fn pod(mut more: Value) -> Value {
    more["placed_for"] = json!("kubernetes");
    more
}

fn victims_of_urgent(cluster: &mut Cluster) -> Vec<String> {
    let answer = cluster.declare([job("urgent", 1, pod(json!({"priority": 90})))]);
    answer.removed.into_iter().map(|removal| removal.workload).collect()
}

#[test]
fn a_workload_on_hold_waits_and_says_why_until_the_hold_is_lifted() {
    let mut cluster = Cluster::new(racks(&[("a1", 1)]));
    cluster.declare([job("web", 1, json!({"hold": "its disk is not ready"}))]);
    let wait = &cluster.placer().waits(["web"])["web"];
    assert_eq!(wait.waits_for, Some(WaitsFor::Rule));
    assert_eq!(wait.wait_reason.as_deref(), Some("web is on hold: its disk is not ready"));
    cluster.declare([job("web", 1, json!({}))]);
    assert_eq!(cluster.nodes_of("web"), ["a1-0"]);
}

#[test]
fn access_bars_new_replicas_and_evicts_none() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 1)]));
    let disk = json!({"access": [{"to": "its disk", "constraints": [{"attribute": "rack", "value": "a2"}]}]});
    cluster.run_on("db", &["a1-0"], disk.clone());
    let answer = cluster.declare([job("db", 3, disk)]);
    assert_eq!(cluster.nodes_of("db"), ["a1-0", "a2-0"]);
    assert_eq!(answer.unplaced[0].rejected[0].reason, "has no access to its disk");
}

#[test]
fn it_stays_on_a_draining_node_and_is_not_placed_again_once_preempted() {
    let mut cluster = Cluster::new(racks(&[("a1", 1), ("a2", 1)]));
    cluster.run_on("old", &["a1-0"], pod(json!({})));
    cluster.set_status("a1-0", Status::Draining);
    cluster.reconcile();
    assert_eq!(cluster.nodes_of("old"), ["a1-0"]);

    cluster.set_status("a1-0", Status::Ready);
    cluster.declare([job(
        "urgent",
        1,
        json!({"priority": 90, "constraints": [{"attribute": "rack", "value": "a1"}]}),
    )]);
    cluster.reconcile();
    assert_eq!(cluster.nodes_of("urgent"), ["a1-0"]);
    assert!(cluster.nodes_of("old").is_empty() && cluster.fleet.is_finished("old"));
}

#[test]
fn a_gang_that_lacks_a_member_keeps_the_others_where_they_are() {
    let mut cluster = Cluster::new(racks(&[("a1", 1), ("a2", 2)]));
    let member = pod(json!({"gang": "g", "within": one_rack()}));
    cluster.run_on("first", &["a1-0"], member.clone());
    let answer = cluster.declare([job("second", 1, member)]);
    assert_eq!((answer.removed.len(), answer.placements.len()), (0, 0));
    assert_eq!(cluster.nodes_of("first"), ["a1-0"]);
}

#[test]
fn preemption_spares_a_budget_if_it_can_and_breaks_it_if_it_must() {
    let with_budget = |other_priority: i32| {
        let mut cluster = Cluster::new(racks(&[("a1", 2)]));
        cluster.run_on("db", &["a1-0"], pod(json!({"priority": 1, "labels": {"app": "db"}})));
        cluster.run_on("other", &["a1-1"], pod(json!({"priority": other_priority})));
        let selector = from_value(json!({"app": "db"})).unwrap();
        cluster.options.budgets = [DisruptionBudget { selector, allowed: 0 }].into();
        victims_of_urgent(&mut cluster)
    };
    assert_eq!(with_budget(10), ["other"]);
    assert_eq!(with_budget(99), ["db"]);
}

#[test]
fn preemption_takes_first_a_victim_that_is_terminating_anyway() {
    let mut cluster = Cluster::new(racks(&[("a1", 2)]));
    cluster.run_on("low", &["a1-0"], pod(json!({"priority": 1})));
    cluster.run_on("going", &["a1-1"], pod(json!({"priority": 10, "terminating": true})));
    assert_eq!(victims_of_urgent(&mut cluster), ["going"]);
}

#[test]
fn a_replica_may_start_only_once_what_it_displaced_has_left() {
    let mut cluster = Cluster::new(racks(&[("a1", 2)]));
    cluster.run_on("new", &["a1-0"], pod(json!({})));
    let leaving = |node: &str| {
        let workload = Arc::new(from_value(job("old", 1, json!({}))).unwrap());
        [Leaving { workload, node: node.to_owned() }]
    };
    assert!(cluster.fleet.in_the_way_of("new", &leaving("a1-0")).is_some());
    assert!(cluster.fleet.in_the_way_of("new", &leaving("a1-1")).is_none());
}

#[test]
fn a_replica_may_not_start_on_a_node_that_another_scheduler_has_filled_since() {
    let mut cluster = Cluster::new(racks(&[("a1", 1)]));
    cluster.run_on("new", &["a1-0"], pod(json!({})));
    assert_eq!(cluster.placer().objection_to_starting("new"), None);
    cluster.store(json!({"name": "intruder", "source": "other", "requests": {"cpu": 1}}));
    let allocation = json!({"workload": "intruder", "node": "a1-0"});
    cluster.apply(Change::Allocate(from_value(allocation).unwrap()));
    assert!(cluster.placer().objection_to_starting("new").unwrap().contains("cpu"));
}
