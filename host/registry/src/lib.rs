//! Pushes and pulls components in OCI registries, and checks their cosign signatures.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! A registry is not trusted. Every reply has a bounded size, and whatever is asked for by digest
//! is held to that digest.

mod artifact;
mod credentials;
mod reference;
mod repository;
mod signature;

use std::path::{Path, PathBuf};

pub use artifact::Contents;
pub use reference::{Reference, SCHEME, Scope};

use repository::{Access, Repository};
use signature::Key;

/// Why a push or a pull failed, as a sentence for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Asking again will not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
}

/// How registries are reached, and what is accepted from them. By default, anything from any.
#[derive(Default)]
pub struct Registries {
    /// If set, pulls come only from these.
    allowed: Option<Vec<Scope>>,
    /// If there are any, one of them must have signed what is pulled.
    keys: Vec<Key>,
    ca_cert: Option<PathBuf>,
}

/// A component that was pulled.
pub struct Pulled {
    /// What was asked for, with the digest of its manifest.
    pub reference: Reference,
    pub bytes: Vec<u8>,
}

impl Registries {
    /// `keys` are PEM files of public keys. `ca_cert` is trusted in place of the system's roots.
    pub fn new(keys: &[PathBuf], ca_cert: Option<&Path>) -> Result<Self, String> {
        if let Some(path) = ca_cert {
            billet_tls::certificates(path)?;
        }
        let mut all = Vec::new();
        for path in keys {
            all.extend(Key::read(path)?);
        }
        Ok(Self { allowed: None, keys: all, ca_cert: ca_cert.map(Path::to_owned) })
    }

    pub fn pulling_only_from(self, allowed: Vec<Scope>) -> Self {
        Self { allowed: Some(allowed), ..self }
    }

    pub fn pull(&self, reference: &Reference) -> Result<Pulled, Error> {
        if let Some(allowed) = &self.allowed
            && !allowed.iter().any(|scope| scope.holds(reference))
        {
            return Err(Error::Refused(format!(
                "this server does not pull from there; start it with --allow-registry {}",
                reference.registry
            )));
        }
        let mut repository = Repository::new(reference, Access::Pull, self.ca_cert.as_deref())?;
        let (digest, layer) = artifact::find(&mut repository, reference)?;
        // Checked first, so that nothing large is fetched on an unknown party's word.
        if !self.keys.is_empty() {
            signature::require(&mut repository, &digest, &self.keys)?;
        }
        let bytes = repository.blob(&layer, billet_sandbox::COMPONENT_BYTES)?;
        Ok(Pulled { reference: reference.pinned_to(digest), bytes })
    }

    /// Returns the reference with the digest of its manifest.
    pub fn push(&self, reference: &Reference, contents: &Contents) -> Result<Reference, Error> {
        if reference.digest.is_some() {
            return Err(Error::Refused("a push goes to a tag; leave out the digest".to_owned()));
        }
        let mut repository = Repository::new(reference, Access::Push, self.ca_cert.as_deref())?;
        let digest = artifact::push(&mut repository, reference.version(), contents)?;
        Ok(reference.pinned_to(digest))
    }
}
