//! How much power a node draws, and how warm that makes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{check_range, is_default};
use crate::base::Span;

const MOST_WATTS: f64 = 1e6;

/// The power that a node draws, in watts. Between `idle` and `full` it rises in line with the share
/// of CPU that is requested.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Power {
    /// With no replica. If left out the node never sleeps, and this is `idle`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub off: Option<f64>,
    pub idle: f64,
    pub full: f64,
    /// Added for each whole `gpu` that is requested.
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_gpu: f64,
}

/// How a node warms up. Simulations and comparisons of policies read it. Each field has a default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Thermal {
    /// °C at no power.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ambient: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degrees_per_watt: Option<f64>,
    /// For each watt drawn by the other nodes with its `rack` label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degrees_per_rack_watt: Option<f64>,
    /// How long it takes to get 63% of the way to a new temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_constant: Option<Span>,
}

impl Power {
    /// For a node that states none. `docs/reference/simulator.md` has the fit that this and the defaults of
    /// [`Thermal`] come from, and says which are assumed.
    pub const TYPICAL: Self = Self { off: Some(5.0), idle: 60.0, full: 330.0, per_gpu: 0.0 };

    /// With a replica. `load` is the share of its CPU that is requested, from 0 to 1.
    pub fn awake(&self, load: f64, gpus: f64) -> f64 {
        self.idle + (self.full - self.idle) * load + self.per_gpu * gpus
    }

    pub fn off(&self) -> f64 {
        self.off.unwrap_or(self.idle)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_range("power.full", self.full, 0.0, MOST_WATTS)?;
        check_range("power.idle", self.idle, 0.0, self.full)?;
        check_range("power.off", self.off(), 0.0, self.idle)?;
        check_range("power.per_gpu", self.per_gpu, 0.0, MOST_WATTS)
    }
}

impl Thermal {
    pub fn ambient(&self) -> f64 {
        self.ambient.unwrap_or(32.0)
    }

    pub fn degrees_per_watt(&self) -> f64 {
        self.degrees_per_watt.unwrap_or(0.1)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let check = |what, value: Option<f64>, low, high| {
            check_range(what, value.unwrap_or(0.0), low, high)
        };
        check("thermal.ambient", self.ambient, -100.0, 200.0)?;
        check("thermal.degrees_per_watt", self.degrees_per_watt, 0.0, 100.0)?;
        check("thermal.degrees_per_rack_watt", self.degrees_per_rack_watt, 0.0, 100.0)
    }
}
