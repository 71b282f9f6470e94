//! Marks a node down when its heartbeats stop, and gives it back its status when they return.
//!
//! It has a thread of its own, so that a node is marked on time however busy the writer is.

use std::sync::Arc;
use std::time::Duration;

use billet_engine::Change;
use billet_engine::spec::{NodeSpec, Status};

use super::{Heartbeats, SERVER_ACTOR};
use crate::base::{Problem, Shutdown};
use crate::state::{Event, Published};
use crate::writer::{JobPriority, Transaction, Writer};

/// A sweep reads every node, so there are no more of them than this allows.
const SOONEST: Duration = Duration::from_millis(100);
/// This often it looks for nodes that are back, or new.
const LATEST: Duration = Duration::from_secs(1);

/// Runs until shutdown.
pub fn follow_heartbeats(
    published: &Published,
    writer: &Writer,
    heartbeats: &Arc<Heartbeats>,
    shutdown: &Shutdown,
) {
    while !shutdown.has_begun() {
        if !writer.is_active() {
            std::thread::sleep(SOONEST);
            continue;
        }
        let sweep = heartbeats.sweep(&published.current());
        if !sweep.fell_silent.is_empty() || !sweep.came_back.is_empty() {
            // A long pass must not go on placing replicas on a node that is gone.
            let priority =
                if sweep.fell_silent.is_empty() { JobPriority::High } else { JobPriority::Rescue };
            let heartbeats = heartbeats.clone();
            let job = move |txn: &mut Transaction| set_statuses(txn, &heartbeats);
            if let Err(problem) = writer.write(priority, SERVER_ACTOR, job) {
                tracing::error!(%problem, "cannot change the status of silent nodes");
                std::thread::sleep(LATEST);
            }
        }
        std::thread::sleep(sweep.next_silence.unwrap_or(LATEST).clamp(SOONEST, LATEST));
    }
}

/// It sweeps again, since the writer's state may be ahead of the published one.
fn set_statuses(txn: &mut Transaction, heartbeats: &Heartbeats) -> Result<(), Problem> {
    let set_status = |txn: &mut Transaction, node: &str, status: Status| {
        let Some(spec) = txn.state.fleet.node_spec(node) else { return Ok(()) };
        let status = Some(status).filter(|&status| status != Status::Ready);
        let status_since = Some(txn.now);
        txn.change(Change::PutNode(Box::new(NodeSpec { status, status_since, ..spec })))
    };
    let sweep = heartbeats.sweep(&txn.state);
    for node in sweep.fell_silent {
        let was = txn.state.fleet.node_status(&node);
        set_status(txn, &node, Status::Down)?;
        txn.emit(Event::SetSilent { node, was })?;
    }
    for node in sweep.came_back {
        let was = txn.state.silenced.get(node.as_str()).copied();
        set_status(txn, &node, was.unwrap_or_default())?;
    }
    Ok(())
}
