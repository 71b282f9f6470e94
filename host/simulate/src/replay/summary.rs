//! The figures of a run that has ended.

use super::{JobState, Simulation, forecasts};
use crate::measure::Unit;
use crate::report::JobRecord;

/// A shorter job counts as this long, so that the briefest do not swamp the mean slowdown.
const SLOWDOWN_BOUND_MS: i64 = 10_000;

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}

/// The mean, then percentiles by nearest rank.
pub fn statistics(mut times_ms: Vec<i64>) -> [(&'static str, f64); 5] {
    times_ms.sort_unstable();
    let count = times_ms.len();
    let rank = |percent: usize| {
        times_ms
            .get((count * percent).div_ceil(100).saturating_sub(1))
            .map_or(0.0, |&ms| seconds(ms))
    };
    let mean = times_ms.iter().fold(0.0, |sum, &ms| sum + ms as f64) / count.max(1) as f64 / 1000.0;
    [("mean", mean), ("p50", rank(50)), ("p95", rank(95)), ("p99", rank(99)), ("max", rank(100))]
}

fn bounded_slowdown(state: &JobState) -> f64 {
    let run_ms = state.job.runtime.ms();
    ((state.waited_ms + run_ms) as f64 / run_ms.max(SLOWDOWN_BOUND_MS) as f64).max(1.0)
}

impl Simulation<'_> {
    pub(super) fn sum_up(mut self) {
        self.add_point();
        let reports = self.fleet.queue_reports(self.now());
        let queues: Vec<String> = reports.into_iter().map(|report| report.queue.name).collect();
        let Self { run, fleet, cluster, timeline, shares, states, settings, bill, .. } = self;
        let ended = || states.iter().filter_map(|state| Some((state, state.end_ms?)));
        let totals = &timeline.totals;
        let heat = &cluster.heat;
        let per = |total: f64, whole: f64| if whole > 0.0 { total / whole } else { 0.0 };

        run.measure("jobs_finished", "jobs finished", Unit::Count, ended().count() as f64);
        run.measure("jobs_unplaced", "jobs unplaced", Unit::Count, run.unplaced_count as f64);
        let interruptions: u32 = states.iter().map(|state| state.interruptions).sum();
        run.measure("interruptions", "interruptions", Unit::Count, interruptions.into());
        run.measure("makespan_s", "makespan", Unit::Seconds, totals.seconds);
        let waits = ended().map(|(state, _)| state.waited_ms).collect();
        let flows = ended().map(|(state, end_ms)| end_ms - state.arrival_ms).collect();
        for (name, times_ms) in [("wait", waits), ("flow", flows)] {
            for (which, value) in statistics(times_ms) {
                run.measure(
                    &format!("{name}_{which}_s"),
                    &format!("{name}, {which}"),
                    Unit::Seconds,
                    value,
                );
            }
        }
        let slowdowns = ended().fold(0.0, |sum, (state, _)| sum + bounded_slowdown(state));
        let slowdown = per(slowdowns, ended().count() as f64);
        run.measure("bounded_slowdown_mean", "bounded slowdown, mean", Unit::Number, slowdown);
        run.measure("queue_mean", "queue, mean", Unit::Number, per(totals.queue, totals.seconds));
        run.measure("queue_max", "queue, max", Unit::Count, timeline.longest_queue as f64);
        for (resource, &used) in cluster.resources.iter().zip(&totals.used) {
            let name = &resource.name;
            let percent = 100.0 * per(used, totals.seconds);
            run.measure(
                &format!("utilisation_percent.{name}"),
                &format!("{name} in use"),
                Unit::Percent,
                percent,
            );
        }
        run.measure("nodes_awake", "nodes awake", Unit::Number, per(totals.awake, totals.seconds));
        run.measure("energy_kwh", "energy", Unit::KilowattHours, totals.joules / 3.6e6);
        run.measure("peak_temp_c", "peak temperature", Unit::Celsius, heat.peak);
        if heat.core_seconds > 0.0 {
            let mean = heat.degree_core_seconds / heat.core_seconds;
            run.measure("busy_temp_c", "busy cores' temperature", Unit::Celsius, mean);
        }
        let label = format!("node time over {} °C", settings.temp_limit);
        run.measure("over_limit_s", &label, Unit::Seconds, heat.seconds_over);
        run.measure("balance", "balance score", Unit::Number, timeline.mean_balance());
        if settings.cost.is_some() {
            bill.measure(run);
        }
        forecasts::measure(&states, run);
        shares.measure(&fleet, &queues, &states, run);

        let record = |(state, end_ms): (&JobState, i64)| JobRecord {
            name: state.job.name.clone(),
            arrival_s: seconds(state.arrival_ms),
            wait_s: seconds(state.waited_ms),
            start_s: seconds(state.since_ms),
            end_s: seconds(end_ms),
            nodes: state.nodes.iter().map(|&node| cluster.names[node].clone()).collect(),
            queue: state.job.workloads[0].queue.clone(),
            expected_start_s: state.forecast.and_then(|forecast| forecast.expected_ms).map(seconds),
        };
        if settings.each_job {
            run.jobs = ended().map(record).collect();
        }
        run.timeline = timeline.points;
    }
}
