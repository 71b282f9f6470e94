//! Why a certificate was refused, for the cases that a user can be told how to mend.

use rustls::CertificateError;

/// A reason for refusing a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    VersionOne,
    /// A certificate with `CA:TRUE` was shown as a server's own.
    IsAuthority,
    UnknownIssuer,
    WrongName,
}

impl Rejection {
    /// Looks into the I/O error that a failed handshake gives.
    pub fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        Self::of(error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref()?)
    }

    pub(crate) fn of(error: &rustls::Error) -> Option<Self> {
        let rustls::Error::InvalidCertificate(cause) = error else { return None };
        match cause {
            // A root of the same name but with another key gives a bad signature.
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                Some(Self::UnknownIssuer)
            }
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                Some(Self::WrongName)
            }
            CertificateError::Other(other) => match other.0.downcast_ref()? {
                webpki::Error::UnsupportedCertVersion => Some(Self::VersionOne),
                webpki::Error::CaUsedAsEndEntity => Some(Self::IsAuthority),
                _ => None,
            },
            _ => None,
        }
    }
}
