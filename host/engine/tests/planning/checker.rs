//! Replays a plan on plain lists, and holds each step to the rules as the manual states them. It uses
//! none of the engine's logic, and knows the fields that these tests give their fleets.

use std::collections::{BTreeMap, BTreeSet};

use billet_engine::plan::{Goal, Plan, PlannedMove};
use billet_engine::spec::FleetSpec;
use serde_json::{Value, json};

use crate::policies::heat_limit;

type Verdict = Result<(), String>;

#[derive(Clone)]
struct Replica {
    workload: Value,
    number: u64,
    node: String,
    standby: Option<String>,
    gpus: Vec<usize>,
}

#[derive(Clone)]
struct World {
    nodes: BTreeMap<String, Value>,
    replicas: Vec<Replica>,
}

fn require(holds: bool, fault: &str) -> Verdict {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_distinct(constraint: &Value) -> bool {
    constraint["operator"] == "distinct_property"
}

/// In thousandths.
fn amount(value: &Value) -> i64 {
    let units = match value.as_str() {
        Some(text) => text
            .strip_suffix('m')
            .map_or_else(|| text.parse().unwrap(), |milli| milli.parse::<f64>().unwrap() / 1000.0),
        None => value.as_f64().unwrap_or(0.0),
    };
    (units * 1000.0).round() as i64
}

impl Replica {
    fn name(&self) -> &str {
        self.workload["name"].as_str().unwrap()
    }

    fn request(&self, resource: &str) -> i64 {
        amount(&self.workload["requests"][resource])
    }

    fn selects(&self, rule: &Value, other: &Self) -> bool {
        match rule["selector"].as_object() {
            Some(labels) => {
                labels.iter().all(|(key, value)| other.workload["labels"][key] == *value)
            }
            None => self.name() == other.name(),
        }
    }

    fn unit(&self) -> &Value {
        if self.workload["gang"].is_null() {
            &self.workload["name"]
        } else {
            &self.workload["gang"]
        }
    }
}

impl World {
    fn new(fleet: &FleetSpec) -> Self {
        let fleet = json!(fleet);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let nodes =
            list(&fleet["nodes"]).iter().map(|node| (text(&node["name"]).unwrap(), node.clone()));
        let replicas = list(&fleet["allocations"]).iter().map(|held| Replica {
            workload: list(&fleet["workloads"])
                .iter()
                .find(|spec| spec["name"] == held["workload"])
                .unwrap()
                .clone(),
            number: held["replica"].as_u64().unwrap(),
            node: text(&held["node"]).unwrap(),
            standby: text(&held["standby"]),
            gpus: list(&held["devices"]["gpu"])
                .iter()
                .map(|gpu| gpu.as_u64().unwrap() as usize)
                .collect(),
        });
        Self { nodes: nodes.collect(), replicas: replicas.collect() }
    }

    fn on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Replica> {
        self.replicas.iter().filter(move |replica| replica.node == node)
    }

    fn standing_by_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Replica> {
        self.replicas.iter().filter(move |replica| replica.standby.as_deref() == Some(node))
    }

    fn domain(&self, rule: &Value, node: &str) -> &Value {
        match rule["attribute"].as_str() {
            None | Some("node.name") => &self.nodes[node]["name"],
            Some(label) => &self.nodes[node]["labels"][label],
        }
    }

    /// A standby holds its disk. A shared request counts once, at its largest.
    fn free(&self, node: &str, resource: &str) -> i64 {
        let own: i64 = self.on(node).map(|replica| replica.request(resource)).sum();
        let shared = self.on(node).map(|one| amount(&one.workload["shared"]["requests"][resource]));
        let held = self.standing_by_on(node).filter(|_| resource == "disk");
        amount(&self.nodes[node]["capacity"][resource])
            - own
            - shared.max().unwrap_or(0)
            - held.map(|replica| replica.request("disk")).sum::<i64>()
    }

    /// By how much the node fails N+1 on memory, which is what a standby reserves.
    fn shortfall(&self, node: &str) -> Option<i64> {
        let mut by_primary = BTreeMap::<&str, i64>::new();
        for replica in self.standing_by_on(node) {
            *by_primary.entry(&replica.node).or_default() += replica.request("memory");
        }
        let reserve = by_primary.into_values().max().filter(|&reserve| reserve > 0)?;
        Some(reserve - self.free(node, "memory").max(0)).filter(|&short| short >= 0)
    }

    /// The fullest GPU that has room, if one does. No workload here asks for more than one.
    fn gpu_for(&self, node: &str, request: i64) -> Option<usize> {
        let count = self.nodes[node]["devices"]["gpu"].as_u64().unwrap_or(0) as usize;
        let used = |gpu| -> i64 {
            self.on(node).filter(|one| one.gpus.contains(&gpu)).map(|one| one.request("gpu")).sum()
        };
        (0..count).filter(|&gpu| used(gpu) + request <= 1000).min_by_key(|&gpu| -used(gpu))
    }

    fn admits(&self, replica: &Replica, name: &str) -> Verdict {
        let (node, spec) = (&self.nodes[name], &replica.workload);
        require(node["status"].is_null() && node["eligible"] != false, "the node is closed")?;
        require(
            list(&node["taints"]).is_empty() || !list(&spec["tolerations"]).is_empty(),
            "taint",
        )?;
        let temp = node["metrics"]["temp"].as_f64().unwrap_or(0.0);
        require(temp <= heat_limit(spec["policy"].as_str()), "its policy vetoes the node")?;
        for rule in list(&spec["constraints"]).iter().filter(|rule| !is_distinct(rule)) {
            let is_equal = *self.domain(rule, name) == rule["value"];
            require(is_equal != (rule["operator"] == "!="), "constraint")?;
        }
        Ok(())
    }

    /// `replica` is on its new node, and is not in the world's list.
    fn allows_neighbours(&self, replica: &Replica) -> Verdict {
        let spec = &replica.workload;
        let near = |rule: &Value| -> Vec<&Replica> {
            let own = self.domain(rule, &replica.node);
            self.replicas.iter().filter(|other| self.domain(rule, &other.node) == own).collect()
        };
        let is_sibling = |other: &&Replica| other.name() == replica.name();
        for rule in list(&spec["constraints"]).iter().filter(|rule| is_distinct(rule)) {
            require(!near(rule).iter().any(is_sibling), "distinct")?;
        }
        require(
            spec["kind"] != "lockstep" || !near(&Value::Null).iter().any(is_sibling),
            "lockstep",
        )?;
        for rule in list(&spec["anti_affinity"]) {
            require(!near(rule).iter().any(|other| replica.selects(rule, other)), "anti-affinity")?;
        }
        for other in &self.replicas {
            for rule in list(&other.workload["anti_affinity"]) {
                let is_near = self.domain(rule, &other.node) == self.domain(rule, &replica.node);
                require(!is_near || !other.selects(rule, replica), "another's anti-affinity")?;
            }
        }
        for rule in list(&spec["affinity_to"]).iter().filter(|rule| rule["weight"].is_null()) {
            let is_first = replica.selects(rule, replica)
                && !self.replicas.iter().any(|other| replica.selects(rule, other));
            require(
                is_first || near(rule).iter().any(|other| replica.selects(rule, other)),
                "affinity",
            )?;
        }
        let mates = || self.replicas.iter().filter(|other| other.unit() == replica.unit());
        let levels = mates().chain([replica]).flat_map(|member| list(&member.workload["within"]));
        for level in levels.filter(|level| level["required"] == true) {
            let own = self.domain(level, &replica.node);
            require(mates().all(|mate| self.domain(level, &mate.node) == own), "within")?;
        }
        Ok(())
    }

    fn make(&mut self, planned: &PlannedMove) -> Verdict {
        let is_it = |one: &Replica| {
            one.name() == planned.workload && one.number == u64::from(planned.replica)
        };
        let place = self.replicas.iter().position(is_it).ok_or("there is no such replica")?;
        let mut replica = self.replicas.remove(place);
        require(
            replica.node == planned.from && replica.standby == planned.standby_from,
            "it is elsewhere",
        )?;
        require(
            replica.workload["at"].is_null() && replica.workload["kind"] != "system",
            "pinned",
        )?;
        require(Some(&planned.to) != planned.standby_to.as_ref(), "it is on its standby")?;
        (replica.node, replica.standby) = (planned.to.clone(), planned.standby_to.clone());
        if planned.to != planned.from {
            self.admits(&replica, &planned.to)?;
            self.allows_neighbours(&replica)?;
            if replica.request("gpu") > 0 {
                replica.gpus =
                    vec![self.gpu_for(&planned.to, replica.request("gpu")).ok_or("no GPU")?];
            }
        }
        if let Some(standby) =
            planned.standby_to.as_ref().filter(|_| planned.standby_to != planned.standby_from)
        {
            self.admits(&replica, standby)?;
        }
        self.replicas.push(replica);
        Ok(())
    }

    /// The sum of the squares of the counts, which is least for an even spread.
    fn crowding(&self, owner: &Replica, rule: &Value) -> usize {
        let mut counts = BTreeMap::<String, usize>::new();
        for replica in self.replicas.iter().filter(|other| owner.selects(rule, other)) {
            *counts.entry(self.domain(rule, &replica.node).to_string()).or_default() += 1;
        }
        counts.values().map(|count| count * count).sum()
    }

    fn take_step(&mut self, step: &[PlannedMove], goal: &Goal) -> Verdict {
        let before = self.clone();
        for planned in step {
            self.make(planned).map_err(|fault| format!("{}: {fault}", planned.workload))?;
            for node in self.nodes.keys() {
                for resource in ["cpu", "memory", "disk"] {
                    let free = self.free(node, resource);
                    require(
                        free >= before.free(node, resource).min(0),
                        &format!("{node} is overbooked"),
                    )?;
                }
            }
        }
        for node in self.nodes.keys() {
            require(self.shortfall(node) <= before.shortfall(node), &format!("{node} fails N+1"))?;
        }
        let moved = |replica: &Replica| {
            step.iter().any(|one| {
                one.workload == replica.name()
                    && u64::from(one.replica) == replica.number
                    && one.from != one.to
            })
        };
        for replica in &self.replicas {
            let spec = &replica.workload;
            if let Some(anchor) = spec["colocate_with"].as_str() {
                require(
                    self.on(&replica.node).any(|other| other.name() == anchor),
                    "it lost its anchor",
                )?;
            }
            if moved(replica) && (spec["kind"] == "lockstep" || !spec["gang"].is_null()) {
                let mut mates = self.replicas.iter().filter(|other| other.unit() == replica.unit());
                require(mates.all(moved), "a part of a group moved")?;
            }
            for rule in list(&spec["spread"]).iter().filter(|_| !goal.may_worsen_spread) {
                require(self.crowding(replica, rule) <= before.crowding(replica, rule), "spread")?;
            }
        }
        Ok(())
    }

    fn nodes_in_use(&self) -> BTreeSet<String> {
        let work = self.replicas.iter().filter(|replica| replica.workload["kind"] != "system");
        work.flat_map(|replica| replica.standby.clone().into_iter().chain([replica.node.clone()]))
            .collect()
    }
}

/// Says what is wrong with a plan for `fleet`, if anything is.
pub fn replay(fleet: &FleetSpec, goal: &Goal, plan: &Plan) -> Verdict {
    let mut world = World::new(fleet);
    let in_use_before = world.nodes_in_use();
    for step in plan.moves.chunk_by(|a, b| a.step == b.step) {
        world.take_step(step, goal).map_err(|fault| format!("step {}: {fault}", step[0].step))?;
    }
    require(plan.moves.len() <= goal.max_moves.unwrap_or(usize::MAX), "too many moves")?;
    for spec in &fleet.workloads {
        let own = plan.moves.iter().filter(|planned| planned.workload == spec.name);
        let moved: BTreeSet<u32> = own.map(|planned| planned.replica).collect();
        let limit = spec.disruption_limit.or(goal.disruption_limit).unwrap_or(u32::MAX);
        require(moved.len() <= limit as usize, "over a disruption limit")?;
    }
    let Some(result) = &plan.consolidation else { return Ok(()) };
    let in_use = world.nodes_in_use();
    let freed: Vec<String> = in_use_before.difference(&in_use).cloned().collect();
    require(plan.freed.as_ref() == Some(&freed), "other nodes are freed than it says")?;
    require(
        [result.nodes.before, result.nodes.after] == [in_use_before.len(), in_use.len()],
        "counts",
    )?;
    require(result.nodes.lower_bound <= in_use.len(), "it is below its lower bound")?;
    require(plan.moves.is_empty() || !freed.is_empty(), "it moves for nothing")
}
