//! Policies at run time: which one serves a request, and how a new one gets there.

mod activate;
mod compare;
mod files;
mod monitor;
mod prepare;
mod shadow;
mod trial;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use billet_catalog::Catalog;
use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Fleet, Placer, Restraint, Timestamp};

pub use activate::Activation;
pub use compare::Comparison;
pub use files::{FileStatus, PolicyFiles};
pub use monitor::{Health, Monitor};
pub use prepare::Prepared;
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
    pub policy: Policy,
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
    recent: Mutex<BTreeMap<String, VecDeque<Arc<WorkloadSpec>>>>,
}

/// The policies of one request, all taken from one state.
pub struct Serving {
    main: Arc<Running>,
    /// By the name that a workload gave.
    named: BTreeMap<String, Arc<Running>>,
    restraint: Restraint,
}

impl Serving {
    fn new(state: &State, main: Arc<Running>) -> Self {
        let restraint =
            Restraint { paused: state.paused, tracks_moves: true, ..Restraint::default() };
        Self { main, named: BTreeMap::new(), restraint }
    }

    pub fn placer<'a>(&'a self, fleet: &'a mut Fleet, now: Timestamp) -> Placer<'a> {
        let placer = Placer::new(fleet, &self.main.policy, now).restrained(self.restraint.clone());
        self.named
            .iter()
            .fold(placer, |placer, (name, running)| placer.knowing(name, &running.policy))
    }

    /// With other weights it is no stored version, and has a digest of its own.
    pub fn reweighted(mut self, weights: Option<&BTreeMap<String, f64>>) -> Result<Self, Problem> {
        let Some(weights) = weights else { return Ok(self) };
        let policy = &mut Arc::make_mut(&mut self.main).policy;
        *policy = policy.reweighted(weights).map_err(Problem::bad_request)?;
        let digest = billet_sandbox::digest(&serde_json::to_vec(&(&policy.id.digest, weights))?);
        (policy.id.digest, policy.id.version) = (digest, None);
        let same =
            self.named.values_mut().filter(|it| it.policy.id.name == self.main.policy.id.name);
        same.for_each(|it| *it = self.main.clone());
        Ok(self)
    }

    /// By the name that an answer gives.
    pub fn running(&self, name: &str) -> &Running {
        self.named.values().find(|it| it.policy.id.name == name).unwrap_or(&self.main)
    }

    /// The name of the policy that places `workload`.
    fn name_for(&self, workload: &WorkloadSpec) -> &str {
        &workload
            .policy
            .as_ref()
            .and_then(|name| self.named.get(name))
            .unwrap_or(&self.main)
            .policy
            .id
            .name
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
            ring.retain(|old| old.name != workload.name);
            ring.push_front(workload.clone());
            ring.truncate(RECENT);
        }
    }

    pub fn forget(&self, policy: &str) {
        lock(&self.recent).remove(policy);
    }

    /// A policy's recent requests. After a restart, its declared workloads stand in for them.
    fn recent(&self, state: &State, policy: &str) -> Vec<Arc<WorkloadSpec>> {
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
            .map(|it| Arc::new(it.clone()))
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

    /// `policy` serves the workloads that do not name their own.
    pub fn serving<'a>(
        &self,
        state: &State,
        policy: Option<&str>,
        workloads: impl Iterator<Item = &'a WorkloadSpec>,
    ) -> Result<Serving, Problem> {
        let mut serving = Serving::new(state, self.running(state, policy)?);
        let mut has_gang = false;
        for workload in workloads {
            has_gang |= workload.gang.is_some();
            if let Some(name) =
                workload.policy.as_ref().filter(|name| !serving.named.contains_key(*name))
            {
                serving.named.insert(name.clone(), self.running(state, Some(name))?);
            }
        }
        // The rest of a gang, and waiters that are owed freed room, go by policies of their own.
        if has_gang || state.fleet.has_waiters() {
            self.add_named(state, &mut serving);
        }
        Ok(serving)
    }

    /// For every workload there is. One policy that cannot run must not hold up those of the others.
    pub fn serving_all(&self, state: &State) -> Result<Serving, Problem> {
        let default = self.running(state, None);
        let unrunnable = default.is_err().then_some(None);
        let mut serving =
            Serving::new(state, default.or_else(|_| self.running(state, Some("preset:default")))?);
        serving.restraint.unrunnable.extend(unrunnable);
        if self.heartbeats.is_holding_off() {
            serving.restraint.spared = state.silenced.keys().map(|node| node.to_string()).collect();
        }
        self.add_named(state, &mut serving);
        Ok(serving)
    }

    fn add_named(&self, state: &State, serving: &mut Serving) {
        for name in state.fleet.policies_named() {
            match self.running(state, Some(name)) {
                Ok(running) => _ = serving.named.insert(name.to_owned(), running),
                Err(_) => serving.restraint.unrunnable.push(Some(name.to_owned())),
            }
        }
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
    fn numbered(mut self, version: u32) -> Self {
        self.policy.id.version = Some(version);
        self
    }
}
