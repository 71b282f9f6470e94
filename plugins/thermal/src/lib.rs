//! −`temp`, with an optional limit and an allowance for the heat that new load will bring.

use billet_sdk::{Node, Number, Scorer, Setup, VETO, rounded, tenths};

const HOTTEST: f64 = 150.0;
const COLDEST: f64 = -50.0;

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// °C. A node that is expected to be hotter is vetoed.
    limit: Option<f64>,
    /// Expected °C for each percent of the node's CPU that this replica, and those placed since
    /// the sample, request.
    #[schemars(range(min = 0))]
    degrees_per_percent: f64,
}

pub struct Thermal {
    limit: f64,
    temp: Number,
    warming: Option<Warming>,
}

struct Warming {
    degrees_per_percent: f64,
    request: Number,
    cores_since: Number,
    cores: Number,
}

impl Thermal {
    #[inline]
    fn rise(&self, node: &Node) -> f64 {
        let Some(it) = &self.warming else { return 0.0 };
        let percent = 100.0 * (node[it.request] + node[it.cores_since]) / node[it.cores];
        if node[it.cores] > 0.0 { it.degrees_per_percent * percent } else { 0.0 }
    }
}

impl Scorer for Thermal {
    const NAME: &str = "thermal";
    const DESCRIPTION: &str = "Prefers cool nodes, and can refuse hot ones";
    type Config = Config;

    fn new(
        Config { limit, degrees_per_percent }: Config,
        setup: &mut Setup,
    ) -> Result<Self, String> {
        if degrees_per_percent < 0.0 {
            return Err("degrees_per_percent must be 0 or more".to_owned());
        }
        setup.range(-HOTTEST, -COLDEST);
        if limit.is_some() {
            setup.may_veto();
        }
        Ok(Self {
            limit: limit.unwrap_or(f64::INFINITY),
            temp: setup.number("node.metric.temp"),
            warming: (degrees_per_percent > 0.0).then(|| Warming {
                degrees_per_percent,
                request: setup.number("workload.request.cpu"),
                cores_since: setup.number("node.cpu_since.temp"),
                cores: setup.number("node.physical.cpu"),
            }),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        let expected = node[self.temp] + self.rise(node);
        if expected > self.limit { VETO } else { -expected.clamp(COLDEST, HOTTEST) }
    }

    fn explain(&self, node: &Node) -> String {
        let (temp, rise) = (node[self.temp], self.rise(node));
        if temp.is_nan() {
            return "no fresh temp".to_owned();
        }
        let mut reason = format!("{} °C", tenths(temp));
        if rounded(rise) > 0.0 {
            reason += &format!(", {} °C once loaded", tenths(temp + rise));
        }
        if temp + rise > self.limit {
            reason += &format!(", over the limit of {} °C", self.limit);
        }
        reason
    }
}

billet_sdk::export!(Thermal);
