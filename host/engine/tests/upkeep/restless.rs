//! Rebalancing again and again must come to rest.

use std::collections::BTreeMap;

use billet_engine::Placer;
use billet_engine::plan::{Goal, Objective};
use fastrand::Rng;
use serde_json::{Value, from_value, json};

use crate::history::at;
use crate::load;
use crate::scorers::policy;

#[test]
fn no_replica_goes_back_and_forth_under_noisy_telemetry() {
    for (seed, objective) in (0..6).zip([Objective::Policy, Objective::Balance].into_iter().cycle())
    {
        let rng = &mut Rng::with_seed(seed);
        let policy = policy(&from_value(json!({"scorers": [{"plugin": "load"}]})).unwrap());
        let node = |n| json!({"name": format!("n{n}"), "capacity": {"cpu": 16, "memory": 64}});
        let workload =
            |w| json!({"name": format!("w{w}"), "requests": {"cpu": 1, "memory": 1 + w % 4}});
        let allocation =
            |w| json!({"workload": format!("w{w}"), "node": format!("n{}", rng.u32(..2))});
        let mut fleet = load(json!({
            "nodes": (0..4).map(node).collect::<Value>(),
            "workloads": (0..12).map(workload).collect::<Value>(),
            "allocations": (0..12).map(allocation).collect::<Value>(),
        }));
        let mut visited = BTreeMap::<String, Vec<String>>::new();
        let mut last_move = 0;
        for round in 0..500 {
            let now = at(round * 900);
            for node in (0..4).map(|n| format!("n{n}")) {
                // w0 takes far more than it requests, and so overloads whichever node it is on.
                let load: f64 = fleet
                    .allocations_on(&node)
                    .map(|replica| if replica.workload == "w0" { 70.0 } else { 6.0 })
                    .sum();
                fleet
                    .record(&node, [("cpu_load", (load + 8.0 * rng.f64()).min(100.0))], now)
                    .unwrap();
            }
            for planned in Placer::new(&mut fleet, &policy, now)
                .rebalance(&Goal { objective, ..Goal::default() })
                .moves
            {
                let left = visited.entry(planned.workload.clone()).or_default();
                assert!(
                    !left.contains(&planned.to),
                    "seed {seed}: {} goes back to {}",
                    planned.workload,
                    planned.to
                );
                left.push(planned.from);
                last_move = round;
            }
        }
        assert!(
            visited.len() >= 3 && last_move < 250,
            "seed {seed}: {visited:?} until round {last_move}"
        );
    }
}
