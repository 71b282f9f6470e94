//! Scores a lockstep workload's members, each beside the others.

use crate::fleet::{NodeId, NodeSet};
use crate::model::Explain;
use crate::model::answer::{Group, Member, Refusal};
use crate::model::spec::WorkloadSpec;
use crate::schedule::Placer;

impl Placer<'_> {
    pub(crate) fn group(&mut self, spec: &WorkloadSpec) -> Group {
        self.turn_to(spec);
        let (real, replicas) = (self.fleet.clone(), self.workload(spec).replicas.clone());
        let running = NodeSet::of(real.node_count(), replicas.iter().map(|it| it.1));
        let mut members = running.clone();
        // With no count, a node that matches is a member even if it has no room.
        if spec.follows_nodes() {
            members.add(&self.request(spec).filters.suited(self.view(&real), None));
        }
        let mut nodes: Vec<NodeId> = members.iter().collect();
        nodes.sort_by_key(|&node| real.name(node));

        let removals: Vec<_> =
            replicas.into_iter().map(|it| self.removal(&spec.name, it, "")).collect();
        let worded = self.explain != Explain::Best(0);
        let members: Vec<Member> = self.without(removals, |placer| {
            let mut request = placer.request(spec).among_members(&real);
            request.filters.keep_evicting();
            request.filters.confine(members);
            placer.decide(&request, |decision, runner| {
                let able =
                    |node: &NodeId| running.contains(*node) && decision.feasible.contains(*node);
                let rows: Vec<NodeId> =
                    nodes.iter().copied().filter(|it| worded && able(it)).collect();
                let mut explained = decision.explain(&rows, runner).into_iter();
                let member = |(node, refusals): (&NodeId, Vec<Refusal>)| {
                    let (score, reason) = match able(node) {
                        true => {
                            let scores = explained.next().into_iter().flat_map(|it| it.scores);
                            let reasons: Vec<String> = scores.map(|it| it.reason).collect();
                            (
                                decision.total(*node),
                                if reasons.is_empty() {
                                    "runs it".to_owned()
                                } else {
                                    reasons.join("; ")
                                },
                            )
                        }
                        false => (
                            0.0,
                            format!(
                                "cannot run it: {}",
                                refusals.first().map_or("it has no replica", |it| &it.reason)
                            ),
                        ),
                    };
                    Member { node: real.name(*node).to_owned(), score, reason }
                };
                nodes.iter().zip(decision.refusals(&nodes, runner)).map(member).collect()
            })
        });
        Group { score: members.iter().fold(0.0, |sum, it| sum + it.score), members }
    }
}
