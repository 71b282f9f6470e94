//! Finds and compiles a policy's components.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::Timestamp;
use billet_engine::plugin::Plugin;
use billet_engine::policy::{Policy, PolicySpec, ScorerSpec};
use billet_engine::wording::suggestion;
use billet_sandbox::Component;

use crate::base::{Problem, limits};
use crate::services::policies::PolicyService;
use crate::state::{Caller, Monitor, Pinned, RunningPolicy, ScorerLabels, State};

/// Finds the bytes of a component, by its scorer or by its digest.
pub type Find<'a, Key> = &'a dyn Fn(&Key) -> Result<Arc<[u8]>, Problem>;

/// A policy whose components are in hand.
pub struct PreparedPolicy {
    pub spec: PolicySpec,
    pub digest: String,
    /// One of each for each scorer.
    components: Vec<Component>,
    bytes: Vec<Arc<[u8]>>,
}

impl PolicyService {
    pub fn blob(&self, digest: &str) -> Result<Arc<[u8]>, Problem> {
        match self.store.blob(digest)? {
            Some(bytes) if billet_sandbox::digest(&bytes) == digest => Ok(bytes.into()),
            Some(_) => {
                Err(Problem::refused(format!("the store's copy of component {digest} is damaged")))
            }
            None => Err(Problem::refused(format!("the store has no component {digest}"))),
        }
    }

    /// The bytes of a built-in or uploaded plugin. A path is never opened.
    pub fn plugin(&self, state: &State, name: &str) -> Result<Arc<[u8]>, Problem> {
        if let Some(bytes) = billet_catalog::plugin(name) {
            return Ok(bytes.into());
        }
        if let Some((_, upload)) = state.plugins.get(name) {
            return self.blob(&upload.digest);
        }
        if billet_catalog::is_path(name) {
            return Err(Problem::refused(
                "a policy sent over the API cannot name a file; upload the plugin, or use billet policy apply",
            ));
        }
        let known = billet_catalog::PLUGINS
            .iter()
            .map(|(name, _)| *name)
            .chain(state.plugins.keys().map(String::as_str));
        Err(Problem::refused(Problem::no_such("plugin", name).detail + &suggestion(name, known)))
    }

    /// For a version or a shadow, whose components are in the store.
    pub fn prepare_stored(&self, pinned: &Pinned) -> Result<PreparedPolicy, Problem> {
        PreparedPolicy::of(self, pinned, &|digest| self.blob(digest))
    }

    /// For a policy that came over the API.
    pub fn prepare(&self, state: &State, spec: PolicySpec) -> Result<PreparedPolicy, Problem> {
        PreparedPolicy::new(self, spec, &|scorer| {
            // A stored policy can be sent back even if its upload has gone, since it names the very
            // component.
            let pinned = scorer
                .sha256
                .as_ref()
                .map(|hash| format!("sha256:{}", hash.trim_start_matches("sha256:")));
            self.plugin(state, &scorer.plugin).or_else(|problem| match pinned {
                Some(digest) if state.blobs().contains(&digest) => self.blob(&digest),
                _ => Err(problem),
            })
        })
    }
}

impl PreparedPolicy {
    pub fn new(
        policies: &PolicyService,
        spec: PolicySpec,
        find: Find<ScorerSpec>,
    ) -> Result<Self, Problem> {
        billet_catalog::check_ceilings(&spec, policies.catalog.ceilings)?;
        Self::compile(policies, spec, find)
    }

    fn compile(
        policies: &PolicyService,
        spec: PolicySpec,
        find: Find<ScorerSpec>,
    ) -> Result<Self, Problem> {
        spec.check()?;
        Problem::at_most(
            serde_json::to_string(&spec)?.len(),
            limits::POLICY_BYTES,
            "bytes of policy",
        )?;
        let compile = |scorer: &ScorerSpec| {
            let bytes = find(scorer)?;
            Ok((policies.catalog.compile(&bytes).map_err(Problem::refused)?, bytes))
        };
        let compiled = spec.all_scorers().map(|scorer| {
            compile(scorer).map_err(|problem: Problem| problem.about("scorer", scorer.name()))
        });
        let (components, bytes): (Vec<_>, Vec<_>) = compiled.collect::<Result<_, _>>()?;
        let digest = billet_catalog::digest(&spec, components.iter().map(Component::digest));
        Ok(Self { spec, digest, components, bytes })
    }

    /// With the very components that it was pinned to. A ceiling that was lowered since does not
    /// stop it.
    pub(super) fn of(
        policies: &PolicyService,
        pinned: &Pinned,
        blob: Find<str>,
    ) -> Result<Self, Problem> {
        Self::compile(policies, pinned.policy.clone(), &|scorer| {
            blob(pinned.plugins.get(scorer.name()).map_or("", String::as_str))
        })
    }

    pub(super) fn plugins(&self) -> BTreeMap<String, String> {
        let pairs = self.spec.all_scorers().zip(&self.components);
        pairs
            .map(|(scorer, component)| (scorer.name().to_owned(), component.digest().to_owned()))
            .collect()
    }

    pub fn pinned(&self, at: Timestamp, by: &str) -> Pinned {
        Pinned {
            digest: self.digest.clone(),
            policy: PolicySpec { force: false, ..self.spec.clone() },
            plugins: self.plugins(),
            at,
            by: by.to_owned(),
        }
    }

    pub fn blobs(&self) -> Vec<(String, Arc<[u8]>)> {
        self.components
            .iter()
            .map(|component| component.digest().to_owned())
            .zip(self.bytes.iter().cloned())
            .collect()
    }

    /// Instances of its own, which no metric or suspension knows of, and which are checked for
    /// hidden state.
    pub fn trial_instance(&self, name: &str) -> Result<Policy, Problem> {
        billet_catalog::assemble(name, &self.spec, &self.components, |_, plugin| {
            billet_catalog::AUDITED(plugin)
        })
        .map_err(Problem::from)
    }

    pub fn start(
        &self,
        policies: &PolicyService,
        name: &str,
        role: &'static str,
    ) -> Result<RunningPolicy, Problem> {
        let mut monitors = Vec::new();
        let policy =
            billet_catalog::assemble(name, &self.spec, &self.components, |scorer, plugin| {
                let labels = ScorerLabels {
                    policy: name.to_owned(),
                    scorer: scorer.name().to_owned(),
                    role,
                };
                let monitor =
                    Arc::new(Monitor::new(plugin, policies.metrics.series(&labels), labels));
                monitors.push(monitor.clone());
                Box::new(monitor.plugin_for(Caller::Live))
            })?;
        let plugins = monitors
            .iter()
            .map(|monitor| Arc::new(monitor.plugin_for(Caller::Query)) as Arc<dyn Plugin>);
        let for_queries = policy.calling(plugins);
        Ok(RunningPolicy { policy, for_queries, plugins: self.plugins(), monitors })
    }
}
