//! The workloads that keep room for replicas which move by being evicted and replaced.

use super::Fleet;
use crate::base::limits;
use crate::base::wording::clipped;
use crate::model::spec::{StandIn, WorkloadSpec};

const SUFFIX: &str = " (moving)";

fn stand_in_name(workload: &str) -> String {
    clipped(workload, limits::NAME_BYTES - SUFFIX.len() - '…'.len_utf8()) + SUFFIX
}

impl WorkloadSpec {
    /// What keeps its room on the node that it is going to. Like a replica that is terminating, that
    /// repels rivals and counts in no spread.
    pub(crate) fn stood_in_for(&self, stand_in: StandIn) -> Self {
        Self {
            name: stand_in_name(&self.name),
            class: Some(self.class().to_owned()),
            priority: self.priority,
            requests: self.requests.clone(),
            shared: self.shared.clone(),
            labels: self.labels.clone(),
            anti_affinity: self.anti_affinity.clone(),
            source: self.run_by().map(str::to_owned),
            terminating: true,
            stand_in: Some(stand_in),
            ..Self::default()
        }
    }
}

impl Fleet {
    /// Each with the move that it is for, in order of name.
    pub fn stand_ins(&self) -> impl Iterator<Item = (&WorkloadSpec, &StandIn)> {
        let specs = self.workloads.stand_ins().map(|workload| &*workload.spec);
        specs.filter_map(|spec| Some((spec, spec.stand_in.as_ref()?)))
    }

    pub(crate) fn has_stand_in(&self, spec: &WorkloadSpec) -> bool {
        spec.placed_for.is_some() && self.workloads.get(&stand_in_name(&spec.name)).is_some()
    }

    /// Whether any replica is on its way to another node.
    pub fn has_moves_under_way(&self) -> bool {
        !self.indexes.migrating.is_empty() || self.stand_ins().next().is_some()
    }
}
