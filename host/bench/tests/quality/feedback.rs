//! What the default policy learns from outcomes.

use std::sync::Arc;

use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::Run;
use billet_engine::{Change, Explain, HeatWatch, Placer, Profile, ScheduledFleet, Timestamp};
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::{at, default_spec, load, policy};

/// A fleet that a stream of jobs keeps half full. Each job runs for ten minutes.
struct Farm {
    fleet: ScheduledFleet,
    policy: Policy,
    cores: u8,
    minute: i64,
    rng: Rng,
}

const NODES: usize = 50;
/// The class of the job of each minute.
type Class = fn(i64) -> String;

impl Farm {
    fn new(cores: u8, feedback: bool) -> Self {
        let mut spec = default_spec();
        spec.scorers.retain(|it| feedback || it.plugin != "feedback");
        let nodes: Vec<_> = (0..NODES)
            .map(|n| json!({"name": n.to_string(), "capacity": {"cpu": cores, "memory": cores}}))
            .collect();
        Self {
            fleet: load(json!({"nodes": nodes})),
            policy: policy(&spec),
            cores,
            minute: 0,
            rng: Rng::with_seed(7),
        }
    }

    /// `outcome` is given a node's number, and says how a run there goes. Returns those nodes and runs.
    fn run(
        &mut self,
        minutes: i64,
        class: Class,
        outcome: impl Fn(usize, &mut Rng) -> Run,
    ) -> Vec<(usize, Run)> {
        let mut runs = Vec::new();
        for minute in self.minute..self.minute + minutes {
            let (now, ended) = (at(minute * 60), format!("job{}", minute - 10));
            for it in self.fleet.allocations(&ended).collect::<Vec<_>>() {
                let (node, class) = (
                    it.node.parse().unwrap(),
                    self.fleet.workload_spec(&ended).unwrap().class().to_owned(),
                );
                let run = Run { class, node: it.node, ..outcome(node, &mut self.rng) };
                self.fleet.apply(Change::Learn(run.clone()), now).unwrap();
                runs.push((node, run));
            }
            _ = self.fleet.apply(Change::RemoveWorkload(ended), now);
            for node in (0..NODES).map(|it| it.to_string()) {
                let load =
                    100.0 * self.fleet.allocations_on(&node).count() as f64 / f64::from(self.cores);
                self.fleet.record(&node, [("cpu_load", load)], now).unwrap();
                self.fleet.record(&node, [("temp", 40.0 + load * 0.3)], now).unwrap();
            }
            let job = json!({"name": format!("job{minute}"), "class": class(minute), "count": u32::from(self.cores) * 5 / 2, "requests": {"cpu": 1, "memory": 1}});
            let placer =
                Placer::new(&mut self.fleet, &self.policy, now).explaining(Explain::Best(0));
            assert!(
                placer.declare(vec![Arc::new(from_value(job).unwrap())], false).unwrap().is_whole()
            );
        }
        self.minute += minutes;
        runs
    }
}

fn is_odd_one(node: usize) -> bool {
    node % 10 == 3
}

fn flaky(node: usize, rng: &mut Rng) -> Run {
    Run { success: Some(!(is_odd_one(node) && rng.bool())), ..Run::default() }
}

fn sound(_: usize, _: &mut Rng) -> Run {
    Run { success: Some(true), ..Run::default() }
}

fn share(runs: &[(usize, Run)], test: impl Fn(&(usize, Run)) -> bool) -> f64 {
    runs.iter().filter(|it| test(it)).count() as f64 / runs.len() as f64
}

#[test]
fn secretly_flaky_nodes_lose_their_work_and_get_it_back_once_repaired() {
    let classes: [(&str, Class); 2] = [
        ("three classes", |minute| format!("c{}", minute % 3)),
        ("a new class each job", |minute| format!("c{minute}")),
    ];
    for (what, class) in classes {
        let failures = |farm: &mut Farm| {
            share(&farm.run(300, class, flaky), |(_, run)| run.success == Some(false))
        };
        let (mut blind, mut farm) = (Farm::new(4, false), Farm::new(4, true));
        let (without, with) = (failures(&mut blind), failures(&mut farm));
        println!(
            "{what}: {:.2}% of runs fail without feedback, {:.2}% with it",
            100.0 * without,
            100.0 * with
        );
        assert!(without > 0.04 && with < without / 4.0, "{what}: {with} against {without}");

        // Nothing runs meanwhile, so time alone brings them back.
        farm.minute += 18 * 60;
        farm.fleet
            .to_spec()
            .workloads
            .into_iter()
            .for_each(|it| farm.fleet.apply(Change::RemoveWorkload(it.name), at(0)).unwrap());
        let after = share(&farm.run(60, class, sound), |&(node, _)| is_odd_one(node));
        println!(
            "{what}: 18 hours after their repair, that tenth of the nodes gets {:.1}% of the work",
            100.0 * after
        );
        assert!(after > 0.05, "{what}: {after}");
    }
}

#[test]
fn a_class_drifts_to_the_nodes_where_it_runs_faster() {
    let timed = |node, _: &mut Rng| Run {
        success: Some(true),
        duration: Some(if is_odd_one(node) { "4m" } else { "12m" }.parse().unwrap()),
        ..Run::default()
    };
    let [without, with] = [false, true].map(|feedback| {
        share(
            &Farm::new(16, feedback).run(60, |minute| format!("c{}", minute % 3), timed),
            |&(node, _)| is_odd_one(node),
        )
    });
    println!(
        "the fast tenth of the nodes gets {:.1}% of the work without feedback, {:.1}% with it",
        100.0 * without,
        100.0 * with
    );
    assert!(with > 1.3 * without, "{with} against {without}");
}

fn three_nodes() -> ScheduledFleet {
    let node = |name, load| json!({"name": name, "capacity": {"cpu": 8}, "metrics": {"cpu_load": load, "temp": 40}});
    load(json!({"nodes": [node("best", 0), node("mid", 30), node("worst", 60)]}))
}

fn winner(fleet: &ScheduledFleet, class: &str, now: Timestamp) -> String {
    let max_metric_age = from_value(json!("30d")).unwrap();
    let (policy, job) = (
        policy(&PolicySpec { max_metric_age, ..default_spec() }),
        from_value(json!({"name": class})).unwrap(),
    );
    Placer::new(&mut fleet.clone(), &policy, now)
        .declare(vec![Arc::new(job)], false)
        .unwrap()
        .placements
        .remove(0)
        .node
}

fn fail(fleet: &mut ScheduledFleet, class: &str, node: &str) {
    let run =
        Run { class: class.into(), node: node.into(), success: Some(false), ..Run::default() };
    fleet.apply(Change::Learn(run), at(0)).unwrap();
}

#[test]
fn the_best_node_that_fails_every_launch_is_demoted_and_recovers_with_time() {
    let mut fleet = three_nodes();
    let launches = (0..10).take_while(|_| {
        (winner(&fleet, "web", at(0)) == "best").then(|| fail(&mut fleet, "web", "best")).is_some()
    });
    assert!((1..=2).contains(&launches.count()));
    assert_eq!(
        [0, 3600, 36 * 3600].map(|later| winner(&fleet, "web", at(later))),
        ["mid", "mid", "best"]
    );
    assert_eq!(winner(&fleet, "other", at(0)), "mid", "a class with no record leans on the node's");
}

#[test]
fn a_class_that_fails_everywhere_demotes_no_node_for_others() {
    let mut fleet = three_nodes();
    for node in ["best", "best", "best", "best", "mid", "best", "worst"] {
        fail(&mut fleet, "broken", node);
    }
    let own: Vec<Profile> =
        fleet.profiles(None, at(0)).filter(|it| it.workload.is_none()).collect();
    assert_eq!(own.iter().map(|it| it.instability).collect::<Vec<_>>(), [0.0; 3]);
    assert_eq!(winner(&fleet, "other", at(0)), "best");
}

#[test]
fn heat_is_learned_only_from_a_placement_that_was_alone_on_its_node() {
    let (mut fleet, mut watch) = (three_nodes(), HeatWatch::new("2m".parse().unwrap()));
    let mut place = |fleet: &mut ScheduledFleet, name: &str, node: &str, seconds| {
        let job = Arc::new(from_value(json!({"name": name, "count": 2, "at": [node]})).unwrap());
        Placer::new(fleet, &policy(&default_spec()), at(seconds))
            .declare(vec![job], false)
            .unwrap();
        watch.placed(fleet, node, at(seconds));
    };
    place(&mut fleet, "a", "best", 1);
    place(&mut fleet, "b", "mid", 1);
    place(&mut fleet, "c", "mid", 30);
    let mut harvest = |seconds, degrees| {
        ["best", "mid"]
            .iter()
            .for_each(|node| fleet.record(node, [("temp", degrees)], at(seconds)).unwrap());
        watch.harvest(&fleet, at(seconds))
    };
    assert_eq!(harvest(60, 45.0), []);
    assert_eq!(
        harvest(200, 52.0),
        [Run { class: "a".into(), node: "best".into(), temp_rise: Some(6.0), ..Run::default() }]
    );
    assert_eq!(harvest(260, 60.0), []);
}
