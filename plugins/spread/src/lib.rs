//! Keeps replicas apart: first across the workload's `spread` groups, then across nodes.

use billet_sdk::{Node, Number, Scorer, Setup, TextList};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// What a replica of another class counts for, where one of the same class counts 1. It is what
    /// spreads unrelated workloads that request nothing.
    #[schemars(range(min = 0, max = 1))]
    others: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { others: 0.001 }
    }
}

pub struct Spread {
    others: f64,
    lag: Number,
    own: Number,
    all: Number,
    groups: TextList,
}

impl Scorer for Spread {
    const NAME: &str = "spread";
    const DESCRIPTION: &str =
        "Keeps replicas apart, across nodes and the workload's spread attributes";
    type Config = Config;

    fn new(Config { others }: Config, setup: &mut Setup) -> Result<Self, String> {
        if !(0.0..=1.0).contains(&others) {
            return Err("others must be from 0 to 1".to_owned());
        }
        setup.range(0.0, 100.0);
        Ok(Self {
            others,
            lag: setup.number("pair.spread_lag"),
            own: setup.number("pair.replicas"),
            all: setup.number("node.allocations"),
            groups: setup.for_reasons(|setup| setup.text_list("pair.spread_groups")),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        let crowd = node[self.own] + self.others * (node[self.all] - node[self.own]);
        // The lag is a whole number and the last term is below 1, so no crowd outweighs a target.
        100.0 / (1.0 + node[self.lag] + crowd / (crowd + 1.0))
    }

    fn explain(&self, node: &Node) -> String {
        let (own, others) = (node[self.own] as u32, (node[self.all] - node[self.own]) as u32);
        let mut reason = if own > 0 {
            format!("{own} of its class here")
        } else {
            "none of its class here".to_owned()
        };
        if others > 0 {
            reason += &format!(", {others} other");
        }
        node.text_list(self.groups).iter().fold(reason, |reason, group| reason + "; " + group)
    }
}

billet_sdk::export!(Spread);
