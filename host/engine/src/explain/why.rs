//! Why one node won, lost or was refused.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::weight_change::WeightChange;
use super::weight_change::smallest_change;
use crate::base::wording::some_of;
use crate::decide::decision::{Decision, ScorerRunner};
use crate::fleet::{NodeId, Workload};
use crate::model::Explain;
use crate::model::answer::{Candidate, FaultReport, PolicyId, Refusal};
use crate::model::change::ChangeError;
use crate::model::spec::{Kind, WorkloadSpec};
use crate::schedule::queue::lineup::Unit;
use crate::schedule::{Pass, evict, fill, quota, rounds, turn};

/// How one node fared in the decision about one replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Why {
    pub policy: PolicyId,
    pub workload: String,
    pub replica: u32,
    pub node: String,
    pub outcome: Standing,
    /// Where the replica already runs, if it does. It is weighed as if it were placed afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs_on: Option<String>,
    pub winner: Option<String>,
    pub feasible: usize,
    /// The node's place among the feasible ones, from 1.
    pub rank: Option<usize>,
    pub candidate: Option<Candidate>,
    /// The winner; or, if this node won, the runner-up.
    pub rival: Option<Candidate>,
    /// The node's total less the rival's.
    pub margin: Option<f64>,
    /// The scorers that made the margin, the largest part first.
    pub differences: Vec<Difference>,
    pub refusals: Vec<Refusal>,
    /// The smallest change to a single weight that would make the node win this decision.
    pub weight_change: Option<WeightChange>,
    /// What preemption, or the rest of its group, makes of this decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub faults: Vec<FaultReport>,
    /// What the workload asks for, and the decision left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What became of a node in a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Won,
    Lost,
    Refused,
    /// A scorer faulted, and its `on_fault` left no winner.
    Failed,
}

/// One scorer's part of the margin between two nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub scorer: String,
    /// The node's points less the rival's.
    pub points: f64,
}

pub(crate) fn why<'n>(
    pass: &mut Pass,
    beside: impl IntoIterator<Item = &'n str>,
    workload: &'n str,
    node: &str,
    replica: Option<u32>,
) -> Result<Why, ChangeError> {
    let spec = pass.fleet().require_workload(workload)?.spec.clone();
    let id = pass.fleet().require_node(node)?;
    pass.explain = Explain::Best(0);
    let note = run_up_to(pass, beside, workload, node);
    pass.policies.runner_of(&spec).faults.clear();

    let mut why = match placed_replica(pass.workload(&spec), id, replica) {
        Some((replica, runs_on)) => {
            pass.remove(pass.removal(workload, replica, runs_on, ""));
            let request = pass.request(&spec);
            let why =
                pass.decide(&request, |decision, runner| Why::of(decision, runner, id, replica));
            Why { runs_on: Some(pass.fleet().name(runs_on).to_owned()), ..why }
        }
        None => why_new(pass, &spec, id, replica)?,
    };
    why.faults = std::mem::take(&mut pass.policies.runner_of(&spec).faults);
    why.note = note;
    Ok(why)
}

/// The replica that the question is about, and its node, if it is about one that runs already.
fn placed_replica(workload: &Workload, node: NodeId, asked: Option<u32>) -> Option<(u32, NodeId)> {
    let here = workload.replicas.iter().find(|&&(_, on)| on == node);
    let found = match asked {
        Some(replica) => workload.position(replica).ok().map(|at| &workload.replicas[at]),
        None if workload.missing() == Some(0) => here.or(workload.replicas.first()),
        None if workload.spec.follows_nodes() => here,
        None => None,
    };
    found.copied()
}

/// Evicts, and serves those of `names` that come before `last`. Returns a note on `last` and `node`.
fn run_up_to<'n>(
    pass: &mut Pass,
    names: impl IntoIterator<Item = &'n str>,
    last: &'n str,
    node: &str,
) -> Option<String> {
    evict::evict_invalid(pass, true);
    let mut lineup = rounds::line_up(pass, names.into_iter().chain([last]));
    while let Some(unit) = lineup.pop_unit(pass) {
        let Some(at) = unit.iter().position(|spec| spec.name == last) else {
            turn::serve(pass, &unit);
            continue;
        };
        let note = foresee(pass, &unit, &unit[at], node);
        for earlier in &unit[..at] {
            fill::fill(pass, earlier, None);
        }
        return note;
    }
    None
}

/// What its whole turn would come to that one decision does not show.
fn foresee(pass: &mut Pass, unit: &Unit, spec: &WorkloadSpec, node: &str) -> Option<String> {
    if let Some(over) = quota::limit_reached(pass, unit) {
        return Some(format!("It is not placed, since {over}"));
    }
    let is_group = spec.gang().is_some() || spec.kind == Kind::Lockstep;
    if !is_group && !pass.policies.let_preempt(spec) {
        return None;
    }
    let start = pass.checkpoint();
    turn::serve(pass, unit);
    let preemption = pass.answer.placements[start.placements..].iter().find(|placement| {
        placement.workload == spec.name && placement.node == node && !placement.preempted.is_empty()
    });
    let mut note = None;
    if let Some(placement) = preemption {
        let victims = placement.preempted.iter().take(5);
        let victims = victims.map(|victim| format!("{}/{}", victim.workload, victim.replica));
        let victims = some_of(victims, placement.preempted.len());
        note = Some(format!(
            "{}/{} takes {node} by preempting {victims}",
            spec.name, placement.replica
        ));
    } else if is_group && let Some(lost) = pass.attempts.shortfall(pass.workload(spec)) {
        note = Some(format!("It is not placed, since {}", lost.reason));
    }
    pass.roll_back(&start);
    note
}

/// Places missing replicas one by one, until it comes to the decision that is asked about.
fn why_new(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    node: NodeId,
    wanted: Option<u32>,
) -> Result<Why, ChangeError> {
    let workload = pass.workload(spec);
    let missing = workload.missing().unwrap_or(pass.fleet().node_count()).max(1);
    let numbers: Vec<u32> = workload.free_numbers().take(missing).collect();
    if let Some(replica) = wanted.filter(|replica| !numbers.contains(replica)) {
        return Err(ChangeError::Invalid(format!(
            "workload {:?} has no replica {replica}",
            spec.name
        )));
    }
    let mut request = pass.request(spec);
    let mut found = None;
    for replica in numbers {
        let (winner, settled) = pass.decide(&request, |decision, runner| {
            let winner = decision.best(1).pop();
            // With no winner the fleet stays as it is, so this is every later replica's decision too.
            let settled = match wanted {
                Some(wanted) => wanted == replica || winner.is_none(),
                None => winner == Some(node) || decision.request.takes_every_node(),
            };
            if settled || (found.is_none() && wanted.is_none()) {
                found = Some(Why::of(decision, runner, node, wanted.unwrap_or(replica)));
            }
            (winner, settled)
        });
        match winner {
            Some(winner) if !settled && pass.tick() => {
                pass.allocate(&mut request, winner, None);
            }
            _ => break,
        }
    }
    found.ok_or_else(|| {
        ChangeError::Conflict("the pass was stopped before it reached that replica".to_owned())
    })
}
impl Why {
    fn of(decision: &Decision, runner: &mut ScorerRunner, node: NodeId, replica: u32) -> Self {
        let ranking = decision.best(usize::MAX);
        let place = ranking.iter().position(|&row| row == node);
        let refusals = decision.refusals(&[node], runner).concat();
        let alone = decision.request.takes_every_node();
        let outcome = match place {
            Some(place) if place == 0 || alone => Standing::Won,
            Some(_) => Standing::Lost,
            None if refusals.is_empty() => Standing::Failed,
            None => Standing::Refused,
        };
        // Where every node gets a replica, none has a rival and none is the winner.
        let winner = if alone { None } else { ranking.first() };
        let mut rows = Vec::new();
        if let Some(place) = place {
            rows.push(node);
            let rival = if place == 0 && !alone { ranking.get(1) } else { winner };
            rows.extend(rival);
        }
        let mut shown = decision.explain(&rows, runner).into_iter();
        let candidate = shown.next();
        let rival = shown.next();
        let pair = candidate.as_ref().zip(rival.as_ref());
        let weight_change =
            if outcome == Standing::Lost { smallest_change(decision, node) } else { None };
        Self {
            policy: runner.policy.id.clone(),
            workload: decision.request.workload.name.clone(),
            replica,
            node: decision.view.fleet.name(node).to_owned(),
            outcome,
            runs_on: None,
            winner: winner.map(|&row| decision.name(row).to_owned()),
            feasible: ranking.len(),
            rank: place.map(|place| place + 1),
            margin: pair.map(|(own, rival)| own.total - rival.total),
            differences: pair.map(|(own, rival)| differences(own, rival)).unwrap_or_default(),
            weight_change,
            candidate,
            rival,
            refusals,
            faults: Vec::new(),
            warnings: decision.request.workload.unmodelled_warnings(),
            note: None,
        }
    }
}

fn differences(own: &Candidate, rival: &Candidate) -> Vec<Difference> {
    let pairs =
        own.scores.iter().zip(&rival.scores).filter(|(own, rival)| own.points != rival.points);
    let mut differences: Vec<Difference> = pairs
        .map(|(own, rival)| Difference {
            scorer: own.scorer.clone(),
            points: own.points - rival.points,
        })
        .collect();
    differences.sort_by(|a, b| b.points.abs().total_cmp(&a.points.abs()));
    differences
}
