//! Scores waiting workloads by a policy's `order`.
//!
//! No score is kept between calls, since the time waited changes with every pass.

use crate::base::{Timestamp, limits};
use crate::decide::decision::ScorerRunner;
use crate::decide::decision::runner::{Spare, one_per_row, out_of_range};
use crate::decide::input::{WaitingRow, WaitingSources};
use crate::decide::policy::{Policy, Scorer};
use crate::fleet::{Fleet, Workload};
use crate::model::answer::Score;
use crate::model::input::Input;
use crate::model::plugin::{Call, Fault};

/// The rows of the kinds that one scorer scores.
struct Selection<'a> {
    /// The place of each among all the rows.
    places: Vec<usize>,
    rows: Vec<&'a WaitingRow<'a>>,
}

impl<'a> Selection<'a> {
    fn new(scorer: &Scorer, all: &'a [WaitingRow<'a>]) -> Self {
        let mut places = Vec::with_capacity(all.len());
        let mut rows = Vec::with_capacity(all.len());
        for (place, row) in all.iter().enumerate() {
            if scorer.applies_to(&row.workload.spec) {
                places.push(place);
                rows.push(row);
            }
        }
        Self { places, rows }
    }
}

impl ScorerRunner<'_> {
    /// The weighted sum for each of `rows`. The highest goes first. A row is a waiting workload, or
    /// the first waiting member of a gang.
    ///
    /// A fault gives `None`, here and in every later call, and is recorded in `self.faults`.
    pub fn order_points(
        &mut self,
        fleet: &Fleet,
        now: Timestamp,
        rows: &[&Workload],
    ) -> Option<Vec<f64>> {
        if self.order_has_faulted {
            return None;
        }
        let policy = self.policy;
        let sources = policy.waiting_sources(fleet, now);
        let all: Vec<_> = rows.iter().map(|workload| WaitingRow::new(fleet, workload)).collect();
        let mut totals = vec![0.0; rows.len()];
        for (index, scorer) in policy.indexed_order() {
            let selection = Selection::new(scorer, &all);
            let scores = self.score_waiting(index, sources, &selection.rows)?;
            for (place, score) in selection.places.into_iter().zip(scores) {
                totals[place] += scorer.weight * scorer.counted(score);
            }
        }
        Some(totals)
    }

    /// For each of `rows`, the points that [`ScorerRunner::order_points`] sums, with their reasons.
    /// As in a decision, a fault in giving a reason loses only the reason.
    pub fn order_scores(
        &mut self,
        fleet: &Fleet,
        now: Timestamp,
        rows: &[&Workload],
    ) -> Option<Vec<Vec<Score>>> {
        if self.order_has_faulted {
            return None;
        }
        let policy = self.policy;
        let sources = policy.waiting_sources(fleet, now);
        let all: Vec<_> = rows.iter().map(|workload| WaitingRow::new(fleet, workload)).collect();
        let mut shown = vec![Vec::new(); rows.len()];
        for (index, scorer) in policy.indexed_order() {
            let selection = Selection::new(scorer, &all);
            let scores = self.score_waiting(index, sources, &selection.rows)?;
            let reasons = self.reasons_for(index, &selection.rows, |input, rows, spare| {
                sources.gather(input, rows, spare)
            });
            for ((place, score), reason) in selection.places.into_iter().zip(scores).zip(reasons) {
                shown[place].push(scorer.shown(score, reason));
            }
        }
        Some(shown)
    }

    /// One scorer's checked scores, or `None` if it faults.
    fn score_waiting(
        &mut self,
        index: usize,
        sources: WaitingSources,
        rows: &[&WaitingRow],
    ) -> Option<Vec<f64>> {
        let scorer = self.policy.scorer(index);
        let mut scores = Vec::with_capacity(rows.len());
        for portion in rows.chunks(limits::ORDER_ROWS) {
            let gather = |input: &Input, spare: &mut Spare| sources.gather(input, portion, spare);
            let called = self.call(index, Call::Score, portion.len(), gather, |batch| {
                let answered = one_per_row(scorer.plugin.score(batch)?, batch, "score")?;
                check_range(scorer, portion, &answered)?;
                scores.extend(answered);
                Ok(())
            });
            if called.is_err() {
                self.order_has_faulted = true;
                return None;
            }
        }
        Some(scores)
    }
}

/// Refuses a score outside the scorer's range, which a veto always is. NaN fails both comparisons.
fn check_range(scorer: &Scorer, rows: &[&WaitingRow], scores: &[f64]) -> Result<(), Fault> {
    for (row, &score) in rows.iter().zip(scores) {
        if score < scorer.lowest || score > scorer.highest {
            return Err(out_of_range(scorer, &row.workload.spec.name, score));
        }
    }
    Ok(())
}

impl Policy {
    /// Each scorer under `order`, with its index among all the policy's scorers.
    fn indexed_order(&self) -> impl Iterator<Item = (usize, &Scorer)> {
        (self.scorers.len()..).zip(self.order.iter())
    }

    fn waiting_sources<'a>(&'a self, fleet: &'a Fleet, now: Timestamp) -> WaitingSources<'a> {
        WaitingSources {
            view: self.view(fleet, now, None),
            learned_durations: self.learned_durations,
        }
    }
}
