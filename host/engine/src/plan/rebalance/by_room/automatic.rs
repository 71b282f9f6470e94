//! Making room unasked, for a policy with `make_room`.

use std::collections::HashSet;
use std::sync::Arc;

use super::{could_ever_fit, find_room, keep_room, missing_replicas};
use crate::base::limits;
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::model::spec::WorkloadSpec;
use crate::plan::rebalance::Planning;
use crate::plan::rebalance::spreads::Spreads;
use crate::schedule::{Pass, migrate};

/// Plans moves for the unit, and starts them if all can start now.
pub(crate) fn start_making_room(pass: &mut Pass, unit: &[Arc<WorkloadSpec>]) {
    let unit = unit.to_vec();
    let pending = missing_replicas(pass.fleet(), &unit);
    let batch: usize = unit.iter().map(|spec| pass.workload(spec).next_batch()).sum();
    if batch == 0 || !could_ever_fit(pass.fleet(), &pending[..batch]) {
        return;
    }
    let goal = Goal {
        objective: Objective::Room,
        max_moves: Some(limits::MOVES_TO_MAKE_ROOM),
        ..Goal::default()
    };
    let spreads = Spreads::to_keep(pass.fleet(), &goal);
    let mut planning = Planning::new(&goal, &spreads);
    let start = pass.checkpoint();
    let attempts = std::mem::take(&mut pass.attempts);
    let found = find_room(pass, &mut planning, &unit);
    pass.roll_back(&start);
    pass.attempts = attempts;
    let Ok(nodes) = found else { return };
    if planning.moves.is_empty() {
        return;
    }
    keep_room(pass, &nodes);
    let mut started = HashSet::new();
    for planned in &planning.moves {
        if !started.insert((&planned.workload, planned.replica)) || !start_move(pass, planned) {
            pass.roll_back(&start);
            return;
        }
    }
}

/// Starts one move as a drain would, so that the answer has its decision.
fn start_move(pass: &mut Pass, planned: &PlannedMove) -> bool {
    let fleet = pass.fleet();
    let Some(spec) = fleet.workload_spec(&planned.workload).cloned() else { return false };
    let Some(allocation) = fleet.allocation(&planned.workload, planned.replica) else {
        return false;
    };
    let Some(node) = fleet.node_id(&planned.to) else { return false };
    planned.from != planned.to
        && fleet.may_disrupt(&spec)
        && migrate::move_towards(pass, &spec, &allocation, node, &planned.reason).is_ok()
}
