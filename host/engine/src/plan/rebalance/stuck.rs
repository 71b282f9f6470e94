//! Finds the replicas that a plan would move if it could, and says what holds each.

use std::sync::Arc;

use super::Planning;

use super::by_policy::{CPU_LOAD, Ranking};
use super::groups::{Member, MoveGroup, Replica};
use super::model::{BalanceModel, Footprint, NodeIndex, ScoredMove, Targets};
use super::{blockers, by_balance, by_policy, domains, groups, step};
use crate::base::limits;
use crate::base::wording::counted;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::plan::{Objective, Stuck};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};
use crate::plan::balance::Demand;
use crate::schedule::Pass;

/// Each replica that is examined is scored against every node. This bounds the pairs.
const MAX_PAIRS: usize = 20_000_000;

/// A move that the objective wants: why a replica should leave its node, and where to.
struct WantedMove {
    reason: String,
    /// The best other node. None if it must leave, and no other would take it.
    to: Option<NodeId>,
}

/// The nodes that a replica could run on, for the balance model. Its standby stays where it is.
struct PrimaryTargets<'a> {
    nodes: &'a [NodeId],
    feasible: &'a NodeSet,
}

impl Targets for PrimaryTargets<'_> {
    fn to_try(&self) -> impl Iterator<Item = NodeIndex> {
        0..self.nodes.len()
    }

    fn may_run(&self, place: NodeIndex) -> bool {
        self.feasible.contains(self.nodes[place])
    }

    fn may_stand_by(&self, _: NodeIndex) -> bool {
        false
    }
}

/// Lists the stuck replicas of the fleet as the plan leaves it. A warning says if it could not
/// examine them all.
pub(super) fn stuck(
    pass: &mut Pass,
    planning: &Planning,
    warnings: &mut Vec<String>,
) -> Vec<Stuck> {
    let mut waiting = candidates(pass, planning);
    let model = BalanceModel::new(pass.fleet(), &planning.goal.weights);
    let all: usize = waiting.iter().map(Vec::len).sum();
    let most = (MAX_PAIRS / pass.fleet().node_count().max(1)).min(limits::USUAL_MOVES_PER_PLAN);
    let mut examined = 0;
    let mut stuck = Vec::new();
    // Nodes take turns, and one keeps its turn while its replicas prove stuck. In a fleet that is
    // too large to examine whole, that finds the nodes that are in trouble first.
    while !waiting.is_empty() && examined < most && pass.tick() {
        for replicas in &mut waiting {
            while examined < most
                && pass.tick()
                && let Some(replica) = replicas.pop()
            {
                examined += 1;
                match examine(pass, &replica, &model, planning) {
                    Some(found) => stuck.push(found),
                    None => break,
                }
            }
        }
        waiting.retain(|replicas| !replicas.is_empty());
    }
    if examined < all {
        let all = counted(all, "replica");
        warnings.push(format!("of {all} that may be stuck, only {examined} were examined"));
    }
    stuck.sort_by(|a, b| (&a.node, &a.workload, a.replica).cmp(&(&b.node, &b.workload, b.replica)));
    stuck
}

/// For each node, in order of name, the replicas that something might be holding there.
fn candidates(pass: &Pass, planning: &Planning) -> Vec<Vec<Replica>> {
    let placed_by = planning.goal.placed_by.as_deref();
    let follows_policy = planning.goal.objective == Objective::Policy;
    let mut by_node = Vec::new();
    for node in pass.fleet().nodes_by_name() {
        let mut replicas = Vec::new();
        for resident in node.residents() {
            let spec = &resident.workload;
            let Some(allocation) = pass.fleet().allocation(&spec.name, resident.replica) else {
                continue;
            };
            let is_chosen = placed_by.is_none() || resident.placed_by.as_deref() == placed_by;
            if !is_chosen || spec.follows_nodes() || spec.terminating || allocation.is_migrating() {
                continue;
            }
            if blockers::why_blocked(pass, spec, &allocation, planning).is_some()
                || planning.spreads.applies_to(spec)
                || !spec.within.is_empty()
                || groups::moves_with_others(pass, spec)
                || node.spec.status() == Status::Down
                || (follows_policy && pass.policies.of(spec).may_bar())
            {
                replicas.push(Replica { spec: spec.clone(), number: resident.replica });
            }
        }
        by_node.push(replicas);
    }
    by_node
}

/// Describes the replica if it should move and cannot.
fn examine(
    pass: &mut Pass,
    replica: &Replica,
    model: &BalanceModel,
    planning: &Planning,
) -> Option<Stuck> {
    let Replica { spec, number } = replica;
    let allocation = pass.fleet().allocation(&spec.name, *number)?;
    let node = pass.fleet().node_id(&allocation.node)?;
    let member = Member { spec: Arc::clone(spec), allocation: allocation.clone() };
    let group = MoveGroup { node, members: vec![member] };
    let blocker = blockers::why_blocked(pass, spec, &allocation, planning);
    let wanted = match planning.goal.objective {
        Objective::Policy => wanted_by_policy(pass, &group, planning)?,
        _ => {
            // A veto does not affect the balance, but is worth reporting for a blocked replica.
            let mut veto = None;
            if blocker.is_some() && pass.policies.of(spec).may_bar() {
                veto = wanted_by_veto(pass, &group, planning);
            }
            veto.or_else(|| wanted_by_balance(pass, spec, &allocation, model, planning))?
        }
    };
    let cause = match (blocker, wanted.to) {
        (Some(cause), _) => cause,
        (None, None) => "no other node would take it".to_owned(),
        (None, Some(_)) if groups::for_step(pass, replica, planning).is_none() => {
            "it moves only together with replicas that may not".to_owned()
        }
        (None, Some(to)) => {
            let keeps_spreads = planning.spreads.check(pass.plain_view(), &[(spec, node, to)]);
            keeps_spreads.and(domains::check_move(pass.fleet(), spec, node, to)).err()?
        }
    };
    Some(Stuck {
        workload: spec.name.clone(),
        replica: *number,
        node: allocation.node,
        reason: wanted.reason,
        cause,
    })
}

fn wanted_by_veto(pass: &mut Pass, group: &MoveGroup, planning: &Planning) -> Option<WantedMove> {
    let ranking = rank_ignoring_pins(pass, group, planning)?;
    Some(WantedMove { reason: ranking.veto?, to: None })
}

/// Scores every node for the replica, whatever it is pinned to.
fn rank_ignoring_pins(pass: &mut Pass, group: &MoveGroup, planning: &Planning) -> Option<Ranking> {
    if pass.fleet().node(group.node).spec.status() != Status::Ready {
        return None;
    }
    let start = pass.checkpoint();
    pass.txn.discount(&group.leader().allocation, CPU_LOAD);
    let previous =
        NodeSet::of(pass.fleet().node_count(), blockers::previous_nodes(pass, group, planning));
    let ranking = by_policy::rank_nodes(pass, group, &previous, Some(Code::Pinned));
    pass.roll_back(&start);
    ranking
}

fn wanted_by_policy(pass: &mut Pass, group: &MoveGroup, planning: &Planning) -> Option<WantedMove> {
    let ranking = rank_ignoring_pins(pass, group, planning)?;
    let best = ranking.targets.first();
    let to = best.map(|target| target.node);
    if let Some(reason) = ranking.veto {
        return Some(WantedMove { reason, to });
    }
    let gain = best?.total - ranking.current?;
    if gain < by_policy::min_gain(planning.goal) {
        return None;
    }
    Some(WantedMove { reason: "its policy prefers another node".to_owned(), to })
}

fn wanted_by_balance(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    model: &BalanceModel,
    planning: &Planning,
) -> Option<WantedMove> {
    let index_of =
        |name: &str| Some(BalanceModel::index_of(pass.fleet(), pass.fleet().node_id(name)?));
    let footprint = Footprint {
        demand: Demand::of(spec),
        node: index_of(&allocation.node)?,
        standby: allocation.standby.as_deref().and_then(index_of),
    };
    let best_among = |feasible: &NodeSet| {
        model.best_move(&footprint, &PrimaryTargets { nodes: &model.nodes, feasible })
    };
    let is_worthwhile =
        |best: &ScoredMove| model.score - best.score >= by_balance::min_gain(model, planning.goal);
    let is_down = model.loads[footprint.node].is_down;
    // The filters cost far more than the model, so they are asked only if any node would do.
    if !is_down
        && !best_among(&NodeSet::all(model.nodes.len())).is_some_and(|best| is_worthwhile(&best))
    {
        return None;
    }
    let feasible = step::feasible_nodes(pass, spec, allocation, Some(Code::Pinned)).primary;
    let best = best_among(&feasible);
    let to = best.map(|best| model.nodes[best.node]);
    if is_down {
        return Some(WantedMove { reason: "its node is down".to_owned(), to });
    }
    best.filter(is_worthwhile)?;
    Some(WantedMove { reason: "a move would better the balance".to_owned(), to })
}
