//! Policies at run time: which one serves a request, and how a new one gets there.

mod activate;
mod components;
mod extends;
mod files;
mod outcomes;
mod prepare;
mod replay;
mod seen;
mod shadow;
mod trial;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use billet_catalog::Catalog;
use billet_engine::Fleet;

use billet_engine::spec::WorkloadSpec;
use billet_store::Store;

pub use activate::Activation;

pub use files::{FileStatus, PolicyFiles};

pub use outcomes::Outcomes;
pub use prepare::PreparedPolicy;
pub use seen::{SeenDigest, SeenDigests};

pub use shadow::ShadowQueue;

use crate::base::{Problem, lock};
use crate::state::{Caller, DEFAULT_POLICY, Metrics, PolicySet, RunningPolicy, Shadow, State};

/// Workloads remembered for each policy, to try its next version on.
const RECENT: usize = 100;

/// Compiles, starts and tries policies, and remembers the requests to try them on.
pub struct PolicyService {
    store: Arc<dyn Store>,
    metrics: Arc<Metrics>,
    pub catalog: Catalog,
    pub shadow_queue: ShadowQueue,
    pub files: Mutex<BTreeMap<String, FileStatus>>,
    /// Started on first use.
    presets: Mutex<BTreeMap<String, Arc<RunningPolicy>>>,
    recent: Mutex<BTreeMap<String, VecDeque<RecentRequest>>>,
}

/// A workload that a policy was lately asked about.
#[derive(Clone)]
struct RecentRequest {
    workload: Arc<WorkloadSpec>,
    caller: Caller,
}

impl RecentRequest {
    /// Whether it is still of concern. What a query asked about never existed, and may be asked
    /// again.
    fn is_current(&self, fleet: &Fleet) -> bool {
        let name = &self.workload.name;
        self.caller == Caller::Query
            || (fleet.workload_spec(name).is_some() && !fleet.is_finished(name))
    }
}

impl PolicyService {
    pub fn new(catalog: Catalog, store: Arc<dyn Store>, metrics: Arc<Metrics>) -> Self {
        Self {
            store,
            metrics,
            catalog,
            shadow_queue: ShadowQueue::new(),
            files: Mutex::default(),
            presets: Mutex::default(),
            recent: Mutex::default(),
        }
    }

    /// Notes the workloads of a real request. The latest of each name is kept.
    pub fn remember(&self, policy_set: &PolicySet, workloads: &[Arc<WorkloadSpec>]) {
        let mut recent = lock(&self.recent);
        for workload in
            workloads.iter().rev().take(RECENT).rev().filter(|spec| spec.count() != Some(0))
        {
            let requests = recent.entry(policy_set.name_for(workload).to_owned()).or_default();
            requests.retain(|old| old.workload.name != workload.name);
            requests.push_front(RecentRequest {
                workload: workload.clone(),
                caller: policy_set.caller,
            });
            requests.truncate(RECENT);
        }
    }

    pub fn forget(&self, policy: &str) {
        lock(&self.recent).remove(policy);
    }

    /// A policy's recent requests, the newest first. While there are few, as after a restart, its
    /// declared workloads make up the number.
    fn recent(&self, state: &State, policy: &str) -> Vec<RecentRequest> {
        let mut requests = Vec::from(lock(&self.recent).get(policy).cloned().unwrap_or_default());
        for spec in state.fleet.workload_specs() {
            if requests.len() == RECENT {
                break;
            }
            let is_own =
                spec.source.is_none() && spec.policy.as_deref().unwrap_or(DEFAULT_POLICY) == policy;
            if is_own
                && spec.count() != Some(0)
                && requests.iter().all(|request| request.workload.name != spec.name)
            {
                requests
                    .push(RecentRequest { workload: Arc::new(spec.clone()), caller: Caller::Live });
            }
        }
        requests
    }

    /// A stored policy, or else a preset. `preset:NAME` is always a preset.
    pub fn running(
        &self,
        state: &State,
        name: Option<&str>,
    ) -> Result<Arc<RunningPolicy>, Problem> {
        let name = name.unwrap_or(DEFAULT_POLICY);
        if state.policies.contains_key(name) {
            let broken = || {
                Problem::unavailable(format!(
                    "policy {name:?} could not be started; see the log, and apply it again"
                ))
            };
            return state.live.get(name).cloned().ok_or_else(broken);
        }
        let preset = billet_catalog::preset_name(name);
        if let Some(running) = lock(&self.presets).get(preset) {
            return Ok(running.clone());
        }
        if billet_catalog::preset(preset).is_err() {
            return Err(Problem::bad_request(Problem::no_such("policy or preset", name).detail));
        }
        let prepared = self.prepare_preset(state, preset)?;
        let running = Arc::new(prepared.start(self, &format!("preset:{preset}"), "live")?);
        Ok(lock(&self.presets).entry(preset.to_owned()).or_insert(running).clone())
    }

    /// One that cannot start is left out, since the API is the way to mend it. It fails only if the
    /// store does.
    pub fn start_stored_policies(&self, state: &mut State) -> Result<(), Problem> {
        for problem in self.start_policies(state, &|digest| self.blob(digest)) {
            if problem.is_overload() {
                return Err(problem);
            }
            tracing::error!(%problem, "cannot start a stored policy");
        }
        Ok(())
    }

    /// Starts every stored policy and shadow that is not running. `blob` finds a component by its
    /// digest.
    pub fn start_policies(&self, state: &mut State, blob: prepare::Find<str>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (name, history) in state.policies.clone() {
            let mut start = |pinned, role| {
                let started = PreparedPolicy::of(self, pinned, blob)
                    .and_then(|prepared| prepared.start(self, &name, role));
                started.map_err(|problem| problems.push(problem.about("policy", &name))).ok()
            };
            let live_version = state.live.get(&name).and_then(|running| running.policy.id.version);
            if let Some(active) =
                history.versions.last().filter(|last| Some(last.version) != live_version)
            {
                match start(&active.pinned, "live") {
                    Some(running) => {
                        state.live.insert(name.clone(), Arc::new(running.numbered(active.version)))
                    }
                    None => state.live.remove(&name),
                };
            }
            if !state.shadows.contains_key(&name)
                && let Some(pinned) = &history.shadow
                && let Some(running) = start(pinned, "shadow")
            {
                state.shadows.insert(name.clone(), Arc::new(Shadow::new(running)));
            }
        }
        problems
    }
}
