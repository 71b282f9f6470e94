//! Takes a running unit whole to another required domain, when its own can no longer hold it.

use super::search::{self, Verdict};
use super::{Confinement, confined};
use crate::fleet::{Levels, NodeId, NodeSet};
use crate::model::answer::{Placement, Removal};
use crate::model::spec::{Status, WorkloadSpec};
use crate::schedule::queue::lineup::Unit;
use crate::schedule::{Pass, drain, migrate};

/// Starts a gang again in another domain, if one has the room. Returns whether it did.
pub(super) fn restart_gang(pass: &mut Pass, unit: &Unit, levels: &Levels) -> bool {
    let Some(gang) = unit[0].gang() else { return false };
    if unit.iter().any(|spec| spec.placed_for.is_some()) {
        return false;
    }
    let Some(home) = home_to_leave(pass, unit, levels) else { return false };
    let domain = pass.fleet().domain_name(levels.required(), home);
    let reason = format!("gang {gang} cannot be placed whole in {domain}");
    let removals = removals(pass, unit, &reason);
    place_elsewhere(pass, unit, levels, home, &removals)
}

/// Migrates a unit to another domain, if a replica on a draining node has nowhere to go in its own.
/// All its replicas move at once, so each must be free to.
pub(super) fn drain_whole(pass: &mut Pass, unit: &Unit, levels: &Levels) {
    if !must_leave_a_node(pass, unit) {
        return;
    }
    let Some(home) = home_to_leave(pass, unit, levels) else { return };
    if !unit.iter().all(|spec| may_move_at_once(pass, spec)) || !drain_gets_stuck(pass, unit) {
        return;
    }
    let domain = pass.fleet().domain_name(levels.required(), home);
    let reason = format!("its group leaves {domain}, which has no room for a draining replica");
    let removals = removals(pass, unit, &reason);

    // Placing it afresh shows where each replica can go.
    let start = pass.checkpoint();
    if !place_elsewhere(pass, unit, levels, home, &removals) {
        return;
    }
    let placements: Vec<Placement> = pass.answer.placements[start.placements..].to_vec();
    pass.roll_back(&start);
    for spec in unit {
        let leaving = removals.iter().filter(|removal| removal.workload == spec.name);
        let arriving = placements.iter().filter(|placement| placement.workload == spec.name);
        for (removal, placement) in leaving.zip(arriving) {
            migrate::start_move(pass, spec, removal.clone(), placement.clone());
        }
    }
}

/// Whether moving the draining replicas one by one would leave any behind.
fn drain_gets_stuck(pass: &mut Pass, unit: &Unit) -> bool {
    let start = pass.checkpoint();
    let is_stuck = unit.iter().any(|spec| {
        drain::evacuate(pass, spec).is_some_and(|stuck| stuck.decision.failed_by.is_none())
    });
    pass.roll_back(&start);
    is_stuck
}

fn must_leave_a_node(pass: &Pass, unit: &Unit) -> bool {
    let fleet = pass.fleet();
    let is_draining = |node| fleet.node(node).spec.status() == Status::Draining;
    !fleet.indexes.closed.is_empty() && fleet.nodes_of_unit(&unit[0]).into_iter().any(is_draining)
}

/// A node of the required domain that the unit runs in, unless it may not leave at the moment.
fn home_to_leave(pass: &Pass, unit: &Unit, levels: &Levels) -> Option<NodeId> {
    let is_moving = unit.iter().any(|spec| pass.fleet().migrating_count(&spec.name) > 0);
    if levels.required_count == 0 || pass.options.paused || pass.stopped || is_moving {
        return None;
    }
    pass.fleet().home(levels.required(), &unit[0], |_| false)
}

fn may_move_at_once(pass: &Pass, spec: &WorkloadSpec) -> bool {
    let fleet = pass.fleet();
    let workload = pass.workload(spec);
    // What is colocated with it from outside its gang would be stranded.
    let mut dependants = fleet.workloads().dependants(&spec.name);
    let is_followed = dependants.any(|other| {
        !other.replicas.is_empty() && (spec.gang.is_none() || other.spec.gang != spec.gang)
    });
    let is_held = fleet.allocations(&spec.name).any(|allocation| {
        allocation.backs_off_until(pass.now()).is_some()
            || fleet.node_status(&allocation.node) == Some(Status::Down)
    });
    spec.is_movable()
        && !spec.follows_nodes()
        && workload.wanted() >= Some(workload.replicas.len())
        && spec.disruption_limit.is_none_or(|limit| workload.replicas.len() <= limit as usize)
        && !is_followed
        && !is_held
}

fn removals(pass: &Pass, unit: &Unit, reason: &str) -> Vec<Removal> {
    let allocations = unit.iter().flat_map(|spec| pass.fleet().allocations(&spec.name));
    allocations.map(|allocation| allocation.removal(reason)).collect()
}

/// Makes the `removals`, and places the unit outside the domain of `home`, evicting nobody.
/// Returns whether it did. If not, nothing has changed.
fn place_elsewhere(
    pass: &mut Pass,
    unit: &Unit,
    levels: &Levels,
    home: NodeId,
    removals: &[Removal],
) -> bool {
    let fleet = pass.fleet();
    let mut own = fleet.nodes_in_domain(levels.required(), home);
    // A replica that stays outside the domain must not be sent to the node that it is on.
    own.add(&NodeSet::of(fleet.node_count(), fleet.nodes_of_unit(&unit[0])));
    let reason = format!("in {}, which it is leaving", fleet.domain_name(levels.required(), home));
    let elsewhere = Confinement { nodes: own.inverted(), reason };

    let start = pass.checkpoint();
    for removal in removals.iter().rev() {
        pass.remove(removal.clone());
    }
    let is_placed =
        confined(pass, &elsewhere, |pass| match search::search_with(pass, unit, levels, false) {
            Verdict::Chosen(choice) => choice.fill(pass, unit).is_none() && !pass.stopped,
            Verdict::Refused(_) | Verdict::Unconfined => false,
        });
    if !is_placed {
        pass.roll_back(&start);
    }
    is_placed
}
