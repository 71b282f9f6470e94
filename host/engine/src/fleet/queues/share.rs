//! Fair share: which of two queues has the better claim to the next turn.

use std::cmp::Ordering;

use super::usage::{Use, in_units};
use super::{Queue, Queues};
use crate::base::Timestamp;
use crate::fleet::Fleet;
use crate::model::spec::WorkloadSpec;

/// One of the sides that divide what a parent gets: a child queue with all under it, or else the
/// parent's own workloads, which count as one more child with a weight of 1 and no guarantee.
#[derive(Clone, Copy)]
pub(crate) enum Side<'a> {
    Tree(&'a Queue),
    Own(&'a Queue),
}

/// How much a side has had. The lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Standing {
    /// The share of its guarantee that it uses. It is 1 once that is met, and if there is none.
    pub guarantee_used: f64,
    /// Its dominant share of the fleet, divided by its weight.
    pub weighted_share: f64,
}

impl<'a> Side<'a> {
    pub fn queue(self) -> &'a Queue {
        match self {
            Self::Tree(queue) | Self::Own(queue) => queue,
        }
    }

    fn usage(self) -> &'a Use {
        match self {
            Self::Tree(queue) => &queue.total,
            Self::Own(queue) => &queue.own,
        }
    }
}

impl Queues {
    /// The sides that two different queues are on, at the level where their paths from the top part.
    pub fn sides<'a>(&'a self, first: &str, second: &str) -> Option<(Side<'a>, Side<'a>)> {
        if first == second {
            return None;
        }
        let mut first_chain: Vec<&Queue> = self.chain(first).collect();
        let mut second_chain: Vec<&Queue> = self.chain(second).collect();
        let mut shared = None;
        while let (Some(one), Some(other)) = (first_chain.last(), second_chain.last())
            && one.spec.name == other.spec.name
        {
            shared = first_chain.pop();
            second_chain.pop();
        }
        let side = |chain: &[&'a Queue]| match chain.last() {
            Some(queue) => Some(Side::Tree(queue)),
            None => shared.map(Side::Own),
        };
        Some((side(&first_chain)?, side(&second_chain)?))
    }
}

impl Fleet {
    /// The largest share of any resource that a side has, from 0 to 1. It is the mean of what the
    /// side uses now and of its recent average, so that both count.
    pub(crate) fn dominant_share(&self, side: Side, now: Timestamp) -> f64 {
        self.dominant_share_at(side, now, 1.0)
    }

    /// The share that decides who goes next, divided by the side's weight.
    ///
    /// The side counts half of one more replica than it runs, of its mean size, as in Webster's
    /// method of dividing seats. Without that, every part of a replica would be rounded up, and a
    /// light queue would gain more from it than a heavy one.
    pub(crate) fn weighted_share(&self, side: Side, now: Timestamp) -> f64 {
        let weight = match side {
            Side::Tree(queue) => queue.spec.weight(),
            Side::Own(_) => 1.0,
        };
        let with_half_more = 1.0 + 0.5 / side.usage().replicas.max(1) as f64;
        self.dominant_share_at(side, now, with_half_more) / weight
    }

    /// The dominant share, with what the side uses now multiplied by `scale`.
    fn dominant_share_at(&self, side: Side, now: Timestamp, scale: f64) -> f64 {
        let usage = side.usage();
        let left = side.queue().left_at(now);
        let mut dominant: f64 = 0.0;
        for resource in usage.current.keys().chain(usage.recent.keys()) {
            let capacity = self.capacity().get(resource).copied().unwrap_or(0);
            if capacity > 0 {
                let blend = (scale * in_units(usage.of(resource))
                    + usage.recent_after(resource, left))
                    / 2.0;
                dominant = dominant.max(blend / in_units(capacity));
            }
        }
        dominant
    }

    /// Where a side stands when `spec` is its next workload. Only the guarantee of what that asks
    /// for counts, so that idle GPUs give a team no lead for its other work.
    pub(crate) fn standing(&self, side: Side, spec: &WorkloadSpec, now: Timestamp) -> Standing {
        let weighted_share = self.weighted_share(side, now);
        let Side::Tree(queue) = side else {
            return Standing { guarantee_used: 1.0, weighted_share };
        };
        let mut fullest = None;
        for (resource, &guaranteed) in queue.guarantee.iter() {
            if !spec.request(resource).is_zero() {
                let used = queue.total.of(resource) as f64 / guaranteed as f64;
                fullest = Some(used.max(fullest.unwrap_or(0.0)));
            }
        }
        Standing { guarantee_used: fullest.unwrap_or(1.0).min(1.0), weighted_share }
    }

    /// Which of two workloads goes first by its queue. They are equal if they share one.
    pub(crate) fn compare_queues(
        &self,
        first: &WorkloadSpec,
        second: &WorkloadSpec,
        now: Timestamp,
    ) -> Ordering {
        let Some((first_side, second_side)) = self.queues.sides(first.queue(), second.queue())
        else {
            return Ordering::Equal;
        };
        let first_standing = self.standing(first_side, first, now);
        let second_standing = self.standing(second_side, second, now);
        first_standing.partial_cmp(&second_standing).unwrap_or(Ordering::Equal)
    }
}
