//! How the mirror cuts what the watches report into commits.

use billet_engine::spec::WorkloadSpec;

use super::*;

fn node(name: &str) -> NodeSpec {
    NodeSpec { name: name.to_owned(), ..NodeSpec::default() }
}

fn pod(name: &str, node: Option<&str>) -> Sighting {
    let spec = WorkloadSpec { name: name.to_owned(), ..WorkloadSpec::default() };
    let pod = Pod { uid: name.to_owned(), spec, node: node.map(Into::into), ..Pod::default() };
    Sighting::Live(Arc::new(pod))
}

fn put_pod(mirror: &Mirror, name: &str, node: Option<&str>) {
    mirror.update_pods(Update::One(name.into(), Some(pod(name, node))), None);
}

/// A mirror whose watches have listed so many nodes, and so many pods on `node-0`.
fn listed(nodes: usize, pods: usize) -> Mirror {
    let mirror = Mirror::new(false);
    let nodes = (0..nodes).map(|number| format!("node-{number}"));
    mirror.update_nodes(Update::All(nodes.map(|name| (name.clone(), node(&name))).collect()));
    let pods = (0..pods).map(|number| format!("pod-{number}"));
    let pods = pods.map(|name| (name.clone(), pod(&name, Some("node-0"))));
    mirror.update_pods(Update::All(pods.collect()), None);
    mirror
}

/// How many nodes and pods the next batch has, and whether it is the last.
fn next(mirror: &Mirror) -> (usize, usize, bool) {
    let batch = mirror.next_batch(&Fleet::default());
    (batch.nodes.len(), batch.pods.len(), batch.is_last)
}

#[test]
fn there_is_no_work_until_both_kinds_are_listed() {
    let mirror = Mirror::new(false);
    mirror.update_nodes(Update::All([("a".to_owned(), node("a"))].into()));
    assert_eq!(next(&mirror), (0, 0, false));
    mirror.update_pods(Update::All(BTreeMap::new()), None);
    assert_eq!(next(&mirror), (1, 0, true));
}

#[test]
fn batches_are_bounded_and_every_node_goes_before_any_pod() {
    let mirror = listed(OBJECTS_PER_COMMIT + 1, OBJECTS_PER_COMMIT);
    assert_eq!(next(&mirror), (OBJECTS_PER_COMMIT, 0, false));
    assert_eq!(next(&mirror), (1, OBJECTS_PER_COMMIT - 1, false));
    assert_eq!(next(&mirror), (0, 1, true));
}

#[test]
fn a_batch_that_is_exactly_full_can_be_the_last() {
    let mirror = listed(1, OBJECTS_PER_COMMIT - 1);
    assert_eq!(next(&mirror), (1, OBJECTS_PER_COMMIT - 1, true));
    assert!(!lock(&mirror.seen).has_work());
}

#[test]
fn pending_pods_wait_for_the_last_batch_and_then_all_go() {
    let mirror = listed(1, OBJECTS_PER_COMMIT);
    for number in 0..=OBJECTS_PER_COMMIT {
        put_pod(&mirror, &format!("early-{number}"), None);
    }
    assert_eq!(next(&mirror), (1, OBJECTS_PER_COMMIT - 1, false));
    assert_eq!(next(&mirror), (0, OBJECTS_PER_COMMIT + 2, true));
}

#[test]
fn a_resync_brings_everything_again() {
    let mirror = listed(1, 2);
    next(&mirror);
    assert_eq!(next(&mirror), (0, 0, true));
    mirror.resync();
    assert_eq!(next(&mirror), (1, 2, true));
}

#[test]
fn a_node_that_joins_late_brings_its_pods_with_it() {
    let mirror = listed(0, 2);
    assert_eq!(next(&mirror), (0, 2, true));
    mirror.update_nodes(Update::One("node-0".into(), Some(node("node-0"))));
    assert_eq!(next(&mirror), (1, 2, true));
}

#[test]
fn many_changes_to_a_pod_cost_one_write_and_a_repeat_costs_none() {
    let mirror = listed(1, 1);
    next(&mirror);
    put_pod(&mirror, "pod-0", Some("node-0"));
    assert!(!lock(&mirror.seen).has_work());
    put_pod(&mirror, "pod-0", Some("node-1"));
    mirror.update_pods(Update::One("pod-0".into(), None), None);
    let batch = mirror.next_batch(&Fleet::default());
    assert!(matches!(&batch.pods[..], [(name, None)] if name == "pod-0"));
}

#[test]
fn a_new_list_shows_what_went_while_the_watch_was_broken() {
    let mirror = listed(1, 2);
    next(&mirror);
    let kept = ("pod-1".to_owned(), pod("pod-1", Some("node-0")));
    mirror.update_pods(Update::All([kept].into()), None);
    let batch = mirror.next_batch(&Fleet::default());
    assert!(matches!(&batch.pods[..], [(name, None)] if name == "pod-0"));
}
