//! The standard fleet: varied nodes with 10 labels and 10 allocations each, mostly feasible.

use billet_engine::Timestamp;
use billet_engine::spec::{FleetSpec, WorkloadSpec};
use fastrand::Rng;
use serde_json::{Value, json};

const ALLOCATIONS_PER_NODE: usize = 10;
const REPLICAS_PER_WORKLOAD: usize = 20;

pub fn now() -> Timestamp {
    Timestamp::from_unix_ms(0)
}

fn one_of<'a>(rng: &mut Rng, options: &[&'a str]) -> &'a str {
    options[rng.usize(..options.len())]
}

fn node(rng: &mut Rng, index: usize) -> Value {
    let cores = 16 << rng.u32(..4);
    let mut node = json!({
        "name": format!("node-{index:06}"),
        "capacity": {"cpu": cores, "memory": format!("{}Gi", cores * 4), "disk": "2Ti"},
        "labels": {
            "region": format!("r{}", index % 3),
            "zone": format!("z{}", index % 9),
            "rack": format!("rack-{}", index / 40),
            "os": if rng.u32(..50) == 0 { "windows" } else { "linux" },
            "arch": one_of(rng, &["amd64", "amd64", "arm64"]),
            "kernel": one_of(rng, &["5.15.0", "6.1.0", "6.8.0"]),
            "type": format!("m{cores}"),
            "storage": one_of(rng, &["ssd", "nvme"]),
            "team": format!("team-{}", rng.u32(..20)),
            "policy": one_of(rng, &["preferred", "avoid", "none", "none", "none", "none"]),
        },
        "metrics": {"cpu_load": f64::from(rng.u32(..950)) / 10.0, "temp": f64::from(rng.u32(350..850)) / 10.0},
    });
    match rng.u32(..100) {
        0 => node["eligible"] = json!(false),
        1 => node["taints"] = json!([{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]),
        _ => {}
    }
    node
}

pub fn fleet(nodes: usize) -> serde_json::Result<FleetSpec> {
    let mut rng = Rng::with_seed(1);
    let workloads = nodes * ALLOCATIONS_PER_NODE / REPLICAS_PER_WORKLOAD;
    let mut slots: Vec<usize> =
        (0..workloads * REPLICAS_PER_WORKLOAD).map(|slot| slot % nodes).collect();
    rng.shuffle(&mut slots);
    // Ten of the largest fit on the smallest node.
    let workload = |rng: &mut Rng, index: usize| {
        let requests = json!({"cpu": format!("{}m", rng.u32(100..1600)), "memory": format!("{}Mi", rng.u32(256..6400))});
        json!({"name": format!("app-{index}"), "count": REPLICAS_PER_WORKLOAD, "requests": requests})
    };
    let allocation = |(slot, node): (usize, &usize)| json!({"workload": format!("app-{}", slot / REPLICAS_PER_WORKLOAD), "node": format!("node-{node:06}")});
    let profile = |rng: &mut Rng, node: usize| json!({"workload": "app-0", "node": format!("node-{node:06}"), "thermal": rng.u32(..60), "instability": rng.u32(..20)});
    serde_json::from_value(json!({
        "nodes": (0..nodes).map(|index| node(&mut rng, index)).collect::<Value>(),
        "workloads": (0..workloads).map(|index| workload(&mut rng, index)).collect::<Value>(),
        "allocations": slots.iter().enumerate().map(allocation).collect::<Value>(),
        "profiles": slots[..slots.len().min(REPLICAS_PER_WORKLOAD)].iter().collect::<std::collections::BTreeSet<_>>()
            .into_iter().map(|&node| profile(&mut rng, node)).collect::<Value>(),
    }))
}

/// One more replica of a class that already runs, with a constraint, an affinity and a spread.
pub fn request() -> serde_json::Result<WorkloadSpec> {
    serde_json::from_value(json!({
        "name": "request",
        "class": "app-0",
        "requests": {"cpu": 2, "memory": "4Gi"},
        "constraints": [{"attribute": "os", "value": "linux"}],
        "affinities": [{"attribute": "storage", "value": "nvme", "weight": 20}],
        "spread": [{"attribute": "zone"}],
    }))
}

/// Fifty sizes of one replica, under the same constraint; and if `preferring`, the same affinity and spread.
pub fn shapes(preferring: bool) -> serde_json::Result<Vec<WorkloadSpec>> {
    let mut base = WorkloadSpec { class: None, ..request()? };
    if !preferring {
        (base.affinities, base.spread) = Default::default();
    }
    let shape = |index: u32| {
        let requests = json!({"cpu": format!("{}m", 100 + 200 * (index % 10)), "memory": format!("{}Mi", 256 << (index / 10))});
        Ok(WorkloadSpec { requests: serde_json::from_value(requests)?, ..base.clone() })
    };
    (0..50).map(shape).collect()
}
