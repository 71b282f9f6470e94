//! Two teams' GPU jobs. There are always more than fit, so that the demo has a line.

use std::collections::BTreeMap;

use billet_engine::Span;
use billet_engine::spec::AllocationSpec;
use serde_json::{Value, json};
use ureq::http::Method;

use crate::remote::Client;

/// About ten of these fit at once.
const EXPERIMENTS: usize = 17;

/// The experiments that are running or waiting.
#[derive(Default)]
pub struct Experiments {
    /// How long each runs, by its name.
    durations: BTreeMap<String, Span>,
    submitted: u32,
}

impl Experiments {
    /// Deletes those whose time is up, and submits others. The user may have changed anything
    /// meanwhile, so refusals are passed over.
    pub fn advance(&mut self, client: &Client, rng: &mut fastrand::Rng) -> anyhow::Result<()> {
        let selector = [("selector", Some("tier=experiment".to_owned()))];
        let mut reply = client.list_where("/v1/allocations", "allocations", &selector)?;
        let running: Vec<AllocationSpec> = serde_json::from_value(reply["allocations"].take())?;
        for AllocationSpec { workload, placed_at, .. } in running {
            if let Some((placed_at, &duration)) = placed_at.zip(self.durations.get(&workload))
                && billet_server::now().since(placed_at) >= duration
            {
                self.durations.remove(&workload);
                _ = client.call(Method::DELETE, "/v1/workloads").item(&workload).send::<Value>();
            }
        }
        let listed = client.list_where("/v1/workloads", "workloads", &selector)?;
        let declared = listed["workloads"].as_array().map_or(0, Vec::len);
        for _ in declared..EXPERIMENTS {
            self.submitted += 1;
            let queue = if rng.bool() { "vision" } else { "speech" };
            let name = format!("{queue}-run-{}", self.submitted);
            let duration = Span::from_ms(60_000 * rng.i64(2..10));
            let experiment = json!({
                "kind": "batch",
                "class": format!("{queue}-run"),
                "queue": queue,
                "labels": {"tier": "experiment"},
                "requests": {"cpu": 4, "memory": "16Gi", "gpu": 2},
                "tolerations": [{"key": "dedicated", "operator": "Exists"}],
                "duration": duration,
            });
            _ = client.call(Method::PUT, "/v1/workloads").item(&name).json::<Value>(&experiment);
            self.durations.insert(name, duration);
        }
        Ok(())
    }
}
