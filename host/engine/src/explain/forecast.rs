//! When each waiting workload should start: the line is played through, with every replica given
//! the room that is free soonest, within its queue's limit, after those ahead of it have theirs.

use std::collections::{BTreeMap, HashSet};

use super::limit_forecast::LimitForecast;
use crate::base::{Timestamp, limits};
use crate::decide::claims::{Claims, Period};
use crate::schedule::queue::lineup::{Lineup, Unit};
use crate::schedule::reserve::search::{self, Wish};
use crate::schedule::reserve::{self, Start};
use crate::schedule::{Pass, quota};

/// What the workloads that have been played through so far are to get.
struct Promises {
    claims: Claims,
    limits: LimitForecast,
    searches_left: usize,
}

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
    let mut promises = Promises {
        claims: Claims::default(),
        limits: LimitForecast::new(pass.fleet(), pass.now()),
        searches_left: limits::FORECAST_DEPTH,
    };
    while !wanted.is_empty()
        && promises.searches_left > 0
        && let Some(unit) = lineup.pop_unit(pass)
    {
        if unit.iter().any(|spec| pass.options.unrunnable.contains(&spec.policy)) {
            continue;
        }
        let start = promises.serve(pass, &unit);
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

impl Promises {
    /// Promises `unit` all that it lacks. Returns when the first of that is free, if that is known.
    fn serve(&mut self, pass: &Pass, unit: &Unit) -> Option<Timestamp> {
        let fleet = pass.fleet();
        let first = pass.workload(&unit[0]);
        let queue = first.spec.queue();
        let demand = quota::next_demand(fleet, unit);
        let since = first.history.waiting_since.unwrap_or(pass.now());
        let batches = if first.starts_all_at_once() { 1 } else { first.missing().unwrap_or(0) };
        let mut starts = Vec::new();
        for _ in 0..batches.min(self.searches_left) {
            self.searches_left -= 1;
            let Some(allowed) = self.limits.allows_from(fleet, queue, &demand) else { break };
            if allowed == Start::Unknown {
                // It claims no node, but is still ahead of the rest of its queue.
                self.limits.promise(fleet, queue, &demand, None);
                break;
            }
            let wish = Wish::From(allowed);
            let Some(room) = search::soonest(pass, unit, &self.claims, since, wish) else { break };
            let terms = reserve::terms_for(pass, unit, &room);
            for (spec, nodes) in unit.iter().zip(&room.nodes) {
                for &node in nodes {
                    self.claims.add(node, spec, Period::of(terms, pass.now()));
                }
            }
            let run = terms.starts_at.zip(terms.duration);
            let end = run.map(|(start, duration)| start.max(pass.now()) + duration);
            self.limits.promise(fleet, queue, &demand, end);
            starts.push(terms.starts_at);
        }
        starts.first().copied().flatten()
    }
}
