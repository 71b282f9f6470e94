//! Writes a file, whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// A format that any value can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
}

/// A file could not be saved.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {path}: {cause}")]
pub struct WriteError {
    path: PathBuf,
    cause: io::Error,
}

impl Format {
    /// By the name's ending. `None` for a table, which cannot hold a whole fleet.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("json") => Some(Self::Json),
            Some("csv" | "tsv") => None,
            _ => Some(Self::Yaml),
        }
    }

    pub fn write(self, value: &impl serde::Serialize, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        match self {
            Self::Json => {
                serde_json::to_writer_pretty(&mut out, value)?;
                writeln!(out)?;
            }
            Self::Yaml => {
                out.write_all(serde_saphyr::to_string(value).map_err(io::Error::other)?.as_bytes())?
            }
        }
        out.flush()
    }
}

/// Replaces `path` atomically with what `write` produces.
pub fn save(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), WriteError> {
    replace(path, write).map_err(|cause| WriteError { path: path.to_owned(), cause })
}

fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A pipe or a device is written to; renaming over it would destroy it.
        return write(&mut File::options().write(true).open(path)?);
    }
    // Through a symbolic link, the file that it names is the one to replace.
    let target =
        if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = target.parent().unwrap_or(&target);
    // Made by hand, so that a new file gets the usual permissions and errors do not name it.
    let mut draft = tempfile::Builder::new()
        .prefix(".billet-")
        .make_in(folder, |draft| File::create_new(draft))?;
    if let Some(metadata) = existing {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    write(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    // Not every system can sync a folder, and the file is in place either way.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
