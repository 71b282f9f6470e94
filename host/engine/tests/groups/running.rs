//! What becomes of a workload or gang that already runs in a domain.

use billet_engine::Change;
use billet_engine::plan::{Goal, Objective};
use billet_engine::spec::Status;
use serde_json::{Value, json};

use crate::cluster::{Cluster, job, one_rack, racks};

/// `w` runs on the first two nodes of rack a1, which has `size`. Rack a2 has four.
fn running(size: usize, more: Value) -> Cluster {
    let mut cluster = Cluster::new(racks(&[("a1", size), ("a2", 4)]));
    cluster.run_on("w", &["a1-0", "a1-1"], more);
    cluster.reconcile();
    cluster
}

fn relabel(cluster: &mut Cluster, node: &str, rack: &str) {
    cluster.edit_node(node, |node| {
        node.labels.insert("rack".into(), rack.into());
    });
}

#[test]
fn a_lost_replica_is_replaced_as_near_as_its_rules_ask() {
    let preferred = json!([{"attribute": "rack"}]);
    for (case, size, more, expected) in [
        ("in its rack", 3, json!({"within": one_rack()}), &["a1-1", "a1-2"][..]),
        ("in a rack that it prefers", 3, json!({"within": preferred}), &["a1-1", "a1-2"]),
        ("outside a full rack that it prefers", 2, json!({"within": preferred}), &["a1-1", "a2-0"]),
        ("not outside a required rack", 2, json!({"within": one_rack()}), &["a1-1"]),
        ("a gang is mended", 3, json!({"within": one_rack(), "gang": "g"}), &["a1-1", "a1-2"]),
        ("a gang starts again", 2, json!({"within": one_rack(), "gang": "g"}), &["a2-0", "a2-1"]),
    ] {
        let mut cluster = running(size, more);
        if size > 2 {
            cluster.fleet.record("a1-2", [("cpu_load", 90.0)], cluster.now()).unwrap();
        }
        cluster.set_status("a1-0", Status::Down);
        cluster.reconcile();
        assert_eq!(cluster.nodes_of("w"), expected, "{case}");
    }
}

#[test]
fn scaling_up_stays_in_the_rack_and_says_so() {
    let mut cluster = running(3, json!({"within": one_rack()}));
    let answer = cluster.declare([job("w", 4, json!({"within": one_rack()}))]);
    assert_eq!(cluster.nodes_of("w"), ["a1-0", "a1-1", "a1-2"]);
    assert!(answer.unplaced[0].reason.contains("must stay within rack a1 (4 nodes)"));
}

#[test]
fn a_gang_that_outgrows_its_rack_starts_again_in_the_same_request() {
    let more = json!({"within": one_rack(), "gang": "g"});
    let mut cluster = running(3, more.clone());
    let answer = cluster.declare([job("w", 4, more)]);
    assert!(answer.is_whole());
    assert_eq!(cluster.racks_of(&["w"]), "a2");
    assert_eq!(answer.removed[0].reason, "gang g cannot be placed whole in rack a1");
}

#[test]
fn scaling_past_a_preferred_rack_adds_one_rack_of_the_same_block() {
    let more = json!({"within": [{"attribute": "block"}, {"attribute": "rack"}]});
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("b1", 2), ("b2", 1), ("b3", 3)]));
    cluster.run_on("w", &["b1-0"], more.clone());
    cluster.declare([job("w", 4, more)]);
    assert_eq!(cluster.racks_of(&["w"]), "b1 b3");
}

#[test]
fn a_drain_moves_a_replica_inside_its_rack_or_else_all_of_them_together() {
    for (case, size, limit, expected) in [
        ("a spare node", 3, None, ["a1-1", "a1-2"]),
        ("no spare node", 2, None, ["a2-0", "a2-1"]),
        ("a limit that allows no move of all", 2, Some(1), ["a1-0", "a1-1"]),
    ] {
        let mut cluster = running(size, json!({"within": one_rack(), "disruption_limit": limit}));
        cluster.options.tracks_moves = true;
        cluster.set_status("a1-0", Status::Draining);
        let answer = cluster.reconcile();
        assert_eq!(cluster.nodes_of("w"), expected, "{case}");
        assert_eq!(answer.removed, [], "{case}");
        assert_eq!(cluster.fleet.migrations().count(), answer.placements.len(), "{case}");
    }
}

#[test]
fn a_replica_that_fails_to_follow_its_group_is_replaced_beside_it() {
    let mut cluster = running(2, json!({"within": one_rack()}));
    cluster.options.tracks_moves = true;
    cluster.set_status("a1-0", Status::Draining);
    cluster.reconcile();
    let moves: Vec<_> = cluster.fleet.migrations().collect();
    cluster.apply(Change::EndMove(moves[0].move_end(true, "")));
    cluster.apply(Change::EndMove(moves[1].move_end(false, "")));
    cluster.reconcile();
    assert_eq!(cluster.racks_of(&["w"]), "a2");
    assert!(cluster.fleet.is_settled("w"));
}

#[test]
fn a_replica_leaves_a_node_that_is_relabelled() {
    for (ignored, expected) in [(false, ["a1-1", "a1-2"]), (true, ["a1-0", "a1-1"])] {
        let more = json!({"within": one_rack(), "ignored_during_execution": ignored});
        let mut cluster = running(3, more);
        relabel(&mut cluster, "a1-0", "a0");
        cluster.reconcile();
        assert_eq!(cluster.nodes_of("w"), expected);
    }
}

#[test]
fn a_new_requirement_gathers_it_where_most_of_it_is() {
    let mut cluster = Cluster::new(racks(&[("a1", 3), ("a2", 3)]));
    cluster.run_on("w", &["a1-0", "a2-0", "a2-1"], json!({}));
    cluster.reconcile();
    let answer = cluster.declare([job("w", 3, json!({"within": one_rack()}))]);
    assert_eq!(cluster.nodes_of("w"), ["a2-0", "a2-1", "a2-2"]);
    assert_eq!(answer.removed.len(), 1);
    assert_eq!(answer.removed[0].reason, "must stay within rack a2");
}

#[test]
fn a_standby_is_in_the_rack_of_its_replica() {
    let mut cluster = Cluster::new(racks(&[("a1", 1), ("a2", 3)]));
    cluster.declare([job("w", 1, json!({"within": one_rack(), "standby": {}}))]);
    let pair = |cluster: &Cluster| {
        let held = cluster.fleet.allocation("w", 0).unwrap();
        format!("{} {}", held.node, held.standby.unwrap())
    };
    assert_eq!(pair(&cluster), "a2-0 a2-1");
    relabel(&mut cluster, "a2-1", "a1");
    cluster.reconcile();
    assert_eq!(pair(&cluster), "a2-0 a2-2");
}

#[test]
fn rebalancing_keeps_to_the_rack() {
    let preferred = json!([{"attribute": "rack"}]);
    for (within, expected) in [(json!([]), "a1 a2"), (one_rack(), "a1"), (preferred, "a1")] {
        for objective in [Objective::Policy, Objective::Balance] {
            let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2)]));
            cluster.run_on("w", &["a1-0"; 4], json!({"within": within, "requests": {"cpu": 1}}));
            let plan = cluster.placer().rebalance(&Goal { objective, ..Goal::default() });
            assert!(!plan.moves.is_empty());
            assert_eq!(cluster.racks_of(&["w"]), expected, "{within} by {objective:?}");
        }
    }
}

#[test]
fn a_plan_that_would_spoil_a_preference_is_refused() {
    let mut cluster = Cluster::new(racks(&[("a1", 1), ("a2", 1)]));
    cluster.run_on("w", &["a1-0"; 2], json!({"requests": {"cpu": 1}}));
    let before = cluster.fleet.clone();
    let plan = cluster.placer().rebalance(&Goal::default());
    cluster.fleet = before;
    cluster.store(job("w", 2, json!({"requests": {"cpu": 1}, "within": [{"attribute": "rack"}]})));
    let error = cluster.placer().recheck(plan.objective, &plan.moves).unwrap_err();
    assert_eq!(error, "step 1: it would take w into one more rack");
}
