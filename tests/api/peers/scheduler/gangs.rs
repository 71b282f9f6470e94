//! Gangs, by annotation and by PodGroup.

use serde_json::{Value, json};

use super::*;

/// The least that makes the kind `PodGroup` exist in an API group.
fn define_pod_groups(cluster: &Cluster, group: &str, version: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]});
    let name = format!("podgroups.{group}");
    let kind = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name);
    cluster.create([with(kind, "spec", spec)]);
    cluster.kubectl(&format!("wait --for condition=Established crd/{name}"), "").exits(0);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn of_two_competing_gangs_one_runs_whole_in_one_zone_and_the_other_follows() {
    let cluster = Cluster::with_chart(&["a1", "a2", "b1", "b2", "b3", "c1"], json!({}));
    let _server = cluster.leader();
    let member = |gang: &str, number: u32| {
        annotated(in_gang(own(&format!("{gang}-{number}"), "8"), gang, 3), "within", "zone")
    };
    cluster.create([member("red", 0), member("blue", 0), member("red", 1), member("blue", 1)]);
    cluster.await_verdict("red-0", "WaitingForGang", "has 2 of its 3 pods");
    assert!(cluster.nodes_of("").is_empty());

    cluster.create([member("red", 2)]);
    assert_eq!(cluster.await_bound("red", 3), ["b1", "b2", "b3"]);
    cluster.create([member("blue", 2)]);
    cluster.await_verdict("blue-0", "Unschedulable", "zone");
    assert!(cluster.nodes_of("blue").is_empty());
    for number in 0..3 {
        cluster.set_phase(&member("red", number), "Succeeded");
    }
    assert_eq!(cluster.await_bound("blue", 3), ["b1", "b2", "b3"]);

    // A gang is preempted whole.
    cluster.create([urgent(with(own("urgent", "1"), "spec nodeSelector zone", json!("b")))]);
    eventually("the gang is evicted", || cluster.terminating() == ["blue-0", "blue-1", "blue-2"]);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn pod_groups_make_gangs_and_one_that_a_failure_leaves_partial_is_completed_or_released() {
    let cluster = Cluster::with_chart(&["a", "b", "c"], json!({"admitPodGroups": true}));
    let _server = cluster.start_scheduler(TestDir::new(), "--admit-pod-groups");
    // The kinds come after the scheduler has started, as when an operator is installed.
    define_pod_groups(&cluster, "scheduling.x-k8s.io", "v1alpha1");
    define_pod_groups(&cluster, "scheduling.volcano.sh", "v1beta1");
    let worker = |number: u32| {
        let pod = own(&format!("worker-{number}"), "8");
        with(pod, "metadata labels scheduling.x-k8s.io/pod-group", json!("training"))
    };
    cluster.create([worker(0), worker(1)]);
    cluster.await_verdict("worker-0", "WaitingForGang", "PodGroup default/training does not exist");
    let group = object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "training");
    cluster.create([with(group, "spec", json!({"minMember": 2, "scheduleTimeoutSeconds": 8}))]);
    cluster.await_bound("worker", 2);

    cluster.set_phase(&worker(1), "Failed");
    cluster.create([worker(2)]);
    cluster.await_bound("worker-2", 1);
    assert!(cluster.terminating().is_empty());

    let nowhere = with(worker(3), "spec nodeSelector zone", json!("z"));
    cluster.set_phase(&worker(2), "Failed");
    cluster.create([nowhere]);
    eventually("the rest of the gang is released", || cluster.terminating() == ["worker-0"]);
    cluster.await_event("worker-0", "could not be completed");

    let group = object("scheduling.volcano.sh/v1beta1", "PodGroup", "mpi");
    cluster.create([with(group, "spec minMember", json!(2))]);
    eventually("the group is admitted", || {
        let path = "GET /apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups/mpi";
        cluster.call(path, &Value::Null)["status"]["phase"] == "Inqueue"
    });
    let rank = |number: u32| {
        let pod = own(&format!("rank-{number}"), "8");
        with(pod, "metadata annotations scheduling.k8s.io/group-name", json!("mpi"))
    };
    cluster.create([rank(0)]);
    cluster.await_verdict("rank-0", "WaitingForGang", "has 1 of its 2 pods");
    // The pod beyond the group's size does not fit, and does not hold up the others.
    cluster.create([rank(1), rank(2)]);
    cluster.await_bound("rank", 2);
    cluster.await_verdict("rank-2", "Unschedulable", "cpu");
}
