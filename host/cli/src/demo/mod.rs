//! `billet serve --demo`. It plays the agents and the collectors, through the same API as real
//! ones.

mod experiments;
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
/// The rack whose cooling fails and recovers.
const HOT_RACK: &str = "b2";
/// The length of one such cycle.
const COOLING_CYCLE_TICKS: f64 = 90.0;
/// The node on which half of all runs fail.
const FLAKY_NODE: &str = "a1-05";

/// What the demo reads of a node in the server's list.
#[derive(Deserialize)]
struct Node {
    name: String,
    status: String,
    capacity: BTreeMap<String, Quantity>,
    used: BTreeMap<String, Quantity>,
    #[serde(default)]
    metrics: BTreeMap<String, f64>,
}

/// The simulated agents and collectors.
struct Demo {
    client: Client,
    rng: fastrand::Rng,
    /// The name and placements of each running job, oldest first.
    jobs: VecDeque<(String, Value)>,
}

/// Returns only if the server stops answering.
pub fn play(url: &str) -> anyhow::Result<()> {
    let mut demo = Demo {
        client: Client::new(url, None, None)?,
        rng: fastrand::Rng::with_seed(1),
        jobs: VecDeque::new(),
    };
    demo.report_metrics(0)?;
    demo.change_policy()?;
    let mut experiments = experiments::Experiments::default();
    for tick in 1.. {
        experiments.advance(&demo.client, &mut demo.rng)?;
        demo.run_jobs(tick)?;
        std::thread::sleep(TICK);
        demo.report_metrics(tick)?;
    }
    Ok(())
}

impl Demo {
    /// A second version and a shadow, so that there is something to promote and to roll back.
    fn change_policy(&self) -> anyhow::Result<()> {
        let mut policy = self.client.get("/v1/policies/default").send::<Value>()?["policy"].take();
        if let Some(scorers) = policy["scorers"].as_array_mut() {
            let config = json!({"score": "0 - node.metric.cpu_load / 10", "veto": "node.metric.cpu_load > 97"});
            scorers.push(json!({"plugin": "formula", "name": "saturation", "config": config}));
        }
        let mut edit = |path: &str, plugin: &str, field: &str, value: Value| {
            let scorers = policy["scorers"].as_array_mut().into_iter().flatten();
            for scorer in scorers {
                if scorer["plugin"] == plugin {
                    scorer[field] = value.clone();
                }
            }
            self.client.call(Method::PUT, path).json::<Value>(&policy)
        };
        edit("/v1/policies/default", "thermal", "config", json!({"limit": 80}))?;
        edit("/v1/policies/default/shadow", "thermal", "weight", json!(4)).map(drop)
    }

    fn sample(&mut self, node: &Node, tick: u32) -> Value {
        let cores = |of: &BTreeMap<String, Quantity>| of.get("cpu").map_or(0.0, |cpu| cpu.units());
        // Some nodes' replicas work harder than others'.
        let seed = node.name.bytes().fold(0, |sum, byte| 31 * sum % 9973 + u64::from(byte));
        let intensity = 0.3 + 1.7 * fastrand::Rng::with_seed(seed).f64();
        let share = cores(&node.used) / cores(&node.capacity).max(1.0);
        let load = (100.0 * share * intensity * (0.85 + 0.3 * self.rng.f64()) + 2.0).min(100.0);
        let slot =
            node.name.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0.0);
        let fault =
            18.0 * (1.0 + (std::f64::consts::TAU * f64::from(tick) / COOLING_CYCLE_TICKS).cos());
        let room = 33.0
            + 6.0 * slot / fleet::NODES_PER_RACK as f64
            + if node.name.starts_with(HOT_RACK) { fault } else { 0.0 };
        let steady = room + 0.42 * load;
        let temp = match node.metrics.get("temp") {
            Some(temp) if tick > 0 => temp + 0.3 * (steady - temp),
            _ => steady,
        };
        let tenths = |value: f64| (10.0 * value).round() / 10.0;
        json!({"node": node.name, "metrics": {"cpu_load": tenths(load), "temp": tenths(temp)}})
    }

    fn report_metrics(&mut self, tick: u32) -> anyhow::Result<()> {
        let nodes: Vec<Node> =
            serde_json::from_value(self.client.list("/v1/nodes", "nodes")?["nodes"].take())?;
        let mut samples = Vec::new();
        for node in &nodes {
            if node.status != "down" && node.name != fleet::UNREPORTED_NODE {
                samples.push(self.sample(node, tick));
            }
        }
        self.client.post("/v1/metrics").json::<Value>(&json!({"samples": samples})).map(drop)
    }

    /// Starts a job and ends one. The user may have changed anything meanwhile, so refusals are
    /// passed over.
    fn run_jobs(&mut self, tick: u32) -> anyhow::Result<()> {
        let class = ["build", "report", "encode"][self.rng.usize(..3)];
        let name = format!("{class}-{tick}");
        let cores = 2 << self.rng.u32(..3);
        let job = json!({
            "class": class,
            "queue": "ci",
            "labels": {"tier": "job"},
            "count": self.rng.u32(1..5),
            "requests": {"cpu": cores, "memory": format!("{}Gi", 2 * cores)},
        });
        if let Ok(mut answer) =
            self.client.call(Method::PUT, "/v1/workloads").item(&name).json::<Value>(&job)
        {
            self.jobs.push_back((name, answer["placements"].take()));
        }
        if self.jobs.len() > JOBS
            && let Some((name, placements)) = self.jobs.pop_front()
        {
            let outcomes = placements.as_array().into_iter().flatten().map(|placement| {
                let success = placement["node"] != FLAKY_NODE || self.rng.bool();
                json!({"workload": name, "replica": placement["replica"], "success": success})
            });
            _ = self
                .client
                .post("/v1/outcomes")
                .json::<Value>(&json!({"outcomes": outcomes.collect::<Value>()}));
            _ = self.client.call(Method::DELETE, "/v1/workloads").item(&name).send::<Value>();
        }
        let moving: Value = self.client.get("/v1/migrations").send()?;
        for migration in moving["migrations"].as_array().into_iter().flatten() {
            let done = json!({
                "workload": migration["workload"],
                "replica": migration["replica"],
                "success": true,
            });
            _ = self.client.post("/v1/migrations").json::<Value>(&done);
        }
        Ok(())
    }
}
