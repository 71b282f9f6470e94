//! Scores a lockstep workload's members, each beside the others.

use crate::decide::decision::{Decision, ScorerRunner};
use crate::fleet::{NodeId, NodeSet};
use crate::model::Explain;
use crate::model::answer::{Group, Member};
use crate::model::spec::WorkloadSpec;
use crate::schedule::Pass;

pub(super) fn score_group(pass: &mut Pass, spec: &WorkloadSpec) -> Group {
    pass.warn_of_unknown_policy(spec);
    let with_replicas = pass.fleet().clone();
    let replicas = &pass.workload(spec).replicas;
    let running = NodeSet::of(with_replicas.node_count(), replicas.iter().map(|&(_, node)| node));
    let mut members = running.clone();
    // With no count, a node that matches is a member even if it has no room.
    if spec.follows_nodes() {
        members.add(&pass.request(spec).filters.suited(pass.view(spec), None));
    }
    let mut nodes: Vec<NodeId> = members.iter().collect();
    nodes.sort_by_key(|&node| with_replicas.name(node));

    let removals: Vec<_> = replicas
        .iter()
        .map(|&(replica, node)| pass.removal(&spec.name, replica, node, ""))
        .collect();
    let with_reasons = pass.explain != Explain::Best(0);
    let members = pass.without(removals, |pass| {
        let mut request = pass.request(spec).among_members(&with_replicas);
        request.filters.keep_evicting();
        request.filters.confine(members);
        pass.decide(&request, |decision, runner| {
            score_members(decision, runner, &nodes, &running, with_reasons)
        })
    });
    Group { score: members.iter().fold(0.0, |sum, member| sum + member.score), members }
}

/// A member that has no replica, or that would now be refused one, scores 0.
fn score_members(
    decision: &Decision,
    runner: &mut ScorerRunner,
    nodes: &[NodeId],
    running: &NodeSet,
    with_reasons: bool,
) -> Vec<Member> {
    let is_able = |node: NodeId| running.contains(node) && decision.feasible.contains(node);
    let mut to_explain = Vec::new();
    if with_reasons {
        to_explain.extend(nodes.iter().copied().filter(|&node| is_able(node)));
    }
    let mut explained = decision.explain(&to_explain, runner).into_iter();
    let mut members = Vec::new();
    for (&node, refusals) in nodes.iter().zip(decision.refusals(nodes, runner)) {
        let name = decision.name(node).to_owned();
        if !is_able(node) {
            let cause = refusals.first().map_or("it has no replica", |refusal| &refusal.reason);
            members.push(Member {
                node: name,
                score: 0.0,
                reason: format!("cannot run it: {cause}"),
            });
            continue;
        }
        let scores = explained.next().map(|candidate| candidate.scores).unwrap_or_default();
        let reasons: Vec<String> = scores.into_iter().map(|score| score.reason).collect();
        let reason = if reasons.is_empty() { "runs it".to_owned() } else { reasons.join("; ") };
        members.push(Member { node: name, score: decision.total(node), reason });
    }
    members
}
