//! Finds the replicas that a plan would move if it could, and says what holds each.

use std::sync::Arc;

use super::Planning;

use super::by_policy::{CPU_LOAD, Ranking};
use super::groups::{Member, MoveGroup, Replica};
use super::model::{BalanceModel, Footprint, NodeIndex, ScoredMove, Targets};
use super::{blockers, by_balance, by_policy, groups, step};
use crate::base::limits;
use crate::base::wording::counted;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::plan::{Objective, Stuck};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};
use crate::plan::balance::Demand;
use crate::schedule::Pass;

/// Each replica that is examined is weighed against every node. This bounds the pairs.
const PAIRS: usize = 20_000_000;

/// Why a replica should leave its node.
struct Wish {
    reason: String,
    /// The best other node. None if it must leave, and no other would take it.
    to: Option<NodeId>,
}

/// The nodes that a replica could run on, for the balance model. Its standby stays where it is.
struct Open<'a> {
    nodes: &'a [NodeId],
    runs: &'a NodeSet,
}

impl Targets for Open<'_> {
    fn to_try(&self) -> impl Iterator<Item = NodeIndex> {
        0..self.nodes.len()
    }

    fn may_run(&self, place: NodeIndex) -> bool {
        self.runs.contains(self.nodes[place])
    }

    fn may_stand_by(&self, _: NodeIndex) -> bool {
        false
    }
}

/// Looks at the fleet as the plan leaves it. A warning says if it could not look at everything.
pub(super) fn stuck(
    pass: &mut Pass,
    planning: &Planning,
    warnings: &mut Vec<String>,
) -> Vec<Stuck> {
    let mut waiting = candidates(pass, planning);
    let model = BalanceModel::new(pass.fleet(), &planning.goal.weights);
    let all: usize = waiting.iter().map(Vec::len).sum();
    let most = (PAIRS / pass.fleet().node_count().max(1)).min(limits::MOVES_PER_PLAN);
    let mut examined = 0;
    let mut stuck = Vec::new();
    // Nodes take turns, and one keeps its turn while its replicas prove stuck. In a fleet that is
    // too large to examine whole, that finds the nodes that are in trouble first.
    while !waiting.is_empty() && examined < most && pass.tick() {
        for replicas in &mut waiting {
            while examined < most
                && pass.tick()
                && let Some(lead) = replicas.pop()
            {
                examined += 1;
                match examine(pass, &lead, &model, planning) {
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
                || planning.spreads.count(spec)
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

fn examine(
    pass: &mut Pass,
    lead: &Replica,
    model: &BalanceModel,
    planning: &Planning,
) -> Option<Stuck> {
    let Replica { spec, number } = lead;
    let allocation = pass.fleet().allocation(&spec.name, *number)?;
    let node = pass.fleet().node_id(&allocation.node)?;
    let member = Member { spec: Arc::clone(spec), allocation: allocation.clone() };
    let parcel = MoveGroup { node, members: vec![member] };
    let hold = blockers::why_blocked(pass, spec, &allocation, planning);
    let wish = match planning.goal.objective {
        Objective::Policy => wish_of_policy(pass, &parcel, planning)?,
        Objective::Balance => {
            // A veto is no matter of balance, but whoever holds the replica should hear of it.
            let mut veto = None;
            if hold.is_some() && pass.policies.of(spec).may_bar() {
                veto = veto_of(pass, &parcel, planning);
            }
            veto.or_else(|| wish_of_balance(pass, spec, &allocation, model, planning))?
        }
    };
    let cause = match (hold, wish.to) {
        (Some(cause), _) => cause,
        (None, None) => "no other node would take it".to_owned(),
        (None, Some(_)) if groups::for_step(pass, lead, planning).is_none() => {
            "it moves only together with replicas that may not".to_owned()
        }
        (None, Some(to)) => planning.spreads.check(pass.plain_view(), &[(spec, node, to)]).err()?,
    };
    Some(Stuck {
        workload: spec.name.clone(),
        replica: *number,
        node: allocation.node,
        reason: wish.reason,
        cause,
    })
}

fn veto_of(pass: &mut Pass, parcel: &MoveGroup, planning: &Planning) -> Option<Wish> {
    let ranking = weigh_freely(pass, parcel, planning)?;
    Some(Wish { reason: ranking.veto?, to: None })
}

/// Weighs the replica against every node, whatever it is pinned to.
fn weigh_freely(pass: &mut Pass, parcel: &MoveGroup, planning: &Planning) -> Option<Ranking> {
    if pass.fleet().node(parcel.node).spec.status() != Status::Ready {
        return None;
    }
    let start = pass.checkpoint();
    pass.txn.discount(&parcel.leader().allocation, CPU_LOAD);
    let shunned =
        NodeSet::of(pass.fleet().node_count(), blockers::previous_nodes(pass, parcel, planning));
    let ranking = by_policy::rank_nodes(pass, parcel, &shunned, Some(Code::Pinned));
    pass.roll_back(&start);
    ranking
}

fn wish_of_policy(pass: &mut Pass, parcel: &MoveGroup, planning: &Planning) -> Option<Wish> {
    let ranking = weigh_freely(pass, parcel, planning)?;
    let best = ranking.targets.first();
    let to = best.map(|target| target.node);
    if let Some(reason) = ranking.veto {
        return Some(Wish { reason, to });
    }
    let gain = best?.total - ranking.current?;
    if gain < by_policy::min_gain(planning.goal) {
        return None;
    }
    Some(Wish { reason: "its policy prefers another node".to_owned(), to })
}

fn wish_of_balance(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    model: &BalanceModel,
    planning: &Planning,
) -> Option<Wish> {
    let place =
        |name: &str| Some(BalanceModel::index_of(pass.fleet(), pass.fleet().node_id(name)?));
    let footprint = Footprint {
        demand: Demand::of(spec),
        node: place(&allocation.node)?,
        standby: allocation.standby.as_deref().and_then(place),
    };
    let best = |runs: &NodeSet| model.best_move(&footprint, &Open { nodes: &model.nodes, runs });
    let is_worthwhile = |offer: &ScoredMove| {
        model.score - offer.score >= by_balance::min_gain(model, planning.goal)
    };
    let is_down = model.loads[footprint.node].is_down;
    // The filters cost far more than the model, so they are asked only if any node would do.
    if !is_down
        && !best(&NodeSet::all(model.nodes.len())).is_some_and(|offer| is_worthwhile(&offer))
    {
        return None;
    }
    let runs = step::feasible_nodes(pass, spec, allocation, Some(Code::Pinned)).primary;
    let offer = best(&runs);
    let to = offer.map(|offer| model.nodes[offer.node]);
    if is_down {
        return Some(Wish { reason: "its node is down".to_owned(), to });
    }
    offer.filter(is_worthwhile)?;
    Some(Wish { reason: "a move would better the balance".to_owned(), to })
}
