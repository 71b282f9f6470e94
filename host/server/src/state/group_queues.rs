//! Which queues the workloads of each class, job and gang are in.

use std::sync::Arc;

use billet_engine::spec::WorkloadSpec;
use imbl::OrdMap;

/// Something that several workloads can share by naming it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Class(String),
    Job(String),
    Gang(String),
}

/// A group, and the queue of one of its workloads.
type Membership = (Group, String);

/// An index that tells whether a group reaches into a queue, without a walk through its workloads.
/// A workload that is its own class is not listed under that.
#[derive(Clone, Default)]
pub struct GroupQueues {
    by_workload: OrdMap<Arc<str>, Arc<[Membership]>>,
    /// How many workloads have each.
    counts: OrdMap<Membership, usize>,
}

impl GroupQueues {
    /// Adds a workload, or replaces it.
    pub fn put(&mut self, spec: &WorkloadSpec) {
        self.remove(&spec.name);
        let groups = [
            spec.class.clone().filter(|class| *class != spec.name).map(Group::Class),
            spec.job.clone().map(Group::Job),
            spec.gang().map(|gang| Group::Gang(gang.to_owned())),
        ];
        let memberships: Vec<Membership> =
            groups.into_iter().flatten().map(|group| (group, spec.queue().to_owned())).collect();
        if memberships.is_empty() {
            return;
        }
        for membership in &memberships {
            *self.counts.entry(membership.clone()).or_default() += 1;
        }
        self.by_workload.insert(spec.name.as_str().into(), memberships.into());
    }

    pub fn remove(&mut self, workload: &str) {
        let Some(memberships) = self.by_workload.remove(workload) else { return };
        for membership in memberships.iter() {
            match self.counts.get_mut(membership) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = self.counts.remove(membership),
            }
        }
    }

    /// The queues that have a workload of `group`, in order of name.
    pub fn queues_of(&self, group: Group) -> impl Iterator<Item = &str> {
        let from_first = self.counts.range((group.clone(), String::new())..);
        let own = from_first.take_while(move |((found, _), _)| *found == group);
        own.map(|((_, queue), _)| queue.as_str())
    }
}
