//! Points for what the workloads that already run would prefer.

use billet_sdk::{NoConfig, Node, Number, Scorer, Setup, TextList};

/// Scores are held to this, however many workloads have a say.
const BOUND: f64 = 1e4;

pub struct Neighbours {
    points: Number,
    rules: TextList,
}

impl Scorer for Neighbours {
    const NAME: &str = "neighbours";
    const DESCRIPTION: &str = "Follows the affinities that running workloads have to this one";
    type Config = NoConfig;

    fn new(_: NoConfig, setup: &mut Setup) -> Result<Self, String> {
        setup.range(-BOUND, BOUND);
        Ok(Self {
            points: setup.number("pair.affinity_from"),
            rules: setup.for_reasons(|setup| setup.text_list("pair.affinities_from")),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        node[self.points].clamp(-BOUND, BOUND)
    }

    fn explain(&self, node: &Node) -> String {
        let rules = node.text_list(self.rules);
        if rules.is_empty() { "no neighbour has a preference".to_owned() } else { rules.join(", ") }
    }
}

billet_sdk::export!(Neighbours);
