//! Checks a server's certificate as far as PostgreSQL's `sslmode` asks.
//!
//! rustls offers no weaker checks than the full one. It also refuses two kinds of certificate that
//! OpenSSL makes by default and accepts: a self-signed authority, and X.509 version 1.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

/// The certificates that a client trusts.
#[derive(Debug)]
pub struct Roots {
    pub anchors: Arc<RootCertStore>,
    /// The same, as they were in their file.
    pub certificates: Vec<CertificateDer<'static>>,
}

/// A certificate verifier whose checks of the issuer and of the name can each be turned off.
#[derive(Debug)]
pub struct Verifier {
    /// With none, any issuer will do.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The public key of a version 1 certificate, which rustls cannot get at.
pub fn version_one_key(der: &CertificateDer) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let fields = Certificate::from_der(der).ok()?.tbs_certificate;
    if fields.version != Version::V1 {
        return None;
    }
    fields.subject_public_key_info.to_der().ok().map(Into::into)
}

impl Roots {
    /// Whether the certificate is self-signed, is one of the roots, and is in date.
    fn include(&self, der: &CertificateDer, now: UnixTime) -> Result<bool, Error> {
        if !self.certificates.iter().any(|root| root == der) {
            return Ok(false);
        }
        let Ok(Certificate { tbs_certificate: fields, .. }) = Certificate::from_der(der) else {
            return Ok(false);
        };
        if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        Ok(fields.issuer == fields.subject)
    }
}

impl Verifier {
    pub fn new(roots: Option<Roots>, checks_name: bool) -> Self {
        Self { roots, checks_name, algorithms: crate::provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots
            && !roots.include(own, now)?
        {
            let parsed = own.try_into()?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.anchors,
                chain,
                now,
                algorithms,
            )?;
        }
        if self.checks_name {
            verify_server_name(&own.try_into()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = version_one_key(own) else {
            return verify_tls12_signature(message, own, signature, &self.algorithms);
        };
        let key = webpki::RawPublicKeyEntity::try_from(&key);
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name the curve, so it may stand for several algorithms.
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        for &algorithm in of_scheme.flat_map(|&(_, algorithms)| algorithms) {
            if key.verify_signature(algorithm, message, signature.signature()).is_ok() {
                return Ok(HandshakeSignatureValid::assertion());
            }
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match version_one_key(own) {
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
            }
            None => verify_tls13_signature(message, own, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
