//! Nodes and pods at random, in all the states that bear on where another pod fits.

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{node, pod};

pub const HOST: &str = "kubernetes.io/hostname";

pub fn one(rng: &mut Rng, options: Value) -> Value {
    rng.choice(options.as_array().unwrap()).unwrap().clone()
}

/// Sets the field at a JSON pointer, one time in `odds`.
pub fn maybe(rng: &mut Rng, odds: u32, object: &mut Value, path: &str, options: Value) {
    let value = one(rng, options);
    if rng.u32(..odds) == 0 {
        *path.split('|').fold(object, |it, key| &mut it[key]) = value;
    }
}

pub fn any_node(rng: &mut Rng, name: &str) -> Value {
    let mut it = node(name);
    it["metadata"]["labels"] = json!({HOST: name, "disk": one(rng, json!(["ssd", "hdd"]))});
    it["status"]["allocatable"] = json!({"cpu": one(rng, json!(["1900m", "4", "7910m"])), "memory": one(rng, json!(["4Gi", "8G", "30Gi"])), "pods": one(rng, json!(["2", "110", "110"]))});
    it["metadata"]["labels"]["zone"] = one(rng, json!(["a", "a", "b", "c", "d"]));
    if rng.u32(..12) == 0 {
        it["metadata"]["labels"].as_object_mut().unwrap().remove("zone");
    }
    let taint = |key, effect| json!([{"key": key, "value": "yes", "effect": effect}]);
    for (odds, path, options) in [
        (2, "metadata|labels|generation", json!(["3", "04", "5", "4.5", "new"])),
        (2, "metadata|labels|node.example.com/kind", json!(["8", "08"])),
        (
            5,
            "spec|taints",
            json!([
                taint("gpu", "NoSchedule"),
                taint("old", "NoExecute"),
                taint("spot", "PreferNoSchedule")
            ]),
        ),
        (12, "spec|unschedulable", json!([true])),
        (3, "status|allocatable|nvidia.com/gpu", json!(["1", "4"])),
        (3, "status|allocatable|example.com/dongle", json!(["0", "2"])),
    ] {
        maybe(rng, odds, &mut it, path, options);
    }
    // No node controller runs to add this taint, and a spread that honours taints reads it.
    if it["spec"]["unschedulable"] == true {
        let mut taints = it["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}));
        it["spec"]["taints"] = json!(taints);
    }
    it["status"]["capacity"] = it["status"]["allocatable"].clone();
    it
}

fn container(rng: &mut Rng, name: &str) -> Value {
    let mut it = json!({"name": name, "image": "app:1"});
    for (odds, path, options) in [
        (2, "resources|requests|cpu", json!(["100m", "0.5", "1", "1900m"])),
        (3, "resources|limits|cpu", json!(["2", "3"])),
        (3, "resources|limits|memory", json!(["1Gi", "2.1Gi", "4e9", "5G"])),
        (12, "resources|limits|nvidia.com/gpu", json!(["1", "2"])),
        (20, "resources|limits|example.com/dongle", json!(["1"])),
    ] {
        maybe(rng, odds, &mut it, path, options);
    }
    it
}

fn selector(rng: &mut Rng) -> Value {
    let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
    one(
        rng,
        json!([{"matchLabels": {"app": "web"}}, {"matchLabels": {"app": "rare"}}, expression("In", &["db", "rare"]), expression("NotIn", &["web", "db"]), expression("Exists", &[]), {}]),
    )
}

pub fn any_pod(rng: &mut Rng, name: &str, node: Option<String>) -> Value {
    let mut it = pod(name, "0");
    it["metadata"]["namespace"] = one(rng, json!(["default", "default", "billet-other"]));
    it["metadata"]["labels"] = one(
        rng,
        json!([{"app": "web", "track": "new"}, {"app": "web", "track": "old"}, {"app": "db"}, {}]),
    );
    it["spec"]["containers"] =
        (0..rng.usize(1..3)).map(|n| container(rng, &format!("c{n}"))).collect();
    maybe(
        rng,
        8,
        &mut it["spec"]["containers"][0],
        "ports",
        json!([[{"containerPort": 80, "hostPort": 80}], [{"containerPort": 80, "hostPort": 80, "hostIP": "10.0.0.1"}], [{"containerPort": 80, "hostPort": 80, "hostIP": "10.0.0.2"}], [{"containerPort": 80, "hostPort": 80, "protocol": "UDP"}]]),
    );
    let init = |n| {
        let mut it = container(rng, &format!("i{n}"));
        maybe(rng, 2, &mut it, "restartPolicy", json!(["Always"]));
        it
    };
    let inits: Vec<Value> = (0..2).map(init).collect();
    maybe(rng, 3, &mut it, "spec|initContainers", json!([inits]));
    maybe(rng, 6, &mut it, "spec|runtimeClassName", json!(["heavy"]));
    maybe(rng, 25, &mut it, "metadata|labels|app", json!(["rare"]));
    maybe(rng, 2, &mut it, "spec|priorityClassName", json!(["low", "high"]));

    let mut apart = json!({"labelSelector": selector(rng), "topologyKey": HOST});
    maybe(rng, 3, &mut apart, "namespaces", json!([["billet-other"], ["default", "billet-other"]]));
    maybe(
        rng,
        4,
        &mut apart,
        "namespaceSelector",
        json!([{}, {"matchLabels": {"kubernetes.io/metadata.name": "default"}}]),
    );
    maybe(rng, 4, &mut apart, "matchLabelKeys", json!([["track"]]));
    let by_zone = json!({"labelSelector": {"matchLabels": {"app": "rare"}}, "topologyKey": "zone"});
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    maybe(
        rng,
        5,
        &mut it,
        &format!("spec|affinity|podAntiAffinity|{required}"),
        json!([[apart], [apart], [apart], [by_zone]]),
    );
    if let Some(node) = node {
        it["spec"]["nodeName"] = json!(node);
        return it;
    }

    let mut beside = || {
        let mut term =
            json!({"labelSelector": selector(rng), "topologyKey": one(rng, json!([HOST, "zone"]))});
        maybe(rng, 3, &mut term, "namespaceSelector", json!([{}]));
        maybe(rng, 4, &mut term, "namespaces", json!([["billet-other"]]));
        term
    };
    let terms = json!([[beside()], [beside()], [beside(), beside()]]);
    maybe(rng, 4, &mut it, &format!("spec|affinity|podAffinity|{required}"), terms);

    let mut spread = json!({"maxSkew": rng.u32(1..6), "topologyKey": one(rng, json!(["zone", HOST])), "whenUnsatisfiable": one(rng, json!(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"])), "labelSelector": selector(rng)});
    maybe(rng, 3, &mut spread, "nodeTaintsPolicy", json!(["Honor"]));
    maybe(rng, 3, &mut spread, "nodeAffinityPolicy", json!(["Ignore"]));
    maybe(rng, 4, &mut spread, "matchLabelKeys", json!([["track"]]));
    if spread["whenUnsatisfiable"] == "DoNotSchedule" {
        maybe(rng, 5, &mut spread, "minDomains", json!([2, 5]));
    }
    let term = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let terms = json!([term("zone", "In", &["a", "b"]), term("zone", "NotIn", &["a"]), term("generation", "Gt", &["3"]), term("generation", "Lt", &["5"]), term("generation", "DoesNotExist", &[]), {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]}, {}]);
    let terms: Vec<Value> = (0..rng.usize(1..3)).map(|_| one(rng, terms.clone())).collect();
    for (odds, path, options) in [
        (5, "spec|nodeSelector", json!([{"disk": "ssd"}, {"node.example.com/kind": "8"}])),
        (3, &format!("spec|affinity|nodeAffinity|{required}|nodeSelectorTerms"), json!([terms])),
        (3, "spec|topologySpreadConstraints", json!([[spread]])),
        (
            2,
            "spec|tolerations",
            json!([[{"operator": "Exists"}], [{"key": "gpu", "value": "yes"}], [{"key": "old", "operator": "Exists", "effect": "NoSchedule"}], [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]]),
        ),
    ] {
        maybe(rng, odds, &mut it, path, options);
    }
    it
}

/// Has some of the pod's affinity terms select namespaces by a label that only one has.
pub fn select_namespaces_by_label(rng: &mut Rng, pod: &mut Value) {
    let is_bound = pod["spec"]["nodeName"].is_string();
    for kind in ["podAffinity", "podAntiAffinity"] {
        let path =
            format!("/spec/affinity/{kind}/requiredDuringSchedulingIgnoredDuringExecution/0");
        if let Some(term) = pod.pointer_mut(&path) {
            let lacks = json!({"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]});
            let has = json!({"matchLabels": {"team": "other"}});
            // A known difference: kube-scheduler tests a pending pod's rule against a nominated pod
            // as if that one's namespace had no labels.
            let selectors = if is_bound { json!([has, lacks]) } else { json!([has]) };
            maybe(rng, 3, term, "namespaceSelector", selectors);
        }
    }
}

/// None preempts, so that the scheduler evicts nobody and leaves nominations as they are.
pub fn priority_classes() -> [Value; 3] {
    [("low", 10), ("usual", 100), ("high", 1000)].map(|(name, value)| {
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name},
            "value": value, "globalDefault": name == "usual", "preemptionPolicy": "Never"})
    })
}

/// The status of a running pod whose containers have another size than its spec asks for.
pub fn any_resize(rng: &mut Rng, pod: &Value) -> Value {
    let mut status_of = |container: &Value| {
        let size =
            |rng: &mut Rng| json!({"cpu": one(rng, json!(["100m", "1", "3"])), "memory": "1Gi"});
        let mut status = json!({"name": container["name"], "image": "app:1", "imageID": "", "ready": true,
            "restartCount": 0, "allocatedResources": size(rng)});
        let running_with = json!([{"requests": size(rng)}]);
        if rng.u32(..6) > 0 {
            status["resources"] = one(rng, running_with);
        }
        status
    };
    let mut statuses = |list: &str| -> Value {
        pod["spec"][list].as_array().into_iter().flatten().map(&mut status_of).collect()
    };
    let mut status = json!({"phase": "Running", "containerStatuses": statuses("containers"),
        "initContainerStatuses": statuses("initContainers")});
    let pending =
        |reason| json!([{"type": "PodResizePending", "status": "True", "reason": reason}]);
    status["conditions"] =
        one(rng, json!([[], pending("Deferred"), pending("Infeasible"), pending("Infeasible")]));
    status
}

/// A Deployment halfway through a rollout, and its pods. The last is its surge, and is pending.
pub fn any_rollout(rng: &mut Rng, nodes: &[String]) -> (Value, Vec<Value>) {
    let labels = json!({"app": "rolling"});
    let mut spec = pod("", "500m")["spec"].take();
    spec["tolerations"] = json!([{"key": "old", "operator": "Exists"}]);
    let mut apart = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": one(rng, json!([HOST, "zone"]))});
    maybe(rng, 2, &mut apart, "matchLabelKeys", json!([["pod-template-hash"]]));
    if rng.bool() {
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    } else {
        apart["maxSkew"] = json!(1);
        apart["whenUnsatisfiable"] = json!("DoNotSchedule");
        spec["topologySpreadConstraints"] = json!([apart]);
    }

    let revisions = [vec!["old"; rng.usize(1..4)], vec!["new"; rng.usize(2..5)]].concat();
    let mut pods = Vec::new();
    for (number, revision) in revisions.iter().enumerate() {
        let mut pod = pod(&format!("rolling-{revision}-{number}"), "0");
        pod["metadata"]["labels"] = json!({"app": "rolling", "pod-template-hash": revision});
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet",
            "name": format!("rolling-{revision}"), "uid": revision, "controller": true}]);
        pod["spec"] = spec.clone();
        if *revision == "old" {
            pod["spec"]["containers"][0]["image"] = json!("app:0");
        }
        if number + 1 < revisions.len() {
            pod["spec"]["nodeName"] = json!(rng.choice(nodes));
        }
        pods.push(pod);
    }
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "rolling"},
        "spec": {"replicas": pods.len() - 1, "template": {"metadata": {"labels": labels}, "spec": spec}}});
    (deployment, pods)
}
