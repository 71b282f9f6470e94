//! How full a node would be once the replica is on it. `binpack` and `headroom` both score this.

use std::collections::BTreeMap;

use billet_sdk::{Node, Number, Setup, rounded};

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The weight of each resource in the mean. `cpu` and `memory` weigh 1 unless listed. Any other
    /// resource counts only for the workloads that request it.
    resources: BTreeMap<String, f64>,
}

struct Resource {
    name: String,
    weight: f64,
    capacity: Number,
    used: Number,
    request: Number,
}

impl Resource {
    /// Its weight in the mean, which is 0 where the node has none of it, and the share taken.
    #[inline]
    fn part(&self, node: &Node) -> (f64, f64) {
        let capacity = node[self.capacity];
        let share = ((node[self.used] + node[self.request]) / capacity).clamp(0.0, 1.0);
        if capacity > 0.0 { (self.weight, share) } else { (0.0, 0.0) }
    }
}

pub struct Utilisation {
    always: [Resource; 2],
    /// Counted only when requested, so that busy GPUs neither attract nor repel CPU-only work.
    on_request: Vec<Resource>,
}

impl Utilisation {
    pub fn new(Config { mut resources }: Config, setup: &mut Setup) -> Result<Self, String> {
        if resources.values().any(|weight| !(0.0..=1e6).contains(weight)) {
            return Err("a resource's weight must be from 0 to 1000000".to_owned());
        }
        let mut resource = |(name, weight): (String, f64)| Resource {
            capacity: setup.number(&format!("node.capacity.{name}")),
            used: setup.number(&format!("node.used.{name}")),
            request: setup.number(&format!("workload.request.{name}")),
            name,
            weight,
        };
        let always = ["cpu", "memory"]
            .map(|name| resource((name.to_owned(), resources.remove(name).unwrap_or(1.0))));
        Ok(Self { always, on_request: resources.into_iter().map(resource).collect() })
    }

    #[inline]
    fn requested(&self, node: &Node) -> impl Iterator<Item = &Resource> {
        self.on_request.iter().filter(|resource| node[resource.request] > 0.0)
    }

    /// The weighted mean share taken, in percent; NaN if the node has none of the resources.
    #[inline]
    pub fn percent(&self, node: &Node) -> f64 {
        let add = |(weights, sum): (f64, f64), resource: &Resource| {
            let (weight, share) = resource.part(node);
            (weights + weight, sum + weight * share)
        };
        let (weights, sum) =
            self.requested(node).fold(self.always.iter().fold((0.0, 0.0), add), add);
        (100.0 * sum / weights).clamp(0.0, 100.0)
    }

    /// Each resource's percentage as `shown` turns it, such as `cpu 50%, memory 25% free`.
    pub fn describe(&self, node: &Node, shown: fn(f64) -> f64, state: &str) -> String {
        let parts = self.always.iter().chain(self.requested(node)).filter_map(|resource| {
            let (weight, share) = resource.part(node);
            (weight > 0.0).then(|| format!("{} {}%", resource.name, rounded(shown(100.0 * share))))
        });
        match parts.collect::<Vec<_>>() {
            parts if parts.is_empty() => "no capacity declared".to_owned(),
            parts => format!("{} {state} after placing", parts.join(", ")),
        }
    }
}
