//! One reading of a metric, and the values that a working sensor can give.

use std::fmt;

use crate::base::{Span, Timestamp};

/// A metric's value, as it was reported.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub value: f64,
    pub at: Timestamp,
    /// How far back from `at` the value is averaged. A gauge has none.
    pub window: Option<Span>,
}

impl Reading {
    /// Whether it takes the place of a reading from `known_at`. The newest wins, but a time that
    /// is still to come was given by a clock that has since been set back.
    pub fn replaces(&self, known_at: Timestamp, now: Timestamp) -> bool {
        self.at >= known_at || known_at > now
    }
}

/// The values that a metric can physically have. Any other comes from a broken sensor or collector.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub lowest: f64,
    pub highest: f64,
}

impl Bounds {
    /// In °C. Sensors that have failed give such values as −128, 255 and 65,535.
    pub const TEMPERATURE: Self = Self { lowest: -50.0, highest: 150.0 };
    /// In °C, over one run.
    pub const TEMPERATURE_RISE: Self = Self { lowest: -100.0, highest: 100.0 };
    /// In percent. A rate over an idle CPU can dip just below 0, and a load average passes 100.
    const LOAD: Self = Self { lowest: -0.5, highest: 200.0 };
    /// For an amount whose unit is the reporter's to choose.
    const AMOUNT: Self = Self { lowest: 0.0, highest: f64::INFINITY };
    const ANY: Self = Self { lowest: f64::NEG_INFINITY, highest: f64::INFINITY };

    /// Only the metrics that Billet gives a meaning to have bounds.
    pub fn of(metric: &str) -> Self {
        match metric {
            "temp" | "gpu_temp" => Self::TEMPERATURE,
            "cpu_load" => Self::LOAD,
            "memory_used" | "watts" => Self::AMOUNT,
            _ => Self::ANY,
        }
    }

    pub fn contains(self, value: f64) -> bool {
        (self.lowest..=self.highest).contains(&value)
    }

    /// Says what is wrong with a value that is out of bounds, as in `temp -128, which is
    /// impossible (below -50)`.
    pub fn objection(self, metric: &str, value: f64) -> Option<String> {
        if value < self.lowest {
            Some(format!("{metric} {}, which is impossible (below {})", Short(value), self.lowest))
        } else if value > self.highest {
            Some(format!("{metric} {}, which is impossible (above {})", Short(value), self.highest))
        } else {
            None
        }
    }
}

/// Writes a huge number with an exponent.
struct Short(f64);

impl fmt::Display for Short {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.abs() < 1e16 { write!(f, "{}", self.0) } else { write!(f, "{:e}", self.0) }
    }
}
