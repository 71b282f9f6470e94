//! Asks when the jobs that must wait will start, and measures how good the answers were.

use std::ops::Range;

use super::summary::statistics;
use super::{JobState, Simulation};
use crate::QueueRule;
use crate::measure::Unit;
use crate::report::Run;

/// A forecast plays the whole line through. Of a longer trace, only this many jobs are asked about.
const SAMPLE: usize = 1000;
/// The cost of a forecast can grow with the cube of the line. Past this length, fewer are made.
const SHORT_LINE: usize = 50;

/// What a job was told when it arrived and had to wait, and what came of it.
#[derive(Clone, Copy)]
pub struct Forecast {
    /// `None` if the engine could not tell.
    pub expected_ms: Option<i64>,
    /// Its first start.
    pub started_ms: Option<i64>,
}

impl Simulation<'_> {
    /// Notes a forecast for each of the jobs that have just `arrived`, and wait.
    pub(super) fn forecast(&mut self, arrived: Range<usize>) {
        if self.scheduler.rule != QueueRule::Server || arrived.end <= self.next_forecast {
            return;
        }
        let stride = self.states.len().div_ceil(SAMPLE);
        let mut asked = Vec::new();
        for &position in self.waiting.range(arrived.clone()) {
            if position % stride == 0 {
                asked.push((position, self.states[position].job.workloads[0].name.as_str()));
            }
        }
        if asked.is_empty() {
            return;
        }
        let skipped = self.waiting.len().saturating_pow(3) / SHORT_LINE.pow(3);
        self.next_forecast = arrived.end.saturating_add(skipped.saturating_mul(stride));
        let starts = self.placer().expected_starts(asked.iter().map(|&(_, name)| name));
        for (position, name) in asked {
            let expected_ms = starts.get(name).map(|&start| self.ms_of(start));
            self.states[position].forecast = Some(Forecast { expected_ms, started_ms: None });
        }
    }
}

/// Adds the measures of the forecasts, if any were asked for.
pub fn measure(states: &[JobState], run: &mut Run) {
    let mut asked = 0;
    let mut delays_ms = Vec::new();
    for forecast in states.iter().filter_map(|state| state.forecast) {
        let Some(started_ms) = forecast.started_ms else { continue };
        asked += 1;
        delays_ms.extend(forecast.expected_ms.map(|expected_ms| started_ms - expected_ms));
    }
    if asked == 0 {
        return;
    }
    let given = delays_ms.len() as f64;
    run.measure("forecasts_asked", "forecasts asked for", Unit::Count, f64::from(asked));
    run.measure("forecasts_given", "forecasts given", Unit::Count, given);
    if delays_ms.is_empty() {
        return;
    }
    let kept = delays_ms.iter().filter(|&&delay_ms| delay_ms <= 0).count() as f64;
    run.measure(
        "forecasts_kept_percent",
        "started by forecast",
        Unit::Percent,
        100.0 * kept / given,
    );
    let [mean, median, ..] = statistics(delays_ms.into_iter().map(i64::abs).collect());
    for (which, value) in [mean, median] {
        let key = format!("forecast_error_{which}_s");
        run.measure(&key, &format!("forecast error, {which}"), Unit::Seconds, value);
    }
}
