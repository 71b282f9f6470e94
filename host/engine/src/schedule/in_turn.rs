//! Serves the workloads of one request without letting them pass those that wait.

use std::collections::HashSet;
use std::sync::Arc;

use super::queue::lineup::{Lineup, Unit};
use super::queue::wake::{self, Chance, FreedRoom};
use super::queue::{News, turns};
use super::turn::TurnEnd;
use super::{Pass, scale_down, turn};
use crate::fleet::Fleet;

/// Gives each unit in the lineup a turn. A waiting workload that is ahead of one, and that may now
/// fit, goes first. The answer lists such a workload only if something changes for it.
pub(super) fn serve_in_turn(pass: &mut Pass, mut lineup: Lineup) {
    let mut asked = HashSet::new();
    let mut seekers = HashSet::<Arc<str>>::new();
    let mut lowest = i32::MAX;
    let mut lowest_seeker = None;
    for (rank, unit) in lineup.units() {
        asked.insert(rank.name.clone());
        lowest = lowest.min(rank.priority());
        if may_take_room(pass.txn.fleet(), unit) {
            seekers.insert(rank.name.clone());
            lowest_seeker = Some(rank.priority().min(lowest_seeker.unwrap_or(i32::MAX)));
        }
        // A unit that is due is never passed over.
        pass.queue.make_due(&unit[0].name);
    }
    // Room that the request gives up is handed on at once, so that its answer can say to whom.
    let heirs_above = (!pass.answer.removed.is_empty()).then_some(lowest);
    let mut news = News::default();
    if let Some(floor) = lowest_seeker.into_iter().chain(heirs_above).min() {
        news = line_up_waiters(pass, &mut lineup, floor);
    }

    let all_asked = asked.clone();
    let removed_before = pass.answer.removed.len();
    let mut freed = FreedRoom::after(removed_before);
    while !pass.stopped && !asked.is_empty() {
        wake::wake_for_freed_room(pass, &mut freed, &mut lineup);
        let Some(next) = turns::next(pass, &mut lineup, &mut news) else { break };
        let is_heir = heirs_above.is_some_and(|lowest| next.rank.priority() > lowest);
        let placements = pass.answer.placements.len();
        let end = if asked.remove(&next.rank.name) {
            seekers.remove(&next.rank.name);
            turn::serve(pass, &next.unit)
        } else if is_heir || !seekers.is_empty() || pass.answer.removed.len() > removed_before {
            serve_unasked(pass, &next.unit)
        } else {
            // The next pass sees to it, and to the rest of its shape.
            continue;
        };
        next.end(pass, &mut lineup, end);
        for name in wake::wake_drawn(pass, placements, &mut lineup) {
            if all_asked.contains(&name) {
                asked.insert(name.clone());
                seekers.insert(name);
            }
        }
    }
}

fn serve_unasked(pass: &mut Pass, unit: &Unit) -> TurnEnd {
    let changes = pass.answer.placements.len() + pass.answer.removed.len();
    let attempts = pass.attempts.len();
    // Its turn takes it out of the queue, so all that was due for it must be done.
    for spec in unit {
        scale_down::trim(pass, &spec.name);
    }
    let end = turn::serve(pass, unit);
    if pass.answer.placements.len() + pass.answer.removed.len() == changes {
        pass.attempts.truncate(attempts);
    }
    end
}

/// Adds the waiting workloads that may have first call on any room before one of priority `floor`.
/// Returns the news that woke them, which stays noted.
fn line_up_waiters(pass: &mut Pass, lineup: &mut Lineup, floor: i32) -> News {
    let fleet = pass.txn.fleet();
    if !fleet.has_waiters_or_drains() {
        return News::default();
    }
    // Between queues, priority says nothing about who is ahead.
    let floor = if fleet.has_queues() { i32::MIN } else { floor };
    let news = pass.queue.news(fleet);
    let mut candidates = pass.queue.waiting(fleet, &news);
    candidates.extend(pass.queue.due().iter().filter_map(|name| fleet.workload_spec(name)));
    for spec in candidates {
        if lineup.ranks.priority(fleet, spec) < floor {
            continue;
        }
        let is_due = pass.queue.due().contains(spec.name.as_str());
        match if is_due { Chance::Unknown } else { wake::chance(pass, spec, &news) } {
            Chance::None => continue,
            Chance::WhileRoomLasts => {}
            Chance::Unknown => pass.queue.make_due(&spec.name),
        }
        lineup.add(fleet, spec);
    }
    for (shape, priority) in pass.queue.parked_concerned(&news) {
        if priority >= floor {
            lineup.add_parked(shape);
        }
    }
    news
}

/// Whether its turn can put anything on a node.
fn may_take_room(fleet: &Fleet, unit: &Unit) -> bool {
    unit.iter().any(|spec| fleet.indexes.short.contains(spec.name.as_str()))
        || !fleet.indexes.closed.is_empty()
}
