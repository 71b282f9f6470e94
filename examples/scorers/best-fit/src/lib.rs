//! BestFit as Weng et al. (USENIX ATC 2023) ran it: the node with the least left after placing.

use billet_sdk::{Node, Number, Scorer, Setup, rounded};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// Cores of the largest node.
    cpu: f64,
    /// GPUs of the largest node.
    gpu: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { cpu: 128.0, gpu: 8.0 }
    }
}

pub struct BestFit {
    largest: Config,
    /// Of CPU and of GPU: what is free, and what is requested.
    inputs: [(Number, Number); 2],
}

impl BestFit {
    fn left(&self, node: &Node) -> [f64; 2] {
        self.inputs.map(|(free, request)| node[free] - node[request])
    }
}

impl Scorer for BestFit {
    const NAME: &str = "best-fit";
    const DESCRIPTION: &str = "Prefers the node with the least CPU and GPU left";
    type Config = Config;

    fn new(largest: Config, setup: &mut Setup) -> Result<Self, String> {
        if largest.cpu <= 0.0 || largest.gpu <= 0.0 {
            return Err("cpu and gpu must be more than 0".to_owned());
        }
        setup.range(0.0, 100.0);
        let inputs = ["cpu", "gpu"].map(|it| {
            (
                setup.number(&format!("node.free.{it}")),
                setup.number(&format!("workload.request.{it}")),
            )
        });
        Ok(Self { largest, inputs })
    }

    fn score(&self, node: &Node) -> f64 {
        let [cpu, gpu] = self.left(node);
        (100.0 - 50.0 * (cpu / self.largest.cpu + gpu / self.largest.gpu)).clamp(0.0, 100.0)
    }

    fn explain(&self, node: &Node) -> String {
        let [cpu, gpu] = self.left(node).map(rounded);
        format!("leaves {cpu} cpu and {gpu} gpu")
    }
}

billet_sdk::export!(BestFit);
