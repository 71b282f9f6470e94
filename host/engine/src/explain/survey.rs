//! One decision in full, for another scheduler to act on.

use crate::decide::decision::Request;
use crate::fleet::ChangeError;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::{Answer, Code, Placement, Refusal};
use crate::model::spec::WorkloadSpec;
use crate::schedule::Placer;
use crate::schedule::outcome::Outcome;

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

impl Placer<'_> {
    /// The decision about a declared workload's next replica, and nothing else: no booking, no answer.
    pub fn preview(mut self, workload: &str) -> Result<Option<Placement>, ChangeError> {
        let spec = self.fleet.require_workload(workload)?.spec.clone();
        self.turn_to(&spec);
        Ok(match self.choose(&mut self.request(&spec)) {
            Outcome::Won(winners) => winners.into_iter().next().map(|it| it.1),
            Outcome::Lost(_) => None,
        })
    }

    /// Waives on the `offered` nodes what the scheduler of `source` has checked already. Its view is
    /// the newer one, and it knows of resources that the fleet does not. It cannot know of the
    /// workloads that are not its own, so what they take and forbid still counts.
    fn trust(&self, request: &mut Request, offered: &NodeSet, source: &str) {
        let is_unknown_to_it = |spec: &WorkloadSpec| spec.source.as_deref() != Some(source);
        let asking = request.workload.clone();
        while request.filters.drop_preferences() {}
        for code in [Code::Taint, Code::Constraint, Code::Skew] {
            request.filters.waive(code, offered);
        }

        let others = self.fleet.workloads().with_anti_affinity().map(|other| &*other.spec);
        let is_shunned = others
            .filter(|other| other.name != asking.name && is_unknown_to_it(other))
            .any(|other| {
                other
                    .anti_affinity
                    .iter()
                    .any(|rule| other.selects(rule.selector.as_ref(), &asking))
            });
        if !is_shunned {
            request.filters.waive(Code::AntiAffinity, offered);
        }

        let mut full = request.filters.refused_for(self.view(self.fleet), Code::Insufficient);
        full.keep(offered);
        let known_to_it = full.iter().filter(|&node| {
            let node = self.fleet.node(node);
            let takes_what_is_short = |other: &WorkloadSpec| {
                asking.resources().any(|resource| {
                    let room = node.ledger.account(resource).map_or(0, |account| account.room());
                    node.ledger.need(&asking, resource) > room
                        && other.resources().any(|taken| taken == resource)
                })
            };
            let residents = node.residents().iter().map(|resident| &resident.workload);
            let standbys = node.standbys().iter().map(|standby| &standby.workload);
            !residents
                .chain(standbys)
                .any(|other| is_unknown_to_it(other) && takes_what_is_short(other))
        });
        request
            .filters
            .waive(Code::Insufficient, &NodeSet::of(self.fleet.node_count(), known_to_it));
    }

    /// Weighs for a declared workload's next replica the nodes that the scheduler of `source` has
    /// `offered`, since they passed its own filters.
    pub fn survey(
        mut self,
        workload: &str,
        offered: &[&str],
        source: &str,
    ) -> Result<Survey, ChangeError> {
        let spec = self.fleet.require_workload(workload)?.spec.clone();
        self.turn_to(&spec);
        let nodes: Vec<Option<NodeId>> = offered.iter().map(|it| self.fleet.node_id(it)).collect();
        let (mut request, explain) = (self.request(&spec), self.explain);
        let offered = NodeSet::of(self.fleet.node_count(), nodes.iter().flatten().copied());
        self.trust(&mut request, &offered, source);
        request.filters.offer(offered);

        let (outcome, mut survey) = self.decide(&request, |decision, runner| {
            let known =
                nodes.iter().enumerate().filter_map(|(place, node)| Some((place, (*node)?)));
            let (feasible, others): (Vec<_>, Vec<_>) =
                known.partition(|it| decision.feasible.contains(it.1));
            let refusals =
                decision.refusals(&others.iter().map(|it| it.1).collect::<Vec<_>>(), runner);
            let refused =
                others.iter().zip(refusals).map(|(it, all)| (it.0, all.into_iter().next()));
            let unknown =
                (0..nodes.len()).filter(|&place| nodes[place].is_none()).map(|it| (it, None));
            let survey = Survey {
                answer: Answer::default(),
                totals: feasible
                    .into_iter()
                    .map(|(place, node)| (place, decision.total(node)))
                    .collect(),
                refused: refused.chain(unknown).collect(),
                is_narrowed: decision.rejected.iter().any(|it| it.code == Code::Pinned),
            };
            (Outcome::of(decision, runner, explain), survey)
        });
        let lost = match outcome {
            Outcome::Won(winners) => {
                winners.into_iter().take(1).for_each(|(_, it)| self.report_placement(it));
                None
            }
            Outcome::Lost(lost) => Some(lost),
        };
        self.turns.record(&spec, self.seat, lost, None, 0);
        survey.answer = self.finish();
        Ok(survey)
    }
}
