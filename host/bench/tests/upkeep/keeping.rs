//! Keeping scores between decisions changes no answer.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use billet_engine::input::INPUTS;
use billet_engine::plugin::{Batch, Fault, Plugin, Setup};
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::{Change, Explain, Fleet, Placer};
use fastrand::Rng;
use serde_json::{Value, from_value, json};

use crate::history::{event, pick};
use crate::{at, default_spec, policy};

/// Scores a hash of the row, so that any score kept too long shows. It counts its rows.
struct Digest(Arc<AtomicUsize>);

impl Plugin for Digest {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.0.fetch_add(batch.rows as usize, Ordering::Relaxed);
        let digest = |row| {
            let mut hasher = DefaultHasher::new();
            format!("{:?}", batch.select(&[row]).columns).hash(&mut hasher);
            (hasher.finish() % 1_000_003) as f64
        };
        Ok((0..batch.rows as usize).map(digest).collect())
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        Ok(vec![String::new(); batch.rows as usize])
    }
}

/// A scorer for each input.
fn digests(inputs: &[String], rows: &Arc<AtomicUsize>) -> Policy {
    let scorers: Vec<_> = inputs.iter().map(|it| json!({"plugin": "digest", "name": it})).collect();
    let spec = from_value(json!({"scorers": scorers, "max_metric_age": "100s"})).unwrap();
    let start = |at: usize| {
        let setup = Setup { inputs: vec![inputs[at].clone()], highest: 2e6, ..Setup::default() };
        Ok((setup, Box::new(Digest(rows.clone())) as _))
    };
    Policy::new("digests".into(), String::new(), &spec, start).unwrap()
}

fn every_input() -> Vec<String> {
    let names = INPUTS.iter().flat_map(|kind| {
        let (stem, key) = kind.name.rsplit_once('.').unwrap();
        let keys: &[&str] = match key {
            "KEY"
                if stem.ends_with("set") || stem.ends_with("wants") || stem.ends_with("cached") =>
            {
                &["images"]
            }
            "KEY" if stem.starts_with("workload") => &["team"],
            "KEY" => &["zone"],
            "RESOURCE" if stem.contains("device") => &["gpu"],
            "RESOURCE" => &["memory"],
            "METRIC" => &["temp"],
            "CONDITION" => &["zone = a", "node.free.cpu > 2", "node.metric.temp > 50"],
            "WEIGHTS" => &["default"],
            "INPUT" => &["node.used.cpu"],
            _ => return vec![kind.name.to_owned()],
        };
        keys.iter().map(|key| format!("{stem}.{key}")).collect()
    });
    names.collect()
}

/// Adds what only scorers read.
fn enrich(rng: &mut Rng, change: Change) -> Change {
    fn with(rng: &mut Rng, mut spec: Value, extras: Value) -> Value {
        for (field, options) in extras.as_object().unwrap() {
            if rng.bool() {
                spec[field] = pick(rng, options.as_array().unwrap()).unwrap();
            }
        }
        spec
    }
    let sets = json!([{"images": ["web"]}, {"images": ["web", "db"]}]);
    match change {
        Change::PutNode(spec) => {
            let extras = json!({
                "sets": sets,
                "power": [{"idle": 50, "full": 200}, {"idle": 80, "full": 300}],
                "taints": [[{"key": "soft", "effect": "PreferNoSchedule"}], []],
            });
            Change::PutNode(Box::new(from_value(with(rng, json!(spec), extras)).unwrap()))
        }
        Change::PutWorkload(spec) => {
            let extras = json!({
                "class": ["x", "y"],
                "wants": sets,
                "spread": [[{"attribute": "zone"}], [{"attribute": "zone", "targets": {"a": 50}}], [{"attribute": "node.name"}]],
                "affinities": [[{"attribute": "zone", "value": "b"}], [{"attribute": "node.used.cpu", "operator": ">", "value": "1"}]],
            });
            Change::PutWorkload(Arc::new(from_value(with(rng, json!(spec), extras)).unwrap()))
        }
        other => other,
    }
}

#[test]
fn an_engine_that_keeps_scores_agrees_with_one_that_does_not() {
    let (kept, afresh) = (Arc::default(), Arc::default());
    let seeds = std::env::var("BILLET_SEEDS").map_or(6, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let heat_limit = json!({"scorers": [{"plugin": "thermal", "config": {"limit": 70, "degrees_per_percent": 0.2}}]});
        let specs: [PolicySpec; 2] = [default_spec(), from_value(heat_limit).unwrap()];
        let mut pairs = vec![(digests(&every_input(), &kept), digests(&every_input(), &afresh)); 3];
        pairs.extend(specs.iter().map(|spec| (policy(spec), policy(spec))));
        let (rng, mut fleet, mut snapshots) =
            (&mut Rng::with_seed(seed), Fleet::default(), Vec::new());
        for step in 0..120 {
            let now = at(step * 25);
            for change in event(rng, &fleet, step, now) {
                let change = match change {
                    Change::Learn(run) => {
                        let class = fleet.workload_spec(&run.class).unwrap().class().to_owned();
                        Change::Learn(billet_engine::spec::Run {
                            class,
                            temp_rise: Some(rng.f64() * 9.0),
                            ..run
                        })
                    }
                    other => enrich(rng, other),
                };
                fleet.apply(change, now).unwrap();
            }
            for node in fleet.clone().node_names() {
                let readings =
                    [("temp", pick(rng, &[40.0, 40.0, 60.0, 75.0]).unwrap()), ("cpu_load", 20.0)];
                if rng.u32(..4) == 0 {
                    fleet.record(node, readings, now).unwrap();
                }
            }
            snapshots.push(fleet.clone());

            // A query about a state of a moment ago, which is thrown away; then the pass that counts.
            let (keeping, plain) = pick(rng, &pairs).unwrap();
            let plain = plain.keeping_no_scores();
            let mut scratch = pick(rng, &snapshots[snapshots.len().saturating_sub(4)..]).unwrap();
            let query = Change::PutWorkload(Arc::new(
                from_value(json!({"name": "q", "count": 3, "requests": {"cpu": 1}})).unwrap(),
            ));
            scratch.apply(enrich(rng, query), now).unwrap();
            for fleet in [&mut scratch, &mut fleet] {
                let expected = Placer::new(&mut fleet.clone(), &plain, now)
                    .explaining(Explain::All)
                    .place_all();
                let answer = Placer::new(fleet, &keeping, now).explaining(Explain::All).place_all();
                assert!(
                    answer == expected,
                    "seed {seed}, step {step}:\n{}\n{}",
                    json!(answer),
                    json!(expected)
                );
            }
        }
    }
    let (kept, afresh) = (kept.load(Ordering::Relaxed), afresh.load(Ordering::Relaxed));
    assert!(
        afresh > 50_000 && kept < afresh * 2 / 3,
        "{kept} rows were scored in place of {afresh}"
    );
}

#[test]
fn a_scorer_is_asked_only_about_the_rows_that_changed() {
    let nodes: Vec<_> = (0..300)
        .map(|n| json!({"name": format!("n{n}"), "capacity": {"cpu": 64}, "metrics": {"temp": 40}}))
        .collect();
    let (mut fleet, rows) = (crate::load(json!({"nodes": nodes})), Arc::default());
    let policy = digests(&["node.free.cpu".into(), "node.metric.temp".into()], &rows);
    let mut names = 0..;
    let mut rows_scored = |fleet: &mut Fleet, seconds| {
        let job =
            from_value(json!({"name": format!("job-{:?}", names.next()), "requests": {"cpu": 1}}));
        Placer::new(fleet, &policy, at(seconds))
            .declare(vec![Arc::new(job.unwrap())], false)
            .unwrap();
        rows.swap(0, Ordering::Relaxed)
    };
    assert_eq!(rows_scored(&mut fleet, 0), 600);
    assert_eq!(rows_scored(&mut fleet, 1), 1, "the last winner has less room");
    assert_eq!(rows_scored(&mut fleet.clone(), 2), 1);
    assert_eq!(rows_scored(&mut fleet, 3), 0, "the copy's placement never happened");

    fleet.record("n1", [("temp", 41.0)], at(50)).unwrap();
    fleet.record("n2", [("temp", 40.0), ("watts", 300.0)], at(50)).unwrap();
    let placed_since_sampled = usize::from(fleet.allocations_on("n2").next().is_some());
    assert_eq!(rows_scored(&mut fleet, 50), 2 + placed_since_sampled);
    assert_eq!(rows_scored(&mut fleet, 120), 1 + 298, "the other readings have gone stale");
}
