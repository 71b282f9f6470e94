//! Evicts pods, and remembers them until they are gone.
//!
//! The engine takes a victim out of the fleet at once, and gives its room to the pod that preempted
//! it. That pod is bound only when nothing in this list is in its way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::Leaving;
use billet_engine::spec::WorkloadSpec;
use billet_formats::kubernetes::Pod;
use billet_kubernetes::Term;

use super::Scheduler;
use crate::state::State;

/// After this long a victim is put back in the fleet, so that whoever waits for it looks elsewhere.
const PATIENCE: Duration = Duration::from_secs(300);

struct Victim {
    uid: String,
    leaving: Leaving,
    /// When it is overdue. Nothing once it is back in the fleet.
    until: Option<Instant>,
}

/// The pods that have been told to go, by name.
#[derive(Default)]
pub struct Victims(BTreeMap<String, Victim>);

impl Victims {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether it is a victim that the fleet is not to count.
    pub fn is_leaving(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|victim| victim.until.is_some())
    }

    /// Those that run, and that the fleet does not count.
    pub fn uncounted(&self, state: &State) -> Vec<Leaving> {
        let all = self.0.iter().filter(|(name, _)| state.fleet.allocation(name, 0).is_none());
        all.map(|(_, victim)| victim.leaving.clone()).collect()
    }

    /// `pod` is what now has the name.
    pub fn forget_unless(&mut self, name: &str, pod: Option<&Pod>) {
        if self.0.get(name).is_some_and(|victim| pod.is_none_or(|pod| pod.uid != victim.uid)) {
            self.0.remove(name);
        }
    }

    pub fn mark_overdue(&mut self, pod: &Pod) {
        if let Some(victim) = self.0.get_mut(&pod.spec.name).filter(|victim| victim.uid == pod.uid)
        {
            victim.until = Some(Instant::now());
        }
    }

    pub fn into_names(self) -> impl Iterator<Item = String> {
        self.0.into_keys()
    }
}

impl Scheduler {
    /// Acts on a preemption. A pod whose binding has not been sent only goes back in line.
    pub(super) fn evict(
        &mut self,
        pod: &Arc<Pod>,
        node: &str,
        reason: &str,
        state: &State,
        term: Term,
    ) {
        let name = &pod.spec.name;
        if pod.node.is_some() || self.starts.is_sent(name) {
            let spec = state.fleet.workload_spec(name).unwrap_or(&pod.spec);
            self.remove_from_node(pod, spec, node, reason, term);
        }
        self.starts.remove(name);
        self.due.insert(name.clone());
    }

    /// Deletes a pod for which no other waits. It stays in the fleet until it is gone.
    pub(super) fn release(&self, pod: &Arc<Pod>, node: &str, reason: &str, term: Term) {
        if !pod.spec.terminating {
            tracing::info!(pod = pod.spec.name, node, reason, "evicting a pod");
            self.caller.evict(pod.clone(), reason.to_owned(), term);
        }
    }

    fn remove_from_node(
        &mut self,
        pod: &Arc<Pod>,
        spec: &WorkloadSpec,
        node: &str,
        reason: &str,
        term: Term,
    ) {
        self.release(pod, node, reason, term);
        let leaving = Leaving { workload: Arc::new(spec.clone()), node: node.to_owned() };
        let victim =
            Victim { uid: pod.uid.clone(), leaving, until: Some(Instant::now() + PATIENCE) };
        self.victims.0.insert(spec.name.clone(), victim);
    }

    pub(super) fn give_up_on_overdue_victims(&mut self) {
        let now = Instant::now();
        for (name, victim) in &mut self.victims.0 {
            if victim.until.take_if(|until| *until <= now).is_some() {
                tracing::warn!(pod = name, "an evicted pod has not gone, so its room is not free");
                self.due.insert(name.clone());
            }
        }
    }
}
