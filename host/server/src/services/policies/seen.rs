//! Makes a switch of policy conditional on the digests that its caller saw.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::Problem;
use crate::state::Version;

const PREFIX: &str = "sha256:";
const FEWEST_DIGITS: usize = 8;

/// A policy's digest, or the start of it, as commands print it.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("pattern" = "^(sha256:)?[0-9a-f]{8,64}$"))]
pub struct SeenDigest(String);

/// The digests that a caller expects: of the policy that is to go live, and of the live one.
#[derive(Clone, Default)]
pub struct SeenDigests {
    pub next: Option<SeenDigest>,
    pub live: Option<SeenDigest>,
}

impl TryFrom<String> for SeenDigest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let digits = text.strip_prefix(PREFIX).unwrap_or(&text);
        let is_hex = digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        if !is_hex || !(FEWEST_DIGITS..=64).contains(&digits.len()) {
            return Err(format!("a digest is at least {FEWEST_DIGITS} of its hexadecimal digits"));
        }
        Ok(Self(format!("{PREFIX}{digits}")))
    }
}

impl SeenDigests {
    /// Fails with 412 if a digest that the caller gave is not the actual one.
    pub fn check(&self, next: &str, live: Option<&Version>) -> Result<(), Problem> {
        if let Some(seen) = &self.next {
            seen.check(next, "that would go live")?;
        }
        if let Some(seen) = &self.live {
            let actual = live.map_or("none", |version| &version.pinned.digest);
            seen.check(actual, "that is live")?;
        }
        Ok(())
    }
}

impl SeenDigest {
    /// `which` ends the phrase "the policy …".
    pub fn check(&self, actual: &str, which: &str) -> Result<(), Problem> {
        if actual.starts_with(&self.0) {
            return Ok(());
        }
        let cause = format!("the digest of the policy {which} is now {actual}; look again");
        Err(Problem::new(StatusCode::PRECONDITION_FAILED, cause))
    }
}
