//! One decision in full, for another scheduler to act on.

use super::answer;
use crate::decide::decision::{Decision, Request, ScorerRunner};
use crate::fleet::{Node, NodeId, NodeSet};
use crate::model::answer::{Answer, Code, Refusal};
use crate::model::change::ChangeError;
use crate::model::spec::WorkloadSpec;
use crate::schedule::Pass;
use crate::schedule::choose::Outcome;

/// What Billet makes of each node that another scheduler has offered.
pub struct Survey {
    /// With one placement or one unplaced replica. The fleet is not changed.
    pub answer: Answer,
    /// The total of each feasible node, by its place among those offered.
    pub totals: Vec<(usize, f64)>,
    /// Why each of the others is refused. Nothing for one that the fleet lacks.
    pub refused: Vec<(usize, Option<Refusal>)>,
    /// Whether a node that was not offered would have passed the filters.
    pub is_narrowed: bool,
}

pub(crate) fn survey(
    mut pass: Pass,
    workload: &str,
    offered: &[&str],
    source: &str,
) -> Result<Survey, ChangeError> {
    let fleet = pass.fleet();
    let spec = fleet.require_workload(workload)?.spec.clone();
    let nodes: Vec<Option<NodeId>> = offered.iter().map(|name| fleet.node_id(name)).collect();
    let offered = NodeSet::of(fleet.node_count(), nodes.iter().flatten().copied());
    pass.warn_of_unknown_policy(&spec);
    let mut request = pass.request(&spec);
    trust(&pass, &mut request, &offered, source);
    request.filters.offer(offered);

    let explain = pass.explain;
    let (mut survey, outcome) = pass.decide(&request, |decision, runner| {
        (Survey::of(decision, runner, &nodes), Outcome::of(decision, runner, explain))
    });
    let lost = match outcome {
        Outcome::Won(winners) => {
            if let Some((_, placement)) = winners.into_iter().next() {
                pass.report_placement(&spec, placement);
            }
            None
        }
        Outcome::Lost(lost) => Some(lost),
    };
    pass.attempts.record(&spec, lost, None, 0);
    survey.answer = answer::write(pass);
    Ok(survey)
}

impl Survey {
    /// All but the answer. `offered` has None for each node that the fleet lacks.
    fn of(decision: &Decision, runner: &mut ScorerRunner, offered: &[Option<NodeId>]) -> Self {
        let mut totals = Vec::new();
        let mut refused_places = Vec::new();
        let mut refused_nodes = Vec::new();
        let mut unknown = Vec::new();
        for (place, &node) in offered.iter().enumerate() {
            match node {
                Some(node) if decision.feasible.contains(node) => {
                    totals.push((place, decision.total(node)));
                }
                Some(node) => {
                    refused_places.push(place);
                    refused_nodes.push(node);
                }
                None => unknown.push((place, None)),
            }
        }
        let refusals = decision.refusals(&refused_nodes, runner);
        let first_refusals = refusals.into_iter().map(|all| all.into_iter().next());
        Self {
            answer: Answer::default(),
            totals,
            refused: refused_places.into_iter().zip(first_refusals).chain(unknown).collect(),
            is_narrowed: decision.rejected.iter().any(|rejection| rejection.code == Code::Pinned),
        }
    }
}

/// Waives on the `offered` nodes what the scheduler of `source` has checked already. Its view is
/// the newer one, and it knows of resources that the fleet does not. It cannot know of the
/// workloads that are not its own, so what they take and forbid still counts.
fn trust(pass: &Pass, request: &mut Request, offered: &NodeSet, source: &str) {
    let fleet = pass.fleet();
    let asking = request.workload.clone();
    let is_unknown_to_it = |spec: &WorkloadSpec| spec.run_by() != Some(source);
    request.filters.drop_all_preferences();
    for code in [Code::Taint, Code::Constraint, Code::Affinity, Code::Skew] {
        request.filters.waive(code, offered);
    }

    let shuns_it = |other: &WorkloadSpec| {
        other.name != asking.name
            && is_unknown_to_it(other)
            && other.anti_affinity.iter().any(|rule| other.selects(rule.selector.as_ref(), &asking))
    };
    if !fleet.workloads().with_anti_affinity().any(|other| shuns_it(&other.spec)) {
        request.filters.waive(Code::AntiAffinity, offered);
    }

    let mut full = request.filters.refused_for(pass.view(&asking), Code::Insufficient);
    full.keep(offered);
    let known_to_it = full.iter().filter(|&node| {
        let node = fleet.node(node);
        let residents = node.residents().iter().map(|resident| &resident.workload);
        let standbys = node.standbys().iter().map(|standby| &standby.workload);
        let mut unknown = residents.chain(standbys).filter(|other| is_unknown_to_it(other));
        !unknown.any(|other| takes_what_is_short(node, other, &asking))
    });
    request.filters.waive(Code::Insufficient, &NodeSet::of(fleet.node_count(), known_to_it));
}

/// Whether `other` takes any resource that `node` has too little of for `asking`.
fn takes_what_is_short(node: &Node, other: &WorkloadSpec, asking: &WorkloadSpec) -> bool {
    asking.resources().any(|resource| {
        node.ledger.lacks(asking, resource) && other.resources().any(|taken| taken == resource)
    })
}
