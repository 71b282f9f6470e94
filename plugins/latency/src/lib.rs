//! Keeps a workload's replicas, and its gang, a short round trip from one another.

use billet_sdk::{Node, Number, Scorer, Setup, rounded};

/// Beyond this, one distance is as bad as another.
const FARTHEST_MS: f64 = 1000.0;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// Points lost for each millisecond of mean round-trip time.
    #[schemars(range(min = 0))]
    per_ms: f64,
    /// The time that is assumed where no link gives one.
    #[schemars(range(min = 0))]
    unlinked_ms: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { per_ms: 2.0, unlinked_ms: 100.0 }
    }
}

pub struct Latency {
    config: Config,
    peers: Number,
    unlinked: Number,
    mean_ms: Number,
}

impl Latency {
    #[inline]
    fn mean_ms(&self, node: &Node) -> f64 {
        let (peers, unlinked) = (node[self.peers], node[self.unlinked]);
        let linked_ms =
            if peers > unlinked { node[self.mean_ms] * (peers - unlinked) } else { 0.0 };
        (linked_ms + unlinked * self.config.unlinked_ms) / peers.max(1.0)
    }
}

impl Scorer for Latency {
    const NAME: &str = "latency";
    const DESCRIPTION: &str = "Prefers nodes with a short round trip to the workload's peers";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        if config.per_ms < 0.0 || config.unlinked_ms < 0.0 {
            return Err("per_ms and unlinked_ms must each be 0 or more".to_owned());
        }
        setup.range(-config.per_ms * FARTHEST_MS, 0.0);
        Ok(Self {
            config,
            peers: setup.number("pair.peers"),
            unlinked: setup.number("pair.peers_unlinked"),
            mean_ms: setup.number("pair.rtt_mean_ms"),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        -self.config.per_ms * self.mean_ms(node).clamp(0.0, FARTHEST_MS)
    }

    fn explain(&self, node: &Node) -> String {
        let (peers, mean_ms) = (node[self.peers], rounded(self.mean_ms(node)));
        let plural = if peers == 1.0 { "" } else { "s" };
        match node[self.unlinked] {
            _ if peers == 0.0 => "no peers yet".to_owned(),
            0.0 => format!("{mean_ms} ms from {peers} peer{plural}"),
            unlinked => {
                format!("{mean_ms} ms from {peers} peer{plural}, with no link to {unlinked}")
            }
        }
    }
}

billet_sdk::export!(Latency);
