//! Loads the fleet that a new store starts with.

use std::sync::Arc;

use billet_engine::Change;
use billet_engine::spec::FleetSpec;

use super::SERVER_ACTOR;
use crate::base::Problem;
use crate::services::PlacementService;
use crate::services::nodes::declare_node;
use crate::writer::{JobPriority, Transaction, Writer};

/// Imports `fleet` into a new store only. At a restart it would undo what has been done since.
pub fn seed(
    is_new: bool,
    writer: &Writer,
    placement: Arc<PlacementService>,
    fleet: FleetSpec,
) -> Result<(), Problem> {
    if is_new && writer.is_active() {
        writer
            .write(JobPriority::Normal, SERVER_ACTOR, move |txn| import(txn, &placement, &fleet))?;
        return Ok(());
    }
    let cause = if is_new { "another server is the writer" } else { "the store is not new" };
    tracing::warn!(
        "{cause}, so the files are not loaded; use billet node add and billet workload declare"
    );
    Ok(())
}

/// Declares a whole fleet. What it leaves unplaced is placed like anything else that is pending.
fn import(
    txn: &mut Transaction,
    placement: &PlacementService,
    fleet: &FleetSpec,
) -> Result<(), Problem> {
    for node in &fleet.nodes {
        declare_node(txn, node, &mut Vec::new())?;
    }
    let mut rest = FleetSpec { nodes: Vec::new(), ..fleet.clone() };
    // From here on the workloads wait as if they had just been declared.
    for workload in &mut rest.workloads {
        workload.submitted_at.get_or_insert(txn.now);
    }
    for (_, _, change) in rest.into_changes() {
        txn.change(change)?;
    }
    // Booking the replicas has aged each history as if its queue had been idle since then.
    for queue in fleet.queues.iter().filter(|queue| queue.recent_use.is_some()) {
        txn.change(Change::PutQueue(Box::new(queue.clone())))?;
    }
    for workload in &fleet.workloads {
        let policy = placement.policies.running(&txn.state, workload.policy.as_deref());
        policy.map_err(|problem| problem.about("workload", &workload.name))?;
        placement.renew_expiry(txn, &workload.name)?;
    }
    placement.reconcile(txn, true)
}
