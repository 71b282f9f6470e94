//! Holds placements and declarations to the limits of their queues.

use std::sync::Arc;

use super::Pass;
use crate::decide::claims::Claims;
use crate::fleet::Fleet;
use crate::fleet::queues::quota::{OverLimit, QueueAmounts};
use crate::fleet::queues::usage::{Amounts, add_amounts};
use crate::model::answer::{Code, Unplaced};
use crate::model::change::ChangeError;
use crate::model::spec::WorkloadSpec;

/// What a workload's queue still allows it, during one turn.
pub(crate) struct Allowance {
    /// For the workloads that are ahead of it.
    kept: QueueAmounts,
}

/// What the replicas that `unit` must start together count against its queue.
pub(crate) fn next_demand(fleet: &Fleet, unit: &[Arc<WorkloadSpec>]) -> Amounts {
    let mut demand = Amounts::new();
    for workload in unit.iter().filter_map(|spec| fleet.workloads().get(&spec.name)) {
        add_amounts(&mut demand, &workload.spec.footprint(), workload.next_batch());
    }
    demand
}

/// The limit that keeps `unit` from starting, if one does.
pub(crate) fn limit_reached(pass: &Pass, unit: &[Arc<WorkloadSpec>]) -> Option<OverLimit> {
    let first = unit.first()?;
    let allowance = Allowance::of(pass, first)?;
    let demand = next_demand(pass.fleet(), unit);
    pass.fleet().queues().over_limit(first.queue(), &demand, &allowance.kept)
}

impl Allowance {
    /// `None` if no limit applies to the workload.
    pub fn of(pass: &Pass, spec: &WorkloadSpec) -> Option<Self> {
        if !pass.fleet().queues().is_limited(spec.queue()) {
            return None;
        }
        Some(Self { kept: Claims::against(pass.view(spec), spec).quota })
    }

    /// How many more replicas of `spec` may be placed, or the limit that allows none.
    pub fn replicas(&self, fleet: &Fleet, spec: &WorkloadSpec) -> Result<usize, OverLimit> {
        let footprint = spec.footprint();
        match fleet.queues().over_limit(spec.queue(), &footprint, &self.kept) {
            Some(over) => Err(over),
            None => Ok(fleet.queues().copies_allowed(spec.queue(), &footprint, &self.kept)),
        }
    }
}

/// The decision about a replica that its queue's limit keeps off every node.
pub(crate) fn refusal(fleet: &Fleet, spec: &WorkloadSpec, over: &OverLimit) -> Unplaced {
    Unplaced::everywhere(fleet, &spec.name, Code::Quota, over.to_string())
}

/// Refuses a declaration under which replicas that run already would take a queue past its limit,
/// by growing, by being adopted, or by coming from another queue.
pub(super) fn check_growth(
    before: &Fleet,
    after: &Fleet,
    workloads: &[Arc<WorkloadSpec>],
) -> Result<(), ChangeError> {
    for spec in workloads.iter().filter(|spec| after.allocations(&spec.name).next().is_some()) {
        if let Some(over) = after.queues().grown_over_limit(before.queues(), spec.queue()) {
            return Err(ChangeError::Conflict(format!(
                "workload {:?}: for the replicas that run already, {over}",
                spec.name
            )));
        }
    }
    Ok(())
}
