//! Counts how many more replicas of a workload fit, and names what runs out.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::base::quantity::MILLI;
use crate::base::wording::{clipped, counted};
use crate::decide::decision::Request;
use crate::fleet::{Fleet, Ledger, Levels, NodeId, NodeSet, charge};
use crate::model::Explain;
use crate::model::answer::{Code, FaultReport, Rejection};
use crate::model::change::{Change, ChangeError};
use crate::model::condition::Constraint;
use crate::model::refusal::Cause;
use crate::model::spec::WorkloadSpec;
use crate::schedule::choose::Outcome;
use crate::schedule::quota::Allowance;
use crate::schedule::within::Confinement;
use crate::schedule::{Pass, standby};

/// How many more replicas of one workload the fleet would take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    pub workload: String,
    /// Beside those that are placed, with nothing moved or preempted.
    pub fits: usize,
    /// Whether the count stopped at its limit, and more may fit.
    pub at_least: bool,
    /// What refuses the next replica on each node, the commonest first.
    pub limits: Vec<Rejection>,
    /// How many the nodes have room for, if its queue's limit allows fewer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond_quota: Option<usize>,
    /// The domain that takes the most, if a required `within` has yet to settle on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    pub faults: Vec<FaultReport>,
    pub warnings: Vec<String>,
}

/// Leaves the fleet full of the replicas that it counted.
pub(crate) fn count(mut pass: Pass, name: &str) -> Result<Capacity, ChangeError> {
    let fleet = pass.fleet();
    let mut spec = fleet.require_workload(fleet.representative(name))?.spec.clone();
    let others_pending = fleet.pending_replicas() - fleet.missing(&spec.name);
    if spec.run_by().is_some() {
        // It has just the one replica, so those that are counted belong to a copy.
        let name = clipped(&spec.name, limits::NAME_BYTES / 2) + " (more)";
        let class = Some(spec.class().to_owned());
        spec = Arc::new(WorkloadSpec { name, class, nominated_node: None, ..spec.as_own() });
        pass.commit(Change::PutWorkload(spec.clone()))?;
    }
    pass.explain = Explain::Best(0);
    pass.warn_of_unknown_policy(&spec);
    let allowed = Allowance::of(&pass, &spec).map(|own| own.replicas(pass.fleet(), &spec));

    let mut capacity = fill_best_domain(&mut pass, &spec);
    capacity.limits.sort_by_key(|limit| std::cmp::Reverse(limit.count));
    let allowed = allowed.map_or(usize::MAX, |allowed| allowed.unwrap_or(0));
    if allowed < capacity.fits {
        let reason = format!("the limit of queue {} or of one above it", spec.queue());
        let everywhere = NodeSet::all(pass.fleet().node_count());
        capacity.limits = vec![Rejection::new(pass.fleet(), Code::Quota, reason, &everywhere)];
        capacity.beyond_quota = Some(std::mem::replace(&mut capacity.fits, allowed));
        capacity.at_least = false;
    }

    let mut warnings = std::mem::take(&mut pass.answer.warnings);
    warnings.extend(spec.unmodelled_warnings());
    if others_pending > 0 {
        let pending = counted(others_pending, "pending replica");
        warnings.push(format!("{pending} of other workloads may take some of this room"));
    }
    if let Some(gang) = spec.gang() {
        warnings.push(format!("the rest of its gang {gang} is not counted"));
    }
    let faults = pass.policies.into_runners().into_iter().flat_map(|runner| runner.faults);
    Ok(Capacity { workload: name.to_owned(), faults: faults.collect(), warnings, ..capacity })
}

fn fill_best_domain(pass: &mut Pass, spec: &Arc<WorkloadSpec>) -> Capacity {
    let levels = Levels::of(pass.fleet(), spec);
    if !pass.fleet().needs_a_domain(&levels, spec) {
        return fill(pass, spec);
    }
    let start = pass.checkpoint();
    let mut best: Option<Capacity> = None;
    for nodes in pass.fleet().group_by_domain(levels.required(), pass.fleet().node_ids().collect())
    {
        let domain = pass.fleet().domain_name(levels.required(), nodes[0]);
        let nodes = NodeSet::of(pass.fleet().node_count(), nodes);
        pass.confinements = vec![Confinement { nodes, reason: format!("not in {domain}") }];
        let own = fill(pass, spec);
        pass.roll_back(&start);
        if best.as_ref().is_none_or(|best| own.fits > best.fits) {
            best = Some(Capacity { domain: Some(domain), ..own });
        }
    }
    let best = best.unwrap_or_default();
    Capacity { at_least: best.at_least || pass.stopped, ..best }
}

/// Places replicas until none fits: one on every feasible node at once, where they do not bear on
/// each other. Once only room can refuse any more, it works out the rest.
fn fill(pass: &mut Pass, spec: &Arc<WorkloadSpec>) -> Capacity {
    let mut request = pass.request(spec);
    request.filters.drop_all_preferences();
    let mut result = Capacity::default();
    let mut has_one_on_each = false;
    loop {
        let (feasible, rejected) = feasible_nodes(pass, &request);
        result.limits = rejected;
        result.at_least = result.fits >= limits::REPLICAS_COUNTED || !pass.tick();
        let Some(first) = feasible.iter().next().filter(|_| !result.at_least) else {
            result.at_least &= !feasible.is_empty();
            return result;
        };
        if spec.standby.is_some() {
            match standby::choose_with_standby(pass, &mut request) {
                Outcome::Won(mut winners) => {
                    let (node, placement) = winners.swap_remove(0);
                    pass.allocate(&mut request, node, placement.standby);
                    result.fits += 1;
                }
                Outcome::Lost(lost) => {
                    return Capacity { limits: lost.rejected.to_vec(), ..result };
                }
            }
        } else if request.filters.couple_nodes() {
            pass.allocate(&mut request, first, None);
            result.fits += 1;
        } else if has_one_on_each && is_limited_by_room_alone(pass, spec) {
            add_copies(pass.fleet(), spec, &feasible, &mut result);
            return result;
        } else {
            for node in feasible.iter().take(limits::REPLICAS_COUNTED - result.fits) {
                pass.allocate(&mut request, node, None);
                result.fits += 1;
            }
            has_one_on_each = true;
        }
    }
}

fn feasible_nodes(pass: &mut Pass, request: &Request) -> (NodeSet, Vec<Rejection>) {
    if !pass.policies.of(&request.workload).may_bar() {
        return request.filters.sift(pass.view(&request.workload));
    }
    pass.decide(request, |decision, _| (decision.feasible.clone(), decision.rejected.clone()))
}

/// Whether a node that takes a second replica goes on taking them for as long as they fit.
fn is_limited_by_room_alone(pass: &Pass, spec: &WorkloadSpec) -> bool {
    let fleet = pass.fleet();
    let is_steady = |rule: &Constraint| {
        rule.is_lasting() && !matches!(rule, Constraint::DistinctProperty { .. })
    };
    spec.constraints.iter().all(is_steady)
        && spec.access.iter().flat_map(|access| &access.constraints).all(is_steady)
        && !pass.policies.of(spec).may_bar_by_load()
        && !fleet.has_standbys()
        && fleet.indexes.reserving.is_empty()
        && fleet.indexes.failed.is_empty()
        && fleet.workloads().with_nominated_node().next().is_none()
}

/// Counts what the `nodes` have room for, and each of them under the resource that runs out there.
fn add_copies(fleet: &Fleet, spec: &WorkloadSpec, nodes: &NodeSet, result: &mut Capacity) {
    let mut by_resource = BTreeMap::<&str, Vec<NodeId>>::new();
    for node in nodes.iter() {
        match copies(&fleet.node(node).ledger, spec) {
            Some((count, resource)) => {
                result.fits = result.fits.saturating_add(count);
                by_resource.entry(resource).or_default().push(node);
            }
            None => (result.fits, result.at_least) = (limits::REPLICAS_COUNTED, true),
        }
    }
    for (resource, nodes) in by_resource {
        let reason = Cause::Insufficient { resource }.to_string();
        let nodes = NodeSet::of(fleet.node_count(), nodes);
        let new = Rejection::new(fleet, Code::Insufficient, reason, &nodes);
        let Some(known) = result.limits.iter_mut().find(|known| known.reason == new.reason) else {
            result.limits.push(new);
            continue;
        };
        known.count += new.count;
        known.nodes.extend(new.nodes);
        known.nodes.sort();
        known.nodes.truncate(limits::NODES_PER_REJECTION);
    }
}

/// How many more replicas fit, and the resource that limits them. Nothing if they request none.
fn copies<'a>(ledger: &Ledger, spec: &'a WorkloadSpec) -> Option<(usize, &'a str)> {
    let counts = spec.demands().map(|(resource, request)| {
        let count = match ledger.account(resource) {
            None => 0,
            Some(account) if !account.has_devices() => account.free() / request.milli(),
            Some(account) if request.milli() < MILLI => {
                account.device_free().map(|free| free / request.milli()).sum()
            }
            Some(account) => {
                let whole = account.device_free().filter(|&free| free == MILLI).count() as u64;
                whole * MILLI / charge(request, true)
            }
        };
        (count as usize, resource)
    });
    counts.min()
}
