//! The search for a lockstep group.

use billet_engine::why::Standing;
use fastrand::Rng;
use serde_json::{Value, from_value, json};

use crate::cluster::Cluster;
use crate::scorers::default_spec;

fn short_links_among_b_d_e() -> Cluster {
    let link = |ends| json!({"between": ends, "rtt_ms": 1});
    let fleet = json!({
        "nodes": (["a", "b", "c", "d", "e"].map(|name| json!({"name": name}))),
        "links": ([["b", "d"], ["b", "e"], ["d", "e"]].map(link)),
        "workloads": [{"name": "w", "kind": "lockstep", "count": 3}],
    });
    Cluster::load(fleet, &default_spec())
}

#[test]
fn a_group_need_not_have_the_best_single_node() {
    let mut cluster = short_links_among_b_d_e();
    cluster.placer().place_all();
    assert_eq!(cluster.nodes_of("w"), ["b", "d", "e"]);

    let why = short_links_among_b_d_e().placer().why([], "w", "a", None).unwrap();
    assert_eq!(why.outcome, Standing::Refused);
    assert_eq!(why.refusals[0].reason, "not in the best group that was found");
}

/// The fleets of the benchmark of quality, under the stand-ins for its plugins.
#[test]
fn the_group_is_nearly_always_the_best_by_brute_force() {
    let spec = from_value(json!({"scorers": [{"plugin": "load"}, {"plugin": "latency"}]})).unwrap();
    let mut exact = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.usize(6..=10);
        let count = rng.usize(2..=4);
        // Each node has a load, and a place on a plane that is 30 ms across.
        let nodes: Vec<[f64; 3]> =
            (0..size).map(|_| [60.0, 30.0, 30.0].map(|most| (rng.f64() * most).round())).collect();
        let rtt = |a: usize, b: usize| (nodes[a][1] - nodes[b][1]).hypot(nodes[a][2] - nodes[b][2]);
        let mut best = f64::MIN;
        for bits in (0..1_u32 << size).filter(|bits| bits.count_ones() as usize == count) {
            let group: Vec<usize> = (0..size).filter(|node| bits >> node & 1 == 1).collect();
            let mut score = 0.0;
            for &member in &group {
                let sum_ms: f64 = group.iter().map(|&peer| rtt(member, peer)).sum();
                score += 100.0 - nodes[member][0] - 2.0 * sum_ms / (count - 1) as f64;
            }
            best = best.max(score);
        }

        let node = |n: usize| json!({"name": n.to_string(), "metrics": {"cpu_load": nodes[n][0]}});
        let link = |(a, b): (usize, usize)| json!({"between": [a.to_string(), b.to_string()], "rtt_ms": rtt(a, b)});
        let pairs = (0..size).flat_map(|a| (0..a).map(move |b| (a, b)));
        let fleet = json!({
            "nodes": (0..size).map(node).collect::<Value>(),
            "links": pairs.map(link).collect::<Value>(),
            "workloads": [{"name": "w", "kind": "lockstep", "count": count}],
        });
        let mut answer = Cluster::load(fleet, &spec).placer().place_all();
        exact += usize::from(answer.workloads.remove(0).group.unwrap().score > best - 1e-9);
    }
    println!("the best in {exact} of 300");
    assert!(exact >= 285, "the best in only {exact}");
}
