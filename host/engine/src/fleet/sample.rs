//! The last reading of one metric on one node.

use std::sync::Arc;

use super::Resident;
use crate::base::{Bounds, Reading, Span, Timestamp};
use crate::model::spec::WorkloadSpec;

/// The last reading of one metric on one node.
#[derive(Clone)]
pub(crate) struct Sample {
    pub metric: Arc<str>,
    /// NaN, which means unknown, if what was reported is impossible.
    pub value: f64,
    pub reported: f64,
    /// Never later than when it was received, whatever the node's clock said.
    pub at: Timestamp,
    /// Whether it came with a time.
    pub(super) is_dated: bool,
    pub(super) window: Option<Span>,
    /// Thousandths of a core requested by the replicas that this sample cannot have seen.
    pub cpu_since: u128,
}

impl Sample {
    pub(super) fn new(metric: Arc<str>, reading: Reading, residents: &[Resident]) -> Self {
        let is_possible = Bounds::of(&metric).contains(reading.value);
        let mut sample = Self {
            metric,
            value: if is_possible { reading.value } else { f64::NAN },
            reported: reading.value,
            at: reading.at,
            is_dated: true,
            window: reading.window,
            cpu_since: 0,
        };
        sample.cpu_since = residents.iter().map(|resident| sample.unseen_cpu(resident)).sum();
        sample
    }

    pub fn is_possible(&self) -> bool {
        !self.value.is_nan()
    }

    pub(super) fn reading(&self) -> Reading {
        Reading { value: self.reported, at: self.at, window: self.window }
    }

    /// Thousandths of a core of a replica's request that this sample cannot have seen.
    pub(super) fn unseen_cpu(&self, resident: &Resident) -> u128 {
        self.unseen_share(&resident.workload, resident.placed_at)
    }

    /// The same, for a replica of `workload` that was placed at a given time.
    ///
    /// An average over two minutes shows a quarter of a replica that was placed 30 seconds before
    /// its end, so the other three quarters are unseen.
    pub(super) fn unseen_share(
        &self,
        workload: &WorkloadSpec,
        placed_at: Option<Timestamp>,
    ) -> u128 {
        let Some(placed_at) = placed_at else { return 0 };
        let window_ms = self.window.map_or(0, Span::ms);
        let seen_ms = self.at.since(placed_at).ms();
        if placed_at < self.at && seen_ms >= window_ms {
            return 0;
        }
        let request = u128::from(workload.request("cpu").milli());
        if seen_ms == 0 {
            return request;
        }
        request * (window_ms - seen_ms) as u128 / window_ms as u128
    }
}
