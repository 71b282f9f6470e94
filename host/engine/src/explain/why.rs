//! Why one node won, lost or was refused.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::decide::decision::{Decision, ScorerRunner};
use crate::fleet::ChangeError;
use crate::fleet::NodeId;
use crate::model::Explain;
use crate::model::answer::{Candidate, FaultReport, PolicyId, Refusal, Removal};
use crate::model::spec::WorkloadSpec;
use crate::schedule::Placer;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Won,
    Lost,
    Refused,
    /// A scorer faulted, and its `on_fault` left no winner.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub scorer: String,
    /// The node's points less the rival's.
    pub points: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WeightChange {
    pub scorer: String,
    pub from: f64,
    pub to: f64,
}

impl Placer<'_> {
    /// Runs a pass over `workload` and those `beside` it as far as `workload`, and looks at `node`
    /// in one of its decisions: that of `replica`, else one that the node won, else the first.
    pub fn why<'n>(
        self,
        beside: impl IntoIterator<Item = &'n str>,
        workload: &'n str,
        node: &str,
        replica: Option<u32>,
    ) -> Result<Why, ChangeError> {
        let spec = self.fleet.require_workload(workload)?.spec.clone();
        let node = self.fleet.require_node(node)?;
        let mut placer = self.explaining(Explain::Best(0));
        let name = placer.fleet.name(node).to_owned();
        let note = placer.run_up_to(beside, workload, &name);
        placer.turn_to(&spec);
        placer.runner().faults.clear();

        let placed = placer.workload(&spec);
        let here = placed.replicas.iter().find(|&&(_, on)| on == node);
        let existing = match replica {
            Some(replica) => placed.position(replica).ok().map(|at| &placed.replicas[at]),
            None if placed.missing() == Some(0) => here.or(placed.replicas.first()),
            None if spec.follows_nodes() => here,
            None => None,
        };
        let why = match existing.copied() {
            Some((replica, runs_on)) => {
                let runs_on = placer.fleet.name(runs_on).to_owned();
                placer.remove(Removal {
                    workload: workload.to_owned(),
                    replica,
                    node: runs_on.clone(),
                    reason: String::new(),
                });
                let runs_on = Some(runs_on);
                let request = placer.request(&spec);
                Why {
                    runs_on,
                    ..placer.decide(&request, |decision, runner| {
                        Why::of(decision, runner, node, replica)
                    })
                }
            }
            None => placer.why_new(&spec, node, replica)?,
        };
        Ok(Why { faults: std::mem::take(&mut placer.runner().faults), note, ..why })
    }

    fn why_new(
        &mut self,
        spec: &Arc<WorkloadSpec>,
        node: NodeId,
        wanted: Option<u32>,
    ) -> Result<Why, ChangeError> {
        let workload = self.workload(spec);
        let missing = workload.missing().unwrap_or(self.fleet.node_count()).max(1);
        let numbers: Vec<u32> = workload.free_numbers().take(missing).collect();
        if let Some(replica) = wanted.filter(|replica| !numbers.contains(replica)) {
            return Err(ChangeError::Invalid(format!(
                "workload {:?} has no replica {replica}",
                spec.name
            )));
        }
        let mut request = self.request(spec);
        let mut found = None;
        for replica in numbers {
            let (winner, settled) = self.decide(&request, |decision, runner| {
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
                Some(winner) if !settled && self.tick() => {
                    _ = self.allocate(&mut request, winner, None)
                }
                _ => break,
            }
        }
        found.ok_or_else(|| {
            ChangeError::Conflict("the pass was stopped before it reached that replica".to_owned())
        })
    }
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
        let rival = place.and_then(|place| ranking.get(usize::from(place == 0))).filter(|_| !alone);
        let rows: Vec<NodeId> =
            place.map(|place| ranking[place]).into_iter().chain(rival.copied()).collect();
        let mut shown = decision.explain(&rows, runner).into_iter();
        let (candidate, rival) = (shown.next(), shown.next());
        let pair = candidate.as_ref().zip(rival.as_ref());
        Self {
            policy: runner.policy.id.clone(),
            workload: decision.request.workload.name.clone(),
            replica,
            node: decision.view.fleet.name(node).to_owned(),
            outcome,
            runs_on: None,
            winner: ranking.first().filter(|_| !alone).map(|&row| decision.name(row).to_owned()),
            feasible: ranking.len(),
            rank: place.map(|place| place + 1),
            margin: pair.map(|(own, rival)| own.total - rival.total),
            differences: pair.map(|(own, rival)| differences(own, rival)).unwrap_or_default(),
            weight_change: (outcome == Standing::Lost)
                .then(|| smallest_change(decision, rows[0]))
                .flatten(),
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

fn smallest_change(decision: &Decision, row: NodeId) -> Option<WeightChange> {
    let changes = decision.ballots.iter().enumerate().filter_map(|(at, ballot)| {
        let to = winning_weight(decision, at, row)?;
        Some(WeightChange { scorer: ballot.scorer.name.clone(), from: ballot.scorer.weight, to })
    });
    changes.min_by(|a, b| (a.to - a.from).abs().total_cmp(&(b.to - b.from).abs()))
}

/// The weight for one ballot, nearest to its present one, under which `row` beats every other row.
fn winning_weight(decision: &Decision, at: usize, row: NodeId) -> Option<f64> {
    let ballot = &decision.ballots[at];
    let (weight, score) =
        (ballot.scorer.weight, |row: NodeId| ballot.scorer.counted(ballot.score(row)));
    // Totals are linear in the weight, so each rival bounds it from one side.
    let (mut low, mut high) = (0.0_f64, limits::WEIGHT);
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

fn wins(decision: &Decision, changed: usize, weight: f64, row: NodeId) -> bool {
    let total = |row: NodeId| {
        decision.ballots.iter().enumerate().fold(0.0, |total, (at, ballot)| {
            let weight = if at == changed { weight } else { ballot.scorer.weight };
            total + weight * ballot.scorer.counted(ballot.score(row))
        })
    };
    let own = total(row);
    decision.feasible.iter().all(|rival| {
        let theirs = total(rival);
        own > theirs || (own == theirs && decision.name(row) <= decision.name(rival))
    })
}
