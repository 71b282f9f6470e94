//! The built-in plugins and presets, and how a written policy becomes one that can decide.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod builtin;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use billet_engine::policy::{Policy, PolicyError, PolicySpec};
use billet_engine::wording::unknown;
use billet_formats::{PolicyFile, ReadError, Source};
use billet_sandbox::{COMPONENT_BYTES, Component, Limits, Sandbox};

pub use builtin::{PLUGINS, PRESETS};

pub struct Catalog {
    sandbox: Sandbox,
    compiled: Mutex<HashMap<String, Component>>,
}

/// The policy file of a preset.
pub fn preset(name: &str) -> Result<PolicyFile, ReadError> {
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
    plugin.ends_with(".wasm") || plugin.contains(['/', '\\'])
}

/// A component's bytes, refusing at once a file that is too large.
pub fn read_component(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

impl Catalog {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, compiled: Mutex::default() }
    }

    pub fn builtin(&self, name: &str) -> Result<Component, String> {
        let bytes = builtin::find(PLUGINS, name)
            .ok_or_else(|| unknown("plugin", name, &builtin::names(PLUGINS)))?;
        // Held while compiling, so that two callers do not both compile it.
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(component) = compiled.get(name) {
            return Ok(component.clone());
        }
        let component = self.sandbox.compile(bytes).map_err(|error| error.to_string())?;
        compiled.insert(name.to_owned(), component.clone());
        Ok(component)
    }

    /// Loads what `--policy` names: a preset, or else a file. `preset:NAME` is always a preset.
    pub fn load(&self, choice: &str) -> Result<Policy, ReadError> {
        let path = Path::new(choice);
        let bare_word = choice != "-" && !choice.contains(['.', '/', '\\']);
        let is_preset = builtin::find(PRESETS, choice).is_some() || (bare_word && !path.is_file());
        let (name, file) = match choice.strip_prefix("preset:").or(is_preset.then_some(choice)) {
            Some(name) => (name.to_owned(), preset(name)?),
            None => (
                path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
                PolicyFile::parse(&Source::open(path)?)?,
            ),
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        let find = |plugin: &str| match is_path(plugin) {
            true => self
                .sandbox
                .compile(&read_component(&folder.join(plugin))?)
                .map_err(|error| format!("{plugin}: {error}")),
            false => self.builtin(plugin),
        };
        build(file.spec.name.as_deref().unwrap_or(&name), &file.spec, find)
            .map_err(|error| file.locate(&error))
    }
}

/// Configures each of a policy's scorers, on the component that `find` gives for its `plugin`.
pub fn build(
    name: &str,
    spec: &PolicySpec,
    mut find: impl FnMut(&str) -> Result<Component, String>,
) -> Result<Policy, PolicyError> {
    spec.check()?;
    let found = spec
        .scorers
        .iter()
        .enumerate()
        .map(|(index, it)| find(&it.plugin).map_err(|cause| spec.blame(index, cause)));
    let components = found.collect::<Result<Vec<_>, _>>()?;
    Policy::new(name.to_owned(), digest(spec, &components), spec, |index| {
        let scorer = &spec.scorers[index];
        components[index]
            .configure(scorer.name(), &scorer.config.json(), Limits::default())
            .map_err(|error| error.to_string())
    })
}

/// Covers all that can change a decision, and not the policy's name or where its plugins were found.
fn digest(spec: &PolicySpec, components: &[Component]) -> String {
    let mut pinned = PolicySpec { name: None, ..spec.clone() };
    for (scorer, component) in pinned.scorers.iter_mut().zip(components) {
        scorer.name = Some(scorer.name().to_owned());
        scorer.plugin = component.digest().to_owned();
    }
    billet_sandbox::digest(serde_json::json!(pinned).to_string().as_bytes())
}
