//! Pods that have been answered for, and not yet seen bound.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::answer::Placement;
use billet_engine::spec::{AllocationSpec, WorkloadSpec};
use billet_engine::{Change, ScheduledFleet, Timestamp};
use billet_formats::kubernetes::Pod;

use crate::state::RunningPolicy;

/// A binding takes milliseconds. One that has not come by then has most likely failed.
const COUNTS_FOR: Duration = Duration::from_secs(10);
/// Unless it waits for a volume, so the explanation is kept for longer.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MOST: usize = 1000;

/// A pod that the extender has chosen a node for. It is assumed to be there until its binding is
/// seen.
pub struct AssumedPod {
    pub uid: String,
    /// As it will be mirrored.
    pub spec: Arc<WorkloadSpec>,
    pub placement: Placement,
    /// Of every node that kube-scheduler may take in place of the winner.
    pub totals: Vec<(String, f64)>,
    pub running: RunningPolicy,
    pub at: Timestamp,
    pub made: Instant,
}

/// The assumed pods, oldest first.
#[derive(Default)]
pub struct AssumedPods(VecDeque<Arc<AssumedPod>>);

impl AssumedPod {
    /// The decision to record, given the node that the pod was bound to. Nothing for a node that
    /// was no part of the answer.
    pub fn outcome(&self, node: &str) -> Option<Placement> {
        let ours = &self.placement.node;
        if ours == node {
            return Some(self.placement.clone());
        }
        let &(_, total) = self.totals.iter().find(|(name, _)| name == node)?;
        let reason = format!("kube-scheduler's own scores outweighed the choice of {ours}");
        Some(Placement { node: node.to_owned(), total, reason, ..self.placement.clone() })
    }
}

impl AssumedPods {
    /// Drops the assumption about `pod`, and any that have expired.
    pub fn forget(&mut self, pod: &str) {
        self.0.retain(|assumed| assumed.spec.name != pod && assumed.made.elapsed() < KEPT_FOR);
    }

    pub fn add(&mut self, assumed: AssumedPod) {
        self.0.drain(..(self.0.len() + 1).saturating_sub(MOST));
        self.0.push_back(Arc::new(assumed));
    }

    pub fn find(&self, pod: &Pod) -> Option<Arc<AssumedPod>> {
        self.0
            .iter()
            .find(|assumed| assumed.uid == pod.uid && assumed.spec.name == pod.spec.name)
            .cloned()
    }

    /// Drops the assumptions whose pods the mirror has committed.
    pub fn settle(&mut self, kept: &[Arc<AssumedPod>]) {
        self.0.retain(|assumed| !kept.iter().any(|kept| Arc::ptr_eq(assumed, kept)));
    }

    /// Puts the recently assumed pods on a scratch fleet. Returns whether there were any.
    pub fn add_to(&self, fleet: &mut ScheduledFleet) -> bool {
        let mut added_any = false;
        for assumed in &self.0 {
            let AssumedPod { spec, placement, at, made, .. } = &**assumed;
            if made.elapsed() >= COUNTS_FOR
                || fleet.workload_spec(&spec.name).is_some()
                || fleet.node_status(&placement.node).is_none()
            {
                continue;
            }
            let allocation = AllocationSpec {
                workload: spec.name.clone(),
                node: placement.node.clone(),
                placed_at: Some(*at),
                ..AllocationSpec::default()
            };
            added_any |= fleet.apply(Change::PutWorkload(spec.clone()), *at).is_ok()
                && fleet.apply(Change::Allocate(allocation), *at).is_ok();
        }
        added_any
    }
}
