//! A small fleet of racks, kept as a server keeps it.

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::answer::Answer;
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::{NodeSpec, Status, WorkloadSpec};
use billet_engine::{Change, PassOptions, Placer, ScheduledFleet, Timestamp};
use serde_json::{Value, from_value, json};

use crate::scorers::{default_spec, policy};

/// A fleet, its one policy, and its clock.
pub struct Cluster {
    pub fleet: ScheduledFleet,
    pub seconds: i64,
    pub options: PassOptions,
    policy: Policy,
}

/// Nodes of 4 cpus. Rack `a1` with 2 nodes is `a1-0` and `a1-1`, in block `a`.
pub fn racks(sizes: &[(&str, usize)]) -> Vec<Value> {
    let mut nodes = Vec::new();
    for &(rack, size) in sizes {
        for number in 0..size {
            nodes.push(json!({
                "name": format!("{rack}-{number}"),
                "capacity": {"cpu": 4},
                "labels": {"block": rack[..1], "rack": rack},
                "metrics": {"cpu_load": 0, "temp": 40},
            }));
        }
    }
    nodes
}

/// A workload whose replicas each fill a node, with `more` fields.
pub fn job(name: &str, count: u32, more: Value) -> Value {
    let mut job = json!({"name": name, "count": count, "requests": {"cpu": 4}});
    for (field, value) in more.as_object().unwrap() {
        job[field] = value.clone();
    }
    job
}

pub fn one_rack() -> Value {
    json!([{"attribute": "rack", "required": true}])
}

impl Cluster {
    /// Under the default scorers, with preemption.
    pub fn new(nodes: Vec<Value>) -> Self {
        Self::load(json!({"nodes": nodes}), &PolicySpec { preemption: true, ..default_spec() })
    }

    pub fn load(fleet: Value, spec: &PolicySpec) -> Self {
        let fleet = ScheduledFleet::load(from_value(fleet).unwrap(), at(0)).unwrap();
        Self { fleet, seconds: 0, options: PassOptions::default(), policy: policy(spec) }
    }

    pub fn now(&self) -> Timestamp {
        at(self.seconds)
    }

    pub fn placer(&mut self) -> Placer<'_> {
        let now = self.now();
        Placer::new(&mut self.fleet, &self.policy, now).with_options(self.options.clone())
    }

    pub fn declare(&mut self, workloads: impl IntoIterator<Item = Value>) -> Answer {
        let specs = workloads.into_iter().map(|spec| Arc::new(from_value(spec).unwrap())).collect();
        self.placer().declare(specs, false).unwrap()
    }

    /// Stores a workload, and gives it no turn.
    pub fn store(&mut self, workload: Value) {
        let spec: WorkloadSpec = from_value(workload).unwrap();
        self.apply(self.fleet.declaration(&spec, self.now()).unwrap());
    }

    /// Runs a workload with one replica on each of `nodes`, from where it may be moved.
    pub fn run_on(&mut self, name: &str, nodes: &[&str], more: Value) {
        self.store(job(name, nodes.len() as u32, more));
        for node in nodes {
            let now = self.now();
            let allocation = json!({"workload": name, "node": node, "placed_at": now});
            self.apply(Change::Allocate(from_value(allocation).unwrap()));
        }
    }

    pub fn apply(&mut self, change: Change) {
        let now = self.now();
        self.fleet.apply(change, now).unwrap();
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut NodeSpec)) {
        let mut node = self.fleet.node_spec(name).unwrap();
        edit(&mut node);
        self.apply(Change::PutNode(Box::new(node)));
    }

    /// The node has had the status for long.
    pub fn set_status(&mut self, name: &str, status: Status) {
        self.edit_node(name, |node| {
            node.status = Some(status);
            node.status_since = Some(at(-3600));
        });
    }

    /// A pass over what has changed, with no timers.
    pub fn reconcile(&mut self) -> Answer {
        self.placer().reconcile(false)
    }

    /// The node of each replica, in order of name.
    pub fn nodes_of(&self, workload: &str) -> Vec<String> {
        let mut nodes: Vec<_> = self.fleet.allocations(workload).map(|held| held.node).collect();
        nodes.sort();
        nodes
    }

    /// The racks that the workloads are in, such as `a1 a2`.
    pub fn racks_of(&self, workloads: &[&str]) -> String {
        let nodes = workloads.iter().flat_map(|name| self.nodes_of(name));
        let racks: BTreeSet<_> =
            nodes.map(|node| self.fleet.node_label(&node, "rack").unwrap_or("none")).collect();
        Vec::from_iter(racks).join(" ")
    }
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms((1_800_000_000 + seconds) * 1000)
}
