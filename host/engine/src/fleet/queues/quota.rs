//! Limits, which no placement passes, and guarantees, which tell borrowed room from a queue's own.

use std::collections::HashMap;
use std::fmt;

use super::share::Side;
use super::usage::{Amounts, add_amounts};
use super::{Queue, Queues};
use crate::base::Quantity;
use crate::model::spec::WorkloadSpec;

/// Amounts that are set aside or given back, summed for each queue and all under it.
#[derive(Clone, Default)]
pub(crate) struct QueueAmounts(HashMap<String, Amounts>);

impl QueueAmounts {
    /// Adds `replicas` of `spec`.
    pub fn add(&mut self, queues: &Queues, spec: &WorkloadSpec, replicas: usize) {
        if queues.is_empty() {
            return;
        }
        let footprint = spec.footprint();
        for queue in queues.chain(spec.queue()) {
            add_amounts(self.0.entry(queue.spec.name.clone()).or_default(), &footprint, replicas);
        }
    }

    fn of(&self, queue: &Queue, resource: &str) -> u128 {
        let amounts = self.0.get(&queue.spec.name);
        amounts.and_then(|amounts| amounts.get(resource)).copied().unwrap_or(0)
    }
}

/// A limit that a request would pass. Amounts are in thousandths.
#[derive(Clone, Debug)]
pub(crate) struct OverLimit {
    queue: String,
    resource: String,
    limit: u128,
    used: u128,
    /// For workloads that have waited longer.
    kept: u128,
    needed: u128,
}

impl OverLimit {
    /// Whether the request is too large even for the queue when it is empty.
    pub fn is_hopeless(&self) -> bool {
        self.needed > self.limit
    }
}

impl fmt::Display for OverLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { queue, resource, .. } = self;
        let [limit, used, kept, needed] =
            [self.limit, self.used, self.kept, self.needed].map(Quantity::readable);
        if self.is_hopeless() {
            return write!(
                f,
                "it needs {needed} {resource}, and queue {queue} may never use over {limit}"
            );
        }
        write!(
            f,
            "it needs {needed} {resource}, and queue {queue} uses {used} of its limit of {limit}"
        )?;
        if self.kept > 0 {
            write!(f, ", with {kept} more kept for workloads that are ahead")?;
        }
        Ok(())
    }
}

impl Queues {
    /// Whether `queue`, or one above it, has a limit.
    pub fn is_limited(&self, queue: &str) -> bool {
        self.chain(queue).any(|queue| !queue.spec.limit.is_empty())
    }

    /// A limit that `needed` more in `queue` would pass, with `kept` set aside. One that it could
    /// never meet is named before any other.
    pub fn over_limit(
        &self,
        queue: &str,
        needed: &Amounts,
        kept: &QueueAmounts,
    ) -> Option<OverLimit> {
        let mut found = None;
        for queue in self.chain(queue) {
            for (resource, limit) in &queue.spec.limit {
                let Some(&needed) = needed.get(resource) else { continue };
                let limit = u128::from(limit.milli());
                let used = queue.total.of(resource);
                let kept = kept.of(queue, resource);
                if used + kept + needed <= limit {
                    continue;
                }
                let queue = queue.spec.name.clone();
                let over =
                    OverLimit { queue, resource: resource.clone(), limit, used, kept, needed };
                if over.is_hopeless() {
                    return Some(over);
                }
                found.get_or_insert(over);
            }
        }
        found
    }

    /// How many times over `queue` may have `each`, with `kept` set aside.
    pub fn copies_allowed(&self, queue: &str, each: &Amounts, kept: &QueueAmounts) -> usize {
        let mut allowed = usize::MAX as u128;
        for queue in self.chain(queue) {
            for (resource, limit) in &queue.spec.limit {
                let Some(&each) = each.get(resource) else { continue };
                let taken = queue.total.of(resource) + kept.of(queue, resource);
                allowed = allowed.min(u128::from(limit.milli()).saturating_sub(taken) / each);
            }
        }
        allowed as usize
    }

    /// A limit that some queue from `queue` upwards is over, and further over than it was `before`.
    pub fn grown_over_limit(&self, before: &Self, queue: &str) -> Option<OverLimit> {
        for queue in self.chain(queue) {
            let name = &queue.spec.name;
            for (resource, limit) in &queue.spec.limit {
                let limit = u128::from(limit.milli());
                let used = before.get(name).map_or(0, |earlier| earlier.total.of(resource));
                let now_used = queue.total.of(resource);
                if now_used > limit && now_used > used {
                    return Some(OverLimit {
                        queue: name.clone(),
                        resource: resource.clone(),
                        limit,
                        used,
                        kept: 0,
                        needed: now_used - used,
                    });
                }
            }
        }
        None
    }

    /// Whether `needed` more in `queue` would lie within its guarantee, or that of one above it.
    pub fn is_guaranteed(&self, queue: &str, needed: &Amounts) -> bool {
        self.chain(queue).any(|queue| queue.would_cover(needed))
    }

    /// Whether a workload that needs `needed` in `claimant` may take the room of a replica of
    /// `victim`, once the replicas in `gone` have been evicted.
    ///
    /// Where their paths part, the claimant's side must stay within its guarantee. The victim must
    /// run on borrowed room, by its own queue's guarantee and by each above it up to that level.
    pub fn may_reclaim(
        &self,
        claimant: &str,
        needed: &Amounts,
        victim: &WorkloadSpec,
        gone: &QueueAmounts,
    ) -> bool {
        let Some((Side::Tree(own), other)) = self.sides(claimant, victim.queue()) else {
            return false;
        };
        if !own.would_cover(needed) {
            return false;
        }
        let Side::Tree(top) = other else { return true };
        let footprint = victim.footprint();
        for queue in self.chain(victim.queue()) {
            let used = |resource: &str, _| {
                queue.total.of(resource).saturating_sub(gone.of(queue, resource))
            };
            if queue.covers(&footprint, used) {
                return false;
            }
            if queue.spec.name == top.spec.name {
                break;
            }
        }
        true
    }
}

impl Queue {
    /// Whether its guarantee names any resource of `request`, and is enough for the use of each
    /// that it names. `used` is given the resource and the amount requested.
    fn covers(&self, request: &Amounts, used: impl Fn(&str, u128) -> u128) -> bool {
        let mut names_any = false;
        for (resource, &amount) in request {
            if let Some(&guaranteed) = self.guarantee.get(resource) {
                if used(resource, amount) > guaranteed {
                    return false;
                }
                names_any = true;
            }
        }
        names_any
    }

    fn would_cover(&self, needed: &Amounts) -> bool {
        self.covers(needed, |resource, amount| self.total.of(resource) + amount)
    }
}
