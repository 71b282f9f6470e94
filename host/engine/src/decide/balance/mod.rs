//! Prices a placement by the balance score, for the `pair.balance_change` input and for plans.

mod conflicts;
mod load;
mod scale;

pub(crate) use conflicts::{conflicts, relief};
pub(crate) use scale::{Figures, Scale, Sums};

use crate::base::quantity::units;
use crate::decide::decision::Request;
use crate::fleet::{Fleet, NodeId};
use crate::model::balance::{Demand, Weights};

/// For each of `nodes`, what the request's replica or standby would add to the score there.
pub(super) fn balance_changes(
    fleet: &Fleet,
    request: &Request,
    weights: &Weights,
    nodes: &[NodeId],
) -> Vec<f64> {
    let loads = fleet.loads();
    let demand = Demand::of(&request.workload);
    let rank = &fleet.roster().rank;
    let (old_scale, old_sums) = Scale::new(&loads, weights, 0.0);
    let before = old_scale.total(&old_sums);
    let (scale, sums) = Scale::new(&loads, weights, 1.0);
    let change = |&node: &NodeId| {
        let load = &loads[rank[node.row()] as usize];
        let after = match request.standby_for {
            None => load.running(&demand, 1.0),
            Some(primary) => {
                let memory = fleet.node(node).ledger.account("memory");
                let kept =
                    memory.map_or(0.0, |account| units(account.reserve_for(fleet.name(primary))));
                load.standing_by(&demand, 1.0, load.reserve.max(kept + demand.reserves))
            }
        };
        scale.total_with(&sums, &scale.centred(load), &after) - before
    };
    nodes.iter().map(change).collect()
}
