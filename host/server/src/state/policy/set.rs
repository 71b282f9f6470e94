//! The policies that one pass runs with.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{PassOptions, Placer, ScheduledFleet, Timestamp};

use crate::base::Problem;
use crate::state::{Caller, RunningPolicy};

/// The policy of every workload in a fleet, all taken from one state.
///
/// A pass can reach workloads that its request never named: those that wait for the room it frees,
/// or the rest of a gang. Each is judged by its own policy, so all of them are here.
#[derive(Clone)]
pub struct PolicySet {
    /// The one that the answer names.
    pub main: Arc<RunningPolicy>,
    /// For the workloads that name none; absent if `default` cannot run.
    pub default: Option<Arc<RunningPolicy>>,
    /// By the name that a workload gave.
    pub named: BTreeMap<String, Arc<RunningPolicy>>,
    pub restraint: PassOptions,
    pub caller: Caller,
}

impl PolicySet {
    pub fn placer<'a>(&'a self, fleet: &'a mut ScheduledFleet, now: Timestamp) -> Placer<'a> {
        let mut placer = Placer::new(fleet, self.main.policy_for(self.caller), now)
            .with_options(self.restraint.clone());
        if let Some(default) = &self.default {
            placer = placer.defaulting_to(default.policy_for(self.caller));
        }
        for (name, running) in &self.named {
            placer = placer.knowing(name, running.policy_for(self.caller));
        }
        placer
    }

    /// For a pass that commits nothing. Its faults cannot suspend a scorer for live decisions.
    pub fn for_query(self) -> Self {
        Self { caller: Caller::Query, ..self }
    }

    /// For a query in which `policy` stands in for the running policy `name`, wherever that is
    /// used.
    pub fn substituting(mut self, name: &str, policy: Policy) -> Self {
        let substitute = Arc::new(RunningPolicy::unwatched(policy));
        let all = self.named.values_mut().chain(&mut self.default).chain([&mut self.main]);
        for running in all.filter(|running| running.policy.id.name == name) {
            *running = substitute.clone();
        }
        self.for_query()
    }

    /// For a query with other weights. That is no stored version, so it has a digest of its own.
    pub fn reweighted(self, weights: Option<&BTreeMap<String, f64>>) -> Result<Self, Problem> {
        let Some(weights) = weights else { return Ok(self) };
        let original = self.main.policy_for(Caller::Query);
        let mut policy = original.reweighted(weights).map_err(Problem::bad_request)?;
        policy.id.digest =
            billet_sandbox::digest(&serde_json::to_vec(&(&policy.id.digest, weights))?);
        policy.id.version = None;
        let name = policy.id.name.clone();
        Ok(self.substituting(&name, policy))
    }

    /// By the name that an answer gives.
    pub fn running(&self, name: &str) -> &RunningPolicy {
        let mut others = self.named.values().chain(&self.default);
        others.find(|running| running.policy.id.name == name).unwrap_or(&self.main)
    }

    /// The name of the policy that places `workload`.
    pub fn name_for(&self, workload: &WorkloadSpec) -> &str {
        let own = match &workload.policy {
            Some(name) => self.named.get(name),
            None => self.default.as_ref(),
        };
        &own.unwrap_or(&self.main).policy.id.name
    }
}
