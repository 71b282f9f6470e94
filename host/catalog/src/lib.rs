//! The built-in plugins and presets, and how a written policy becomes one that can decide.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod audit;
mod builtin;
mod choice;
mod config;
mod limits;
mod lineage;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use billet_engine::plugin::{Plugin, Setup};
use billet_engine::policy::{Policy, PolicyError, PolicySpec, ScorerSpec};
use billet_engine::wording::unknown;
use billet_formats::{PolicyFile, ReadError, Source};
use billet_registry::{Pulled, Registries};
use billet_sandbox::{COMPONENT_BYTES, Compiler, Component, Error, Limits, Pool, Sandbox};

pub use builtin::{PLUGINS, PRESETS};
pub use choice::Choice;
pub use limits::{CEILINGS, check_ceilings};
pub use lineage::{Lineage, POLICY_ENDINGS};

/// Compiled components that are kept in memory for reuse, besides those that policies hold.
const COMPILED: usize = 24;

/// Compiles components, caches them, and loads the policies that use them.
pub struct Catalog {
    sandbox: Sandbox,
    /// Compiles, in a child process, every component that is not built in.
    compiler: Option<Compiler>,
    pub ceilings: Limits,
    registries: Registries,
    /// The most recently used first.
    compiled: Mutex<VecDeque<Component>>,
}

/// How a configured plugin is run: [`PLAIN`], or [`AUDITED`] while its policy is being tried.
pub type Wrap = fn(Pool) -> Box<dyn Plugin>;
pub const PLAIN: Wrap = |plugin| Box::new(plugin);
pub const AUDITED: Wrap = |plugin| Box::new(audit::Audited::new(plugin));

pub fn preset(name: &str) -> Result<PolicySpec, ReadError> {
    preset_file(name)?.over(None)
}

fn preset_file(name: &str) -> Result<PolicyFile, ReadError> {
    let file = format!("preset:{name}").into();
    match builtin::find(PRESETS, name) {
        Some(text) => PolicyFile::parse(&Source { name: file, text: text.to_owned() }),
        None => Err(ReadError {
            file,
            line: None,
            cause: unknown("preset", name, &builtin::names(PRESETS)),
        }),
    }
}

/// Whether a scorer's `plugin` names a file rather than a plugin that the host knows.
pub fn is_path(plugin: &str) -> bool {
    !is_in_registry(plugin) && (plugin.ends_with(".wasm") || plugin.contains(['/', '\\']))
}

pub fn is_in_registry(plugin: &str) -> bool {
    plugin.starts_with(billet_registry::SCHEME)
}

/// A stored policy with each of its own plugins pinned to the component that it runs. `plugins` has
/// those digests by scorer. Built-ins go by name, so that the result also loads in a later release.
pub fn with_pins(mut spec: PolicySpec, plugins: &BTreeMap<String, String>) -> PolicySpec {
    for scorer in spec.all_scorers_mut() {
        if plugin(&scorer.plugin).is_none() && !is_in_registry(&scorer.plugin) {
            scorer.sha256 = plugins.get(scorer.name()).cloned();
        }
    }
    spec
}

/// A component's bytes, refusing at once a file that is too large.
pub fn read_component(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The component of a built-in plugin.
pub fn plugin(name: &str) -> Option<&'static [u8]> {
    builtin::find(PLUGINS, name)
}

impl Catalog {
    pub fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            compiler: None,
            ceilings: CEILINGS,
            registries: Registries::default().pulling_only_from(Vec::new()),
            compiled: Mutex::default(),
        }
    }

    /// Compiles untrusted components through `compiler`, and caps policies' limits at `ceilings`.
    pub fn guarded(self, compiler: Compiler, ceilings: Limits) -> Self {
        Self { compiler: Some(compiler), ceilings, ..self }
    }

    /// Lets policies name plugins in these registries.
    pub fn pulling_from(self, registries: Registries) -> Self {
        Self { registries, ..self }
    }

    /// Fetches a plugin that is named as `oci://…`.
    pub fn pull(&self, plugin: &str) -> Result<Pulled, String> {
        let reference = plugin.parse()?;
        self.registries.pull(&reference).map_err(|error| format!("cannot pull {plugin}: {error}"))
    }

    pub fn compile(&self, bytes: &[u8]) -> Result<Component, String> {
        let digest = billet_sandbox::digest(bytes);
        let compiled = || self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let known = compiled().iter().find(|cached| cached.digest() == digest).cloned();
        let is_builtin = PLUGINS.iter().any(|&(_, builtin)| builtin == bytes);
        let compiler = if is_builtin { None } else { self.compiler.as_ref() };
        let component = match known {
            Some(component) => component,
            // The lock is not held meanwhile, so that a rollback does not wait on an upload.
            None => self.sandbox.compile_by(compiler, bytes).map_err(|error| error.to_string())?,
        };
        let mut compiled = compiled();
        compiled.retain(|cached| cached.digest() != digest);
        compiled.push_front(component.clone());
        compiled.truncate(COMPILED);
        Ok(component)
    }

    pub fn builtin(&self, name: &str) -> Result<Component, String> {
        self.compile(plugin(name).ok_or_else(|| unknown("plugin", name, &builtin::names(PLUGINS)))?)
    }

    /// A policy of one scorer, whose scores are the values of a formula. It measures, and places
    /// nothing.
    pub fn cost(&self, formula: &str) -> Result<Policy, String> {
        let widest = billet_engine::limits::SCORE;
        let config = serde_json::json!({"score": formula, "range": [-widest, widest]});
        let scorer = serde_json::json!({"plugin": "formula", "name": "cost", "config": config});
        let spec = serde_json::from_value(serde_json::json!({"scorers": [scorer]}));
        let spec = spec.map_err(|error| error.to_string())?;
        build("cost", &spec, |plugin| self.builtin(plugin), PLAIN).map_err(|error| match error {
            PolicyError::Scorer { cause, .. } | PolicyError::Whole(cause) => {
                format!(
                    "the cost: {}",
                    cause.replacen(&PolicyFile::pointer_to("config.score"), "", 1)
                )
            }
        })
    }

    /// Loads a preset, or a policy file and the components that it names.
    pub fn load(&self, choice: &Choice, wrap: Wrap) -> Result<Policy, ReadError> {
        self.resolve(choice)?.start(|_, plugin| wrap(plugin))
    }

    pub fn resolve(&self, choice: &Choice) -> Result<Resolved, ReadError> {
        let lineage = Lineage::read(choice)?;
        let spec = lineage.whole_without_a_server()?;
        check_ceilings(&spec, self.ceilings).map_err(|error| lineage.locate(&error))?;
        let find = |plugin: &str| {
            let bytes = match choice.component(plugin) {
                Some(path) => read_component(&path)?,
                None if is_in_registry(plugin) => self.pull(plugin)?.bytes,
                None => return self.builtin(plugin),
            };
            self.compile(&bytes).map_err(|cause| format!("{plugin}: {cause}"))
        };
        let components = components(&spec, find).map_err(|error| lineage.locate(&error))?;
        let name = spec.name.clone().unwrap_or_else(|| choice.name());
        Ok(Resolved { name, spec, lineage: Arc::new(lineage), components })
    }
}

/// A policy whose components are compiled, and that can be started any number of times.
#[derive(Clone)]
pub struct Resolved {
    pub name: String,
    spec: PolicySpec,
    lineage: Arc<Lineage>,
    components: Vec<Component>,
}

impl Resolved {
    pub fn spec(&self) -> &PolicySpec {
        &self.spec
    }

    /// The same policy with other weights, one for each of [`PolicySpec::all_scorers`].
    pub fn reweighted(&self, weights: &[f64]) -> Self {
        let mut policy = self.clone();
        for (scorer, &weight) in policy.spec.all_scorers_mut().zip(weights) {
            scorer.weight = weight;
        }
        policy
    }

    pub fn start(
        &self,
        wrap: impl FnMut(&ScorerSpec, Pool) -> Box<dyn Plugin>,
    ) -> Result<Policy, ReadError> {
        assemble(&self.name, &self.spec, &self.components, wrap)
            .map_err(|error| self.lineage.locate(&error))
    }
}

fn components(
    spec: &PolicySpec,
    find: impl Fn(&str) -> Result<Component, String>,
) -> Result<Vec<Component>, PolicyError> {
    spec.check()?;
    let scorers = spec.all_scorers().enumerate();
    scorers
        .map(|(index, scorer)| find(&scorer.plugin).map_err(|cause| spec.blame(index, cause)))
        .collect()
}

/// Configures each of a policy's scorers, on the component that `find` gives for its `plugin`.
pub fn build(
    name: &str,
    spec: &PolicySpec,
    find: impl Fn(&str) -> Result<Component, String>,
    wrap: Wrap,
) -> Result<Policy, PolicyError> {
    assemble(name, spec, &components(spec, find)?, |_, plugin| wrap(plugin))
}

/// `components` has one for each of [`PolicySpec::all_scorers`]. `wrap` may put something around
/// each configured plugin.
pub fn assemble(
    name: &str,
    spec: &PolicySpec,
    components: &[Component],
    mut wrap: impl FnMut(&ScorerSpec, Pool) -> Box<dyn Plugin>,
) -> Result<Policy, PolicyError> {
    Policy::new(
        name.to_owned(),
        digest(spec, components.iter().map(Component::digest)),
        spec,
        |index| {
            let scorer = spec.scorer(index);
            let component = &components[index];
            let hash = component.digest().trim_start_matches("sha256:");
            if let Some(pin) = &scorer.sha256
                && !pin.trim_start_matches("sha256:").eq_ignore_ascii_case(hash)
            {
                return Err(format!("it is pinned to sha256 {pin}, but the component has {hash}"));
            }
            let (setup, plugin) = configure(component, scorer)?;
            Ok((setup, wrap(scorer, plugin)))
        },
    )
}

/// A config that the plugin takes is left as it is written. One that it refuses gets a second try,
/// with text read as the numbers and booleans that the plugin's schema asks for.
fn configure(component: &Component, scorer: &ScorerSpec) -> Result<(Setup, Pool), String> {
    let limits = limits::of(scorer);
    let mut refusal = match component.configure(scorer.name(), &scorer.config.json(), limits) {
        Err(refusal @ Error::Config(_)) => refusal,
        configured => return configured.map_err(|error| error.to_string()),
    };
    let manifest = component.describe(scorer.name(), limits).ok();
    let schema = manifest.and_then(|manifest| serde_json::from_str(&manifest.config_schema).ok());
    let written = serde_json::Value::Object(scorer.config.0.clone());
    let review = config::review(written.clone(), &schema.unwrap_or_default());
    if review.config != written {
        match component.configure(scorer.name(), &review.config.to_string(), limits) {
            Ok(configured) => return Ok(configured),
            Err(error) => refusal = error,
        }
    }
    Err(match review.culprit {
        Some(path) => format!("{refusal}{}", PolicyFile::pointer_to(&path)),
        None => refusal.to_string(),
    })
}

/// A policy's digest. It covers all that can change a decision, and not the policy's name or where
/// its plugins were found. `plugins` has the digest of each scorer's component.
pub fn digest<'a>(spec: &PolicySpec, plugins: impl Iterator<Item = &'a str>) -> String {
    let mut pinned = PolicySpec { name: None, ..spec.clone() };
    for (scorer, plugin) in pinned.all_scorers_mut().zip(plugins) {
        scorer.name = Some(scorer.name().to_owned());
        scorer.sha256 = None;
        scorer.plugin = plugin.to_owned();
    }
    billet_sandbox::digest(serde_json::json!(pinned).to_string().as_bytes())
}

/// Without the `preset:` that sets it apart from a stored policy of the same name.
pub fn preset_name(name: &str) -> &str {
    name.strip_prefix("preset:").unwrap_or(name)
}
