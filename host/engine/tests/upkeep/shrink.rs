//! Runs a check on random histories, and reports a failure by the shortest history that has it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::test_runner::{TestCaseError, TestError};
use serde::Serialize;
use serde_json::json;

use crate::history::{History, Step, generate};

/// What the steps of a history came to, a line for each thing that happened.
#[derive(Default)]
pub struct Log(Vec<String>);

impl Log {
    pub fn note(&mut self, step: &Step, what: &str, details: &impl Serialize) {
        self.0.push(format!("  step {:>3}  {what:<9} {}", step.number, json!(details)));
    }
}

/// Panics if `check` fails or panics on the history of any seed.
pub fn check_histories(
    seeds: impl IntoIterator<Item = u64>,
    steps: usize,
    check: impl Fn(&History, &mut Log) -> Result<(), String>,
) {
    for seed in seeds {
        let (mut runner, history) = generate(seed, steps);
        let outcome = runner.run_one(history, |history| {
            check(&history, &mut Log::default()).map_err(TestCaseError::fail)
        });
        match outcome {
            Ok(_) => {}
            Err(TestError::Abort(reason)) => panic!("seed {seed}: {reason}"),
            Err(TestError::Fail(fault, shortest)) => {
                // It is run once more for its log, which must outlive a panic in the engine.
                let mut log = Log::default();
                _ = catch_unwind(AssertUnwindSafe(|| check(&shortest, &mut log)));
                panic!(
                    "seed {seed} fails, in {} of its {steps} steps:\n  preemption: {}\n  \
                     nodes: {}\n{}\n{fault}",
                    shortest.steps.len(),
                    shortest.preemption,
                    json!(shortest.nodes),
                    log.0.join("\n"),
                );
            }
        }
    }
}
