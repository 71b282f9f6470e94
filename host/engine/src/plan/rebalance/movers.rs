//! Which replicas the rebalancer may move, and which must go with them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Planning;
use crate::base::wording::counted;
use crate::base::{Span, limits};
use crate::fleet::{NodeId, NodeSet, Resident, Workload};
use crate::model::plan::{Action, Objective, PlannedMove};
use crate::model::spec::{AllocationSpec, Kind, Mobility, WorkloadSpec};
use crate::schedule::{Pass, evict};

const COOLDOWN: Span = Span::from_seconds(600);

/// A replica that may begin a step.
pub(super) type Lead = (Arc<WorkloadSpec>, u32);

/// Replicas that leave one node for one other: a lead, then what is colocated with it.
#[derive(Clone)]
pub(super) struct Parcel {
    pub node: NodeId,
    pub replicas: Vec<(Arc<WorkloadSpec>, AllocationSpec)>,
}

impl Parcel {
    pub fn lead(&self) -> &(Arc<WorkloadSpec>, AllocationSpec) {
        &self.replicas[0]
    }

    /// `standby` is the lead's. The others keep theirs, or swap with it if that is where they go.
    pub fn moves(
        &self,
        to: &str,
        standby: Option<&str>,
        reason: &str,
    ) -> impl Iterator<Item = PlannedMove> {
        self.replicas.iter().enumerate().map(move |(index, (_, it))| {
            let own = it.standby.as_deref().map(|own| if own == to { &it.node } else { own });
            let standby = standby.filter(|_| index == 0).or(own);
            PlannedMove {
                step: 0,
                workload: it.workload.clone(),
                replica: it.replica.unwrap_or_default(),
                action: Action::between(&it.node, it.standby.as_deref(), to, standby),
                from: it.node.clone(),
                to: to.to_owned(),
                standby_from: it.standby.clone(),
                standby_to: standby.map(str::to_owned),
                score_before: None,
                score_after: 0.0,
                reason: if index == 0 {
                    reason.to_owned()
                } else {
                    format!("follows {}", self.lead().0.name)
                },
            }
        })
    }
}

fn is_group(spec: &WorkloadSpec) -> bool {
    spec.gang.is_some() || spec.kind == Kind::Lockstep
}

/// In order of name. A group has one.
pub(super) fn leads(pass: &Pass) -> Vec<Lead> {
    let workloads = pass.fleet().workloads();
    let mut leads = Vec::new();
    for workload in workloads.all().filter(|it| it.spec.is_movable() && !it.spec.follows_nodes()) {
        let (spec, replicas) = (&workload.spec, workload.replicas.iter());
        let anchor = spec.anchor().and_then(|name| workloads.get(name));
        let count = match is_group(spec) {
            true => usize::from(workloads.first_of_unit(spec) == Some(&spec.name)),
            false if anchor.is_some_and(|it| it.replicas.len() < 2) => 0,
            false => usize::MAX,
        };
        leads.extend(replicas.take(count).map(|&(replica, _)| (spec.clone(), replica)));
    }
    leads
}

/// Whether what moves with it can change as others move.
pub(super) fn is_tied(pass: &Pass, spec: &WorkloadSpec) -> bool {
    is_group(spec)
        || spec.anchor().is_some()
        || pass.fleet().workloads().dependants(&spec.name).next().is_some()
}

/// All that moves in one step with `lead`. None if any of it may not move.
pub(super) fn parcels(
    pass: &Pass,
    (spec, replica): &Lead,
    planning: &Planning,
) -> Option<Vec<Parcel>> {
    let (fleet, mut parcels) = (pass.fleet(), Vec::<Parcel>::new());
    let mut members = fleet.workloads().unit(spec);
    members.sort_by_cached_key(|it| fleet.anchors(&it.spec).count());
    let mut taken = HashMap::<NodeId, Vec<&Resident>>::new();
    for member in members {
        let replicas = if is_group(spec) {
            &member.replicas[..]
        } else {
            &member.replicas[member.position(*replica).ok()?..][..1]
        };
        for &(replica, node) in replicas {
            let (here, taken) = (fleet.node(node), taken.entry(node).or_default());
            let (first, mut next) = (here.resident(&member.spec.name, replica)?, taken.len());
            let start = next;
            let is_taken = |taken: &[&Resident], it: &Resident| {
                taken.iter().any(|other| std::ptr::eq(*other, it))
            };
            taken.extend((!is_taken(taken, first)).then_some(first));
            while let Some(anchor) = taken.get(next).map(|it| it.workload.name.as_str()) {
                // Dependants follow the last of their anchor's replicas to leave.
                if here
                    .residents()
                    .iter()
                    .all(|it| it.workload.name != anchor || is_taken(taken, it))
                {
                    let followers: Vec<_> = here
                        .residents()
                        .iter()
                        .filter(|it| it.workload.anchor() == Some(anchor) && !is_taken(taken, it))
                        .collect();
                    taken.extend(followers);
                }
                next += 1;
            }
            let allocated = |it: &&Resident| {
                Some((it.workload.clone(), fleet.allocation(&it.workload.name, it.replica)?))
            };
            let replicas: Vec<_> = taken[start..].iter().map(allocated).collect::<Option<_>>()?;
            parcels.extend((!replicas.is_empty()).then_some(Parcel { node, replicas }));
        }
    }
    let wanted = &planning.goal.placed_by;
    let is_chosen = wanted.is_none() || parcels.iter().any(|it| it.lead().1.placed_by == *wanted);
    let mut all = parcels
        .iter()
        .flat_map(|parcel| parcel.replicas.iter().map(|(own, it)| (own, it, parcel.node)));
    let may_move = all.all(|(own, it, node)| {
        (!is_group(own) || (is_group(spec) && own.gang == spec.gang))
            && hindrance(pass, own, it, node, planning).is_none()
    });
    (is_chosen && may_move && is_within_limits(pass, &parcels, planning)).then_some(parcels)
}

/// A warning for each thing that keeps replicas where they are, whatever a move would gain.
pub(super) fn hindrances(pass: &Pass, planning: &Planning) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for Workload { spec, replicas, .. } in pass.fleet().workloads().all() {
        if spec.follows_nodes() {
            continue;
        }
        for &(replica, _) in replicas {
            if let Some(allocation) = pass.fleet().allocation(&spec.name, replica)
                && let Some(cause) = hold_on(pass, spec, &allocation, planning)
            {
                *counts.entry(cause).or_default() += 1;
            }
        }
    }
    counts
        .into_iter()
        .map(|(cause, count)| format!("{} may not move: {cause}", counted(count, "replica")))
        .collect()
}

/// What keeps a replica where it is, whatever a move would gain.
pub(super) fn hold_on(
    pass: &Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
    planning: &Planning,
) -> Option<String> {
    if let Mobility::LeftTo(source) = spec.mobility() {
        return Some(format!("placed by {source}"));
    }
    let node = pass.fleet().node_id(&allocation.node)?;
    if let Some(cause) = hindrance(pass, spec, allocation, node, planning) {
        return Some(cause.to_owned());
    }
    let limit = spec.disruption_limit.or(planning.goal.disruption_limit)?;
    let moved = planning.moved.get(&spec.name).map_or(0, |moved| moved.len());
    let is_limited = moved + pass.fleet().migrating_count(&spec.name) >= limit as usize;
    is_limited.then(|| "at a disruption limit".to_owned())
}

/// The nodes where one of the parcel's replicas would worsen a spread.
pub(super) fn barred_by_spreads(pass: &Pass, parcel: &Parcel, planning: &Planning) -> NodeSet {
    let mut barred = NodeSet::none(pass.fleet().node_count());
    for (spec, _) in &parcel.replicas {
        barred.add(&planning.spreads.barred(pass.plain_view(), spec, parcel.node));
    }
    barred
}

fn hindrance(
    pass: &Pass,
    spec: &WorkloadSpec,
    it: &AllocationSpec,
    node: NodeId,
    planning: &Planning,
) -> Option<&'static str> {
    let is_in_plan = planning
        .moved
        .get(&spec.name)
        .zip(it.replica)
        .is_some_and(|(moved, replica)| moved.contains(&replica));
    let cooldown = planning.goal.cooldown.unwrap_or(COOLDOWN);
    // Each move that is remembered doubles it, so a replica that spoils every node soon rests.
    let is_cooling = it.moved.as_ref().is_some_and(|moved| {
        let doublings = moved
            .shuns(&objective_of(pass, spec, planning.goal.objective), pass.now())
            .len()
            .clamp(1, limits::MOVES_REMEMBERED)
            - 1;
        pass.now().since(moved.at).ms() < cooldown.ms() << doublings
    });
    let is_awaited = pass.fleet().node(node).spec.status() == crate::model::spec::Status::Down
        && evict::lost_for(pass, spec, node).is_none();
    [
        (!spec.is_movable(), "pinned"),
        (it.is_migrating(), "migrating"),
        (it.size.is_some(), "waiting for room to grow"),
        (is_cooling && !is_in_plan, "in the cooldown after a move"),
        (is_awaited, "on a down node, until replace_after runs out"),
        (pass.options.unrunnable.contains(&spec.policy), "under a policy that cannot run"),
    ]
    .into_iter()
    .find_map(|(holds, cause)| holds.then_some(cause))
}

/// A plan disrupts no more of a workload's replicas than may be migrating at once.
pub(super) fn is_within_limits(pass: &Pass, parcels: &[Parcel], planning: &Planning) -> bool {
    let mut added = HashMap::<&str, usize>::new();
    parcels.iter().flat_map(|it| &it.replicas).all(|(spec, it)| {
        let Some(limit) = spec.disruption_limit.or(planning.goal.disruption_limit) else {
            return true;
        };
        let (moved, added) = (planning.moved.get(&spec.name), added.entry(&spec.name).or_default());
        *added += usize::from(
            !moved.zip(it.replica).is_some_and(|(moved, replica)| moved.contains(&replica)),
        );
        moved.map_or(0, |it| it.len()) + *added + pass.fleet().migrating_count(&spec.name)
            <= limit as usize
    })
}

/// What a replica's memory of its moves is kept under. A new policy may rightly send it back.
pub(super) fn objective_of(pass: &Pass, spec: &WorkloadSpec, objective: Objective) -> String {
    match objective {
        Objective::Balance => "balance".to_owned(),
        Objective::Policy => format!(
            "policy {}",
            pass.policies
                .of(spec)
                .id
                .digest
                .trim_start_matches("sha256:")
                .chars()
                .take(12)
                .collect::<String>()
        ),
    }
}

/// The nodes that the parcel must not go back to.
pub(super) fn shunned(pass: &Pass, parcel: &Parcel, planning: &Planning) -> Vec<NodeId> {
    let mut nodes = Vec::new();
    for (spec, it) in &parcel.replicas {
        let earlier = planning
            .forgetting_since
            .as_ref()
            .and_then(|fleet| fleet.allocation(&spec.name, it.replica?));
        let objective = objective_of(pass, spec, planning.goal.objective);
        let names = earlier
            .as_ref()
            .unwrap_or(it)
            .moved
            .iter()
            .flat_map(|moved| moved.shuns(&objective, pass.now()));
        nodes.extend(names.filter_map(|name| pass.fleet().node_id(name)));
    }
    nodes
}
