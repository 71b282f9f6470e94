//! 100 − `cpu_load`, counting the replicas that the last sample cannot have seen.

use billet_sdk::{NoConfig, Node, Number, Scorer, Setup, rounded, tenths};

pub struct Load {
    sampled: Number,
    cores_since: Number,
    cores: Number,
}

impl Load {
    /// Percentage points that were placed since the sample. Without them, a burst of placements
    /// would all land on the node that was idlest before it.
    #[inline]
    fn unseen(&self, node: &Node) -> f64 {
        let share = 100.0 * node[self.cores_since] / node[self.cores];
        if node[self.cores] > 0.0 { share } else { 0.0 }
    }
}

impl Scorer for Load {
    const NAME: &str = "load";
    const DESCRIPTION: &str = "Prefers nodes whose CPU is idle";
    type Config = NoConfig;

    fn new(_: NoConfig, setup: &mut Setup) -> Result<Self, String> {
        setup.range(0.0, 100.0);
        Ok(Self {
            sampled: setup.number("node.metric.cpu_load"),
            cores_since: setup.number("node.cpu_since.cpu_load"),
            cores: setup.number("node.physical.cpu"),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        // A missing sample is NaN, and so is the score: "unknown".
        (100.0 - node[self.sampled] - self.unseen(node)).clamp(0.0, 100.0)
    }

    fn explain(&self, node: &Node) -> String {
        match (rounded(node[self.sampled]), rounded(self.unseen(node))) {
            (sampled, _) if sampled.is_nan() => "no fresh cpu_load".to_owned(),
            (sampled, 0.0) => format!("{}% busy", tenths(sampled)),
            (sampled, unseen) => {
                format!("{}% busy, and {}% placed since", tenths(sampled), tenths(unseen))
            }
        }
    }
}

billet_sdk::export!(Load);
