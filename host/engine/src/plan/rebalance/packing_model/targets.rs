//! Finds the nodes that an item could go to, if they had the room.

use std::collections::HashMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::Cargo;
use crate::decide::decision::Request;
use crate::fleet::{Levels, NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::spec::WorkloadSpec;
use crate::plan::rebalance::{domains, step};
use crate::schedule::Pass;

/// The filters whose verdicts change as replicas move. The problem's sizes and rules stand for them.
const MODELLED: [Code; 7] = [
    Code::Insufficient,
    Code::Failover,
    Code::Distinct,
    Code::AntiAffinity,
    Code::Affinity,
    Code::Skew,
    Code::Colocation,
];

/// Works out each kind of workload's nodes once.
pub(super) struct Targets<'a> {
    nodes: &'a [NodeId],
    by_kind: HashMap<String, Arc<FixedBitSet>>,
}

impl<'a> Targets<'a> {
    pub fn new(nodes: &'a [NodeId]) -> Self {
        Self { nodes, by_kind: HashMap::new() }
    }

    pub fn of(&mut self, pass: &mut Pass, cargo: &Cargo, is_in_unit: bool) -> Arc<FixedBitSet> {
        let replicas = match cargo {
            Cargo::Pending(spec) => return self.of_workload(pass, spec),
            Cargo::Replicas(replicas) => replicas,
            Cargo::Standby(replica) => {
                let spec = &replica.spec;
                let allocation = pass.fleet().allocation(&spec.name, replica.number);
                let allocation = allocation.expect("it has a standby");
                let feasible = step::feasible_nodes(pass, spec, &allocation, None);
                return Arc::new(self.bins_of(&feasible.standby));
            }
        };
        let mut allowed = self.of_workload(pass, &replicas[0].spec);
        for replica in &replicas[1..] {
            let own = self.of_workload(pass, &replica.spec);
            Arc::make_mut(&mut allowed).intersect_with(&own);
        }
        let fleet = pass.fleet();
        for spec in replicas.iter().map(|replica| &replica.spec) {
            if !is_in_unit && Levels::of(fleet, spec).is_empty() {
                continue;
            }
            let home = fleet.allocation(&replicas[0].spec.name, replicas[0].number);
            let home = home.and_then(|home| fleet.node_id(&home.node)).expect("it is placed");
            let mut barred = domains::barred(fleet, spec, home);
            if is_in_unit {
                // All of a unit starts before any of it leaves.
                barred.add(&NodeSet::of(fleet.node_count(), fleet.nodes_of_unit(spec)));
            }
            Arc::make_mut(&mut allowed).difference_with(&self.bins_of(&barred));
        }
        allowed
    }

    fn bins_of(&self, nodes: &NodeSet) -> FixedBitSet {
        let mut bins = FixedBitSet::with_capacity(self.nodes.len() + 1);
        bins.extend((0..self.nodes.len()).filter(|&bin| nodes.contains(self.nodes[bin])));
        bins
    }

    fn of_workload(&mut self, pass: &mut Pass, spec: &WorkloadSpec) -> Arc<FixedBitSet> {
        let kind = kind_of(pass, spec);
        if let Some(known) = self.by_kind.get(&kind) {
            return known.clone();
        }
        pass.warn_of_unknown_policy(spec);
        let mut request = pass.request(spec);
        request.filters.drop_last_preference();
        for code in MODELLED {
            request.filters.drop(code);
        }
        let (mut nodes, _) = request.filters.sift(pass.view(spec));
        if pass.policies.of(spec).may_bar() {
            nodes = not_vetoed(pass, request, &nodes);
        }
        let bins = Arc::new(self.bins_of(&nodes));
        self.by_kind.insert(kind, bins.clone());
        bins
    }
}

/// Equal for workloads that the same nodes would take. A veto that rests on anything else, such as
/// a name, comes out when the moves are made.
fn kind_of(pass: &Pass, spec: &WorkloadSpec) -> String {
    let fleet = pass.fleet();
    let is_scored = pass.policies.of(spec).may_bar();
    let is_contested = !fleet.indexes.reserving.is_empty()
        || fleet.workloads().with_nominated_node().next().is_some();
    let has_levels = !Levels::of(fleet, spec).is_empty();
    let kind = (
        (&spec.constraints, &spec.tolerations, &spec.access, &spec.hold, &spec.at),
        is_scored.then(|| (&spec.policy, spec.kind, spec.class(), &spec.requests)),
        is_contested.then_some((&spec.requests, spec.priority, &spec.queue, spec.duration)),
        has_levels.then(|| fleet.workloads().first_of_unit(spec)),
    );
    serde_json::to_string(&kind).expect("specs are plain data")
}

/// Scorers are never shown a replica that does not fit. So where there is no room for it yet, they
/// are asked about one that requests nothing.
fn not_vetoed(pass: &mut Pass, mut request: Request, nodes: &NodeSet) -> NodeSet {
    let spec = request.workload.clone();
    let mut full = pass.filters(&spec).refused_for(pass.view(&spec), Code::Insufficient);
    full.keep(nodes);
    request.filters.confine(full.clone().inverted());
    let mut feasible = pass.decide(&request, |decision, _| decision.feasible.clone());
    if !full.is_empty() {
        let mut weightless = pass.request(&spec);
        weightless.filters.exempt(full.clone());
        weightless.filters.confine(full);
        let (requests, shared) = Default::default();
        weightless.workload =
            Arc::new(WorkloadSpec { requests, shared, ..WorkloadSpec::clone(&spec) });
        feasible.add(&pass.decide(&weightless, |decision, _| decision.feasible.clone()));
    }
    feasible
}
