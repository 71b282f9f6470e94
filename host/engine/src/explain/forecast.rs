//! When each waiting workload should start: the line is played through, with every replica given
//! the room that is free soonest after those ahead of it have theirs.

use std::collections::{BTreeMap, HashSet};

use crate::base::{Timestamp, limits};
use crate::decide::claims::{Claims, Period};
use crate::fleet::queues::quota::QueueAmounts;
use crate::schedule::queue::lineup::{Lineup, Unit};
use crate::schedule::reserve::{self, search};
use crate::schedule::{Pass, quota};

/// The start of the next replica of each of the `wanted` workloads for which one can be known.
/// `lineup` has all the waiting workloads.
pub(crate) fn starts(
    pass: &mut Pass,
    mut lineup: Lineup,
    mut wanted: HashSet<&str>,
) -> BTreeMap<String, Timestamp> {
    let mut starts = BTreeMap::new();
    if pass.fleet().nodes().all(|node| node.forecast().ends().is_empty()) {
        return starts;
    }
    let savepoint = pass.txn.savepoint();
    let mut claims = Claims::default();
    let mut searches_left = limits::FORECAST_DEPTH;
    while !wanted.is_empty()
        && searches_left > 0
        && let Some(unit) = lineup.pop_unit(pass)
    {
        if unit.iter().any(|spec| pass.options.unrunnable.contains(&spec.policy)) {
            continue;
        }
        let start = claim_room(pass, &unit, &mut claims, &mut searches_left);
        for spec in &unit {
            if wanted.remove(spec.name.as_str())
                && let Some(start) = start.filter(|&start| start >= pass.now())
            {
                starts.insert(spec.name.clone(), start);
            }
        }
        pass.txn.suppose_placed(&unit);
    }
    pass.txn.roll_back(&savepoint);
    starts
}

/// Adds claims for all that `unit` lacks. Returns when the first of them begins, if that is known.
fn claim_room(
    pass: &Pass,
    unit: &Unit,
    claims: &mut Claims,
    searches_left: &mut usize,
) -> Option<Timestamp> {
    let fleet = pass.fleet();
    let first = pass.workload(&unit[0]);
    // When a queue will be back under its limit is not forecast.
    let demand = quota::next_demand(fleet, unit);
    if fleet.queues().over_limit(first.spec.queue(), &demand, &QueueAmounts::default()).is_some() {
        return None;
    }
    let since = first.history.waiting_since.unwrap_or(pass.now());
    let batches = if first.starts_all_at_once() { 1 } else { first.missing().unwrap_or(0) };
    let mut starts = Vec::new();
    for _ in 0..batches.min(*searches_left) {
        *searches_left -= 1;
        let Some(room) = search::soonest(pass, unit, claims, since, true) else { break };
        let terms = reserve::terms_for(pass, unit, &room);
        for (spec, nodes) in unit.iter().zip(&room.nodes) {
            for &node in nodes {
                claims.add(node, spec, Period::of(terms, pass.now()));
            }
        }
        starts.push(terms.starts_at);
    }
    starts.first().copied().flatten()
}
