//! Makes a written policy whole, and compiles its components.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::Timestamp;
use billet_engine::plugin::Plugin;
use billet_engine::policy::{Policy, PolicySpec, ScorerSpec, WrittenPolicy};
use billet_sandbox::Component;

use super::extends::Base;
use crate::base::{Problem, check_name, limits};
use crate::services::policies::PolicyService;
use crate::state::{Caller, Monitor, Pinned, RunningPolicy, ScorerLabels, State, Upload};

/// Finds the bytes of a component, by its scorer or by its digest.
pub type Find<'a, Key> = &'a dyn Fn(&Key) -> Result<Arc<[u8]>, Problem>;

/// The components that were read from files, by the name of their scorer.
pub(super) type Files = BTreeMap<String, Arc<[u8]>>;

/// A policy whose components are in hand.
pub struct PreparedPolicy {
    pub spec: PolicySpec,
    pub digest: String,
    /// See [`Pinned::extends`].
    pub extends: Option<String>,
    pub warnings: Vec<String>,
    /// One of each for each scorer.
    components: Vec<Component>,
    bytes: Vec<Arc<[u8]>>,
}

impl PolicyService {
    /// For a version or a shadow, whose components are in the store.
    pub fn prepare_stored(&self, pinned: &Pinned) -> Result<PreparedPolicy, Problem> {
        PreparedPolicy::of(self, pinned, &|digest| self.blob(digest))
    }

    /// For a policy that came over the API, to serve as the policy `name`.
    pub fn prepare(
        &self,
        state: &State,
        name: &str,
        written: &WrittenPolicy,
    ) -> Result<PreparedPolicy, Problem> {
        let base = match &written.extends {
            Some(base) => Some(
                Base::for_policy(state, name, base)
                    .map_err(|problem| problem.about("cannot extend", base))?,
            ),
            None => None,
        };
        let extends = base.as_ref().map(|base| base.name.clone());
        let surprises = base.iter().flat_map(|base| base.surprises(state, name, written));
        let warnings: Vec<String> = surprises.collect();
        let spec = written.over(base.map(|base| base.spec)).map_err(|error| match extends {
            Some(_) => Problem::refused([&[error.to_string()], &warnings[..]].concat().join("; ")),
            // With nothing to inherit, it can only be that the body lacks a field.
            None => Problem::bad_request(error.to_string()),
        })?;
        let prepared =
            self.prepare_whole(state, PolicySpec { name: None, ..spec }, &Files::new())?;
        Ok(PreparedPolicy { extends, warnings, ..prepared })
    }

    /// The same, for a question. Whoever may only read must not make the server call a registry.
    pub fn prepare_tried(
        &self,
        state: &State,
        name: &str,
        written: &WrittenPolicy,
    ) -> Result<PreparedPolicy, Problem> {
        for plugin in written.all_scorers().filter_map(|scorer| scorer.plugin.as_deref()) {
            if billet_catalog::is_in_registry(plugin) && state.component_of_plugin(plugin).is_none()
            {
                return Err(Problem::refused(format!(
                    "a question pulls nothing from a registry; make a policy with {plugin:?} the \
                     shadow first"
                )));
            }
        }
        self.prepare(state, name, written)
    }

    pub fn prepare_preset(&self, state: &State, name: &str) -> Result<PreparedPolicy, Problem> {
        self.prepare_whole(state, billet_catalog::preset(name)?, &Files::new())
    }

    pub(super) fn prepare_whole(
        &self,
        state: &State,
        mut spec: PolicySpec,
        files: &Files,
    ) -> Result<PreparedPolicy, Problem> {
        spec.check()?;
        billet_catalog::check_ceilings(&spec, self.catalog.ceilings)?;
        let pulled = self.pull(state, &mut spec)?;
        PreparedPolicy::compile(self, spec, &|scorer| match files
            .get(scorer.name())
            .or(pulled.get(&scorer.plugin))
        {
            Some(bytes) => Ok(bytes.clone()),
            None => self.stored_plugin(state, scorer),
        })
    }
}

impl PreparedPolicy {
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
        Ok(Self { spec, digest, extends: None, warnings: Vec::new(), components, bytes })
    }

    /// With the very components that it was pinned to. A ceiling that was lowered since does not
    /// stop it.
    pub(super) fn of(
        policies: &PolicyService,
        pinned: &Pinned,
        blob: Find<str>,
    ) -> Result<Self, Problem> {
        let prepared = Self::compile(policies, pinned.policy.clone(), &|scorer| {
            blob(pinned.plugins.get(scorer.name()).map_or("", String::as_str))
        })?;
        Ok(Self { extends: pinned.extends.clone(), ..prepared })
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
            extends: self.extends.clone(),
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

    /// Its plugins that go by the name of an upload, each as that upload would be.
    pub(super) fn uploads(
        &self,
        policies: &PolicyService,
        by: &str,
    ) -> Result<Vec<Upload>, Problem> {
        let mut uploads = Vec::new();
        for (scorer, bytes) in self.spec.all_scorers().zip(&self.bytes) {
            let name = &scorer.plugin;
            let is_upload = billet_catalog::plugin(name).is_none()
                && !billet_catalog::is_path(name)
                && check_name("plugin", name).is_ok();
            if is_upload {
                uploads.push(policies.inspect(name, bytes, by)?);
            }
        }
        Ok(uploads)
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
