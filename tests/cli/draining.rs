//! Drains that have to be packed, and those that cannot finish.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{case, replicas, settle};

#[test]
fn small_replicas_leave_room_for_the_largest() {
    let fleet = case("fleet/drain-strands-largest.yaml");
    for fleet in [fleet.clone(), fleet.replace("name: vm103,", "name: vm103, priority: 1,")] {
        let answer = settle(&fleet, "default");
        assert_eq!(replicas(&answer["placements"]), ["vm101/0@p3", "vm102/0@p3", "vm103/0@p2"]);
        assert_eq!(answer["warnings"], json!([]));
    }
}

#[test]
fn a_node_empties_whenever_its_replicas_fit_exactly() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..8 {
        // Each target is cut into pieces, which are then shuffled onto the draining node.
        let pieces: Vec<Vec<u32>> =
            (0..3).map(|_| (0..rng.usize(1..4)).map(|_| rng.u32(1..12)).collect()).collect();
        let mut nodes =
            vec![json!({"name": "old", "capacity": {"cpu": 200}, "status": "draining"})];
        nodes.extend(pieces.iter().enumerate().map(
            |(n, own)| json!({"name": format!("n{n}"), "capacity": {"cpu": own.iter().sum::<u32>()}}),
        ));
        let mut sizes = pieces.concat();
        rng.shuffle(&mut sizes);
        let workloads: Value = (sizes.iter().enumerate())
            .map(|(n, cpu)| json!({"name": format!("w{n}"), "requests": {"cpu": cpu}}))
            .collect();
        let allocations: Value =
            (0..sizes.len()).map(|n| json!({"workload": format!("w{n}"), "node": "old"})).collect();
        let fleet = json!({"nodes": nodes, "workloads": workloads, "allocations": allocations});
        let answer = settle(&fleet.to_string(), "default");
        assert_eq!(replicas(&answer["removed"]).len(), sizes.len(), "{fleet}");
    }
}

#[test]
fn packing_a_drain_heeds_vetoes() {
    let fleet = case("fleet/drain-strands-largest.yaml")
        .replace("name: p2,", "name: p2, metrics: {temp: 40},")
        .replace("name: p3,", "name: p3, metrics: {temp: 40},")
        .replace(
            "workloads:",
            "  - {name: hot, capacity: {memory: 16Gi}, metrics: {temp: 95}}\nworkloads:",
        );
    let answer =
        settle(&fleet, "scorers: [{plugin: headroom}, {plugin: thermal, config: {limit: 80}}]");
    assert_eq!(replicas(&answer["placements"]), ["vm101/0@p3", "vm102/0@p3", "vm103/0@p2"]);
}

#[test]
fn a_drain_names_what_it_will_not_move() {
    let fleet = "{nodes: [{name: a, status: draining}, {name: b}],
        workloads: [{name: w, at: [a]}], allocations: [{workload: w, node: a}]}";
    assert_eq!(
        settle(fleet, "default")["warnings"],
        json!(["draining a will leave 1 replica pinned with at (w/0)"])
    );
}

#[test]
fn a_replica_that_its_affinity_strands_does_not_hold_up_the_others() {
    // Each may move only to the zone of the other, and only zone a has a node to move to.
    let fleet = "nodes:
  - {name: a1, labels: {zone: a}, status: draining}
  - {name: a2, labels: {zone: a}}
  - {name: b1, labels: {zone: b}, status: draining}
workloads:
  - {name: w, count: 2, disruption_limit: 1, labels: {app: w}, affinity_to: [{attribute: zone, selector: {app: w}}]}
allocations: [{workload: w, replica: 0, node: a1}, {workload: w, replica: 1, node: b1}]";
    assert_eq!(replicas(&settle(fleet, "default")["placements"]), ["w/1@a2"]);
}
