use billet_sdk::{Node, Number, Scorer, Setup, UNKNOWN, VETO, rounded};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// Degrees Celsius above which a node is refused.
    limit: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { limit: 80.0 }
    }
}

pub struct Cooler {
    limit: f64,
    temp: Number,
}

impl Scorer for Cooler {
    const NAME: &str = "my-scorer";
    const DESCRIPTION: &str = "Prefers cool nodes, and refuses hot ones";
    type Config = Config;

    fn new(Config { limit }: Config, setup: &mut Setup) -> Result<Self, String> {
        if limit <= 0.0 {
            return Err("limit must be above 0".into());
        }
        setup.range(0.0, 100.0).may_veto();
        // `billet plugin inputs` lists all that a scorer can read.
        Ok(Self { limit, temp: setup.number("node.metric.temp") })
    }

    fn score(&self, node: &Node) -> f64 {
        match node[self.temp] {
            temp if temp.is_nan() => UNKNOWN,
            temp if temp > self.limit => VETO,
            temp => (100.0 * (1.0 - temp / self.limit)).clamp(0.0, 100.0),
        }
    }

    fn explain(&self, node: &Node) -> String {
        match node[self.temp] {
            temp if temp.is_nan() => "no temperature".into(),
            temp => format!("{} °C", rounded(temp)),
        }
    }
}

billet_sdk::export!(Cooler);
