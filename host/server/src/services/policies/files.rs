//! Keeps policies in step with `--policy`: a preset, a file, or a folder of files.
//!
//! It polls by path rather than subscribing to events, so an editor's rename and a ConfigMap's swap
//! of symbolic links look like any other change.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use billet_catalog::{Choice, Lineage, POLICY_ENDINGS};
use billet_engine::policy::{PolicySpec, WrittenPolicy};
use schemars::JsonSchema;
use serde::Serialize;

use super::Activation;
use super::extends::Base;
use super::prepare::Files;
use crate::base::{Problem, check_name, lock};
use crate::services::policies::PolicyService;
use crate::state::{DEFAULT_POLICY, How, Published};
use crate::writer::Writer;

/// A refusal may rest on the fleet or on a missing upload, so it is not final.
const RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, JsonSchema)]
pub struct FileStatus {
    /// The file, or the preset.
    source: String,
    /// Differs from the active digest after a refusal, a rollback or a change over the API.
    wanted_digest: Option<String>,
    /// Why the file, as it now is, was not activated.
    last_error: Option<String>,
}

/// What can be seen of a policy's files without reading its components.
#[derive(PartialEq)]
struct FileStamp {
    /// Its own file, and those that it extends.
    written: Result<Vec<WrittenPolicy>, String>,
    components: Vec<Option<(PathBuf, u64, Option<SystemTime>)>>,
}

/// One policy's file, as it was last seen.
struct Watched {
    stamp: FileStamp,
    /// When to act on it; `None` once it is in force.
    due: Option<Instant>,
}

/// Polls the files that `--policy` names, and activates those that change.
pub struct PolicyFiles {
    choice: String,
    watched: BTreeMap<String, Watched>,
}

/// The file that a scorer's plugin is in: a path, or `NAME.wasm` beside the policy.
fn component_path(choice: &Choice, plugin: &str) -> Option<PathBuf> {
    if let Some(path) = choice.component(plugin) {
        return Some(path);
    }
    if billet_catalog::plugin(plugin).is_some() {
        return None;
    }
    choice.component(&format!("{plugin}.wasm")).filter(|path| path.is_file())
}

/// Each plugin that the files name.
fn plugins<'a>(
    files: impl IntoIterator<Item = &'a WrittenPolicy>,
) -> impl Iterator<Item = &'a str> {
    let scorers = files.into_iter().flat_map(WrittenPolicy::all_scorers);
    scorers.filter_map(|scorer| scorer.plugin.as_deref())
}

impl FileStamp {
    fn of(choice: &Choice, lineage: &Result<Lineage, String>) -> Self {
        let written = lineage.as_ref().map(|lineage| lineage.written().cloned().collect());
        let written: Result<Vec<_>, _> = written.map_err(String::clone);
        let stamp = |plugin| {
            let path = fs::canonicalize(component_path(choice, plugin)?).ok()?;
            fs::metadata(&path).ok().map(|about| (path, about.len(), about.modified().ok()))
        };
        Self { components: plugins(written.iter().flatten()).map(stamp).collect(), written }
    }
}

fn read(choice: &Choice) -> Result<Lineage, String> {
    Lineage::read(choice).map_err(|error| error.to_string())
}

impl PolicyService {
    /// By policy, why its file as it now is was not activated.
    pub fn refused_files(&self) -> BTreeMap<String, String> {
        let files = lock(&self.files);
        let refusal = |(name, status): (&String, &FileStatus)| {
            Some((name.clone(), status.last_error.clone()?))
        };
        files.iter().filter_map(refusal).collect()
    }
}

impl PolicyFiles {
    pub fn new(choice: String) -> Self {
        Self { choice, watched: BTreeMap::new() }
    }

    /// Each policy's name and source. Hidden files are editors' drafts, or a ConfigMap's plumbing.
    fn sources(&self) -> BTreeMap<String, Choice> {
        let choice = Choice::of(&self.choice);
        let Some(entries) = choice.path().and_then(|path| fs::read_dir(path).ok()) else {
            return [(DEFAULT_POLICY.to_owned(), choice)].into();
        };
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let named = paths.into_iter().filter_map(|path| {
            let (name, ending) = path.file_name()?.to_str()?.rsplit_once('.')?;
            let is_policy = POLICY_ENDINGS.contains(&ending) && !name.starts_with(['.', '#']);
            if !is_policy {
                return None;
            }
            Some((name.to_owned(), Choice::File(path)))
        });
        named.collect()
    }

    /// Each policy that cannot be read, and why.
    pub fn unreadable(&self) -> Vec<(String, String)> {
        let errors = self.sources().into_iter().map(|(name, choice)| (name, read(&choice).err()));
        errors.filter_map(|(name, error)| Some((name, error?))).collect()
    }

    /// Acts on the files that have changed. Unless `at_once`, each must first hold still for one
    /// poll, since half of a file may well be a valid policy. Returns each refusal.
    pub fn sync(
        &mut self,
        published: &Published,
        writer: &Writer,
        policies: &PolicyService,
        at_once: bool,
    ) -> Vec<(String, Problem)> {
        let sources = self.sources();
        let mut refusals = Vec::new();
        for (name, _) in self.watched.extract_if(.., |name, _| !sources.contains_key(name)) {
            if let Some(status) = lock(&policies.files).get_mut(&name) {
                status.wanted_digest = None;
                status.last_error =
                    Some("the file is gone; the policy stays until it is deleted".to_owned());
            }
        }
        for (name, choice) in sources {
            let lineage = read(&choice);
            let stamp = FileStamp::of(&choice, &lineage);
            if self.watched.get(&name).is_none_or(|watched| watched.stamp != stamp) {
                self.watched.insert(name.clone(), Watched { stamp, due: Some(Instant::now()) });
                if !at_once {
                    continue;
                }
            }
            let due = |watched: &&mut Watched| watched.due.is_some_and(|due| due <= Instant::now());
            let Some(watched) = self.watched.get_mut(&name).filter(due) else { continue };
            let mut status =
                FileStatus { source: choice.to_string(), wanted_digest: None, last_error: None };
            let result = lineage.map_err(Problem::refused).and_then(|lineage| {
                apply(published, writer, policies, &name, &choice, &lineage, &mut status)
            });
            watched.due = None;
            if let Err(problem) = result {
                watched.due = Some(Instant::now() + RETRY);
                tracing::warn!(policy = name, source = status.source, %problem, "did not activate a policy file");
                status.last_error = Some(problem.detail.clone());
                refusals.push((name.clone(), problem));
            }
            lock(&policies.files).insert(name, status);
        }
        refusals
    }
}

fn apply(
    published: &Published,
    writer: &Writer,
    policies: &PolicyService,
    name: &str,
    choice: &Choice,
    lineage: &Lineage,
    status: &mut FileStatus,
) -> Result<(), Problem> {
    check_name("policy", name)?;
    let state = published.current();
    let fingerprint = fingerprint(choice, lineage)?;
    let history = state.policies.get(name);
    if let Some(history) = history.filter(|old| old.fingerprint.as_ref() == Some(&fingerprint)) {
        let mut versions = history.versions.iter().rev();
        let source = choice.to_string();
        let applied = versions.find(|version| version.pinned.by == source);
        let applied = applied.or(history.versions.last());
        status.wanted_digest = applied.map(|version| version.pinned.digest.clone());
        return Ok(());
    }

    let mut extends = None;
    let spec = lineage.whole(|base| {
        let base = Base::for_file(&state, name, base).map_err(|problem| problem.detail)?;
        extends = Some(base.name);
        Ok(base.spec)
    });
    let spec = spec.map_err(|error| Problem::refused(error.to_string()))?;
    let files = component_files(choice, lineage, &spec)?;
    let mut prepared = policies.prepare_whole(&state, spec, &files)?;
    prepared.extends = extends;
    status.wanted_digest = Some(prepared.digest.clone());
    policies.trial(&state, name, &prepared, false)?;
    let activation = Activation {
        fingerprint: Some(fingerprint),
        ..Activation::new(name, &choice.to_string(), How::Configured)
    };
    activation.commit(writer, policies, prepared).map(drop)
}

fn read_component(choice: &Choice, plugin: &str) -> Result<Option<Vec<u8>>, Problem> {
    let bytes = component_path(choice, plugin).map(|path| billet_catalog::read_component(&path));
    bytes.transpose().map_err(Problem::refused)
}

/// Reads the components of the plugins that the files name. Inherited ones are in the store.
fn component_files(
    choice: &Choice,
    lineage: &Lineage,
    spec: &PolicySpec,
) -> Result<Files, Problem> {
    let mut files = Files::new();
    for scorer in spec.all_scorers() {
        if plugins(lineage.written()).any(|plugin| plugin == scorer.plugin)
            && let Some(bytes) = read_component(choice, &scorer.plugin)?
        {
            files.insert(scorer.name().to_owned(), bytes.into());
        }
    }
    Ok(files)
}

/// A digest of the files as they are written, and of the components that they name by path.
///
/// All else counts by name: built-ins, uploads, registries' tags and the policy that is extended.
/// So an upgrade is not mistaken for an edit, and a restart needs no registry.
fn fingerprint(choice: &Choice, lineage: &Lineage) -> Result<String, Problem> {
    let mut components = Vec::new();
    for plugin in plugins(lineage.written()) {
        components.push(match read_component(choice, plugin)? {
            Some(bytes) => billet_sandbox::digest(&bytes),
            None => plugin.to_owned(),
        });
    }
    let written: Vec<&WrittenPolicy> = lineage.written().collect();
    if written[0].extends.is_none() {
        let spec = written[0].over(None)?;
        return Ok(billet_catalog::digest(&spec, components.iter().map(String::as_str)));
    }
    Ok(billet_sandbox::digest(&serde_json::to_vec(&(written, components))?))
}
