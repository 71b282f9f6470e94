//! How far a group that is grown greedily falls short of the best one.

use billet_engine::Placer;
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::{at, load, policy};

#[test]
fn a_grown_group_scores_close_to_the_best_by_brute_force() {
    let policy = policy(
        &from_value(json!({"scorers": [{"plugin": "load"}, {"plugin": "latency"}]})).unwrap(),
    );
    let mut gaps = Vec::new();
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (size, count) = (rng.usize(6..=10), rng.usize(2..=4));
        // Each node has a load, and a place on a plane that is 30 ms across.
        let nodes: Vec<[f64; 3]> =
            (0..size).map(|_| [60.0, 30.0, 30.0].map(|most| (rng.f64() * most).round())).collect();
        let rtt = |a: usize, b: usize| (nodes[a][1] - nodes[b][1]).hypot(nodes[a][2] - nodes[b][2]);
        let score = |group: &[usize]| -> f64 {
            group
                .iter()
                .map(|&a| {
                    100.0
                        - nodes[a][0]
                        - 2.0 * group.iter().map(|&b| rtt(a, b)).sum::<f64>() / (count - 1) as f64
                })
                .sum()
        };
        let groups = (0..1_u32 << size).filter(|bits| bits.count_ones() as usize == count);
        let best = groups
            .map(|bits| score(&(0..size).filter(|at| bits >> at & 1 == 1).collect::<Vec<_>>()))
            .fold(f64::MIN, f64::max);

        let pairs = (0..size).flat_map(|a| (0..a).map(move |b| (a, b)));
        let mut fleet = load(json!({
            "nodes": (0..size).map(|n| json!({"name": n.to_string(), "metrics": {"cpu_load": nodes[n][0]}})).collect::<Vec<_>>(),
            "links": pairs.map(|(a, b)| json!({"between": [a.to_string(), b.to_string()], "rtt_ms": rtt(a, b)})).collect::<Vec<_>>(),
            "workloads": [{"name": "w", "kind": "lockstep", "count": count}],
        }));
        let group =
            Placer::new(&mut fleet, &policy, at(0)).place_all().workloads.remove(0).group.unwrap();
        let members: Vec<usize> = group.members.iter().map(|it| it.node.parse().unwrap()).collect();
        assert!(
            members.len() == count && (group.score - score(&members)).abs() < 1e-9,
            "seed {seed}: {group:?}"
        );
        gaps.push((1.0 - group.score / best).max(0.0));
    }
    let (mean, worst) =
        (gaps.iter().sum::<f64>() / gaps.len() as f64, gaps.iter().copied().fold(0.0, f64::max));
    let exact = gaps.iter().filter(|&&gap| gap < 1e-9).count();
    println!(
        "the best in {exact} of {}; short by {:.1}% on average, and {:.1}% at worst",
        gaps.len(),
        100.0 * mean,
        100.0 * worst
    );
    assert!(mean < 0.05 && exact > gaps.len() / 3);
}
