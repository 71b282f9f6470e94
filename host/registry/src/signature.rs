//! Checks what `cosign sign --key` stores beside an artifact. No transparency log is asked.
//!
//! cosign 3 stores a Sigstore bundle that refers to the manifest. cosign 2 stores a payload under a
//! tag that is named after it. In both, what is signed holds the manifest's digest.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use webpki::RawPublicKeyEntity;

use crate::Error;
use crate::repository::{Descriptor, Repository, SMALL_BYTES};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// Another statement by the same key, such as a scan's report, is no approval.
const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
const SIMPLE_SIGNING: &str = "cosign container image signature";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// Of each kind, the newest this many are looked at.
const TRIED: usize = 32;

/// A public key that may approve plugins.
pub(crate) struct Key(SubjectPublicKeyInfoDer<'static>);

impl Key {
    /// The keys in a PEM file, such as `cosign.pub`.
    pub fn read(path: &Path) -> Result<Vec<Self>, String> {
        let keys = SubjectPublicKeyInfoDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| match error {
                rustls::pki_types::pem::Error::Io(error) => {
                    format!("cannot read {}: {error}", path.display())
                }
                // The parser's message could quote a line of a private key.
                _ => format!("{} is not a PEM file", path.display()),
            })?;
        if keys.is_empty() || keys.iter().any(|key| RawPublicKeyEntity::try_from(key).is_err()) {
            return Err(format!("{} holds no PEM public key, as cosign.pub does", path.display()));
        }
        Ok(keys.into_iter().map(Self).collect())
    }

    fn has_signed(&self, signed: &Signed) -> bool {
        let Ok(key) = RawPublicKeyEntity::try_from(&self.0) else { return false };
        let mut algorithms = billet_tls::provider().signature_verification_algorithms.all.iter();
        algorithms.any(|&algorithm| {
            key.verify_signature(algorithm, &signed.message, &signed.signature).is_ok()
        })
    }
}

/// A message that approves the artifact, and a signature of it that is yet to be checked.
struct Signed {
    message: Vec<u8>,
    signature: Vec<u8>,
}

/// Fails unless one of `keys` has signed the manifest that has `digest`.
pub(crate) fn require(
    repository: &mut Repository,
    digest: &str,
    keys: &[Key],
) -> Result<(), Error> {
    let mut layers = Vec::new();
    let tag = format!("{}.sig", digest.replace(':', "-"));
    if let Some((_, manifest)) = repository.manifest(&tag)? {
        layers.extend(manifest.layers.into_iter().rev().take(TRIED));
    }
    for referrer in repository.referrers(digest)?.iter().rev().take(TRIED) {
        if let Some((_, manifest)) = repository.manifest(&referrer.digest)? {
            let mut own = manifest.layers.into_iter();
            layers.extend(own.find(|layer| layer.media_type.starts_with(BUNDLE)));
        }
    }
    for layer in &layers {
        let bytes = repository.blob(layer, SMALL_BYTES)?;
        let signed = if layer.media_type.starts_with(BUNDLE) {
            in_bundle(&bytes, digest)
        } else {
            in_simple_signing(layer, bytes, digest)
        };
        if signed.is_some_and(|signed| keys.iter().any(|key| key.has_signed(&signed))) {
            return Ok(());
        }
    }
    Err(Error::Refused(if layers.is_empty() {
        format!("{digest} is not signed; sign it with cosign sign --key")
    } else {
        format!("{digest} has no signature by any of the keys that --plugin-key names")
    }))
}

fn decoded(text: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(text.as_str()?).ok()
}

fn in_bundle(bundle: &[u8], digest: &str) -> Option<Signed> {
    let bundle: Value = serde_json::from_slice(bundle).ok()?;
    let envelope = &bundle["dsseEnvelope"];
    let payload = decoded(&envelope["payload"])?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let hash = digest.strip_prefix("sha256:")?;
    let mut subjects = statement["subject"].as_array()?.iter();
    if statement["predicateType"] != SIGNING
        || !subjects.any(|subject| subject["digest"]["sha256"] == hash)
    {
        return None;
    }
    // What DSSE signs: the payload's type and the payload, each after its length.
    let mut message =
        format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len()).into_bytes();
    message.extend(payload);
    Some(Signed { message, signature: decoded(&envelope["signatures"][0]["sig"])? })
}

fn in_simple_signing(layer: &Descriptor, message: Vec<u8>, digest: &str) -> Option<Signed> {
    let payload: Value = serde_json::from_slice(&message).ok()?;
    let claim = &payload["critical"];
    if claim["type"] != SIMPLE_SIGNING || claim["image"]["docker-manifest-digest"] != digest {
        return None;
    }
    let signature = STANDARD.decode(layer.annotations.get(SIGNATURE_ANNOTATION)?).ok()?;
    Some(Signed { message, signature })
}
