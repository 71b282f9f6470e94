//! How far the group that the search finds falls short of the best one.

use billet_engine::{Placer, ScheduledFleet};
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::{at, load, policy};

/// A node with a load, and a place on a plane whose distances are round-trip times.
struct Node {
    load: f64,
    x_ms: f64,
    y_ms: f64,
}

impl Node {
    fn random(rng: &mut Rng) -> Self {
        let mut up_to = |most: f64| (rng.f64() * most).round();
        Self { load: up_to(60.0), x_ms: up_to(30.0), y_ms: up_to(30.0) }
    }

    fn rtt_ms(&self, other: &Self) -> f64 {
        (self.x_ms - other.x_ms).hypot(self.y_ms - other.y_ms)
    }
}

/// What `load` and `latency` give a group, summed over its members.
fn score(group: &[&Node]) -> f64 {
    let mut total = 0.0;
    for member in group {
        let rtt_sum_ms: f64 = group.iter().map(|peer| member.rtt_ms(peer)).sum();
        total += 100.0 - member.load - 2.0 * rtt_sum_ms / (group.len() - 1) as f64;
    }
    total
}

/// The highest score of any group of `count` nodes.
fn best_score(nodes: &[Node], count: usize) -> f64 {
    let mut best = f64::MIN;
    for mask in 0..1_u32 << nodes.len() {
        if mask.count_ones() as usize == count {
            let members = (0..nodes.len()).filter(|index| mask >> index & 1 == 1);
            let group: Vec<&Node> = members.map(|index| &nodes[index]).collect();
            best = best.max(score(&group));
        }
    }
    best
}

/// The nodes, named by their indexes, and a lockstep workload of `count` replicas.
fn fleet_of(nodes: &[Node], count: usize) -> ScheduledFleet {
    let mut specs = Vec::new();
    let mut links = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        specs.push(json!({"name": index.to_string(), "metrics": {"cpu_load": node.load}}));
        for (peer_index, peer) in nodes[..index].iter().enumerate() {
            let between = [index.to_string(), peer_index.to_string()];
            links.push(json!({"between": between, "rtt_ms": node.rtt_ms(peer)}));
        }
    }
    let workload = json!({"name": "w", "kind": "lockstep", "count": count});
    load(json!({"nodes": specs, "links": links, "workloads": [workload]}))
}

#[test]
fn a_grown_group_scores_close_to_the_best_by_brute_force() {
    let spec = json!({"scorers": [{"plugin": "load"}, {"plugin": "latency"}]});
    let policy = policy(&from_value(spec).unwrap());
    let mut gaps = Vec::new();
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.usize(6..=10);
        let count = rng.usize(2..=4);
        let nodes: Vec<Node> = (0..size).map(|_| Node::random(rng)).collect();

        let mut fleet = fleet_of(&nodes, count);
        let mut answer = Placer::new(&mut fleet, &policy, at(0)).place_all();
        let group = answer.workloads.remove(0).group.unwrap();
        let mut members = Vec::new();
        for member in &group.members {
            members.push(&nodes[member.node.parse::<usize>().unwrap()]);
        }
        assert!(
            members.len() == count && (group.score - score(&members)).abs() < 1e-9,
            "seed {seed}: {group:?}"
        );
        gaps.push((1.0 - group.score / best_score(&nodes, count)).max(0.0));
    }
    let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
    let worst = gaps.iter().copied().fold(0.0, f64::max);
    let exact = gaps.iter().filter(|&&gap| gap < 1e-9).count();
    println!(
        "the best in {exact} of {}; short by {:.1}% on average, and {:.1}% at worst",
        gaps.len(),
        100.0 * mean,
        100.0 * worst
    );
    assert!(mean < 0.005 && exact >= 285);
}
