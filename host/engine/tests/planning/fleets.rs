//! Small fleets, written briefly.

use billet_engine::plan::{Goal, Objective, Plan};
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::{Placer, ScheduledFleet, Timestamp};
use serde_json::{Value, from_value, json};

use crate::checker;
use crate::scorers::policy;

pub fn now() -> Timestamp {
    Timestamp::from_unix_ms(1_000_000_000)
}

/// Each node is its name, its CPUs, and the CPUs of what runs there. Those workloads are named after
/// the node and their place on it, such as `a0`. A node's rack is its first letter.
pub fn spec(nodes: &[(&str, u32, &[u32])]) -> Value {
    let (mut all, mut workloads, mut allocations) = (Vec::new(), Vec::new(), Vec::new());
    for (node, cpu, sizes) in nodes {
        all.push(json!({"name": node, "capacity": {"cpu": cpu}, "labels": {"rack": node[..1]}}));
        for (place, size) in sizes.iter().enumerate() {
            let name = format!("{node}{place}");
            workloads.push(json!({"name": name, "requests": {"cpu": size}}));
            allocations.push(json!({"workload": name, "node": node}));
        }
    }
    json!({"nodes": all, "workloads": workloads, "allocations": allocations})
}

/// Sets fields of the node or workload that has the name, or adds a workload.
pub fn with(mut spec: Value, name: &str, fields: Value) -> Value {
    let section = match spec["nodes"].as_array().unwrap().iter().any(|node| node["name"] == name) {
        true => "nodes",
        false => "workloads",
    };
    let list = spec[section].as_array_mut().unwrap();
    if !list.iter().any(|entry| entry["name"] == name) {
        list.push(json!({"name": name}));
    }
    let entry = list.iter_mut().find(|entry| entry["name"] == name).unwrap();
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    spec
}

pub fn load(spec: &Value) -> ScheduledFleet {
    ScheduledFleet::load(from_value(spec.clone()).unwrap(), now()).unwrap()
}

pub fn policy_of(settings: Value) -> Policy {
    let mut written = json!({"scorers": [{"plugin": "headroom"}]});
    written.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    policy(&from_value::<PolicySpec>(written).unwrap())
}

pub fn consolidate() -> Goal {
    Goal { objective: Objective::Consolidate, ..Goal::default() }
}

pub fn room_for(workload: &str) -> Goal {
    Goal { objective: Objective::Room, workload: Some(workload.to_owned()), ..Goal::default() }
}

/// The plan, after the checker has passed it.
#[track_caller]
pub fn plan(spec: &Value, goal: &Goal) -> Plan {
    let mut fleet = load(spec);
    let before = fleet.to_spec();
    fleet.check_goal(goal).unwrap();
    let plan = Placer::new(&mut fleet, &Policy::blank(), now()).rebalance(goal);
    checker::replay(&before, goal, &plan).unwrap();
    plan
}

/// Each as `workload>node`.
pub fn moves(plan: &Plan) -> Vec<String> {
    plan.moves.iter().map(|planned| format!("{}>{}", planned.workload, planned.to)).collect()
}

pub fn pins(plan: &Plan) -> Vec<String> {
    let pins = plan.pinned.iter();
    pins.map(|pin| format!("{} {}: {}", pin.node, pin.replica.as_deref().unwrap_or("-"), pin.cause))
        .collect()
}
