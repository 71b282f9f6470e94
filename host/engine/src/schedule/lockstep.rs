//! Searches for the best nodes for a new lockstep group.
//!
//! Growing a group from the best node goes wrong where that node is far from the rest. So groups are
//! grown from several nodes, and the best of them then trades members while that raises its score.
//! The search only supposes placements, and leaves the fleet as it is.

use super::Pass;
use crate::base::limits;
use crate::decide::decision::Request;
use crate::fleet::{NodeId, NodeSet};
use crate::model::spec::{Kind, WorkloadSpec};

/// The next best nodes that are tried in the place of one member.
const SUBSTITUTES: usize = 3;
/// Times that the search goes through the members, looking for a trade.
const TRADING_ROUNDS: usize = 4;
/// A gain below this could be an error of rounding.
const LEAST_GAIN: f64 = 1e-9;

/// Some nodes, and the sum of their totals, each beside the others.
struct Group {
    members: Vec<NodeId>,
    score: f64,
}

/// One search, and what is left of its budget.
struct Search<'s, 'p> {
    pass: &'s mut Pass<'p>,
    spec: &'s WorkloadSpec,
    count: usize,
    /// A step is one walk over the nodes: a decision, or the distances to one more member.
    steps_left: usize,
}

/// The nodes of a better group than the one that grows from the best node, if it finds one.
pub(super) fn better_group(pass: &mut Pass, spec: &WorkloadSpec) -> Option<NodeSet> {
    if !is_worth_searching(pass, spec) {
        return None;
    }
    let count = pass.workload(spec).missing()?;
    let node_count = pass.fleet().node_count();
    let steps_left = limits::LOCKSTEP_ROWS / node_count.max(1);
    let mut search = Search { pass, spec, count, steps_left };
    if count < 2 || steps_left < 2 * search.steps_to_grow() {
        return None;
    }

    let mut starts = search.best_beside(&[], usize::MAX);
    if starts.len() <= count {
        return None;
    }
    let mut best = search.grow(starts.remove(0));
    let plain_score = best.as_ref().map_or(f64::NEG_INFINITY, |group| group.score);
    let mut seen = NodeSet::of(node_count, best.iter().flat_map(|group| group.members.clone()));
    for _ in 1..limits::LOCKSTEP_STARTS {
        if starts.is_empty() || !search.spend(search.steps_to_grow()) {
            break;
        }
        // A member of an earlier group would mostly grow that group again.
        let fresh = starts.iter().position(|&node| !seen.contains(node));
        let Some(group) = search.grow(starts.remove(fresh.unwrap_or(0))) else { continue };
        for &member in &group.members {
            seen.insert(member);
        }
        if best.as_ref().is_none_or(|best| group.score > best.score + LEAST_GAIN) {
            best = Some(group);
        }
    }

    let mut best = best?;
    for _ in 0..TRADING_ROUNDS {
        if !search.trade(&mut best) {
            break;
        }
    }
    if best.score <= plain_score + LEAST_GAIN {
        return None;
    }
    Some(NodeSet::of(node_count, best.members))
}

/// Whether a search could find a better group than placing its members one by one.
///
/// Where distances count for nothing, the best nodes one by one are the best group. A group's score
/// leaves out `spread` and affinity among its own members, so a search would work against those.
fn is_worth_searching(pass: &Pass, spec: &WorkloadSpec) -> bool {
    spec.kind == Kind::Lockstep
        && pass.workload(spec).replicas.is_empty()
        && pass.fleet().has_links()
        && pass.policies.of(spec).weighs_distances(spec)
        && spec.spread.is_empty()
        && !spec.is_drawn_to(spec)
}

impl Search<'_, '_> {
    fn steps_to_grow(&self) -> usize {
        3 * self.count
    }

    /// Returns whether the budget had that many steps.
    fn spend(&mut self, steps: usize) -> bool {
        let Some(left) = self.steps_left.checked_sub(steps) else { return false };
        self.steps_left = left;
        true
    }

    /// A request for one more member.
    fn request_beside(&self, members: &[NodeId]) -> Request {
        let mut request = self.pass.request(self.spec);
        request.filters.prefer_domains(self.pass.view(self.spec), self.spec);
        for &member in members {
            request.suppose(self.pass.fleet(), member);
        }
        request
    }

    fn best_beside(&mut self, members: &[NodeId], count: usize) -> Vec<NodeId> {
        let request = self.request_beside(members);
        self.pass.decide(&request, |decision, _| decision.best(count))
    }

    /// Adds the best node beside the members so far, until there are enough.
    fn grow(&mut self, start: NodeId) -> Option<Group> {
        let mut members = vec![start];
        let mut request = self.request_beside(&members);
        while members.len() < self.count {
            let next = self.pass.decide(&request, |decision, _| decision.best(1).pop())?;
            request.suppose(self.pass.fleet(), next);
            members.push(next);
        }
        Some(self.scored(members))
    }

    fn scored(&mut self, mut members: Vec<NodeId>) -> Group {
        let fleet = self.pass.fleet();
        // In order of name, so that the same nodes always have the same sum.
        members.sort_by_key(|&node| fleet.name(node));
        let mut request = self.pass.request(self.spec).among(fleet, &members);
        request.filters.drop_all_preferences();
        request.filters.confine(NodeSet::of(fleet.node_count(), members.iter().copied()));
        let score = self.pass.decide(&request, |decision, _| {
            members.iter().map(|&member| decision.total(member)).sum()
        });
        Group { members, score }
    }

    /// Tries other nodes in the place of each member. Returns whether the group is now better.
    fn trade(&mut self, group: &mut Group) -> bool {
        let mut has_gained = false;
        for leaving in group.members.clone() {
            if !self.spend((1 + SUBSTITUTES) * (self.count + 1)) {
                return false;
            }
            let mut rest = group.members.clone();
            rest.retain(|&member| member != leaving);
            let mut substitutes = self.best_beside(&rest, SUBSTITUTES + 1);
            substitutes.retain(|&node| node != leaving);
            for substitute in substitutes.into_iter().take(SUBSTITUTES) {
                let traded = self.scored([rest.as_slice(), &[substitute]].concat());
                if traded.score > group.score + LEAST_GAIN {
                    *group = traded;
                    has_gained = true;
                }
            }
        }
        has_gained
    }
}
