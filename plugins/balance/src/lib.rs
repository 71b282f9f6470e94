//! Prefers the node that leaves the fleet's balance score lowest.

use billet_sdk::{Node, Number, Scorer, Setup};

const MOST: f64 = 1e9;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The weights of the score's parts: `default`, `hbal`, or changes such as `n1_score=4`.
    weights: String,
}

impl Default for Config {
    fn default() -> Self {
        Self { weights: "default".to_owned() }
    }
}

pub struct Balance {
    change: Number,
    nodes: Number,
}

impl Scorer for Balance {
    const NAME: &str = "balance";
    const DESCRIPTION: &str = "Prefers the node that leaves the fleet's balance score lowest";
    type Config = Config;

    fn new(Config { weights }: Config, setup: &mut Setup) -> Result<Self, String> {
        setup.range(-MOST, MOST);
        Ok(Self {
            change: setup.number(&format!("pair.balance_change.{weights}")),
            nodes: setup.number("fleet.nodes"),
        })
    }

    /// One replica moves the score by about 1 ÷ nodes², so this keeps its points the same in any fleet.
    #[inline]
    fn score(&self, node: &Node) -> f64 {
        (-100.0 * node[self.change] * node[self.nodes] * node[self.nodes]).clamp(-MOST, MOST)
    }

    fn explain(&self, node: &Node) -> String {
        match node[self.change] {
            0.0 => "leaves the balance score as it is".to_owned(),
            change => format!(
                "{} the balance score by {:.2e}",
                if change < 0.0 { "lowers" } else { "raises" },
                change.abs()
            ),
        }
    }
}

billet_sdk::export!(Balance);
