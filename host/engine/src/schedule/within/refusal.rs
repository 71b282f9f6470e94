//! Says why no required domain holds a unit: which one came nearest, and what it lacks.

use super::census::{Census, Shape};
use super::domains::Domain;
use super::search::Failure;
use crate::base::wording::{clipped, counted};
use crate::base::{Quantity, limits};
use crate::fleet::{Levels, NodeSet};
use crate::model::answer::{Code, Unplaced};
use crate::model::condition::Constraint;
use crate::schedule::Pass;
use crate::schedule::choose::{self, Outcome};
use crate::schedule::fill::Setback;

/// `domains` are the required ones that suit the unit. `failure` is its best trial, if it had any.
pub(super) fn refuse(
    pass: &mut Pass,
    census: &Census,
    levels: &Levels,
    domains: &[Domain],
    failure: Option<Failure>,
) -> Setback {
    let level = &levels.required()[levels.required_count - 1];
    let decisions: Vec<Unplaced> =
        census.shapes.iter().map(|shape| decision_about(pass, shape, level.written())).collect();
    // The refusal shows one member's decision, but a change that helps any of them may lift it.
    let is_plain = census.shapes.iter().zip(&decisions).all(is_for_want_of_room);
    let was_balked = failure.is_some() || (census.shapes.len() > 1 && !is_plain);
    let nearest = domains.iter().min_by(|a, b| {
        let by_room = b.room.progress(&census.need).total_cmp(&a.room.progress(&census.need));
        by_room.then(b.nodes.len().cmp(&a.nodes.len()))
    });

    let mut shown = 0;
    let mut shortfall = None;
    if let Some(at) = decisions.iter().position(|lost| lost.failed_by.is_some()) {
        shown = at;
    } else if let Some(Failure { domain, setback }) = failure {
        let Setback { lost, undone, .. } = setback;
        shown = decisions.iter().position(|own| own.workload == lost.workload).unwrap_or(0);
        shortfall = Some(format!("{domain}, takes {undone}, and then {}", lost.reason));
    } else if let Some(domain) = nearest {
        let mut rooms = census.shapes.iter().zip(&domain.room.0);
        let lack = match rooms.position(|(shape, &slots)| slots < shape.wanted) {
            Some(at) => {
                shown = at;
                lack_of_shape(pass, &census.shapes[at], domain, domain.room.0[at])
            }
            None => lack_in_all(census, domain),
        };
        shortfall = Some(format!("{}, {lack}", domain.name));
    } else if let Some(at) = census.shapes.iter().position(|shape| shape.suited.is_empty()) {
        // No node suits it anywhere, which its own decision says best.
        shown = at;
    }

    let mut lost = decisions[shown].clone();
    if let Some(shortfall) = shortfall {
        let reason = format!("no {level} holds it whole; the nearest, {shortfall}");
        lost.reason = clipped(&reason, limits::REASON_BYTES).into();
    }
    Setback { lost, undone: 0, was_balked, lacks_domain: true }
}

/// Whether only a node that opens can change the shape's decision.
fn is_for_want_of_room((shape, lost): (&Shape, &Unplaced)) -> bool {
    lost.rejected.iter().all(|group| match group.code {
        Code::Down | Code::Draining | Code::Ineligible | Code::Pinned | Code::Taint => true,
        Code::Insufficient | Code::Failover | Code::Within => true,
        Code::Constraint => shape.spec.constraints.iter().all(Constraint::is_lasting),
        _ => false,
    })
}

/// The decision over the whole fleet, in which the nodes that would take one replica are refused
/// for their domain.
fn decision_about(pass: &mut Pass, shape: &Shape, level: &str) -> Unplaced {
    let mut request = Shape::request(pass, &shape.spec);
    let reason = format!("its {level} cannot hold the rest");
    request.filters.keep_off(shape.feasible.clone(), Code::Within, &reason);
    loop {
        match choose::choose(pass, &mut request) {
            Outcome::Lost(lost) => return lost,
            // A scorer that faulted during the count has answered this time.
            Outcome::Won(_) => {
                let all = NodeSet::all(pass.fleet().node_count());
                request.filters.keep_off(all, Code::Within, &reason);
            }
        }
    }
}

/// A phrase such as `has room for 3 of 4 replicas, and lacks 8 gpu`.
fn lack_of_shape(pass: &mut Pass, shape: &Shape, domain: &Domain, slots: u64) -> String {
    let fleet = pass.fleet();
    let mut suited = NodeSet::of(fleet.node_count(), domain.nodes.iter().copied());
    let whole = suited.clone();
    suited.keep(&shape.suited);
    let most = shape.most_per_node();

    let mut lacks = Vec::new();
    let nodes_lacking = shape.wanted.div_ceil(most).saturating_sub(suited.count() as u64);
    if nodes_lacking > 0 {
        lacks.push(counted(nodes_lacking as usize, "node"));
    }
    // What more nodes would bring with them is not lacking twice.
    let wanted = shape.wanted.min(most * suited.count() as u64);
    for (resource, amount) in shape.spec.demands() {
        let each = suited.iter().map(|node| shape.slots_by(&fleet.node(node).ledger, resource));
        let short = wanted.saturating_sub(each.map(|slots| slots.min(most)).sum());
        if short > 0 {
            let milli = u128::from(short) * u128::from(amount.milli());
            lacks.push(format!("{} {resource}", Quantity::readable(milli)));
        }
    }

    let mut phrase =
        format!("has room for {slots} of {}", counted(shape.wanted as usize, "replica"));
    if !lacks.is_empty() {
        phrase += &format!(", and lacks {}", lacks.join(" and "));
    }
    let mut request = Shape::request(pass, &shape.spec);
    request.filters.confine(whole.clone());
    let mut rejected = pass.decide(&request, |decision, _| decision.rejected.clone());
    if whole.count() < pass.fleet().node_count() {
        // The first group is the nodes outside the domain.
        rejected.remove(0);
    }
    for group in rejected {
        if lacks.is_empty() || group.code != Code::Insufficient {
            phrase += &format!("; {} ({})", group.reason, counted(group.count, "node"));
        }
    }
    phrase
}

/// For a domain that has room for each member alone.
fn lack_in_all(census: &Census, domain: &Domain) -> String {
    let mut lacking = census.need.clone();
    lacking.subtract(&domain.room);
    let mut lacks = Vec::new();
    for (resource, &milli) in census.resources.iter().zip(&lacking.0[census.shapes.len()..]) {
        if milli > 0 {
            lacks.push(format!("{} {resource}", Quantity::readable(milli.into())));
        }
    }
    format!("lacks {} for all the members together", lacks.join(" and "))
}
