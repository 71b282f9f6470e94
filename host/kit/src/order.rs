//! Runs a case whose rows are waiting workloads.

use billet_engine::Explain;
use billet_engine::policy::Policy;

use crate::Case;
use crate::case::Score;
use crate::check::Findings;

/// Scores the case's waiting workloads, and repeats that for as long as `again` returns true.
/// Equal points go by time of submission and then by name, as in a queue.
pub(crate) fn rank(
    policy: &Policy,
    case: &Case,
    explain: Explain,
    again: &mut dyn FnMut() -> bool,
) -> Result<Findings, String> {
    let fleet = case.stage_waiting()?;
    let score = || {
        let names = case.waiting.iter().map(|spec| spec.name.as_str());
        policy.try_order(&fleet, case.now(), names, explain.count()).map_err(|fault| fault.error)
    };
    let mut scores = score()?;
    while again() {
        scores = score()?;
    }
    // The policy has one scorer, so each row has one score.
    let mut rows: Vec<_> = case.waiting.iter().zip(scores.into_iter().flatten()).collect();
    rows.sort_by_key(|(spec, _)| (spec.submitted_at, &spec.name));
    rows.sort_by(|(_, first), (_, second)| second.points.total_cmp(&first.points));

    let mut findings = Findings::default();
    for (spec, shown) in rows {
        let score = shown.score.map_or(Score::Unknown, Score::Number);
        findings.rows.insert(spec.name.clone(), Ok((score, shown.reason)));
        findings.ranking.push(spec.name.clone());
    }
    Ok(findings)
}
