//! TLS settings from PEM files, for the server and its clients. Errors are sentences for the user.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod lenient;

use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use lenient::Lenient;

/// A certificate chain, and its key.
pub type Identity<'a> = (&'a Path, &'a Path);

/// What a client asks of the server's certificate.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// It names the host, and comes from an authority in this file, or else one that the system trusts.
    Host(Option<&'a Path>),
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

fn roots(path: &Path) -> Result<Arc<RootCertStore>, String> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(path)?) {
        (0, _) => Err(format!("no certificate in {} can be read", path.display())),
        _ => Ok(roots.into()),
    }
}

fn unusable(error: impl std::fmt::Display) -> String {
    format!("cannot use the certificate with its key: {error}")
}

/// With a `client_ca`, clients may show a certificate from it. Those that show none are let in too.
pub fn server((chain, key): Identity, client_ca: Option<&Path>) -> Result<ServerConfig, String> {
    let clients = match client_ca.map(roots).transpose()? {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(roots) => WebPkiClientVerifier::builder_with_provider(roots, provider())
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
        Trust::Host(Some(ca)) => {
            WebPkiServerVerifier::builder_with_provider(roots(ca)?, provider())
                .build()
                .map_err(|error| error.to_string())?
        }
        Trust::Host(None) => match rustls_platform_verifier::Verifier::new(provider()) {
            Ok(system) => Arc::new(system),
            // A system with no certificates trusts nobody, and can still use plain connections.
            Err(_) => Arc::new(Lenient::new(Some(RootCertStore::empty().into()))),
        },
        Trust::Authority(ca) => Arc::new(Lenient::new(Some(roots(ca)?))),
        Trust::Anyone => Arc::new(Lenient::new(None)),
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    match identity {
        Some((chain, key)) => {
            builder.with_client_auth_cert(certificates(chain)?, private_key(key)?).map_err(unusable)
        }
        None => Ok(builder.with_no_client_auth()),
    }
}
