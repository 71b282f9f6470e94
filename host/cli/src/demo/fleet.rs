//! The made-up fleet that the demo starts with.

use billet_engine::spec::FleetSpec;
use serde_json::{Value, json};

pub const NODES_PER_RACK: usize = 12;
const RACKS: [&str; 12] = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4", "c1", "c2", "c3", "c4"];

fn node(rack: &str, slot: usize) -> Value {
    let cores = if rack.ends_with(['1', '2']) { 32 } else { 16 };
    let mut node = json!({
        "name": format!("{rack}-{slot:02}"),
        "capacity": {"cpu": cores, "memory": format!("{}Gi", cores * 4), "disk": "2Ti"},
        "labels": {
            "zone": &rack[..1],
            "rack": rack,
            "storage": if slot.is_multiple_of(3) { "nvme" } else { "ssd" },
        },
        "metrics": {"cpu_load": 0, "temp": 40},
    });
    if rack == "c2" {
        node["devices"] = json!({"gpu": 4});
        node["taints"] = json!([{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]);
    }
    match (rack, slot) {
        ("a3", 7) => node["status"] = json!("down"),
        ("b4", 2 | 3) => node["eligible"] = json!(false),
        _ => {}
    }
    node
}

pub fn spec() -> serde_json::Result<FleetSpec> {
    let nodes = RACKS.iter().flat_map(|rack| (1..=NODES_PER_RACK).map(|slot| node(rack, slot)));
    let zones = json!([{"attribute": "zone"}]);
    let ml = json!([{"key": "dedicated", "operator": "Exists"}]);
    serde_json::from_value(json!({
        "nodes": nodes.collect::<Value>(),
        "workloads": [
            {"name": "web", "count": 60, "requests": {"cpu": 4, "memory": "8Gi"}, "spread": zones},
            {"name": "api", "count": 40, "requests": {"cpu": 6, "memory": "16Gi"}, "spread": zones},
            {
                "name": "search",
                "count": 18,
                "requests": {"cpu": 12, "memory": "48Gi", "disk": "500Gi"},
                "affinities": [{"attribute": "storage", "value": "nvme", "weight": 30}],
            },
            {
                "name": "db",
                "count": 6,
                "requests": {"cpu": 8, "memory": "32Gi", "disk": "800Gi"},
                "constraints": [{"attribute": "storage", "value": "nvme"}],
                "standby": {"holds": ["disk"], "reserves": ["memory"]},
            },
            {
                "name": "inference",
                "count": 14,
                "requests": {"cpu": 8, "memory": "24Gi", "gpu": 2},
                "tolerations": ml,
            },
            {
                "name": "training",
                "count": 2,
                "priority": 30,
                "requests": {"cpu": 16, "gpu": 8},
                "tolerations": ml,
            },
        ],
    }))
}
