//! Samples the cluster at a fixed interval, and feeds the fleet as a server is fed.
//!
//! Only the last sample before a decision can matter, so the others are never delivered.

use std::collections::VecDeque;

use billet_engine::{ChangeError, Fleet, HeatWatch, ScheduledFleet, Span, Timestamp};

use crate::cluster::SimulatedCluster;

const SENSED: [&str; 3] = ["cpu_load", "temp", "watts"];
/// A server's default.
const WARM_UP: Span = Span::from_seconds(120);

/// The simulated monitoring system.
pub struct Telemetry {
    start: Timestamp,
    every_ms: i64,
    taken_ms: Option<i64>,
    /// By node: the last sample, until it is delivered.
    undelivered: Vec<Option<[f64; 3]>>,
    /// By node: the fleet file's other metrics, which keep their values and stay fresh.
    constant: Vec<Vec<(String, f64)>>,
    watch: HeatWatch,
    /// Nodes whose temperature will show what a job did to them, and when.
    watched: VecDeque<(i64, Vec<usize>)>,
}

impl Telemetry {
    pub fn new(fleet: &Fleet, cluster: &SimulatedCluster, start: Timestamp, every: Span) -> Self {
        let mut constant = vec![Vec::new(); cluster.names.len()];
        for (node, metric, value, _) in fleet.readings() {
            if !SENSED.contains(&metric)
                && let Some(index) = cluster.node(node)
            {
                constant[index].push((metric.to_owned(), value));
            }
        }
        Self {
            start,
            every_ms: every.ms(),
            taken_ms: None,
            undelivered: vec![None; constant.len()],
            constant,
            watch: HeatWatch::new(WARM_UP),
            watched: VecDeque::new(),
        }
    }

    /// The first sample after `ms`.
    pub fn next_ms(&self, ms: i64) -> i64 {
        (ms.div_euclid(self.every_ms) + 1) * self.every_ms
    }

    /// Takes the last sample that is due by `now_ms`. Call it before anything changes at that time.
    pub fn sample(&mut self, cluster: &mut SimulatedCluster, now_ms: i64) {
        let last_ms = self.next_ms(now_ms) - self.every_ms;
        if self.taken_ms.replace(last_ms) != Some(last_ms) {
            for (node, sample) in self.undelivered.iter_mut().enumerate() {
                *sample = cluster.sense(node, last_ms);
            }
        }
    }

    /// Records in the fleet the undelivered samples of these nodes.
    pub fn deliver(
        &mut self,
        fleet: &mut ScheduledFleet,
        cluster: &SimulatedCluster,
        nodes: impl IntoIterator<Item = usize>,
    ) -> Result<(), ChangeError> {
        let at = self.start + Span::from_ms(self.taken_ms.unwrap_or(0));
        for node in nodes {
            if let Some(values) = self.undelivered[node].take() {
                let constant =
                    self.constant[node].iter().map(|(name, value)| (name.as_str(), *value));
                fleet.record(
                    &cluster.names[node],
                    SENSED.into_iter().zip(values).chain(constant),
                    at,
                )?;
            }
        }
        Ok(())
    }

    pub fn watch(
        &mut self,
        fleet: &Fleet,
        cluster: &SimulatedCluster,
        nodes: &[usize],
        now_ms: i64,
    ) {
        let now = self.start + Span::from_ms(now_ms);
        for &node in nodes {
            self.watch.placed(fleet, &cluster.names[node], now);
        }
        self.watched.push_back((self.next_ms(now_ms + WARM_UP.ms() - 1), nodes.to_vec()));
    }

    pub fn next_harvest_ms(&self) -> Option<i64> {
        self.watched.front().map(|&(due_ms, _)| due_ms)
    }

    /// Learns what the jobs that have had time to warm their nodes did to them.
    pub fn harvest(
        &mut self,
        fleet: &mut ScheduledFleet,
        cluster: &SimulatedCluster,
        now_ms: i64,
    ) -> Result<(), ChangeError> {
        if self.next_harvest_ms().is_none_or(|at| at > now_ms) {
            return Ok(());
        }
        while let Some((_, nodes)) = self.watched.pop_front_if(|(due_ms, _)| *due_ms <= now_ms) {
            self.deliver(fleet, cluster, nodes)?;
        }
        let now = self.start + Span::from_ms(now_ms);
        let runs = self.watch.harvest(fleet, now);
        fleet.learn(&runs, now)
    }
}
