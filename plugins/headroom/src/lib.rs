//! 100 × the mean free share after placing: least loaded node first.

use billet_sdk::{Batch, Node, Scorer, Setup};
use billet_utilisation::{Config, Utilisation};

pub struct Headroom(Utilisation);

#[inline]
fn score(used: f64) -> f64 {
    if used.is_nan() { 0.0 } else { 100.0 - used }
}

impl Scorer for Headroom {
    const NAME: &str = "headroom";
    const DESCRIPTION: &str = "Prefers the nodes with the most room left";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        Utilisation::new(config, setup.range(0.0, 100.0)).map(Self)
    }

    fn score(&self, node: &Node) -> f64 {
        score(self.0.percent(node))
    }

    fn score_all(&self, batch: &Batch) -> Vec<f64> {
        self.0.score_all(batch, score)
    }

    fn explain(&self, node: &Node) -> String {
        self.0.describe(node, |used| 100.0 - used, "free")
    }
}

billet_sdk::export!(Headroom);
