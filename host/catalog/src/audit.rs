//! Checks, while a policy is being tried, that a score depends on its row alone.
//!
//! It samples for hidden state. It cannot prove that there is none.

use std::sync::atomic::{AtomicU32, Ordering};

use billet_engine::plugin::{Batch, Fault, Plugin};
use billet_sandbox::Pool;

/// How many of a scorer's calls are checked, and on how many rows of each.
const CALLS: u32 = 4;
const ROWS: usize = 128;

/// A way to score a batch.
type Score<'a> = dyn Fn(&Batch) -> Result<Vec<f64>, Fault> + 'a;

/// A plugin whose first calls fault if the same rows can be made to score differently.
pub struct Audited {
    plugin: Pool,
    calls: AtomicU32,
}

impl Audited {
    pub fn new(plugin: Pool) -> Self {
        Self { plugin, calls: AtomicU32::new(0) }
    }

    fn audit(&self, batch: &Batch, scores: &[f64]) -> Result<(), Fault> {
        let rows: Vec<usize> =
            (0..scores.len()).step_by(scores.len().div_ceil(ROWS).max(1)).collect();
        let reversed: Vec<usize> = rows.iter().rev().copied().collect();
        let (front, back) = rows.split_at(rows.len() / 2);
        let score = |batch: &Batch| self.plugin.score(batch);
        let agrees = |when: &str, rows: &[usize], score: &Score| {
            if rows.is_empty() {
                return Ok(());
            }
            let same = |(&row, again): (&usize, &f64)| {
                scores[row] == *again || (scores[row].is_nan() && again.is_nan())
            };
            let again = score(&batch.select(rows))?;
            if again.len() == rows.len() && rows.iter().zip(&again).all(same) {
                return Ok(());
            }
            Err(Fault::Broken(format!(
                "the same rows scored differently when {when}; a score must depend on its row and \
                 config alone"
            )))
        };
        agrees("sent again", &rows, &score)?;
        agrees("reordered", &reversed, &score)?;
        agrees("split", front, &score)?;
        agrees("split", back, &score)?;
        agrees("sent to a fresh instance", &reversed, &|batch| self.plugin.score_afresh(batch))
    }
}

impl Plugin for Audited {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        let scores = self.plugin.score(batch)?;
        // A wrong number of scores is for the engine to report.
        if scores.len() == batch.rows as usize && self.calls.fetch_add(1, Ordering::Relaxed) < CALLS
        {
            self.audit(batch, &scores)?;
        }
        Ok(scores)
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.plugin.explain(batch)
    }
}
