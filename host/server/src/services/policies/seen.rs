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

/// What the caller takes to be the policy that is to go live, and the one that is live.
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
    pub fn check(&self, next: &str, live: Option<&Version>) -> Result<(), Problem> {
        let live = live.map_or("none", |version| &version.pinned.digest);
        for (seen, actual, which) in
            [(&self.next, next, "that would go live"), (&self.live, live, "that is live")]
        {
            if seen.as_ref().is_some_and(|SeenDigest(seen)| !actual.starts_with(seen)) {
                let cause = format!("the digest of the policy {which} is now {actual}; look again");
                return Err(Problem::new(StatusCode::PRECONDITION_FAILED, cause));
            }
        }
        Ok(())
    }
}
