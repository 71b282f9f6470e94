//! −the watts that the replica adds, counting those of waking a node that runs nothing.

use billet_sdk::{NoConfig, Node, Number, Scorer, Setup, rounded};

/// More than any one replica adds. It is also what a node without a power model loses.
const MOST_WATTS: f64 = 20_000.0;

pub struct Energy {
    off: Number,
    idle: Number,
    full: Number,
    per_gpu: Number,
    replicas: Number,
    cores: Number,
    cpu: Number,
    gpu: Number,
}

impl Energy {
    #[inline]
    fn waking(&self, node: &Node) -> f64 {
        if node[self.replicas] > 0.0 { 0.0 } else { node[self.idle] - node[self.off] }
    }

    #[inline]
    fn working(&self, node: &Node) -> f64 {
        let share = if node[self.cores] > 0.0 { node[self.cpu] / node[self.cores] } else { 0.0 };
        (node[self.full] - node[self.idle]) * share + node[self.per_gpu] * node[self.gpu]
    }
}

impl Scorer for Energy {
    const NAME: &str = "energy";
    const DESCRIPTION: &str = "Prefers the node where the replica adds the fewest watts";
    type Config = NoConfig;

    fn new(_: NoConfig, setup: &mut Setup) -> Result<Self, String> {
        setup.range(-MOST_WATTS, 0.0);
        Ok(Self {
            off: setup.number("node.power.off"),
            idle: setup.number("node.power.idle"),
            full: setup.number("node.power.full"),
            per_gpu: setup.number("node.power.per_gpu"),
            replicas: setup.number("node.allocations"),
            cores: setup.number("node.physical.cpu"),
            cpu: setup.number("workload.request.cpu"),
            gpu: setup.number("workload.request.gpu"),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        0.0 - (self.waking(node) + self.working(node)).clamp(0.0, MOST_WATTS)
    }

    fn explain(&self, node: &Node) -> String {
        match (rounded(self.working(node)), rounded(self.waking(node))) {
            (working, _) if working.is_nan() => "no power model".to_owned(),
            (working, 0.0) => format!("adds {working} W"),
            (working, waking) => format!("adds {working} W, and {waking} W to wake"),
        }
    }
}

billet_sdk::export!(Energy);
