//! Pods in files, beside the objects that they name: volumes, namespaces and PodGroups.

use serde_json::{Value, json};

use crate::harness::{each, nodes, replicas};
use crate::kubernetes::{node, place_objects, pod, warnings, with};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn object(api: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}})
}

fn class(provisioner: &str) -> Value {
    let class = object("storage.k8s.io/v1", "StorageClass", "disk");
    let class = with(class, "provisioner", json!(provisioner));
    with(class, "volumeBindingMode", json!("WaitForFirstConsumer"))
}

fn local_volume(name: &str, size: &str, host: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": [host]}]});
    let spec = json!({"storageClassName": "disk", "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"], "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    with(object("v1", "PersistentVolume", name), "spec", spec)
}

fn claim(name: &str, size: &str) -> Value {
    let spec = json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}}});
    with(object("v1", "PersistentVolumeClaim", name), "spec", spec)
}

fn mounting(name: &str, claim: &str) -> Value {
    let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]);
    with(pod(name, "1"), "spec volumes", volumes)
}

fn on_two_nodes(objects: &[Value]) -> Value {
    place_objects(&[&[node("a"), node("b")], objects].concat(), "default")
}

fn reason(answer: &Value) -> &str {
    each(&answer["unplaced"], "reason")[0]
}

#[test]
fn a_pod_goes_to_the_node_of_its_bound_volume() {
    let bound = with(claim("data", "1Gi"), "spec volumeName", json!("v"));
    let answer = on_two_nodes(&[local_volume("v", "1Gi", "b"), bound, mounting("p", "data")]);
    assert_eq!(nodes(&answer), ["b"]);
    assert_eq!(warnings(&answer), "[]");
}

#[test]
fn the_pods_of_a_stateful_set_never_count_on_the_same_free_volume() {
    let spec = json!({"replicas": 3, "template": {"spec": pod("", "100m")["spec"]},
        "volumeClaimTemplates": [claim("data", "5Gi")]});
    let answer = on_two_nodes(&[
        class("kubernetes.io/no-provisioner"),
        local_volume("small", "1Gi", "a"),
        local_volume("first", "10Gi", "b"),
        local_volume("second", "5Gi", "b"),
        with(object("apps/v1", "StatefulSet", "db"), "spec", spec),
    ]);
    assert_eq!(replicas(&answer["placements"]), ["default/db-0/0@b", "default/db-1/0@b"]);
    assert!(reason(&answer).contains("volumes/disk"), "{}", reason(&answer));
}

#[test]
fn a_volume_is_provisioned_only_where_its_class_allows_and_the_node_can_attach_it() {
    let only_b = json!([{"matchLabelExpressions": [{"key": "host", "values": ["b"]}]}]);
    let drivers = json!([{"name": "csi.example.com", "allocatable": {"count": 1}}]);
    let answer = on_two_nodes(&[
        with(class("csi.example.com"), "allowedTopologies", only_b),
        with(object("storage.k8s.io/v1", "CSINode", "b"), "spec drivers", drivers),
        claim("one", "1Gi"),
        claim("two", "1Gi"),
        mounting("p", "one"),
        mounting("q", "two"),
    ]);
    assert_eq!(replicas(&answer["placements"]), ["default/p/0@b"]);
    assert!(reason(&answer).contains("attachments/csi.example.com"), "{}", reason(&answer));
}

#[test]
fn only_one_pod_gets_a_read_write_once_pod_claim() {
    let exclusive = with(claim("data", "1Gi"), "spec accessModes", json!(["ReadWriteOncePod"]));
    let pods = [mounting("p", "data"), mounting("q", "data")];
    let answer = on_two_nodes(&[&[class("csi.example.com"), exclusive], &pods[..]].concat());
    assert_eq!(each(&answer["placements"], "workload"), ["default/p"]);
    assert_eq!(each(&answer["unplaced"], "workload"), ["default/q"]);
}

#[test]
fn a_pod_affinity_follows_the_pods_of_the_namespaces_that_it_selects() {
    let mut objects = Vec::new();
    for (team, host) in [("red", "a"), ("blue", "b")] {
        objects.push(with(object("v1", "Namespace", team), "metadata labels team", json!(team)));
        let running = with(pod("db", "1"), "metadata namespace", json!(team));
        objects.push(with(running, "spec nodeName", json!(host)));
    }
    for (team, host) in [("red", "a"), ("blue", "b")] {
        let term = json!({"topologyKey": "host", "labelSelector": {},
            "namespaceSelector": {"matchLabels": {"team": team}}});
        let path = format!("spec affinity podAffinity {REQUIRED}");
        let follower = with(pod("p", "1"), &path, json!([term]));
        assert_eq!(nodes(&on_two_nodes(&[&objects[..], &[follower]].concat())), [host]);
    }
}

#[test]
fn the_pods_of_a_pod_group_are_placed_together_or_not_at_all() {
    let group = |size: u32| {
        let group = object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g");
        with(group, "spec minMember", json!(size))
    };
    let member =
        |name| with(pod(name, "3"), "metadata labels scheduling.x-k8s.io/pod-group", json!("g"));
    assert_eq!(nodes(&on_two_nodes(&[group(2), member("p"), member("q")])).len(), 2);
    assert!(nodes(&on_two_nodes(&[group(3), member("p"), member("q"), member("r")])).is_empty());
    let short = on_two_nodes(&[group(3), member("p"), member("q")]);
    assert!(reason(&short).contains("has 2 of its 3 pods"), "{}", reason(&short));
}

/// A running pod of the ReplicaSet `cache`, with a preference about the pods labelled `app: web`.
fn opinionated(name: &str, host: &str, kind: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "host"});
    let rules = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 80, "podAffinityTerm": term}]});
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cache", "uid": "1", "controller": true}]);
    let pod = with(pod(name, "100m"), "metadata labels app", json!("cache"));
    let pod = with(with(pod, "metadata ownerReferences", owner), "spec nodeName", json!(host));
    with(pod, &format!("spec affinity {kind}"), rules)
}

fn points(answer: &Value, scorer: &str) -> Vec<(String, f64)> {
    let candidates = answer["placements"][0]["candidates"].as_array().unwrap().iter();
    let of = |candidate: &Value| {
        let scores = candidate["scores"].as_array().unwrap();
        let score = scores.iter().find(|score| score["scorer"] == scorer).unwrap();
        (candidate["node"].as_str().unwrap().to_owned(), score["points"].as_f64().unwrap())
    };
    candidates.map(of).collect()
}

#[test]
fn running_pods_draw_or_repel_a_new_one_once_for_each_controller() {
    for (kind, expected) in [
        ("podAffinity", [("b".to_owned(), 80.0), ("a".to_owned(), 0.0)]),
        ("podAntiAffinity", [("a".to_owned(), 0.0), ("b".to_owned(), -80.0)]),
    ] {
        let running = ["c1", "c2"].map(|name| opinionated(name, "b", kind));
        let objects = [&[node("a"), node("b"), pod("new", "1")], &running[..]].concat();
        assert_eq!(points(&place_objects(&objects, "kubernetes"), "neighbours"), expected);
    }
}

#[test]
fn of_equal_nodes_a_pod_takes_the_one_that_has_its_image() {
    let warm = with(node("b"), "status images", json!([{"names": ["docker.io/library/app:1"]}]));
    let answer = place_objects(&[node("a"), warm, pod("new", "1")], "kubernetes");
    assert_eq!(points(&answer, "cached"), [("b".to_owned(), 10.0), ("a".to_owned(), 0.0)]);
}
