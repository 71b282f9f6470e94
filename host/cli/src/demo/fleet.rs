//! The made-up fleet that the demo starts with.

use billet_engine::Timestamp;
use billet_engine::spec::FleetSpec;
use serde_json::{Value, json};

pub const NODES_PER_RACK: usize = 12;
const RACKS: [&str; 12] = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4", "c1", "c2", "c3", "c4"];
/// Its collector stopped three hours ago.
pub const UNREPORTED_NODE: &str = "b1-09";
/// It is draining, and has the only dongle that the licence server can use.
const STUCK_NODE: &str = "c4-12";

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
    if node["name"] == UNREPORTED_NODE {
        let stopped = Timestamp::from_unix_ms(billet_server::now().unix_ms() - 3 * 3_600_000);
        node["metrics_at"] = json!(stopped);
    }
    if node["name"] == STUCK_NODE {
        node["labels"]["dongle"] = json!("yes");
        node["status"] = json!("draining");
    }
    node
}

pub fn spec() -> serde_json::Result<FleetSpec> {
    let nodes = RACKS.iter().flat_map(|rack| (1..=NODES_PER_RACK).map(|slot| node(rack, slot)));
    let zones = json!([{"attribute": "zone"}]);
    let ml = json!([{"key": "dedicated", "operator": "Exists"}]);
    serde_json::from_value(json!({
        "nodes": nodes.collect::<Value>(),
        "queues": [
            {"name": "shop", "weight": 3, "guaranteed": {"cpu": 600}},
            {"name": "ci", "limit": {"cpu": 400}},
            {"name": "research", "weight": 2, "guaranteed": {"gpu": 16}},
            {"name": "vision", "parent": "research", "weight": 2},
            {"name": "speech", "parent": "research"},
        ],
        "workloads": [
            {
                "name": "web",
                "queue": "shop",
                "labels": {"tier": "front"},
                "count": 60,
                "requests": {"cpu": 4, "memory": "8Gi"},
                "spread": zones,
            },
            {
                "name": "api",
                "queue": "shop",
                "labels": {"tier": "front"},
                "count": 40,
                "requests": {"cpu": 6, "memory": "16Gi"},
                "spread": zones,
            },
            {
                "name": "search",
                "queue": "shop",
                "labels": {"tier": "data"},
                "count": 18,
                "requests": {"cpu": 12, "memory": "48Gi", "disk": "500Gi"},
                "affinities": [{"attribute": "storage", "value": "nvme", "weight": 30}],
            },
            {
                "name": "db",
                "queue": "shop",
                "labels": {"tier": "data"},
                "count": 6,
                "requests": {"cpu": 8, "memory": "32Gi", "disk": "800Gi"},
                "constraints": [{"attribute": "storage", "value": "nvme"}],
                "standby": {"holds": ["disk"], "reserves": ["memory"]},
            },
            {
                "name": "inference",
                "queue": "shop",
                "labels": {"tier": "ml"},
                "count": 14,
                "requests": {"cpu": 8, "memory": "24Gi", "gpu": 2},
                "tolerations": ml,
            },
            {
                "name": "training",
                "queue": "research",
                "labels": {"tier": "ml"},
                "count": 2,
                "priority": 30,
                "requests": {"cpu": 16, "gpu": 8},
                "tolerations": ml,
            },
            {
                "name": "licence-server",
                "requests": {"cpu": 1, "memory": "2Gi"},
                "constraints": [{"attribute": "dongle", "value": "yes"}],
            },
        ],
        "allocations": [{"workload": "licence-server", "node": STUCK_NODE}],
    }))
}
