//! Runs a case through the engine and the sandbox, as a server would.

use std::collections::BTreeMap;

use billet_catalog::{AUDITED, CEILINGS, assemble, check_ceilings};
use billet_engine::answer::{Answer, Code};
use billet_engine::plugin::Plugin;
use billet_engine::policy::{Policy, PolicyError};
use billet_engine::{Explain, Placer};
use billet_sandbox::{Component, Pool};
use serde::Serialize;

use crate::case::{Expect, Score};
use crate::{Case, is_for_order, order};

/// How far a score may be from the one expected.
const TOLERANCE: f64 = 0.001;
/// The number of rows that default limits are meant for.
const SCALE: usize = 5000;

/// The result of one case.
#[derive(Serialize)]
pub struct Checked {
    pub case: String,
    /// Empty if it passed.
    pub failures: Vec<String>,
}

/// What the scorer made of a case's rows.
#[derive(Default)]
pub(crate) struct Findings {
    /// Each row's score and reason; or why the scorer never saw it.
    pub rows: BTreeMap<String, Result<(Score, String), String>>,
    /// The winning node; or all the waiting workloads, the first first.
    pub ranking: Vec<String>,
}

/// Runs the case, and repeats that for as long as `again` returns true. Returns the last findings
/// or the first fault.
pub(crate) fn run(
    name: &str,
    component: &Component,
    case: &Case,
    explain: Explain,
    again: &mut dyn FnMut() -> bool,
    mut wrap: impl FnMut(Pool) -> Box<dyn Plugin>,
) -> Result<Findings, String> {
    let spec = case.policy(name);
    let started = check_ceilings(&spec, CEILINGS).and_then(|()| {
        assemble(name, &spec, std::slice::from_ref(component), |_, pool| wrap(pool))
    });
    let policy = match started {
        // Or only the first round would call the scorer.
        Ok(policy) => policy.keeping_no_scores(),
        Err(_) if !case.is_about_order() && is_for_order(name, component, &case.config) => {
            return Err("it reads `waiting.…` inputs, so the case must list its rows under \
                        `waiting`"
                .to_owned());
        }
        Err(PolicyError::Whole(cause) | PolicyError::Scorer { cause, .. }) => return Err(cause),
    };
    if case.is_about_order() {
        return order::rank(&policy, case, explain, again);
    }
    decide(&policy, case, explain, again).map(|answer| findings(&answer))
}

/// Decides the case's replica.
fn decide(
    policy: &Policy,
    case: &Case,
    explain: Explain,
    again: &mut dyn FnMut() -> bool,
) -> Result<Answer, String> {
    let (fleet, workload) = case.stage()?;
    loop {
        let mut fleet = fleet.clone();
        let mut first_only = || false;
        let placer = Placer::new(&mut fleet, policy, case.now()).explaining(explain);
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
    let findings = run(name, component, case, Explain::All, &mut || false, AUDITED);
    let failures = match (findings, &case.expect.error) {
        (Ok(findings), None) => compare(&findings, &case.expect),
        (Ok(_), Some(part)) => vec![format!("expected an error with {part:?}, but there was none")],
        (Err(error), Some(part)) if error.contains(part) => Vec::new(),
        (Err(error), _) => vec![error],
    };
    Checked { case: case.name.clone(), failures }
}

/// Whether the contract and the limits also hold with the case's rows copied to a large number.
pub fn check_at_scale(name: &str, component: &Component, case: &Case) -> Checked {
    let findings =
        run(name, component, &case.grown(SCALE), Explain::default(), &mut || false, AUDITED);
    Checked {
        case: format!("the contract and the limits hold for {SCALE} {}s", case.row_noun()),
        failures: findings.err().into_iter().collect(),
    }
}

fn findings(answer: &Answer) -> Findings {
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
            Some((_, reason)) if refusal.code == Code::Veto => Ok((Score::Veto, reason.to_owned())),
            _ => Err(refusal.reason.clone()),
        };
        Some((verdict.node.clone(), finding))
    });
    let scored = answer.placements.iter().flat_map(|placement| &placement.candidates).filter_map(
        |candidate| {
            let own = candidate.scores.first()?;
            let score = own.score.map_or(Score::Unknown, Score::Number);
            Some((candidate.node.clone(), Ok((score, own.reason.clone()))))
        },
    );
    let winner = answer.placements.first().map(|placement| placement.node.clone());
    Findings { rows: refused.chain(scored).collect(), ranking: Vec::from_iter(winner) }
}

fn compare(findings: &Findings, expect: &Expect) -> Vec<String> {
    let found = |row: &str| match findings.rows.get(row) {
        Some(Ok((score, reason))) => Ok((*score, reason.as_str())),
        Some(Err(cause)) => Err(cause.as_str()),
        None => Err("it was not considered"),
    };
    let described = |row: &str| match found(row) {
        Ok((score, reason)) => format!("{row} got {score} ({reason})"),
        Err(cause) => format!("{row} was filtered out before scoring: {cause}"),
    };
    let mut failures = Vec::new();
    let winner = findings.ranking.first().map(String::as_str);
    if let Some(expected) = expect.winner.as_deref()
        && winner != Some(expected)
    {
        let actual = winner.map_or("no node won".to_owned(), described);
        failures
            .push(format!("expected {expected} to win, but {actual} and {}", described(expected)));
    }
    let place = |row: &String| findings.ranking.iter().position(|ranked| ranked == row);
    for (first, second) in expect.order.iter().zip(expect.order.iter().skip(1)) {
        if place(first) >= place(second) {
            failures.push(format!(
                "expected {first} before {second}, but {} and {}",
                described(first),
                described(second)
            ));
        }
    }
    for (row, &expected) in &expect.scores {
        let agrees = found(row).is_ok_and(|(score, _)| match (score, expected) {
            (Score::Number(a), Score::Number(b)) => (a - b).abs() <= TOLERANCE,
            (a, b) => a == b,
        });
        if !agrees {
            failures.push(format!("expected {expected}, but {}", described(row)));
        }
    }
    for (row, part) in &expect.reasons {
        let agrees = found(row).is_ok_and(|(_, reason)| reason.contains(part));
        if !agrees {
            failures.push(format!("expected a reason with {part:?}, but {}", described(row)));
        }
    }
    failures
}
