//! What plugins are sent, and that the columns behind it follow every change to the fleet.

use std::sync::{Arc, Mutex};

use billet_engine::input::{INPUTS, Shape};
use billet_engine::plugin::{Batch, Column, Fault, Lists, Plugin, Setup};
use billet_engine::policy::Policy;
use billet_engine::spec::AllocationSpec;
use billet_engine::{Change, Explain, Placer, ScheduledFleet, Timestamp, Usage};
use serde_json::{Value, from_value, json};

fn now() -> Timestamp {
    "2026-01-05T10:00:30Z".parse().unwrap()
}

struct Spy(Arc<Mutex<Vec<Column>>>);

impl Plugin for Spy {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        *self.0.lock().unwrap() = batch.columns.clone();
        Ok(vec![0.0; batch.rows as usize])
    }

    fn explain(&self, _: &Batch) -> Result<Vec<String>, Fault> {
        Err(Fault::Broken("not asked for".into()))
    }
}

/// The columns that a scorer gets for the workload `new`, on a copy of the fleet.
fn sent(fleet: &ScheduledFleet, inputs: &[&str]) -> Vec<Column> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let setup =
        Setup { inputs: inputs.iter().map(|&name| name.into()).collect(), ..Setup::default() };
    let spec = from_value(json!({"scorers": [{"plugin": "spy"}]})).unwrap();
    let policy = Policy::new(String::new(), String::new(), &spec, |_| {
        Ok((setup.clone(), Box::new(Spy(seen.clone())) as _))
    });
    Placer::new(&mut fleet.clone(), &policy.unwrap(), now())
        .explaining(Explain::Best(0))
        .place(["new"]);
    seen.lock().unwrap().clone()
}

fn load(spec: Value) -> ScheduledFleet {
    ScheduledFleet::load(from_value(spec).unwrap(), now()).unwrap()
}

fn two_nodes() -> ScheduledFleet {
    load(json!({
        "nodes": [
            {"name": "a", "capacity": {"cpu": 10, "x.io/fpga": 3}, "reserved": {"cpu": 2}, "overcommit": {"cpu": 2},
             "power": {"idle": 90, "full": 400, "per_gpu": 250}, "devices": {"gpu": 2}, "labels": {"zone": "z1"}, "sets": {"images": ["web", "db"]},
             "metrics": {"temp": 60, "old": 1}, "metrics_at": {"temp": "2026-01-05T10:00:00Z", "old": "2026-01-05T09:00:00Z"}},
            {"name": "b", "capacity": {"cpu": 4}, "devices": {"gpu": 1}, "metrics": {"temp": 40},
             "taints": [{"key": "slow", "effect": "PreferNoSchedule"}]},
            {"name": "gone", "status": "down", "metrics": {"temp": 99}},
        ],
        "links": [{"between": ["zone=z1", "b"], "rtt_ms": 2.5}],
        "profiles": [{"workload": "web", "thermal": 5}, {"workload": "web", "node": "b", "instability": 7, "performance": 2}],
        "workloads": [
            {"name": "picky", "count": 2, "constraints": [{"attribute": "zone", "value": "z1"}]},
            {"name": "web", "gang": "g", "requests": {"cpu": "750m", "gpu": 0.25}, "shared": {"name": "m", "requests": {"cpu": "750m"}}},
            {"name": "fan", "affinity_to": [{"selector": {"team": "red"}, "weight": -5}, {"selector": {"team": "blue"}, "weight": 9}]},
            {"name": "new", "class": "web", "job": "shop", "kind": "batch", "priority": 7, "duration": "2h",
             "gang": "g", "shared": {"name": "m", "requests": {"cpu": 1}},
             "requests": {"cpu": 1, "gpu": 0.5}, "labels": {"team": "red"}, "wants": {"images": ["web", "cache"]},
             "affinities": [{"attribute": "zone", "value": "z1", "weight": 20}], "spread": [{"attribute": "zone"}]},
        ],
        "allocations": [{"workload": "web", "node": "a", "devices": {"gpu": [1]}, "placed_at": "2026-01-05T10:00:10Z"},
            {"workload": "fan", "node": "a"}],
    }))
}

#[test]
fn every_input_holds_what_the_reference_says() {
    let strings = |items: &[&str]| items.iter().map(|&item| item.to_owned()).collect::<Vec<_>>();
    let (number, nan) = (Column::Number, f64::NAN);
    let text = |text: &str| Column::Text(Some(text.into()));
    let numbers = |a: f64, b: f64| Column::Numbers(vec![a, b]);
    let texts = |values: &[&str], codes: [u32; 2]| Column::Texts {
        values: strings(values),
        codes: codes.into(),
    };
    let number_lists =
        |a: &[f64], b: &[f64]| Column::NumberLists(Lists::from_iter([a.to_vec(), b.to_vec()]));
    let text_lists =
        |a: &[&str], b: &[&str]| Column::TextLists(Lists::from_iter([strings(a), strings(b)]));
    let expected = [
        ("node.name", texts(&["a", "b"], [0, 1])),
        ("node.power.off", numbers(90.0, nan)),
        ("node.power.idle", numbers(90.0, nan)),
        ("node.power.full", numbers(400.0, nan)),
        ("node.power.per_gpu", numbers(250.0, nan)),
        ("node.suits_mix", texts(&["1111", "0111"], [0, 1])),
        ("fleet.mix.share", Column::NumberList(vec![0.4, 0.2, 0.2, 0.2])),
        ("fleet.mix.request.gpu", Column::NumberList(vec![0.0, 0.0, 0.25, 0.5])),
        ("node.label.zone", texts(&["z1"], [0, u32::MAX])),
        ("node.set.images", text_lists(&["web", "db"], &[])),
        ("node.matches.node.set.images set_contains db,web", numbers(1.0, 0.0)),
        ("node.matches.node.device_free.gpu < 1", numbers(1.0, 0.0)),
        ("node.metric.temp", numbers(60.0, 40.0)),
        ("node.metric.old", numbers(nan, nan)),
        ("node.cpu_since.temp", numbers(0.75, 0.0)),
        ("node.physical.cpu", numbers(10.0, 4.0)),
        ("node.capacity.cpu", numbers(16.0, 4.0)),
        ("node.used.cpu", numbers(1.5, 0.0)),
        ("node.free.x.io/fpga", numbers(3.0, 0.0)),
        ("node.device_free.gpu", number_lists(&[1.0, 0.75], &[1.0])),
        ("node.allocations", numbers(2.0, 0.0)),
        ("workload.name", text("new")),
        ("workload.class", text("web")),
        ("workload.job", text("shop")),
        ("workload.kind", text("batch")),
        ("workload.priority", number(7.0)),
        ("workload.count", number(1.0)),
        ("workload.duration", number(7200.0)),
        ("workload.request.memory", number(0.0)),
        ("workload.label.team", text("red")),
        ("workload.wants.images", Column::TextList(strings(&["web", "cache"]))),
        ("pair.replicas", numbers(1.0, 0.0)),
        ("pair.replicas_in.zone", numbers(1.0, nan)),
        ("pair.neighbours.*", numbers(2.0, 0.0)),
        ("pair.neighbours.class in (web, db),!team", numbers(1.0, 0.0)),
        ("pair.neighbours.label.class=web", numbers(0.0, 0.0)),
        ("pair.neighbours_in.zone:class!=web", numbers(1.0, nan)),
        ("pair.neighbour_requests.gpu:team notin (red)", numbers(0.25, 0.0)),
        ("pair.neighbour_requests_in.zone:cpu:class==web", numbers(0.75, nan)),
        ("pair.spread_lag", numbers(0.0, 1.0)),
        ("pair.spread_groups", text_lists(&["zone z1 has 1"], &["zone is not set"])),
        ("pair.affinity", numbers(20.0, 0.0)),
        ("pair.affinities", text_lists(&["zone = z1 (+20)"], &[])),
        ("pair.affinity_from", numbers(-5.0, 0.0)),
        (
            "pair.affinities_from",
            text_lists(&["fan would rather not share a node.name with it (-5)"], &[]),
        ),
        ("pair.soft_taints", numbers(0.0, 1.0)),
        ("pair.profile.thermal", numbers(5.0, 0.0)),
        ("pair.profile.instability", numbers(0.0, 7.0)),
        ("pair.profile.performance", numbers(1.0, 2.0)),
        ("pair.profile.scope", texts(&["class", "pair"], [0, 1])),
        ("pair.profile.samples", numbers(0.0, 0.0)),
        ("pair.shared.cpu", numbers(0.25, 1.0)),
        ("pair.balance_change.vcpu_ratio_cv=0,hbal_cpu_load_cv=1", numbers(0.5, -0.5)),
        ("pair.peers", numbers(1.0, 1.0)),
        ("pair.peers_unlinked", numbers(0.0, 0.0)),
        ("pair.rtt_mean_ms", numbers(0.0, 2.5)),
        ("pair.rtt_max_ms", numbers(0.0, 2.5)),
        ("pair.cached.images", numbers(0.5, 0.0)),
        ("pair.device_free_after.gpu", number_lists(&[1.0, 0.25], &[0.5])),
        ("fleet.now", number(1_767_607_200.0)),
        ("fleet.nodes", number(2.0)),
        ("fleet.mean.node.metric.temp", number(50.0)),
        ("fleet.deviation.node.metric.temp", number(10.0)),
    ];
    let fleet = two_nodes();
    for (name, column) in &expected {
        // Compared as text, since NaN is not equal to itself.
        assert_eq!(format!("{:?}", sent(&fleet, &[name])), format!("[{column:?}]"), "{name}");
    }
    for kind in INPUTS.iter().filter(|kind| !kind.is_about_waiting()) {
        let stem = kind.name.split(char::is_uppercase).next().unwrap();
        let (_, column) =
            expected.iter().find(|(name, _)| name.starts_with(stem)).expect(kind.name);
        let shape = match column {
            Column::Number(_) | Column::Numbers(_) => Shape::Number,
            Column::Text(_) | Column::Texts { .. } => Shape::Text,
            Column::NumberList(_) | Column::NumberLists(_) => Shape::NumberList,
            Column::TextList(_) | Column::TextLists(_) => Shape::TextList,
        };
        assert_eq!(shape, kind.shape, "{}", kind.name);
    }
}

#[test]
fn the_largest_allocations_neither_wrap_nor_leave_a_trace() {
    let mut fleet = load(json!({
        "nodes": [{"name": "a", "capacity": {"memory": "8Pi"}}],
        "workloads": [{"name": "huge", "count": 3, "requests": {"memory": "8Pi"}}, {"name": "new", "requests": {"memory": 1}}],
        "allocations": vec![json!({"workload": "huge", "node": "a"}); 3],
    }));
    assert_eq!(sent(&fleet, &["node.used.memory"]), [], "not even a byte fits");
    for allocation in fleet.allocations("huge").collect::<Vec<_>>() {
        fleet.apply(allocation.release(""), now()).unwrap();
    }
    assert_eq!(fleet.usage()["memory"], Usage { used: 0, capacity: 1000 << 53 });
    assert_eq!(sent(&fleet, &["node.used.memory"]), [Column::Numbers(vec![0.0])]);
}

#[test]
fn jobs_that_came_and_went_between_samples_leave_no_phantom_load() {
    let mut fleet = two_nodes();
    let before = sent(&fleet, &["node.cpu_since.temp", "node.used.cpu"]);
    for job in 0..100 {
        let (workload, node) = (format!("job-{job}"), "b".to_owned());
        let spec = from_value(json!({"name": workload, "requests": {"cpu": "10m"}})).unwrap();
        fleet.apply(Change::PutWorkload(spec), now()).unwrap();
        let allocation =
            AllocationSpec { workload, node, placed_at: Some(now()), ..AllocationSpec::default() };
        fleet.apply(Change::Allocate(allocation), now()).unwrap();
    }
    assert_eq!(sent(&fleet, &["node.cpu_since.temp"]), [Column::Numbers(vec![0.75, 1.0])]);
    (0..100)
        .for_each(|job| fleet.apply(Change::RemoveWorkload(format!("job-{job}")), now()).unwrap());
    assert_eq!(sent(&fleet, &["node.cpu_since.temp", "node.used.cpu"]), before);
}

fn random_change(rng: &mut fastrand::Rng) -> Change {
    let (node, workload) = (format!("n{}", rng.u32(..6)), format!("w{}", rng.u32(..4)));
    let change = match rng.u32(..9) {
        0..=2 => json!({"put_node": {
            "name": node, "capacity": {"cpu": rng.u32(1..9)}, "devices": {"gpu": rng.u32(..3)},
            "labels": {"zone": rng.u32(..2).to_string()}, "metrics": {"temp": rng.u32(40..43)}, "eligible": rng.u32(..5) > 0,
        }}),
        3 => json!({"remove_node": node}),
        4 => {
            json!({"put_workload": {"name": workload, "class": "web", "requests": {"cpu": rng.u32(..3), "gpu": rng.f64() * 1.5}}})
        }
        5 => json!({"remove_workload": workload}),
        6 => {
            json!({"release": {"workload": workload, "replica": rng.u32(..2), "node": node, "reason": ""}})
        }
        _ => json!({"allocate": {"workload": workload, "node": node, "placed_at": now()}}),
    };
    from_value(change).unwrap()
}

#[test]
fn patched_columns_equal_rebuilt_ones_and_snapshots_never_change() {
    let inputs = [
        "node.name",
        "node.free.cpu",
        "node.used.gpu",
        "node.metric.temp",
        "node.cpu_since.temp",
        "node.matches.zone = 1",
        "pair.replicas",
    ];
    // Row order differs once a node has been removed, so rows are compared by name.
    let view = |fleet: &ScheduledFleet| {
        let columns = sent(fleet, &inputs);
        let Some(Column::Texts { values, .. }) = columns.first() else { return Vec::new() };
        let cell = |column: &Column, row: usize| {
            if let Column::Numbers(all) = column { all[row] } else { 0.0 }
        };
        let row = |(row, name): (usize, &String)| {
            (name.clone(), columns.iter().map(|column| cell(column, row)).collect::<Vec<_>>())
        };
        let mut rows: Vec<_> = values.iter().enumerate().map(row).collect();
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        rows
    };
    let mut rows_seen = 0;
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut fleet =
            load(json!({"workloads": [{"name": "new", "class": "web", "requests": {"cpu": 1}}]}));
        for step in 0..80 {
            let (snapshot, before, spec) = (fleet.clone(), view(&fleet), fleet.to_spec());
            if fleet.apply(random_change(&mut rng), now()).is_err() {
                assert_eq!(
                    fleet.to_spec(),
                    spec,
                    "seed {seed}, step {step}: a refused change changed something"
                );
            }
            assert_eq!(
                view(&fleet),
                view(&ScheduledFleet::load(fleet.to_spec(), now()).unwrap()),
                "seed {seed}, step {step}"
            );
            assert_eq!(
                (view(&snapshot), snapshot.to_spec()),
                (before.clone(), spec),
                "seed {seed}, step {step}"
            );
            rows_seen += before.len();
        }
    }
    assert!(rows_seen > 3000, "only {rows_seen} rows were compared");
}
