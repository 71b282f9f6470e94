//! Claims that wait for their first consumer.

use serde_json::{Value, json};

use super::*;

fn class(name: &str, provisioner: &str) -> Value {
    let class =
        with(object("storage.k8s.io/v1", "StorageClass", name), "provisioner", json!(provisioner));
    with(class, "volumeBindingMode", json!("WaitForFirstConsumer"))
}

fn volume(name: &str, class: &str, size: &str, host: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]});
    let spec = json!({"storageClassName": class, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    with(object("v1", "PersistentVolume", name), "spec", spec)
}

fn claim_spec(class: &str) -> Value {
    json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}})
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and helm"]
fn a_stateful_set_takes_the_local_volumes_and_a_pod_waits_for_one_to_be_provisioned() {
    let cluster = Cluster::with_chart(&["a", "b", "c"], json!({}));
    let _controllers =
        cluster.run_controllers("statefulset,persistentvolume-binder,ephemeral-volume");
    let _server = cluster.leader();
    cluster.create([
        class("local", "kubernetes.io/no-provisioner"),
        volume("too-small", "local", "1Gi", "a"),
        volume("b-1", "local", "5Gi", "b"),
        volume("b-2", "local", "9Gi", "b"),
        volume("c-1", "local", "5Gi", "c"),
    ]);
    let labels = json!({"app": "db"});
    let spec = json!({"replicas": 4, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": own("", "1")["spec"]},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec("local")}]});
    cluster.create([with(object("apps/v1", "StatefulSet", "db"), "spec", spec)]);
    assert_eq!(cluster.await_bound("db", 3), ["b", "b", "c"]);
    let pods = cluster.pods();
    let last = pods.iter().find(|pod| pod["spec"]["nodeName"].is_null()).unwrap();
    cluster.await_verdict(name_of(last), "Unschedulable", "volumes/local");
    cluster.create([volume("a-1", "local", "5Gi", "a")]);
    assert_eq!(cluster.await_bound("db", 4), ["a", "b", "b", "c"]);

    // Each pod comes back to its own volume.
    let homes = || ["db-0", "db-1", "db-2", "db-3"].map(|name| cluster.node_of(name));
    let before = homes();
    cluster.kubectl("delete pods --all --force", "").exits(0);
    assert_eq!(homes(), before);

    let topologies = json!([{"matchLabelExpressions": [{"key": "zone", "values": ["c"]}]}]);
    let scratch =
        json!([{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("cloud")}}}]);
    cluster.create([
        with(class("cloud", "csi.example.com"), "allowedTopologies", topologies),
        with(own("job", "1"), "spec volumes", scratch),
    ]);
    let path = "/api/v1/namespaces/default/persistentvolumeclaims/job-v";
    let is_asked_for = || {
        let claim = cluster.attempt(&format!("GET {path}"), &Value::Null);
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == "c"
    };
    cluster.await_verdict("job", "WaitingForVolume", "bound to c once its claim default/job-v");
    assert!(is_asked_for());
    // A provisioner that fails takes the annotation off, and is asked again after a pause.
    let withdrawn =
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": null}}});
    let claim = cluster.call(&format!("PATCH {path}"), &withdrawn);
    eventually("a volume is asked for again", is_asked_for);
    assert!(cluster.nodes_of("job").is_empty());
    let owner = json!({"namespace": "default", "name": "job-v", "uid": claim["metadata"]["uid"]});
    cluster.create([with(volume("made", "cloud", "5Gi", "c"), "spec claimRef", owner)]);
    assert_eq!(cluster.node_of("job"), "c");
}
