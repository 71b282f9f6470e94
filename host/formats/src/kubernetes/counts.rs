//! How many replicas a controller's workload is to have, and when it waits for pods to go.

use std::collections::BTreeSet;

use super::replicas::Standing;
use super::workload::{Controller, Pod};

impl Controller {
    /// The replicas that its workload is to have, given its pods. Nothing for a DaemonSet.
    pub fn count_with(&self, pods: &[(&Pod, Standing)]) -> Option<u32> {
        let mut replicas = 0;
        let mut running_others = 0;
        let mut pending_others = 0;
        for (pod, standing) in pods {
            match standing {
                Standing::Replica => replicas += 1,
                Standing::Terminating | Standing::Evicted => {}
                _ if pod.node.is_some() => running_others += 1,
                _ => pending_others += 1,
            }
        }
        let wanted = self.template.spec.count?.saturating_sub(running_others);
        let existing = wanted.min(replicas);

        let awaited = self.awaited(pods);
        let spec = &self.object.spec;
        // A Job with no completions is done once any pod has succeeded, and only waits for the rest.
        let makes_no_more = self.object.metadata.deletion_timestamp.is_some()
            || (spec.completions.is_none() && self.object.status.succeeded > 0)
            || (self.recreates() && awaited > 0);
        if makes_no_more {
            return Some(existing);
        }
        // A pod that is pending or terminating holds back a new replica, but ousts none that exists.
        let count = wanted.saturating_sub(pending_others + awaited).max(existing);
        // A rollout runs more pods than `replicas`, and none of them is surplus.
        Some(if self.staying_revisions(pods).len() > 1 { count.max(replicas) } else { count })
    }

    /// How many of its terminating pods must be gone before it replaces them.
    pub fn awaited(&self, pods: &[(&Pod, Standing)]) -> u32 {
        let spec = &self.object.spec;
        let staying_revisions = self.staying_revisions(pods);
        let is_awaited = |pod: &Pod| match self.kind.as_str() {
            // Its successor has the same name, unless it is going in a scale-down.
            "StatefulSet" => pod.ordinal().is_none_or(|ordinal| {
                let place = ordinal.checked_sub(spec.ordinals.start);
                place.is_some_and(|place| Some(place) < self.template.spec.count)
            }),
            "DaemonSet" => !self.surges(),
            "Job" => spec.pod_replacement_policy == "Failed" || spec.pod_failure_policy.is_some(),
            // A pod of the current revision would have a successor of that revision by now.
            _ => self.recreates() && !staying_revisions.contains(&self.revision_of(pod)),
        };
        let terminating = pods.iter().filter(|(_, standing)| *standing == Standing::Terminating);
        terminating.filter(|(pod, _)| is_awaited(pod)).count() as u32
    }

    fn staying_revisions<'a>(&self, pods: &[(&'a Pod, Standing)]) -> BTreeSet<Option<&'a String>> {
        let staying = pods.iter().filter(|(_, standing)| *standing != Standing::Terminating);
        staying.map(|(pod, _)| self.revision_of(pod)).collect()
    }

    fn recreates(&self) -> bool {
        self.object.spec.strategy.r#type == "Recreate"
    }

    /// Whether a DaemonSet may have two pods on one node.
    fn surges(&self) -> bool {
        let strategy = &self.object.spec.update_strategy;
        let is_positive = |amount: &String| {
            amount.trim_end_matches('%').parse::<u32>().is_ok_and(|amount| amount > 0)
        };
        strategy.r#type != "OnDelete"
            && strategy.rolling_update.max_surge.as_ref().is_some_and(is_positive)
    }
}
