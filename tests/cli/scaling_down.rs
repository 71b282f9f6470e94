//! Which replicas go when a count is lowered.

use serde_json::{Value, json};

use crate::harness::{case, settle};

#[test]
fn the_highest_numbers_go_with_a_warning_if_that_spoils_a_spread() {
    let fleet = case("fleet/scale-down-spread.yaml");
    let answer = settle(&fleet, "default");
    assert_eq!(answer["workloads"][0]["nodes"], json!(["a1", "a1", "b1"]));
    let warning = answer["warnings"][0].as_str().unwrap();
    assert!(warning.contains("uneven across zone") && warning.contains("scale_down: balanced"));

    let harmless = settle(&fleet.replace("count: 3", "count: 5"), "default");
    assert_eq!(harmless["warnings"], json!([]));
}

#[test]
fn a_balanced_scale_down_leaves_one_in_each_zone() {
    let fleet =
        case("fleet/scale-down-spread.yaml").replace("count: 3", "count: 3, scale_down: balanced");
    let answer = settle(&fleet, "default");
    assert_eq!(answer["workloads"][0]["nodes"], json!(["a1", "b1", "c1"]));
    assert_eq!(answer["warnings"], json!([]));
}

#[test]
fn a_balanced_scale_down_follows_targets_and_then_evens_out_the_nodes() {
    let nodes =
        ["a1", "a2", "b1"].map(|name| json!({"name": name, "labels": {"zone": &name[..1]}}));
    let allocations: Value = ["a1", "a1", "a1", "a1", "a2", "a2", "b1", "b1", "b1"]
        .map(|node| json!({"workload": "w", "node": node}))
        .into();
    for (spread, expected) in [
        (json!([{"attribute": "zone", "targets": {"a": 25, "b": 75}}]), ["a1", "b1", "b1", "b1"]),
        (json!([{"attribute": "zone"}]), ["a1", "a2", "b1", "b1"]),
        (json!([]), ["a1", "a1", "a2", "b1"]),
    ] {
        let workload = json!({"name": "w", "count": 4, "scale_down": "balanced", "spread": spread});
        let fleet = json!({"nodes": nodes, "workloads": [workload], "allocations": allocations});
        assert_eq!(settle(&fleet.to_string(), "default")["workloads"][0]["nodes"], json!(expected));
    }
}
