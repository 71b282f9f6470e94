//! Moves the replicas whose scorers would now put them elsewhere, by a margin.

use super::Planning;
use super::groups::{MoveGroup, Replica};
use super::{blockers, groups, step};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::plan::{Objective, PlannedMove};
use crate::model::spec::Status;
use crate::schedule::Pass;

/// In points, for each replica.
pub(super) const MARGIN: f64 = 10.0;
/// The best nodes that are tried, since a dependant or a standby may rule out the first.
const CHOICES: usize = 5;
/// By convention, the percentage of a node's CPU that is busy.
pub(super) const LOAD: &str = "cpu_load";

/// What a replica's scorers make of its node and of the others.
pub(super) struct Weighing {
    /// Its total where it is. None if that node is vetoed.
    pub here: Option<f64>,
    /// Who vetoes that node, as a phrase.
    pub veto: Option<String>,
    /// The best other nodes, best first.
    pub choices: Vec<Choice>,
}

pub(super) struct Choice {
    pub node: NodeId,
    pub total: f64,
    /// What favours it.
    reason: String,
}

struct Proposal {
    step: Vec<PlannedMove>,
    /// Summed over the leads. None if one is on a node that is vetoed.
    before: Option<f64>,
    after: f64,
    leads: usize,
}

impl Proposal {
    fn gain(&self) -> f64 {
        self.before.map_or(f64::INFINITY, |before| (self.after - before) / self.leads as f64)
    }
}

pub(super) fn follow_policy(pass: &mut Pass, planning: &mut Planning) {
    let (leads, measured) = (groups::leaders(pass), pass.txn.savepoint());
    let margin = planning.goal.min_gain.unwrap_or(MARGIN).max(1e-9);
    loop {
        // The largest gains go first, so that a small budget is spent on them.
        let mut hopefuls = Vec::new();
        for lead in &leads {
            if planning.moves_left() == 0 || !pass.tick() {
                break;
            }
            let start = pass.checkpoint();
            hopefuls.extend(
                propose(pass, lead, planning)
                    .filter(|it| it.gain() >= margin)
                    .map(|it| (it.gain(), lead)),
            );
            pass.roll_back(&start);
        }
        hopefuls.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Out of time, it still makes something of what it has found.
        hopefuls.truncate(if pass.stopped { 100 } else { usize::MAX });

        let planned = planning.moves.len();
        for (_, lead) in hopefuls {
            if planning.moves_left() == 0 || (!pass.stopped && !pass.tick()) {
                break;
            }
            let start = pass.checkpoint();
            match propose(pass, lead, planning).filter(|it| it.gain() >= margin) {
                Some(it) if it.step.len() <= planning.moves_left() => {
                    planning.add(it.step, it.before, it.after)
                }
                other => {
                    planning.skipped_for_budget |= other.is_some();
                    pass.roll_back(&start);
                }
            }
        }
        if planning.moves.len() == planned || pass.stopped {
            break;
        }
    }
    pass.txn.restore_readings(&measured, LOAD);
}

/// Makes the moves that it proposes. With none, it may have made some of them.
fn propose(pass: &mut Pass, lead: &Replica, planning: &Planning) -> Option<Proposal> {
    let parcels = groups::for_step(pass, lead, planning)?;
    let mut proposal =
        Proposal { step: Vec::new(), before: Some(0.0), after: 0.0, leads: parcels.len() };
    for parcel in &parcels {
        // A node that is leaving the fleet is the placement pass's business.
        (pass.fleet().node(parcel.node).spec.status() == Status::Ready).then_some(())?;
        // Its own load goes where it goes, and is no reason to leave.
        parcel
            .members
            .iter()
            .for_each(|super::groups::Member { allocation: it, .. }| pass.txn.discount(it, LOAD));
        let mut barred = blockers::barred_by_spreads(pass, parcel, planning);
        barred.add(&NodeSet::of(
            pass.fleet().node_count(),
            blockers::previous_nodes(pass, parcel, planning),
        ));
        let Weighing { here, mut choices, .. } = weigh(pass, parcel, &barred, None)?;
        choices.retain(|choice| parcels.len() > 1 || here.is_none_or(|here| choice.total > here));
        let (step, total) = take_first(pass, parcel, &choices, planning)?;
        proposal.step.extend(step);
        (proposal.before, proposal.after) =
            (proposal.before.zip(here).map(|(sum, here)| sum + here), proposal.after + total);
    }
    Some(proposal)
}

/// Moves the parcel to the first of `choices` that takes it. Returns the moves and that total.
fn take_first(
    pass: &mut Pass,
    parcel: &MoveGroup,
    choices: &[Choice],
    planning: &Planning,
) -> Option<(Vec<PlannedMove>, f64)> {
    for choice in choices {
        let step: Vec<_> = parcel.moves(pass.fleet().name(choice.node), None, &choice.reason);
        if planning.spreads.check_step(pass.plain_view(), &step).is_ok()
            && step::take_step(pass, Objective::Policy, &step).is_ok()
        {
            return Some((step, choice.total));
        }
    }
    None
}

/// Weighs the parcel's lead against the nodes that are not `barred`, leaving out the filters with
/// the code `waived`. None if a scorer faulted: nothing is moved on half a judgement.
pub(super) fn weigh(
    pass: &mut Pass,
    parcel: &MoveGroup,
    barred: &NodeSet,
    waived: Option<Code>,
) -> Option<Weighing> {
    let spec = &parcel.leader().spec;
    pass.warn_of_unknown_policy(spec);
    pass.without(
        parcel
            .members
            .iter()
            .map(|super::groups::Member { allocation: it, .. }| it.clone().removal("")),
        |pass| {
            let mut request = pass.request(spec);
            if let Some(code) = waived {
                request.filters.drop(code);
            }
            // Its node need only be one that it may stay on.
            request.filters.exempt(NodeSet::of(pass.fleet().node_count(), [parcel.node]));
            pass.decide(&request, |decision, _| {
                (decision.failure.is_none() && decision.skipped.is_empty()).then_some(())?;
                let own = Some(parcel.node).filter(|&it| decision.candidates.contains(it))?;
                let here = Some(decision.total(own)).filter(|it| it.is_finite());
                // A scorer that cannot tell says nothing against the node.
                let blind = decision.scores.iter().any(|it| {
                    it.score(own).is_nan()
                        && decision.candidates.iter().any(|node| !it.score(node).is_nan())
                });
                let veto = decision.scores.iter().find(|it| it.bars(own) == Some(Code::Veto));
                (veto.is_some() || (here.is_some() && !blind)).then_some(())?;
                let veto = veto
                    .map(|ballot| format!("{} vetoes {}", ballot.scorer.name, decision.name(own)));
                let reason = |row: NodeId| {
                    let lead = |ballot: &&crate::decide::decision::Scores| {
                        let scorer = &ballot.scorer;
                        scorer.weight
                            * (scorer.counted(ballot.score(row))
                                - scorer.counted(ballot.score(own)))
                    };
                    let most = decision.scores.iter().max_by(|a, b| lead(a).total_cmp(&lead(b)));
                    match (&veto, most) {
                        (Some(veto), _) => veto.clone(),
                        (None, Some(most)) => {
                            format!("{} gives it {:.1} more", most.scorer.name, lead(&most))
                        }
                        (None, None) => String::new(),
                    }
                };
                let best = decision.best(CHOICES + 1 + barred.count());
                let others = best.into_iter().filter(|&node| node != own && !barred.contains(node));
                let choices = others
                    .take(CHOICES)
                    .map(|node| Choice { node, total: decision.total(node), reason: reason(node) })
                    .collect();
                Some(Weighing { here, veto, choices })
            })
        },
    )
}
