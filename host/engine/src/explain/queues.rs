//! Sums up where each queue stands.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Quantity, Timestamp};
use crate::fleet::Fleet;
use crate::fleet::queues::Queue;
use crate::fleet::queues::share::Side;
use crate::fleet::queues::usage::{Amounts, add_amounts, in_units};
use crate::model::spec::{DEFAULT_QUEUE, QueueSpec, Resources};
use crate::model::waiting::QueueReport;

/// The workloads that wait in one queue, and in those under it.
#[derive(Default)]
struct Backlog {
    workloads: usize,
    replicas: usize,
    demand: Amounts,
    since: Option<Timestamp>,
}

impl Fleet {
    /// Every queue, `default` included, each followed by the queues under it.
    pub fn queue_reports(&self, now: Timestamp) -> Vec<QueueReport> {
        let implicit;
        let mut queues: Vec<&Queue> = self.queues().all().collect();
        if queues.is_empty() {
            implicit = self.counted_default();
            queues.push(&implicit);
        }
        queues.sort_by_cached_key(|queue| self.path_to(&queue.spec.name));

        let backlogs = self.backlogs();
        let mut active = BTreeSet::new();
        for queue in &queues {
            if !queue.total.current.is_empty() || backlogs.contains_key(queue.spec.name.as_str()) {
                active.insert(queue.spec.name.as_str());
            }
        }
        let nobody = Backlog::default();
        let mut reports = Vec::new();
        for queue in queues {
            let backlog = backlogs.get(queue.spec.name.as_str()).unwrap_or(&nobody);
            let left = queue.left_at(now);
            let resources = queue.total.current.keys().chain(queue.total.recent.keys());
            let recent = resources.map(|name| (name.clone(), queue.total.recent_after(name, left)));
            reports.push(QueueReport {
                queue: QueueSpec::clone(&queue.spec),
                used: quantities(&queue.total.current),
                recent: if self.has_queues() { recent.collect() } else { BTreeMap::new() },
                share: self.current_share(queue),
                weighted_share: self.weighted_share(Side::Tree(queue), now),
                fair_share: self.fair_share(&queue.spec.name, &active),
                waiting: backlog.workloads,
                waiting_replicas: backlog.replicas,
                waiting_for: quantities(&backlog.demand),
                waiting_since: backlog.since,
            });
        }
        reports
    }

    /// The names of the queues from the top down to `queue`.
    fn path_to<'a>(&'a self, queue: &str) -> Vec<&'a str> {
        let mut path: Vec<&str> =
            self.queues().chain(queue).map(|queue| queue.spec.name.as_str()).collect();
        if path.is_empty() {
            path.push(DEFAULT_QUEUE);
        }
        path.reverse();
        path
    }

    fn backlogs(&self) -> BTreeMap<&str, Backlog> {
        let mut backlogs = BTreeMap::<&str, Backlog>::new();
        for workload in self.indexes.short.iter().filter_map(|name| self.workloads().get(name)) {
            let Some(missing @ 1..) = workload.missing() else { continue };
            let footprint = workload.spec.footprint();
            for queue in self.path_to(workload.spec.queue()) {
                let backlog = backlogs.entry(queue).or_default();
                backlog.workloads += 1;
                backlog.replicas += missing;
                add_amounts(&mut backlog.demand, &footprint, missing);
                backlog.since =
                    backlog.since.into_iter().chain(workload.history.waiting_since).min();
            }
        }
        backlogs
    }

    /// The largest share of any resource that it uses now.
    fn current_share(&self, queue: &Queue) -> f64 {
        let mut largest: f64 = 0.0;
        for (resource, &used) in &queue.total.current {
            if let Some(&capacity) = self.capacity().get(resource).filter(|&&milli| milli > 0) {
                largest = largest.max(in_units(used) / in_units(capacity));
            }
        }
        largest
    }

    /// What the weights give it, against the queues that run or want anything.
    fn fair_share(&self, queue: &str, active: &BTreeSet<&str>) -> f64 {
        let mut share = 1.0;
        for level in self.queues().chain(queue) {
            let parent = level.spec.parent.as_deref();
            let mut weights = level.spec.weight();
            for other in active.iter().filter_map(|name| self.queues().get(name)) {
                if other.spec.parent.as_deref() == parent && other.spec.name != level.spec.name {
                    weights += other.spec.weight();
                }
            }
            let parent = parent.and_then(|name| self.queues().get(name));
            if parent.is_some_and(|parent| !parent.own.current.is_empty()) {
                weights += 1.0;
            }
            share *= level.spec.weight() / weights;
        }
        share
    }
}

fn quantities(amounts: &Amounts) -> Resources {
    let quantity = |milli| Quantity::from_milli(milli).unwrap_or(Quantity::MAX);
    amounts.iter().map(|(resource, &milli)| (resource.clone(), quantity(milli))).collect()
}
