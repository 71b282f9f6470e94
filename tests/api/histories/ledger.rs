//! Follows a server's events with none of Billet's code, and judges each as it comes.

use std::collections::BTreeMap;

use serde_json::Value;

/// The temperature above which each policy vetoes a node. The first is for workloads that name none.
pub const HEAT_LIMITS: [(&str, f64); 3] =
    [("default", 80.0), ("strict", 60.0), ("careless", 100.0)];

/// A running copy of a replica.
#[derive(Clone)]
struct Copy {
    node: String,
    cpus: u64,
}

struct Replica {
    own: Copy,
    /// While it migrates.
    leaving: Option<Copy>,
    /// The node that its last move was to, if that move failed.
    failed_to: Option<String>,
}

/// What runs where, and at what size.
#[derive(Default)]
pub struct Ledger {
    nodes: BTreeMap<String, Value>,
    /// Those that could run somewhere.
    workloads: BTreeMap<String, Value>,
    replicas: BTreeMap<(String, u64), Replica>,
    finished: BTreeMap<String, u64>,
    /// How often each kind of change has come.
    pub seen: BTreeMap<String, usize>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn cpus(amounts: &Value) -> u64 {
    amounts["cpu"].to_string().trim_matches('"').parse().unwrap()
}

fn is_vetoed(workload: &Value, node: &Value) -> bool {
    let policy = workload["policy"].as_str().unwrap_or("default");
    node["metrics"]["temp"].as_f64() > HEAT_LIMITS.iter().find(|it| it.0 == policy).map(|it| it.1)
}

impl Ledger {
    pub fn follow(&mut self, commit: &Value) -> Result<(), String> {
        for change in commit["changes"].as_array().unwrap() {
            let (kind, change) = change.as_object().unwrap().iter().next().unwrap();
            *self.seen.entry(kind.clone()).or_default() += 1;
            self.apply(kind, change)?;
        }
        match self.nodes.keys().find(|node| self.free(node) < 0) {
            Some(node) => Err(format!("{node} is overbooked")),
            None => Ok(()),
        }
    }

    fn free(&self, node: &str) -> i64 {
        let copies = self.replicas.values().flat_map(|it| it.leaving.iter().chain([&it.own]));
        let used: u64 = copies.filter(|copy| copy.node == node).map(|copy| copy.cpus).sum();
        cpus(&self.nodes[node]["capacity"]) as i64 - used as i64
    }

    /// The room on a node that a waiter cannot have, since it is kept for a replica that is not
    /// behind it, and that has failed to move there from a draining node.
    fn kept_from(&self, waiter: &Value, node: &str) -> i64 {
        let mut kept = 0;
        for ((name, _), replica) in &self.replicas {
            let workload = &self.workloads[name];
            if replica.failed_to.as_deref() == Some(node)
                && self.nodes[&replica.own.node]["status"] == "draining"
                && workload["priority"].as_i64() >= waiter["priority"].as_i64()
            {
                kept += cpus(&workload["requests"]) as i64;
            }
        }
        kept
    }

    fn is_waiting(&self, name: &str) -> bool {
        let placed = self.replicas.keys().filter(|(workload, _)| workload == name).count() as u64;
        Some(placed + self.finished.get(name).unwrap_or(&0))
            < self.workloads[name]["count"].as_u64()
    }

    /// Judges the moment at which a replica takes room, and returns the copy that then runs.
    fn take(&self, name: &str, node: &str) -> Result<Copy, String> {
        let workload = &self.workloads[name];
        if is_vetoed(workload, &self.nodes[node]) {
            return Err(format!("{name} lands on {node}, which its policy vetoes"));
        }
        for (other, waiter) in &self.workloads {
            if waiter["priority"].as_i64() > workload["priority"].as_i64()
                && self.is_waiting(other)
                && !is_vetoed(waiter, &self.nodes[node])
                && cpus(&waiter["requests"]) as i64
                    <= self.free(node) - self.kept_from(waiter, node)
            {
                return Err(format!(
                    "{name} takes {node} ahead of {other}, which would have fitted"
                ));
            }
        }
        Ok(Copy { node: node.to_owned(), cpus: cpus(&workload["requests"]) })
    }

    fn declare(&mut self, workload: &Value) {
        let name = text(&workload["name"]);
        let size = cpus(&workload["requests"]);
        let old_size = self.workloads.get(&name).map(|old| cpus(&old["requests"]));
        for (_, replica) in self.replicas.iter_mut().filter(|(key, _)| key.0 == name) {
            let waits_to_grow =
                workload["on_resize"] == "migrate" || Some(replica.own.cpus) < old_size;
            replica.own.cpus = if waits_to_grow { replica.own.cpus.min(size) } else { size };
            if let Some(leaving) = &mut replica.leaving {
                leaving.cpus = leaving.cpus.min(size);
            }
        }
        self.workloads.insert(name, workload.clone());
    }

    fn apply(&mut self, kind: &str, change: &Value) -> Result<(), String> {
        let name = text(&change["workload"]);
        let key = (name.clone(), change["replica"].as_u64().unwrap_or(0));
        match kind {
            "put_node" => _ = self.nodes.insert(text(&change["name"]), change.clone()),
            "put_workload" if change["constraints"].is_null() => self.declare(change),
            "remove_workload" => {
                self.workloads.remove(&text(change));
                self.finished.remove(&text(change));
            }
            "allocate" => {
                let own = self.take(&name, &text(&change["node"]))?;
                self.replicas.insert(key, Replica { own, leaving: None, failed_to: None });
            }
            "move" => {
                let own = self.take(&name, &text(&change["to"]))?;
                let leaving = Some(self.replicas[&key].own.clone());
                self.replicas.insert(key, Replica { own, leaving, failed_to: None });
            }
            "end_move" => {
                let replica = self.replicas.get_mut(&key).unwrap();
                if let Some(old) = replica.leaving.take().filter(|_| change["success"] == false) {
                    replica.failed_to = Some(std::mem::replace(&mut replica.own, old).node);
                }
            }
            "resize" => {
                self.replicas.get_mut(&key).unwrap().own.cpus =
                    cpus(&self.workloads[&name]["requests"])
            }
            "release" => _ = self.replicas.remove(&key),
            "finish" => *self.finished.entry(name).or_default() += 1,
            _ => {}
        }
        Ok(())
    }
}
