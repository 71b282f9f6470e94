//! Which waiting workloads are worth another turn, given what has changed since their last.

use super::Placer;
use super::settle::Queue;
use crate::base::{Timestamp, limits};
use crate::fleet::Fleet;
use crate::fleet::rank::Ranks;
use crate::fleet::{NodeId, mark};
use crate::model::spec::{Status, WorkloadSpec};

/// With more nodes opened than this, a decision is cheaper than looking at each.
const FEW_NODES: usize = 64;

/// What has changed since the waiting workloads were last tried.
#[derive(Default)]
pub(crate) struct News {
    /// Nodes that may take what they refused before.
    pub opened: Vec<NodeId>,
    /// Whether anything at all may have changed, as when a policy has.
    reopened: bool,
    readings: bool,
    replicas: bool,
    /// Whether time is looked at, and when it last was.
    timers: bool,
    timers_before: Option<Timestamp>,
}

/// What a waiting workload can hope for from another turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hope {
    None,
    /// An opened node has room for it, unless those ahead of it take that room.
    WhileRoomLasts,
    /// Only a decision can tell.
    Unknown,
}

/// The room that a pass has freed by itself, as when a victim was larger than its preemptor.
pub(crate) struct FreedRoom {
    news: News,
    /// How many of the answer's removals it covers.
    removals: usize,
    /// It has been offered to the waiting workloads above this priority.
    offered_above: i32,
}

impl News {
    /// What the fleet has noted. It stays noted.
    pub fn of(fleet: &Fleet) -> Self {
        let agenda = &fleet.agenda;
        Self {
            opened: agenda.opened.iter().filter_map(|name| fleet.node_id(name)).collect(),
            reopened: agenda.reopened,
            readings: agenda.has_new_readings,
            replicas: agenda.has_new_replicas,
            ..Self::default()
        }
    }

    fn may_have_made_room(&self) -> bool {
        self.reopened || !self.opened.is_empty()
    }
}

impl FreedRoom {
    /// Leaves out the first `removals` of the answer.
    pub fn after(removals: usize) -> Self {
        Self { news: News::default(), removals, offered_above: i32::MAX }
    }
}

impl Fleet {
    /// The workloads that `news` could concern. One may be listed more than once.
    pub(crate) fn waiting(&self, news: &News) -> Vec<&WorkloadSpec> {
        let mut names: Vec<&str> = self.agenda.restless.iter().map(|name| &**name).collect();
        if news.may_have_made_room() || news.timers {
            names.extend(self.agenda.short.iter().map(|name| &**name));
            for node in self.closed_nodes(Status::Draining) {
                let node = self.node(node);
                let movable = node.residents().iter().filter(|resident| resident.is_movable());
                names.extend(movable.map(|resident| resident.workload.name.as_str()));
                names.extend(node.standbys().iter().map(|standby| standby.workload.name.as_str()));
            }
        }
        names.into_iter().filter_map(|name| self.workload_spec(name)).collect()
    }

    /// Whether a workload of `priority` or higher may be owed a turn. If so, a pass must give it
    /// one before a newcomer of that priority takes any room.
    pub fn may_owe_turn_at(&self, priority: i32) -> bool {
        let news = News::of(self);
        let mut candidates: Vec<&WorkloadSpec> =
            self.agenda.due.iter().filter_map(|name| self.workload_spec(name)).collect();
        if news.may_have_made_room() || news.readings {
            candidates.extend(self.waiting(&news));
        } else if news.replicas {
            candidates.extend(self.waiting(&news).into_iter().filter(|spec| spec.limits_skew()));
        }
        let mut ranks = Ranks::default();
        candidates.into_iter().any(|spec| ranks.priority(self, spec) >= priority)
    }

    /// Whether any workload of `priority` or higher waits, with or without hope.
    pub(crate) fn has_waiter_at(&self, priority: i32) -> bool {
        let waiting = self.waiting(&News { reopened: true, ..News::default() });
        let mut ranks = Ranks::default();
        waiting.into_iter().any(|spec| ranks.priority(self, spec) >= priority)
    }

    /// In name order.
    pub(crate) fn closed_nodes(&self, status: Status) -> Vec<NodeId> {
        let closed = self.agenda.closed.iter().filter_map(|name| self.node_id(name));
        closed.filter(|&node| self.node(node).spec.status() == status).collect()
    }
}

impl Placer<'_> {
    /// Queues the workloads that are due, and the waiting ones that may now fit. It takes the news
    /// off the fleet's agenda, and returns the nodes that were opened.
    pub(crate) fn wake(&mut self, timers: bool, queue: &mut Queue) -> Vec<NodeId> {
        let mut news = News { timers, ..News::of(self.fleet) };
        if timers {
            news.timers_before = self.fleet.agenda.tended_at.replace(self.now);
        }
        let mut due = self.fleet.agenda.due.clone();
        self.fleet.assume_settled();

        for spec in self.fleet.waiting(&news) {
            match self.hope(spec, &news) {
                Hope::None => {}
                Hope::WhileRoomLasts => queue.add(self.fleet, spec),
                Hope::Unknown => mark(&mut due, &spec.name, true),
            }
        }
        for spec in due.iter().filter_map(|name| self.fleet.workload_spec(name)) {
            queue.add(self.fleet, spec);
        }
        self.fleet.agenda.due = due;
        news.opened
    }

    /// Queues the waiting workloads that could use the room that this pass has freed, and that
    /// have a higher priority than the next one in the queue.
    pub(crate) fn wake_for_freed_room(&mut self, freed: &mut FreedRoom, queue: &mut Queue) {
        let Some(next_priority) = queue.next_priority() else { return };
        for removal in self.answer.removed.iter().skip(freed.removals) {
            let node = self.fleet.node_id(&removal.node);
            if let Some(node) =
                node.filter(|&node| self.fleet.node(node).spec.status() == Status::Ready)
            {
                freed.news.opened.push(node);
                freed.offered_above = i32::MAX;
            }
        }
        freed.removals = self.answer.removed.len();
        if freed.news.opened.is_empty() || next_priority >= freed.offered_above {
            return;
        }

        let mut due = self.fleet.agenda.due.clone();
        for spec in self.fleet.waiting(&freed.news) {
            let priority = queue.ranks.priority(self.fleet, spec);
            if priority <= next_priority || priority > freed.offered_above {
                continue;
            }
            // Whom it could preempt has not changed, so only room that is really free counts.
            let mut nodes = freed.news.opened.iter().map(|&node| self.fleet.node(node));
            if due.contains(spec.name.as_str())
                || self.is_hard_to_foresee(spec)
                || nodes.any(|node| node.ledger.fits(spec))
            {
                mark(&mut due, &spec.name, true);
                queue.add(self.fleet, spec);
            }
        }
        self.fleet.agenda.due = due;
        freed.offered_above = next_priority;
    }

    pub(crate) fn hope(&self, spec: &WorkloadSpec, news: &News) -> Hope {
        // A scorer that has failed it in this pass would only fail it again.
        if self.turns.has_faulted(&spec.name) {
            return Hope::None;
        }
        let has_begun_to_starve = news.timers
            && self
                .starves_at(spec)
                .is_some_and(|at| news.timers_before < Some(at) && at <= self.now);
        if news.reopened || has_begun_to_starve {
            return Hope::Unknown;
        }
        if self.fleet.agenda.restless.contains(spec.name.as_str())
            && (news.timers
                || (news.readings && self.heeds_readings(spec))
                || (news.replicas && spec.limits_skew() && !self.turns.has_had_turn(&spec.name))
                || self.turns.is_outdated(&spec.name, &self.answer))
        {
            return Hope::Unknown;
        }
        if news.opened.is_empty() {
            Hope::None
        } else if self.is_hard_to_foresee(spec) || news.opened.len() > FEW_NODES {
            Hope::Unknown
        } else if self.has_prospects(spec, &news.opened) {
            Hope::WhileRoomLasts
        } else {
            Hope::None
        }
    }

    /// Whether room on a node can help it even if none of its replicas would fit there.
    fn is_hard_to_foresee(&self, spec: &WorkloadSpec) -> bool {
        spec.gang.is_some()
            || spec.standby.is_some()
            || self.workload(spec).undersized > 0
            || self.fleet.agenda.restless.contains(spec.name.as_str())
    }

    /// Whether a reading or a profile can close a node to it.
    fn heeds_readings(&self, spec: &WorkloadSpec) -> bool {
        let mut members = self.fleet.workloads().unit(spec).into_iter().map(|member| &member.spec);
        members.any(|member| {
            self.policy_of(member).may_bar()
                || !member.constraints.iter().all(|constraint| constraint.is_lasting())
        })
    }

    pub(crate) fn starves_at(&self, spec: &WorkloadSpec) -> Option<Timestamp> {
        self.policy_of(spec).reserve_after.ends(self.workload(spec).history.waiting_since?)
    }

    /// Whether one of `nodes` has room for it, or is large enough to preempt on or to reserve.
    pub(crate) fn has_prospects(&self, spec: &WorkloadSpec, nodes: &[NodeId]) -> bool {
        let has_slot =
            spec.anchor().is_some() || self.fleet.agenda.reserving.len() < limits::RESERVATIONS;
        let may_reserve = has_slot && self.starves_at(spec).is_some_and(|at| at <= self.now);
        let (preempts, is_anchor) =
            (self.preempts(spec), || self.fleet.dependants(&spec.name).next().is_some());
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
}
