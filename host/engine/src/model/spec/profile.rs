//! How classes of workloads behave: as given, as reported run by run, and as learned.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{check_name, check_range, is_default};
use crate::base::{Span, Timestamp};

/// How a class of workloads behaves, on one node or anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProfileSpec {
    /// The class.
    pub workload: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(default)]
    pub thermal: f64,
    #[serde(default)]
    pub instability: f64,
    #[serde(default = "par")]
    pub performance: f64,
}

fn par() -> f64 {
    1.0
}

impl ProfileSpec {
    pub(crate) fn check(&self) -> Result<(), String> {
        check_name("workload", &self.workload)?;
        check_range("thermal", self.thermal, 0.0, 100.0)?;
        check_range("instability", self.instability, 0.0, 100.0)?;
        check_range("performance", self.performance, 0.0, 1000.0)
    }
}

/// What was seen of one run of a class on a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub class: String,
    pub node: String,
    /// Left out where only heat was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throughput: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temp_rise: Option<f64>,
}

impl Run {
    pub(crate) fn check(&self) -> Result<(), String> {
        check_name("the class", &self.class)?;
        if let Some(throughput) = self.throughput {
            check_range("throughput", throughput, 0.0, 1e18)?;
        }
        if let Some(temp_rise) = self.temp_rise {
            check_range("temp_rise", temp_rise, -200.0, 200.0)?;
        }
        Ok(())
    }
}

/// What has been learned of a class on a node; or, with no class, of the node itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExperienceSpec {
    /// The class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub node: String,
    /// The time that the tallies have faded up to.
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Tallies,
    /// How far that lies above what the class shows elsewhere. A node's is the sum over its
    /// classes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excess: Tallies,
}

/// A tally for each thing that is measured of runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Tallies {
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Tally,
    #[serde(skip_serializing_if = "is_default")]
    pub temp_rise: Tally,
    #[serde(skip_serializing_if = "is_default")]
    pub throughput: Tally,
    #[serde(skip_serializing_if = "is_default")]
    pub seconds: Tally,
}

/// Samples and their sum. Both fade with time, so neither is whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    pub samples: f64,
    pub sum: f64,
}

impl Tallies {
    pub(crate) fn each(self) -> [Tally; 4] {
        [self.failures, self.temp_rise, self.throughput, self.seconds]
    }

    pub(crate) fn of([failures, temp_rise, throughput, seconds]: [Tally; 4]) -> Self {
        Self { failures, temp_rise, throughput, seconds }
    }
}

impl ExperienceSpec {
    pub(crate) fn check(&self) -> Result<(), String> {
        if let Some(class) = &self.workload {
            check_name("workload", class)?;
        }
        for tally in self.seen.each().into_iter().chain(self.excess.each()) {
            check_range("samples", tally.samples, 0.0, 1e12)?;
            check_range("a sum", tally.sum, -1e30, 1e30)?;
        }
        Ok(())
    }
}
