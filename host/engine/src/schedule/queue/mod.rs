//! The scheduling queue: who is tried next.
//!
//! - This file remembers, between passes, what has changed and whom that may concern.
//! - [`parked`] keeps the refused workloads in order, grouped by shape.
//! - [`wake`] decides which waiting workloads are worth another turn.
//! - [`lineup`] puts those in order, with [`fair`] between queues and [`order`] inside one.
//! - [`turns`] hands out the turns, and walks each shape with a [`cursor`].

pub(crate) mod lineup;
pub(crate) mod order;
pub(crate) mod parked;
pub(crate) mod prospects;
pub(crate) mod turns;
pub(crate) mod wake;

mod cursor;
mod fair;

use crate::base::Timestamp;
use crate::fleet::rank::{Rank, Ranks};
use crate::fleet::{Effect, Fleet, Names, NodeId, mark};
use crate::model::spec::{Status, WorkloadSpec};
use lineup::Unit;
use parked::{Group, Parked, Shape};

/// What the next pass has to look at. It is built from the [`Effect`]s of the fleet's changes.
#[derive(Clone, Default)]
pub(crate) struct SchedulingQueue {
    /// Nodes whose replicas may no longer belong there.
    suspects: Names,
    /// Whether every node is suspect, in which case none is listed.
    suspects_all: bool,
    /// Nodes that may take what they refused before.
    opened: Names,
    /// Whether all that wait deserve another turn.
    all_opened: bool,
    /// Workloads that get a turn whatever their chances.
    due: Names,
    /// Refused workloads that are tried again by shape.
    parked: Parked,
    /// Every other workload that may lack something. These are looked at one by one.
    unparked: Names,
    /// Those of them that were last refused for something that can pass with no room being made, such
    /// as a veto. Other waiting workloads are tried again only when a node opens.
    restless: Names,
    quota_freed: bool,
    reservation_ended: bool,
    /// These two are noted only while some workload may be restless.
    has_new_readings: bool,
    has_new_replicas: bool,
    timers_checked_at: Option<Timestamp>,
}

/// What has changed since the waiting workloads were last tried.
#[derive(Default)]
pub(crate) struct News {
    /// Nodes that may take what they refused before.
    pub opened: Vec<NodeId>,
    /// Nodes with room kept on them, which a workload may take once it is ahead of the holder.
    reserved: Vec<NodeId>,
    /// How many nodes had been opened anew when `opened` was last brought up to date.
    opened_since: usize,
    quota_freed: bool,
    reservation_ended: bool,
    /// Whether anything at all may have changed, as when a policy has.
    all_opened: bool,
    readings: bool,
    replicas: bool,
    /// Whether time or placements may have changed who is ahead of whom.
    reordered: bool,
    /// Whether time is looked at, and when it last was.
    timers: bool,
    timers_before: Option<Timestamp>,
}

impl News {
    fn may_have_made_room(&self) -> bool {
        self.all_opened || self.quota_freed || !self.opened.is_empty()
    }

    /// Adds what has been taken out of the queue since.
    pub fn extend(&mut self, later: Self) {
        self.opened.extend(later.opened);
        self.reserved = later.reserved;
        self.opened_since = 0;
        self.quota_freed |= later.quota_freed;
        self.all_opened |= later.all_opened;
    }
}

impl SchedulingQueue {
    /// The queue of a fleet that is being loaded, which does not list its nodes one by one.
    pub fn suspecting_all() -> Self {
        Self { suspects_all: true, ..Self::default() }
    }

    pub fn note(&mut self, effects: impl IntoIterator<Item = Effect>) {
        for effect in effects {
            match effect {
                Effect::NodeOpened(node) => mark(&mut self.opened, &node, true),
                Effect::NodeSuspect(node) => mark(&mut self.suspects, &node, !self.suspects_all),
                Effect::WorkloadDue(name) => self.make_due(&name),
                Effect::WorkloadForeign(name) | Effect::WorkloadRemoved(name) => self.forget(&name),
                Effect::AllOpened => self.all_opened = true,
                Effect::QuotaFreed => self.quota_freed = true,
                Effect::ReservationEnded => self.reservation_ended = true,
                Effect::NewReadings => self.has_new_readings |= self.may_have_restless(),
                Effect::NewReplica => self.has_new_replicas |= self.may_have_restless(),
            }
        }
    }

    fn may_have_restless(&self) -> bool {
        !self.restless.is_empty() || !self.parked.is_empty()
    }

    /// Has the next pass check every node, and give every workload a turn.
    pub fn note_everything(&mut self, fleet: &Fleet) {
        self.due = fleet.workload_specs().map(|spec| spec.name.as_str()).collect();
        self.parked = Parked::default();
        self.unparked = fleet.indexes.short.clone();
        self.suspects_all = true;
    }

    pub fn has_suspects(&self) -> bool {
        self.suspects_all || !self.suspects.is_empty()
    }

    /// In order of name.
    pub fn take_suspects(&mut self, fleet: &Fleet) -> Vec<NodeId> {
        let listed = std::mem::take(&mut self.suspects);
        if std::mem::take(&mut self.suspects_all) {
            return fleet.node_ids().collect();
        }
        listed.iter().filter_map(|name| fleet.node_id(name)).collect()
    }

    pub fn due(&self) -> &Names {
        &self.due
    }

    pub fn make_due(&mut self, workload: &str) {
        self.unpark(workload);
        mark(&mut self.due, workload, true);
        mark(&mut self.unparked, workload, true);
    }

    /// Gives another turn to each restless workload that is not parked.
    pub fn make_restless_due(&mut self) {
        for name in &self.restless.clone() {
            self.make_due(name);
        }
    }

    fn unpark(&mut self, workload: &str) {
        for name in self.parked.remove(workload) {
            self.unparked.insert(name);
        }
    }

    pub fn is_restless(&self, workload: &str) -> bool {
        self.restless.contains(workload)
    }

    /// Notes that a workload has had its turn, and is not parked.
    pub fn dismiss(&mut self, fleet: &Fleet, workload: &str, is_restless: bool) {
        self.unpark(workload);
        mark(&mut self.due, workload, false);
        mark(&mut self.restless, workload, is_restless);
        mark(&mut self.unparked, workload, fleet.indexes.short.contains(workload));
    }

    /// Notes that a unit has had its turn, and is tried again only with its shape. Returns its group.
    pub fn park(&mut self, fleet: &Fleet, unit: &Unit, rank: Rank) -> Option<&mut Group> {
        for spec in unit {
            self.forget(&spec.name);
        }
        self.parked.insert(fleet, unit, rank)
    }

    fn forget(&mut self, workload: &str) {
        self.unpark(workload);
        for names in [&mut self.due, &mut self.restless, &mut self.unparked] {
            mark(names, workload, false);
        }
    }

    pub fn parked(&self) -> &Parked {
        &self.parked
    }

    /// The parked shapes that `news` could concern, each with its priority.
    pub fn parked_concerned(&self, news: &News) -> impl Iterator<Item = (&Shape, i32)> {
        let concerns_all = news.may_have_made_room() || news.reordered;
        let concerns_restless = news.readings || news.replicas;
        let groups = (concerns_all || concerns_restless).then(|| self.parked.groups());
        groups.into_iter().flatten().filter_map(move |(shape, group)| {
            let (rank, _) = group.first()?;
            (concerns_all || group.is_restless).then_some((shape, rank.priority()))
        })
    }

    pub fn has_turns_to_give(&self) -> bool {
        self.all_opened || self.quota_freed || !self.opened.is_empty() || !self.due.is_empty()
    }

    pub fn forget_turns(&mut self) {
        self.due.clear();
        self.forget_news();
    }

    fn forget_news(&mut self) {
        self.opened.clear();
        self.all_opened = false;
        self.quota_freed = false;
        self.reservation_ended = false;
        self.has_new_readings = false;
        self.has_new_replicas = false;
    }

    /// What has been noted. It stays noted.
    pub fn news(&self, fleet: &Fleet) -> News {
        let mut reserved = Vec::new();
        if !self.parked.is_empty() {
            let holders = fleet.indexes.reserving.iter();
            for holder in holders.filter_map(|name| fleet.workloads().get(name)) {
                let nodes = holder.history.reservation.iter();
                reserved.extend(nodes.filter_map(|name| fleet.node_id(name)));
            }
            reserved.dedup();
        }
        News {
            reserved,
            opened_since: self.opened.len(),
            quota_freed: self.quota_freed,
            reservation_ended: self.reservation_ended,
            opened: self.opened.iter().filter_map(|name| fleet.node_id(name)).collect(),
            all_opened: self.all_opened,
            readings: self.has_new_readings,
            replicas: self.has_new_replicas,
            ..News::default()
        }
    }

    /// What has been noted, for a pass to act on. With `timers`, time up to `now` is news too.
    fn take_news(&mut self, fleet: &Fleet, timers: bool, now: Timestamp) -> News {
        let mut news = News { timers, opened_since: 0, ..self.news(fleet) };
        news.reordered = timers || (news.replicas && fleet.has_queues());
        if timers {
            news.timers_before = self.timers_checked_at.replace(now);
        }
        self.forget_news();
        news
    }

    /// Adds to `news` the room that the turns since it have made, for those still in line.
    fn add_opened_since(&self, fleet: &Fleet, news: &mut News) {
        news.quota_freed |= self.quota_freed;
        if self.parked.is_empty()
            || self.opened.len() == news.opened_since
            || news.opened.len() > prospects::FEW_NODES
        {
            return;
        }
        news.opened_since = self.opened.len();
        news.opened.extend(self.opened.iter().filter_map(|name| fleet.node_id(name)));
        news.opened.sort_unstable();
        news.opened.dedup();
    }

    /// Notes `news` again, if a pass has stopped before all the parked units had heard it.
    pub fn keep_for_parked(&mut self, fleet: &Fleet, news: &News) {
        if self.parked.is_empty() {
            return;
        }
        for &node in &news.opened {
            mark(&mut self.opened, fleet.name(node), true);
        }
        self.all_opened |= news.all_opened;
        self.quota_freed |= news.quota_freed;
        self.has_new_readings |= news.readings;
        self.has_new_replicas |= news.replicas;
    }

    /// The workloads that are not parked, and that `news` could concern. One may be listed more than once.
    pub fn waiting<'f>(&self, fleet: &'f Fleet, news: &News) -> Vec<&'f WorkloadSpec> {
        let mut names: Vec<&str> = self.restless.iter().map(|name| &**name).collect();
        if news.may_have_made_room() || news.timers {
            let short = self.unparked.iter().filter(|name| fleet.indexes.short.contains(*name));
            names.extend(short.map(|name| &**name));
            for node in fleet.closed_nodes(Status::Draining) {
                let node = fleet.node(node);
                let movable = node.residents().iter().filter(|resident| {
                    resident.is_movable() || resident.workload.is_moved_by_eviction()
                });
                names.extend(movable.map(|resident| resident.workload.name.as_str()));
                names.extend(node.standbys().iter().map(|standby| standby.workload.name.as_str()));
            }
        }
        names.into_iter().filter_map(|name| fleet.workload_spec(name)).collect()
    }

    /// Whether a workload that may be ahead of one of `priority` is due, or may be helped by the
    /// news.
    pub fn may_owe_turn_at(&self, fleet: &Fleet, priority: i32) -> bool {
        let news = self.news(fleet);
        let mut candidates: Vec<&WorkloadSpec> =
            self.due.iter().filter_map(|name| fleet.workload_spec(name)).collect();
        if news.may_have_made_room() || news.readings {
            candidates.extend(self.waiting(fleet, &news));
        } else if news.replicas {
            let waiting = self.waiting(fleet, &news);
            candidates.extend(waiting.into_iter().filter(|spec| spec.limits_skew()));
        }
        let is_helped =
            |spec: &WorkloadSpec| news.may_have_made_room() || news.readings || spec.limits_skew();
        let parked = self.parked_concerned(&news).filter_map(|(shape, _)| self.first_of(shape));
        candidates.extend(parked.filter(|spec| is_helped(spec)));
        any_reaches(fleet, &candidates, priority)
    }

    /// Whether any workload that may be ahead of one of `priority` waits, even if it cannot fit.
    pub fn has_waiter_at(&self, fleet: &Fleet, priority: i32) -> bool {
        let mut waiting = self.waiting(fleet, &News { all_opened: true, ..News::default() });
        waiting.extend(self.parked.groups().filter_map(|(shape, _)| self.first_of(shape)));
        any_reaches(fleet, &waiting, priority)
    }

    fn first_of(&self, shape: &Shape) -> Option<&WorkloadSpec> {
        let (_, first) = self.parked.group(shape)?.first()?;
        Some(&first.spec)
    }
}

/// Whether any of `workloads` may be ahead of one of `priority`. Between queues, a workload of any
/// priority may be.
fn any_reaches(fleet: &Fleet, workloads: &[&WorkloadSpec], priority: i32) -> bool {
    let mut ranks = Ranks::default();
    workloads.iter().any(|spec| fleet.has_queues() || ranks.priority(fleet, spec) >= priority)
}
