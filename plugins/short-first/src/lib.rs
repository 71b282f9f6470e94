//! For a policy's `order`: (hours waited ÷ `ageing_hours`)⁴ − ln(expected hours).
//!
//! The logarithm keeps a second and a year within 18 points of each other. The points for waiting
//! stay near 0 at first and then outgrow any such gap, so no workload starves.

use billet_sdk::{Node, Number, Scorer, Setup, tenths};

const HOUR_SECONDS: f64 = 3600.0;
/// A workload that requests less of the fleet than this counts as this large.
const LEAST_SHARE: f64 = 1e-6;
const LOWEST: f64 = -100.0;
const HIGHEST: f64 = 1e12;

/// The settings of [`ShortFirst`].
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// A wait this long earns 1 point, and one twice as long earns 16.
    ageing_hours: f64,
    /// From 0 to 1. The duration is multiplied by the share of the fleet that the workload
    /// requests, raised to this power. At 1, the least work goes first.
    #[schemars(range(min = 0, max = 1))]
    size_exponent: f64,
    /// The duration that is assumed for a workload that has none. Its size does not count.
    unknown_hours: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { ageing_hours: 48.0, size_exponent: 0.0, unknown_hours: 24.0 }
    }
}

/// Puts short workloads first, and those that have waited long before them.
pub struct ShortFirst {
    config: Config,
    waited: Number,
    duration: Number,
    /// Read only if size counts.
    share: Option<Number>,
}

impl ShortFirst {
    /// An unknown wait counts as none, since `max` drops a NaN.
    fn waited_seconds(&self, row: &Node) -> f64 {
        row[self.waited].max(0.0)
    }

    /// The points that its duration and size lose.
    fn cost(&self, row: &Node) -> f64 {
        if row[self.duration].is_nan() {
            return self.config.unknown_hours.ln();
        }
        let mut cost = (row[self.duration].max(1.0) / HOUR_SECONDS).ln();
        if let Some(share) = self.share
            && !row[share].is_nan()
        {
            cost += self.config.size_exponent * row[share].clamp(LEAST_SHARE, 1.0).ln();
        }
        cost
    }
}

impl Scorer for ShortFirst {
    const NAME: &str = "short-first";
    const DESCRIPTION: &str = "Orders waiting workloads by expected duration, with ageing";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        if config.ageing_hours <= 0.0 {
            return Err("ageing_hours must be more than 0".to_owned());
        }
        if config.unknown_hours <= 0.0 {
            return Err("unknown_hours must be more than 0".to_owned());
        }
        if !(0.0..=1.0).contains(&config.size_exponent) {
            return Err("size_exponent must be from 0 to 1".to_owned());
        }
        setup.range(LOWEST, HIGHEST);
        let waited = setup.number("waiting.waited");
        let duration = setup.number("waiting.duration");
        let share =
            if config.size_exponent > 0.0 { Some(setup.number("waiting.share")) } else { None };
        Ok(Self { config, waited, duration, share })
    }

    fn score(&self, row: &Node) -> f64 {
        let age = self.waited_seconds(row) / HOUR_SECONDS / self.config.ageing_hours;
        (age.powi(4) - self.cost(row)).clamp(LOWEST, HIGHEST)
    }

    fn explain(&self, row: &Node) -> String {
        let waited = in_words(self.waited_seconds(row));
        if row[self.duration].is_nan() {
            let assumed = in_words(self.config.unknown_hours * HOUR_SECONDS);
            return format!("has no duration, so counts as {assumed}; has waited {waited}");
        }
        let mut reason = format!("runs {}", in_words(row[self.duration]));
        if let Some(share) = self.share
            && !row[share].is_nan()
        {
            reason += &format!(" on {}% of the fleet", tenths(100.0 * row[share]));
        }
        format!("{reason}; has waited {waited}")
    }
}

fn in_words(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{} s", tenths(seconds))
    } else if seconds < HOUR_SECONDS {
        format!("{} min", tenths(seconds / 60.0))
    } else {
        format!("{} h", tenths(seconds / HOUR_SECONDS))
    }
}

billet_sdk::export!(ShortFirst);
