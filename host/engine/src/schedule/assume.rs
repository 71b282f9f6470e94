//! Makes assumptions true of a scratch fleet, and places what they displace.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Pass, ScheduledFleet, evict, rounds, turn};
use crate::base::Timestamp;
use crate::fleet::{Fleet, NodeSet};
use crate::model::assumptions::Assumptions;
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{NodeSpec, OnEviction, Status, WorkloadSpec};

impl ScheduledFleet {
    /// After an error, the fleet may hold some of the assumptions.
    pub fn assume(&mut self, assumptions: &Assumptions, now: Timestamp) -> Result<(), ChangeError> {
        let about = |kind: &str, name: &str, error: ChangeError| {
            ChangeError::Invalid(format!("the assumed {kind} {name:?}: {error}"))
        };
        for node in &assumptions.nodes {
            let mut assumed = node.clone();
            if node.metrics.is_empty()
                && let Some(old) = self.node_spec(&node.name)
            {
                assumed.metrics = old.metrics;
                assumed.metrics_at = old.metrics_at;
            }
            let change = Change::PutNode(Box::new(assumed));
            self.apply(change, now).map_err(|error| about("node", &node.name, error))?;
        }
        for queue in &assumptions.queues {
            let change = Change::PutQueue(Box::new(queue.clone()));
            self.apply(change, now).map_err(|error| about("queue", &queue.name, error))?;
        }
        for spec in &assumptions.workloads {
            if let Some(change) = self.declaration(spec, now) {
                self.apply(change, now).map_err(|error| about("workload", &spec.name, error))?;
            }
        }
        for change in self.loss_of(&self.chosen_nodes(&assumptions.down)?) {
            self.apply(change, now)?;
        }
        Ok(())
    }
}

impl Fleet {
    /// The changes by which `nodes` are lost, and have been for long enough to be given up.
    ///
    /// Another system would replace what it runs there. So those replicas become Billet's own, which
    /// has them placed anew.
    pub(crate) fn loss_of(&self, nodes: &NodeSet) -> Vec<Change> {
        let mut changes = Vec::new();
        for node in nodes.iter().map(|id| self.node(id)) {
            let lost =
                NodeSpec { status: Some(Status::Down), status_since: None, ..node.to_spec() };
            changes.push(Change::PutNode(Box::new(lost)));
            for spec in node.residents().iter().map(|resident| &resident.workload) {
                if spec.on_eviction == Some(OnEviction::Replace) && !spec.terminating {
                    changes.push(Change::PutWorkload(Arc::new(spec.as_own())));
                }
            }
        }
        changes
    }
}

impl WorkloadSpec {
    /// The same, as if no other system ran it.
    pub(crate) fn as_own(&self) -> Self {
        Self { source: None, placed_for: None, terminating: false, stand_in: None, ..self.clone() }
    }
}

/// Evicts what cannot stay, and gives a turn to its workloads and to those `also` named. Others that
/// wait get none.
pub(crate) fn place_displaced<'n>(pass: &mut Pass, also: impl IntoIterator<Item = &'n str>) {
    let removed_before = pass.answer.removed.len();
    evict::evict_invalid(pass, false);
    let removed = pass.answer.removed[removed_before..].iter().map(|removal| &removal.workload);
    let mut names: BTreeSet<String> = removed.cloned().collect();
    names.extend(also.into_iter().map(str::to_owned));
    let mut lineup = rounds::line_up(pass, names.iter().map(String::as_str));
    while let Some(unit) = lineup.pop_unit(pass) {
        turn::serve(pass, &unit);
    }
}
