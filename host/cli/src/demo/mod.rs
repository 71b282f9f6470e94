//! `billet serve --demo`. It plays the agents and the collectors, through the same API as real ones.

mod fleet;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use billet_engine::Quantity;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

pub use fleet::spec as fleet;

use crate::remote::Client;

const TICK: Duration = Duration::from_secs(2);
const JOBS: usize = 25;
/// Its cooling fails and recovers over so many ticks.
const HOT_RACK: (&str, f64) = ("b2", 90.0);
/// Half of its runs fail.
const FLAKY_NODE: &str = "a1-05";

#[derive(Deserialize)]
struct Node {
    name: String,
    status: String,
    capacity: BTreeMap<String, Quantity>,
    used: BTreeMap<String, Quantity>,
    #[serde(default)]
    metrics: BTreeMap<String, f64>,
}

struct Demo {
    client: Client,
    rng: fastrand::Rng,
    /// The oldest first.
    jobs: VecDeque<(String, Value)>,
}

/// Returns only if the server stops answering.
pub fn play(url: &str) -> anyhow::Result<()> {
    let mut demo = Demo {
        client: Client::new(url, None, None)?,
        rng: fastrand::Rng::with_seed(1),
        jobs: VecDeque::new(),
    };
    demo.sense(0)?;
    demo.change_policy()?;
    for tick in 1.. {
        demo.work(tick)?;
        std::thread::sleep(TICK);
        demo.sense(tick)?;
    }
    Ok(())
}

impl Demo {
    /// A second version and a shadow, so that there is something to promote and to roll back.
    fn change_policy(&self) -> anyhow::Result<()> {
        let mut policy = self.client.get("/v1/policies/default").send::<Value>()?["policy"].take();
        let mut edit = |path: &str, plugin: &str, field: &str, value: Value| {
            let scorers = policy["scorers"].as_array_mut().into_iter().flatten();
            scorers.filter(|it| it["plugin"] == plugin).for_each(|it| it[field] = value.clone());
            self.client.call(Method::PUT, path).json::<Value>(&policy)
        };
        edit("/v1/policies/default", "thermal", "config", json!({"limit": 80}))?;
        edit("/v1/policies/default/shadow", "thermal", "weight", json!(4)).map(drop)
    }

    fn sample(&mut self, node: &Node, tick: u32) -> Value {
        let cores = |of: &BTreeMap<String, Quantity>| of.get("cpu").map_or(0.0, |it| it.units());
        // Some nodes' replicas work harder than others'.
        let zeal = 0.3
            + 1.7
                * fastrand::Rng::with_seed(
                    node.name.bytes().fold(0, |sum, it| 31 * sum % 9973 + u64::from(it)),
                )
                .f64();
        let share = cores(&node.used) / cores(&node.capacity).max(1.0);
        let load = (100.0 * share * zeal * (0.85 + 0.3 * self.rng.f64()) + 2.0).min(100.0);
        let slot = node.name.rsplit('-').next().and_then(|it| it.parse().ok()).unwrap_or(0.0);
        let fault = 18.0 * (1.0 + (std::f64::consts::TAU * f64::from(tick) / HOT_RACK.1).cos());
        let room = 33.0
            + 6.0 * slot / fleet::NODES_PER_RACK as f64
            + if node.name.starts_with(HOT_RACK.0) { fault } else { 0.0 };
        let steady = room + 0.42 * load;
        let temp = node
            .metrics
            .get("temp")
            .filter(|_| tick > 0)
            .map_or(steady, |temp| temp + 0.3 * (steady - temp));
        let tenths = |value: f64| (10.0 * value).round() / 10.0;
        json!({"node": node.name, "metrics": {"cpu_load": tenths(load), "temp": tenths(temp)}})
    }

    fn sense(&mut self, tick: u32) -> anyhow::Result<()> {
        let nodes: Vec<Node> =
            serde_json::from_value(self.client.list("/v1/nodes", "nodes")?["nodes"].take())?;
        let samples: Vec<_> =
            nodes.iter().filter(|it| it.status != "down").map(|it| self.sample(it, tick)).collect();
        self.client.post("/v1/metrics").json::<Value>(&json!({"samples": samples})).map(drop)
    }

    /// Starts a job and ends one. The user may have changed anything meanwhile, so refusals are passed over.
    fn work(&mut self, tick: u32) -> anyhow::Result<()> {
        let class = ["build", "report", "encode"][self.rng.usize(..3)];
        let (name, cores) = (format!("{class}-{tick}"), 2 << self.rng.u32(..3));
        let job = json!({"class": class, "count": self.rng.u32(1..5), "requests": {"cpu": cores, "memory": format!("{}Gi", 2 * cores)}});
        if let Ok(mut answer) =
            self.client.call(Method::PUT, "/v1/workloads").item(&name).json::<Value>(&job)
        {
            self.jobs.push_back((name, answer["placements"].take()));
        }
        if self.jobs.len() > JOBS
            && let Some((name, placements)) = self.jobs.pop_front()
        {
            let outcomes = placements.as_array().into_iter().flatten().map(|it| {
                json!({"workload": name, "replica": it["replica"], "success": it["node"] != FLAKY_NODE || self.rng.bool()})
            });
            _ = self
                .client
                .post("/v1/outcomes")
                .json::<Value>(&json!({"outcomes": outcomes.collect::<Value>()}));
            _ = self.client.call(Method::DELETE, "/v1/workloads").item(&name).send::<Value>();
        }
        let moving: Value = self.client.get("/v1/migrations").send()?;
        for it in moving["migrations"].as_array().into_iter().flatten() {
            let done =
                json!({"workload": it["workload"], "replica": it["replica"], "success": true});
            _ = self.client.post("/v1/migrations").json::<Value>(&done);
        }
        Ok(())
    }
}
