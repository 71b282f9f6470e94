//! Keeping scores between decisions changes no answer.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use billet_engine::input::INPUTS;
use billet_engine::plugin::{Batch, Fault, Plugin, Setup};
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::Run;
use billet_engine::{Change, Explain, Placer, ScheduledFleet};
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::history::{Step, at};
use crate::load;
use crate::scorers::{default_spec, policy};
use crate::seeds::seeds;
use crate::shrink::{Log, check_histories};
use crate::specs::{enrich, pick};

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
    let scorers: Vec<_> =
        inputs.iter().map(|input| json!({"plugin": "digest", "name": input})).collect();
    let spec = from_value(json!({"scorers": scorers, "max_metric_age": "100s"})).unwrap();
    let start = |at: usize| {
        let setup = Setup { inputs: vec![inputs[at].clone()], highest: 2e6, ..Setup::default() };
        Ok((setup, Box::new(Digest(rows.clone())) as _))
    };
    Policy::new("digests".into(), String::new(), &spec, start).unwrap()
}

fn every_input() -> Vec<String> {
    let names = INPUTS.iter().filter(|kind| !kind.is_about_waiting()).flat_map(|kind| {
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
            "SELECTOR" => &["team=red"],
            "KEY:SELECTOR" => &["zone:team!=red"],
            "RESOURCE:SELECTOR" => &["cpu:*"],
            "KEY:RESOURCE:SELECTOR" => &["rack:memory:team"],
            "WEIGHTS" => &["default"],
            "INPUT" => &["node.used.cpu"],
            _ => return vec![kind.name.to_owned()],
        };
        keys.iter().map(|key| format!("{stem}.{key}")).collect()
    });
    names.collect()
}

/// Applies a step's event, with more for scorers to read, and samples some of the nodes.
fn disturb(fleet: &mut ScheduledFleet, step: &Step, rng: &mut Rng, log: &mut Log) {
    let now = step.now();
    for change in step.changes(fleet) {
        let change = match change {
            Change::Learn(run) => {
                let class = fleet.workload_spec(&run.class).unwrap().class().to_owned();
                Change::Learn(Run { class, temp_rise: Some(rng.f64() * 9.0), ..run })
            }
            other => enrich(rng, other),
        };
        log.note(step, "event", &change);
        fleet.apply(change, now).unwrap();
    }
    let nodes: Vec<String> = fleet.node_names().map(str::to_owned).collect();
    for node in nodes {
        if rng.u32(..4) == 0 {
            let readings = [("temp", pick(rng, &[40.0, 40.0, 60.0, 75.0])), ("cpu_load", 20.0)];
            log.note(step, "readings", &json!({&node: readings}));
            fleet.record(&node, readings, now).unwrap();
        }
    }
}

#[test]
fn an_engine_that_keeps_scores_agrees_with_one_that_does_not() {
    let rows_if_kept = Arc::default();
    let rows_afresh = Arc::default();
    let heat_limit = json!({"limit": 70, "degrees_per_percent": 0.2});
    let specs: [PolicySpec; 2] = [
        default_spec(),
        from_value(json!({"scorers": [{"plugin": "thermal", "config": heat_limit}]})).unwrap(),
    ];
    check_histories(seeds(6), 120, |history, log| {
        let inputs = every_input();
        let mut pairs = vec![(digests(&inputs, &rows_if_kept), digests(&inputs, &rows_afresh)); 3];
        pairs.extend(specs.iter().map(|spec| (policy(spec), policy(spec))));
        let mut fleet = load(json!({"nodes": history.nodes}));
        let mut snapshots = Vec::new();
        for step in &history.steps {
            let now = step.now();
            let rng = &mut step.rng().fork();
            disturb(&mut fleet, step, rng, log);
            snapshots.push(fleet.clone());

            // First a query about a recent state, which is thrown away; then the pass that counts.
            let (keeping, plain) = pick(rng, &pairs);
            let plain = plain.keeping_no_scores();
            let mut scratch = pick(rng, &snapshots[snapshots.len().saturating_sub(4)..]);
            let query = json!({"name": "q", "count": 3, "requests": {"cpu": 1}});
            let query = enrich(rng, Change::PutWorkload(Arc::new(from_value(query).unwrap())));
            log.note(step, "query", &query);
            scratch.apply(query, now).unwrap();
            for fleet in [&mut scratch, &mut fleet] {
                let expected = Placer::new(&mut fleet.clone(), &plain, now)
                    .explaining(Explain::All)
                    .place_all();
                let answer = Placer::new(fleet, &keeping, now).explaining(Explain::All).place_all();
                require!(answer == expected, "{}\nis not\n{}", json!(answer), json!(expected));
            }
        }
        Ok(())
    });
    let kept = rows_if_kept.load(Ordering::Relaxed);
    let afresh = rows_afresh.load(Ordering::Relaxed);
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
    let mut fleet = load(json!({"nodes": nodes}));
    let rows = Arc::default();
    let policy = digests(&["node.free.cpu".into(), "node.metric.temp".into()], &rows);
    let mut names = 0..;
    let mut rows_scored = |fleet: &mut ScheduledFleet, seconds| {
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

    let node = json!({"name": "n300", "capacity": {"cpu": 64}});
    fleet.apply(Change::PutNode(from_value(node).unwrap()), at(120)).unwrap();
    assert_eq!(rows_scored(&mut fleet, 120), 1 + 2, "each scorer is asked about the new node");
}

#[test]
fn a_scorer_of_neighbours_is_asked_only_about_the_node_or_the_rack_that_gained_one() {
    let node = |n| json!({"name": format!("n{n}"), "labels": {"rack": format!("r{}", n / 3)}});
    for (input, changed) in [("pair.neighbours.app=db", 1), ("pair.neighbours_in.rack:app=db", 3)] {
        let mut fleet = load(json!({"nodes": (0..300).map(node).collect::<Vec<_>>()}));
        let rows = Arc::default();
        let policy = digests(&[input.into()], &rows);
        for (name, expected) in [("first", 300), ("second", changed), ("third", changed)] {
            let job = from_value(json!({"name": name, "labels": {"app": "db"}})).unwrap();
            Placer::new(&mut fleet, &policy, at(0)).declare(vec![Arc::new(job)], false).unwrap();
            assert_eq!(rows.swap(0, Ordering::Relaxed), expected, "{input}");
        }
    }
}

/// The histories above have too few nodes to fill a block, which is what totals are kept by.
#[test]
fn kept_totals_hold_on_a_fleet_of_several_blocks_whose_nodes_come_and_go() {
    let node = |rng: &mut Rng, number: u32| {
        let labels = json!({"zone": pick(rng, &["a", "b", "c"])});
        json!({"name": format!("n{number}"), "capacity": {"cpu": rng.u32(1..9)}, "labels": labels})
    };
    for seed in seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let nodes: Vec<_> = (0..191).map(|number| node(rng, number)).collect();
        let mut fleets = vec![load(json!({"nodes": nodes}))];
        let inputs = ["node.free.cpu", "node.label.zone", "pair.neighbours_in.zone:*"];
        let first = digests(&inputs.map(str::to_owned)[..2 + seed as usize % 2], &Arc::default());
        let second = first.reweighted(&[("node.free.cpu".to_owned(), 0.5)].into()).unwrap();
        for step in 0..150 {
            // Now and then it goes on from an earlier fleet, as a query or a rollback does.
            let mut fleet = pick(rng, &fleets[fleets.len().saturating_sub(3)..]);
            for _ in 0..rng.u32(..4) {
                let number = rng.u32(..380);
                let change = match rng.bool() {
                    true => Change::PutNode(from_value(node(rng, number)).unwrap()),
                    false => Change::RemoveNode(format!("n{number}")),
                };
                // A node that is absent or in use cannot be removed.
                _ = fleet.apply(change, at(0));
            }
            let requests = json!({"cpu": rng.u32(1..4)});
            let job =
                from_value(json!({"name": format!("j{step}"), "requests": requests})).unwrap();
            fleet.apply(Change::PutWorkload(job), at(0)).unwrap();

            let keeping = pick(rng, &[first.clone(), second.clone()]);
            let plain = keeping.clone().keeping_no_scores();
            let expected = Placer::new(&mut fleet.clone(), &plain, at(0)).place_all();
            let answer = Placer::new(&mut fleet, &keeping, at(0)).place_all();
            assert_eq!(answer, expected, "seed {seed}, step {step}");
            fleets.push(fleet);
        }
    }
}
