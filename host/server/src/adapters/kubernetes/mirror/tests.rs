//! How the mirror cuts what the watches report into commits.

use super::*;

fn node(name: &str) -> NodeSpec {
    NodeSpec { name: name.to_owned(), ..NodeSpec::default() }
}

fn pod(name: &str, node: &str) -> Pod {
    let spec = WorkloadSpec { name: name.to_owned(), ..WorkloadSpec::default() };
    Pod { uid: name.to_owned(), spec, node: Some(node.to_owned()), ..Pod::default() }
}

/// A mirror whose watches have listed so many nodes, and so many pods on `node-0`.
fn listed(nodes: usize, pods: usize) -> Mirror {
    let mirror = Mirror::default();
    let nodes = (0..nodes).map(|number| format!("node-{number}"));
    mirror.update_nodes(Update::All(nodes.map(|name| (name.clone(), node(&name))).collect()));
    let pods = (0..pods).map(|number| format!("pod-{number}"));
    mirror
        .update_pods(Update::All(pods.map(|name| (name.clone(), pod(&name, "node-0"))).collect()));
    mirror
}

/// Takes a batch and reports it as committed. Returns how many nodes and pods it had.
fn commit_next(mirror: &Mirror) -> (usize, usize) {
    let mut seen = lock(&mirror.seen);
    let batch = seen.next_batch(&Fleet::default());
    seen.finish_batch(batch.is_last, true);
    (batch.nodes.len(), batch.pods.len())
}

#[test]
fn there_is_no_work_until_both_kinds_are_listed() {
    let mirror = Mirror::default();
    mirror.update_nodes(Update::All(BTreeMap::new()));
    assert!(!lock(&mirror.seen).has_work());
    mirror.update_pods(Update::All(BTreeMap::new()));
    assert!(lock(&mirror.seen).has_work());
}

#[test]
fn batches_are_bounded_and_every_node_goes_before_any_pod() {
    let mirror = listed(OBJECTS_PER_COMMIT + 1, OBJECTS_PER_COMMIT);
    assert_eq!(commit_next(&mirror), (OBJECTS_PER_COMMIT, 0));
    assert_eq!(commit_next(&mirror), (1, OBJECTS_PER_COMMIT - 1));
    assert!(!mirror.status().synced);
    assert_eq!(commit_next(&mirror), (0, 1));
    assert!(mirror.status().synced);
}

#[test]
fn a_last_batch_that_is_exactly_full_makes_it_ready() {
    let mirror = listed(1, OBJECTS_PER_COMMIT - 1);
    assert_eq!(commit_next(&mirror), (1, OBJECTS_PER_COMMIT - 1));
    assert!(mirror.status().synced);
    assert!(!lock(&mirror.seen).has_work());
}

#[test]
fn a_change_during_the_last_commit_does_not_put_off_readiness() {
    let mirror = listed(1, 1);
    let batch = lock(&mirror.seen).next_batch(&Fleet::default());
    mirror.update_pods(Update::One("new".into(), Some(pod("new", "node-0"))));
    lock(&mirror.seen).finish_batch(batch.is_last, true);
    assert!(mirror.status().synced);
    assert_eq!(commit_next(&mirror), (0, 1));
}

#[test]
fn a_failed_commit_is_made_again_before_it_is_ready() {
    let mirror = listed(1, 2);
    let batch = lock(&mirror.seen).next_batch(&Fleet::default());
    lock(&mirror.seen).finish_batch(batch.is_last, false);
    assert!(!mirror.status().synced);
    assert_eq!(commit_next(&mirror), (1, 2));
    assert!(mirror.status().synced);
}

#[test]
fn a_node_that_joins_late_brings_its_pods_with_it() {
    let mirror = listed(0, 2);
    assert_eq!(commit_next(&mirror), (0, 2));
    mirror.update_nodes(Update::One("node-0".into(), Some(node("node-0"))));
    assert_eq!(commit_next(&mirror), (1, 2));
}

#[test]
fn many_changes_to_a_pod_cost_one_write_and_a_repeat_costs_none() {
    let mirror = listed(1, 1);
    commit_next(&mirror);
    mirror.update_pods(Update::One("pod-0".into(), Some(pod("pod-0", "node-0"))));
    assert!(!lock(&mirror.seen).has_work());
    mirror.update_pods(Update::One("pod-0".into(), Some(pod("pod-0", "node-1"))));
    mirror.update_pods(Update::One("pod-0".into(), None));
    let batch = lock(&mirror.seen).next_batch(&Fleet::default());
    assert!(matches!(&batch.pods[..], [(name, None)] if name == "pod-0"));
}
