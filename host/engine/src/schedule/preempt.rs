//! Makes room for a replica that fits nowhere, by evicting replicas of lower priority.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Placer;
use super::outcome::Outcome;
use super::victims::{Search, VictimSearch};
use crate::decide::decision::Request;
use crate::fleet::{Ledger, NodeId, NodeSet};
use crate::model::answer::{Code, Rejection, Removal, Unplaced};
use crate::model::spec::WorkloadSpec;

/// Nodes whose victims are equally low and equally few, each with those victims.
type Tier = BTreeMap<NodeId, Vec<Removal>>;

/// A tier's nodes in the scorers' order, the best last.
pub(crate) type Spares = Vec<(NodeId, Vec<Removal>)>;

/// With this many replicas to go, a tier is used up before the whole fleet is searched again.
const BULK: usize = 16;

/// The groups of a failed decision, less `node`, which lacked that resource or else held a rival.
fn rejected_but(lost: &Unplaced, node: &str, lacking: Option<&str>) -> Arc<[Rejection]> {
    let mut groups = lost.rejected.to_vec();
    let is_own = |group: &&mut Rejection| match lacking {
        Some(resource) => group.reason == format!("not enough {resource}"),
        None => group.code == Code::AntiAffinity,
    };
    if let Some(group) = groups.iter_mut().find(is_own) {
        group.count -= 1;
        group.nodes.retain(|it| &**it != node);
    }
    groups.into_iter().filter(|it| it.count > 0).collect()
}

impl Placer<'_> {
    /// Returns whether it placed the request's next replica. If not, nobody was evicted.
    /// `spares` carries equally good nodes over to the next replica.
    pub(crate) fn preempt(
        &mut self,
        request: &Request,
        lost: &Unplaced,
        spares: &mut Spares,
    ) -> bool {
        if self.preempt_on(&request.workload, spares, lost) {
            return true;
        }
        let (fleet, spec) = (self.fleet.clone(), &*request.workload);
        let mut strike = VictimSearch::new(&fleet, true);
        let (own, resources) =
            (strike.ranks.priority(&fleet, spec), spec.resources().collect::<Vec<_>>());
        let fits_on = |node: NodeId| {
            let node = fleet.node(node);
            let shuns = |a: &WorkloadSpec, b: &WorkloadSpec| {
                a.anti_affinity.iter().any(|it| {
                    a.selects(it.selector.as_ref(), b)
                        && it.attribute.text().of(&node.spec).is_some()
                })
            };
            let rivals = node
                .residents()
                .iter()
                .enumerate()
                .filter(|(_, it)| shuns(spec, &it.workload) || shuns(&it.workload, spec));
            let rivals: Vec<usize> = rivals.map(|(at, _)| at).collect();
            move |ledger: &Ledger, gone: &[u32]| {
                ledger.fits(spec) && rivals.iter().all(|&at| gone[at] > 0)
            }
        };

        let mut by_priority = BTreeMap::<i32, Vec<(NodeId, Search)>>::new();
        for node in request.filters.suited(self.view(&fleet), Some(Code::AntiAffinity)).iter() {
            let bundles = strike.on(node, |_, priority| priority < own);
            if !bundles.is_empty() {
                let mut search = Search::new(fleet.node(node), bundles, &resources);
                if let Some(highest) = search.threshold(&fits_on(node)) {
                    by_priority.entry(highest).or_default().push((node, search));
                }
            }
        }
        self.was_balked |= !by_priority.is_empty();
        let reason = format!("preempted by {} (priority {own})", spec.name);
        by_priority.into_values().any(|nodes| {
            let mut by_count = BTreeMap::<usize, Tier>::new();
            for (node, search) in nodes {
                if let Some(victims) = search.fewest(&fits_on(node)) {
                    by_count
                        .entry(victims.count())
                        .or_default()
                        .insert(node, victims.removals(&fleet, &reason));
                }
            }
            by_count.into_values().any(|tier| {
                *spares = self.rank(spec, tier);
                self.preempt_on(spec, spares, lost)
            })
        })
    }

    fn confined_request(
        &self,
        spec: &WorkloadSpec,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> Request {
        let mut request = self.request(spec);
        request.filters.drop_preferences();
        request.filters.confine(NodeSet::of(self.fleet.node_count(), nodes));
        request
    }

    /// The scorers choose among the tier's nodes, each as it would be without its victims.
    fn rank(&mut self, spec: &WorkloadSpec, mut tier: Tier) -> Spares {
        let ranking: Vec<NodeId> = self.without(tier.values().flatten().cloned(), |placer| {
            let request = placer.confined_request(spec, tier.keys().copied());
            placer.decide(&request, |decision, _| decision.best(usize::MAX))
        });
        ranking.into_iter().rev().filter_map(|node| Some((node, tier.remove(&node)?))).collect()
    }

    fn preempt_on(&mut self, spec: &WorkloadSpec, spares: &mut Spares, lost: &Unplaced) -> bool {
        while let Some((node, victims)) = spares.pop() {
            // A gang's victims may have gone with an earlier node's.
            if !victims.iter().all(|it| {
                self.fleet
                    .allocation(&it.workload, it.replica)
                    .is_some_and(|own| own.node == it.node)
            }) {
                continue;
            }
            let (start, ledger) = (self.checkpoint(), &self.fleet.node(node).ledger);
            let lacking = spec
                .resources()
                .find(|it| ledger.need(spec, it) > ledger.account(it).map_or(0, |it| it.room()));
            victims.iter().for_each(|victim| self.remove(victim.clone()));
            let mut request = self.confined_request(spec, [node]);
            // With only its own victims gone, a node may be refused after all.
            let Outcome::Won(mut winners) = self.choose_with_standby(&mut request) else {
                self.roll_back(&start);
                continue;
            };
            // What refused the other nodes is in the decision that failed, and not in this confined one.
            for (_, placement) in &mut winners {
                placement.rejected = rejected_but(lost, &placement.node, lacking);
                placement.verdicts =
                    lost.verdicts.iter().filter(|it| it.node != placement.node).cloned().collect();
            }
            self.seat_winners(&mut request, winners, victims);
            if self.workload(spec).missing().is_some_and(|missing| missing < BULK) {
                spares.clear();
            }
            return true;
        }
        false
    }
}
