//! Random nodes and workloads, small enough to get in each other's way.

use std::sync::Arc;

use billet_engine::Change;
use billet_engine::spec::{NodeSpec, WorkloadSpec};
use fastrand::Rng;
use serde_json::{Value, from_value, json};

pub const TEMPERATURES: [f64; 5] = [40.0, 40.0, 40.0, 70.0, 90.0];

pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

pub fn node(rng: &mut Rng, name: String) -> NodeSpec {
    let mut taints = Vec::new();
    if rng.u32(..8) == 0 {
        taints.push(json!({"key": "t", "effect": pick(rng, &["NoSchedule", "NoExecute"])}));
    }
    from_value(json!({
        "name": name,
        "capacity": {
            "cpu": pick(rng, &[2, 4, 8]),
            "memory": pick(rng, &[4, 8, 16]),
            "disk": pick(rng, &[4, 9]),
        },
        "devices": {"gpu": pick(rng, &[0, 2])},
        "labels": {"zone": pick(rng, &["a", "b", "c"]), "rack": pick(rng, &["1", "2"])},
        "taints": taints,
        "metrics": {"temp": pick(rng, &TEMPERATURES)},
        "eligible": rng.u32(..10) > 0,
    }))
    .unwrap()
}

/// `anchor` is the workload that it may be colocated with.
pub fn workload(rng: &mut Rng, name: String, anchor: Option<String>) -> WorkloadSpec {
    let kind =
        pick(rng, &["service", "service", "service", "batch", "batch", "system", "lockstep"]);
    let unless_system = |value: Value| if kind == "system" { Value::Null } else { value };
    let mut spec = json!({
        "name": name,
        "kind": kind,
        "count": unless_system(json!(rng.u32(1..4))),
        "priority": pick(rng, &[10, 50, 50, 90]),
        "requests": {
            "cpu": pick(rng, &[0, 1, 1, 2, 4]),
            "memory": pick(rng, &[0, 1, 3]),
            "disk": pick(rng, &[0, 2]),
            "gpu": pick(rng, &[0.0, 0.0, 0.0, 0.5, 1.0]),
        },
        "labels": {"team": pick(rng, &["red", "blue"])},
    });
    for (odds, field, value) in [
        (4, "constraints", json!([{"attribute": "zone", "operator": "!=", "value": "a"}])),
        (8, "constraints", json!([{"attribute": "zone", "operator": "distinct_property"}])),
        (
            10,
            "anti_affinity",
            json!([{
                "selector": {"team": "red"},
                "attribute": pick(rng, &["zone", "node.name"]),
            }]),
        ),
        (5, "shared", json!({"name": "model", "requests": {"memory": pick(rng, &[2, 4])}})),
        (5, "colocate_with", json!(anchor)),
        (4, "gang", unless_system(json!(pick(rng, &["g", "h"])))),
        (5, "replace_after", json!(pick(rng, &["0s", "never"]))),
        (4, "standby", unless_system(json!({"holds": ["disk"], "reserves": ["memory"]}))),
        (3, "disruption_limit", json!(1)),
        (2, "policy", json!(pick(rng, &["strict", "careless"]))),
        (2, "on_resize", json!("migrate")),
        (4, "scale_down", json!("balanced")),
        (8, "preempts", json!(false)),
        (4, "tolerations", json!([{"operator": "Exists"}])),
        (4, "within", if kind == "system" { json!([]) } else { within(rng) }),
        (
            6,
            "affinity_to",
            json!([{
                "selector": {"team": "blue"},
                "attribute": "zone",
                "weight": pick(rng, &[None, None, Some(50)]),
            }]),
        ),
    ] {
        if rng.u32(..odds) == 0 {
            spec[field] = value;
        }
    }
    from_value(spec).unwrap()
}

fn within(rng: &mut Rng) -> Value {
    let zone = json!({"attribute": "zone", "required": rng.u32(..3) > 0});
    let rack = json!({"attribute": "rack", "required": rng.u32(..4) == 0});
    if rng.bool() { json!([zone, rack]) } else { json!([zone]) }
}

/// Adds what only scorers read.
pub fn enrich(rng: &mut Rng, change: Change) -> Change {
    fn with(rng: &mut Rng, mut spec: Value, extras: Value) -> Value {
        for (field, options) in extras.as_object().unwrap() {
            if rng.bool() {
                spec[field] = pick(rng, options.as_array().unwrap());
            }
        }
        spec
    }
    let sets = json!([{"images": ["web"]}, {"images": ["web", "db"]}]);
    match change {
        Change::PutNode(spec) => {
            let extras = json!({
                "sets": sets,
                "power": [{"idle": 50, "full": 200}, {"idle": 80, "full": 300}],
                "taints": [[{"key": "soft", "effect": "PreferNoSchedule"}], []],
            });
            Change::PutNode(Box::new(from_value(with(rng, json!(spec), extras)).unwrap()))
        }
        Change::PutWorkload(spec) => {
            let extras = json!({
                "class": ["x", "y"],
                "wants": sets,
                "spread": [
                    [{"attribute": "zone"}],
                    [{"attribute": "zone", "targets": {"a": 50}}],
                    [{"attribute": "node.name"}],
                ],
                "affinity_to": [
                    [{"selector": {"team": "red"}, "attribute": "zone", "weight": 30}],
                    [{"attribute": "rack", "weight": -30}],
                ],
                "affinities": [
                    [{"attribute": "zone", "value": "b"}],
                    [{"attribute": "node.used.cpu", "operator": ">", "value": "1"}],
                ],
            });
            Change::PutWorkload(Arc::new(from_value(with(rng, json!(spec), extras)).unwrap()))
        }
        other => other,
    }
}
