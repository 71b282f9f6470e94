//! Totals over time, and the points of the plots.

use serde::Serialize;

use crate::cluster::SimulatedCluster;

/// A run has between this many points and twice as many, unless it is very short.
const POINTS: usize = 200;

/// Means over the interval that ends at `at_s`; the temperature is that interval's highest.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub at_s: f64,
    pub watts: f64,
    pub peak_temp_c: f64,
    pub queue: f64,
    pub nodes_awake: f64,
    pub balance: f64,
}

/// Each quantity, integrated over time in seconds.
#[derive(Clone, Default)]
pub struct Totals {
    pub seconds: f64,
    pub joules: f64,
    pub queue: f64,
    pub awake: f64,
    /// Shares, for each of the cluster's resources.
    pub used: Vec<f64>,
}

/// The running totals of a replay, and the points sampled from them.
pub struct Timeline {
    pub totals: Totals,
    pub longest_queue: usize,
    pub points: Vec<Point>,
    at_last_point: Totals,
    start_ms: i64,
    now_ms: i64,
    step_ms: i64,
}

impl Timeline {
    /// The run will last at least until `until_ms`.
    pub fn new(cluster: &SimulatedCluster, start_ms: i64, until_ms: i64) -> Self {
        Self {
            totals: Totals { used: vec![0.0; cluster.resources.len()], ..Totals::default() },
            longest_queue: 0,
            points: Vec::new(),
            at_last_point: Totals::default(),
            start_ms,
            now_ms: start_ms,
            step_ms: ((until_ms - start_ms) / POINTS as i64 / 1000).max(1) * 1000,
        }
    }

    /// Adds the time up to `now_ms` to the totals. Nothing may have changed since the last call.
    pub fn elapse(&mut self, now_ms: i64, cluster: &SimulatedCluster, queue: usize) {
        let seconds = (now_ms - self.now_ms) as f64 / 1000.0;
        self.now_ms = now_ms;
        let totals = &mut self.totals;
        totals.seconds = (now_ms - self.start_ms) as f64 / 1000.0;
        totals.joules += cluster.watts * seconds;
        totals.queue += queue as f64 * seconds;
        totals.awake += cluster.awake as f64 * seconds;
        for (total, resource) in totals.used.iter_mut().zip(&cluster.resources) {
            *total += resource.used as f64 / resource.capacity as f64 * seconds;
        }
        if seconds > 0.0 {
            self.longest_queue = self.longest_queue.max(queue);
        }
    }

    pub fn next_point_ms(&self) -> i64 {
        self.start_ms + (self.points.len() as i64 + 1) * self.step_ms
    }

    pub fn add_point(&mut self, cluster: &mut SimulatedCluster, balance: f64) {
        let peak_temp_c = cluster.take_recent_peak(self.now_ms);
        let now = &self.totals;
        let then = &self.at_last_point;
        let mean = |of: fn(&Totals) -> f64| (of(now) - of(then)) / (now.seconds - then.seconds);
        if now.seconds > then.seconds {
            self.points.push(Point {
                at_s: now.seconds,
                watts: mean(|totals| totals.joules),
                peak_temp_c,
                queue: mean(|totals| totals.queue),
                nodes_awake: mean(|totals| totals.awake),
                balance,
            });
        }
        self.at_last_point = self.totals.clone();
        if self.points.len() == 2 * POINTS {
            let (pairs, _) = self.points.as_chunks();
            self.points = pairs.iter().map(merged).collect();
            self.step_ms *= 2;
        }
    }

    pub fn mean_balance(&self) -> f64 {
        self.points.iter().map(|point| point.balance).sum::<f64>() / self.points.len().max(1) as f64
    }
}

fn merged([a, b]: &[Point; 2]) -> Point {
    Point {
        at_s: b.at_s,
        watts: a.watts.midpoint(b.watts),
        peak_temp_c: a.peak_temp_c.max(b.peak_temp_c),
        queue: a.queue.midpoint(b.queue),
        nodes_awake: a.nodes_awake.midpoint(b.nodes_awake),
        balance: a.balance.midpoint(b.balance),
    }
}
