//! Notices that the system's clock has been set back, and mends what was dated by it before.

use billet_engine::{Change, Span, Timestamp};

use super::SERVER_ACTOR;
use crate::base::{Problem, clock};
use crate::state::Published;
use crate::writer::{JobPriority, Transaction, Writer};

/// A smaller step does no harm.
const STEP: Span = Span::from_seconds(2);

/// Compares the system's clock with its last reading.
#[derive(Default)]
pub struct ClockWatch {
    /// None before the first look, when the store may hold times from any clock.
    last_seen: Option<Timestamp>,
}

impl ClockWatch {
    /// After a step back, readings would stay fresh for too long, and down nodes would keep their
    /// replicas for too long. Both are dated anew.
    pub fn look(&mut self, published: &Published, writer: &Writer) -> Result<(), Problem> {
        let now = clock::now();
        let step = self.last_seen.map(|last| last.since(now));
        if step.is_none_or(|step| step > STEP) {
            published.redate(step);
            let fleet = &published.current().fleet;
            if writer.is_active() && fleet.nodes_with_status_after(now + STEP).next().is_some() {
                writer.write(JobPriority::Normal, SERVER_ACTOR, redate_statuses)?;
            }
            if let Some(step) = step {
                tracing::warn!(by = %step, "the clock was set back");
            }
        }
        self.last_seen = Some(now);
        Ok(())
    }
}

fn redate_statuses(txn: &mut Transaction) -> Result<(), Problem> {
    let fleet = txn.state.fleet.clone();
    for name in fleet.nodes_with_status_after(txn.now + STEP) {
        if let Some(mut spec) = fleet.node_spec(name) {
            spec.status_since = Some(txn.now);
            txn.change(Change::PutNode(Box::new(spec)))?;
        }
    }
    Ok(())
}
