//! What the balance score is made of: its parts, their weights, and the figures of a node.

mod load;
mod parts;
mod weights;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use load::{Demand, Gauge, Load, RESOURCES};
pub use parts::PARTS;
pub(crate) use parts::{Fold, figures};
pub use weights::Weights;

/// How evenly a fleet is loaded. Lower is better.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Balance {
    /// The weighted sum of the parts.
    pub total: f64,
    /// Before their weights: the six usual ones, and any other that has a weight.
    #[serde(flatten)]
    pub parts: BTreeMap<String, f64>,
}
