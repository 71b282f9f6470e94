//! What is wrong with where a fleet's replicas are, beside its balance.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Timestamp;
use crate::decide::balance::conflicts;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, Node, NodeId};
use crate::model::policy::MetricAges;
use crate::model::spec::{Status, WorkloadSpec};

/// What is wrong with where a fleet's replicas are, beside its balance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Health {
    /// The nodes whose replicas the rest of the fleet has no room for, should that one node be
    /// lost.
    pub not_evacuable: Vec<String>,
    pub conflicts: Vec<Conflict>,
}

/// Replicas that share a node although an `anti_affinity` rule parts them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub node: String,
    pub workloads: Vec<String>,
}

/// The thousandths that a replica takes of each resource.
type Demands<'a> = Vec<(&'a str, u64)>;

fn demands(spec: &WorkloadSpec) -> Demands<'_> {
    spec.demands().map(|(resource, amount)| (resource, amount.milli())).collect()
}

fn free(node: &Node, resource: &str) -> u64 {
    node.ledger.account(resource).map_or(0, |account| account.free())
}

/// Whether a node that has so much `left` of each resource has room. As under N+1, some memory must
/// stay free. Any other resource that the node overcommits can be stretched further for a while.
fn has_room(node: &Node, demands: &[(&str, u64)], left: impl Fn(&str) -> u64) -> bool {
    demands.iter().all(|&(resource, amount)| match resource {
        "memory" => amount < left(resource),
        _ => amount <= left(resource) || node.spec.overcommit.contains_key(resource),
    })
}

/// The nodes that take new replicas, from the one with the most free memory down.
struct Targets<'a> {
    fleet: &'a Fleet,
    open: Vec<NodeId>,
    /// For each size of replica, those found so far that have room for one. Without it, a nearly
    /// full fleet would be searched once for every replica.
    searches: HashMap<Demands<'a>, Search>,
}

/// How far the search for nodes with room for one size of replica has got.
#[derive(Default)]
struct Search {
    found: Vec<NodeId>,
    /// How many of the open nodes have been looked at.
    seen: usize,
}

impl<'a> Targets<'a> {
    fn new(fleet: &'a Fleet, all: &[NodeId]) -> Self {
        let mut open = all.to_vec();
        open.retain(|&id| fleet.node(id).spec.is_open());
        open.sort_by_key(|&id| Reverse(free(fleet.node(id), "memory")));
        Self { fleet, open, searches: HashMap::new() }
    }

    /// Those that have room for `demands` in the fleet as it is.
    fn with_room(&mut self, demands: &Demands<'a>) -> impl Iterator<Item = NodeId> {
        let search = self.searches.entry(demands.clone()).or_default();
        let fleet = self.fleet;
        let open = &self.open;
        (0..).map_while(move |position| {
            while search.found.len() <= position {
                let id = *open.get(search.seen)?;
                search.seen += 1;
                let node = fleet.node(id);
                if has_room(node, demands, |resource| free(node, resource)) {
                    search.found.push(id);
                }
            }
            Some(search.found[position])
        })
    }
}

/// The loss of one node, and where its replicas have gone so far.
struct Evacuation<'a> {
    view: FleetView<'a>,
    lost: NodeId,
    /// What those replicas take, by node.
    taken: HashMap<NodeId, HashMap<&'a str, u64>>,
}

impl<'a> Evacuation<'a> {
    fn left(&self, id: NodeId, resource: &str) -> u64 {
        let taken = self.taken.get(&id).and_then(|taken| taken.get(resource));
        free(self.view.fleet.node(id), resource).saturating_sub(taken.copied().unwrap_or(0))
    }

    fn fits(&self, id: NodeId, demands: &[(&str, u64)]) -> bool {
        has_room(self.view.fleet.node(id), demands, |resource| self.left(id, resource))
    }

    fn take(&mut self, id: NodeId, demands: &[(&'a str, u64)]) {
        for &(resource, amount) in demands {
            let taken = self.taken.entry(id).or_default().entry(resource).or_default();
            *taken = taken.saturating_add(amount);
        }
    }

    fn suits(&self, spec: &WorkloadSpec, id: NodeId) -> bool {
        let taints = &self.view.fleet.node(id).spec.taints;
        id != self.lost
            && !taints.iter().any(|taint| spec.is_barred_by(taint))
            && spec.constraints.iter().all(|rule| !rule.is_lasting() || self.view.meets(rule, id))
    }

    /// Returns whether the replica's standby can take over.
    fn fail_over(&mut self, spec: &'a WorkloadSpec, standby: NodeId) -> bool {
        let held = spec.standby.as_ref().map_or(&[][..], |standby| &standby.holds);
        let mut lacking = demands(spec);
        lacking.retain(|(resource, _)| !held.iter().any(|own| own == resource));
        let is_up = self.view.fleet.node(standby).spec.status() != Status::Down;
        if !is_up || !self.fits(standby, &lacking) {
            return false;
        }
        self.take(standby, &lacking);
        true
    }

    /// Starts the replica on the node with the most memory left. Returns whether any fits.
    fn restart(&mut self, spec: &'a WorkloadSpec, targets: &mut Targets<'a>) -> bool {
        let demands = demands(spec);
        let mut best: Option<NodeId> = None;
        for id in targets.with_room(&demands) {
            // They come in order of free memory, so no later node can have more left.
            let most_left = best.map(|best| self.left(best, "memory"));
            if most_left >= Some(free(self.view.fleet.node(id), "memory")) {
                break;
            }
            let has_more = most_left < Some(self.left(id, "memory"));
            if has_more && self.suits(spec, id) && self.fits(id, &demands) {
                best = Some(id);
            }
        }
        let Some(best) = best else { return false };
        self.take(best, &demands);
        true
    }

    /// Standbys take over first. The other replicas follow, the largest first.
    fn succeeds(mut self, targets: &mut Targets<'a>) -> bool {
        let fleet = self.view.fleet;
        let mut others = Vec::new();
        for resident in fleet.node(self.lost).residents() {
            let spec = &*resident.workload;
            if spec.is_foreign() || spec.follows_nodes() || resident.is_leaving() {
                continue;
            }
            let standby = resident.ties.as_ref().and_then(|ties| ties.standby.as_deref());
            let Some(standby) = standby.and_then(|name| fleet.node_id(name)) else {
                others.push(spec);
                continue;
            };
            if !self.fail_over(spec, standby) {
                return false;
            }
        }
        others.sort_by_key(|spec| Reverse(spec.request("memory")));
        others.into_iter().all(|spec| self.restart(spec, targets))
    }
}

impl Fleet {
    pub fn health(&self) -> Health {
        // Only lasting constraints are tested, and those depend on neither the time nor metrics.
        let max_metric_age = &MetricAges::default();
        let view = FleetView {
            fleet: self,
            now: Timestamp::from_unix_ms(0),
            max_metric_age,
            line: Default::default(),
        };
        let all: Vec<NodeId> = self.node_names().filter_map(|name| self.node_id(name)).collect();
        let mut targets = Targets::new(self, &all);

        let mut health = Health::default();
        for lost in all {
            let node = self.node(lost);
            if !(Evacuation { view, lost, taken: HashMap::new() }).succeeds(&mut targets) {
                health.not_evacuable.push(node.spec.name.clone());
            }
            let parties = conflicts(node).into_iter().flatten();
            let workloads: BTreeSet<String> =
                parties.map(|party| party.workload.name.clone()).collect();
            if !workloads.is_empty() {
                let node = node.spec.name.clone();
                health
                    .conflicts
                    .push(Conflict { node, workloads: workloads.into_iter().collect() });
            }
        }
        health
    }
}
