//! Asks a policy's recent requests again, for trials and diffs.

use std::time::Instant;

use billet_engine::answer::{Answer, FaultReport};
use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, Placer, ScheduledFleet, Timestamp};

use super::RecentRequest;
use crate::base::{Problem, clock, limits};
use crate::services::policies::PolicyService;
use crate::state::{Comparison, State};

/// A remembered request is asked again for at most this many replicas.
const REPLAYED_REPLICAS: u32 = 5;

/// Asks a remembered request again, as if its replicas were not placed yet. It gives up at
/// `deadline`.
pub fn replay(
    fleet: &ScheduledFleet,
    policy: &Policy,
    workload: &WorkloadSpec,
    now: Timestamp,
    deadline: Instant,
) -> Result<Answer, Problem> {
    let mut fleet = fleet.clone();
    if fleet.workload_spec(&workload.name).is_some() {
        fleet.apply(Change::RemoveWorkload(workload.name.clone()), now)?;
    }
    let count = workload.count.map(|count| count.min(REPLAYED_REPLICAS));
    declare_alone(&mut fleet, WorkloadSpec { count, ..workload.clone() }, now)?;
    let mut go_on = || Instant::now() < deadline;
    let answer = Placer::new(&mut fleet, policy, now).watched(&mut go_on).place([&*workload.name]);
    if Instant::now() >= deadline {
        return Err(too_slow(policy));
    }
    Ok(answer)
}

/// Declares a remembered workload without the ties that could keep it from being scored.
pub(super) fn declare_alone(
    fleet: &mut ScheduledFleet,
    workload: WorkloadSpec,
    now: Timestamp,
) -> Result<(), Problem> {
    // Its anchor may have gone since, and its gang is not asked about.
    let colocate_with =
        workload.colocate_with.clone().filter(|anchor| fleet.workload_spec(anchor).is_some());
    let is_anchor = fleet.dependants(&workload.name).next().is_some();
    let colocate_with = if is_anchor { None } else { colocate_with };
    // Its queue may have gone too, and a queue that is full would keep every scorer from running.
    let asked = WorkloadSpec { colocate_with, gang: None, policy: None, queue: None, ..workload };
    if let Some(declaration) = fleet.declaration(&asked, now) {
        fleet.apply(declaration, now)?;
    }
    Ok(())
}

pub(super) fn too_slow(policy: &Policy) -> Problem {
    let name = &policy.id.name;
    let time = limits::PASS_TIME;
    Problem::refused(format!("policy {name:?} took over {time:?} to answer recent requests"))
}

impl PolicyService {
    /// Answers the recent requests of the policy `name` under both, and gathers `to`'s faults.
    pub fn compare(
        &self,
        state: &State,
        name: &str,
        from: &Policy,
        to: &Policy,
    ) -> Result<(Comparison, Vec<FaultReport>), Problem> {
        let now = clock::now();
        let deadline = Instant::now() + limits::PASS_TIME;
        let mut comparison = Comparison::default();
        let mut faults = Vec::from_iter(self.order_fault(state, name, to, now)?);
        for RecentRequest { workload, .. } in self.recent(state, name).iter().rev() {
            let after = replay(&state.fleet, to, workload, now, deadline)?;
            comparison.add(&replay(&state.fleet, from, workload, now, deadline)?, &after);
            for fault in after.faults {
                fault.add_to(&mut faults);
            }
        }
        Ok((comparison, faults))
    }
}
