//! Serves the workloads of one request without letting them pass those that wait.

use std::collections::HashSet;

use super::Placer;
use super::settle::{Queue, Unit};
use super::wake::{FreedRoom, Hope, News};
use crate::fleet::mark;
use crate::fleet::rank::Rank;

impl Placer<'_> {
    /// Gives each unit in the queue a turn. A waiting workload that is ahead of one, and that may
    /// now fit, goes first. The answer lists such a workload only if something changes for it.
    pub(crate) fn serve_in_turn(&mut self, mut queue: Queue) {
        let asked: HashSet<_> = queue.units.keys().map(|rank| rank.name.clone()).collect();
        let opened = self.queue_those_ahead(&mut queue).opened;
        let mut freed = FreedRoom::after(self.answer.removed.len());
        while !self.stopped {
            self.wake_for_freed_room(&mut freed, &mut queue);
            let Some((rank, unit)) = queue.units.pop_first() else { break };
            if asked.contains(&rank.name) {
                self.serve(&unit);
            } else if self.is_still_hopeful(&unit, &opened) {
                self.serve_unasked(&unit);
            }
        }
    }

    fn serve_unasked(&mut self, unit: &Unit) {
        let changes = self.answer.placements.len() + self.answer.removed.len();
        let turns = self.turns.len();
        // Its turn takes it off the agenda, so all that was due for it must be done.
        for spec in unit {
            self.trim(&spec.name);
        }
        self.serve(unit);
        if self.answer.placements.len() + self.answer.removed.len() == changes {
            self.turns.truncate(turns);
        }
    }

    /// Adds the waiting workloads that have first call on any room, and returns what woke them.
    fn queue_those_ahead(&mut self, queue: &mut Queue) -> News {
        let last_seeker = queue.units.iter().rev().find(|(_, unit)| self.may_take_room(unit));
        let last_seeker: Option<Rank> = last_seeker.map(|(rank, _)| rank.clone());
        // Room that the request gives up is handed on at once, so that its answer can say to whom.
        let lowest = queue.units.keys().next_back().map(Rank::priority);
        let heirs_above = lowest.filter(|_| !self.answer.removed.is_empty());
        let floor = last_seeker.iter().map(Rank::priority).chain(heirs_above).min();
        let Some(floor) = floor.filter(|_| self.fleet.has_waiters_or_drains()) else {
            return News::default();
        };

        let news = News::of(self.fleet);
        let mut due = self.fleet.agenda.due.clone();
        let mut candidates = self.fleet.waiting(&news);
        candidates.extend(due.iter().filter_map(|name| self.fleet.workload_spec(name)));
        for spec in candidates {
            let priority = queue.ranks.priority(self.fleet, spec);
            if priority < floor {
                continue;
            }
            let is_due = due.contains(spec.name.as_str());
            let hope = if is_due { Hope::Unknown } else { self.hope(spec, &news) };
            if hope == Hope::None {
                continue;
            }
            let is_ahead = heirs_above.is_some_and(|lowest| priority > lowest)
                || Some(queue.ranks.of(self.fleet, spec)) < last_seeker;
            if is_ahead {
                mark(&mut due, &spec.name, hope == Hope::Unknown);
                queue.add(self.fleet, spec);
            }
        }
        self.fleet.agenda.due = due;
        news
    }

    /// Whether its turn can put anything on a node.
    fn may_take_room(&self, unit: &Unit) -> bool {
        unit.iter().any(|spec| self.fleet.agenda.short.contains(spec.name.as_str()))
            || !self.fleet.agenda.closed.is_empty()
    }
}
