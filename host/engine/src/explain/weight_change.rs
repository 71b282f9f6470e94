//! Finds the smallest change to one scorer's weight that would make a losing node win.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::decide::decision::Decision;
use crate::fleet::NodeId;

/// A new weight for one scorer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WeightChange {
    pub scorer: String,
    pub from: f64,
    pub to: f64,
}

pub(super) fn smallest_change(decision: &Decision, row: NodeId) -> Option<WeightChange> {
    let changes = decision.scores.iter().enumerate().filter_map(|(at, scores)| {
        let to = winning_weight(decision, at, row)?;
        Some(WeightChange { scorer: scores.scorer.name.clone(), from: scores.scorer.weight, to })
    });
    changes.min_by(|a, b| (a.to - a.from).abs().total_cmp(&(b.to - b.from).abs()))
}

/// The weight for one scorer, nearest to its present one, under which `row` beats every other row.
fn winning_weight(decision: &Decision, at: usize, row: NodeId) -> Option<f64> {
    let scores = &decision.scores[at];
    let weight = scores.scorer.weight;
    let score = |row: NodeId| scores.scorer.counted(scores.score(row));
    // Totals are linear in the weight, so each rival bounds it from one side.
    let mut low = 0.0_f64;
    let mut high = limits::WEIGHT;
    for rival in decision.feasible.iter() {
        let lead = score(row) - score(rival);
        let level_at = weight + (decision.total(rival) - decision.total(row)) / lead;
        if lead > 0.0 {
            low = low.max(level_at);
        } else if lead < 0.0 {
            high = high.min(level_at);
        }
    }
    // Try round numbers next to the bound, and believe only the real sum.
    let nearest = weight.clamp(low.min(high), high).max(0.0);
    (2..=9).find_map(|digits| {
        let scale = 10_f64.powi(digits);
        let tries = [-1.0, 0.0, 1.0].map(|step| ((nearest * scale).round() + step) / scale + 0.0);
        let valid = tries
            .into_iter()
            .filter(|&to| (0.0..=limits::WEIGHT).contains(&to) && wins(decision, at, to, row));
        valid.min_by(|a, b| (a - weight).abs().total_cmp(&(b - weight).abs()))
    })
}

/// Whether `row` wins if the scorer at index `changed` has `weight`.
fn wins(decision: &Decision, changed: usize, weight: f64, row: NodeId) -> bool {
    let total = |row: NodeId| {
        decision.scores.iter().enumerate().fold(0.0, |total, (at, scores)| {
            let weight = if at == changed { weight } else { scores.scorer.weight };
            total + weight * scores.scorer.counted(scores.score(row))
        })
    };
    let own = total(row);
    decision.feasible.iter().all(|rival| {
        let theirs = total(rival);
        own > theirs || (own == theirs && decision.name(row) <= decision.name(rival))
    })
}
