//! A policy file, and the files beside it that it extends.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use billet_engine::policy::{PolicyError, PolicySpec, WrittenPolicy};
use billet_formats::{PolicyFile, ReadError};

use crate::Choice;

/// The endings of the files in a folder of policies.
pub const POLICY_ENDINGS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_FILES: usize = 8;

/// A policy's own file, then the one that it extends, and so on.
///
/// In a folder of policies each file is the policy of its name, so `extends: base` means
/// `base.yaml` where there is one. The last file may extend a preset or a stored policy. A file
/// that extends its own name means the preset.
pub struct Lineage {
    files: Vec<PolicyFile>,
    /// What the last of them extends.
    base: Option<String>,
}

/// The file of the policy `name` in the folder of `own`. A policy does not extend itself.
fn sibling(own: &Path, name: &str) -> Option<PathBuf> {
    if own.file_stem()? == name || name.contains(['/', '\\', ':', '@']) {
        return None;
    }
    let mut paths =
        POLICY_ENDINGS.iter().map(|ending| own.with_file_name(format!("{name}.{ending}")));
    paths.find(|path| path.is_file())
}

impl Lineage {
    pub fn read(choice: &Choice) -> Result<Self, ReadError> {
        let mut files = vec![choice.read()?];
        let mut paths = Vec::from_iter(choice.path().map(Path::to_owned));
        while let Some(last) = files.last()
            && let Some(name) = &last.written.extends
            && let Some(path) = paths.last().and_then(|own| sibling(own, name))
        {
            if paths.contains(&path) {
                return Err(last.about_base("that file extends this one in turn"));
            }
            if files.len() == MAX_FILES {
                return Err(last.about_base(&format!("over {MAX_FILES} files extend one another")));
            }
            files.push(Choice::File(path.clone()).read()?);
            paths.push(path);
        }
        let mut base = files[files.len() - 1].written.extends.clone();
        if base.as_deref().map(OsStr::new) == paths.last().and_then(|own| own.file_stem()) {
            base = base.map(|own_name| format!("preset:{own_name}"));
        }
        Ok(Self { files, base })
    }

    /// What each file says.
    pub fn written(&self) -> impl Iterator<Item = &WrittenPolicy> {
        self.files.iter().map(|file| &file.written)
    }

    /// The whole policy. `find` gives the preset or stored policy that the last file extends.
    pub fn whole(
        &self,
        find: impl FnOnce(&str) -> Result<PolicySpec, String>,
    ) -> Result<PolicySpec, ReadError> {
        let last = &self.files[self.files.len() - 1];
        let base = self.base.as_deref().map(find).transpose();
        let mut spec = last.over(base.map_err(|cause| last.about_base(&cause))?)?;
        for file in self.files.iter().rev().skip(1) {
            spec = file.over(Some(spec))?;
        }
        Ok(spec)
    }

    /// The whole policy, where there is no server, and so no stored policy.
    pub fn whole_without_a_server(&self) -> Result<PolicySpec, ReadError> {
        self.whole(|name| {
            crate::preset(crate::preset_name(name)).map_err(|error| {
                if name.starts_with("preset:") {
                    return error.cause;
                }
                if name.contains(['.', '/']) {
                    return "name a policy, and not a path: `base` is base.yaml beside this file"
                        .to_owned();
                }
                format!(
                    "{}. For a server's policy, save what billet policy show prints beside this \
                     file, as NAME.yaml",
                    error.cause
                )
            })
        })
    }

    /// Points an error about the whole policy at the nearest file that lists its scorer.
    pub fn locate(&self, error: &PolicyError) -> ReadError {
        let listing = self.files.iter().find(|file| file.lists_scorer_of(error));
        listing.unwrap_or(&self.files[0]).locate(error)
    }
}
