//! Billet and kube-scheduler find the same nodes feasible. `BILLET_SEEDS=0..300` tries more clusters.
//!
//! A few of those, such as 82, meet a limit that docs/reference/kubernetes.md states: of a pod's shared
//! volumes, only one is counted once towards the attach limit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{Cluster, node, path_of, pod};
use super::generated::{
    HOST, any_node, any_pod, any_resize, any_rollout, priority_classes, select_namespaces_by_label,
};
use super::generated_storage;
use crate::seeds::seeds;
use crate::server::{eventually, stand_in};
use crate::test_dir::{TestDir, each};

const NODES: usize = 24;
const BOUND: usize = 36;
const PENDING: usize = 24;
const NOMINATED: usize = 8;
const NAMESPACES: [&str; 2] = ["default", "billet-other"];

/// By pod, the nodes that passed the scheduler's own filters.
type Offers = BTreeMap<String, BTreeSet<String>>;

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn create_pod(cluster: &Cluster, pod: &Value) {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap();
    cluster.call(&format!("POST /api/v1/namespaces/{namespace}/pods"), pod);
}

fn set_status(cluster: &Cluster, pod: &Value, status: Value) {
    cluster.call(&format!("PATCH {}/status", path_of(pod)), &json!({"status": status}));
}

/// Creates a pod that keeps waiting for `node`, as if its victims never finished.
fn create_nominated(cluster: &Cluster, mut pod: Value, node: &str) {
    pod["spec"]["nodeSelector"] = json!({"victims": "gone"});
    create_pod(cluster, &pod);
    set_status(cluster, &pod, json!({"nominatedNodeName": node}));
}

/// Creates a node of its own for a pod whose anti-affinity selects every pod.
///
/// kube-scheduler skips anti-affinity altogether for a pod that has none and that no bound pod's
/// rule selects, and so overlooks the rules of nominated pods. Billet does not. This keeps it from
/// skipping, and the node has no label that a generated spread would count.
fn create_hermit(cluster: &Cluster) {
    let mut aside = node("aside");
    aside["metadata"]["labels"] = json!({"aside": "yes"});
    cluster.call("POST /api/v1/nodes", &aside);
    let mut hermit = pod("hermit", "0");
    hermit["spec"]["nodeName"] = json!("aside");
    hermit["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!([{"labelSelector": {}, "namespaceSelector": {}, "topologyKey": "aside"}]);
    create_pod(cluster, &hermit);
}

/// Whether a pod has a hard spread whose selector is empty, even with its `matchLabelKeys`.
fn has_hard_spread_with_empty_selector(pod: &Value) -> bool {
    let spread = &pod["spec"]["topologySpreadConstraints"][0];
    let label_key = spread["matchLabelKeys"][0].as_str();
    let is_narrowed = label_key.is_some_and(|key| pod["metadata"]["labels"][key].is_string());
    spread["whenUnsatisfiable"] == "DoNotSchedule"
        && spread["labelSelector"] == json!({})
        && !is_narrowed
}

/// Replaces the cluster's nodes and pods. Returns the Deployment that some of them belong to.
///
/// With `has_related`, the pods have volumes and select namespaces by their labels.
fn populate(cluster: &Cluster, rng: &mut Rng, nominated: usize, has_related: bool) -> Value {
    for namespace in NAMESPACES {
        let everything = format!("DELETE /api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0");
        cluster.call(&everything, &Value::Null);
    }
    cluster.call("DELETE /api/v1/nodes", &Value::Null);
    let nodes: Vec<String> = (0..NODES).map(|n| format!("n{n}")).collect();
    for name in &nodes {
        cluster.call("POST /api/v1/nodes", &any_node(rng, name));
    }
    generated_storage::clear(cluster);
    let [bound_claims, unbound_claims] = if has_related {
        generated_storage::populate(cluster, rng, &nodes)
    } else {
        Default::default()
    };
    let all_claims = [bound_claims.clone(), unbound_claims].concat();
    let relate = |rng: &mut Rng, pod: &mut Value, claims: &[String], most: usize| {
        if has_related {
            select_namespaces_by_label(rng, pod);
            generated_storage::mount_some(rng, pod, claims, most);
        }
    };
    for n in 0..BOUND {
        let node = rng.choice(&nodes).cloned();
        let mut pod = any_pod(rng, &format!("bound-{n}"), node);
        relate(rng, &mut pod, &bound_claims, 1);
        create_pod(cluster, &pod);
        match rng.u32(..12) {
            0 => set_status(cluster, &pod, json!({"phase": "Succeeded"})),
            1..=3 => set_status(cluster, &pod, any_resize(rng, &pod)),
            // With no kubelet to end it, it stays terminating.
            4..=6 => _ = cluster.call(&format!("DELETE {}", path_of(&pod)), &Value::Null),
            _ => {}
        }
    }
    if has_related {
        generated_storage::limit_attachments(cluster, rng, &nodes);
    }
    if nominated > 0 {
        create_hermit(cluster);
    }
    for n in 0..nominated {
        let pod = any_pod(rng, &format!("nominated-{n}"), None);
        create_nominated(cluster, pod, rng.choice(&nodes).unwrap());
    }
    let (deployment, mut pods) = any_rollout(rng, &nodes);
    for n in 0..PENDING {
        let mut pod = any_pod(rng, &format!("pending-{n}"), None);
        relate(rng, &mut pod, &all_claims, 2);
        // A known difference, which docs/reference/kubernetes.md states and a test below shows: for an
        // empty selector kube-scheduler counts the nominated pods, and Billet counts none.
        if nominated > 0 && has_hard_spread_with_empty_selector(&pod) {
            pod["spec"]["topologySpreadConstraints"] = json!([]);
        }
        pods.push(pod);
    }
    for pod in &pods {
        create_pod(cluster, pod);
    }
    deployment
}

/// Runs kube-scheduler until it has tried every pending pod. It binds none.
fn feasible_for_scheduler(cluster: &Cluster) -> Offers {
    // An extender is shown the nodes that passed the scheduler's own filters. This one refuses all.
    let offers = Arc::new(Mutex::new(Offers::new()));
    let noted = offers.clone();
    let recorder = stand_in(move |_, body| {
        let request: Value = serde_json::from_str(body).unwrap();
        let nodes = serde_json::from_value(request["NodeNames"].clone()).unwrap();
        noted.lock().unwrap().insert(name_of(&request["Pod"]).to_owned(), nodes);
        "{}".to_owned()
    });
    let scheduler = cluster.scheduler_calling(&format!(
        "urlPrefix: 'http://{recorder}', filterVerb: filter, nodeCacheCapable: true"
    ));
    eventually("every pod has been tried", || {
        cluster.list("Pod").iter().all(|pod| {
            pod["spec"]["nodeName"].is_string()
                || pod["status"]["conditions"][0]["reason"] == "Unschedulable"
        })
    });
    drop(scheduler);
    offers.lock().unwrap().clone()
}

/// The pod as its author wrote it, before the API server worked out its priority.
fn without_priority(pod: &Value) -> Value {
    let mut pod = pod.clone();
    let spec = pod["spec"].as_object_mut().unwrap();
    spec.remove("priority");
    spec.retain(|key, value| key != "priorityClassName" || value != "usual");
    pod
}

/// Billet's answer for a pod in a cluster of these objects, with its verdict on every node.
fn place_among(objects: &[Value], pod: &Value) -> Value {
    let test_dir = TestDir::new()
        .with("cluster.json", json!(objects).to_string())
        .with("none.yaml", "scorers: []");
    let line = "place cluster.json - --policy none.yaml --explain all --json";
    test_dir.pipe(line, &pod.to_string()).json()
}

#[track_caller]
fn assert_feasible(answer: &Value, expected: &BTreeSet<String>, context: &str) {
    let decision = answer["placements"].get(0);
    let candidates =
        decision.map_or(Vec::new(), |placement| each(&placement["candidates"], "node"));
    let found: BTreeSet<String> = candidates.into_iter().map(str::to_owned).collect();
    let differing: BTreeSet<&String> = found.symmetric_difference(expected).collect();
    // The nominated pods are unplaced too.
    let mut unplaced = answer["unplaced"].as_array().unwrap().iter();
    let refusal = unplaced.find(|entry| !entry["workload"].to_string().contains("/nominated-"));
    let verdicts = decision.or(refusal).and_then(|entry| entry["verdicts"].as_array());
    let verdicts: Vec<&Value> = verdicts
        .into_iter()
        .flatten()
        .filter(|it| differing.iter().any(|node| it["node"] == **node))
        .collect();
    assert!(differing.is_empty(), "{context}\nthey differ on {differing:?}: {}", json!(verdicts));
    assert_eq!(answer["removed"], json!([]), "{context}");
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn on_generated_pods_and_nodes_the_feasible_nodes_are_the_same() {
    let cluster = Cluster::start();
    cluster.create([
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACES[1], "labels": {"team": "other"}}}),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "450m"}}}),
    ]);
    cluster.create(priority_classes());

    let mut sizes = BTreeSet::new();
    for seed in seeds(6) {
        // An extender watches only nodes and bound pods, so it is asked only where those are all.
        let is_live = seed % 3 == 0;
        let nominated = if is_live { 0 } else { NOMINATED };
        let deployment = populate(&cluster, &mut Rng::with_seed(seed), nominated, !is_live);
        let offers = feasible_for_scheduler(&cluster);

        let (mut others, pending): (Vec<Value>, Vec<Value>) =
            cluster.list("Pod").into_iter().partition(|pod| {
                pod["spec"]["nodeName"].is_string()
                    || pod["status"]["nominatedNodeName"].is_string()
            });
        assert_eq!(pending.len(), PENDING + 1, "the nominations have stood");
        others
            .extend(cluster.list("Node").into_iter().chain(priority_classes()).chain([deployment]));
        others
            .extend(generated_storage::list(&cluster).into_iter().chain(cluster.list("Namespace")));
        let server = is_live.then(|| {
            cluster.billet(TestDir::new().with("none.yaml", "scorers: []"), "--policy none.yaml")
        });
        if let Some(server) = &server {
            eventually("Billet has read the cluster", || {
                server.send("GET /readyz", "").status == 200
            });
        }

        for pod in pending {
            let expected = offers.get(name_of(&pod)).cloned().unwrap_or_default();
            sizes.insert(expected.len());
            let context =
                format!("seed {seed}, {}: {} {}", name_of(&pod), pod["metadata"], pod["spec"]);
            assert_feasible(&place_among(&others, &without_priority(&pod)), &expected, &context);
            if let Some(server) = &server {
                let line = format!("place - --explain all --json --server {}", server.url);
                assert_feasible(
                    &TestDir::new().pipe(&line, &pod.to_string()).json(),
                    &expected,
                    &format!("live, {context}"),
                );
            }
        }
    }
    assert!(sizes.len() > NODES / 2 && sizes.contains(&0), "the pods are too alike: {sizes:?}");
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn for_a_spread_with_an_empty_selector_only_kube_scheduler_counts_nominated_pods() {
    let cluster = Cluster::start();
    cluster.create(priority_classes());
    for name in ["bound", "empty", "nominated"] {
        let mut node = node(name);
        node["metadata"]["labels"] = json!({"zone": name});
        cluster.call("POST /api/v1/nodes", &node);
    }
    let mut running = pod("running", "0");
    running["spec"]["nodeName"] = json!("bound");
    create_pod(&cluster, &running);
    create_nominated(&cluster, pod("waiting", "0"), "nominated");
    let mut spreading = pod("spreading", "0");
    spreading["spec"]["topologySpreadConstraints"] = json!([{"maxSkew": 1, "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}]);
    create_pod(&cluster, &spreading);
    create_pod(&cluster, &pod("plain", "0"));

    let offers = feasible_for_scheduler(&cluster);
    assert_eq!(json!(offers["plain"]), json!(["bound", "empty", "nominated"]));
    assert_eq!(json!(offers["spreading"]), json!(["bound", "empty"]));

    let mut others = cluster.list("Pod");
    others.retain(|pod| ["running", "waiting"].contains(&name_of(pod)));
    assert_eq!(others[1]["status"]["nominatedNodeName"], "nominated", "the nomination has stood");
    others.extend(cluster.list("Node").into_iter().chain(priority_classes()));
    let answer = place_among(&others, &spreading);
    assert_feasible(&answer, &offers["plain"], "Billet counts no pod");
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn for_an_unbound_claim_that_is_mounted_twice_only_kube_scheduler_wants_two_volumes() {
    use generated_storage::{claim, create, mount, reached_from, volume};

    let cluster = Cluster::start();
    let class = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    create(&cluster, "StorageClass", "local", class, "");
    create(&cluster, "PersistentVolumeClaim", "data", claim(json!("local"), json!("1Gi")), "");
    for (name, volumes) in [("none", 0), ("one", 1), ("two", 2)] {
        let mut node = node(name);
        node["metadata"]["labels"] = json!({HOST: name});
        cluster.call("POST /api/v1/nodes", &node);
        for number in 0..volumes {
            let volume_name = format!("{name}-{number}");
            let mut free = volume(&volume_name, "local", json!("1Gi"));
            free["spec"]["nodeAffinity"] = reached_from(HOST, &json!(name));
            create(&cluster, "PersistentVolume", &volume_name, free, "Available");
        }
    }
    let (mut once, mut twice) = (pod("once", "0"), pod("twice", "0"));
    mount(&mut once, &["data"]);
    mount(&mut twice, &["data", "data"]);
    create_pod(&cluster, &once);
    create_pod(&cluster, &twice);

    let offers = feasible_for_scheduler(&cluster);
    assert_eq!(json!(offers["once"]), json!(["one", "two"]));
    assert_eq!(json!(offers["twice"]), json!(["two"]));

    let others = [cluster.list("Node"), generated_storage::list(&cluster)].concat();
    let answer = place_among(&others, &twice);
    assert_feasible(&answer, &offers["once"], "Billet wants one volume");
}
