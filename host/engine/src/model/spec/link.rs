//! A declared round-trip time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{check_name, check_range};

/// The round-trip time between two ends, each a node's name or a label such as `zone=a`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkSpec {
    #[schemars(length(equal = 2))]
    pub between: Vec<String>,
    pub rtt_ms: f64,
}

impl LinkSpec {
    /// Its ends in byte order, since a link has no direction.
    pub fn ends(&self) -> Result<[&str; 2], String> {
        let [a, b] = self.between.as_slice() else {
            return Err(format!("between must list 2 ends, not {}", self.between.len()));
        };
        Ok([a.min(b), a.max(b)])
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        for end in self.ends()? {
            check_name("an end", end)?;
        }
        check_range("rtt_ms", self.rtt_ms, 0.0, 1e6)
    }
}
