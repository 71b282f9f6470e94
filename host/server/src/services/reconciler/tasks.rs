//! The changes that nobody asks for.

use billet_engine::spec::Status;
use billet_engine::{Change, HeatWatch, Patience, Span};

use crate::base::Problem;
use crate::services::rebalancer;
use crate::state::Event;
use crate::writer::Transaction;

const EXPIRIES_PER_COMMIT: usize = 1000;
/// An anchor outlives its ttl for as long as something is colocated with it.
const ANCHOR_REPRIEVE: Span = Span::from_seconds(300);

/// Removes the workloads whose ttl has run out.
pub fn expire(txn: &mut Transaction) -> Result<(), Problem> {
    let expiries = txn.state.expiries.clone();
    let now = txn.now;
    for (_, workload) in expiries.iter().take_while(|(at, _)| *at <= now).take(EXPIRIES_PER_COMMIT)
    {
        if txn.state.fleet.dependants(workload).next().is_some() {
            txn.emit(Event::SetExpiry {
                workload: workload.to_string(),
                at: Some(now + ANCHOR_REPRIEVE),
            })?;
        } else {
            txn.remove_workload(workload, "its ttl ran out")?;
        }
    }
    Ok(())
}

/// Ends the migrations that nobody has reported on in time. An agent that never reports must not
/// hold room on two nodes for ever.
pub fn end_overdue_migrations(txn: &mut Transaction, timeout: Patience) -> Result<(), Problem> {
    if txn.state.paused {
        return Ok(());
    }
    let fleet = txn.state.fleet.clone();
    for migration in fleet.migrations() {
        let deadline = migration.changed_at().and_then(|at| timeout.ends(at));
        if deadline.is_none_or(|deadline| deadline > txn.now) {
            continue;
        }
        let is_down = |node: &str| fleet.node_status(node) == Some(Status::Down);
        let new_standby_is_down = migration.migrating_from_standby.is_some()
            && migration.standby.as_deref().is_some_and(is_down);
        if is_down(&migration.node) || new_standby_is_down {
            txn.end_move(&migration, false, "its new node is down")?;
            rebalancer::cancel(txn, "a move failed")?;
        } else {
            txn.end_move(&migration, true, &format!("its move is taken as done after {timeout}"))?;
        }
    }
    Ok(())
}

/// Records how much recent placements have warmed their nodes.
pub fn learn_heat(txn: &mut Transaction, watch: &mut HeatWatch) -> Result<(), Problem> {
    for run in watch.harvest(&txn.state.fleet, txn.now) {
        txn.change(Change::Learn(run))?;
    }
    Ok(())
}
