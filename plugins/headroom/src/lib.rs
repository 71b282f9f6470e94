//! 100 × the mean free share after placing: least loaded node first.

use billet_sdk::{Node, Scorer, Setup};
use billet_utilisation::{Config, Utilisation};

pub struct Headroom(Utilisation);

impl Scorer for Headroom {
    const NAME: &str = "headroom";
    const DESCRIPTION: &str = "Prefers the nodes with the most room left";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        Utilisation::new(config, setup.range(0.0, 100.0)).map(Self)
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        let free = 100.0 - self.0.percent(node);
        if free.is_nan() { 0.0 } else { free }
    }

    fn explain(&self, node: &Node) -> String {
        self.0.describe(node, |used| 100.0 - used, "free")
    }
}

billet_sdk::export!(Headroom);
