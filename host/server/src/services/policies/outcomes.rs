//! Compares two policies by the fleet that each would leave.
//!
//! One request at a time says little: a policy that packs gains nothing until its choices add up.
//! So the recent workloads are all taken off today's fleet, and each policy places them all again.

use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, Explain, Placer, PolicyOutcome, ScheduledFleet, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::replay::{declare_alone, too_slow};
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::services::policies::PolicyService;
use crate::state::State;

/// The newest workloads are placed again up to this many replicas. Larger ones stay where they are.
const REPLICAS: usize = 5000;

/// The fleet under each of two policies, once it has placed the recent workloads.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Outcomes {
    /// The workloads that were placed again, and their replicas.
    workloads: usize,
    replicas: usize,
    /// Under the live policy, or the first of the two.
    from: PolicyOutcome,
    to: PolicyOutcome,
}

impl PolicyService {
    /// Compiles the formula that a caller names as a cost, if it names one.
    pub fn cost(&self, formula: Option<&str>) -> Result<Option<Policy>, Problem> {
        formula.map(|formula| self.catalog.cost(formula)).transpose().map_err(Problem::refused)
    }

    /// There are no outcomes until the policy `name` has had a request.
    pub fn outcomes(
        &self,
        state: &State,
        name: &str,
        [from, to]: [&Policy; 2],
        cost: Option<&Policy>,
    ) -> Result<Option<Outcomes>, Problem> {
        let mut workloads = Vec::new();
        let mut replicas = 0;
        for request in self.recent(state, name) {
            // One that runs on every node leaves a policy no choice.
            let Some(count) = request.workload.count() else { continue };
            if replicas + count as usize <= REPLICAS {
                replicas += count as usize;
                workloads.insert(0, WorkloadSpec::clone(&request.workload));
            }
        }
        if workloads.is_empty() {
            return Ok(None);
        }

        let now = clock::now();
        let mut limit = TimeLimit::of(limits::PASS_TIME);
        let without = without(&state.fleet, &workloads, now)?;
        let names: Vec<String> = workloads.iter().map(|workload| workload.name.clone()).collect();
        let mut outcome = |policy| {
            let fleet = placed(without.clone(), policy, &workloads, now, &mut limit)?;
            PolicyOutcome::of(&fleet, &state.fleet, &names, cost, now)
                .map_err(|fault| Problem::refused(format!("the cost faulted: {fault}")))
        };
        Ok(Some(Outcomes {
            workloads: names.len(),
            replicas,
            from: outcome(from)?,
            to: outcome(to)?,
        }))
    }
}

fn without(
    fleet: &ScheduledFleet,
    workloads: &[WorkloadSpec],
    now: Timestamp,
) -> Result<ScheduledFleet, Problem> {
    let mut fleet = fleet.clone();
    for workload in workloads.iter().rev() {
        if fleet.workload_spec(&workload.name).is_some() {
            fleet.apply(Change::RemoveWorkload(workload.name.clone()), now)?;
        }
    }
    Ok(fleet)
}

fn placed(
    mut fleet: ScheduledFleet,
    policy: &Policy,
    workloads: &[WorkloadSpec],
    now: Timestamp,
    limit: &mut TimeLimit,
) -> Result<ScheduledFleet, Problem> {
    let mut go_on = || limit.go_on();
    for workload in workloads {
        declare_alone(&mut fleet, workload.clone(), now)?;
        let placer = Placer::new(&mut fleet, policy, now).explaining(Explain::Best(0));
        placer.watched(&mut go_on).place([&*workload.name]);
    }
    if !go_on() {
        return Err(too_slow(policy));
    }
    Ok(fleet)
}
