//! The teams' queues: their tree, and what each uses.
//!
//! - [`usage`] keeps one queue's figures.
//! - [`edit`] declares and removes queues.
//! - [`share`] says which of two queues goes first.
//! - [`quota`] holds workloads to limits, and tells guaranteed room from borrowed room.
//!
//! A fleet that declares no queue keeps none of this, and so pays nothing for it.

mod edit;
pub(crate) mod quota;
pub(crate) mod share;
pub(crate) mod usage;

use std::sync::{Arc, OnceLock};

use imbl::OrdMap;

use super::{Effect, Fleet};
use crate::base::Timestamp;
use crate::model::spec::{DEFAULT_QUEUE, QueueSpec, RecentUse, WorkloadSpec};
use usage::{Amounts, Use, left_after};

/// A queue's record: its declaration and its use.
#[derive(Clone)]
pub(crate) struct Queue {
    /// As declared, less its history.
    pub spec: Arc<QueueSpec>,
    /// False for a `default` queue that nobody has declared.
    is_declared: bool,
    /// For each resource, its own guarantee or the sum of its children's, whichever is more.
    pub guarantee: Arc<Amounts>,
    /// By its own workloads.
    pub own: Use,
    /// By those, and those of the queues under it.
    pub total: Use,
    /// The time that the averages run up to.
    averaged_to: Option<Timestamp>,
}

/// All the queues. If there are any, `default` is among them.
#[derive(Clone, Default)]
pub(crate) struct Queues {
    by_name: OrdMap<Arc<str>, Arc<Queue>>,
    /// The time of the change that is being applied. It is `None` while a fleet is being loaded,
    /// since the replicas that are booked then were there all along.
    pub(super) clock: Option<Timestamp>,
    /// Of the nodes that are not down. It is worked out on first use.
    capacity: Arc<OnceLock<Amounts>>,
}

impl Queue {
    fn new(spec: QueueSpec, is_declared: bool) -> Self {
        Self {
            spec: Arc::new(spec),
            is_declared,
            guarantee: Arc::default(),
            own: Use::default(),
            total: Use::default(),
            averaged_to: None,
        }
    }

    /// The `default` queue as it is until someone declares it.
    pub fn implicit_default() -> Self {
        Self::new(QueueSpec { name: DEFAULT_QUEUE.to_owned(), ..QueueSpec::default() }, false)
    }

    /// The share of its averages that is left at `now`.
    pub fn left_at(&self, now: Timestamp) -> f64 {
        match self.averaged_to {
            Some(then) => left_after(now.since(then), self.spec.half_life()),
            None => 1.0,
        }
    }

    /// Brings its averages up to `now`. This must come before any change to its use.
    fn settle(&mut self, now: Option<Timestamp>) {
        let Some(now) = now else { return };
        let left = self.left_at(now);
        if left < 1.0 {
            self.own.fade(left);
            self.total.fade(left);
        }
        self.averaged_to = Some(now);
    }

    /// With its history.
    fn to_spec(&self) -> QueueSpec {
        let is_unused = self.total.current.is_empty() && self.total.recent.is_empty();
        let recent_use = self.averaged_to.filter(|_| !is_unused).map(|at| RecentUse {
            at,
            own: self.own.recent.clone(),
            total: self.total.recent.clone(),
        });
        QueueSpec { recent_use, ..QueueSpec::clone(&self.spec) }
    }
}

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn get(&self, name: &str) -> Option<&Queue> {
        self.by_name.get(name).map(|queue| &**queue)
    }

    /// In order of name.
    pub fn all(&self) -> impl Iterator<Item = &Queue> {
        self.by_name.values().map(|queue| &**queue)
    }

    /// The queue, its parent, and so on to the top.
    pub fn chain<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Queue> + use<'a> {
        std::iter::successors(self.get(name), |queue| self.get(queue.spec.parent.as_deref()?))
    }

    /// Has the fleet's capacity summed again.
    pub(super) fn nodes_changed(&mut self) {
        if self.capacity.get().is_some() || Arc::strong_count(&self.capacity) > 1 {
            self.capacity = Arc::default();
        }
    }

    /// Edits the use of the queue `name`, and the total of each queue from it to the top.
    fn edit_use(&mut self, name: &str, edit: impl Fn(&mut Use)) {
        let chain: Vec<Arc<QueueSpec>> = self.chain(name).map(|queue| queue.spec.clone()).collect();
        for spec in chain {
            let Some(queue) = self.by_name.get_mut(spec.name.as_str()) else { continue };
            let queue = Arc::make_mut(queue);
            queue.settle(self.clock);
            edit(&mut queue.total);
            if spec.name == name {
                edit(&mut queue.own);
            }
        }
    }
}

impl Fleet {
    pub(crate) fn queues(&self) -> &Queues {
        &self.queues
    }

    /// Whether any queue is declared.
    pub fn has_queues(&self) -> bool {
        !self.queues.is_empty()
    }

    /// Whether workloads may name it.
    pub fn has_queue(&self, name: &str) -> bool {
        name == DEFAULT_QUEUE || self.queues.get(name).is_some()
    }

    /// As declared. `default` has one even if nobody has declared it.
    pub fn queue_spec(&self, name: &str) -> Option<QueueSpec> {
        match self.queues.get(name) {
            Some(queue) => Some(QueueSpec::clone(&queue.spec)),
            None if name == DEFAULT_QUEUE => Some(Queue::implicit_default().to_spec()),
            None => None,
        }
    }

    /// Whether `queue` is `ancestor`, or lies under it.
    pub fn is_queue_under(&self, queue: &str, ancestor: &str) -> bool {
        queue == ancestor || self.queues.chain(queue).any(|above| above.spec.name == ancestor)
    }

    /// With their history, each parent before its children.
    pub(super) fn queue_records(&self) -> Vec<QueueSpec> {
        let mut queues: Vec<&Queue> = self.queues.all().collect();
        queues.sort_by_key(|queue| self.queues.chain(&queue.spec.name).count());
        let mut records = Vec::new();
        for queue in queues {
            let record = queue.to_spec();
            if queue.is_declared || record.recent_use.is_some() {
                records.push(record);
            }
        }
        records
    }

    /// What the nodes that are not down have together.
    pub(crate) fn capacity(&self) -> &Amounts {
        self.queues.capacity.get_or_init(|| {
            let usage = self.usage().into_iter();
            usage.map(|(resource, usage)| (resource.to_owned(), usage.capacity)).collect()
        })
    }

    /// Counts one more replica of `spec` against its queue.
    pub(super) fn charge_queue(&mut self, spec: &WorkloadSpec) {
        if self.has_queues() {
            let footprint = spec.footprint();
            self.queues.edit_use(spec.queue(), |used| used.charge(&footprint, 1));
        }
    }

    /// Counts the replicas that a workload lacks against its queue, as if they were placed `now`.
    pub(crate) fn charge_missing(&mut self, spec: &WorkloadSpec, now: Timestamp) {
        if self.has_queues() {
            let footprint = spec.footprint();
            let missing = self.missing(&spec.name);
            self.queues.clock = Some(now);
            self.queues.edit_use(spec.queue(), |used| used.charge(&footprint, missing));
        }
    }

    /// Counts one replica of `spec` less against its queue.
    pub(super) fn refund_queue(&mut self, spec: &WorkloadSpec) {
        if !self.has_queues() {
            return;
        }
        let footprint = spec.footprint();
        self.queues.edit_use(spec.queue(), |used| used.refund(&footprint));
        let has_quota = |queue: &Queue| !queue.spec.limit.is_empty() || !queue.guarantee.is_empty();
        if self.queues.chain(spec.queue()).any(has_quota) {
            self.note(Effect::QuotaFreed);
        }
    }
}
