//! When a queue will be far enough under its limit, if each replica ends when it is expected to.

use std::collections::{BTreeMap, HashMap};

use crate::base::Timestamp;
use crate::fleet::Fleet;
use crate::fleet::forecast::is_stuck;
use crate::fleet::queues::usage::{Amounts, add_amounts};
use crate::schedule::reserve::Start;

/// The future use of each queue that has a limit.
///
/// A waiting workload counts from now until its end, since those behind it must leave it its part
/// of the limit. So a queue's use only ever falls.
pub(super) struct LimitForecast(HashMap<String, FutureUse>);

/// One queue's use, with the queues under it.
struct FutureUse {
    total: Amounts,
    /// The parts of `total` that end at a known time.
    ending: BTreeMap<Timestamp, Amounts>,
}

impl LimitForecast {
    /// Starts from the replicas that run `now`.
    pub fn new(fleet: &Fleet, now: Timestamp) -> Self {
        let mut forecast = Self(HashMap::new());
        for queue in fleet.queues().all().filter(|queue| !queue.spec.limit.is_empty()) {
            let future = FutureUse { total: queue.total.current.clone(), ending: BTreeMap::new() };
            forecast.0.insert(queue.spec.name.clone(), future);
        }
        if forecast.0.is_empty() {
            return forecast;
        }
        for resident in fleet.nodes().flat_map(|node| node.residents()) {
            let Some(end) = resident.ends_at.filter(|&end| !is_stuck(end, now)) else { continue };
            let Some(spec) = fleet.workload_spec(&resident.workload.name) else { continue };
            for queue in fleet.queues().chain(spec.queue()) {
                if let Some(future) = forecast.0.get_mut(&queue.spec.name) {
                    add_amounts(future.ending.entry(end).or_default(), &spec.footprint(), 1);
                }
            }
        }
        forecast
    }

    /// Counts `demand` against `queue` until `end`, or for good.
    pub fn promise(
        &mut self,
        fleet: &Fleet,
        queue: &str,
        demand: &Amounts,
        end: Option<Timestamp>,
    ) {
        for queue in fleet.queues().chain(queue) {
            let Some(future) = self.0.get_mut(&queue.spec.name) else { continue };
            add_amounts(&mut future.total, demand, 1);
            if let Some(end) = end {
                add_amounts(future.ending.entry(end).or_default(), demand, 1);
            }
        }
    }

    /// When `demand` will fit within the limit of `queue`, and of each above it. `None` if it is
    /// larger than one of them.
    pub fn allows_from(&self, fleet: &Fleet, queue: &str, demand: &Amounts) -> Option<Start> {
        let mut start = Start::Now;
        for queue in fleet.queues().chain(queue) {
            let Some(future) = self.0.get(&queue.spec.name) else { continue };
            for (resource, limit) in &queue.spec.limit {
                if let Some(&needed) = demand.get(resource) {
                    let for_others = u128::from(limit.milli()).checked_sub(needed)?;
                    start = start.max(future.falls_to(resource, for_others));
                }
            }
        }
        Some(start)
    }
}

impl FutureUse {
    /// When the use of `resource` will be no more than `level`.
    fn falls_to(&self, resource: &str, level: u128) -> Start {
        let mut used = self.total.get(resource).copied().unwrap_or(0);
        if used <= level {
            return Start::Now;
        }
        for (&end, amounts) in &self.ending {
            used = used.saturating_sub(amounts.get(resource).copied().unwrap_or(0));
            if used <= level {
                return Start::At(end);
            }
        }
        Start::Unknown
    }
}
