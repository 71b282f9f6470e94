//! Scores the record of this class of workload on the node, as far as there is one.

use billet_sdk::{Node, Number, Scorer, Setup, Text, rounded, tenths};

/// Performance earns its bonus up to three times par, so that one freak run cannot outvote everything.
const MOST_ABOVE_PAR: f64 = 2.0;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// Points lost for each point of thermal impact (0 to 100).
    #[schemars(range(min = 0))]
    thermal: f64,
    /// Points lost for each point of instability (0 to 100).
    #[schemars(range(min = 0))]
    instability: f64,
    /// Points gained for each 1.0 of performance above par.
    #[schemars(range(min = 0))]
    performance: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { thermal: 0.3, instability: 0.2, performance: 20.0 }
    }
}

pub struct Feedback {
    points: Config,
    thermal: Number,
    instability: Number,
    performance: Number,
    scope: Text,
    samples: Number,
}

impl Config {
    #[inline]
    fn sum(&self, thermal: f64, instability: f64, above_par: f64) -> f64 {
        -self.thermal * thermal - self.instability * instability + self.performance * above_par
    }
}

impl Scorer for Feedback {
    const NAME: &str = "feedback";
    const DESCRIPTION: &str =
        "Prefers nodes where this class of workload has run cool, stable and fast";
    type Config = Config;

    fn new(points: Config, setup: &mut Setup) -> Result<Self, String> {
        if points.thermal < 0.0 || points.instability < 0.0 || points.performance < 0.0 {
            return Err("thermal, instability and performance must each be 0 or more".to_owned());
        }
        setup.range(points.sum(100.0, 100.0, 0.0), points.sum(0.0, 0.0, MOST_ABOVE_PAR));
        Ok(Self {
            points,
            thermal: setup.number("pair.profile.thermal"),
            instability: setup.number("pair.profile.instability"),
            performance: setup.number("pair.profile.performance"),
            scope: setup.for_reasons(|setup| setup.text("pair.profile.scope")),
            samples: setup.for_reasons(|setup| setup.number("pair.profile.samples")),
        })
    }

    #[inline]
    fn score(&self, node: &Node) -> f64 {
        let above_par = (node[self.performance] - 1.0).clamp(0.0, MOST_ABOVE_PAR);
        let sum = self.points.sum(node[self.thermal], node[self.instability], above_par);
        if sum.is_nan() { 0.0 } else { sum }
    }

    fn explain(&self, node: &Node) -> String {
        let scope = match node.text(self.scope) {
            None => return "no profile yet".to_owned(),
            Some("pair") => "on this node",
            Some("node") => "of this node",
            Some(_) => "as a class",
        };
        let (thermal, instability) = (tenths(node[self.thermal]), tenths(node[self.instability]));
        let performance = (node[self.performance] * 100.0).round() / 100.0;
        let source = match rounded(node[self.samples]) {
            0.0 => "no samples".to_owned(),
            1.0 => "1 sample".to_owned(),
            samples => format!("{} samples", tenths(samples)),
        };
        format!(
            "{scope}: thermal {thermal}, instability {instability}, performance {performance} ({source})"
        )
    }
}

billet_sdk::export!(Feedback);
