//! Keeps a token's writes inside its queues.
//!
//! Each check is given the state of the transaction that makes the write, since a workload or a
//! queue may have been moved after the request arrived.

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::spec::WorkloadSpec;
use billet_engine::wording::some_of;
use billet_engine::{Fleet, Quantity, Timestamp};

use crate::base::Problem;
use crate::state::{Group, State};

/// The queues that a token may write to. Those under them are included.
#[derive(Clone)]
pub struct Confinement {
    /// The token's name.
    pub token: String,
    /// At least one.
    pub queues: Arc<[String]>,
}

impl Confinement {
    /// A 403 that gives `cause`, and then the token's queues.
    pub fn refuse(&self, cause: &str) -> Problem {
        let noun = if self.queues.len() == 1 { "queue" } else { "queues" };
        let shown = self.queues.iter().take(5).map(|queue| format!("{queue:?}"));
        let queues = some_of(shown, self.queues.len());
        let token = &self.token;
        Problem::forbidden(format!("{cause}; token {token:?} is confined to the {noun} {queues}"))
    }

    fn covers(&self, fleet: &Fleet, queue: &str) -> bool {
        self.queues.iter().any(|own| fleet.is_queue_under(queue, own))
    }

    /// Puts a workload that names no queue in the token's, if it has just one.
    pub fn hand_down_queue(&self, spec: &mut Arc<WorkloadSpec>) {
        if let [only] = &*self.queues
            && spec.queue.is_none()
        {
            Arc::make_mut(spec).queue = Some(only.clone());
        }
    }

    /// Refuses any write to a workload that is stored in another queue.
    pub fn check_stored(&self, fleet: &Fleet, stored: &WorkloadSpec) -> Result<(), Problem> {
        if self.covers(fleet, stored.queue()) {
            return Ok(());
        }
        Err(self.refuse(&format!("workload {:?} is in queue {:?}", stored.name, stored.queue())))
    }

    /// Refuses a declaration that replaces another queue's workload, goes to another queue, or
    /// ties itself to one. A tie that the workload has already may stay.
    pub fn check_declaration(&self, state: &State, spec: &WorkloadSpec) -> Result<(), Problem> {
        let stored = state.fleet.workload_spec(&spec.name);
        if let Some(stored) = stored {
            self.check_stored(&state.fleet, stored)?;
        }
        let cause = if spec.queue.is_none() && stored.is_none_or(|stored| stored.queue.is_some()) {
            Some("it must name its queue".to_owned())
        } else if !self.covers(&state.fleet, spec.queue()) {
            Some(format!("it names the queue {:?}", spec.queue()))
        } else {
            self.new_tie_outside(state, spec, stored.unwrap_or(&WorkloadSpec::default()))
        };
        match cause {
            Some(cause) => Err(self.refuse(&cause).about("workload", &spec.name)),
            None => Ok(()),
        }
    }

    /// What `spec` has, and `old` has not, that would bear on another queue's workloads.
    fn new_tie_outside(
        &self,
        state: &State,
        spec: &WorkloadSpec,
        old: &WorkloadSpec,
    ) -> Option<String> {
        if spec.gang() != old.gang()
            && let Some(gang) = spec.gang()
            && let Some(queue) = self.other_queue_of(state, Group::Gang(gang.to_owned()))
        {
            return Some(format!("its gang {gang:?} has workloads in queue {queue:?}"));
        }
        if spec.job != old.job
            && let Some(job) = &spec.job
            && let Some(queue) = self.other_queue_of(state, Group::Job(job.clone()))
        {
            return Some(format!("its job {job:?} has workloads in queue {queue:?}"));
        }
        // An anchor takes its rank from its dependants, and cannot be deleted before them.
        if spec.anchor() != old.anchor()
            && let Some(anchor) = spec.anchor().and_then(|name| state.fleet.workload_spec(name))
            && !self.covers(&state.fleet, anchor.queue())
        {
            return Some(format!("its anchor {:?} is in queue {:?}", anchor.name, anchor.queue()));
        }
        if spec.nominated_node.is_some() && spec.nominated_node != old.nominated_node {
            return Some("a nominated_node keeps room from every queue".to_owned());
        }
        // A mirrored replica never gives way, so the other side of a conflict would have to.
        if spec.is_foreign()
            && !spec.anti_affinity.is_empty()
            && spec.anti_affinity != old.anti_affinity
        {
            return Some("a mirrored anti_affinity evicts from every queue".to_owned());
        }
        None
    }

    fn other_queue_of<'a>(&self, state: &'a State, group: Group) -> Option<&'a str> {
        state.group_queues.queues_of(group).find(|queue| !self.covers(&state.fleet, queue))
    }

    /// Whether the token may add to what is known of `class`. It may not if a workload of another
    /// queue is placed by that.
    pub fn may_teach(&self, state: &State, class: &str) -> bool {
        let namesake = state.fleet.workload_spec(class).filter(|spec| spec.class() == class);
        namesake.is_none_or(|spec| self.covers(&state.fleet, spec.queue()))
            && self.other_queue_of(state, Group::Class(class.to_owned())).is_none()
    }

    /// Refuses a write that has taken a queue further past its limit. Placement never does that,
    /// but mirrored replicas count whatever the limit.
    pub fn check_limits(
        &self,
        before: &Fleet,
        after: &Fleet,
        now: Timestamp,
    ) -> Result<(), Problem> {
        for (earlier, report) in before.queue_reports(now).iter().zip(after.queue_reports(now)) {
            for (resource, limit) in &report.queue.limit {
                if let Some(used) = report.used.get(resource)
                    && used > limit
                    && Some(used) > earlier.used.get(resource)
                {
                    return Err(self.refuse(&format!(
                        "queue {:?} would use {} {resource}, over its limit of {}",
                        report.queue.name,
                        Quantity::readable(used.milli().into()),
                        Quantity::readable(limit.milli().into())
                    )));
                }
            }
        }
        Ok(())
    }

    /// Refuses a write that has taken a node of `workloads` further past its capacity, if another
    /// queue has replicas there. The next pass could evict those.
    pub fn check_overbooking<'a>(
        &self,
        before: &Fleet,
        after: &Fleet,
        workloads: impl Iterator<Item = &'a str>,
    ) -> Result<(), Problem> {
        let mut nodes = BTreeSet::new();
        for allocation in workloads.flat_map(|name| after.allocations(name)) {
            nodes.insert(allocation.node);
            nodes.extend(allocation.standby);
        }
        for node in &nodes {
            if after.overbooking([node.as_str()]).is_none() {
                continue;
            }
            let earlier = before.node_usage(node);
            let was_overbooked = before.overbooking([node.as_str()]).is_some();
            let is_worse = after.node_usage(node).iter().any(|(resource, usage)| {
                let used_before = earlier.get(resource).map_or(0, |usage| usage.used);
                usage.used > usage.capacity.max(used_before)
            });
            if was_overbooked && !is_worse {
                continue;
            }
            let residents = after.allocations_on(node).chain(after.standbys_on(node));
            for spec in residents.filter_map(|resident| after.workload_spec(&resident.workload)) {
                if !self.covers(after, spec.queue()) {
                    return Err(self.refuse(&format!(
                        "this would overbook node {node:?}, where queue {:?} has replicas",
                        spec.queue()
                    )));
                }
            }
        }
        Ok(())
    }
}
