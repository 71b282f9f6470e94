//! Keeps policies in step with `--policy`: a preset, a file, or a folder of files.
//!
//! It polls by path rather than subscribing to events, so an editor's rename and a ConfigMap's swap
//! of symbolic links look like any other change.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use billet_catalog::Choice;
use billet_engine::policy::{PolicySpec, ScorerSpec};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Activation, PreparedPolicy};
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
    spec: Result<PolicySpec, String>,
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
fn component_path(choice: &Choice, scorer: &ScorerSpec) -> Option<PathBuf> {
    if let Some(path) = choice.component(&scorer.plugin) {
        return Some(path);
    }
    if billet_catalog::plugin(&scorer.plugin).is_some() {
        return None;
    }
    choice.component(&format!("{}.wasm", scorer.plugin)).filter(|path| path.is_file())
}

impl FileStamp {
    fn at(choice: &Choice) -> Self {
        let spec = choice.read().map(|file| file.spec).map_err(|error| error.to_string());
        let stamp = |scorer| {
            let path = fs::canonicalize(component_path(choice, scorer)?).ok()?;
            fs::metadata(&path).ok().map(|about| (path, about.len(), about.modified().ok()))
        };
        Self {
            components: spec.iter().flat_map(PolicySpec::all_scorers).map(stamp).collect(),
            spec,
        }
    }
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
            let is_policy =
                ["yaml", "yml", "json"].contains(&ending) && !name.starts_with(['.', '#']);
            if !is_policy {
                return None;
            }
            Some((name.to_owned(), Choice::File(path)))
        });
        named.collect()
    }

    /// Each policy that cannot be read, and why.
    pub fn unreadable(&self) -> Vec<(String, String)> {
        let errors = self
            .sources()
            .into_iter()
            .map(|(name, choice)| (name, FileStamp::at(&choice).spec.err()));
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
            let stamp = FileStamp::at(&choice);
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
            let result = watched.stamp.spec.clone().map_err(Problem::refused).and_then(|spec| {
                apply(published, writer, policies, &name, &choice, spec, &mut status)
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
    spec: PolicySpec,
    status: &mut FileStatus,
) -> Result<(), Problem> {
    check_name("policy", name)?;
    let state = published.current();
    let path = |scorer: &ScorerSpec| component_path(choice, scorer);
    let prepared = PreparedPolicy::new(policies, spec, &|scorer| match path(scorer) {
        Some(path) => {
            billet_catalog::read_component(&path).map(Arc::from).map_err(Problem::refused)
        }
        None => policies.plugin(&state, &scorer.plugin),
    })?;
    status.wanted_digest = Some(prepared.digest.clone());

    // Built-ins and uploads count by name, so that an upgrade is not mistaken for an edit.
    let plugins = prepared.plugins();
    let own = prepared.spec.all_scorers().map(|scorer| {
        if path(scorer).is_some() { &plugins[scorer.name()] } else { &scorer.plugin }
    });
    let fingerprint = billet_catalog::digest(&prepared.spec, own.map(String::as_str));
    if state
        .policies
        .get(name)
        .is_some_and(|history| history.fingerprint.as_ref() == Some(&fingerprint))
    {
        return Ok(());
    }
    policies.trial(&state, name, &prepared, false)?;
    let activation = Activation {
        fingerprint: Some(fingerprint),
        ..Activation::new(name, &choice.to_string(), How::Configured)
    };
    activation.commit(writer, policies, prepared).map(drop)
}
