//! 100 × the mean utilisation after placing: fullest node first.

use billet_sdk::{Batch, Node, Scorer, Setup};
use billet_utilisation::{Config, Utilisation};

pub struct Binpack(Utilisation);

#[inline]
fn score(used: f64) -> f64 {
    if used.is_nan() { 0.0 } else { used }
}

impl Scorer for Binpack {
    const NAME: &str = "binpack";
    const DESCRIPTION: &str = "Fills busy nodes first, to keep others empty";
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
        self.0.describe(node, |used| used, "used")
    }
}

billet_sdk::export!(Binpack);
