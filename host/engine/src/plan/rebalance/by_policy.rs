//! The `policy` objective: moves the replicas whose scorers now prefer another node by a margin.

use super::groups::{MoveGroup, Replica};
use super::{Planning, blockers, groups, step};
use crate::decide::decision::{Decision, Scores};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::model::spec::Status;
use crate::schedule::Pass;

/// In points, for each replica.
const DEFAULT_MIN_GAIN: f64 = 10.0;
/// How many of the best nodes are tried, since a dependant or a standby may rule out the first.
const MAX_TARGETS: usize = 5;
/// How many of the steps already found are still taken once the pass is out of time.
const MAX_STEPS_AFTER_STOP: usize = 100;
/// The metric that, by convention, is the percentage of a node's CPU that is busy.
pub(super) const CPU_LOAD: &str = "cpu_load";

/// How a replica's policy scores its current node and the best others.
pub(super) struct Ranking {
    /// The total of its current node. None if that node is vetoed.
    pub current: Option<f64>,
    /// Which scorer vetoes that node, as a phrase.
    pub veto: Option<String>,
    /// The best other nodes, best first.
    pub targets: Vec<Target>,
}

/// A node that a replica could move to.
pub(super) struct Target {
    pub node: NodeId,
    pub total: f64,
    /// Why it is better than the current node, as a phrase.
    reason: String,
}

/// A step that has been tried, with the totals of its groups' leaders.
struct Proposal {
    step: Vec<PlannedMove>,
    /// The sum of the totals on the old nodes. None if one of those is vetoed.
    before: Option<f64>,
    /// The sum of the totals on the new nodes.
    after: f64,
    group_count: usize,
}

impl Proposal {
    /// The mean gain of a group, in points. Leaving a vetoed node outranks any other gain.
    fn gain(&self) -> f64 {
        match self.before {
            Some(before) => (self.after - before) / self.group_count as f64,
            None => f64::INFINITY,
        }
    }
}

/// The least that a step must gain for each replica, in points.
pub(super) fn min_gain(goal: &Goal) -> f64 {
    goal.min_gain.unwrap_or(DEFAULT_MIN_GAIN).max(1e-9)
}

/// Adds steps to the plan, in rounds, until a round finds none.
pub(super) fn follow_policy(pass: &mut Pass, planning: &mut Planning) {
    let leaders = groups::leaders(pass);
    let start = pass.txn.savepoint();
    loop {
        let mut ranked = rank_by_gain(pass, &leaders, planning);
        if pass.stopped {
            ranked.truncate(MAX_STEPS_AFTER_STOP);
        }
        let moves_before = planning.moves.len();
        take_steps(pass, &ranked, planning);
        if planning.moves.len() == moves_before || pass.stopped {
            break;
        }
    }
    pass.txn.restore_readings(&start, CPU_LOAD);
}

/// The leaders that have a worthwhile step. The largest gains come first, so that a small budget
/// is spent on them.
fn rank_by_gain<'a>(
    pass: &mut Pass,
    leaders: &'a [Replica],
    planning: &Planning,
) -> Vec<&'a Replica> {
    let mut gains = Vec::new();
    for leader in leaders {
        if planning.moves_left() == 0 || !pass.tick() {
            break;
        }
        let start = pass.checkpoint();
        if let Some(gain) = expected_gain(pass, leader, planning) {
            gains.push((gain, leader));
        }
        pass.roll_back(&start);
    }
    gains.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    gains.into_iter().map(|(_, leader)| leader).collect()
}

/// Takes each leader's step, if it is still worthwhile after those before it.
fn take_steps(pass: &mut Pass, leaders: &[&Replica], planning: &mut Planning) {
    for leader in leaders {
        // A pass that has already stopped goes on here, to use what it has found.
        if planning.moves_left() == 0 || (!pass.stopped && !pass.tick()) {
            break;
        }
        let start = pass.checkpoint();
        let Some(proposal) = propose(pass, leader, planning) else {
            pass.roll_back(&start);
            continue;
        };
        if proposal.step.len() <= planning.moves_left() {
            planning.add(proposal.step, proposal.before, proposal.after);
        } else {
            planning.skipped_for_budget = true;
            pass.roll_back(&start);
        }
    }
}

/// What the leader's step would gain, if it is worthwhile. The caller must roll back.
fn expected_gain(pass: &mut Pass, leader: &Replica, planning: &Planning) -> Option<f64> {
    let groups = groups::for_step(pass, leader, planning)?;
    // A replica that moves alone has met every filter in being ranked, so it needs no trial yet.
    if let [group] = groups.as_slice()
        && let [member] = group.members.as_slice()
        && member.allocation.standby.is_none()
    {
        let Ranking { current, targets, .. } = rank_for_move(pass, group, planning)?;
        let after = targets.first()?.total;
        let gain = Proposal { step: Vec::new(), before: current, after, group_count: 1 }.gain();
        return Some(gain).filter(|&gain| gain >= min_gain(planning.goal));
    }
    Some(propose(pass, leader, planning)?.gain())
}

/// Moves `leader` and all that goes with it to their best nodes, and returns that step if it is
/// worthwhile. On None some of the moves may have been made, so the caller must roll back.
fn propose(pass: &mut Pass, leader: &Replica, planning: &Planning) -> Option<Proposal> {
    let groups = groups::for_step(pass, leader, planning)?;
    let mut proposal =
        Proposal { step: Vec::new(), before: Some(0.0), after: 0.0, group_count: groups.len() };
    for group in &groups {
        let Ranking { current, mut targets, .. } = rank_for_move(pass, group, planning)?;
        // One of several groups may go to a worse node, as long as the whole step gains.
        if groups.len() == 1
            && let Some(current) = current
        {
            targets.retain(|target| target.total > current);
        }
        let (moves, total) = move_to_first(pass, group, &targets, planning)?;
        proposal.step.extend(moves);
        proposal.before = proposal.before.zip(current).map(|(sum, current)| sum + current);
        proposal.after += total;
    }
    if proposal.gain() >= min_gain(planning.goal) { Some(proposal) } else { None }
}

/// Ranks the nodes that the plan may send a group to. It takes the group's load off its node.
fn rank_for_move(pass: &mut Pass, group: &MoveGroup, planning: &Planning) -> Option<Ranking> {
    // Emptying a node that is down or draining is left to the scheduling pass.
    if pass.fleet().node(group.node).spec.status() != Status::Ready {
        return None;
    }
    // A replica's own load goes where it goes, and so is no reason to leave.
    for member in &group.members {
        pass.txn.discount(&member.allocation, CPU_LOAD);
    }
    let mut barred = blockers::barred_by_topology(pass, group, planning);
    for node in blockers::previous_nodes(pass, group, planning) {
        barred.insert(node);
    }
    rank_nodes(pass, group, &barred, None)
}

/// Moves the group to the first target that accepts it. Returns the moves and that target's total.
fn move_to_first(
    pass: &mut Pass,
    group: &MoveGroup,
    targets: &[Target],
    planning: &Planning,
) -> Option<(Vec<PlannedMove>, f64)> {
    for target in targets {
        let moves = group.moves(pass.fleet().name(target.node), None, &target.reason);
        if planning.spreads.check_step(pass.plain_view(), &moves).is_ok()
            && step::take_step(pass, Objective::Policy, &moves).is_ok()
        {
            return Some((moves, target.total));
        }
    }
    None
}

/// Scores the nodes for the group's leader, as if the group were not placed yet.
///
/// No `barred` node becomes a target, and the filters with the code `waived` are left out. Returns
/// None if a scorer faulted or cannot judge the current node, since nothing is moved on part of a
/// policy.
pub(super) fn rank_nodes(
    pass: &mut Pass,
    group: &MoveGroup,
    barred: &NodeSet,
    waived: Option<Code>,
) -> Option<Ranking> {
    let spec = &group.leader().spec;
    pass.warn_of_unknown_policy(spec);
    let removals = group.members.iter().map(|member| member.allocation.clone().removal(""));
    pass.without(removals, |pass| {
        let mut request = pass.request(spec);
        if let Some(code) = waived {
            request.filters.drop(code);
        }
        // The current node is scored even if it would not accept a new replica.
        request.filters.exempt(NodeSet::of(pass.fleet().node_count(), [group.node]));
        pass.decide(&request, |decision, _| read_ranking(decision, group.node, barred))
    })
}

fn read_ranking(decision: &Decision, current_node: NodeId, barred: &NodeSet) -> Option<Ranking> {
    let has_fault = decision.failure.is_some() || !decision.skipped.is_empty();
    if has_fault || !decision.candidates.contains(current_node) {
        return None;
    }
    let current = Some(decision.total(current_node)).filter(|total| total.is_finite());
    let veto = describe_veto(decision, current_node);
    // A score that is unknown says nothing against the current node.
    if veto.is_none() && (current.is_none() || has_unknown_score(decision, current_node)) {
        return None;
    }

    let mut targets = Vec::new();
    for node in decision.best(MAX_TARGETS + 1 + barred.count()) {
        if node == current_node || barred.contains(node) {
            continue;
        }
        let reason = match &veto {
            Some(veto) => veto.clone(),
            None => describe_advantage(decision, node, current_node),
        };
        targets.push(Target { node, total: decision.total(node), reason });
        if targets.len() == MAX_TARGETS {
            break;
        }
    }
    Some(Ranking { current, veto, targets })
}

/// Whether some scorer has no score for `node`, although it has one for another candidate.
fn has_unknown_score(decision: &Decision, node: NodeId) -> bool {
    decision.scores.iter().any(|scores| {
        scores.score(node).is_nan()
            && decision.candidates.iter().any(|other| !scores.score(other).is_nan())
    })
}

/// Names the first scorer that vetoes `node`, if any does.
fn describe_veto(decision: &Decision, node: NodeId) -> Option<String> {
    let scores = decision.scores.iter().find(|scores| scores.bars(node) == Some(Code::Veto))?;
    Some(format!("{} vetoes {}", scores.scorer.name, decision.name(node)))
}

/// Names the scorer that favours `target` over `current_node` by the most points.
fn describe_advantage(decision: &Decision, target: NodeId, current_node: NodeId) -> String {
    let advantage = |scores: &Scores| {
        let points = |node| scores.scorer.counted(scores.score(node));
        scores.scorer.weight * (points(target) - points(current_node))
    };
    match decision.scores.iter().max_by(|a, b| advantage(a).total_cmp(&advantage(b))) {
        Some(scores) => format!("{} gives it {:.1} more", scores.scorer.name, advantage(scores)),
        None => String::new(),
    }
}
