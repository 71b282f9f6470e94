//! The policies that one pass runs with.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Fleet, PassOptions, Placer, Timestamp};

use super::{Caller, DEFAULT, Running};
use crate::app::App;
use crate::problem::Problem;
use crate::state::State;

/// The policy of every workload in a fleet, all taken from one state.
///
/// A pass can reach workloads that its request never named: those that wait for the room it frees,
/// or the rest of a gang. Each is judged by its own policy, so all of them are here.
#[derive(Clone)]
pub struct Serving {
    /// The one that the answer names.
    main: Arc<Running>,
    /// For the workloads that name none; absent if `default` cannot run.
    default: Option<Arc<Running>>,
    /// By the name that a workload gave.
    named: BTreeMap<String, Arc<Running>>,
    restraint: PassOptions,
    pub(super) caller: Caller,
}

impl Serving {
    pub fn placer<'a>(&'a self, fleet: &'a mut Fleet, now: Timestamp) -> Placer<'a> {
        let mut placer = Placer::new(fleet, self.main.policy_for(self.caller), now)
            .restrained(self.restraint.clone());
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

    /// For a query in which `policy` stands in for the running policy `name`, wherever that is used.
    pub fn substituting(mut self, name: &str, policy: Policy) -> Self {
        let substitute = Arc::new(Running::unwatched(policy));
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
    pub fn running(&self, name: &str) -> &Running {
        let mut others = self.named.values().chain(&self.default);
        others.find(|running| running.policy.id.name == name).unwrap_or(&self.main)
    }

    /// The name of the policy that places `workload`.
    pub(super) fn name_for(&self, workload: &WorkloadSpec) -> &str {
        let own = match &workload.policy {
            Some(name) => self.named.get(name),
            None => self.default.as_ref(),
        };
        &own.unwrap_or(&self.main).policy.id.name
    }
}

impl App {
    /// For a request about `workloads`, whose answer names `policy`. It fails if any of those
    /// cannot run. Another workload's policy that cannot run only costs that workload its turn.
    pub fn serving<'a>(
        &self,
        state: &State,
        policy: Option<&str>,
        workloads: impl Iterator<Item = &'a WorkloadSpec>,
    ) -> Result<Serving, Problem> {
        let mut serving = self.serving_fleet(state, self.running(state, policy)?);
        for name in workloads.filter_map(|workload| workload.policy.as_ref()) {
            if !serving.named.contains_key(name) {
                serving.named.insert(name.clone(), self.running(state, Some(name))?);
            }
        }
        Ok(serving)
    }

    /// For a pass over every workload, which goes ahead even if `default` cannot run.
    pub fn serving_all(&self, state: &State) -> Result<Serving, Problem> {
        let main = match self.running(state, None) {
            Ok(default) => default,
            Err(_) => self.running(state, Some("preset:default"))?,
        };
        Ok(self.serving_fleet(state, main))
    }

    /// For working out a plan, which also weighs mirrored workloads to say which of them should move.
    pub fn serving_plan(&self, state: &State) -> Result<Serving, Problem> {
        let mut serving = self.serving_all(state)?.for_query();
        for name in state.fleet.workload_specs().filter_map(|workload| workload.policy.as_ref()) {
            if !serving.named.contains_key(name)
                && let Ok(running) = self.running(state, Some(name))
            {
                serving.named.insert(name.clone(), running);
            }
        }
        Ok(serving)
    }

    /// For workloads that are already declared. `default` is needed only if one of them uses it.
    pub fn serving_stored<'a>(
        &self,
        state: &State,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<Serving, Problem> {
        let specs: Vec<_> = names.filter_map(|name| state.fleet.workload_spec(name)).collect();
        let all_named = specs.iter().all(|spec| spec.policy.is_some());
        let main = specs.first().filter(|_| all_named).and_then(|spec| spec.policy.as_deref());
        self.serving(state, main, specs.iter().copied())
    }

    fn serving_fleet(&self, state: &State, main: Arc<Running>) -> Serving {
        let mut restraint =
            PassOptions { paused: state.paused, tracks_moves: true, ..PassOptions::default() };
        if self.heartbeats.is_holding_off() {
            restraint.spared = state.silenced.keys().map(|node| node.to_string()).collect();
        }
        let default = self.running(state, Some(DEFAULT)).ok();
        if default.is_none() {
            restraint.unrunnable.push(None);
        }
        let mut named = BTreeMap::new();
        for name in state.fleet.policies_named() {
            match self.running(state, Some(name)) {
                Ok(running) => _ = named.insert(name.to_owned(), running),
                Err(_) => restraint.unrunnable.push(Some(name.to_owned())),
            }
        }
        Serving { main, default, named, restraint, caller: Caller::Live }
    }
}
