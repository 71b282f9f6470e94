//! Who gets a turn, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Placer;
use crate::answer::Answer;
use crate::fleet::{NodeId, Suspects, Workload, mark};
use crate::order::{Rank, Ranks};
use crate::spec::{Kind, Status, WorkloadSpec};
use crate::wording::some_of;
use crate::{Timestamp, limits};

/// A gang's workloads, anchors first; or one workload alone.
pub(super) type Unit = Vec<Arc<WorkloadSpec>>;

/// Each round changes something, so this only guards against rules that undo each other.
const ROUNDS: usize = 1000;
/// With more nodes opened than this, a decision is cheaper than looking at each.
const FEW_NODES: usize = 64;

impl Placer<'_> {
    /// The whole pass, over every node and workload. A second one changes nothing.
    pub fn place_all(mut self) -> Answer {
        self.fleet.agenda.due =
            self.fleet.workload_specs().map(|it| Arc::<str>::from(&*it.name)).collect();
        self.fleet.agenda.suspect = Suspects::All;
        self.settle(true);
        let overbooked = self.fleet.overbooking(self.fleet.node_names());
        let mut answer = self.finish();
        answer.warnings.extend(overbooked);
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
        self.line_up(names).iter().for_each(|unit| self.serve(unit));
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
        for unit in self.line_up(names.into_iter().chain([last])) {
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
        (is_group || self.policy_of(spec).preemption).then_some(())?;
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

    /// As [`Placer::place`], but room that the pass frees goes first to waiters of a higher priority.
    pub(super) fn place_in_turn<'n>(
        mut self,
        names: impl Iterator<Item = &'n str> + Clone,
    ) -> Answer {
        let mut units = self.line_up(names.clone());
        if !self.answer.removed.is_empty() && self.fleet.has_waiters() {
            let (fleet, mut ranks) = (self.fleet.clone(), Ranks::default());
            let lowest =
                units.last().and_then(|unit| unit.first()).map(|it| ranks.priority(&fleet, it));
            let waiters = fleet.agenda.short.iter().filter_map(|name| fleet.workload_spec(name));
            let mut all: Vec<&str> = waiters
                .filter(|it| Some(ranks.priority(&fleet, it)) > lowest)
                .map(|it| it.name.as_str())
                .collect();
            names.for_each(|name| all.push(name));
            units = self.line_up(all);
        }
        units.iter().for_each(|unit| self.serve(unit));
        self.finish()
    }

    fn settle(&mut self, timers: bool) {
        let (mut ranks, mut queue, mut opened) = (Ranks::default(), BTreeMap::new(), Vec::new());
        for round in 0..ROUNDS {
            self.review(timers && round == 0);
            opened.clear();
            self.wake(timers && round == 0, &mut opened, &mut queue, &mut ranks);
            if queue.is_empty() && !self.retire_followers() {
                return;
            }
            while let Some((_, unit)) = queue.pop_first().filter(|_| !self.stopped) {
                // The room that woke it may have gone to those ahead of it.
                if !unit.iter().any(|it| {
                    self.fleet.agenda.due.contains(it.name.as_str())
                        || self.has_prospects(it, &opened)
                }) {
                    continue;
                }
                let held = self.held(&unit);
                self.serve(&unit);
                // A gang has let go, and those ahead of it have first call on its room.
                if self.held(&unit) < held {
                    self.review(false);
                    self.wake(false, &mut opened, &mut queue, &mut ranks);
                }
            }
            if self.stopped {
                return self.fleet.reconsider();
            }
        }
    }

    fn held(&self, unit: &Unit) -> usize {
        unit.iter().map(|it| self.workload(it).replicas.len()).sum()
    }

    /// Orders the workloads, and frees the room of their surplus replicas before anything is placed.
    pub(super) fn line_up<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) -> Vec<Unit> {
        let mut queue = BTreeMap::new();
        self.add_units(names, &mut queue, &mut Ranks::default());
        let units: Vec<Unit> = queue.into_values().collect();
        units.iter().flatten().for_each(|spec| self.trim(&spec.name));
        units
    }

    fn add_units<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
        queue: &mut BTreeMap<Rank, Unit>,
        ranks: &mut Ranks,
    ) {
        let fleet = &*self.fleet;
        for spec in names.into_iter().filter_map(|name| fleet.workload_spec(name)) {
            queue.entry(ranks.of(fleet, spec)).or_insert_with(|| {
                let mut members = fleet.workloads().unit(spec);
                members.sort_by_cached_key(|it| {
                    (fleet.anchors(&it.spec).count(), it.history.submitted_at)
                });
                members.into_iter().map(|it| it.spec.clone()).collect()
            });
        }
    }

    /// Queues the workloads that are due, and the waiting ones that have cause for new hope.
    /// It adds to `opened` the nodes that are such a cause.
    fn wake(
        &mut self,
        timers: bool,
        opened: &mut Vec<NodeId>,
        queue: &mut BTreeMap<Rank, Unit>,
        ranks: &mut Ranks,
    ) {
        let agenda = &mut self.fleet.agenda;
        let (names, reopened) =
            (std::mem::take(&mut agenda.opened), std::mem::take(&mut agenda.reopened));
        let last = if timers { agenda.tended_at.replace(self.now) } else { None };
        let (fleet, agenda, stirred) =
            (&*self.fleet, &self.fleet.agenda, reopened || !names.is_empty());
        opened.extend(names.iter().filter_map(|name| fleet.node_id(name)));

        let mut waiting: Vec<&str> = agenda.restless.iter().map(|name| &**name).collect();
        if stirred || timers {
            waiting.extend(agenda.short.iter().map(|name| &**name));
            for node in self.closed_nodes(Status::Draining).into_iter().map(|node| fleet.node(node))
            {
                waiting.extend(
                    node.residents()
                        .iter()
                        .filter(|it| it.is_movable())
                        .map(|it| it.workload.name.as_str()),
                );
                waiting.extend(node.standbys().iter().map(|it| it.workload.name.as_str()));
            }
        }
        // A scorer that has failed it in this pass would only fail it again.
        let waiting = waiting
            .into_iter()
            .filter(|name| !self.turns.has_faulted(name))
            .filter_map(|name| fleet.workloads().get(name));
        let (mut due, mut hopeful) = (agenda.due.clone(), Vec::new());
        for Workload { spec, .. } in waiting {
            let is_restless = agenda.restless.contains(spec.name.as_str());
            if reopened
                || (timers
                    && self.starves_at(spec).is_some_and(|at| last < Some(at) && at <= self.now))
                || (is_restless
                    && (timers || stirred || self.turns.is_outdated(&spec.name, &self.answer)))
                || (stirred
                    && (spec.gang.is_some() || spec.standby.is_some() || opened.len() > FEW_NODES))
            {
                mark(&mut due, &spec.name, true);
            } else if stirred && self.has_prospects(spec, opened) {
                hopeful.push(spec.name.as_str());
            }
        }
        self.add_units(due.iter().map(|name| &**name).chain(hopeful), queue, ranks);
        self.fleet.agenda.due = due;
    }

    pub(super) fn starves_at(&self, spec: &WorkloadSpec) -> Option<Timestamp> {
        self.policy_of(spec).reserve_after.ends(self.workload(spec).history.waiting_since?)
    }

    /// Whether one of `nodes` has room for it, or is large enough to preempt on or to reserve.
    fn has_prospects(&self, spec: &WorkloadSpec, nodes: &[NodeId]) -> bool {
        let has_slot =
            spec.anchor().is_some() || self.fleet.agenda.reserving.len() < limits::RESERVATIONS;
        let may_reserve = has_slot && self.starves_at(spec).is_some_and(|at| at <= self.now);
        let (preempts, is_anchor) = (self.policy_of(spec).preemption, || {
            self.fleet.dependants(&spec.name).next().is_some()
        });
        nodes.iter().map(|&node| self.fleet.node(node)).any(|node| {
            let is_large_enough = || {
                spec.demands().all(|(resource, amount)| {
                    node.ledger.account(resource).is_some_and(|it| amount <= it.capacity)
                })
            };
            let has_victim = || {
                node.residents().iter().any(|it| it.workload.priority() < spec.priority())
                    || is_anchor()
            };
            // A replica that is migrating off the node leaves it open to another.
            !(spec.is_one_per_node()
                && node.hosts(&spec.name)
                && self.fleet.migrating_count(&spec.name) == 0)
                && (node.ledger.fits(spec)
                    || ((may_reserve || (preempts && has_victim())) && is_large_enough()))
        })
    }

    /// In name order.
    pub(super) fn closed_nodes(&self, status: Status) -> Vec<NodeId> {
        let closed = self.fleet.agenda.closed.iter().filter_map(|name| self.fleet.node_id(name));
        closed.filter(|&node| self.fleet.node(node).spec.status() == status).collect()
    }
}
