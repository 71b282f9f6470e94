//! Rollouts and preemption, with Kubernetes' own controllers, and with Billet's watch lagging behind.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Peer;
use super::cluster::{Cluster, node, path_of, pod};
use crate::server::{Server, eventually};
use crate::test_dir::TestDir;

/// Billet as shipped, with `ignorable`, behind a slow link. The last node is vetoed.
fn behind_billet(nodes: &[&str]) -> (Cluster, Server, [Peer; 2]) {
    let cluster = Cluster::start();
    cluster.create(nodes.iter().map(|name| {
        let mut node = node(name);
        node["metadata"]["labels"] = json!({"zone": name});
        node
    }));
    cluster.delay_watches(Duration::from_millis(300));
    let server = cluster.billet(TestDir::new(), "");
    eventually("Billet has read the cluster", || server.send("GET /readyz", "").status == 200);
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 80}}]");
    for name in nodes {
        let temp = if Some(name) == nodes.last() { 90 } else { 40 };
        server.ok(
            "POST /v1/metrics",
            format!("samples: [{{node: {name}, metrics: {{temp: {temp}}}}}]"),
        );
    }
    let scheduler = cluster.scheduler_calling(&format!(
        "urlPrefix: '{}/v1/kubernetes', filterVerb: choose, preemptVerb: preempt, nodeCacheCapable: true, ignorable: true",
        server.url
    ));
    let controllers = cluster.controller_manager();
    (cluster, server, [scheduler, controllers])
}

pub fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

/// Plays the kubelets once: starts the pods that are bound, and with `stops` ends those that are
/// terminating. Returns the pods as it found them.
fn run_kubelets(cluster: &Cluster, stops: bool) -> Vec<Value> {
    let pods = cluster.list("Pod");
    for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
        if is_terminating(pod) && stops {
            cluster.attempt(&format!("DELETE {}?gracePeriodSeconds=0", path_of(pod)), &Value::Null);
        } else if pod["status"]["phase"] == "Pending" {
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
            cluster.attempt(&format!("PATCH {}/status", path_of(pod)), &status);
        }
    }
    pods
}

/// How many pods with the image run on each node.
fn running(pods: &[Value], image: &str) -> Value {
    let mut counts = BTreeMap::<&str, u32>::new();
    for pod in pods.iter().filter(|pod| pod["spec"]["containers"][0]["image"] == image) {
        if pod["status"]["phase"] == "Running" && !is_terminating(pod) {
            *counts.entry(pod["spec"]["nodeName"].as_str().unwrap()).or_default() += 1;
        }
    }
    json!(counts)
}

pub fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod("", cpu)["spec"]});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

fn roll_out(cluster: &Cluster, image: &str) {
    cluster.kubectl(&format!("set image deployment/web c={image}"), "").exits(0);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl"]
fn a_rolling_update_of_a_full_cluster_finishes_though_the_watch_lags() {
    let (cluster, _server, _peers) = behind_billet(&["a", "b", "hot"]);
    let mut web = deployment("web", 4, "4");
    web["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    cluster.create([web]);
    for image in ["app:1", "app:2"] {
        roll_out(&cluster, image);
        eventually(&format!("{image} runs"), || {
            running(&run_kubelets(&cluster, true), image) == json!({"a": 2, "b": 2})
        });
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl"]
fn a_rolling_update_with_a_spread_does_not_wait_for_terminating_pods() {
    let (cluster, server, _peers) = behind_billet(&["a", "b", "hot"]);
    let mut web = deployment("web", 4, "100m");
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}}});
    web["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([spread]);
    cluster.kubectl("label node hot zone=b --overwrite", "").exits(0);
    cluster.create([web]);
    for image in ["app:1", "app:2"] {
        roll_out(&cluster, image);
        eventually(&format!("{image} runs"), || {
            let counts = running(&run_kubelets(&cluster, false), image);
            counts["a"].as_u64().unwrap_or(0) + counts["b"].as_u64().unwrap_or(0) == 4
        });
    }
    eventually("the old pods are mirrored as terminating", || {
        let workloads = server.get("/v1/workloads")["workloads"].take();
        workloads.as_array().unwrap().iter().filter(|pod| pod["terminating"] == true).count() == 4
    });
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl"]
fn an_urgent_pod_costs_no_victim_on_a_vetoed_node() {
    let (cluster, _server, _peers) = behind_billet(&["cool", "hot"]);
    let class = |name: &str, value: i32| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
    cluster.create([class("usual", 10), class("urgent", 1000)]);
    // Left to itself, the scheduler would take the victim with the lower priority.
    let [mut on_cool, mut on_hot] = [pod("on-cool", "8"), pod("on-hot", "8")];
    on_cool["spec"]["nodeName"] = json!("cool");
    on_cool["spec"]["priorityClassName"] = json!("usual");
    on_hot["spec"]["nodeName"] = json!("hot");
    let mut urgent = deployment("urgent", 1, "8");
    urgent["spec"]["template"]["spec"]["priorityClassName"] = json!("urgent");
    urgent["spec"]["template"]["spec"]["containers"][0]["image"] = json!("urgent:1");
    cluster.create([on_cool, on_hot, urgent]);

    eventually("the urgent pod runs", || {
        running(&run_kubelets(&cluster, true), "urgent:1") == json!({"cool": 1})
    });
    assert_eq!(running(&cluster.list("Pod"), "app:1"), json!({"hot": 1}));

    let mut misspelt = pod("misspelt", "0");
    misspelt["metadata"]["annotations"] = json!({"billet/policy": "haet"});
    cluster.create([misspelt]);
    cluster.await_event("misspelt", "no policy or preset named \"haet\"");
    assert_eq!(cluster.kubectl("get pod misspelt -o jsonpath={.spec.nodeName}", "").stdout, "");
}
