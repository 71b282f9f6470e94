//! Policies at run time: which one serves a request, and how a new one gets there.

mod activate;
mod compare;
mod files;
mod monitor;
mod prepare;
mod seen;
mod serving;
mod shadow;
mod trial;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use billet_catalog::Catalog;
use billet_engine::Fleet;
use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;

pub use activate::Activation;
pub use compare::Comparison;
pub use files::{FileStatus, PolicyFiles};
pub use monitor::{Caller, Health, Monitor};
pub use prepare::Prepared;
pub use seen::{SeenDigest, SeenDigests};
pub use serving::Serving;
pub use shadow::{Shadow, ShadowQueue, ShadowReport};

use crate::app::App;
use crate::problem::Problem;
use crate::state::State;
use crate::{limits, lock};

pub const DEFAULT: &str = "default";
/// Workloads remembered for each policy, to try its next version on.
const RECENT: usize = 100;

/// A policy that is serving, with its scorers under watch.
#[derive(Clone)]
pub struct Running {
    /// For live decisions.
    pub policy: Policy,
    /// The same policy, whose faults count against queries alone.
    for_queries: Policy,
    /// The digest of each scorer's component.
    pub plugins: BTreeMap<String, String>,
    pub monitors: Vec<Arc<Monitor>>,
}

pub struct Policies {
    pub catalog: Catalog,
    pub shadow_queue: ShadowQueue,
    pub files: Mutex<BTreeMap<String, FileStatus>>,
    /// Started on first use.
    presets: Mutex<BTreeMap<String, Arc<Running>>>,
    recent: Mutex<BTreeMap<String, VecDeque<Recent>>>,
}

/// A workload that a policy was lately asked about.
#[derive(Clone)]
struct Recent {
    workload: Arc<WorkloadSpec>,
    caller: Caller,
}

impl Recent {
    /// Whether it is still of concern. What a query asked about never existed, and may be asked again.
    fn is_current(&self, fleet: &Fleet) -> bool {
        let name = &self.workload.name;
        self.caller == Caller::Query
            || (fleet.workload_spec(name).is_some() && !fleet.is_finished(name))
    }
}

pub fn too_slow() -> Problem {
    Problem::unavailable(format!(
        "scoring took over {:?}, and nothing was changed; ask for fewer replicas at once",
        limits::PASS_TIME
    ))
}

impl Policies {
    pub fn new(catalog: Catalog) -> Self {
        let (files, presets, recent) = Default::default();
        Self { catalog, shadow_queue: ShadowQueue::new(), files, presets, recent }
    }

    /// Notes the workloads of a real request. The latest of each name is kept.
    pub fn remember(&self, serving: &Serving, workloads: &[Arc<WorkloadSpec>]) {
        let mut recent = lock(&self.recent);
        for workload in workloads.iter().rev().take(RECENT).rev().filter(|it| it.count() != Some(0))
        {
            let ring = recent.entry(serving.name_for(workload).to_owned()).or_default();
            ring.retain(|old| old.workload.name != workload.name);
            ring.push_front(Recent { workload: workload.clone(), caller: serving.caller });
            ring.truncate(RECENT);
        }
    }

    pub fn forget(&self, policy: &str) {
        lock(&self.recent).remove(policy);
    }

    /// A policy's recent requests. After a restart, its declared workloads stand in for them.
    fn recent(&self, state: &State, policy: &str) -> Vec<Recent> {
        if let Some(ring) = lock(&self.recent).get(policy) {
            return ring.iter().cloned().collect();
        }
        let own = |it: &&WorkloadSpec| {
            it.source.is_none() && it.policy.as_deref().unwrap_or(DEFAULT) == policy
        };
        state
            .fleet
            .workload_specs()
            .filter(own)
            .take(RECENT)
            .map(|spec| Recent { workload: Arc::new(spec.clone()), caller: Caller::Live })
            .collect()
    }
}

impl App {
    /// A stored policy, or else a preset. `preset:NAME` is always a preset.
    pub fn running(&self, state: &State, name: Option<&str>) -> Result<Arc<Running>, Problem> {
        let name = name.unwrap_or(DEFAULT);
        if state.policies.contains_key(name) {
            let broken = || {
                Problem::unavailable(format!(
                    "policy {name:?} could not be started; see the log, and apply it again"
                ))
            };
            return state.live.get(name).cloned().ok_or_else(broken);
        }
        let preset = billet_catalog::preset_name(name);
        if let Some(running) = lock(&self.policies.presets).get(preset) {
            return Ok(running.clone());
        }
        let unknown = |_| Problem::bad_request(Problem::no_such("policy or preset", name).detail);
        let spec = billet_catalog::preset(preset).map_err(unknown)?.spec;
        let running = Arc::new(self.prepare(state, spec)?.start(
            self,
            &format!("preset:{preset}"),
            "live",
        )?);
        Ok(lock(&self.policies.presets).entry(preset.to_owned()).or_insert(running).clone())
    }

    /// One that cannot start is left out, since the API is the way to mend it. It fails only if the store does.
    pub fn start_stored_policies(&self, state: &mut State) -> Result<(), Problem> {
        for problem in self.start_policies(state, &|digest| self.blob(digest)) {
            if problem.is_overload() {
                return Err(problem);
            }
            tracing::error!(%problem, "cannot start a stored policy");
        }
        Ok(())
    }

    /// Starts every stored policy and shadow that is not running. `blob` finds a component by its digest.
    pub fn start_policies(&self, state: &mut State, blob: prepare::Find<str>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (name, history) in state.policies.clone() {
            let mut start = |pinned, role| {
                let started =
                    Prepared::of(self, pinned, blob).and_then(|it| it.start(self, &name, role));
                started.map_err(|problem| problems.push(problem.about("policy", &name))).ok()
            };
            let serving = state.live.get(&name).and_then(|it| it.policy.id.version);
            if let Some(active) = history.versions.last().filter(|it| Some(it.version) != serving) {
                match start(&active.pinned, "live") {
                    Some(running) => {
                        state.live.insert(name.clone(), Arc::new(running.numbered(active.version)))
                    }
                    None => state.live.remove(&name),
                };
            }
            let shadow = history.shadow.as_ref().filter(|_| !state.shadows.contains_key(&name));
            if let Some(running) = shadow.and_then(|pinned| start(pinned, "shadow")) {
                state.shadows.insert(name.clone(), Arc::new(Shadow::new(running)));
            }
        }
        problems
    }
}

impl Running {
    /// A policy that is no stored version, and has no health of its own to show.
    fn unwatched(policy: Policy) -> Self {
        Self { for_queries: policy.clone(), policy, plugins: BTreeMap::new(), monitors: Vec::new() }
    }

    fn policy_for(&self, caller: Caller) -> &Policy {
        match caller {
            Caller::Live => &self.policy,
            Caller::Query => &self.for_queries,
        }
    }

    fn numbered(mut self, version: u32) -> Self {
        self.policy.id.version = Some(version);
        self.for_queries.id.version = Some(version);
        self
    }
}
