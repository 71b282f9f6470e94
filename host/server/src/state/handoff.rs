//! What a pass has decided about workloads that another system starts and stops.

use billet_engine::answer::{Answer, Placement};
use billet_engine::wording::{counted, some_of};

use super::State;

/// A decision that has yet to be passed on to the system that runs the workload.
#[derive(Clone)]
pub enum Handoff {
    Placed { node: String, reason: String },
    Evicted { node: String, reason: String },
}

/// Why the node won, in one line: its lead over the next best, and the scorer that gave most of it.
fn summary(placement: &Placement) -> String {
    let mut summary = match placement.feasible {
        1 => "the only node that would take it".to_owned(),
        count => format!("the best of {} that would take it", counted(count, "node")),
    };
    if let [winner, next, ..] = placement.candidates.as_slice() {
        let pairs = winner.scores.iter().zip(&next.scores);
        let leads = pairs.map(|(own, other)| (own.points - other.points, &own.scorer));
        summary += &match leads.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, scorer)) if winner.total > next.total => format!(
                ", {:.1} points ahead of {}, most of all on {scorer}",
                winner.total - next.total,
                next.node
            ),
            _ => format!(", level with {}", next.node),
        };
    }
    if !placement.preempted.is_empty() {
        let victims = placement.preempted.iter().take(3).map(|victim| &victim.workload);
        summary += &format!(", after preempting {}", some_of(victims, placement.preempted.len()));
    }
    summary
}

impl State {
    /// Notes a pass's decisions about the workloads that have `placed_for`. Such a workload is not
    /// placed a second time, so an eviction is the last word on it.
    pub fn note_handoffs(&mut self, answer: &Answer) {
        let is_handed_off = |name: &str| {
            self.fleet.workload_spec(name).is_some_and(|spec| spec.placed_for.is_some())
        };
        for placement in answer.placements.iter().filter(|new| is_handed_off(&new.workload)) {
            let policy = placement.policy.as_ref().unwrap_or(&answer.policy);
            let id = placement.id.as_deref().unwrap_or_default();
            let reason = format!("{} (policy {}, decision {id})", summary(placement), policy.name);
            let handoff = Handoff::Placed { node: placement.node.clone(), reason };
            self.handoffs.insert(placement.workload.clone(), handoff);
        }
        for removal in answer.removed.iter().filter(|old| is_handed_off(&old.workload)) {
            let handoff =
                Handoff::Evicted { node: removal.node.clone(), reason: removal.reason.clone() };
            self.handoffs.insert(removal.workload.clone(), handoff);
        }
    }
}
