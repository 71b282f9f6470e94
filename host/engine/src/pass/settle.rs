//! Who gets a turn, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Placer;
use crate::answer::Answer;
use crate::fleet::{NodeId, Workload, mark};
use crate::limits;
use crate::order::{Rank, Ranks};
use crate::spec::{Status, WorkloadSpec};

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
        self.fleet.agenda.suspect = self.fleet.node_names().map(Arc::<str>::from).collect();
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

    /// Reviews, and serves those of `names` that come before `last`.
    pub(crate) fn run_up_to<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
        last: &'n str,
    ) {
        self.review(true);
        for unit in self.line_up(names.into_iter().chain([last])) {
            match unit.iter().position(|it| it.name == last) {
                Some(at) => return unit[..at].iter().for_each(|it| _ = self.fill(it, false)),
                None => self.serve(&unit),
            }
        }
    }

    fn settle(&mut self, timers: bool) {
        let (mut ranks, mut queue) = (Ranks::default(), BTreeMap::new());
        for round in 0..ROUNDS {
            self.review(timers && round == 0);
            self.wake(timers && round == 0);
            self.enqueue(&mut queue, &mut ranks);
            if self.stopped || (queue.is_empty() && !self.retire_followers()) {
                return;
            }
            while let Some((_, unit)) = queue.pop_first() {
                let held = self.held(&unit);
                self.serve(&unit);
                // A gang has let go, and those ahead of it have first call on its room.
                if self.held(&unit) < held {
                    self.review(false);
                    self.wake(false);
                    self.enqueue(&mut queue, &mut ranks);
                }
            }
        }
    }

    fn held(&self, unit: &Unit) -> usize {
        unit.iter().map(|it| self.workload(it).replicas.len()).sum()
    }

    fn enqueue(&mut self, queue: &mut BTreeMap<Rank, Unit>, ranks: &mut Ranks) {
        let due = self.fleet.agenda.due.clone();
        self.add_units(due.iter().map(|name| &**name), queue, ranks);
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

    /// Makes due the waiting workloads that have cause for new hope.
    fn wake(&mut self, timers: bool) {
        let agenda = &mut self.fleet.agenda;
        let (opened, reopened) =
            (std::mem::take(&mut agenda.opened), std::mem::take(&mut agenda.reopened));
        let last = if timers { agenda.tended_at.replace(self.now) } else { None };
        let (fleet, agenda) = (&*self.fleet, &self.fleet.agenda);
        let opened: Vec<NodeId> = opened.iter().filter_map(|name| fleet.node_id(name)).collect();
        let stirred = reopened || !opened.is_empty();

        let mut waiting: Vec<&str> = agenda.restless.iter().map(|name| &**name).collect();
        if stirred || timers {
            waiting.extend(agenda.short.iter().map(|name| &**name));
            let draining = self
                .closed_nodes(Status::Draining)
                .into_iter()
                .flat_map(|node| fleet.node(node).residents());
            waiting
                .extend(draining.filter(|it| it.is_movable()).map(|it| it.workload.name.as_str()));
        }
        let hopeful = |workload: &&Workload| {
            let (spec, policy) = (&workload.spec, self.policy_of(&workload.spec));
            let starves_at =
                workload.history.waiting_since.and_then(|since| policy.reserve_after.ends(since));
            let has_room = |&node: &NodeId| {
                let node = fleet.node(node);
                node.ledger.fits(spec) && !(spec.is_one_per_node() && node.hosts(&spec.name))
            };
            let may_reserve = starves_at.is_some_and(|at| at <= self.now)
                && (spec.anchor().is_some() || agenda.reserving.len() < limits::RESERVATIONS);
            let is_large_enough = |&node: &NodeId| {
                spec.demands().all(|(resource, amount)| {
                    fleet
                        .node(node)
                        .ledger
                        .account(resource)
                        .is_some_and(|it| amount <= it.capacity)
                })
            };
            // A scorer that has failed it in this pass would only fail it again.
            !self.turns.has_faulted(&spec.name)
                && (reopened
                    || (timers && starves_at.is_some_and(|at| last < Some(at) && at <= self.now))
                    || (agenda.restless.contains(spec.name.as_str())
                        && (timers || stirred || self.turns.is_outdated(&spec.name, &self.answer)))
                    || (stirred
                        && (spec.gang.is_some() || policy.preemption || opened.len() > FEW_NODES))
                    || opened
                        .iter()
                        .any(|node| has_room(node) || (may_reserve && is_large_enough(node))))
        };
        let woken =
            waiting.into_iter().filter_map(|name| fleet.workloads().get(name)).filter(hopeful);
        for spec in woken.map(|it| it.spec.clone()).collect::<Vec<_>>() {
            mark(&mut self.fleet.agenda.due, &spec.name, true);
        }
    }

    /// In name order.
    pub(super) fn closed_nodes(&self, status: Status) -> Vec<NodeId> {
        let closed = self.fleet.agenda.closed.iter().filter_map(|name| self.fleet.node_id(name));
        closed.filter(|&node| self.fleet.node(node).spec.status() == status).collect()
    }
}
