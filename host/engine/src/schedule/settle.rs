//! Who gets a turn, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Placer;
use super::wake::FreedRoom;
use crate::base::wording::some_of;
use crate::fleet::Fleet;
use crate::fleet::rank::{Rank, Ranks};
use crate::fleet::{NodeId, Suspects, mark};
use crate::model::answer::Answer;
use crate::model::spec::{Kind, Status, WorkloadSpec};

/// A gang's workloads, anchors first; or one workload alone.
pub(crate) type Unit = Vec<Arc<WorkloadSpec>>;

/// Each round changes something, so this only guards against rules that undo each other.
const ROUNDS: usize = 1000;

/// The units that are to get a turn, in order.
#[derive(Default)]
pub(crate) struct Queue {
    pub units: BTreeMap<Rank, Unit>,
    pub ranks: Ranks,
}

impl Queue {
    /// Adds the unit that `spec` belongs to, unless it is there already.
    pub fn add(&mut self, fleet: &Fleet, spec: &WorkloadSpec) {
        self.units.entry(self.ranks.of(fleet, spec)).or_insert_with(|| {
            let mut members = fleet.workloads().unit(spec);
            members.sort_by_cached_key(|member| {
                (fleet.anchors(&member.spec).count(), member.history.submitted_at)
            });
            members.into_iter().map(|member| member.spec.clone()).collect()
        });
    }

    pub fn next_priority(&self) -> Option<i32> {
        self.units.keys().next().map(Rank::priority)
    }
}

impl Placer<'_> {
    /// The whole pass, over every node and workload. A second one changes nothing.
    pub fn place_all(mut self) -> Answer {
        self.fleet.agenda.due =
            self.fleet.workload_specs().map(|it| Arc::<str>::from(&*it.name)).collect();
        self.fleet.agenda.suspect = Suspects::All;
        self.settle(true);
        let overbooked = self.fleet.overbooking(self.fleet.node_names());
        let draining = self.fleet.closed_nodes(Status::Draining).into_iter();
        let undrainable: Vec<String> =
            draining.filter_map(|node| self.fleet.undrainable(self.fleet.name(node))).collect();
        let mut answer = self.finish();
        answer.warnings.extend(overbooked);
        answer.warnings.extend(undrainable);
        answer
    }

    /// The same pass, over just what has changed since the last; and with `timers`, over what time
    /// or telemetry may have changed. It answers with its changes alone.
    pub fn tend(mut self, timers: bool) -> Answer {
        self.settle(timers);
        self.turns = Default::default();
        self.finish()
    }

    /// Gives the named workloads, and their gangs, one turn each. Names that the fleet lacks are passed over.
    pub fn place<'n>(mut self, names: impl IntoIterator<Item = &'n str>) -> Answer {
        for unit in self.line_up(names).units.values() {
            self.serve(unit);
        }
        self.finish()
    }

    /// Reviews, and serves those of `names` that come before `last`. Returns a note on `last` and `node`.
    pub(crate) fn run_up_to<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
        last: &'n str,
        node: &str,
    ) -> Option<String> {
        self.review(true);
        for unit in self.line_up(names.into_iter().chain([last])).units.into_values() {
            match unit.iter().position(|it| it.name == last) {
                Some(at) => {
                    let note = self.foresee(&unit, &unit[at], node);
                    unit[..at].iter().for_each(|it| _ = self.fill(it, false));
                    return note;
                }
                None => self.serve(&unit),
            }
        }
        None
    }

    /// What its whole turn would come to that one decision does not show.
    fn foresee(&mut self, unit: &Unit, spec: &WorkloadSpec, node: &str) -> Option<String> {
        let is_group = spec.gang().is_some() || spec.kind == Kind::Lockstep;
        (is_group || self.preempts(spec)).then_some(())?;
        let start = self.checkpoint();
        self.serve(unit);
        let mut placements = self.answer.placements[start.placements..].iter();
        let preemption = placements
            .find(|it| it.workload == spec.name && it.node == node && !it.preempted.is_empty())
            .map(|it| {
                let victims =
                    it.preempted.iter().take(5).map(|it| format!("{}/{}", it.workload, it.replica));
                format!(
                    "{}/{} takes {node} by preempting {}",
                    spec.name,
                    it.replica,
                    some_of(victims, it.preempted.len())
                )
            });
        let setback = self
            .turns
            .shortfall(self.workload(spec))
            .filter(|_| is_group)
            .map(|it| format!("It is not placed, since {}", it.reason));
        self.roll_back(&start);
        preemption.or(setback)
    }

    pub(crate) fn run_rounds(&mut self, timers: bool) {
        let mut queue = Queue::default();
        for round in 0..ROUNDS {
            self.review(timers && round == 0);
            let mut opened = self.wake(timers && round == 0, &mut queue);
            if queue.units.is_empty() && !self.retire_followers() {
                return;
            }
            let mut freed = FreedRoom::after(self.answer.removed.len());
            while !self.stopped {
                self.wake_for_freed_room(&mut freed, &mut queue);
                let Some((_, unit)) = queue.units.pop_first() else { break };
                if !self.is_still_hopeful(&unit, &opened) {
                    continue;
                }
                let held = self.held(&unit);
                self.serve(&unit);
                // A gang has let go, and those ahead of it have first call on its room.
                if self.held(&unit) < held {
                    self.review(false);
                    opened.extend(self.wake(false, &mut queue));
                    freed = FreedRoom::after(self.answer.removed.len());
                }
            }
            if self.stopped {
                // The next pass goes on from here, and so gets further than this one.
                for spec in queue.units.values().flatten() {
                    mark(&mut self.fleet.agenda.due, &spec.name, true);
                }
                return;
            }
        }
    }

    /// The room that woke a unit may have gone to those ahead of it.
    pub(crate) fn is_still_hopeful(&self, unit: &Unit, opened: &[NodeId]) -> bool {
        unit.iter().any(|spec| {
            self.fleet.agenda.due.contains(spec.name.as_str()) || self.has_prospects(spec, opened)
        })
    }

    fn held(&self, unit: &Unit) -> usize {
        unit.iter().map(|it| self.workload(it).replicas.len()).sum()
    }

    /// Queues the named workloads, and frees the room of their surplus replicas before anything is placed.
    pub(crate) fn line_up<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) -> Queue {
        let mut queue = Queue::default();
        for spec in names.into_iter().filter_map(|name| self.fleet.workload_spec(name)) {
            queue.add(self.fleet, spec);
        }
        for spec in queue.units.values().flatten() {
            self.trim(&spec.name);
        }
        queue
    }
}
