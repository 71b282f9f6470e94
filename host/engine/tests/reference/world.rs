//! Small random fleets and policies, in plain types that owe nothing to the engine's.

use fastrand::Rng;
use serde_json::{Value, json};

pub const NOW_S: i64 = 1_800_000_000;
pub const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// A node, with one sample of its metrics.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// Thousandths, for each of `RESOURCES`.
    pub declared: [u64; 2],
    pub reserved: [u64; 2],
    pub cpu_overcommit: u64,
    pub gpus: usize,
    pub labels: Vec<(&'static str, &'static str)>,
    pub taint: Option<(&'static str, &'static str)>,
    pub cpu_load: Option<f64>,
    pub temp: Option<f64>,
    pub sample_age_s: i64,
    pub status: &'static str,
    pub eligible: bool,
}

/// An attribute, an operator and a value.
pub type Condition = (&'static str, &'static str, &'static str);

/// A workload, with at most one rule of most kinds.
#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub class: String,
    pub team: &'static str,
    /// `None` for a system workload.
    pub count: Option<usize>,
    pub priority: i32,
    pub requests: [u64; 2],
    pub gpu: u64,
    pub constraints: Vec<Condition>,
    pub affinities: Vec<(Condition, f64)>,
    pub tolerates: Option<&'static str>,
    pub distinct_hosts: bool,
    pub per_zone: Option<usize>,
    pub avoids_team: Option<&'static str>,
    pub spreads: bool,
    pub zone_a_target: Option<f64>,
    pub max_skew: Option<usize>,
}

/// A replica on a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub workload: String,
    pub replica: u32,
    pub node: String,
    pub devices: Vec<u32>,
    pub age_s: i64,
}

/// How a class has run, on one node or on any: thermal, instability and performance.
#[derive(Clone, Debug)]
pub struct Profile {
    pub class: String,
    pub node: Option<String>,
    pub values: [f64; 3],
}

/// One entry of the policy.
#[derive(Clone, Debug)]
pub struct Scorer {
    pub plugin: &'static str,
    pub weight: f64,
    pub unknown: &'static str,
}

/// A fleet, and the policy to place it by.
#[derive(Clone, Debug)]
pub struct World {
    pub nodes: Vec<Node>,
    pub workloads: Vec<Workload>,
    pub allocations: Vec<Allocation>,
    pub profiles: Vec<Profile>,
    pub scorers: Vec<Scorer>,
    pub heat_limit: Option<f64>,
    pub degrees_per_percent: f64,
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// One time in `odds`.
fn rarely<T: Copy>(rng: &mut Rng, odds: u32, options: &[T]) -> Option<T> {
    (rng.u32(..odds) == 0).then(|| pick(rng, options))
}

const CONDITIONS: [Condition; 10] = [
    ("zone", "=", "a"),
    ("zone", "!=", "b"),
    ("zone", "in", "a,c"),
    ("${meta.zone}", "not_in", "c"),
    ("cores", ">", "10"),
    ("cores", "<=", "16"),
    ("cores", "is_set", ""),
    ("policy", "is_not_set", ""),
    ("node.metric.temp", "<", "65"),
    ("node.free.cpu", ">=", "3"),
];

fn node(rng: &mut Rng, name: String) -> Node {
    let labels = [
        ("zone", pick(rng, &["a", "a", "b", "c", ""])),
        ("cores", pick(rng, &["8", "16", "128", ""])),
        ("policy", pick(rng, &["preferred", "avoid", "", "", ""])),
    ];
    Node {
        name,
        declared: [
            pick(rng, &[0, 4000, 8000, 8000, 15_500]),
            pick(rng, &[0, 8 << 30, 16 << 30, 16 << 30]) * 1000,
        ],
        reserved: [0, 0],
        cpu_overcommit: pick(rng, &[1000, 1000, 1500]),
        gpus: pick(rng, &[0, 0, 1, 2, 4]),
        labels: labels.into_iter().filter(|(_, value)| !value.is_empty()).collect(),
        taint: rarely(
            rng,
            4,
            &[("ml", "NoSchedule"), ("old", "NoExecute"), ("old", "PreferNoSchedule")],
        ),
        cpu_load: pick(rng, &[None, Some(10.0), Some(10.0), Some(37.5), Some(99.0)]),
        temp: pick(rng, &[None, Some(40.0), Some(40.0), Some(61.3), Some(80.0)]),
        sample_age_s: pick(rng, &[0, 60, 60, 300, 301]),
        status: rarely(rng, 8, &["down", "draining"]).unwrap_or("ready"),
        eligible: rng.u32(..12) > 0,
    }
}

fn workload(rng: &mut Rng, name: String) -> Workload {
    let system = rng.u32(..6) == 0;
    let spreads = rng.u32(..3) == 0;
    Workload {
        class: if rng.u32(..3) == 0 { "shared".to_owned() } else { name.clone() },
        name,
        team: pick(rng, &["red", "blue"]),
        count: (!system).then(|| rng.usize(..7)),
        priority: pick(rng, &[50, 50, 10, 90]),
        requests: [pick(rng, &[0, 100, 500, 1000, 3000]), pick(rng, &[0, 1 << 30, 3 << 30]) * 1000],
        gpu: rarely(rng, 3, &[250, 400, 700, 1000, 1500, 2000]).unwrap_or(0),
        constraints: (0..pick(rng, &[0, 0, 1, 2])).map(|_| pick(rng, &CONDITIONS)).collect(),
        affinities: (0..pick(rng, &[0, 0, 1, 2]))
            .map(|_| (pick(rng, &CONDITIONS), pick(rng, &[20.0, -7.5])))
            .collect(),
        tolerates: rarely(rng, 2, &["ml", "old"]),
        distinct_hosts: rng.u32(..6) == 0,
        per_zone: rarely(rng, 8, &[1, 2]),
        avoids_team: rarely(rng, 10, &["red", "blue"]),
        spreads,
        zone_a_target: rarely(rng, 2, &[0.0, 50.0, 100.0]).filter(|_| spreads),
        max_skew: rarely(rng, 3, &[1, 2]).filter(|_| spreads),
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        // Some fleets are longer than a word of a bit set, and a few than a block of the SDK.
        let size = match seed % 100 {
            0 => 300,
            1..=3 => 70,
            _ => rng.usize(1..12),
        };
        let mut nodes: Vec<Node> = (0..size).map(|index| node(rng, format!("n{index}"))).collect();
        for node in nodes.iter_mut().filter(|node| node.declared[0] > 0) {
            node.reserved[0] = pick(rng, &[0, 0, 333]);
        }
        let mut workloads: Vec<Workload> =
            (0..rng.usize(1..7)).map(|index| workload(rng, format!("w{index}"))).collect();
        if size > 12 {
            for workload in &mut workloads {
                workload.count = workload.count.or(Some(2));
            }
        }

        let mut allocations = Vec::new();
        let mut profiles = Vec::<Profile>::new();
        for workload in &workloads {
            let existing =
                if workload.gpu == 0 { rng.usize(..=workload.count.unwrap_or(1)) / 2 } else { 0 };
            for replica in (0..existing as u32).map(|index| index * 2) {
                let node = &nodes[rng.usize(..size)];
                let age_s = pick(rng, &[30, 60, 1000]);
                if node.status == "draining" {
                    continue;
                }
                allocations.push(Allocation {
                    workload: workload.name.clone(),
                    replica,
                    node: node.name.clone(),
                    devices: Vec::new(),
                    age_s,
                });
            }
            for node in [None, Some(nodes[rng.usize(..size)].name.clone())] {
                if rng.bool()
                    && !profiles
                        .iter()
                        .any(|profile| profile.class == workload.class && profile.node == node)
                {
                    let values = [
                        rng.u32(..=100).into(),
                        rng.u32(..=100).into(),
                        pick(rng, &[0.5, 1.0, 1.2, 9.0]),
                    ];
                    profiles.push(Profile { class: workload.class.clone(), node, values });
                }
            }
        }

        let mut plugins =
            ["load", "thermal", "policy", "feedback", "binpack", "headroom", "spread"];
        rng.shuffle(&mut plugins);
        let scorers = plugins[..rng.usize(..=7)].iter().map(|plugin| Scorer {
            plugin,
            weight: pick(rng, &[1.0, 1.0, 0.0, 0.3, 2.5]),
            unknown: pick(rng, &["worst", "worst", "exclude", "-12.5"]),
        });
        let scorers = scorers.collect();
        let heat_limit = rarely(rng, 2, &[61.3, 70.0]);
        let degrees_per_percent = pick(rng, &[0.0, 0.25]);
        Self { nodes, workloads, allocations, profiles, scorers, heat_limit, degrees_per_percent }
    }

    /// The reference covers placing. What may be removed is for the test of upkeep to judge.
    pub fn lose(&mut self, removed: &[billet_engine::answer::Removal]) {
        self.allocations.retain(|allocation| {
            !removed.iter().any(|gone| {
                (&gone.workload, gone.replica) == (&allocation.workload, allocation.replica)
            })
        });
    }

    pub fn shuffled(&self, seed: u64) -> Self {
        let mut world = self.clone();
        let mut rng = Rng::with_seed(seed);
        rng.shuffle(&mut world.nodes);
        rng.shuffle(&mut world.workloads);
        rng.shuffle(&mut world.allocations);
        rng.shuffle(&mut world.profiles);
        world
    }

    pub fn fleet_json(&self) -> Value {
        let allocation = |allocation: &Allocation| {
            json!({
                "workload": allocation.workload,
                "replica": allocation.replica,
                "node": allocation.node,
                "placed_at": ago(allocation.age_s),
            })
        };
        let profile = |profile: &Profile| {
            let [thermal, instability, performance] = profile.values;
            json!({
                "workload": profile.class,
                "node": profile.node,
                "thermal": thermal,
                "instability": instability,
                "performance": performance,
            })
        };
        json!({
            "nodes": self.nodes.iter().map(node_json).collect::<Value>(),
            "workloads": self.workloads.iter().map(workload_json).collect::<Value>(),
            "allocations": self.allocations.iter().map(allocation).collect::<Value>(),
            "profiles": self.profiles.iter().map(profile).collect::<Value>(),
        })
    }

    pub fn policy_json(&self) -> Value {
        let scorers = self.scorers.iter().map(|Scorer { plugin, weight, unknown }| {
            let config = if *plugin == "thermal" {
                json!({"limit": self.heat_limit, "degrees_per_percent": self.degrees_per_percent})
            } else {
                json!({})
            };
            json!({"plugin": plugin, "weight": weight, "unknown": unknown, "config": config})
        });
        json!({"scorers": scorers.collect::<Value>()})
    }
}

fn ago(seconds: i64) -> String {
    billet_engine::Timestamp::from_unix_ms((NOW_S - seconds) * 1000).to_string()
}

fn amounts(milli: [u64; 2]) -> Value {
    RESOURCES.iter().zip(milli).map(|(resource, milli)| (*resource, format!("{milli}m"))).collect()
}

fn node_json(node: &Node) -> Value {
    let metrics = [("cpu_load", node.cpu_load), ("temp", node.temp)];
    let metrics = metrics.into_iter().filter_map(|(metric, value)| Some((metric, value?)));
    let taints = node.taint.iter().map(|(key, effect)| json!({"key": key, "effect": effect}));
    json!({
        "name": node.name,
        "capacity": amounts(node.declared),
        "reserved": amounts(node.reserved),
        "overcommit": {"cpu": node.cpu_overcommit as f64 / 1000.0},
        "devices": {"gpu": node.gpus},
        "labels": node.labels.iter().copied().collect::<Value>(),
        "taints": taints.collect::<Value>(),
        "metrics": metrics.collect::<Value>(),
        "metrics_at": ago(node.sample_age_s),
        "status": node.status,
        "eligible": node.eligible,
    })
}

fn workload_json(workload: &Workload) -> Value {
    let condition = |(attribute, operator, value): Condition| {
        json!({
            "attribute": attribute,
            "operator": operator,
            "value": value,
        })
    };
    let mut constraints: Vec<Value> = workload.constraints.iter().copied().map(condition).collect();
    constraints.push(json!({"operator": "distinct_hosts", "value": workload.distinct_hosts}));
    constraints.extend(workload.per_zone.map(
        |limit| json!({"attribute": "zone", "operator": "distinct_property", "value": limit}),
    ));
    let affinities = workload.affinities.iter().map(|&((attribute, operator, value), weight)| {
        json!({"attribute": attribute, "operator": operator, "value": value, "weight": weight})
    });
    let targets = workload.zone_a_target.map_or(json!({}), |target| json!({"a": target}));
    let spread = json!({"attribute": "zone", "targets": targets, "max_skew": workload.max_skew});
    let tolerations =
        workload.tolerates.iter().map(|key| json!({"key": key, "operator": "Exists"}));
    let anti_affinity = workload
        .avoids_team
        .iter()
        .map(|team| json!({"selector": {"team": team}, "attribute": "zone"}));
    let mut requests = amounts(workload.requests);
    requests["gpu"] = json!(format!("{}m", workload.gpu));
    json!({
        "name": workload.name,
        "class": workload.class,
        "labels": {"team": workload.team},
        "kind": if workload.count.is_some() { "service" } else { "system" },
        "count": workload.count,
        "priority": workload.priority,
        "requests": requests,
        "constraints": constraints,
        "affinities": affinities.collect::<Value>(),
        "tolerations": tolerations.collect::<Value>(),
        "spread": if workload.spreads { json!([spread]) } else { json!([]) },
        "anti_affinity": anti_affinity.collect::<Value>(),
    })
}
