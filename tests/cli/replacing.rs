//! Which replicas stay where they are, and which are placed anew.

use crate::harness::{each, nodes, replicas, settle};

#[test]
fn a_replica_leaves_its_node_only_for_cause() {
    let down = "status: down, status_since: 2026-01-05T09:58:45Z";
    for (node, workload, cause) in [
        (down, "", Some("down for 75s")),
        ("status: down", "", Some("down")),
        (down, "replace_after: 2m", None),
        ("status: down", "replace_after: never", None),
        (down, "at: [old, new]", None),
        (down, "source: nomad", None),
        ("status: draining", "", Some("its node is draining")),
        ("status: draining", "at: [old, new]", None),
        ("status: draining", "disruption_limit: 0", None),
        ("eligible: false", "", None),
        ("taints: [{key: t}]", "", None),
        ("taints: [{key: t, effect: NoExecute}]", "", Some("taint t:NoExecute is not tolerated")),
        ("taints: [{key: t, effect: NoExecute}]", "tolerations: [{key: t}]", None),
        (
            "labels: {os: dos}",
            "constraints: [{attribute: os, operator: '!=', value: dos}]",
            Some("needs os != dos, but os is \"dos\""),
        ),
        (
            "metrics: {temp: 99}",
            "constraints: [{attribute: node.metric.temp, operator: '<', value: 50}]",
            None,
        ),
        ("metrics: {temp: 99}", "", None),
        ("labels: {}", "spread: [{attribute: zone, max_skew: 1}]", None),
        ("reserved: {cpu: 3}", "", Some("the node no longer has enough cpu")),
        ("reserved: {cpu: 3}", "source: nomad", None),
    ] {
        let answer = settle(
            &format!(
                "nodes: [{{name: old, capacity: {{cpu: 4}}, {node}}}, {{name: new, capacity: {{cpu: 4}}, labels: {{zone: a}}, metrics: {{temp: 1}}}}]
workloads: [{{name: w, requests: {{cpu: 2}}, {workload}}}]
allocations: [{{workload: w, node: old}}]"
            ),
            "scorers: [{plugin: thermal, config: {limit: 80}}]",
        );
        assert_eq!(each(&answer["removed"], "reason"), Vec::from_iter(cause), "{node}; {workload}");
        assert_eq!(nodes(&answer), Vec::from_iter(cause.map(|_| "new")), "{node}; {workload}");
        assert!(
            each(&answer["placements"], "reason").iter().all(|it| it.ends_with(cause.unwrap()))
        );
    }
}

#[test]
fn an_overbooked_node_loses_the_lowest_priorities_and_then_the_fewest() {
    for (cpu, residents, lost) in [
        (6, &[(90, 4), (10, 1), (10, 1), (10, 2)][..], &["w3"][..]),
        (4, &[(90, 4), (10, 1), (10, 1), (10, 2)], &["w1", "w2", "w3"]),
        (4, &[(50, 4), (10, 1), (90, 2)], &["w0"]),
        (3, &[(10, 0), (50, 2), (90, 2)], &["w1"]),
    ] {
        let each_of = |entry: fn(usize, i32, i32) -> String| {
            residents
                .iter()
                .enumerate()
                .map(|(at, it)| entry(at, it.0, it.1))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let workloads = each_of(|at, priority, cpu| {
            format!("{{name: w{at}, priority: {priority}, requests: {{cpu: {cpu}}}}}")
        });
        let allocations = each_of(|at, _, _| format!("{{workload: w{at}, node: n}}"));
        let answer = settle(
            &format!(
                "nodes: [{{name: n, capacity: {{cpu: {cpu}}}}}]\nworkloads: [{workloads}]\nallocations: [{allocations}]"
            ),
            "binpack",
        );
        assert_eq!(each(&answer["removed"], "workload"), lost);
    }
}

#[test]
fn a_migrating_replica_is_left_alone_and_holds_room_on_both_nodes() {
    let answer = settle(
        "nodes: [{name: a, capacity: {cpu: 2}}, {name: b, capacity: {cpu: 2}, status: down}]
workloads: [{name: moving, requests: {cpu: 2}}, {name: next, requests: {cpu: 1}}]
allocations: [{workload: moving, node: b, migrating_from: a}]",
        "default",
    );
    assert_eq!(
        [&answer["removed"], &answer["placements"], &answer["unplaced"]].map(replicas),
        [vec![], vec![], vec!["next/0@-"]]
    );
}

#[test]
fn a_drain_keeps_to_the_disruption_limit_and_takes_system_replicas_last() {
    let fleet = |room: u8, limit: &str| {
        settle(
            &format!(
                "nodes: [{{name: old, capacity: {{cpu: 3}}, status: draining}}, {{name: new, capacity: {{cpu: {room}}}}}]
workloads: [{{name: w, count: 3, requests: {{cpu: 1}}, {limit}}}, {{name: logs, kind: system}}]
allocations: [{{workload: w, node: old}}, {{workload: w, node: old}}, {{workload: w, node: old}}, {{workload: logs, node: old}}, {{workload: logs, node: new}}]"
            ),
            "default",
        )
    };
    assert_eq!(replicas(&fleet(3, "")["removed"]), ["w/0@old", "w/1@old", "w/2@old", "logs/1@old"]);
    let limited = fleet(3, "disruption_limit: 2");
    assert_eq!(
        (each(&limited["placements"], "migrating_from"), replicas(&limited["removed"])),
        (vec!["old"; 2], vec![])
    );
    let cramped = fleet(1, "");
    assert_eq!(replicas(&cramped["removed"]), ["w/0@old"]);
    assert!(
        cramped["warnings"]
            .to_string()
            .contains("w/1 stays on its draining node, since no node fits")
    );
}

#[test]
fn a_shared_request_is_charged_once_for_each_node() {
    let answer = settle(
        "nodes: [{name: n, capacity: {memory: 20Gi}}]
workloads:
  - {name: a, count: 3, requests: {memory: 1Gi}, shared: {name: llm, requests: {memory: 14Gi}}}
  - {name: b, count: 3, requests: {memory: 1Gi}, shared: {name: llm, requests: {memory: 15Gi}}}
  - {name: c, shared: {name: llm, requests: {memory: 2Gi}}}
  - {name: d, shared: {name: other, requests: {memory: 1Gi}}}",
        "default",
    );
    assert_eq!(replicas(&answer["unplaced"]), ["b/2@-", "d/0@-"]);
}

#[test]
fn order_is_priority_then_anchors_then_submission_then_name_and_jobs_sum_up() {
    let answer = settle(
        "nodes: [{name: n}]
workloads:
  - {name: a-late, job: j, submitted_at: 2026-01-05T09:00:00Z}
  - {name: b-early, job: k, submitted_at: 2026-01-05T08:00:00Z, kind: batch, count: 2, finished: [{replica: 0, success: true}]}
  - {name: cache, colocate_with: db, priority: 90}
  - {name: db, priority: 1}
  - {name: huge, job: j, requests: {cpu: 1}}
  - {name: top, priority: 95}",
        "default",
    );
    assert_eq!(
        replicas(&answer["placements"]),
        ["top/0@n", "db/0@n", "cache/0@n", "b-early/1@n", "a-late/0@n"]
    );
    assert_eq!(
        (each(&answer["jobs"], "name"), each(&answer["jobs"], "status")),
        (vec!["j", "k"], vec!["partial", "placed"])
    );
}

#[test]
fn a_replica_that_has_waited_long_keeps_room_from_those_behind_it() {
    let unplaced = |submitted: &str, small: &str| {
        let answer = settle(
            &format!(
                "nodes: [{{name: n, capacity: {{cpu: 4, disk: 4}}}}]
workloads:
  - {{name: big, requests: {{cpu: 4}}, submitted_at: 2026-01-05T{submitted}:00Z}}
  - {{name: running, requests: {{cpu: 1}}}}
  - {{name: small, submitted_at: 2026-01-05T10:00:00Z, {small}}}
allocations: [{{workload: running, node: n}}]"
            ),
            "default",
        );
        each(&answer["unplaced"], "workload").join(" ")
    };
    assert_eq!(unplaced("09:56", "requests: {cpu: 1}"), "big");
    assert_eq!(unplaced("09:55", "requests: {cpu: 1}"), "big small");
    assert_eq!(unplaced("09:55", "requests: {disk: 1}"), "big");
    assert_eq!(unplaced("09:55", "requests: {cpu: 1}, priority: 60"), "big");
}

#[test]
fn the_room_that_a_resize_frees_goes_first_to_the_workloads_own_missing_replica() {
    let fleet = "nodes: [{name: n, capacity: {cpu: 4, memory: 4}}]
workloads:
  - {name: high, count: 2, priority: 90, on_resize: migrate, requests: {cpu: 2, memory: 1}}
  - {name: low, priority: 1, requests: {cpu: 1}}
allocations: [{workload: high, replica: 0, node: n, size: {requests: {cpu: 4}}}]";
    assert_eq!(replicas(&settle(fleet, "default")["placements"]), ["high/1@n"]);
}
