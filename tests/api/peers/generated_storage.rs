//! Classes, volumes and claims at random. No controller runs, so they stay as they are made.

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::generated::{HOST, maybe, one};

const DRIVER: &str = "csi.example.com";
const TRACKED_DRIVER: &str = "tracked.example.com";
const ZONE: &str = "topology.kubernetes.io/zone";
const NAMESPACED: [&str; 2] = ["persistentvolumeclaims", "csistoragecapacities"];

/// Each kind with its API version and its plural.
pub const KINDS: [(&str, &str, &str); 6] = [
    ("PersistentVolumeClaim", "v1", "persistentvolumeclaims"),
    ("PersistentVolume", "v1", "persistentvolumes"),
    ("StorageClass", "storage.k8s.io/v1", "storageclasses"),
    ("CSINode", "storage.k8s.io/v1", "csinodes"),
    ("CSIDriver", "storage.k8s.io/v1", "csidrivers"),
    ("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities"),
];

fn collection(api: &str, plural: &str) -> String {
    let root = if api == "v1" { "api" } else { "apis" };
    let namespace = if NAMESPACED.contains(&plural) { "/namespaces/default" } else { "" };
    format!("/{root}/{api}{namespace}/{plural}")
}

/// Creates the object, and gives it a phase unless that is empty.
pub fn create(cluster: &Cluster, kind: &str, name: &str, mut object: Value, phase: &str) {
    let (_, api, plural) = KINDS.into_iter().find(|(known, _, _)| *known == kind).unwrap();
    object["metadata"]["name"] = json!(name);
    let path = collection(api, plural);
    cluster.call(&format!("POST {path}"), &object);
    if !phase.is_empty() {
        cluster.call(&format!("PATCH {path}/{name}/status"), &json!({"status": {"phase": phase}}));
    }
}

pub fn clear(cluster: &Cluster) {
    for (_, api, plural) in KINDS {
        cluster.call(&format!("DELETE {}", collection(api, plural)), &Value::Null);
    }
}

pub fn list(cluster: &Cluster) -> Vec<Value> {
    let of_kind = |(kind, api, plural)| cluster.list_at(&collection(api, plural), api, kind);
    KINDS.into_iter().flat_map(of_kind).collect()
}

pub fn reached_from(key: &str, value: &Value) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    json!({"required": {"nodeSelectorTerms": [term]}})
}

pub fn volume(name: &str, class: &str, size: Value) -> Value {
    json!({"spec": {"storageClassName": class, "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"], "csi": {"driver": DRIVER, "volumeHandle": name}}})
}

pub fn claim(class: Value, size: Value) -> Value {
    json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}}}})
}

fn create_classes(cluster: &Cluster, rng: &mut Rng) {
    for (name, provisioner) in [
        ("local", "kubernetes.io/no-provisioner"),
        ("shared", "kubernetes.io/no-provisioner"),
        ("zonal", DRIVER),
        ("tracked", TRACKED_DRIVER),
    ] {
        let mut class =
            json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        if name == "zonal" {
            let zones = json!({"key": "zone", "values": one(rng, json!([["a"], ["b", "c"]]))});
            class["allowedTopologies"] = json!([{"matchLabelExpressions": [zones]}]);
        }
        create(cluster, "StorageClass", name, class, "");
    }
    create(cluster, "StorageClass", "immediate", json!({"provisioner": DRIVER}), "");
    create(cluster, "CSIDriver", TRACKED_DRIVER, json!({"spec": {"storageCapacity": true}}), "");
    for zone in ["a", "b", "c"] {
        let mut pool = json!({"storageClassName": "tracked", "nodeTopology": {"matchLabels": {"zone": zone}},
            "capacity": one(rng, json!(["2Gi", "8Gi", "50Gi"]))});
        maybe(rng, 3, &mut pool, "maximumVolumeSize", json!(["1Gi", "5Gi"]));
        create(cluster, "CSIStorageCapacity", zone, pool, "");
    }
}

/// Returns the names of the claims that are bound, and of those that are not.
pub fn populate(cluster: &Cluster, rng: &mut Rng, nodes: &[String]) -> [Vec<String>; 2] {
    create_classes(cluster, rng);
    for node in nodes {
        let labels =
            json!({"metadata": {"labels": {ZONE: one(rng, json!(["east", "west", null]))}}});
        cluster.call(&format!("PATCH /api/v1/nodes/{node}"), &labels);
    }
    let sizes = json!(["1Gi", "5Gi", "10Gi"]);
    for number in 0..24 {
        let name = format!("free-{number}");
        let class = if number < 21 { "local" } else { "shared" };
        let mut free = volume(&name, class, one(rng, sizes.clone()));
        free["spec"]["nodeAffinity"] = match class {
            "local" => reached_from(HOST, &json!(rng.choice(nodes))),
            _ => reached_from("zone", &one(rng, json!(["a", "b", "c"]))),
        };
        maybe(rng, 3, &mut free, "metadata|labels|tier", json!(["fast"]));
        maybe(rng, 30, &mut free, "spec|volumeMode", json!(["Block"]));
        create(cluster, "PersistentVolume", &name, free, "Available");
    }

    let bound: Vec<String> = (0..10).map(|number| format!("bound-{number}")).collect();
    for name in &bound {
        let mut taken = volume(name, "zonal", json!("1Gi"));
        taken["spec"]["claimRef"] = json!({"namespace": "default", "name": name});
        let affinities =
            json!([reached_from("zone", &json!("a")), reached_from("disk", &json!("ssd"))]);
        maybe(rng, 2, &mut taken, "spec|nodeAffinity", affinities);
        maybe(
            rng,
            3,
            &mut taken,
            &format!("metadata|labels|{ZONE}"),
            json!(["east", "east__west"]),
        );
        create(cluster, "PersistentVolume", name, taken, "Bound");
        let mut owner = claim(json!("zonal"), json!("1Gi"));
        owner["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        owner["spec"]["volumeName"] = json!(name);
        maybe(rng, 4, &mut owner, "spec|accessModes", json!([["ReadWriteOncePod"]]));
        create(cluster, "PersistentVolumeClaim", name, owner, "Bound");
    }
    let unbound: Vec<String> = (0..14).map(|number| format!("unbound-{number}")).collect();
    for name in &unbound {
        let classes = json!([
            "local",
            "local",
            "local",
            "shared",
            "zonal",
            "zonal",
            "tracked",
            "tracked",
            "immediate"
        ]);
        let mut waiting = claim(one(rng, classes), one(rng, json!(["1Gi", "3Gi", "10Gi"])));
        maybe(rng, 6, &mut waiting, "spec|selector", json!([{"matchLabels": {"tier": "fast"}}]));
        create(cluster, "PersistentVolumeClaim", name, waiting, "");
    }
    [bound, unbound]
}

/// Gives some nodes an attach limit that their pods have reached, or nearly.
///
/// None is over it. A known difference: there kube-scheduler still lets a pod mount a volume that is
/// attached already, and Billet does not.
pub fn limit_attachments(cluster: &Cluster, rng: &mut Rng, nodes: &[String]) {
    let pods = cluster.list("Pod");
    for node in nodes {
        let here = pods.iter().filter(|pod| pod["spec"]["nodeName"] == **node);
        let attached = here.filter(|pod| pod["spec"]["volumes"].is_array()).count();
        let count = attached + rng.usize(..3);
        if rng.bool() {
            let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": count}});
            create(cluster, "CSINode", node, json!({"spec": {"drivers": [driver]}}), "");
        }
    }
}

/// Has a pod of the default namespace mount up to `most` of the claims.
pub fn mount_some(rng: &mut Rng, pod: &mut Value, claims: &[String], most: usize) {
    if pod["metadata"]["namespace"] != "default" || claims.is_empty() {
        return;
    }
    let count = rng.usize(..=most);
    let mut chosen: Vec<&str> = (0..count).map(|_| rng.choice(claims).unwrap().as_str()).collect();
    // A known difference, which docs/reference/kubernetes.md states: for an unbound claim, kube-scheduler
    // wants a volume for each mount.
    chosen.dedup_by(|next, first| next == first && first.starts_with("unbound-"));
    mount(pod, &chosen);
}

pub fn mount(pod: &mut Value, claims: &[&str]) {
    let volume = |(number, claim)| json!({"name": format!("v{number}"), "persistentVolumeClaim": {"claimName": claim}});
    pod["spec"]["volumes"] = claims.iter().enumerate().map(volume).collect();
}
