//! Declares and removes queues, and checks what a workload asks of its queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::usage::{Amounts, Use, add_amounts};
use super::{Queue, Queues};
use crate::base::wording::{counted, some_of, suggestion};
use crate::base::{Quantity, limits};
use crate::fleet::{Effect, Fleet};
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{DEFAULT_QUEUE, QueueSpec, WorkloadSpec};

impl Fleet {
    /// The change that declares `spec`, unless it is declared so already. Its history is not the
    /// declarer's to give.
    pub fn queue_declaration(&self, spec: &QueueSpec) -> Option<Change> {
        let spec = QueueSpec { recent_use: None, ..spec.clone() };
        if self.queue_spec(&spec.name).as_ref() == Some(&spec) {
            return None;
        }
        Some(Change::PutQueue(Box::new(spec)))
    }

    pub fn require_queue(&self, name: &str) -> Result<(), ChangeError> {
        if self.has_queue(name) {
            return Ok(());
        }
        let hint = self.queue_hint(name);
        Err(ChangeError::Unknown { kind: "queue", name: name.to_owned(), hint })
    }

    fn queue_hint(&self, name: &str) -> String {
        let names = self.queues.all().map(|queue| queue.spec.name.as_str());
        suggestion(name, names.chain([DEFAULT_QUEUE]))
    }

    /// Refuses a workload whose queue does not exist.
    pub(in crate::fleet) fn check_queue_exists(&self, spec: &WorkloadSpec) -> Result<(), String> {
        self.require_queue(spec.queue()).map_err(|error| error.to_string())
    }

    /// Refuses a workload whose priority or policy its queue, or one above it, does not allow. This
    /// holds when a workload is declared; one that is already there outlasts a stricter queue.
    pub fn check_admission(&self, spec: &WorkloadSpec) -> Result<(), String> {
        self.check_queue_exists(spec)?;
        if spec.is_foreign() {
            return Ok(());
        }
        for queue in self.queues.chain(spec.queue()) {
            let name = &queue.spec.name;
            if let Some(highest) = queue.spec.max_priority
                && spec.priority() > highest
            {
                let origin = if spec.priority.is_none() { " by default" } else { "" };
                return Err(format!(
                    "its priority is {}{origin}, and queue {name:?} allows at most {highest}",
                    spec.priority()
                ));
            }
            let policy = spec.policy.as_deref().unwrap_or("default");
            if let Some(allowed) = &queue.spec.policies
                && !allowed.iter().any(|listed| listed == policy)
            {
                let listed = match allowed.len() {
                    0 => "none".to_owned(),
                    count => some_of(allowed.iter().take(5), count),
                };
                return Err(format!(
                    "queue {name:?} does not allow the policy {policy:?}; it allows {listed}"
                ));
            }
        }
        Ok(())
    }

    /// Refuses a workload that is not in the queue of its gang, since a gang takes one turn.
    pub fn check_gang_queue(&self, spec: &WorkloadSpec) -> Result<(), String> {
        let Some(gang) = spec.gang().filter(|_| self.has_queues()) else { return Ok(()) };
        let mates = self.workloads.unit(spec);
        match mates.iter().find(|mate| mate.spec.queue() != spec.queue()) {
            Some(mate) => Err(format!(
                "it is in queue {:?}, but {} of its gang {gang} is in {:?}; a gang has one queue",
                spec.queue(),
                mate.spec.name,
                mate.spec.queue()
            )),
            None => Ok(()),
        }
    }

    /// History that `spec` leaves out is kept.
    pub(in crate::fleet) fn put_queue(&mut self, mut spec: QueueSpec) -> Result<(), ChangeError> {
        spec.check()?;
        if let Some(parent) = spec.parent.as_deref()
            && parent != spec.name
            && !self.has_queue(parent)
        {
            let hint = self.queue_hint(parent);
            return Err(
                format!("its parent is missing: there is no queue named {parent:?}{hint}").into()
            );
        }
        let mut queues = self.queues.clone();
        if queues.is_empty() {
            queues.by_name.insert(DEFAULT_QUEUE.into(), Arc::new(self.counted_default()));
        }
        queues.check_place(&spec)?;

        queues.settle_all();
        let history = spec.recent_use.take();
        let name: Arc<str> = spec.name.as_str().into();
        let mut queue = match queues.get(&name) {
            Some(old) => Queue { spec: Arc::new(spec), is_declared: true, ..old.clone() },
            None => Queue { averaged_to: queues.clock, ..Queue::new(spec, true) },
        };
        if let Some(history) = history {
            queue.own.recent = history.own;
            queue.total.recent = history.total;
            queue.averaged_to = Some(history.at);
        }
        queues.by_name.insert(name, Arc::new(queue));
        limits::at_most(queues.len(), limits::QUEUES, "queues")?;
        queues.sum_up()?;
        self.queues = queues;
        self.note(Effect::AllOpened);
        Ok(())
    }

    /// The `default` queue of a fleet that has kept no figures so far. All the workloads are its own.
    pub(crate) fn counted_default(&self) -> Queue {
        let mut queue = Queue::implicit_default();
        for workload in self.workloads.all().filter(|workload| !workload.replicas.is_empty()) {
            queue.own.charge(&workload.spec.footprint(), workload.replicas.len());
        }
        queue.total = queue.own.clone();
        queue
    }

    pub(in crate::fleet) fn remove_queue(&mut self, name: &str) -> Result<(), ChangeError> {
        self.require_queue(name)?;
        if name == DEFAULT_QUEUE {
            return Err(ChangeError::Conflict(format!(
                "the queue {name:?} always exists; declare it with no settings to reset it"
            )));
        }
        let children = self.queues.all().filter(|queue| queue.spec.parent.as_deref() == Some(name));
        let children: Vec<&String> = children.map(|queue| &queue.spec.name).collect();
        let workloads: Vec<&String> =
            self.workloads.of_queue(name).map(|workload| &workload.spec.name).collect();
        for (held, noun) in [(workloads, "workload"), (children, "queue")] {
            if !held.is_empty() {
                return Err(ChangeError::Conflict(format!(
                    "queue {name:?} has {}, which must be deleted or moved first: {}",
                    counted(held.len(), noun),
                    some_of(held.iter().take(5), held.len())
                )));
            }
        }
        self.queues.by_name.remove(name);
        if self.queues.all().all(|queue| !queue.is_declared) {
            self.queues.by_name.clear();
        }
        self.queues.sum_up()?;
        self.note(Effect::AllOpened);
        Ok(())
    }
}

impl Queues {
    /// Refuses a queue that would be its own ancestor.
    fn check_place(&self, spec: &QueueSpec) -> Result<(), String> {
        let Some(parent) = &spec.parent else { return Ok(()) };
        let mut chain = vec![spec.name.as_str(), parent];
        for above in self.chain(parent) {
            if above.spec.name == spec.name {
                break;
            }
            chain.extend(above.spec.parent.as_deref());
        }
        if chain.last() == chain.first() {
            return Err(format!("its parents form a cycle: {}", chain.join(" → ")));
        }
        Ok(())
    }

    fn settle_all(&mut self) {
        if self.clock.is_none() {
            return;
        }
        for (name, mut queue) in self.by_name.clone() {
            Arc::make_mut(&mut queue).settle(self.clock);
            self.by_name.insert(name, queue);
        }
    }

    /// Works out each queue's total use and its guarantee from those of its children. It refuses a
    /// tree that is too deep, or a guarantee that a limit would not let anyone have.
    fn sum_up(&mut self) -> Result<(), String> {
        let mut deepest_first = Vec::new();
        for queue in self.by_name.values() {
            let depth = self.chain(&queue.spec.name).count();
            limits::at_most(depth, limits::QUEUE_DEPTH, "levels of queues")?;
            deepest_first.push((depth, queue.clone()));
        }
        deepest_first.sort_by_key(|(depth, _)| std::cmp::Reverse(*depth));

        let mut used_below = BTreeMap::<String, Use>::new();
        let mut guaranteed_below = BTreeMap::<String, Amounts>::new();
        for (_, mut queue) in deepest_first {
            let spec = queue.spec.clone();
            let mut total = used_below.remove(&spec.name).unwrap_or_default();
            total.include(&queue.own);
            let mut guarantee = guaranteed_below.remove(&spec.name).unwrap_or_default();
            for (resource, amount) in spec.guaranteed.iter().filter(|(_, amount)| !amount.is_zero())
            {
                let held = guarantee.entry(resource.clone()).or_default();
                *held = (*held).max(amount.milli().into());
            }
            check_within_limit(&spec, &guarantee)?;
            if let Some(parent) = &spec.parent {
                used_below.entry(parent.clone()).or_default().include(&total);
                add_amounts(guaranteed_below.entry(parent.clone()).or_default(), &guarantee, 1);
            }
            if queue.total.current != total.current
                || queue.total.replicas != total.replicas
                || *queue.guarantee != guarantee
            {
                let edited = Arc::make_mut(&mut queue);
                edited.total.current = total.current;
                edited.total.replicas = total.replicas;
                edited.guarantee = Arc::new(guarantee);
                self.by_name.insert(spec.name.as_str().into(), queue);
            }
        }
        Ok(())
    }
}

fn check_within_limit(spec: &QueueSpec, guarantee: &Amounts) -> Result<(), String> {
    for (resource, limit) in &spec.limit {
        let guaranteed = guarantee.get(resource).copied().unwrap_or(0);
        if guaranteed <= limit.milli().into() {
            continue;
        }
        let own = spec.guaranteed.get(resource).map_or(0, |amount| amount.milli());
        let holder = if guaranteed == own.into() {
            format!("queue {:?} is", spec.name)
        } else {
            format!("the queues under {:?} are", spec.name)
        };
        return Err(format!(
            "{holder} guaranteed {} {resource}, which is above its limit of {}",
            Quantity::readable(guaranteed),
            Quantity::readable(limit.milli().into())
        ));
    }
    Ok(())
}
