//! Scrapes that nodes post themselves, where there is no Prometheus.

use std::collections::HashMap;
use std::sync::Mutex;

use billet_engine::{Fleet, Reading, Span, Timestamp};
use billet_formats::prometheus::{CpuSeconds, Scrape};

use super::Owners;
use crate::base::{Problem, clock, lock};
use crate::state::Sample;

/// The window of the kernel's one-minute load average.
const LOAD_AVERAGE_WINDOW: Span = Span::from_seconds(60);

/// Each node's CPU counters as last posted, and when they were read.
#[derive(Default)]
pub struct Scrapes(Mutex<HashMap<String, (CpuSeconds, Timestamp)>>);

impl Scrapes {
    /// Turns a scrape into samples for `node`, or else for the host that the scrape names.
    /// Adds to `warnings` what had to be estimated or left out.
    pub fn samples(
        &self,
        fleet: &Fleet,
        node: Option<String>,
        scrape: Scrape,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Sample>, Problem> {
        let Scrape { host, at, metrics, cpu, load_average, broken_sensors } = scrape;
        let Some(name) = node.or(host) else {
            return Err(Problem::bad_request("the scrape names no host; add ?node=NAME"));
        };
        let node = find_node(fleet, &name)?;
        if metrics.is_empty() && cpu.is_none() {
            return Err(Problem::bad_request(
                "the scrape has none of node_exporter's or DCGM's series for load, heat or memory",
            ));
        }
        let now = clock::now();
        let at = at.unwrap_or(now).min(now);
        let mut samples = Vec::new();
        for (metric, value) in metrics {
            samples.push(Sample::of_node(&node, &metric, Reading { value, at, window: None }));
        }
        warnings.extend(broken_sensors);
        warnings.extend(samples.iter().flat_map(Sample::warnings));
        let Some(cpu) = cpu else { return Ok(samples) };

        let mut counters = lock(&self.0);
        if counters.len() > 2 * fleet.node_count() {
            counters.retain(|node, _| fleet.node_status(node).is_some());
        }
        // A retry must not replace a measured load with an estimate.
        if counters.get(&node).is_some_and(|(earlier, _)| *earlier == cpu) {
            return Ok(samples);
        }
        let earlier = counters.insert(node.clone(), (cpu, at));
        if let Some((earlier_cpu, earlier_at)) = earlier
            && let Some(value) = cpu.load_since(earlier_cpu)
        {
            let measured = Reading { value, at, window: Some(at.since(earlier_at)) };
            samples.push(Sample::of_node(&node, "cpu_load", measured));
            return Ok(samples);
        }
        warnings.push(
            "cpu_load takes two scrapes; until the next, the load average stands in for it".into(),
        );
        if let Some(value) = load_average {
            let estimated = Reading { value, at, window: Some(LOAD_AVERAGE_WINDOW) };
            samples.push(Sample::of_node(&node, "cpu_load", estimated));
        }
        Ok(samples)
    }
}

/// The node of that name, or else the one that has it as a host name.
fn find_node(fleet: &Fleet, name: &str) -> Result<String, Problem> {
    if fleet.node_status(name).is_some() {
        return Ok(name.to_owned());
    }
    match Owners::new(fleet, None).of_host(name) {
        Some(node) => Ok(node.to_owned()),
        None => Err(Problem::no_such("node", name)),
    }
}
