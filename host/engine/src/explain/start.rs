//! Whether a replica that has been given a node can start there now.
//!
//! The books show a fleet as it will be once every evicted replica is gone. A system that takes
//! time to stop them asks here before it starts what was placed in their room.

use std::sync::Arc;

use crate::fleet::{Fleet, Node};
use crate::model::answer::Code;
use crate::model::spec::WorkloadSpec;
use crate::schedule::Pass;

/// A replica that is out of the books, and still running.
#[derive(Clone)]
pub struct Leaving {
    pub workload: Arc<WorkloadSpec>,
    pub node: String,
}

impl Fleet {
    /// One of the `leaving` replicas that must be gone before the first of `workload` starts.
    pub fn in_the_way_of<'l>(&self, workload: &str, leaving: &'l [Leaving]) -> Option<&'l Leaving> {
        let placed = self.workloads().get(workload)?;
        let spec = &placed.spec;
        let node = self.node(placed.replicas.first()?.1);
        if let Some(rival) = leaving.iter().find(|other| self.are_rivals(spec, node, other)) {
            return Some(rival);
        }

        let here: Vec<&Leaving> =
            leaving.iter().filter(|other| other.node == node.spec.name).collect();
        if here.is_empty() {
            return None;
        }
        let mut ledger = node.ledger.clone();
        for other in &here {
            ledger.take(&other.workload, &ledger.pick_devices(&other.workload));
        }
        let is_short = |resource: &str| {
            ledger.account(resource).is_some_and(|account| account.is_overbooked())
                && spec.resources().any(|own| own == resource)
        };
        here.into_iter().find(|other| other.workload.resources().any(is_short))
    }

    /// Whether an anti-affinity of either keeps `spec`, on `node`, away from `other`.
    fn are_rivals(&self, spec: &WorkloadSpec, node: &Node, other: &Leaving) -> bool {
        let shuns = |owner: &WorkloadSpec, shunned: &WorkloadSpec| {
            owner.anti_affinity.iter().any(|rule| {
                let group = rule.attribute.text();
                let theirs = self.node_id(&other.node).and_then(|id| group.of(&self.node(id).spec));
                theirs.is_some()
                    && theirs == group.of(&node.spec)
                    && owner.selects(rule.selector.as_ref(), shunned)
            })
        };
        shuns(spec, &other.workload) || shuns(&other.workload, spec)
    }
}

/// Why the node of the workload's first replica would no longer take it, if it would not.
///
/// Spreads and reservations are left aside, since later decisions have counted on it being there.
pub(crate) fn objection(pass: &mut Pass, workload: &str) -> Option<String> {
    let placed = pass.fleet().workloads().get(workload)?;
    let spec = placed.spec.clone();
    let &(replica, node) = placed.replicas.first()?;
    let removal = pass.removal(workload, replica, node, "");
    let refusals = pass.without([removal], |pass| {
        pass.filters(&spec).refusals(pass.view(&spec), &[node]).concat()
    });
    let refusal = refusals.into_iter().find(|refusal| {
        matches!(
            refusal.code,
            Code::Down
                | Code::Draining
                | Code::Ineligible
                | Code::Taint
                | Code::Constraint
                | Code::Insufficient
                | Code::AntiAffinity
        )
    })?;
    Some(refusal.reason)
}
