//! A plugin's folder: its `plugin.yaml`, its sources, its cases and its component.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use billet_formats::{Document, Source};
use serde::Deserialize;

use crate::Error;

pub(crate) const MANIFEST: &str = "plugin.yaml";
pub(crate) const CASES: &str = "cases";
const SOURCES: &[&str] = &["rs", "toml", "py", "js", "mjs", "cjs", "ts", "json", "wit"];
const NOT_SOURCES: &[&str] = &[CASES, "target", "node_modules", "__pycache__", "billet-data"];

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lang {
    Rust,
    Python,
    Js,
}

/// A plugin's folder, as its `plugin.yaml` describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: String,
    pub lang: Lang,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// A name must also serve as a file's, a crate's, a package's and an upload's.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let plain = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-_".contains(&c);
    let cause = if !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.bytes().all(plain)
        || name.len() > 64
    {
        "use up to 64 small letters, digits, dashes and underscores, starting with a letter"
    } else if billet_catalog::plugin(name).is_some() {
        "a built-in plugin has it"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("{name:?} cannot name a plugin: {cause}")))
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        if !folder.join(MANIFEST).exists() {
            return Err(Error::Usage(format!(
                "{} has no {MANIFEST}; start a plugin with `billet plugin new NAME --lang python`",
                folder.display()
            )));
        }
        let project: Self = Document::parse(&Source::open(&folder.join(MANIFEST))?)?.read()?;
        check_name(&project.name)?;
        Ok(Self { folder: folder.to_owned(), ..project })
    }

    pub fn component(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.name))
    }

    /// In order of name.
    pub fn case_files(&self) -> Vec<PathBuf> {
        files(&self.folder.join(CASES), &["yaml", "yml", "json"])
    }

    /// Whether the component is missing, or older than a source.
    pub fn is_stale(&self) -> bool {
        let built = modified(&self.component());
        built.is_none() || files(&self.folder, SOURCES).iter().any(|file| modified(file) > built)
    }

    /// Differs whenever a source or a case has been saved, added or removed.
    pub fn fingerprint(&self) -> Vec<(Option<SystemTime>, PathBuf)> {
        let all = files(&self.folder, SOURCES).into_iter().chain(self.case_files());
        // A build writes the lock file, and must not set off another.
        let written = all.filter(|path| !path.ends_with("package-lock.json"));
        written.map(|path| (modified(&path), path)).collect()
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

fn files(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path();
        if name.starts_with('.') && name != ".cargo" {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !NOT_SOURCES.contains(&name.as_str()) {
                found.extend(files(&path, endings));
            }
        } else if name.rsplit_once('.').is_some_and(|(_, ending)| endings.contains(&ending)) {
            found.push(path);
        }
    }
    found.sort();
    found
}
