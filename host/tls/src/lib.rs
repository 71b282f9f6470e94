//! TLS settings from PEM files, for the server and its clients. Errors are sentences for the user.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod http;
mod rejection;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

pub use http::http_client;
pub use rejection::Rejection;
use verifier::{Roots, Verifier, version_one_key};

/// A certificate chain, and its key.
pub type Identity<'a> = (&'a Path, &'a Path);

/// What a client asks of the server's certificate.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// It names the host, and comes from an authority in this file, or else one that the system
    /// trusts.
    Host(Option<&'a Path>),
    /// It comes from an authority in this file, whatever host it names.
    Authority(&'a Path),
    /// The connection is encrypted, but could be to anyone.
    Anyone,
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in seconds with any C compiler"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// 128 bits that nobody can guess, in hex.
pub fn secret() -> String {
    let mut bytes = [0; 16];
    provider().secure_random.fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_be_bytes(bytes))
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(none) if none.is_empty() => Err(format!("{} holds no PEM certificate", path.display())),
        Ok(all) => Ok(all),
        Err(error) => Err(format!("cannot read certificates from {}: {error}", path.display())),
    }
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    // The parser's message could quote a line of the key.
    PrivateKeyDer::from_pem_file(path)
        .map_err(|_| format!("cannot read a PEM private key from {}", path.display()))
}

fn roots(path: &Path) -> Result<Roots, String> {
    let certificates = certificates(path)?;
    let mut anchors = RootCertStore::empty();
    let (added, _ignored) = anchors.add_parsable_certificates(certificates.iter().cloned());
    if added == 0 {
        return Err(format!("no certificate in {} can be read", path.display()));
    }
    Ok(Roots { anchors: anchors.into(), certificates })
}

fn unusable(error: rustls::Error) -> String {
    if Rejection::of(&error) == Some(Rejection::VersionOne) {
        return "the certificate is X.509 version 1; issue it again with a subjectAltName, which \
                makes it version 3"
            .to_owned();
    }
    format!("cannot use the certificate with its key: {error}")
}

/// A client's certificate is for the server to judge, so it may be of version 1.
fn client_identity((chain, key): Identity) -> Result<CertifiedKey, String> {
    let chain = certificates(chain)?;
    let key = private_key(key)?;
    let Some(public_key) = version_one_key(&chain[0]) else {
        return CertifiedKey::from_der(chain, key, &provider()).map_err(unusable);
    };
    let key = provider().key_provider.load_private_key(key).map_err(unusable)?;
    if key.public_key().is_some_and(|own| own != public_key) {
        return Err(unusable(rustls::InconsistentKeys::KeyMismatch.into()));
    }
    Ok(CertifiedKey::new(chain, key))
}

/// With a `client_ca`, clients may show a certificate from it. Those that show none are let in too.
pub fn server((chain, key): Identity, client_ca: Option<&Path>) -> Result<ServerConfig, String> {
    let clients = match client_ca.map(roots).transpose()? {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(roots) => WebPkiClientVerifier::builder_with_provider(roots.anchors, provider())
            .allow_unauthenticated()
            .build()
            .map_err(|error| error.to_string())?,
    };
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_client_cert_verifier(clients)
        .with_single_cert(certificates(chain)?, private_key(key)?)
        .map_err(unusable)
}

pub fn client(trust: Trust, identity: Option<Identity>) -> Result<ClientConfig, String> {
    let verifier: Arc<dyn ServerCertVerifier> = match trust {
        Trust::Host(Some(ca)) => Arc::new(Verifier::new(Some(roots(ca)?), true)),
        Trust::Host(None) => match rustls_platform_verifier::Verifier::new(provider()) {
            Ok(system) => Arc::new(system),
            // A system with no certificates trusts nobody, and can still use plain connections.
            Err(_) => {
                let anchors = RootCertStore::empty().into();
                Arc::new(Verifier::new(Some(Roots { anchors, certificates: Vec::new() }), true))
            }
        },
        Trust::Authority(ca) => Arc::new(Verifier::new(Some(roots(ca)?), false)),
        Trust::Anyone => Arc::new(Verifier::new(None, false)),
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    match identity {
        Some(identity) => {
            let identity = SingleCertAndKey::from(client_identity(identity)?);
            Ok(builder.with_client_cert_resolver(Arc::new(identity)))
        }
        None => Ok(builder.with_no_client_auth()),
    }
}
