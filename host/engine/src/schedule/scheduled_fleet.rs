//! A fleet together with its scheduling queue.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserializer, Serialize, Serializer};

use super::queue::SchedulingQueue;
use crate::base::{Reading, Timestamp};
use crate::fleet::{self, Effect, Fleet, Item, PROBE, Section, SpecError};
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{FleetSpec, NodeSpec, Run, Toleration, TolerationOperator, WorkloadSpec};

/// A fleet, and the queue of what its next pass must look at.
///
/// It reads as a [`Fleet`]. Every change goes through it, so that the queue hears of each one.
/// A clone is cheap, and serves as a snapshot or as a scratch copy.
#[derive(Clone, Default)]
pub struct ScheduledFleet {
    pub(super) fleet: Fleet,
    pub(super) queue: SchedulingQueue,
}

impl Deref for ScheduledFleet {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

/// The queue is not stored. Loading has everything looked at again.
impl Serialize for ScheduledFleet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fleet.serialize(serializer)
    }
}

/// Loading.
impl ScheduledFleet {
    fn for_loading() -> Self {
        Self { fleet: Fleet::default(), queue: SchedulingQueue::suspecting_all() }
    }

    fn apply_loaded(&mut self, change: Change, now: Timestamp) -> Result<(), ChangeError> {
        let effects = self.fleet.apply_loaded(change, now)?;
        self.queue.note(effects);
        Ok(())
    }

    /// The order of the entries does not matter. Metrics without a time date from `now`.
    pub fn load(spec: FleetSpec, now: Timestamp) -> Result<Self, SpecError> {
        spec.check_unique()?;
        let mut loaded = Self::for_loading();
        for (item, name, change) in spec.into_changes() {
            if let Err(error) = loaded.apply_loaded(change, now) {
                return Err(SpecError::new(item, &name, error.to_string()));
            }
        }
        Ok(loaded)
    }

    /// As [`ScheduledFleet::load`], for what a user wrote. A server's own state may lack an anchor,
    /// since a mirrored or expiring one can go at any time.
    pub fn load_checked(spec: FleetSpec, now: Timestamp) -> Result<Self, SpecError> {
        let mut tied = Vec::new();
        for (index, workload) in spec.workloads.iter().enumerate() {
            if workload.anchor().is_some() || !spec.queues.is_empty() {
                tied.push((Item(Section::Workloads, index), workload.name.clone()));
            }
        }
        let loaded = Self::load(spec, now)?;
        for (item, name) in tied {
            let Some(workload) = loaded.workloads().get(&name) else { continue };
            let blame = |cause| SpecError::new(item, &name, cause);
            loaded.check_anchor(&workload.spec).map_err(blame)?;
            loaded.check_gang_queue(&workload.spec).map_err(blame)?;
            // One that a server has taken in outlasts a queue that has since become stricter.
            if workload.history.submitted_at.is_none() {
                loaded.check_admission(&workload.spec).map_err(blame)?;
            }
        }
        Ok(loaded)
    }

    /// Reads what a fleet wrote of itself. Metrics without a time date from `now`.
    pub fn read_saved<'de, D: Deserializer<'de>>(
        deserializer: D,
        now: Timestamp,
    ) -> Result<Self, D::Error> {
        let mut loaded = Self::for_loading();
        fleet::read_saved(deserializer, &mut |change| loaded.apply_loaded(change, now))?;
        Ok(loaded)
    }
}

/// Changing the fleet.
impl ScheduledFleet {
    /// Applies a change whole, or refuses it and changes nothing.
    pub fn apply(&mut self, change: Change, now: Timestamp) -> Result<(), ChangeError> {
        let effects = self.fleet.apply(change, now)?;
        self.queue.note(effects);
        Ok(())
    }

    /// Takes in one node's gauges, all read at one time.
    pub fn record<'a>(
        &mut self,
        node: &str,
        values: impl IntoIterator<Item = (&'a str, f64)>,
        at: Timestamp,
    ) -> Result<(), ChangeError> {
        let readings =
            values.into_iter().map(|(metric, value)| (metric, Reading { value, at, window: None }));
        self.record_readings(node, readings, Timestamp::from_unix_ms(i64::MAX))
    }

    /// Takes in one node's readings, by a clock that may have been set back since the last ones.
    pub fn record_readings<'a>(
        &mut self,
        node: &str,
        readings: impl IntoIterator<Item = (&'a str, Reading)>,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let outcome = self.fleet.record_readings(node, readings, now);
        // The readings before one that is refused are kept.
        if !matches!(outcome, Err(ChangeError::Unknown { .. })) {
            self.queue.note([Effect::NewReadings]);
        }
        outcome
    }

    /// Learns from runs that have ended together, which is cheaper than a change for each.
    /// Waiting workloads get the benefit when timers are next looked at.
    pub fn learn(&mut self, runs: &[Run], now: Timestamp) -> Result<(), ChangeError> {
        self.fleet.learn(runs, now)
    }

    /// Adds a workload that any open node takes, and a node if none is open, so that placing it
    /// has every scorer run. Returns the name of both.
    pub fn add_probe(&mut self, now: Timestamp) -> Result<&'static str, ChangeError> {
        let has_open_node = self.nodes().any(|node| node.spec.is_open());
        if !has_open_node {
            let node = NodeSpec { name: PROBE.to_owned(), ..NodeSpec::default() };
            self.apply(Change::PutNode(Box::new(node)), now)?;
        }
        if self.workload_spec(PROBE).is_some() {
            self.apply(Change::RemoveWorkload(PROBE.to_owned()), now)?;
        }
        let tolerations =
            vec![Toleration { operator: TolerationOperator::Exists, ..Toleration::default() }];
        let workload =
            WorkloadSpec { name: PROBE.to_owned(), tolerations, ..WorkloadSpec::default() };
        self.apply(Change::PutWorkload(Arc::new(workload)), now)?;
        Ok(PROBE)
    }
}

/// Asking and telling the queue.
impl ScheduledFleet {
    /// Gives all that wait another turn in the next pass, as when a policy has changed.
    pub fn reconsider(&mut self) {
        self.queue.note([Effect::AllOpened]);
    }

    /// Whether a change has left work for a pass. Timers are not counted.
    pub fn needs_reconciling(&self, paused: bool) -> bool {
        self.queue.has_turns_to_give() || (!paused && self.queue.has_suspects())
    }

    /// Has a scratch fleet forget which waiting workloads are owed another turn, so that the next
    /// pass answers for its own request and nothing else.
    pub fn assume_settled(&mut self) {
        self.queue.forget_turns();
    }

    /// Whether a workload of `priority` or higher may be owed a turn. If so, a pass must give it
    /// one before a newcomer of that priority takes any room.
    pub fn may_owe_turn_at(&self, priority: i32) -> bool {
        self.queue.may_owe_turn_at(&self.fleet, priority)
    }
}
