//! On a large fleet a cold decision runs its scorers at the same time, which changes no answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use billet_engine::answer::Answer;
use billet_engine::plugin::{Batch, Column, Fault, Plugin, Setup};
use billet_engine::policy::Policy;
use billet_engine::{Placer, ScheduledFleet};
use serde_json::{Value, from_value, json};

use crate::history::at;
use crate::load;

const NODES: usize = 17_000;

/// Scores free CPU modulo `period`. With a period of 0, it runs out of fuel on more than one row.
struct Periodic {
    period: f64,
    calls: Arc<AtomicUsize>,
}

impl Plugin for Periodic {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        if batch.rows == 1 {
            return Ok(vec![0.0]);
        }
        self.calls.fetch_add(1, Ordering::Relaxed);
        match &batch.columns[0] {
            Column::Numbers(free) if self.period > 0.0 => {
                Ok(free.iter().map(|free| free % self.period).collect())
            }
            _ => Err(Fault::Exhausted("out of fuel".into())),
        }
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        Ok(vec![String::new(); batch.rows as usize])
    }
}

/// The answer for `count` replicas, and how many calls were about several nodes.
fn place(
    fleet: &ScheduledFleet,
    scorers: &[(f64, &str)],
    count: u32,
    in_turn: bool,
) -> (Answer, usize) {
    let entries = scorers.iter().enumerate().map(
        |(at, (_, on_fault))| json!({"plugin": "p", "name": format!("s{at}"), "on_fault": on_fault}),
    );
    let spec = from_value(json!({"scorers": entries.collect::<Value>()})).unwrap();
    let calls = Arc::new(AtomicUsize::new(0));
    let start = |at: usize| {
        let setup =
            Setup { inputs: vec!["node.free.cpu".into()], highest: 1e3, ..Setup::default() };
        Ok((setup, Box::new(Periodic { period: scorers[at].0, calls: calls.clone() }) as _))
    };
    let policy = Policy::new("p".into(), String::new(), &spec, start).unwrap();
    let declare = |job: Value| {
        let jobs = vec![Arc::new(from_value(job).unwrap())];
        Placer::new(&mut fleet.clone(), &policy, at(0)).declare(jobs, false).unwrap()
    };
    if in_turn {
        // Scorers that already know a score run one after another. This node has no room for the job.
        let only_n0 = [json!({"attribute": "node.name", "value": "n0"})];
        assert_eq!(declare(json!({"name": "first", "constraints": only_n0})).placements.len(), 1);
    }
    let answer = declare(json!({"name": "job", "count": count, "requests": {"cpu": 2}}));
    (answer, calls.load(Ordering::Relaxed))
}

#[test]
fn scorers_side_by_side_give_the_answer_and_the_faults_of_scorers_in_turn() {
    let node = |n| json!({"name": format!("n{n}"), "capacity": {"cpu": 1 + n % 997}});
    let fleet = load(json!({"nodes": (0..NODES).map(node).collect::<Value>()}));

    let one_is_skipped = [(7.0, "fail"), (0.0, "skip"), (11.0, "fail"), (13.0, "fail")];
    let (answer, calls) = place(&fleet, &one_is_skipped, 8, false);
    assert_eq!(answer.placements.len(), 8);
    assert_eq!(answer.faults.iter().map(|fault| fault.count).sum::<usize>(), 8);
    assert_eq!((answer, calls), place(&fleet, &one_is_skipped, 8, true));

    let one_fails = [(7.0, "fail"), (0.0, "fail"), (0.0, "skip"), (13.0, "fail")];
    let (answer, calls) = place(&fleet, &one_fails, 1, false);
    let (expected, calls_in_turn) = place(&fleet, &one_fails, 1, true);
    assert_eq!(answer, expected);
    assert_eq!(answer.faults.len(), 1);
    assert_eq!((calls, calls_in_turn), (4, 2), "only side by side do the later scorers run");
}
