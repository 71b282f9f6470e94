//! Serves the workloads of one request without letting them pass those that wait.

use std::collections::HashSet;

use super::queue::lineup::{Lineup, Unit};
use super::queue::wake::{self, FreedRoom, Hope};
use super::{Pass, scale_down, turn};
use crate::fleet::rank::Rank;
use crate::fleet::{Fleet, NodeId};

/// Gives each unit in the lineup a turn. A waiting workload that is ahead of one, and that may now
/// fit, goes first. The answer lists such a workload only if something changes for it.
pub(super) fn serve_in_turn(pass: &mut Pass, mut lineup: Lineup) {
    let asked: HashSet<_> = lineup.units.keys().map(|rank| rank.name.clone()).collect();
    let opened = line_up_those_ahead(pass, &mut lineup);
    let mut freed = FreedRoom::after(pass.answer.removed.len());
    while !pass.stopped {
        wake::wake_for_freed_room(pass, &mut freed, &mut lineup);
        let Some((rank, unit)) = lineup.units.pop_first() else { break };
        let placements = pass.answer.placements.len();
        if asked.contains(&rank.name) {
            turn::serve(pass, &unit);
        } else if wake::is_still_hopeful(pass, &unit, &opened) {
            serve_unasked(pass, &unit);
        }
        wake::wake_drawn(pass, &rank, placements, &mut lineup);
    }
}

fn serve_unasked(pass: &mut Pass, unit: &Unit) {
    let changes = pass.answer.placements.len() + pass.answer.removed.len();
    let attempts = pass.attempts.len();
    // Its turn takes it out of the queue, so all that was due for it must be done.
    for spec in unit {
        scale_down::trim(pass, &spec.name);
    }
    turn::serve(pass, unit);
    if pass.answer.placements.len() + pass.answer.removed.len() == changes {
        pass.attempts.truncate(attempts);
    }
}

/// Adds the waiting workloads that have first call on any room. Returns the nodes that woke them.
fn line_up_those_ahead(pass: &mut Pass, lineup: &mut Lineup) -> Vec<NodeId> {
    let fleet = pass.txn.fleet();
    if !fleet.has_waiters_or_drains() {
        return Vec::new();
    }
    let last_seeker = lineup.units.iter().rev().find(|(_, unit)| may_take_room(fleet, unit));
    let last_seeker: Option<Rank> = last_seeker.map(|(rank, _)| rank.clone());
    // Room that the request gives up is handed on at once, so that its answer can say to whom.
    let mut heirs_above = None;
    if !pass.answer.removed.is_empty() {
        heirs_above = lineup.units.keys().next_back().map(Rank::priority);
    }
    let Some(floor) = last_seeker.iter().map(Rank::priority).chain(heirs_above).min() else {
        return Vec::new();
    };

    let news = pass.queue.news(fleet);
    let mut candidates = pass.queue.waiting(fleet, &news);
    candidates.extend(pass.queue.due().iter().filter_map(|name| fleet.workload_spec(name)));
    for spec in candidates {
        let priority = lineup.ranks.priority(fleet, spec);
        if priority < floor {
            continue;
        }
        let is_due = pass.queue.due().contains(spec.name.as_str());
        let hope = if is_due { Hope::Unknown } else { wake::hope(pass, spec, &news) };
        if hope == Hope::None {
            continue;
        }
        let is_ahead = heirs_above.is_some_and(|lowest| priority > lowest)
            || Some(lineup.ranks.of(fleet, spec)) < last_seeker;
        if is_ahead {
            if hope == Hope::Unknown {
                pass.queue.make_due(&spec.name);
            }
            lineup.add(fleet, spec);
        }
    }
    news.opened
}

/// Whether its turn can put anything on a node.
fn may_take_room(fleet: &Fleet, unit: &Unit) -> bool {
    unit.iter().any(|spec| fleet.indexes.short.contains(spec.name.as_str()))
        || !fleet.indexes.closed.is_empty()
}
