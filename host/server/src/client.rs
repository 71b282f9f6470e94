//! How Billet calls other servers, and its own.

use std::path::Path;

use ureq::config::ConfigBuilder;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

fn roots(ca_cert: Option<&Path>) -> Result<RootCerts, String> {
    let Some(path) = ca_cert else { return Ok(RootCerts::PlatformVerifier) };
    let pem =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let certificates = parse_pem(&pem).flatten().filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    match certificates.collect::<Vec<_>>() {
        none if none.is_empty() => Err(format!("{} holds no PEM certificate", path.display())),
        certificates => Ok(RootCerts::new_with_certs(&certificates)),
    }
}

/// It trusts the certificates in `ca_cert`, or else the system's.
pub fn client_config(ca_cert: Option<&Path>) -> Result<ConfigBuilder<AgentScope>, String> {
    let tls = TlsConfig::builder()
        .root_certs(roots(ca_cert)?)
        .unversioned_rustls_crypto_provider(crate::crypto_provider());
    // A token goes to the server that was named, and to no proxy or redirect.
    Ok(ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .proxy(None)
        .max_redirects(0))
}
