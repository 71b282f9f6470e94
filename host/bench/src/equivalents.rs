//! Formulas that give the scores of built-in plugins, to the last bit.

use billet_engine::policy::PolicySpec;
use serde_json::{from_value, json};

pub struct Equivalent {
    pub plugin: &'static str,
    pub score: &'static str,
    pub range: [f64; 2],
}

/// The one for `binpack` is for a fleet whose nodes all have CPU and memory.
pub const EQUIVALENTS: [Equivalent; 3] = [
    Equivalent {
        plugin: "load",
        score: "100 - node.metric.cpu_load
            - (node.physical.cpu > 0 ? 100 * node.cpu_since.cpu_load / node.physical.cpu : 0)",
        range: [0.0, 100.0],
    },
    Equivalent { plugin: "thermal", score: "-node.metric.temp", range: [-150.0, 50.0] },
    Equivalent {
        plugin: "binpack",
        score: "50 * ((node.used.cpu + workload.request.cpu) / node.capacity.cpu
            + (node.used.memory + workload.request.memory) / node.capacity.memory)",
        range: [0.0, 100.0],
    },
];

impl Equivalent {
    /// A policy of the plugin alone, and one of the formula alone under the same name.
    pub fn policies(&self) -> serde_json::Result<[PolicySpec; 2]> {
        let config = json!({"score": self.score, "range": self.range});
        let formula = json!({"plugin": "formula", "name": self.plugin, "config": config});
        Ok([
            from_value(json!({"scorers": [{"plugin": self.plugin}]}))?,
            from_value(json!({"scorers": [formula]}))?,
        ])
    }
}
