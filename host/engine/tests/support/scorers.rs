//! Stand-ins for the built-in plugins, in plain Rust, so that the engine's tests need no sandbox.
//!
//! Each has the formula of the plugin that it is named for. The tests of `billet-bench` hold the
//! real plugins to the same reference.

use billet_engine::plugin::{Batch, Column, Fault, Plugin, Setup};
use billet_engine::policy::{Policy, PolicySpec, ScorerSpec};
use serde_json::{Value, from_value, json};

const VETO: f64 = f64::NEG_INFINITY;

pub fn policy(spec: &PolicySpec) -> Policy {
    let all: Vec<&ScorerSpec> = spec.scorers.iter().chain(&spec.order).collect();
    Policy::new("test".into(), String::new(), spec, |index| Ok(start(all[index]))).unwrap()
}

/// A policy with the scorers of the `default` preset.
pub fn default_spec() -> PolicySpec {
    from_value(json!({"scorers": [
        {"plugin": "load"},
        {"plugin": "thermal"},
        {"plugin": "policy"},
        {"plugin": "feedback", "config": {"instability": 2, "performance": 50}},
        {"plugin": "headroom"},
        {"plugin": "spread", "weight": 2},
        {"plugin": "latency", "kinds": ["lockstep"]},
    ]}))
    .unwrap()
}

/// A configured plugin, and what it reads.
type Started = (Setup, Box<dyn Plugin>);

fn start(scorer: &ScorerSpec) -> Started {
    let config = json!(scorer.config);
    match scorer.plugin.as_str() {
        "load" => load(),
        "thermal" => thermal(&config),
        "policy" => preferences(),
        "feedback" => feedback(&config),
        "binpack" => utilisation(|percent| percent),
        "headroom" => utilisation(|percent| 100.0 - percent),
        "spread" => spread(),
        "latency" => latency(),
        "short-first" => short_first(),
        other => panic!("{other} has no stand-in"),
    }
}

/// A scorer that is a function of `N` numbers for each node. It explains itself by listing them.
struct Formula<const N: usize>(Box<dyn Fn([f64; N]) -> f64 + Send + Sync>);

impl<const N: usize> Formula<N> {
    fn start(
        inputs: [&str; N],
        [lowest, highest]: [f64; 2],
        score: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
    ) -> Started {
        let inputs = inputs.map(str::to_owned).into();
        (Setup { inputs, lowest, highest, ..Setup::default() }, Box::new(Self(Box::new(score))))
    }

    fn rows(batch: &Batch) -> impl Iterator<Item = [f64; N]> {
        (0..batch.rows as usize).map(|row| {
            std::array::from_fn(|input| match &batch.columns[input] {
                Column::Number(value) => *value,
                Column::Numbers(values) => values[row],
                other => panic!("{other:?} is not a number"),
            })
        })
    }
}

impl<const N: usize> Plugin for Formula<N> {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        Ok(Self::rows(batch).map(&self.0).collect())
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        Ok(Self::rows(batch).map(|inputs| format!("{inputs:?}")).collect())
    }
}

fn percent_of(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

/// Simpler than the real one: a second of waiting makes up for a second of running.
fn short_first() -> Started {
    let inputs = ["waiting.duration", "waiting.waited"];
    Formula::start(inputs, [-1e9, 1e9], |[duration, waited]| waited - duration)
}

fn load() -> Started {
    let inputs = ["node.metric.cpu_load", "node.cpu_since.cpu_load", "node.physical.cpu"];
    Formula::start(inputs, [0.0, 100.0], |[sampled, cores_since, cores]| {
        (100.0 - sampled - percent_of(cores_since, cores)).clamp(0.0, 100.0)
    })
}

fn thermal(config: &Value) -> Started {
    let limit = config["limit"].as_f64();
    let degrees_per_percent = config["degrees_per_percent"].as_f64().unwrap_or(0.0);
    let range = [-150.0, 50.0];
    let score = move |temp: f64| {
        if limit.is_some_and(|limit| temp > limit) { VETO } else { -temp.clamp(-50.0, 150.0) }
    };
    // The engine treats a scorer by what it reads, so this reads no more than the real one.
    let (setup, plugin) = if degrees_per_percent > 0.0 {
        let inputs = [
            "node.metric.temp",
            "workload.request.cpu",
            "node.cpu_since.temp",
            "node.physical.cpu",
        ];
        Formula::start(inputs, range, move |[temp, request, cores_since, cores]| {
            score(temp + degrees_per_percent * percent_of(request + cores_since, cores))
        })
    } else {
        Formula::start(["node.metric.temp"], range, move |[temp]| score(temp))
    };
    (Setup { may_veto: limit.is_some(), ..setup }, plugin)
}

/// The plugin called `policy`.
fn preferences() -> Started {
    let inputs = [
        "node.matches.policy = preferred",
        "node.matches.policy = avoid",
        "pair.soft_taints",
        "pair.affinity",
    ];
    let (setup, plugin) =
        Formula::start(inputs, [-1e6, 1e6], |[preferred, avoid, soft_taints, affinity]| {
            affinity + 20.0 * preferred - 50.0 * avoid - 50.0 * soft_taints
        });
    (Setup { reason_inputs: vec!["pair.affinities".into()], ..setup }, plugin)
}

fn feedback(config: &Value) -> Started {
    let per_instability = config["instability"].as_f64().unwrap_or(0.2);
    let per_performance = config["performance"].as_f64().unwrap_or(20.0);
    let points = move |thermal: f64, instability: f64, above_par: f64| {
        -0.3 * thermal - per_instability * instability + per_performance * above_par
    };
    let inputs = ["pair.profile.thermal", "pair.profile.instability", "pair.profile.performance"];
    let range = [points(100.0, 100.0, 0.0), points(0.0, 0.0, 2.0)];
    Formula::start(inputs, range, move |[thermal, instability, performance]| {
        let sum = points(thermal, instability, (performance - 1.0).clamp(0.0, 2.0));
        if sum.is_nan() { 0.0 } else { sum }
    })
}

/// Scores how full the node would be, in percent.
fn utilisation(score: fn(f64) -> f64) -> Started {
    let inputs = [
        "node.capacity.cpu",
        "node.used.cpu",
        "workload.request.cpu",
        "node.capacity.memory",
        "node.used.memory",
        "workload.request.memory",
    ];
    Formula::start(inputs, [0.0, 100.0], move |row| {
        let mut resources = 0.0;
        let mut shares = 0.0;
        for &[capacity, used, request] in row.as_chunks().0 {
            if capacity > 0.0 {
                resources += 1.0;
                shares += ((used + request) / capacity).min(1.0);
            }
        }
        if resources > 0.0 { score(100.0 * shares / resources) } else { 0.0 }
    })
}

fn spread() -> Started {
    let inputs = ["pair.spread_lag", "pair.replicas", "node.allocations"];
    let (setup, plugin) = Formula::start(inputs, [0.0, 100.0], |[lag, own, all]| {
        let crowd = own + 0.001 * (all - own);
        100.0 / (1.0 + lag + crowd / (crowd + 1.0))
    });
    (Setup { reason_inputs: vec!["pair.spread_groups".into()], ..setup }, plugin)
}

fn latency() -> Started {
    let inputs = ["pair.peers", "pair.peers_unlinked", "pair.rtt_mean_ms"];
    Formula::start(inputs, [-2000.0, 0.0], |[peers, unlinked, mean_ms]| {
        let linked_ms = if peers > unlinked { mean_ms * (peers - unlinked) } else { 0.0 };
        -2.0 * ((linked_ms + unlinked * 100.0) / peers.max(1.0)).clamp(0.0, 1000.0)
    })
}
