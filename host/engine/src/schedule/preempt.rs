//! Makes room for a replica that fits nowhere, by evicting replicas of lower priority in its own
//! queue, or those that have borrowed its queue's guarantee.
//!
//! It keeps to the disruption budgets if it can, and takes borrowed room first. It prefers the nodes
//! whose highest victim is lowest, and of those the ones with the fewest victims. The scorers choose
//! among the nodes that are equal in both.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budgets::Budgets;
use super::choose::{self, Outcome};
use super::leftovers::Leftovers;
use super::reclaim::Reclaim;
use super::victims::{NodeSearch, VictimSearch};
use super::{Pass, standby};
use crate::decide::decision::Request;
use crate::fleet::rank::Ranks;
use crate::fleet::{Ledger, Node, NodeId, NodeSet};
use crate::model::answer::{Code, Rejection, Removal, Unplaced};
use crate::model::refusal::Cause;
use crate::model::spec::WorkloadSpec;

/// Nodes whose victims are equally low and equally few, each with those victims.
type Tier = BTreeMap<NodeId, Vec<Removal>>;

/// A tier's nodes in the scorers' order, the best last.
pub(crate) type Spares = Vec<(NodeId, Vec<Removal>)>;

/// With this many replicas to go, a tier is used up before the whole fleet is searched again.
const BULK: usize = 16;

/// Whose replicas one search may evict.
#[derive(Clone, Copy)]
enum Targets<'a> {
    /// Those of a lower priority in the workload's own queue.
    OwnQueue,
    /// Those of other queues that run on borrowed room.
    Borrowers(&'a Reclaim),
    Both(&'a Reclaim),
}

/// Preempts for the replicas of one turn.
#[derive(Default)]
pub(crate) struct Preemptor {
    /// Whether any node has had enough victims, even if it then refused the replica anyway.
    pub has_found_victims: bool,
}

impl Preemptor {
    /// Returns whether it placed the request's next replica. If not, nobody was evicted.
    /// `spares` carries equally good nodes over to the next replica.
    pub(super) fn preempt(
        &mut self,
        pass: &mut Pass,
        request: &Request,
        lost: &Unplaced,
        spares: &mut Spares,
    ) -> bool {
        if preempt_on(pass, &request.workload, spares, lost)
            || preempt_on_leftovers(pass, &request.workload, lost)
        {
            return true;
        }
        let all_budgets = pass.options.budgets.clone();
        if all_budgets.is_empty() {
            return self.search_by_queue(pass, request, lost, None, spares);
        }
        // Each eviction changes what the budgets allow, so no node is carried over.
        let budgets = Budgets::new(&all_budgets, pass);
        self.search_by_queue(pass, request, lost, Some(&budgets), &mut Spares::new())
            || self.search_by_queue(pass, request, lost, None, &mut Spares::new())
    }

    /// Searches among the borrowers of its queue's guarantee first, if it has one to claim.
    fn search_by_queue(
        &mut self,
        pass: &mut Pass,
        request: &Request,
        lost: &Unplaced,
        budgets: Option<&Budgets>,
        spares: &mut Spares,
    ) -> bool {
        let Some(reclaim) = Reclaim::of(pass.fleet(), &request.workload) else {
            return self.search(pass, request, lost, Targets::OwnQueue, budgets, spares);
        };
        // Each eviction changes what is borrowed, so nodes carry over only as leftovers, which are
        // checked again.
        for targets in [Targets::Borrowers(&reclaim), Targets::Both(&reclaim)] {
            if self.search(pass, request, lost, targets, budgets, &mut Spares::new()) {
                return true;
            }
        }
        false
    }

    /// Searches the fleet for victims among `targets`, and places the replica if it finds enough.
    fn search(
        &mut self,
        pass: &mut Pass,
        request: &Request,
        lost: &Unplaced,
        targets: Targets,
        budgets: Option<&Budgets>,
        spares: &mut Spares,
    ) -> bool {
        let spec = &*request.workload;
        let suited = request.filters.suited(pass.view(spec), Some(Code::AntiAffinity));
        let before = pass.txn.savepoint();
        let fleet = before.fleet();
        let mut victims = VictimSearch::new(fleet, true);
        let own_priority = victims.ranks.priority(fleet, spec);
        let resources: Vec<&str> = spec.resources().collect();

        let mut by_priority = BTreeMap::<i32, Vec<(NodeId, NodeSearch)>>::new();
        for node in suited.iter() {
            let mut evictions = victims.on(node, |resident, priority| {
                if resident.workload.queue() == spec.queue() {
                    priority < own_priority && !matches!(targets, Targets::Borrowers(_))
                } else {
                    !matches!(targets, Targets::OwnQueue)
                }
            });
            if let Some(budgets) = budgets {
                budgets.keep_allowed(fleet, &mut evictions);
            }
            if let Targets::Borrowers(reclaim) | Targets::Both(reclaim) = targets {
                reclaim.keep_borrowed(fleet, &mut evictions);
            } else if fleet.has_queues() {
                // What would fall with a victim may be another team's.
                evictions.retain(|set| set.workloads(fleet).all(|own| own.queue() == spec.queue()));
            }
            if evictions.is_empty() {
                continue;
            }
            let mut search = NodeSearch::new(fleet.node(node), evictions, &resources);
            if let Some(highest) = search.threshold(&fits_on(fleet.node(node), spec)) {
                by_priority.entry(highest).or_default().push((node, search));
            }
        }
        self.has_found_victims |= !by_priority.is_empty();

        let reason = match targets {
            Targets::OwnQueue => reason_by_priority(spec, own_priority),
            _ => reason_by_guarantee(spec),
        };
        for nodes in by_priority.into_values() {
            let mut by_count = BTreeMap::<usize, Tier>::new();
            for (node, search) in nodes {
                if let Some(victims) = search.fewest(&fits_on(fleet.node(node), spec)) {
                    let tier = by_count.entry(victims.count(fleet)).or_default();
                    tier.insert(node, victims.removals(fleet, &reason));
                }
            }
            for tier in by_count.into_values() {
                *spares = rank(pass, spec, tier);
                if !matches!(targets, Targets::Both(_)) {
                    let are_borrowers = matches!(targets, Targets::Borrowers(_));
                    let now = pass.txn.savepoint();
                    pass.leftovers =
                        Leftovers::keep(&request.workload, are_borrowers, &reason, now, spares);
                }
                if preempt_on(pass, spec, spares, lost) {
                    return true;
                }
            }
        }
        false
    }
}

fn reason_by_priority(spec: &WorkloadSpec, priority: i32) -> String {
    format!("preempted by {} (priority {priority})", spec.name)
}

fn reason_by_guarantee(spec: &WorkloadSpec) -> String {
    format!("preempted by {}, for the guarantee of queue {}", spec.name, spec.queue())
}

/// Places one replica on a node that was found for another workload like its own. Returns whether
/// it did.
fn preempt_on_leftovers(pass: &mut Pass, spec: &WorkloadSpec, lost: &Unplaced) -> bool {
    let Some(mut leftovers) = pass.leftovers.take_if(|leftovers| leftovers.suit(spec)) else {
        return false;
    };
    let reclaim = Reclaim::of(pass.fleet(), spec);
    // It takes borrowed room first, and only while its queue's guarantee is unmet.
    if reclaim.is_some() != leftovers.are_borrowers {
        return false;
    }
    // By priority, its own later replicas have the turn's own spares.
    if reclaim.is_none() && pass.workload(spec).wanted() != Some(1) {
        return false;
    }
    let reason = match reclaim {
        Some(_) => reason_by_guarantee(spec),
        None => reason_by_priority(spec, Ranks::default().priority(pass.fleet(), spec)),
    };
    let Some(spare) = leftovers.next(pass, reclaim.as_ref(), &reason) else { return false };
    pass.leftovers = Some(leftovers);
    preempt_on(pass, spec, &mut vec![spare], lost)
}

/// Judges whether enough residents of `node` are gone: there is room, and no rival is left.
fn fits_on<'a>(node: &Node, spec: &'a WorkloadSpec) -> impl Fn(&Ledger, &[u32]) -> bool + use<'a> {
    let shuns = |owner: &WorkloadSpec, other: &WorkloadSpec| {
        owner.anti_affinity.iter().any(|rule| {
            owner.selects(rule.selector.as_ref(), other)
                && rule.attribute.text().of(&node.spec).is_some()
        })
    };
    let mut rivals = Vec::new();
    for (at, resident) in node.residents().iter().enumerate() {
        if shuns(spec, &resident.workload) || shuns(&resident.workload, spec) {
            rivals.push(at);
        }
    }
    move |ledger, gone| ledger.fits(spec) && rivals.iter().all(|&at| gone[at] > 0)
}

/// A request that only `nodes` can win.
fn confined_request(
    pass: &Pass,
    spec: &WorkloadSpec,
    nodes: impl IntoIterator<Item = NodeId>,
) -> Request {
    let mut request = pass.request(spec);
    request.filters.drop_last_preference();
    request.filters.confine(NodeSet::of(pass.fleet().node_count(), nodes));
    request
}

/// The scorers choose among the tier's nodes, each as it would be without its victims.
fn rank(pass: &mut Pass, spec: &WorkloadSpec, mut tier: Tier) -> Spares {
    let ranking: Vec<NodeId> = pass.without(tier.values().flatten().cloned(), |pass| {
        let request = confined_request(pass, spec, tier.keys().copied());
        pass.decide(&request, |decision, _| decision.best(usize::MAX))
    });
    ranking.into_iter().rev().filter_map(|node| Some((node, tier.remove(&node)?))).collect()
}

/// Places one replica on the best of `spares` that takes it. Returns whether one did.
fn preempt_on(pass: &mut Pass, spec: &WorkloadSpec, spares: &mut Spares, lost: &Unplaced) -> bool {
    while let Some((node, victims)) = spares.pop() {
        // A gang's victims may have gone with an earlier node's.
        let is_still_there = |victim: &Removal| {
            let allocation = pass.fleet().allocation(&victim.workload, victim.replica);
            allocation.is_some_and(|allocation| allocation.node == victim.node)
        };
        if !victims.iter().all(is_still_there) {
            continue;
        }
        let start = pass.checkpoint();
        let ledger = &pass.fleet().node(node).ledger;
        let lacking = spec.resources().find(|resource| ledger.lacks(spec, resource));
        for victim in &victims {
            pass.remove(victim.clone());
        }
        let mut request = confined_request(pass, spec, [node]);
        // With only its own victims gone, a node may be refused after all.
        let Outcome::Won(mut winners) = standby::choose_with_standby(pass, &mut request) else {
            pass.roll_back(&start);
            continue;
        };
        // What refused the other nodes is in the decision that failed, and not in this one.
        for (_, placement) in &mut winners {
            placement.rejected = rejected_but(lost, &placement.node, lacking);
            placement.verdicts = lost.verdicts.clone();
            placement.verdicts.retain(|verdict| verdict.node != placement.node);
        }
        choose::place_winners(pass, &mut request, winners, victims);
        if pass.workload(spec).missing().is_some_and(|missing| missing < BULK) {
            spares.clear();
        }
        return true;
    }
    false
}

/// The groups of a failed decision, less `node`, which lacked that resource or else held a rival.
fn rejected_but(lost: &Unplaced, node: &str, lacking: Option<&str>) -> Arc<[Rejection]> {
    let mut groups = lost.rejected.to_vec();
    let is_own = |group: &&mut Rejection| match lacking {
        Some(resource) => group.reason == Cause::Insufficient { resource }.to_string(),
        None => group.code == Code::AntiAffinity,
    };
    if let Some(group) = groups.iter_mut().find(is_own) {
        group.count -= 1;
        group.nodes.retain(|name| &**name != node);
    }
    groups.into_iter().filter(|group| group.count > 0).collect()
}
