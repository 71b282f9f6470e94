//! What a search for weights is after.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use billet_engine::wording::{clipped, unknown};

/// The mean of each measure over the seeds, by its name in JSON.
pub type Measures = BTreeMap<String, f64>;

/// The measure to improve, and the bounds that others must keep.
pub struct Goal {
    pub measure: String,
    pub is_maximized: bool,
    pub bounds: Vec<Bound>,
    /// A smaller gain, in percent of the start, counts as none.
    pub least_gain_percent: f64,
}

/// Such as `wait_p95_s<=600`, or `energy_kwh<=+5%` of what the starting policy gives.
#[derive(Clone, Debug)]
pub struct Bound {
    pub measure: String,
    is_upper: bool,
    limit: Limit,
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    Value(f64),
    PercentFromStart(f64),
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || {
            format!(
                "cannot read {:?}; write MEASURE<=VALUE or MEASURE>=VALUE, with a plain number in \
                 the measure's own unit, or a change from the start such as +5% or -5%",
                clipped(text, 80)
            )
        };
        let (measure, limit) = text.split_once("<=").or(text.split_once(">=")).ok_or_else(wrong)?;
        let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        let limit = match limit.trim().strip_suffix('%') {
            // Without a sign, `95%` could as well be a value of a measure that is in percent.
            Some(change) if change.starts_with(['+', '-']) => {
                number(change).map(Limit::PercentFromStart)
            }
            _ => number(limit.trim()).map(Limit::Value),
        };
        let measure = measure.trim().to_owned();
        Ok(Self { measure, is_upper: text.contains("<="), limit: limit.ok_or_else(wrong)? })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.measure, if self.is_upper { "<=" } else { ">=" })?;
        match self.limit {
            Limit::Value(value) => write!(f, "{value}"),
            Limit::PercentFromStart(percent) => write!(f, "{percent:+}%"),
        }
    }
}

impl Bound {
    /// How far `measures` are past it, relative to its limit; 0 if they keep it.
    pub(super) fn excess(&self, measures: &Measures, start: &Measures) -> f64 {
        let (Some(value), Some(start)) = (measures.get(&self.measure), start.get(&self.measure))
        else {
            return f64::INFINITY;
        };
        let limit = match self.limit {
            Limit::Value(limit) => limit,
            Limit::PercentFromStart(percent) => start + start.abs() * percent / 100.0,
        };
        let excess = if self.is_upper { value - limit } else { limit - value };
        excess.max(0.0) / if limit == 0.0 { 1.0 } else { limit.abs() }
    }
}

impl Goal {
    pub(super) fn measures(&self) -> impl Iterator<Item = &String> {
        [&self.measure].into_iter().chain(self.bounds.iter().map(|bound| &bound.measure))
    }

    /// Bounds a measure by its value at the start, unless the goal names it already.
    pub(super) fn keep_from_rising(&mut self, measure: &str) {
        if self.measures().all(|named| named != measure) {
            let limit = Limit::PercentFromStart(0.0);
            self.bounds.push(Bound { measure: measure.to_owned(), is_upper: true, limit });
        }
    }

    pub(super) fn check(&self, start: &Measures) -> Result<(), String> {
        let Some(missing) = self.measures().find(|&measure| !start.contains_key(measure)) else {
            return Ok(());
        };
        if missing.starts_with("cost") && !start.contains_key("cost_unknown") {
            return Err(format!("{missing} needs a formula; give one with --cost"));
        }
        if missing.starts_with("cost_") && !start.contains_key("cost_mean") {
            return Err("the cost is unknown for every replica; check the names in it".to_owned());
        }
        let known: Vec<&str> = start.keys().map(String::as_str).collect();
        Err(unknown("measure", missing, &known))
    }

    /// Less is better: first how far the bounds are broken, and then the measure.
    pub(super) fn rank(&self, measures: &Measures, start: &Measures) -> (f64, f64) {
        let Some(&value) = measures.get(&self.measure) else { return (f64::INFINITY, 0.0) };
        let excess = self.bounds.iter().map(|bound| bound.excess(measures, start)).sum();
        (excess, if self.is_maximized { -value } else { value })
    }

    /// Whether `measures` keep the bounds, and either gain enough or keep what the start breaks.
    pub(super) fn is_met_by(&self, measures: &Measures, start: &Measures) -> bool {
        let (excess, value) = self.rank(measures, start);
        let (start_excess, start_value) = self.rank(start, start);
        let least_gain = start_value.abs() * self.least_gain_percent / 100.0;
        excess == 0.0 && (start_excess > 0.0 || value < start_value - least_gain)
    }
}
