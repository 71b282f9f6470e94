//! Runs a case through the engine and the sandbox, as a server would.

use std::collections::BTreeMap;

use billet_catalog::{AUDITED, CEILINGS, assemble, check_ceilings};
use billet_engine::answer::{Answer, Code};
use billet_engine::plugin::Plugin;
use billet_engine::policy::PolicyError;
use billet_engine::{Explain, Placer};
use billet_sandbox::{Component, Pool};
use serde::Serialize;

use crate::Case;
use crate::case::{Expect, Score};

/// How far a score may be from the one expected.
const TOLERANCE: f64 = 0.001;
/// The fleet that default limits are meant for.
const SCALE: usize = 5000;

/// The result of one case.
#[derive(Serialize)]
pub struct Checked {
    pub case: String,
    /// Empty if it passed.
    pub failures: Vec<String>,
}

/// Decides the case's replica, and repeats that for as long as `again` returns true. Returns the
/// last answer or the first fault.
pub(crate) fn decide(
    name: &str,
    component: &Component,
    case: &Case,
    explain: Explain,
    again: &mut dyn FnMut() -> bool,
    mut wrap: impl FnMut(Pool) -> Box<dyn Plugin>,
) -> Result<Answer, String> {
    let spec = case.policy(name);
    let policy = check_ceilings(&spec, CEILINGS)
        .and_then(|()| assemble(name, &spec, std::slice::from_ref(component), |_, pool| wrap(pool)))
        .map_err(|(PolicyError::Whole(cause) | PolicyError::Scorer { cause, .. })| cause)?
        // Or only the first round would call the scorer.
        .keeping_no_scores();
    let (fleet, workload) = case.stage()?;
    loop {
        let mut fleet = fleet.clone();
        let mut first_only = || false;
        let placer = Placer::new(&mut fleet, &policy, case.now()).explaining(explain);
        let answer = placer.watched(&mut first_only).place([workload.as_str()]);
        if let Some(fault) = answer.faults.first() {
            return Err(fault.error.clone());
        }
        if !again() {
            return Ok(answer);
        }
    }
}

pub fn check(name: &str, component: &Component, case: &Case) -> Checked {
    let answer = decide(name, component, case, Explain::All, &mut || false, AUDITED);
    let failures = match (answer, &case.expect.error) {
        (Ok(answer), None) => compare(&answer, &case.expect),
        (Ok(_), Some(part)) => vec![format!("expected an error with {part:?}, but there was none")],
        (Err(error), Some(part)) if error.contains(part) => Vec::new(),
        (Err(error), _) => vec![error],
    };
    Checked { case: case.name.clone(), failures }
}

/// Whether the contract and the limits also hold with the case's nodes copied to a large fleet.
pub fn check_at_scale(name: &str, component: &Component, case: &Case) -> Checked {
    let answer =
        decide(name, component, &case.grown(SCALE), Explain::default(), &mut || false, AUDITED);
    Checked {
        case: format!("the contract and the limits hold for {SCALE} nodes"),
        failures: answer.err().into_iter().collect(),
    }
}

/// Each node's score and reason; or why the scorer never saw it.
fn findings(answer: &Answer) -> BTreeMap<&str, Result<(Score, &str), &str>> {
    let lost = answer.unplaced.first().map(|replica| &replica.verdicts);
    let verdicts = answer
        .placements
        .first()
        .map(|placement| &placement.verdicts)
        .or(lost)
        .into_iter()
        .flatten();
    let refused = verdicts.filter_map(|verdict| {
        let refusal = verdict.refusals.first()?;
        let finding = match refusal.reason.split_once(": ") {
            Some((_, reason)) if refusal.code == Code::Veto => Ok((Score::Veto, reason)),
            _ => Err(refusal.reason.as_str()),
        };
        Some((verdict.node.as_str(), finding))
    });
    let scored = answer.placements.iter().flat_map(|placement| &placement.candidates).filter_map(
        |candidate| {
            let own = candidate.scores.first()?;
            let score = own.score.map_or(Score::Unknown, Score::Number);
            Some((candidate.node.as_str(), Ok((score, own.reason.as_str()))))
        },
    );
    refused.chain(scored).collect()
}

fn compare(answer: &Answer, expect: &Expect) -> Vec<String> {
    let findings = findings(answer);
    let found = |node: &str| findings.get(node).copied().unwrap_or(Err("it was not considered"));
    let described = |node: &str| match found(node) {
        Ok((score, reason)) => format!("{node} got {score} ({reason})"),
        Err(cause) => format!("{node} was filtered out before scoring: {cause}"),
    };
    let mut failures = Vec::new();
    let winner = answer.placements.first().map(|placement| placement.node.as_str());
    if let Some(expected) = expect.winner.as_deref()
        && winner != Some(expected)
    {
        let actual = winner.map_or("no node won".to_owned(), described);
        failures
            .push(format!("expected {expected} to win, but {actual} and {}", described(expected)));
    }
    for (node, &expected) in &expect.scores {
        let agrees = found(node).is_ok_and(|(score, _)| match (score, expected) {
            (Score::Number(a), Score::Number(b)) => (a - b).abs() <= TOLERANCE,
            (a, b) => a == b,
        });
        if !agrees {
            failures.push(format!("expected {expected}, but {}", described(node)));
        }
    }
    for (node, part) in &expect.reasons {
        let agrees = found(node).is_ok_and(|(_, reason)| reason.contains(part));
        if !agrees {
            failures.push(format!("expected a reason with {part:?}, but {}", described(node)));
        }
    }
    failures
}
