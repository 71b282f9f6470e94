//! The figures of a report, and how each is written.

use serde::Serialize;

/// What a measure counts, which decides how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Number,
    Seconds,
    Percent,
    KilowattHours,
    Celsius,
}

/// One row of the results table, such as the mean wait.
#[derive(Clone, Debug)]
pub struct Measure {
    /// Its name in JSON.
    pub key: String,
    pub label: String,
    pub(crate) unit: Unit,
}

/// How a measure varies over the seeds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation; 0 for one seed.
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        let min = values.iter().copied().reduce(f64::min)?;
        let max = values.iter().copied().reduce(f64::max)?;
        let mean = (values.iter().sum::<f64>() / values.len() as f64).clamp(min, max);
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        Some(Self {
            mean,
            deviation: (squares / (values.len().max(2) - 1) as f64).sqrt(),
            min,
            max,
        })
    }
}

/// A unit of time that suits `seconds`: its length and its name.
pub(crate) fn time_unit(seconds: f64) -> (f64, &'static str) {
    let units = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min")];
    units.into_iter().find(|&(length, _)| seconds >= 3.0 * length).unwrap_or((1.0, "s"))
}

impl Measure {
    /// One cell for each policy, all in the same unit.
    pub fn cells(&self, spreads: &[Option<Spread>]) -> Vec<String> {
        let largest = spreads.iter().flatten().map(|spread| spread.mean.abs()).fold(0.0, f64::max);
        let (size, name) = match self.unit {
            Unit::Seconds => time_unit(largest),
            Unit::Percent => (1.0, "%"),
            Unit::KilowattHours => (1.0, "kWh"),
            Unit::Celsius => (1.0, "°C"),
            Unit::Count | Unit::Number => (1.0, ""),
        };
        let varies = spreads.iter().flatten().any(|spread| spread.deviation > 0.0);
        let digits = match (self.unit, largest / size) {
            (Unit::Count, _) => usize::from(varies),
            (Unit::Percent, _) => 2,
            (Unit::Celsius, _) | (_, 100.0..) => 1,
            (_, 0.0) => 0,
            (_, 1.0..) => 2,
            _ => 4,
        };
        let cell = |spread: &Spread| {
            let deviation = if varies {
                format!(" ± {:.digits$}", spread.deviation / size)
            } else {
                String::new()
            };
            let text = format!("{:.digits$}{deviation} {name}", spread.mean / size);
            text.trim_end().to_owned()
        };
        spreads.iter().map(|spread| spread.as_ref().map_or("-".to_owned(), cell)).collect()
    }
}
