//! 100 × the share of what a workload wants, such as its images, that the node already holds.

use billet_sdk::{Node, Number, Scorer, Setup, rounded};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// A key of the node's `sets`, and of the workload's `wants`.
    set: String,
}

impl Default for Config {
    fn default() -> Self {
        Self { set: "images".to_owned() }
    }
}

pub struct Cached {
    set: String,
    share: Number,
}

impl Scorer for Cached {
    const NAME: &str = "cached";
    const DESCRIPTION: &str = "Prefers nodes that already hold a workload's images";
    type Config = Config;

    fn new(Config { set }: Config, setup: &mut Setup) -> Result<Self, String> {
        setup.range(0.0, 100.0);
        Ok(Self { share: setup.number(&format!("pair.cached.{set}")), set })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        100.0 * node[self.share]
    }

    fn explain(&self, node: &Node) -> String {
        format!("holds {}% of its {}", rounded(self.score(node)), self.set)
    }
}

billet_sdk::export!(Cached);
