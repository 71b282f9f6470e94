//! 100 × the mean utilisation after placing: fullest node first.

use billet_sdk::{Node, Scorer, Setup};
use billet_utilisation::{Config, Utilisation};

pub struct Binpack(Utilisation);

impl Scorer for Binpack {
    const NAME: &str = "binpack";
    const DESCRIPTION: &str = "Fills busy nodes first, to keep others empty";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        Utilisation::new(config, setup.range(0.0, 100.0)).map(Self)
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        let used = self.0.percent(node);
        if used.is_nan() { 0.0 } else { used }
    }

    fn explain(&self, node: &Node) -> String {
        self.0.describe(node, |used| used, "used")
    }
}

billet_sdk::export!(Binpack);
