//! Billet and kube-scheduler find the same nodes feasible.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{Cluster, node, pod};
use crate::desk::{Desk, each};
use crate::server::{eventually, stand_in};

const NODES: usize = 120;
const BOUND: usize = 150;
const PENDING: usize = 300;
const HOST: &str = "kubernetes.io/hostname";

fn one(rng: &mut Rng, options: Value) -> Value {
    rng.choice(options.as_array().unwrap()).unwrap().clone()
}

/// Sets the field at a JSON pointer, one time in `odds`.
fn maybe(rng: &mut Rng, odds: u32, object: &mut Value, path: &str, options: Value) {
    let value = one(rng, options);
    if rng.u32(..odds) == 0 {
        *path.split('|').fold(object, |it, key| &mut it[key]) = value;
    }
}

fn any_node(rng: &mut Rng, name: &str) -> Value {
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

fn any_pod(rng: &mut Rng, name: &str, node: Option<String>) -> Value {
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

fn names(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(|it| it.as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn on_generated_pods_and_nodes_the_feasible_nodes_are_the_same() {
    let seed = std::env::var("BILLET_SEED").map_or(1, |it| it.parse().unwrap());
    let (cluster, rng) = (Cluster::start(), &mut Rng::with_seed(seed));
    cluster.create([
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "billet-other"}}),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "450m"}}}),
    ]);
    let nodes: Vec<String> = (0..NODES).map(|n| format!("n{n}")).collect();
    cluster.create(nodes.iter().map(|name| any_node(rng, name)));
    cluster.create((0..BOUND).map(|n| {
        let node = rng.choice(&nodes).cloned();
        any_pod(rng, &format!("bound-{n}"), node)
    }));
    cluster.kubectl(
        "patch pod bound-0 --subresource status -p {\"status\":{\"phase\":\"Succeeded\"}}",
        "",
    );
    cluster.create((0..PENDING).map(|n| any_pod(rng, &format!("pending-{n}"), None)));

    // An extender is shown the nodes that passed the scheduler's own filters. This one refuses them all.
    let offers = Arc::new(Mutex::new(BTreeMap::new()));
    let noted = offers.clone();
    let recorder = stand_in(move |_, body| {
        let request: Value = serde_json::from_str(body).unwrap();
        noted
            .lock()
            .unwrap()
            .insert(request["Pod"]["metadata"]["name"].to_string(), names(&request["NodeNames"]));
        "{}".to_owned()
    });
    let _scheduler = cluster.scheduler_calling(&format!(
        "urlPrefix: 'http://{recorder}', filterVerb: filter, nodeCacheCapable: true"
    ));
    let server = cluster.billet(Desk::new(), "--policy binpack");
    let pending = || {
        cluster.kubectl("get pods -A --field-selector spec.nodeName= -o json", "").json()["items"]
            .take()
    };
    eventually("every pod has been tried", || {
        pending()
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["status"]["conditions"][0]["reason"] == "Unschedulable")
    });
    eventually("Billet has read the cluster", || server.send("GET /readyz", "").status == 200);
    server.desk.write(
        "cluster.json",
        cluster.kubectl("get nodes -o json", "").stdout
            + &cluster.kubectl("get pods -A --field-selector spec.nodeName!= -o json", "").stdout,
    );

    let (offers, mut sizes) = (offers.lock().unwrap().clone(), BTreeSet::new());
    for (place, pod) in pending().as_array().unwrap().iter().enumerate() {
        let expected =
            offers.get(&pod["metadata"]["name"].to_string()).cloned().unwrap_or_default();
        sizes.insert(expected.len());
        // Asking again under one name withdraws the last answer, so no pod counts against the next.
        let mut probe = pod.clone();
        probe["metadata"]["name"] = json!("probe");
        let ask = |nodes: &[String]| {
            server.ok(
                "POST /v1/kubernetes/filter",
                json!({"Pod": probe, "NodeNames": nodes}).to_string(),
            )
        };
        let reply = ask(&nodes);
        ask(&[]);
        let found = names(&reply["NodeNames"]);
        let differing: Vec<_> = found
            .symmetric_difference(&expected)
            .map(|it| (it, &reply["FailedNodes"][it], &reply["FailedAndUnresolvableNodes"][it]))
            .collect();
        assert!(
            differing.is_empty() && reply["Error"] == "",
            "{}\n{} {}\n{differing:?}",
            reply["Error"],
            pod["metadata"],
            pod["spec"]
        );

        if place % 30 == 0 {
            let run = server.desk.pipe(
                "place cluster.json - --policy binpack --explain all --json",
                &pod.to_string(),
            );
            let candidates =
                run.json()["placements"].get(0).map_or(json!([]), |it| it["candidates"].clone());
            assert_eq!(
                BTreeSet::from_iter(each(&candidates, "node").into_iter().map(str::to_owned)),
                expected,
                "{pod}"
            );
        }
    }
    assert!(sizes.len() > 40 && sizes.contains(&0), "the pods are too alike: {sizes:?}");
}
