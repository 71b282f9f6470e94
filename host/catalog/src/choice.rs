//! A policy as the user names it: a preset or a file.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{PRESETS, builtin};

/// What `--policy` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    Preset(String),
    File(PathBuf),
}

impl Choice {
    /// A preset, or else a path. `preset:NAME` is always a preset.
    pub fn of(text: &str) -> Self {
        let bare_word = text != "-" && !text.contains(['.', '/', '\\']);
        let is_preset =
            builtin::find(PRESETS, text).is_some() || (bare_word && !Path::new(text).exists());
        if let Some(name) = text.strip_prefix("preset:") {
            Self::Preset(name.to_owned())
        } else if is_preset {
            Self::Preset(text.to_owned())
        } else {
            Self::File(text.into())
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Preset(_) => None,
            Self::File(path) => Some(path),
        }
    }

    pub fn read(&self) -> Result<billet_formats::PolicyFile, billet_formats::ReadError> {
        match self {
            Self::Preset(name) => crate::preset_file(name),
            Self::File(path) => {
                billet_formats::PolicyFile::parse(&billet_formats::Source::open(path)?)
            }
        }
    }

    /// What to call the policy, unless it names itself.
    pub fn name(&self) -> String {
        match self {
            Self::Preset(name) => name.clone(),
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    /// The file of a scorer's `plugin`, if that is a path. It is relative to the policy's own file.
    pub fn component(&self, plugin: &str) -> Option<PathBuf> {
        if !crate::is_path(plugin) {
            return None;
        }
        Some(self.path()?.parent()?.join(plugin))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Preset(name) => write!(f, "preset:{name}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
