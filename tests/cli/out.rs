//! Files merge on the way in, and `--out` loses nothing on the way out.

use serde_json::{Value, json};

use crate::harness::{NOW, TestDir, nodes};

/// Every field, already in the form that is written back.
fn everything() -> Value {
    let awkward = [
        "no",
        "1.10",
        "~",
        "null",
        "",
        " padded ",
        "a: b # c",
        "line\nbreak",
        "0x1F",
        "<<",
        "\u{1b}[2J",
        "1e3",
        "é日本",
    ];
    json!({
        "nodes": [
            {"name": "a1", "capacity": {"cpu": 16.5, "memory": "2.1Gi"}, "reserved": {"cpu": 0.25}, "overcommit": {"cpu": 4},
             "devices": {"gpu": 4}, "labels": awkward.iter().enumerate().map(|(at, text)| (format!("k{at}"), *text)).collect::<Value>(),
             "taints": [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}], "sets": {"images": ["web:1.4"]},
             "metrics": {"cpu_load": 35.5, "temp": 61.0}, "metrics_at": {"temp": "2026-01-05T09:59:00.25Z"},
             "status": "draining", "status_since": "2026-01-05T09:00:00Z", "eligible": false},
            {"name": "null", "labels": {"<<": "x", "no": "y", "null": "z"}, "metrics": {"temp": 1e-7}, "metrics_at": "2026-01-05T09:59:00Z"},
        ],
        "profiles": [{"workload": "shop", "node": "a1", "thermal": 40.0, "instability": 10.0, "performance": 1.2}],
        "workloads": [{
            "name": "web", "class": "shop", "job": "store", "tasks": ["nginx"], "kind": "batch", "count": 1, "priority": -3,
            "requests": {"cpu": 0.5, "gpu": 0.5, "memory": "1Gi"}, "duration": "2h30m", "labels": {"team": "shop"},
            "wants": {"images": ["web:1.4"]}, "at": ["a1"],
            "constraints": [
                {"attribute": "${attr.k0}", "operator": "!=", "value": "1.10"},
                {"any_of": [[{"attribute": "k1", "operator": "in", "value": ["a,b", "c"]}], [{"attribute": "k2", "operator": "is_set"}]]},
                {"operator": "distinct_hosts"},
                {"attribute": "k3", "operator": "distinct_property", "value": "2"},
            ],
            "affinities": [{"attribute": "k0", "operator": ">", "value": "1", "weight": 20.0}],
            "tolerations": [{"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}],
            "spread": [{"attribute": "k0", "targets": {"a": 50.0}, "max_skew": 2, "selector": {}, "taints": "ignore"}],
            "anti_affinity": [{"selector": {"team": "shop"}, "attribute": "k0"}],
        }],
        "allocations": [{"workload": "web", "replica": 4, "node": "a1", "devices": {"gpu": [3]}, "placed_at": "2026-01-05T09:30:00Z"}],
    })
}

#[test]
fn every_field_survives_yaml_and_json() {
    let test_dir = TestDir::new().with("in.json", everything().to_string());
    test_dir.run(&format!("place in.json --now {NOW} --out middle.yaml")).exits(0);
    test_dir.run(&format!("place middle.yaml --now {NOW} --out out.json")).exits(0);
    assert_eq!(serde_json::from_str::<Value>(&test_dir.read("out.json")).unwrap(), everything());
}

#[test]
fn files_documents_anchors_and_standard_input_merge() {
    let nodes_file = "nodes:\n  - &base {name: a, capacity: {cpu: 1}}\n  - {<<: *base, name: b}\n---\nnodes: [{name: c}]\n---\n";
    let run = TestDir::new().with("nodes.yaml", nodes_file).pipe(
        "place - nodes.yaml --json",
        r#"{"workloads": [{"name": "w", "count": 3, "requests": {"cpu": 1}}]}"#,
    );
    assert_eq!(nodes(&run.exits(3).json()), ["a", "b"]);
}

#[test]
fn placing_the_output_again_changes_nothing() {
    let test_dir = TestDir::new().with("f.yaml", "nodes: [{name: a, devices: {gpu: 2}}, {name: b}]\nworkloads: [{name: w, count: 3, requests: {gpu: 0.5}}, {name: s, kind: system}]");
    assert_eq!(nodes(&test_dir.run("place f.yaml --out f.yaml --json").exits(0).json()).len(), 5);
    let first = test_dir.read("f.yaml");
    test_dir.run("place f.yaml --out f.yaml").exits(0).says("Nothing to place");
    assert_eq!(test_dir.read("f.yaml"), first);
}

#[cfg(unix)]
#[test]
fn the_file_is_swapped_whole_and_keeps_its_mode_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let test_dir =
        TestDir::new().with("f.yaml", "nodes: [{name: a}]").with("state/real.yaml", "old");
    std::fs::set_permissions(test_dir.path("state/real.yaml"), PermissionsExt::from_mode(0o640))
        .unwrap();
    symlink("state/real.yaml", test_dir.path("link.yaml")).unwrap();
    let reader = std::fs::File::open(test_dir.path("state/real.yaml")).unwrap();

    test_dir.run("place f.yaml --out link.yaml").exits(0);
    assert_eq!(
        std::io::read_to_string(reader).unwrap(),
        "old",
        "an open reader never sees a half-written file"
    );
    assert!(
        test_dir.read("state/real.yaml").contains("name: a")
            && test_dir.path("link.yaml").is_symlink()
    );
    assert_eq!(test_dir.path("link.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(
        std::fs::read_dir(test_dir.path("state")).unwrap().count(),
        1,
        "no draft is left behind"
    );
    test_dir.run("place f.yaml --out missing/x.yaml").exits(1).says("cannot write missing/x.yaml");
}
