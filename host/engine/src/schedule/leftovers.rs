//! Carries one search for victims over to the next workloads of a pass that are like the first.
//!
//! A search reads every node. Where it finds many that are equally good, a burst of alike workloads,
//! such as a controller's pods, takes those in the scorers' order and does not search again.

use std::sync::Arc;

use super::Pass;
use super::budgets::Budgets;
use super::preempt::Spares;
use super::reclaim::Reclaim;
use crate::fleet::NodeId;
use crate::model::answer::Removal;
use crate::model::spec::WorkloadSpec;
use crate::txn::Savepoint;

/// Fewer equally good nodes than this are not kept. A fleet that small is soon searched again.
const LEAST_KEPT: usize = 64;

/// The equally good nodes that one search found, and did not need.
pub(crate) struct Leftovers {
    workload: Arc<WorkloadSpec>,
    /// Whether the victims run on room that its queue is guaranteed, and not at a lower priority.
    pub are_borrowers: bool,
    /// What its victims are told.
    reason: String,
    /// The fleet that was searched.
    before: Savepoint,
    spares: Spares,
}

impl Leftovers {
    pub fn keep(
        workload: &Arc<WorkloadSpec>,
        are_borrowers: bool,
        reason: &str,
        before: Savepoint,
        spares: &Spares,
    ) -> Option<Self> {
        let is_worthwhile = spares.len() >= LEAST_KEPT && workload.gang().is_none();
        is_worthwhile.then(|| Self {
            workload: workload.clone(),
            are_borrowers,
            reason: reason.to_owned(),
            before,
            spares: spares.clone(),
        })
    }

    pub fn suit(&self, spec: &WorkloadSpec) -> bool {
        *self.workload == WorkloadSpec { name: self.workload.name.clone(), ..spec.clone() }
    }

    /// The best node that has not changed since the search, and whose victims the budgets still
    /// allow. Under a `reclaim`, they must also still be borrowers.
    pub fn next(
        &mut self,
        pass: &Pass,
        reclaim: Option<&Reclaim>,
        reason: &str,
    ) -> Option<(NodeId, Vec<Removal>)> {
        let budgets = Budgets::new(&pass.options.budgets, pass);
        loop {
            let (node, mut victims) = self.spares.pop()?;
            let is_unchanged =
                std::ptr::eq(self.before.fleet().node(node), pass.fleet().node(node));
            if is_unchanged
                && budgets.allow(pass.fleet(), &victims)
                && reclaim.is_none_or(|reclaim| reclaim.may_take_all(pass.fleet(), &victims))
            {
                for victim in &mut victims {
                    victim.reason = victim.reason.replacen(&self.reason, reason, 1);
                }
                return Some((node, victims));
            }
        }
    }
}
