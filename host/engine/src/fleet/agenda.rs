//! What the next pass has to look at. Every change notes what it may have upset, so that the cost of
//! a pass follows the changes rather than the fleet. None of this is stored: loading notes everything.

use std::sync::Arc;

use imbl::OrdSet;

use super::{Fleet, NodeId};
use crate::base::Timestamp;

pub(crate) type Names = OrdSet<Arc<str>>;

/// Nodes whose replicas may no longer belong there.
#[derive(Clone)]
pub(crate) enum Suspects {
    All,
    Only(Names),
}

impl Default for Suspects {
    fn default() -> Self {
        Self::Only(Names::new())
    }
}

impl Suspects {
    pub fn add(&mut self, node: &str) {
        if let Self::Only(names) = self {
            mark(names, node, true);
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Only(names) if names.is_empty())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Agenda {
    pub suspect: Suspects,
    /// Nodes that may take what they refused before.
    pub opened: Names,
    /// Nodes that are down or draining.
    pub closed: Names,
    /// Workloads to give a turn.
    pub due: Names,
    /// Workloads that lack a replica, a standby or the room to grow, or follow the nodes.
    pub short: Names,
    /// Workloads that were last refused for something that can pass with no room being made.
    pub restless: Names,
    pub reserving: Names,
    pub migrating: OrdSet<(Arc<str>, u32)>,
    /// Replicas whose last move failed.
    pub failed: OrdSet<(Arc<str>, u32)>,
    /// Whether all that wait deserve another turn.
    pub reopened: bool,
    /// Whether a reading or a profile has changed, which may lift a restless workload's veto.
    pub has_new_readings: bool,
    /// Whether a replica has been placed, which may make room under a restless workload's `max_skew`.
    pub has_new_replicas: bool,
    /// When timers were last looked at.
    pub tended_at: Option<Timestamp>,
}

/// Leaves a shared set alone unless it really changes.
pub(crate) fn mark(names: &mut Names, name: &str, marked: bool) {
    match (marked, names.contains(name)) {
        (true, false) => _ = names.insert(name.into()),
        (false, true) => _ = names.remove(name),
        _ => {}
    }
}

impl Fleet {
    /// An empty fleet to load into, which does not note the nodes one by one.
    pub(super) fn for_loading() -> Self {
        let mut fleet = Self::default();
        fleet.agenda.suspect = Suspects::All;
        fleet
    }

    /// In order of name.
    pub(crate) fn take_suspects(&mut self) -> Vec<NodeId> {
        match std::mem::take(&mut self.agenda.suspect) {
            Suspects::All => self.node_ids.values().copied().collect(),
            Suspects::Only(names) => names.iter().filter_map(|it| self.node_id(it)).collect(),
        }
    }

    /// Gives all that wait another turn in the next pass, as when a policy has changed.
    pub fn reconsider(&mut self) {
        self.agenda.reopened = true;
    }

    /// Whether a change has left work for a pass. Timers are not counted.
    pub fn needs_tending(&self, paused: bool) -> bool {
        let Agenda { suspect, opened, due, reopened, .. } = &self.agenda;
        *reopened || !opened.is_empty() || !due.is_empty() || !(paused || suspect.is_empty())
    }

    /// Has a scratch fleet forget which waiting workloads are owed another turn, so that the next
    /// pass answers for its own request and nothing else.
    pub fn assume_settled(&mut self) {
        let agenda = &mut self.agenda;
        agenda.opened.clear();
        agenda.due.clear();
        agenda.reopened = false;
        agenda.has_new_readings = false;
        agenda.has_new_replicas = false;
    }

    /// Whether any workload lacks something, or may have to leave a node.
    pub(crate) fn has_waiters_or_drains(&self) -> bool {
        !self.agenda.short.is_empty() || !self.agenda.closed.is_empty()
    }

    /// The workloads that lack a replica or a standby, in order of name.
    pub fn waiters(&self) -> impl Iterator<Item = &str> {
        let short = self.agenda.short.iter().map(|name| &**name);
        short.filter(|name| self.workloads.get(name).is_some_and(|it| !it.is_whole()))
    }

    /// Replicas that wait for a node.
    pub fn pending_replicas(&self) -> usize {
        self.agenda.short.iter().map(|name| self.missing(name)).sum()
    }

    /// Brings a workload's wait up to date, after any change to it or its replicas.
    pub(super) fn note_progress(&mut self, name: &str, now: Timestamp) {
        let missing = self.workloads.get(name).map_or(Some(0), |it| it.missing());
        let wants_more_room = self
            .workloads
            .get(name)
            .is_some_and(|workload| workload.missing_standbys() > 0 || workload.undersized > 0);
        mark(&mut self.agenda.short, name, missing != Some(0) || wants_more_room);
        let Some(history) = self.workloads.get(name).map(|it| &it.history) else {
            mark(&mut self.agenda.restless, name, false);
            return;
        };
        let waits = missing.is_some_and(|missing| missing > 0);
        let since = history.waiting_since.or(history.submitted_at.and(Some(now))).filter(|_| waits);
        if since != history.waiting_since
            && let Some(workload) = self.workloads.get_mut(name)
        {
            workload.history.waiting_since = since;
        }
        if !waits {
            self.release_nomination(name);
            self.reserve(name, Vec::new());
        }
    }

    /// Notes that a workload no longer keeps others off its nominated node.
    pub(super) fn release_nomination(&mut self, name: &str) {
        if let Some(node) = self.workloads.get(name).and_then(|it| it.spec.nominated_node.as_ref())
        {
            mark(&mut self.agenda.opened, node, true);
        }
    }

    pub(super) fn reserve(&mut self, name: &str, nodes: Vec<String>) {
        if nodes.is_empty() && !self.agenda.reserving.contains(name) {
            return;
        }
        mark(&mut self.agenda.reserving, name, !nodes.is_empty());
        // Those behind it may have counted on the same room.
        if !nodes.is_empty() {
            let others = self.agenda.reserving.iter().filter(|it| ***it != *name);
            self.agenda.due.extend(others.cloned());
        }
        let Some(workload) = self.workloads.get_mut(name) else { return };
        // Room that was kept is free again, and another may now reserve.
        self.agenda.reopened |=
            !std::mem::replace(&mut workload.history.reservation, nodes).is_empty();
    }
}
