//! Which nodes may take a replica.

use serde_json::json;

use crate::harness::{counts, each, nodes, place};

/// The nodes that are feasible for a workload with these fields, in name order.
fn feasible(nodes: &str, fields: &str) -> Vec<String> {
    let answer =
        place(&format!("nodes: [{nodes}]\nworkloads: [{{name: w, {fields}}}]"), "scorers: []");
    let first = answer["placements"].get(0);
    first.map_or(Vec::new(), |it| {
        each(&it["candidates"], "node").into_iter().map(str::to_owned).collect()
    })
}

#[test]
fn nodes_without_the_label_pass_not_equal() {
    let bare: Vec<String> = (0..10).map(|index| format!("{{name: n{index}}}")).collect();
    let fleet = format!("{}, {{name: r, labels: {{router: 1}}}}", bare.join(", "));
    let passing = feasible(&fleet, "constraints: [{attribute: router, operator: '!=', value: 1}]");
    assert_eq!(passing, (0..10).map(|index| format!("n{index}")).collect::<Vec<_>>());
}

#[test]
fn constraints_select_by_any_attribute() {
    let fleet = "{name: a, capacity: {memory: 4Gi}, metrics: {temp: 50},
                  labels: {cores: 8, v: 1.3.0-beta1, py: 3.1, ssd: no, node.kubernetes.io/instance-type: m5}},
                 {name: b, capacity: {memory: 16Gi}, metrics: {temp: 80}, labels: {cores: 16, v: 0.6.0, py: 3.10}}";
    for (constraint, expected) in [
        ("attribute: cores, operator: '>', value: 10", "b"),
        ("attribute: v, operator: version, value: '>= 0.6.1'", "a"),
        ("attribute: py, value: 3.10", "b"),
        ("attribute: ssd, value: no", "a"),
        ("attribute: py, operator: in, value: [3.10, 3.11]", "b"),
        ("attribute: v, operator: ~, value: 'beta\\d$'", "a"),
        ("attribute: '${attr.cores}', operator: ==, value: 8", "a"),
        ("attribute: '${meta.cores}', value: 16", "b"),
        ("attribute: node.kubernetes.io/instance-type, operator: is_set", "a"),
        ("attribute: node.metric.temp, operator: <, value: 70", "a"),
        ("attribute: node.free.memory, operator: '>=', value: 8Gi", "b"),
        ("attribute: node.name, operator: glob, value: 'b*'", "b"),
        (
            "any_of: [[{attribute: cores, value: 8}, {attribute: py, value: 9}], [{attribute: cores, value: 16}]]",
            "b",
        ),
    ] {
        assert_eq!(
            feasible(fleet, &format!("constraints: [{{{constraint}}}]")),
            [expected],
            "{constraint}"
        );
    }
}

#[test]
fn a_request_fits_exactly_or_not_at_all() {
    let node =
        "{name: a, capacity: {memory: 2.1Gi, cpu: 3}, reserved: {cpu: 500m}, overcommit: {cpu: 2}}";
    for (requests, fits) in [
        ("memory: 2254857830400m", true),
        ("memory: 2254857830401m", false),
        ("cpu: 5", true),
        ("cpu: 5001m", false),
        ("fpga: 1", false),
        ("fpga: 0", true),
    ] {
        assert_eq!(
            feasible(node, &format!("requests: {{{requests}}}")).len(),
            usize::from(fits),
            "{requests}"
        );
    }
}

#[test]
fn a_workload_that_requests_nothing_fits_wherever_its_constraints_hold() {
    let answer = place(
        "nodes: [{name: bare}, {name: over, capacity: {cpu: 1}}, {name: win, labels: {os: windows}}]
workloads: [{name: hog, source: nomad, requests: {cpu: 2}}, {name: w, constraints: [{attribute: os, operator: is_not_set}]}]
allocations: [{workload: hog, node: over}]",
        "default",
    );
    assert_eq!(each(&answer["placements"][0]["candidates"], "node"), ["bare", "over"]);
    assert_eq!(answer["warnings"], json!(["existing allocations overbook over (cpu)"]));
}

#[test]
fn refusals_are_grouped_by_reason_with_at_most_ten_names() {
    let small: String = (0..12)
        .rev()
        .map(|index| format!("  - {{name: s{index:02}, capacity: {{cpu: 1}}}}\n"))
        .collect();
    let answer = place(
        &format!(
            "nodes:\n{small}  - {{name: d, status: down}}\n  - {{name: r, status: draining}}\n  - {{name: c, eligible: false}}
  - {{name: t, taints: [{{key: ml}}]}}\n  - {{name: ok, capacity: {{cpu: 2}}}}\nworkloads: [{{name: w, requests: {{cpu: 2}}}}]"
        ),
        "default",
    );
    let placement = &answer["placements"][0];
    assert_eq!(
        each(&placement["rejected"], "code"),
        ["down", "draining", "ineligible", "taint", "insufficient"]
    );
    let first_ten: Vec<String> = (0..10).map(|index| format!("s{index:02}")).collect();
    assert_eq!(
        placement["rejected"][4],
        json!({"code": "insufficient", "reason": "not enough cpu", "count": 12, "nodes": first_ten})
    );
    assert_eq!(placement["verdicts"].as_array().unwrap().len(), 16);
}

#[test]
fn tolerations_follow_kubernetes() {
    let fleet = "{name: a, taints: [{key: dedicated, value: ml, effect: NoSchedule}]},
                 {name: b, taints: [{key: dedicated, value: db, effect: NoExecute}]},
                 {name: c, taints: [{key: old, effect: PreferNoSchedule}]}";
    for (toleration, expected) in [
        ("key: other, operator: Exists", "c"),
        ("key: dedicated, value: ml", "ac"),
        ("key: dedicated, operator: Exists", "abc"),
        ("key: dedicated, operator: Exists, effect: NoExecute", "bc"),
        ("operator: Exists", "abc"),
    ] {
        assert_eq!(
            feasible(fleet, &format!("tolerations: [{{{toleration}}}]")).concat(),
            expected,
            "{toleration}"
        );
    }
}

#[test]
fn shares_take_the_tightest_device_and_whole_requests_take_free_ones() {
    let answer = place(
        "nodes: [{name: g, devices: {gpu: 4}}]
workloads:
  - {name: old, requests: {gpu: 0.6}}
  - {name: a, requests: {gpu: 0.5}}
  - {name: b, requests: {gpu: 0.3}}
  - {name: c, requests: {gpu: 2}}
  - {name: d, requests: {gpu: 0.6}}
allocations: [{workload: old, node: g, devices: {gpu: [2]}}]",
        "default",
    );
    let devices: Vec<_> = answer["placements"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["devices"]["gpu"].clone())
        .collect();
    assert_eq!(devices, [json!([0]), json!([2]), json!([1, 3])]);
    assert_eq!(
        each(&answer["unplaced"], "workload"),
        ["d"],
        "0.6 is free in all, but on no one device"
    );
}

#[test]
fn a_system_workload_skips_nodes_that_fail_a_constraint_or_lack_room() {
    let answer = place(
        "nodes:
  - {name: a, capacity: {cpu: 2}}
  - {name: b, capacity: {cpu: 2}, labels: {os: windows}}
  - {name: c, capacity: {cpu: 500m}}
  - {name: d, capacity: {cpu: 2}}
  - {name: e, capacity: {cpu: 2}}
workloads: [{name: agent, kind: system, requests: {cpu: 1}, constraints: [{attribute: os, operator: '!=', value: windows}]}]
allocations: [{workload: agent, node: d}]",
        "default",
    );
    assert_eq!(nodes(&answer), ["a", "e"]);
    assert_eq!(
        (&answer["workloads"][0]["status"], &answer["workloads"][0]["nodes"]),
        (&json!("placed"), &json!(["d", "a", "e"]))
    );
    assert_eq!(answer["warnings"], json!(["system workload \"agent\" does not fit on c"]));
}

#[test]
fn with_room_for_one_priority_goes_first_and_then_name() {
    for (priority, winner, loser) in [(50, "a", "b"), (51, "b", "a")] {
        let fleet = format!(
            "nodes: [{{name: n, capacity: {{cpu: 3}}}}]
workloads: [{{name: b, priority: {priority}, requests: {{cpu: 2}}}}, {{name: a, requests: {{cpu: 2}}}}]"
        );
        let answer = place(&fleet, "default");
        assert_eq!(
            (each(&answer["placements"], "workload"), each(&answer["unplaced"], "workload")),
            (vec![winner], vec![loser])
        );
        assert_eq!(answer["unplaced"][0]["reason"], "no node fits: not enough cpu (1 node)");
        assert_eq!(each(&answer["workloads"], "status"), ["placed", "pending"]);
    }
}

#[test]
fn surplus_replicas_go_first_and_their_room_is_reused() {
    let answer = place(
        "nodes: [{name: n, capacity: {cpu: 2}}]
workloads: [{name: new, requests: {cpu: 1}}, {name: old, count: 1, requests: {cpu: 1}}]
allocations: [{workload: old, node: n}, {workload: old, node: n}]",
        "default",
    );
    assert_eq!(
        answer["removed"],
        json!([{"workload": "old", "replica": 1, "node": "n", "reason": "the count is 1"}])
    );
    assert_eq!(each(&answer["placements"], "workload"), ["new"]);
}

#[test]
fn rules_that_keep_replicas_apart_hold() {
    let fleet = "nodes:
  - {name: a1, labels: {zone: a}}
  - {name: a2, labels: {zone: a}}
  - {name: b1, labels: {zone: b}}
  - {name: c1, labels: {zone: c}, taints: [{key: x}]}";
    for (fields, expected) in [
        ("constraints: [{operator: distinct_hosts}]", [2, 1, 0]),
        ("constraints: [{attribute: zone, operator: distinct_property, value: 2}]", [2, 2, 0]),
        ("anti_affinity: [{attribute: zone}]", [1, 1, 0]),
        ("spread: [{attribute: zone, max_skew: 1}]", [3, 3, 0]),
        ("spread: [{attribute: zone, max_skew: 1, taints: ignore}]", [1, 1, 0]),
        ("at: [b1, c1]", [0, 6, 0]),
    ] {
        let answer =
            place(&format!("{fleet}\nworkloads: [{{name: w, count: 6, {fields}}}]"), "binpack");
        assert_eq!(counts(&answer, ["a", "b", "c"]), expected, "{fields}");
    }
}

#[test]
fn likely_slips_draw_a_warning() {
    for (fields, warning) in [
        (
            "constraints: [{attribute: zoen, value: a}]",
            "no node has the label \"zoen\", which workload \"w\" uses; did you mean \"zone\"?",
        ),
        ("constraints: [{attribute: zoen, operator: not_in, value: a}]", "did you mean \"zone\"?"),
        ("anti_affinity: [{attribute: rack}]", "no node has the label \"rack\""),
        ("requests: {memroy: 1Gi}", "did you mean \"memory\"?"),
        ("requests: {memory: 512m}", "requests 0.512 bytes of memory"),
        ("requests: {gpu: 1.5}", "takes 2 whole devices"),
        ("at: [nowhere]", "there is no such node"),
    ] {
        let node = "{name: n, capacity: {memory: 1Gi}, devices: {gpu: 2}, labels: {zone: a}}";
        let answer =
            place(&format!("nodes: [{node}]\nworkloads: [{{name: w, {fields}}}]"), "default");
        assert!(
            answer["warnings"][0].as_str().unwrap().contains(warning),
            "{}",
            answer["warnings"]
        );
    }
}
