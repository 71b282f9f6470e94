//! A replica that the search for balance may move, with the best move that is known for it.

use super::groups::{Member, MoveGroup, Replica};
use super::model::{BalanceModel, Footprint, NodeIndex, ScoredMove, Targets};
use super::step::FeasibleNodes;
use super::{Planning, blockers, groups, step};
use crate::fleet::{NodeId, NodeSet};
use crate::model::plan::PlannedMove;
use crate::plan::balance::{Demand, relief};
use crate::schedule::Pass;

/// After this many refusals in one step, a candidate's remaining targets are given up.
const MAX_REFUSALS: usize = 16;

/// A replica that may lead a step, and all that would move with it.
pub(super) struct Candidate {
    pub leader: Replica,
    moves_with_others: bool,
    /// Empty if it may not move.
    groups: Vec<CandidateGroup>,
    /// The nodes that the filters allow, for each group. The filters cost far more than the model,
    /// so this is None until a step has been refused.
    pub feasible: Option<Vec<FeasibleNodes>>,
    /// The best move of each group, as last scored.
    best_moves: Vec<ScoredMove>,
    /// How much `best_moves` lower the balance score. Minus infinity if a group has no move.
    pub gain: f64,
}

/// A [`MoveGroup`], with what the balance model needs to score its moves.
struct CandidateGroup {
    group: MoveGroup,
    footprint: Footprint,
    /// The nodes that it may not return to.
    previous_nodes: Vec<NodeId>,
}

/// The nodes to score a candidate against: each `stride`th, starting at `first`.
#[derive(Clone, Copy)]
pub(super) struct NodeSample {
    pub first: NodeIndex,
    pub stride: usize,
}

impl NodeSample {
    pub const ALL: Self = Self { first: 0, stride: 1 };
}

/// The nodes that one group may move to, as far as is known without running the filters again.
struct AllowedTargets<'a> {
    nodes: &'a [NodeId],
    schedulable: &'a [bool],
    feasible: Option<&'a FeasibleNodes>,
    /// The nodes that it may not run on, though they may hold its standby.
    barred: &'a [NodeId],
    sample: NodeSample,
}

impl Targets for AllowedTargets<'_> {
    fn to_try(&self) -> impl Iterator<Item = NodeIndex> {
        (self.sample.first..self.nodes.len()).step_by(self.sample.stride)
    }

    #[inline]
    fn may_run(&self, index: NodeIndex) -> bool {
        let node = self.nodes[index];
        self.schedulable[index]
            && self.feasible.is_none_or(|feasible| feasible.primary.contains(node))
            && !self.barred.contains(&node)
    }

    #[inline]
    fn may_stand_by(&self, index: NodeIndex) -> bool {
        self.schedulable[index]
            && self.feasible.is_none_or(|feasible| feasible.standby.contains(self.nodes[index]))
    }
}

impl CandidateGroup {
    /// `is_alone` says that the step moves one replica. Only then may its standby move too.
    fn new(pass: &Pass, group: MoveGroup, is_alone: bool, planning: &Planning) -> Self {
        let fleet = pass.fleet();
        let demand_of = |Member { spec, allocation }: &Member| {
            let replica = allocation.replica.unwrap_or_default();
            let mut demand = Demand::of(spec);
            demand.conflicts = relief(fleet.node(group.node), &spec.name, replica) as f64;
            demand
        };
        let demand = group.members.iter().map(demand_of).reduce(Demand::plus).unwrap_or_default();
        let standby = match &group.leader().allocation.standby {
            Some(name) if is_alone => fleet.node_id(name),
            _ => None,
        };
        let footprint = Footprint {
            demand,
            node: BalanceModel::index_of(fleet, group.node),
            standby: standby.map(|node| BalanceModel::index_of(fleet, node)),
        };
        let previous_nodes = blockers::previous_nodes(pass, &group, planning);
        Self { group, footprint, previous_nodes }
    }

    /// Whether a rule might keep it off a node that another group of the step goes to.
    fn may_need_own_node(&self) -> bool {
        let spec = &self.group.leader().spec;
        spec.is_one_per_node() || !spec.anti_affinity.is_empty() || !spec.constraints.is_empty()
    }
}

impl Candidate {
    pub fn new(pass: &Pass, leader: Replica, planning: &Planning) -> Self {
        let mut candidate = Self {
            moves_with_others: groups::moves_with_others(pass, &leader.spec),
            leader,
            groups: Vec::new(),
            feasible: None,
            best_moves: Vec::new(),
            gain: 0.0,
        };
        candidate.reload(pass, planning);
        candidate
    }

    /// Forms its groups again, from the fleet as it is now.
    pub fn reload(&mut self, pass: &Pass, planning: &Planning) {
        let groups = groups::for_step(pass, &self.leader, planning).unwrap_or_default();
        let is_alone = groups.len() == 1 && groups[0].members.len() == 1;
        self.groups = groups
            .into_iter()
            .map(|group| CandidateGroup::new(pass, group, is_alone, planning))
            .collect();
    }

    /// Whether a move of another replica can make its groups stale.
    pub fn depends_on_others(&self, planning: &Planning) -> bool {
        self.moves_with_others
            || self.groups.iter().any(|group| group.footprint.demand.conflicts > 0.0)
            || blockers::disruption_limit(&self.leader.spec, planning).is_some()
    }

    /// How many moves its step has.
    pub fn move_count(&self) -> usize {
        self.groups.iter().map(|entry| entry.group.members.len()).sum()
    }

    /// Finds each group's best move, and sets `gain`.
    ///
    /// The groups are scored in turn, each with the earlier ones moved in the model. The model's
    /// loads are then restored.
    pub fn score(&mut self, model: &mut BalanceModel, schedulable: &[bool], sample: NodeSample) {
        self.best_moves.clear();
        let mut chosen_nodes = Vec::new();
        let mut old_loads = Vec::new();
        for (position, group) in self.groups.iter().enumerate() {
            let barred = if position > 0 && group.may_need_own_node() {
                &[&group.previous_nodes[..], &chosen_nodes].concat()
            } else {
                &group.previous_nodes
            };
            let feasible = self.feasible.as_ref().and_then(|by_group| by_group.get(position));
            let targets =
                AllowedTargets { nodes: &model.nodes, schedulable, feasible, barred, sample };
            let Some(best) = model.best_move(&group.footprint, &targets) else { break };
            self.best_moves.push(best);

            if position + 1 < self.groups.len() {
                chosen_nodes.push(model.nodes[best.node]);
                for (node, sign) in [(group.footprint.node, -1.0), (best.node, 1.0)] {
                    let load = model.loads[node].running(&group.footprint.demand, sign);
                    old_loads.push((node, model.replace_load(node, load)));
                }
            }
        }
        for (node, load) in old_loads.into_iter().rev() {
            model.replace_load(node, load);
        }
        self.gain = match self.best_moves.last() {
            Some(last) if self.best_moves.len() == self.groups.len() => model.score - last.score,
            _ => f64::NEG_INFINITY,
        };
    }

    /// The step that makes its best moves.
    pub fn step(&self, pass: &Pass, model: &BalanceModel) -> Vec<PlannedMove> {
        let name = |index: NodeIndex| pass.fleet().name(model.nodes[index]);
        let mut step = Vec::new();
        for (CandidateGroup { group, .. }, best) in self.groups.iter().zip(&self.best_moves) {
            let standby = best.standby.map(name);
            step.extend(group.moves(name(best.node), standby, "for a better balance"));
        }
        step
    }

    /// Runs the filters for each group, so that only feasible nodes are scored from now on.
    pub fn run_filters(&mut self, pass: &mut Pass, planning: &Planning) {
        let mut by_group = Vec::new();
        for CandidateGroup { group, .. } in &self.groups {
            let Member { spec, allocation } = group.leader();
            let mut feasible = step::feasible_nodes(pass, spec, allocation, None);
            feasible.primary.remove(&blockers::barred_by_topology(pass, group, planning));
            by_group.push(feasible);
        }
        self.feasible = Some(by_group);
    }

    /// Rules out the targets of its best moves, which passed the filters and were refused anyway.
    pub fn exclude_targets(&mut self, model: &BalanceModel, refusals: usize) {
        let Some(by_group) = &mut self.feasible else { return };
        let node_count = model.nodes.len();
        let excluded = |index: NodeIndex| {
            if refusals < MAX_REFUSALS {
                NodeSet::of(node_count, [model.nodes[index]])
            } else {
                NodeSet::all(node_count)
            }
        };
        for ((feasible, best), group) in by_group.iter_mut().zip(&self.best_moves).zip(&self.groups)
        {
            // The target is the node that is new to the replica, in either role.
            if let Some(standby) = best.standby
                && Some(standby) != group.footprint.standby
                && standby != group.footprint.node
            {
                feasible.standby.remove(&excluded(standby));
            } else {
                feasible.primary.remove(&excluded(best.node));
            }
        }
    }
}
