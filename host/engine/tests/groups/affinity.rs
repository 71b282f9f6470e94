//! `affinity_to`.

use billet_engine::Change;
use billet_engine::answer::Code;
use serde_json::{Value, json};

use crate::cluster::{Cluster, job, racks};

fn near_db(weight: Option<i32>) -> Value {
    json!({"affinity_to": [{"selector": {"app": "db"}, "attribute": "rack", "weight": weight}]})
}

fn db() -> Value {
    json!({"labels": {"app": "db"}})
}

fn with_db_in_a2() -> Cluster {
    let mut cluster = Cluster::new(racks(&[("a1", 3), ("a2", 3)]));
    cluster.run_on("db", &["a2-0"], db());
    cluster
}

#[test]
fn a_required_affinity_refuses_every_other_group() {
    let mut cluster = with_db_in_a2();
    let answer = cluster.declare([job("web", 3, near_db(None))]);
    assert_eq!(cluster.nodes_of("web"), ["a2-1", "a2-2"]);
    let group = &answer.unplaced[0].rejected[0];
    assert_eq!((group.code, &*group.reason), (Code::Affinity, "must share a rack with app=db"));
}

#[test]
fn a_preferred_affinity_gives_points_under_the_default_scorers() {
    for (weight, expected) in [(50, ["a1-0", "a2-1", "a2-2"]), (-50, ["a1-0", "a1-1", "a1-2"])] {
        let mut cluster = with_db_in_a2();
        cluster.declare([job("web", 3, near_db(Some(weight)))]);
        assert_eq!(cluster.nodes_of("web"), expected);
    }
}

#[test]
fn kept_scores_follow_the_selected_replicas() {
    let mut cluster = with_db_in_a2();
    cluster.declare([job("first", 1, near_db(Some(50)))]);
    cluster.apply(Change::RemoveWorkload("db".into()));
    cluster.run_on("db", &["a1-2"], db());
    cluster.declare([job("second", 1, near_db(Some(50)))]);
    assert_eq!(cluster.racks_of(&["first"]), "a2");
    assert_eq!(cluster.racks_of(&["second"]), "a1");
}

#[test]
fn the_first_replica_that_selects_itself_may_go_anywhere_and_the_rest_join_it() {
    for weight in [None, Some(500)] {
        let mut nodes = racks(&[("a1", 2), ("a2", 2)]);
        for (node, load) in nodes.iter_mut().zip([10, 10, 0, 50]) {
            node["metrics"]["cpu_load"] = json!(load);
        }
        let mut cluster = Cluster::new(nodes);
        let more = json!({"affinity_to": [{"attribute": "rack", "weight": weight}]});
        cluster.declare([job("w", 2, more)]);
        assert_eq!(cluster.racks_of(&["w"]), "a2");
    }
}

#[test]
fn a_waiter_starts_when_what_it_is_drawn_to_does_and_stays_when_that_goes() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2)]));
    cluster.declare([job("web", 1, near_db(None))]);
    cluster.reconcile();
    assert!(cluster.nodes_of("web").is_empty());
    cluster.run_on("db", &["a2-0"], db());
    cluster.reconcile();
    assert_eq!(cluster.nodes_of("web"), ["a2-1"]);

    cluster.apply(Change::RemoveWorkload("db".into()));
    assert_eq!(cluster.placer().place_all().removed, []);
}

#[test]
fn a_member_of_a_gang_is_placed_after_the_one_that_it_is_drawn_to() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2)]));
    let mut members = [job("app", 1, near_db(None)), job("db", 1, db())];
    members[1]["at"] = json!(["a2-1"]);
    for member in &mut members {
        member["gang"] = json!("g");
    }
    cluster.declare(members);
    assert_eq!(cluster.nodes_of("app"), ["a2-0"]);
}

#[test]
fn a_waiter_has_its_turn_before_those_behind_it_take_the_room() {
    let mut cluster = Cluster::new(racks(&[("a1", 2)]));
    let mut workloads = [job("web", 1, near_db(None)), job("db", 1, db()), job("x", 1, json!({}))];
    workloads[0]["priority"] = json!(90);
    let answer = cluster.declare(workloads);
    let placed = answer.placements.iter().map(|placement| &placement.workload);
    assert_eq!(Vec::from_iter(placed), ["db", "web"]);
}

#[test]
fn of_workloads_that_come_together_the_drawn_one_goes_last() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2)]));
    let mut workloads = [job("app", 1, near_db(Some(50))), job("db", 1, db())];
    workloads[1]["at"] = json!(["a2-1"]);
    cluster.declare(workloads);
    assert_eq!(cluster.nodes_of("app"), ["a2-0"]);
}
