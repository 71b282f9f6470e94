//! The order of turns within one pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::Fleet;
use crate::fleet::rank::{Rank, Ranks};
use crate::model::spec::WorkloadSpec;
use crate::schedule::gang_order::drawn_last;

/// What gets one turn: a gang's workloads, anchors first; or one workload alone.
pub(crate) type Unit = Vec<Arc<WorkloadSpec>>;

/// The units that are to get a turn, the next one first.
#[derive(Default)]
pub(crate) struct Lineup {
    pub units: BTreeMap<Rank, Unit>,
    pub ranks: Ranks,
}

impl Lineup {
    /// Adds the unit that `spec` belongs to, unless it is there already.
    pub fn add(&mut self, fleet: &Fleet, spec: &WorkloadSpec) {
        self.units.entry(self.ranks.of(fleet, spec)).or_insert_with(|| {
            let mut members = fleet.workloads().unit(spec);
            members.sort_by_cached_key(|member| {
                (fleet.anchors(&member.spec).count(), member.history.submitted_at)
            });
            drawn_last(members.into_iter().map(|member| member.spec.clone()).collect())
        });
    }

    pub fn next_priority(&self) -> Option<i32> {
        self.units.keys().next().map(Rank::priority)
    }
}
