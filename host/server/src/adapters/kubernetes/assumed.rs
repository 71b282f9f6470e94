//! Pods that have been answered for, and not yet seen bound.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::answer::Placement;
use billet_engine::spec::{AllocationSpec, WorkloadSpec};
use billet_engine::{Change, Fleet, Timestamp};
use billet_formats::kubernetes::Pod;

use crate::state::RunningPolicy;

/// A binding takes milliseconds. One that has not come by then has most likely failed.
const COUNTS_FOR: Duration = Duration::from_secs(10);
/// Unless it waits for a volume, so the explanation is kept for longer.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MOST: usize = 1000;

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

/// The oldest first.
#[derive(Default)]
pub struct AssumedPods(VecDeque<Arc<AssumedPod>>);

impl AssumedPod {
    /// Nothing for a node that was no part of the answer.
    pub fn outcome(&self, node: &str) -> Option<Placement> {
        let ours = &self.placement.node;
        if ours == node {
            return Some(self.placement.clone());
        }
        let &(_, total) = self.totals.iter().find(|it| it.0 == node)?;
        let reason = format!("kube-scheduler's own scores outweighed the choice of {ours}");
        Some(Placement { node: node.to_owned(), total, reason, ..self.placement.clone() })
    }
}

impl AssumedPods {
    pub fn withdraw(&mut self, pod: &str) {
        self.0.retain(|it| it.spec.name != pod && it.made.elapsed() < KEPT_FOR);
    }

    pub fn add(&mut self, assumed: AssumedPod) {
        self.0.drain(..(self.0.len() + 1).saturating_sub(MOST));
        self.0.push_back(Arc::new(assumed));
    }

    pub fn to(&self, pod: &Pod) -> Option<Arc<AssumedPod>> {
        self.0.iter().find(|it| it.uid == pod.uid && it.spec.name == pod.spec.name).cloned()
    }

    pub fn settle(&mut self, kept: &[Arc<AssumedPod>]) {
        self.0.retain(|it| !kept.iter().any(|kept| Arc::ptr_eq(it, kept)));
    }

    /// Puts them on a scratch fleet. Returns whether there were any.
    pub fn count(&self, fleet: &mut Fleet) -> bool {
        let mut any = false;
        for AssumedPod { spec, placement, at, .. } in
            self.0.iter().map(|it| &**it).filter(|it| it.made.elapsed() < COUNTS_FOR)
        {
            if fleet.workload_spec(&spec.name).is_none()
                && fleet.node_status(&placement.node).is_some()
            {
                let (workload, node) = (spec.name.clone(), placement.node.clone());
                let allocation = AllocationSpec {
                    workload,
                    node,
                    placed_at: Some(*at),
                    ..AllocationSpec::default()
                };
                let changes = [Change::PutWorkload(spec.clone()), Change::Allocate(allocation)];
                any |= changes.into_iter().try_for_each(|it| fleet.apply(it, *at)).is_ok();
            }
        }
        any
    }
}
