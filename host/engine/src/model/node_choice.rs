//! Picks nodes by name or by label, as users write that in a flag.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A node's name, or labels that must all match, such as `zone=a,rack=r3`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct NodeChoice(pub String);

impl From<String> for NodeChoice {
    fn from(text: String) -> Self {
        Self(text)
    }
}
