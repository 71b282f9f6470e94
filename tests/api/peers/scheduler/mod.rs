//! Billet as a cluster's scheduler, with the rights that its Helm chart gives it.

mod failures;
mod gangs;
mod install;
mod moves;
mod placing;
mod teams;
mod volumes;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cluster::{Cluster, node, path_of, pod};
use super::command;
use super::controllers::{deployment, is_terminating};
use crate::server::{Server, eventually};
use crate::test_dir::{Run, TestDir, checkout};

const NAMESPACE: &str = "billet-system";
const HOST: &str = "kubernetes.io/hostname";

/// A pod of Billet's.
fn own(name: &str, cpu: &str) -> Value {
    with(pod(name, cpu), "spec schedulerName", json!("billet"))
}

/// `object`, with the field at a path of names set.
fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split(' ').fold(&mut object, |inner, key| &mut inner[key]) = value;
    object
}

fn annotated(pod: Value, key: &str, value: &str) -> Value {
    with(pod, &format!("metadata annotations billet/{key}"), json!(value))
}

fn urgent(pod: Value) -> Value {
    with(pod, "spec priorityClassName", json!("urgent"))
}

fn in_gang(pod: Value, gang: &str, size: usize) -> Value {
    annotated(annotated(pod, "gang", gang), "gang-size", &size.to_string())
}

fn object(api: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}})
}

fn budget(app: &str, min_available: u32) -> Value {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}});
    with(object("policy/v1", "PodDisruptionBudget", app), "spec", spec)
}

fn own_deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    with(deployment(name, replicas, cpu), "spec template spec schedulerName", json!("billet"))
}

fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

fn millicores(pod: &Value) -> u32 {
    let cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap_or("0");
    match cpu.strip_suffix('m') {
        Some(thousandths) => thousandths.parse().unwrap(),
        None => 1000 * cpu.parse::<u32>().unwrap(),
    }
}

impl Cluster {
    /// With the chart installed, and nodes of 8 CPUs. A node's zone is its first letter.
    fn with_chart(nodes: &[&str], values: Value) -> Self {
        let cluster = Self::start();
        let restricted = json!({"pod-security.kubernetes.io/warn": "restricted"});
        cluster.create([with(object("v1", "Namespace", NAMESPACE), "metadata labels", restricted)]);
        cluster.helm("install", values).exits(0);
        let token = cluster.kubectl(&format!("create token billet -n {NAMESPACE}"), "").exits(0);
        cluster.write_kubeconfig("billet.conf", token.stdout.trim());
        cluster.create([with(
            object("scheduling.k8s.io/v1", "PriorityClass", "urgent"),
            "value",
            json!(1000),
        )]);
        for name in nodes {
            cluster.add_node(name);
        }
        cluster
    }

    fn helm(&self, verb: &str, values: Value) -> Run {
        let values = with(values, "image repository", json!("registry.invalid/billet"));
        self.test_dir.write("values.json", values.to_string());
        let line =
            format!("helm {verb} billet --kubeconfig admin.conf -n {NAMESPACE} -f values.json");
        Run::of(command(&self.test_dir, &line).arg(checkout().join("deploy/helm/billet")), "")
    }

    fn add_node(&self, name: &str) {
        let labels = json!({HOST: name, "zone": name[..1]});
        self.call("POST /api/v1/nodes", &with(node(name), "metadata labels", labels));
    }

    fn start_scheduler(&self, test_dir: TestDir, flags: &str) -> Server {
        let own = format!("--scheduler-name billet --scheduler-namespace {NAMESPACE} {flags}");
        let server = self.billet(test_dir, &own);
        eventually("Billet has read the cluster", || server.send("GET /readyz", "").status == 200);
        server
    }

    fn leader(&self) -> Server {
        self.start_scheduler(TestDir::new(), "")
    }

    /// Those outside the chart's namespace. It fails if any node is overbooked.
    fn pods(&self) -> Vec<Value> {
        let mut pods = self.list("Pod");
        pods.retain(|pod| pod["metadata"]["namespace"] != NAMESPACE);
        let mut used = BTreeMap::<&str, u32>::new();
        for pod in &pods {
            if let Some(node) = pod["spec"]["nodeName"].as_str()
                && !["Succeeded", "Failed"].contains(&pod["status"]["phase"].as_str().unwrap())
            {
                *used.entry(node).or_default() += millicores(pod);
            }
        }
        assert!(used.values().all(|&cpu| cpu <= 8000), "a node is overbooked: {used:?}");
        pods
    }

    /// The nodes of the pods whose names begin so, and that are bound and not terminating.
    fn nodes_of(&self, prefix: &str) -> Vec<String> {
        let pods = self.pods().into_iter();
        let pods = pods.filter(|pod| name_of(pod).starts_with(prefix) && !is_terminating(pod));
        let mut nodes: Vec<String> =
            pods.filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned())).collect();
        nodes.sort();
        nodes
    }

    #[track_caller]
    fn await_bound(&self, prefix: &str, count: usize) -> Vec<String> {
        eventually(&format!("{count} of {prefix} are bound"), || {
            self.nodes_of(prefix).len() == count
        });
        self.nodes_of(prefix)
    }

    fn terminating(&self) -> Vec<String> {
        let pods = self.pods();
        pods.iter().filter(|pod| is_terminating(pod)).map(|pod| name_of(pod).to_owned()).collect()
    }

    fn pod_named(&self, name: &str) -> Value {
        self.pods().into_iter().find(|pod| name_of(pod) == name).unwrap_or_default()
    }

    /// Waits for the pod's `PodScheduled` condition to have the reason, and the text in its message.
    #[track_caller]
    fn await_verdict(&self, name: &str, reason: &str, text: &str) {
        eventually(&format!("{name} is {reason}, with {text:?}"), || {
            let condition = &self.pod_named(name)["status"]["conditions"][0];
            condition["reason"] == reason && condition["message"].to_string().contains(text)
        });
    }

    fn set_phase(&self, pod: &Value, phase: &str) {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"status": {"phase": phase, "conditions": [ready]}});
        self.attempt(&format!("PATCH {}/status", path_of(pod)), &status);
    }

    /// Plays the kubelets once: starts the pods that are bound, and ends those that are terminating.
    fn run_kubelets(&self) {
        for pod in self.pods().iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            if is_terminating(pod) {
                self.attempt(
                    &format!("DELETE {}?gracePeriodSeconds=0", path_of(pod)),
                    &Value::Null,
                );
            } else if pod["status"]["phase"] == "Pending" {
                self.set_phase(pod, "Running");
            }
        }
    }
}
