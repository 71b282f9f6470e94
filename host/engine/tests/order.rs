//! What the scorers under a policy's `order` are sent, and how their answers count.

use std::sync::{Arc, Mutex};

use billet_engine::input::{INPUTS, Shape};
use billet_engine::plugin::{Batch, Column, Fault, Plugin, Setup};
use billet_engine::policy::Policy;
use billet_engine::{ScheduledFleet, Timestamp, limits};
use serde_json::{Value, from_value, json};

fn now() -> Timestamp {
    "2026-01-05T10:00:00Z".parse().unwrap()
}

/// A plugin that keeps the batches it is asked to score, and scores a row as its first number.
#[derive(Default)]
struct Spy(Mutex<Vec<Batch>>);

impl Plugin for Spy {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.0.lock().unwrap().push(batch.clone());
        match &batch.columns[0] {
            Column::Numbers(numbers) => Ok(numbers.clone()),
            _ => Ok(vec![0.0; batch.rows as usize]),
        }
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        Ok(vec!["because".to_owned(); batch.rows as usize])
    }
}

/// A policy in which every scorer is one spy that reads `input`.
fn spying(spec: Value, input: &str) -> (Policy, Arc<Spy>) {
    let spy = Arc::new(Spy::default());
    let setup = Setup { inputs: vec![input.into()], highest: 10_000.0, ..Setup::default() };
    let start = |_| Ok((setup.clone(), Box::new(spy.clone()) as Box<dyn Plugin>));
    let policy = Policy::new(String::new(), String::new(), &from_value(spec).unwrap(), start);
    (policy.unwrap(), spy)
}

fn one_scorer() -> Value {
    json!({"scorers": [], "order": [{"plugin": "spy"}]})
}

/// `solo` waits for two of its three replicas, and `lead` and `crew` are a gang.
fn fleet() -> ScheduledFleet {
    let spec = json!({
        "nodes": [{"name": "a", "capacity": {"cpu": 40, "memory": 100}}],
        "queues": [{"name": "lab", "weight": 2, "guaranteed": {"cpu": 8}, "limit": {"cpu": 30}}],
        "workloads": [
            {"name": "solo", "class": "train", "job": "nightly", "kind": "batch", "queue": "lab",
             "count": 3, "priority": 7, "duration": "2h", "requests": {"cpu": 4},
             "labels": {"team": "red"}, "submitted_at": "2026-01-05T09:00:00Z"},
            {"name": "lead", "gang": "g", "duration": "1m", "requests": {"cpu": 1, "memory": 50},
             "submitted_at": "2026-01-05T09:59:00Z"},
            {"name": "crew", "gang": "g", "count": 4, "priority": 60, "duration": "5m",
             "requests": {"cpu": 2}, "submitted_at": "2026-01-05T09:58:00Z"},
            {"name": "bare"},
        ],
        "allocations": [{"workload": "solo", "node": "a"}],
    });
    ScheduledFleet::load(from_value(spec).unwrap(), now()).unwrap()
}

#[test]
fn every_waiting_input_holds_what_the_reference_says() {
    let nan = f64::NAN;
    let unset = u32::MAX;
    let numbers = |rows: [f64; 3]| Column::Numbers(rows.into());
    let texts = |values: &[&str], codes: [u32; 3]| Column::Texts {
        values: values.iter().map(|&value| value.to_owned()).collect(),
        codes: codes.into(),
    };
    let expected = [
        ("waiting.name", texts(&["solo", "lead", "bare"], [0, 1, 2])),
        ("waiting.class", texts(&["train", "lead", "bare"], [0, 1, 2])),
        ("waiting.job", texts(&["nightly"], [0, unset, unset])),
        ("waiting.kind", texts(&["batch", "service"], [0, 1, 1])),
        ("waiting.label.team", texts(&["red"], [0, unset, unset])),
        ("waiting.gang", texts(&["g"], [unset, 0, unset])),
        ("waiting.priority", numbers([7.0, 60.0, 50.0])),
        ("waiting.waited", numbers([3600.0, 120.0, nan])),
        ("waiting.duration", numbers([7200.0, 300.0, nan])),
        ("waiting.count", numbers([3.0, 5.0, 1.0])),
        ("waiting.missing", numbers([2.0, 5.0, 1.0])),
        ("waiting.request.cpu", numbers([4.0, 1.0, 0.0])),
        ("waiting.total.cpu", numbers([8.0, 9.0, 0.0])),
        ("waiting.share", numbers([0.2, 0.5, 0.0])),
        ("waiting.queue", texts(&["lab", "default"], [0, 1, 1])),
        ("waiting.queue.weight", numbers([2.0, 1.0, 1.0])),
        ("waiting.queue.share", numbers([0.05, 0.0, 0.0])),
        ("waiting.queue.used.cpu", numbers([4.0, 0.0, 0.0])),
        ("waiting.queue.guaranteed.cpu", numbers([8.0, 0.0, 0.0])),
        ("waiting.queue.limit.cpu", numbers([30.0, nan, nan])),
        ("fleet.nodes", Column::Number(1.0)),
    ];
    let fleet = fleet();
    for (name, column) in &expected {
        let (policy, spy) = spying(one_scorer(), name);
        policy.try_order(&fleet, now(), ["solo", "lead", "bare"], 0).unwrap();
        let sent = &spy.0.lock().unwrap()[0].columns[0];
        // Compared as text, since NaN is not equal to itself.
        assert_eq!(format!("{sent:?}"), format!("{column:?}"), "{name}");
    }
    for kind in INPUTS.iter().filter(|kind| kind.is_about_waiting()) {
        let stem = kind.name.trim_end_matches(char::is_uppercase);
        let (_, column) =
            expected.iter().find(|(name, _)| name.starts_with(stem)).expect(kind.name);
        let shape = if matches!(column, Column::Numbers(_)) { Shape::Number } else { Shape::Text };
        assert_eq!(shape, kind.shape, "{}", kind.name);
    }
}

#[test]
fn weight_unknown_and_kinds_count_as_they_do_for_nodes() {
    let order = json!([
        {"plugin": "all", "weight": 2, "unknown": "9"},
        {"plugin": "jobs", "kinds": ["batch"]},
    ]);
    let (policy, _) = spying(json!({"scorers": [], "order": order}), "waiting.duration");
    let scores = policy.try_order(&fleet(), now(), ["lead", "solo", "bare"], 3).unwrap();
    let points: Vec<Vec<f64>> =
        scores.iter().map(|row| row.iter().map(|score| score.points).collect()).collect();
    assert_eq!(points, [vec![600.0], vec![14_400.0, 7200.0], vec![18.0]]);
    assert_eq!((scores[2][0].score, scores[2][0].counted_as), (None, Some(9.0)));
}

#[test]
fn a_long_line_is_sent_in_several_calls_and_every_score_is_checked() {
    let count = limits::ORDER_ROWS + 2;
    let name = |index: usize| format!("job-{index}");
    let job = |index: usize| json!({"name": name(index), "duration": if index + 1 == count { "3h" } else { "1h" }});
    let workloads: Value = (0..count).map(job).collect();
    let fleet = ScheduledFleet::load(from_value(json!({"workloads": workloads})).unwrap(), now());
    let names: Vec<String> = (0..count).map(name).collect();

    let (policy, spy) = spying(one_scorer(), "waiting.duration");
    let tried = policy.try_order(&fleet.unwrap(), now(), names.iter().map(String::as_str), 1);
    let error = format!("scored {} 10800.0, outside its range of 0 to 10000", name(count - 1));
    assert_eq!(tried.unwrap_err().error, error);
    let rows: Vec<u32> = spy.0.lock().unwrap().iter().map(|batch| batch.rows).collect();
    assert_eq!(rows, [limits::ORDER_ROWS as u32, 2], "it is not called again after the fault");
}
