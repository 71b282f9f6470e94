//! How full a node would be once the replica is on it. `binpack` and `headroom` both score this.

use std::collections::BTreeMap;

use billet_sdk::{Batch, Node, Number, Setup, tenths};

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The weight of each resource in the mean. `cpu`, `memory` and Nomad's `cpu_mhz` weigh 1 unless
    /// listed. All but the first two count only for the workloads that request them.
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
        let (capacity, taken) = (node[self.capacity], node[self.used] + node[self.request]);
        // Dividing in either case keeps the loop free of branches.
        let (weight, capacity) = if capacity > 0.0 { (self.weight, capacity) } else { (0.0, 1.0) };
        let share = taken / capacity;
        (weight, if share > 1.0 { 1.0 } else { share })
    }
}

#[inline]
fn add((weights, sum): (f64, f64), (weight, share): (f64, f64)) -> (f64, f64) {
    (weights + weight, sum + weight * share)
}

#[inline]
fn mean((weights, sum): (f64, f64)) -> f64 {
    let percent = 100.0 * sum / weights;
    if percent > 100.0 { 100.0 } else { percent }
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
        resources.entry("cpu_mhz".to_owned()).or_insert(1.0);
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
        mean(self.requested(node).fold(self.usual_parts(node), |sums, it| add(sums, it.part(node))))
    }

    #[inline]
    fn usual_parts(&self, node: &Node) -> (f64, f64) {
        let ((weight, share), memory) = (self.always[0].part(node), self.always[1].part(node));
        add((weight, weight * share), memory)
    }

    /// `score` of every node's percentage. With no further resources, the loop compiles to SIMD.
    #[inline]
    pub fn score_all(&self, batch: &Batch, score: impl Fn(f64) -> f64) -> Vec<f64> {
        if self.on_request.iter().all(|it| batch.same(it.request) == Some(0.0)) {
            return batch.map(|node| score(mean(self.usual_parts(node))));
        }
        batch.map(|node| score(self.percent(node)))
    }

    /// Each resource's percentage as `shown` turns it, such as `cpu 50%, memory 25% free`.
    pub fn describe(&self, node: &Node, shown: fn(f64) -> f64, state: &str) -> String {
        let parts = self.always.iter().chain(self.requested(node)).filter_map(|resource| {
            let (weight, share) = resource.part(node);
            (weight > 0.0).then(|| format!("{} {}%", resource.name, tenths(shown(100.0 * share))))
        });
        match parts.collect::<Vec<_>>() {
            parts if parts.is_empty() => "no capacity declared".to_owned(),
            parts => format!("{} {state} after placing", parts.join(", ")),
        }
    }
}
