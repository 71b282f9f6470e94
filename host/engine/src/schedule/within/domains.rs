//! Sorts nodes into domains, and finds few domains that hold a unit between them.

use std::cmp::Ordering;

use super::census::{Census, Room};
use crate::fleet::{Fleet, NodeId, NodeSet};
use crate::model::condition::Grouping;

/// The nodes that agree at each of some levels, and the room that they have for a unit.
pub(super) struct Domain {
    /// Such as `block b1, rack r2`. It is empty for the whole fleet.
    pub name: String,
    pub nodes: Vec<NodeId>,
    pub room: Room,
    /// False for the nodes that lack the label of some level.
    pub is_labelled: bool,
}

/// Some nodes, as one step in narrowing a domain down.
pub(super) struct Selection {
    pub nodes: Vec<NodeId>,
    /// The names of the domains that they make up.
    pub names: Vec<String>,
}

/// The domains among `nodes` that the unit could run in if they had the room, in order of name.
pub(super) fn split(
    fleet: &Fleet,
    census: &Census,
    levels: &[Grouping],
    nodes: &[NodeId],
) -> Vec<Domain> {
    let mut domains = Vec::new();
    for nodes in fleet.group_by_domain(levels, nodes.to_vec()) {
        if nodes.iter().any(|&node| census.shapes.iter().any(|shape| shape.suited.contains(node))) {
            domains.push(Domain {
                name: fleet.domain_name(levels, nodes[0]),
                room: census.room(fleet, &nodes),
                is_labelled: fleet.domain(levels, nodes[0]).is_some(),
                nodes,
            });
        }
    }
    domains
}

/// Few of the domains among `nodes` that hold the unit between them. Those that it is `used` to
/// cost nothing. Then come the roomiest, until one holds the rest: the best such, and of equals the
/// tightest. None if they fall short, or if it would need nodes that are in no domain.
pub(super) fn fewest(
    fleet: &Fleet,
    census: &Census,
    levels: &[Grouping],
    nodes: &[NodeId],
    used: &NodeSet,
) -> Option<Selection> {
    let mut rest = split(fleet, census, levels, nodes);
    rest.retain(|domain| domain.is_labelled);
    let is_used = |domain: &mut Domain| domain.nodes.iter().any(|&node| used.contains(node));
    let mut taken: Vec<Domain> = rest.extract_if(.., is_used).collect();
    let mut need = census.need.clone();
    for domain in &taken {
        need.subtract(&domain.room);
    }
    while need.0.iter().any(|&amount| amount > 0) {
        let next = best_holding(census, &rest, &need).or_else(|| roomiest(&rest, &need))?;
        let domain = rest.remove(next);
        need.subtract(&domain.room);
        taken.push(domain);
    }
    let mut selection = Selection { nodes: Vec::new(), names: Vec::new() };
    for domain in taken {
        selection.nodes.extend(domain.nodes);
        selection.names.push(domain.name);
    }
    selection.names.sort();
    Some(selection)
}

fn best_holding(census: &Census, domains: &[Domain], need: &Room) -> Option<usize> {
    let holding = domains.iter().enumerate().filter(|(_, domain)| domain.room.holds(need));
    let merits = holding.map(|(at, domain)| {
        (at, Merit { points: census.estimate(&domain.nodes, need), times: domain.room.times(need) })
    });
    let (at, _) = merits.min_by(|(_, a), (_, b)| a.order(b))?;
    Some(at)
}

fn roomiest(domains: &[Domain], need: &Room) -> Option<usize> {
    let all = domains.iter().map(|domain| domain.room.progress(need)).enumerate();
    let useful = all.filter(|&(_, progress)| progress > 0.0);
    let (at, _) = useful.min_by(|(_, a), (_, b)| b.total_cmp(a))?;
    Some(at)
}

/// How good a domain is for a unit that it holds.
#[derive(Clone, Copy)]
pub(super) struct Merit {
    /// By the policy.
    pub points: f64,
    /// How many times over it holds the unit.
    pub times: f64,
}

impl Merit {
    /// The most points first, and of equals the tightest.
    pub fn order(&self, other: &Self) -> Ordering {
        other.points.total_cmp(&self.points).then(self.times.total_cmp(&other.times))
    }
}
