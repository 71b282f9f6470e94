//! Compiled components on disk, so that each is compiled once. An entry that cannot be read or
//! written is a cache miss.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, the files that were written longest ago are deleted.
const MAX_BYTES: u64 = 1 << 30;
const EXTENSION: &str = "cwasm";

/// A private folder of native code, keyed by component digest and runtime.
pub struct Cache {
    folder: PathBuf,
    /// Differs for another version, configuration or processor.
    runtime: u64,
}

impl Cache {
    /// The error is a warning for the user.
    pub fn open(folder: PathBuf, engine: &Engine) -> Result<Self, String> {
        if let Err(cause) = create_private(&folder) {
            return Err(format!(
                "plugins are compiled at every start, since the cache {} cannot be used: {cause}",
                folder.display()
            ));
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { folder, runtime: hasher.finish() })
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{}-{:016x}.{EXTENSION}", digest.replace(':', "-"), self.runtime))
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    pub fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let bytes = fs::read(self.path(digest)).ok()?;
        let (sum, code) = bytes.split_first_chunk::<32>()?;
        if *sum != checksum(digest, code) {
            return None;
        }
        // SAFETY: only this user can write to the folder, and the checksum shows that these are the
        // bytes that `store` took from `serialize`. An upload never reaches here.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn store(&self, digest: &str, component: &Component) {
        let write = || {
            let code = component.serialize().ok()?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
            file.write_all(&checksum(digest, &code)).ok()?;
            file.write_all(&code).ok()?;
            file.persist(self.path(digest)).ok()
        };
        if write().is_some() {
            self.trim();
        }
    }

    fn trim(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let own = entries.filter(|entry| {
            entry.path().extension().is_some_and(|extension| extension == EXTENSION)
        });
        let mut files: Vec<_> =
            own.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (metadata, path) in files {
            total += metadata.len();
            if total > MAX_BYTES {
                _ = fs::remove_file(path);
            }
        }
    }
}

fn checksum(digest: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(digest).chain_update(code).finalize().into()
}

/// Creates the folder. Whoever can write to it can run code as this user, so nobody else may.
#[cfg(unix)]
fn create_private(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::metadata(folder)?;
    let own_file = tempfile::tempfile_in(folder)?;
    if metadata.uid() != own_file.metadata()?.uid() {
        return Err(io::Error::other(
            "another user owns it. Set BILLET_CACHE to a new folder, which may be inside that one",
        ));
    }
    if metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other(
            "its group or others can write to it. Delete it, and Billet makes a private one. On \
             Kubernetes, also set fsGroupChangePolicy: OnRootMismatch",
        ));
    }
    Ok(())
}

#[cfg(not(unix))]
fn create_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}
