//! Scrapes that nodes post themselves, where there is no Prometheus.

use std::collections::HashMap;
use std::sync::Mutex;

use billet_engine::{Fleet, Reading, Span, Timestamp};
use billet_formats::prometheus::{CpuSeconds, Scrape};

use super::Owners;
use crate::base::{Problem, clock, lock};
use crate::state::Sample;

/// What the kernel's one-minute load average looks back over.
const LOAD_AVERAGE_WINDOW: Span = Span::from_seconds(60);

/// Each node's CPU counters as last posted, and when they were read.
#[derive(Default)]
pub struct Scrapes(Mutex<HashMap<String, (CpuSeconds, Timestamp)>>);

impl Scrapes {
    /// Adds to `warnings` what had to be estimated or left out.
    pub fn samples(
        &self,
        fleet: &Fleet,
        node: Option<String>,
        scrape: Scrape,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Sample>, Problem> {
        let Scrape { host, at, metrics, cpu, load_average, broken_sensors } = scrape;
        let named = node
            .or(host)
            .ok_or_else(|| Problem::bad_request("the scrape names no host; add ?node=NAME"))?;
        let node = match fleet.node_status(&named) {
            Some(_) => named,
            None => {
                let found = Owners::new(fleet, None).of_host(&named);
                found.ok_or_else(|| Problem::no_such("node", &named))?.to_owned()
            }
        };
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
        let mut load = earlier.and_then(|(earlier, then)| {
            Some(Reading { value: cpu.load_since(earlier)?, at, window: Some(at.since(then)) })
        });
        if load.is_none() {
            warnings.push(
                "cpu_load takes two scrapes; until the next, the load average stands in for it"
                    .into(),
            );
            load =
                load_average.map(|value| Reading { value, at, window: Some(LOAD_AVERAGE_WINDOW) });
        }
        samples.extend(load.map(|reading| Sample::of_node(&node, "cpu_load", reading)));
        Ok(samples)
    }
}
