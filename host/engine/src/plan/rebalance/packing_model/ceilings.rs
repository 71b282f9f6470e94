//! Finds how much more each node would take before a scorer vetoes it, as one on heat may.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Cargo;
use crate::base::Quantity;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::spec::{Resources, WorkloadSpec};
use crate::schedule::Pass;

/// How many sizes of request the scorers are asked about, up to the most that any node has free.
const RUNGS: u64 = 64;

/// For the nodes that have such a ceiling, what may be added of each pooled resource.
///
/// It asks about ever larger requests in the proportions of all that may move, under the policy
/// that most of that has. So it is a guess, and the moves themselves are judged as ever.
pub(super) fn find(pass: &mut Pass, cargo: &[Cargo]) -> BTreeMap<NodeId, Resources> {
    let mut ceilings = BTreeMap::new();
    let specs: Vec<&Arc<WorkloadSpec>> = cargo.iter().flat_map(Cargo::running).collect();
    let mut by_policy = BTreeMap::<usize, Vec<&Arc<WorkloadSpec>>>::new();
    for &spec in &specs {
        by_policy.entry(pass.policies.index_of(spec)).or_default().push(spec);
    }
    let Some(usual) = by_policy.into_values().max_by_key(Vec::len) else { return ceilings };
    if !pass.policies.of(usual[0]).may_bar_by_load() {
        return ceilings;
    }

    let top = largest_request(pass, &specs);
    let mut open = NodeSet::all(pass.fleet().node_count());
    let mut last = Resources::new();
    for rung in 0..=RUNGS {
        let share =
            |&milli: &f64| Quantity::from_milli((milli * rung as f64 / RUNGS as f64) as u128);
        let requests: Resources = top
            .iter()
            .map(|(name, milli)| (name.clone(), share(milli).unwrap_or_default()))
            .collect();
        let probe = WorkloadSpec { requests, shared: None, ..WorkloadSpec::clone(usual[0]) };
        for (resource, amount) in probe.demands() {
            open.remove(&pass.fleet().rooms(resource).lacking(amount.milli()));
        }
        let mut request = pass.request(&probe);
        request.filters.exempt(open.clone());
        request.filters.keep_off(open.clone().inverted(), Code::Insufficient, "it is full");
        request.workload = Arc::new(probe);
        let taking = pass.decide(&request, |decision, _| decision.feasible.clone());
        for node in open.iter().filter(|&node| rung > 0 && !taking.contains(node)) {
            ceilings.insert(node, last.clone());
        }
        open = taking;
        last = request.workload.requests.clone();
    }
    ceilings
}

/// The thousandths of each pooled resource in the largest request of those proportions that any node
/// has room for.
fn largest_request(pass: &Pass, specs: &[&Arc<WorkloadSpec>]) -> BTreeMap<String, f64> {
    let fleet = pass.fleet();
    let mut sums = BTreeMap::<&str, f64>::new();
    for (resource, amount) in specs.iter().flat_map(|spec| spec.demands()) {
        *sums.entry(resource).or_default() += amount.milli() as f64;
    }
    sums.retain(|resource, _| {
        fleet
            .nodes()
            .all(|node| node.ledger.account(resource).is_some_and(|own| !own.has_devices()))
    });
    let mut scale: f64 = 0.0;
    for node in fleet.nodes() {
        let free = |resource| node.ledger.account(resource).map_or(0, |account| account.free());
        let shares = sums.iter().map(|(resource, sum)| free(resource) as f64 / sum);
        scale = scale.max(shares.fold(1.0, f64::min));
    }
    sums.into_iter().map(|(resource, sum)| (resource.to_owned(), sum * scale)).collect()
}
