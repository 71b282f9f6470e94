//! One decision in full, for another scheduler to act on.

use super::Placer;
use super::outcome::Outcome;
use crate::ChangeError;
use crate::answer::{Answer, Code, Placement, Refusal};
use crate::fleet::{NodeId, NodeSet};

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

    /// Weighs the `offered` nodes for a declared workload's next replica.
    pub fn survey(mut self, workload: &str, offered: &[&str]) -> Result<Survey, ChangeError> {
        let spec = self.fleet.require_workload(workload)?.spec.clone();
        self.turn_to(&spec);
        let nodes: Vec<Option<NodeId>> = offered.iter().map(|it| self.fleet.node_id(it)).collect();
        let (mut request, explain) = (self.request(&spec), self.explain);
        request
            .filters
            .offer(NodeSet::of(self.fleet.node_count(), nodes.iter().flatten().copied()));

        let (outcome, mut survey) = self.decide(&request, |decision, panel| {
            let known =
                nodes.iter().enumerate().filter_map(|(place, node)| Some((place, (*node)?)));
            let (feasible, others): (Vec<_>, Vec<_>) =
                known.partition(|it| decision.feasible.contains(it.1));
            let refusals =
                decision.refusals(&others.iter().map(|it| it.1).collect::<Vec<_>>(), panel);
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
            (Outcome::of(decision, panel, explain), survey)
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
