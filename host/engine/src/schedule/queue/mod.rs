//! The scheduling queue: who is tried next.
//!
//! - This file remembers, between passes, what has changed and whom that may concern.
//! - [`wake`] decides which waiting workloads are worth another turn.
//! - [`lineup`] puts those in order.

pub(crate) mod lineup;
pub(crate) mod wake;

use crate::base::Timestamp;
use crate::fleet::rank::Ranks;
use crate::fleet::{Effect, Fleet, Names, NodeId, mark};
use crate::model::spec::{Status, WorkloadSpec};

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
    /// Workloads that were last refused for something that can pass with no room being made, such
    /// as a veto. Other waiting workloads are tried again only when a node opens.
    restless: Names,
    /// These two are noted only while some workload is restless.
    has_new_readings: bool,
    has_new_replicas: bool,
    timers_checked_at: Option<Timestamp>,
}

/// What has changed since the waiting workloads were last tried.
#[derive(Default)]
pub(crate) struct News {
    /// Nodes that may take what they refused before.
    pub opened: Vec<NodeId>,
    /// Whether anything at all may have changed, as when a policy has.
    all_opened: bool,
    readings: bool,
    replicas: bool,
    /// Whether time is looked at, and when it last was.
    timers: bool,
    timers_before: Option<Timestamp>,
}

impl News {
    fn may_have_made_room(&self) -> bool {
        self.all_opened || !self.opened.is_empty()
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
                Effect::WorkloadForeign(name) => mark(&mut self.due, &name, false),
                Effect::WorkloadRemoved(name) => self.dismiss(&name, false),
                Effect::AllOpened | Effect::QuotaFreed => self.all_opened = true,
                Effect::NewReadings => self.has_new_readings |= !self.restless.is_empty(),
                Effect::NewReplica => self.has_new_replicas |= !self.restless.is_empty(),
            }
        }
    }

    /// Has the next pass check every node, and give every workload a turn.
    pub fn note_everything(&mut self, fleet: &Fleet) {
        self.due = fleet.workload_specs().map(|spec| spec.name.as_str()).collect();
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
        mark(&mut self.due, workload, true);
    }

    pub fn is_restless(&self, workload: &str) -> bool {
        self.restless.contains(workload)
    }

    /// Notes that a workload has had its turn.
    pub fn dismiss(&mut self, workload: &str, is_restless: bool) {
        mark(&mut self.due, workload, false);
        mark(&mut self.restless, workload, is_restless);
    }

    pub fn has_turns_to_give(&self) -> bool {
        self.all_opened || !self.opened.is_empty() || !self.due.is_empty()
    }

    pub fn forget_turns(&mut self) {
        self.due.clear();
        self.forget_news();
    }

    fn forget_news(&mut self) {
        self.opened.clear();
        self.all_opened = false;
        self.has_new_readings = false;
        self.has_new_replicas = false;
    }

    /// What has been noted. It stays noted.
    pub fn news(&self, fleet: &Fleet) -> News {
        News {
            opened: self.opened.iter().filter_map(|name| fleet.node_id(name)).collect(),
            all_opened: self.all_opened,
            readings: self.has_new_readings,
            replicas: self.has_new_replicas,
            ..News::default()
        }
    }

    /// What has been noted, for a pass to act on. With `timers`, time up to `now` is news too.
    fn take_news(&mut self, fleet: &Fleet, timers: bool, now: Timestamp) -> News {
        let mut news = News { timers, ..self.news(fleet) };
        if timers {
            news.timers_before = self.timers_checked_at.replace(now);
        }
        self.forget_news();
        news
    }

    /// The workloads that `news` could concern. One may be listed more than once.
    pub fn waiting<'f>(&self, fleet: &'f Fleet, news: &News) -> Vec<&'f WorkloadSpec> {
        let mut names: Vec<&str> = self.restless.iter().map(|name| &**name).collect();
        if news.may_have_made_room() || news.timers {
            names.extend(fleet.indexes.short.iter().map(|name| &**name));
            for node in fleet.closed_nodes(Status::Draining) {
                let node = fleet.node(node);
                let movable = node.residents().iter().filter(|resident| resident.is_movable());
                names.extend(movable.map(|resident| resident.workload.name.as_str()));
                names.extend(node.standbys().iter().map(|standby| standby.workload.name.as_str()));
            }
        }
        names.into_iter().filter_map(|name| fleet.workload_spec(name)).collect()
    }

    /// Whether a workload of `priority` or higher is due, or may be helped by the news.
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
        any_reaches(fleet, &candidates, priority)
    }

    /// Whether any workload of `priority` or higher waits, with or without hope.
    pub fn has_waiter_at(&self, fleet: &Fleet, priority: i32) -> bool {
        let waiting = self.waiting(fleet, &News { all_opened: true, ..News::default() });
        any_reaches(fleet, &waiting, priority)
    }
}

fn any_reaches(fleet: &Fleet, workloads: &[&WorkloadSpec], priority: i32) -> bool {
    let mut ranks = Ranks::default();
    workloads.iter().any(|spec| ranks.priority(fleet, spec) >= priority)
}
