//! Scrapes that nodes post themselves, where there is no Prometheus.

use std::collections::HashMap;
use std::sync::Mutex;

use billet_engine::Fleet;
use billet_formats::prometheus::{CpuSeconds, Scrape};

use crate::lock;
use crate::problem::Problem;
use crate::prometheus::Owners;
use crate::published::Sample;

/// Each node's CPU counters, as last posted.
#[derive(Default)]
pub struct Scrapes(Mutex<HashMap<String, CpuSeconds>>);

impl Scrapes {
    /// With a remark, if something had to be estimated.
    pub fn sample(
        &self,
        fleet: &Fleet,
        node: Option<String>,
        scrape: Scrape,
    ) -> Result<(Sample, Option<String>), Problem> {
        let Scrape { host, mut metrics, cpu, load_average } = scrape;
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
        let mut counters = lock(&self.0);
        if counters.len() > 2 * fleet.node_count() {
            counters.retain(|node, _| fleet.node_status(node).is_some());
        }
        let earlier = cpu.and_then(|now| counters.insert(node.clone(), now));
        let load = cpu.zip(earlier).and_then(|(now, earlier)| now.load_since(earlier));
        // A retry must not replace a measured load with an estimate.
        let is_repeat = cpu.is_some() && cpu == earlier;
        let load_average = load_average.filter(|_| !is_repeat);
        metrics.extend(load.or(load_average).map(|it| ("cpu_load".to_owned(), it)));
        if metrics.is_empty() && cpu.is_none() {
            return Err(Problem::bad_request(
                "the scrape has none of node_exporter's or DCGM's series for load, heat or memory",
            ));
        }
        let estimated =
            "cpu_load takes two scrapes; until the next, the load average stands in for it";
        let remark = (cpu.is_some() && load.is_none() && !is_repeat).then(|| estimated.to_owned());
        Ok((Sample { node: Some(node), selector: None, metrics, at: None }, remark))
    }
}
