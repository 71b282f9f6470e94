//! Errors as clients get them: RFC 9457 problem details.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use billet_engine::ChangeError;
use billet_engine::policy::PolicyError;
use billet_engine::wording::clipped;
use billet_formats::ReadError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::limits;

#[derive(Clone, Debug, Serialize, JsonSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    title: &'static str,
    pub status: u16,
    /// What was wrong, and what to do about it.
    pub detail: String,
}

macro_rules! constructors {
    ($($(#[$doc:meta])* $name:ident => $status:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(detail: impl Into<String>) -> Self {
            Self::new(StatusCode::$status, detail)
        }
    )*};
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { title, status: status.as_u16(), detail: clipped(&detail.into(), 4096) }
    }

    constructors! {
        bad_request => BAD_REQUEST,
        forbidden => FORBIDDEN,
        not_found => NOT_FOUND,
        conflict => CONFLICT,
        /// A well-formed policy or plugin that will not do.
        refused => UNPROCESSABLE_ENTITY,
        busy => TOO_MANY_REQUESTS,
        unavailable => SERVICE_UNAVAILABLE,
        internal => INTERNAL_SERVER_ERROR,
    }

    /// The one error after which a write may have taken effect.
    pub fn in_doubt(cause: &str) -> Self {
        let advice = "the change may or may not have been made, so read it back or send it again";
        Self::new(StatusCode::GATEWAY_TIMEOUT, format!("{cause}; {advice}"))
    }

    pub fn is_in_doubt(&self) -> bool {
        self.status == StatusCode::GATEWAY_TIMEOUT
    }

    /// For a request whose scoring ran past its time limit.
    pub fn too_slow() -> Self {
        Self::unavailable(format!(
            "scoring took over {:?}, and nothing was changed; ask for fewer replicas at once",
            limits::PASS_TIME
        ))
    }

    pub fn no_such(kind: &str, name: &str) -> Self {
        Self::not_found(format!("there is no {kind} named {:?}", clipped(name, 200)))
    }

    /// Refuses `count` things if there may only be `limit`.
    pub fn at_most(count: usize, limit: usize, things: &str) -> Result<(), Self> {
        billet_engine::limits::at_most(count, limit, things).map_err(Self::bad_request)
    }

    /// Says which of a body's entries it is about.
    pub fn about(self, kind: &str, name: &str) -> Self {
        Self { detail: format!("{kind} {:?}: {}", clipped(name, 80), self.detail), ..self }
    }

    pub fn is_overload(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        Self::bad_request(error.to_string())
    }
}

impl From<ChangeError> for Problem {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Conflict(cause) => Self::conflict(cause),
            error => Self::bad_request(error.to_string()),
        }
    }
}

impl From<PolicyError> for Problem {
    fn from(error: PolicyError) -> Self {
        Self::refused(error.to_string())
    }
}

impl From<billet_store::Error> for Problem {
    fn from(error: billet_store::Error) -> Self {
        use billet_store::Error::{Away, Compacted, Fenced, Unknown};
        match error {
            Compacted { .. } => Self::new(
                StatusCode::GONE,
                format!("{error}; list the allocations again, and follow on from their revision"),
            ),
            // These are logged once, when they begin.
            Away(_) | Fenced => Self::unavailable(error.to_string()),
            Unknown(cause) => {
                Self::in_doubt(&format!("the store did not confirm the commit ({cause})"))
            }
            _ => {
                tracing::error!(%error, "the store failed");
                Self::unavailable(format!("the store failed: {error}"))
            }
        }
    }
}

/// Only for the server's own values, which always serialise and read back.
impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry = self.is_overload().then_some([(header::RETRY_AFTER, "1")]);
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (
            status,
            retry,
            challenge,
            [(header::CONTENT_TYPE, "application/problem+json")],
            axum::Json(self),
        )
            .into_response()
    }
}
