//! The settings with which Billet calls other HTTP servers, and its own.

use std::path::Path;

use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

fn roots(ca_cert: Option<&Path>) -> Result<RootCerts, String> {
    let Some(path) = ca_cert else { return Ok(RootCerts::PlatformVerifier) };
    let certificates = crate::certificates(path)?;
    Ok(certificates.iter().map(|der| Certificate::from_der(der).to_owned()).into())
}

/// It trusts the certificates in `ca_cert`, or else the system's.
pub fn http_client(ca_cert: Option<&Path>) -> Result<ConfigBuilder<AgentScope>, String> {
    let tls = TlsConfig::builder()
        .root_certs(roots(ca_cert)?)
        .unversioned_rustls_crypto_provider(crate::provider());
    // A token goes to the server that was named, and to no proxy or redirect.
    Ok(ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .proxy(None)
        .max_redirects(0))
}
