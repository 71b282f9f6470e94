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

/// Gives the class of the job that starts in a minute.
type Class = fn(i64) -> String;

impl Farm {
    fn new(cores: u8, feedback: bool) -> Self {
        let mut spec = default_spec();
        spec.scorers.retain(|scorer| feedback || scorer.plugin != "feedback");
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

    /// Starts a job each minute. `outcome` is given a node's number, and says how a run there goes.
    /// Returns each run that ended, with its node's number.
    fn run(
        &mut self,
        minutes: i64,
        class: Class,
        outcome: impl Fn(usize, &mut Rng) -> Run,
    ) -> Vec<(usize, Run)> {
        let mut runs = Vec::new();
        for minute in self.minute..self.minute + minutes {
            let now = at(minute * 60);
            let ended = format!("job{}", minute - 10);
            for allocation in self.fleet.allocations(&ended).collect::<Vec<_>>() {
                let node = allocation.node.parse().unwrap();
                let class = self.fleet.workload_spec(&ended).unwrap().class().to_owned();
                let run = Run { class, node: allocation.node, ..outcome(node, &mut self.rng) };
                self.fleet.apply(Change::Learn(run.clone()), now).unwrap();
                runs.push((node, run));
            }
            _ = self.fleet.apply(Change::RemoveWorkload(ended), now);
            self.report_metrics(now);
            self.start_job(format!("job{minute}"), class(minute), now);
        }
        self.minute += minutes;
        runs
    }

    /// Reports each node's load and temperature, which follow from its replicas.
    fn report_metrics(&mut self, now: Timestamp) {
        for number in 0..NODES {
            let node = number.to_string();
            let replicas = self.fleet.allocations_on(&node).count();
            let load = 100.0 * replicas as f64 / f64::from(self.cores);
            self.fleet.record(&node, [("cpu_load", load)], now).unwrap();
            self.fleet.record(&node, [("temp", 40.0 + load * 0.3)], now).unwrap();
        }
    }

    /// Places a job that takes a twentieth of the fleet.
    fn start_job(&mut self, name: String, class: String, now: Timestamp) {
        let count = u32::from(self.cores) * 5 / 2;
        let requests = json!({"cpu": 1, "memory": 1});
        let job = json!({"name": name, "class": class, "count": count, "requests": requests});
        let placer = Placer::new(&mut self.fleet, &self.policy, now).explaining(Explain::Best(0));
        let answer = placer.declare(vec![Arc::new(from_value(job).unwrap())], false).unwrap();
        assert!(answer.is_whole());
    }
}

/// Whether a node is in the tenth of the fleet that differs from the rest.
fn is_odd_one(node: usize) -> bool {
    node % 10 == 3
}

fn flaky(node: usize, rng: &mut Rng) -> Run {
    Run { success: Some(!(is_odd_one(node) && rng.bool())), ..Run::default() }
}

fn sound(_: usize, _: &mut Rng) -> Run {
    Run { success: Some(true), ..Run::default() }
}

/// The fraction of `runs` that pass `test`.
fn share(runs: &[(usize, Run)], test: impl Fn(&(usize, Run)) -> bool) -> f64 {
    runs.iter().filter(|run| test(run)).count() as f64 / runs.len() as f64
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
        let without = failures(&mut Farm::new(4, false));
        let mut farm = Farm::new(4, true);
        let with = failures(&mut farm);
        println!(
            "{what}: {:.2}% of runs fail without feedback, {:.2}% with it",
            100.0 * without,
            100.0 * with
        );
        assert!(without > 0.04 && with < without / 4.0, "{what}: {with} against {without}");

        // Nothing runs meanwhile, so time alone restores the flaky nodes.
        farm.minute += 18 * 60;
        for workload in farm.fleet.to_spec().workloads {
            farm.fleet.apply(Change::RemoveWorkload(workload.name), at(0)).unwrap();
        }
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
    let share_of_fast_nodes = |feedback| {
        let runs = Farm::new(16, feedback).run(60, |minute| format!("c{}", minute % 3), timed);
        share(&runs, |&(node, _)| is_odd_one(node))
    };
    let without = share_of_fast_nodes(false);
    let with = share_of_fast_nodes(true);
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

/// The node that a new replica of `class` would get.
fn winner(fleet: &ScheduledFleet, class: &str, now: Timestamp) -> String {
    let max_metric_age = from_value(json!("30d")).unwrap();
    let policy = policy(&PolicySpec { max_metric_age, ..default_spec() });
    let job = from_value(json!({"name": class})).unwrap();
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
    let mut launches = 0;
    while launches < 10 && winner(&fleet, "web", at(0)) == "best" {
        fail(&mut fleet, "web", "best");
        launches += 1;
    }
    assert!((1..=2).contains(&launches));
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
        fleet.profiles(None, at(0)).filter(|profile| profile.workload.is_none()).collect();
    assert_eq!(own.iter().map(|profile| profile.instability).collect::<Vec<_>>(), [0.0; 3]);
    assert_eq!(winner(&fleet, "other", at(0)), "best");
}

#[test]
fn heat_is_learned_only_from_a_placement_that_was_alone_on_its_node() {
    let mut fleet = three_nodes();
    let mut watch = HeatWatch::new("2m".parse().unwrap());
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
        for node in ["best", "mid"] {
            fleet.record(node, [("temp", degrees)], at(seconds)).unwrap();
        }
        watch.harvest(&fleet, at(seconds))
    };
    assert_eq!(harvest(60, 45.0), []);
    assert_eq!(
        harvest(200, 52.0),
        [Run { class: "a".into(), node: "best".into(), temp_rise: Some(6.0), ..Run::default() }]
    );
    assert_eq!(harvest(260, 60.0), []);
}
