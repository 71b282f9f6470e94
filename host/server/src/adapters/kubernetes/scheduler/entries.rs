//! Works out what each pod is to the engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::spec::WorkloadSpec;
use billet_formats::kubernetes::{Findings, Hold, HoldKind, Pod, SYSTEM, forbid_moves};

use super::Scheduler;
use super::reporter::Waiter;
use crate::adapters::kubernetes::books::PodEntry;
use crate::adapters::kubernetes::roster::{Due, Roster};
use crate::state::State;

/// Each pod by name, with what the fleet is to have of it.
pub type Entries = Vec<(String, Option<PodEntry>)>;

/// One of the scheduler's own pods, on its way to being an entry.
pub struct Draft {
    pub pod: Arc<Pod>,
    pub spec: WorkloadSpec,
    pub hold: Option<Hold>,
}

impl Scheduler {
    /// The entries of the pods that are due, and of the rest of their gangs.
    pub fn entries(&mut self, due: Due, roster: &Roster, state: &State) -> Entries {
        self.follow_election();
        self.follow_queues_and_policies(roster, state);
        let Due { mut pods, mut gangs, .. } = due;
        pods.append(&mut self.due);

        let mut entries = Entries::new();
        self.follow_moves(&mut pods, roster, state, &mut entries);
        for name in pods {
            let pod = roster.pod(&name);
            self.forget_outdated(&name, pod.map(|pod| &**pod));
            let Some(pod) = pod else {
                entries.push((name, None));
                continue;
            };
            let is_managed = self.is_managed(pod);
            gangs.extend(pod.needs.gang.as_ref().map(|gang| gang.name.clone()));
            if self.victims.is_leaving(&name) {
                entries.push((name, None));
            } else if !is_managed {
                entries.push((name, roster.foreign_entry(pod)));
            } else if pod.needs.gang.is_none() {
                let mut draft = self.draft(pod, roster, state);
                pod.needs.stand_alone(&mut draft.spec);
                entries.push(self.finish(draft));
            }
        }
        self.add_gangs(gangs, roster, state, &mut entries);
        entries
    }

    /// Whether the engine may place or preempt it. A victim that will not go is like another
    /// scheduler's pod.
    pub(super) fn is_managed(&self, pod: &Pod) -> bool {
        self.is_own(pod) && !self.victims.has(&pod.spec.name)
    }

    fn add_gangs(
        &mut self,
        gangs: BTreeSet<String>,
        roster: &Roster,
        state: &State,
        entries: &mut Entries,
    ) {
        for gang in gangs {
            let members = roster.members_of(&gang).filter_map(|member| member.live());
            let members = members.filter(|pod| self.is_managed(pod));
            let mut drafts: Vec<Draft> =
                members.map(|pod| self.draft(pod, roster, state)).collect();
            self.arrange_gang(&gang, &mut drafts, roster);
            for draft in drafts {
                entries.push(self.finish(draft));
            }
        }
    }

    /// A new queue or policy may lift a hold, or be the one that a running pod names.
    fn follow_queues_and_policies(&mut self, roster: &Roster, state: &State) {
        let last = &self.checked_against;
        let has_same_queues = last.queues == state.queues;
        if has_same_queues && last.policies.ptr_eq(&state.policies) {
            return;
        }
        let pods = roster.live_pods().filter(|pod| self.is_own(pod));
        let pods = pods.filter(|pod| pod.node.is_none() || !has_same_queues);
        let names: Vec<String> = pods.map(|pod| pod.spec.name.clone()).collect();
        self.due.extend(names);
        self.checked_against = State {
            queues: state.queues.clone(),
            policies: state.policies.clone(),
            ..State::default()
        };
    }

    /// Drops what was kept about a pod that has since been bound, or has gone.
    fn forget_outdated(&mut self, name: &str, pod: Option<&Pod>) {
        let pending = pod.filter(|pod| pod.node.is_none());
        self.pending.remove(name);
        if !pending.is_some_and(|pod| self.starts.has(pod)) {
            self.starts.remove(name);
        }
        let uid = pending.map(|pod| &pod.uid);
        if self.backoffs.get(name).is_some_and(|backoff| Some(&backoff.uid) != uid) {
            self.backoffs.remove(name);
        }
        self.victims.forget_unless(name, pod);
    }

    fn draft(&self, pod: &Arc<Pod>, roster: &Roster, state: &State) -> Draft {
        let name = pod.spec.name.as_str();
        let is_bound = pod.node.is_some();
        let mut spec = WorkloadSpec {
            placed_for: Some(SYSTEM.to_owned()),
            submitted_at: pod.created_at,
            ..pod.spec.clone()
        };
        if is_bound || self.starts.has(pod) {
            spec.nominated_node = None;
        }
        self.direct_replacement(pod, &mut spec);
        let mut findings = roster.surroundings.complete(&mut spec, &pod.needs, is_bound);
        roster.surroundings.assign_queue(&mut spec, &pod.needs, &mut findings);
        if !is_bound {
            self.check_admission(pod, &spec, state, &mut findings);
        }
        if !state.fleet.has_queue(spec.queue()) {
            spec.queue = None;
        }
        let may_be_held = !is_bound && !self.starts.is_sent(name);
        let hold = if may_be_held { findings.hold.or_else(|| self.own_hold(name)) } else { None };
        Draft { pod: pod.clone(), spec, hold }
    }

    fn check_admission(
        &self,
        pod: &Pod,
        spec: &WorkloadSpec,
        state: &State,
        findings: &mut Findings,
    ) {
        if let Some(gap) = pod.blocking_gap() {
            let message = format!(
                "{gap} is not modelled. Remove or correct it, or give the pod another schedulerName"
            );
            findings.hold(HoldKind::NotModelled, &message);
        }
        if let Err(cause) = state.fleet.check_admission(spec) {
            findings.hold(HoldKind::NotAdmitted, &cause);
        }
        if let Err(problem) = self.placement.policies.running(state, spec.policy.as_deref()) {
            findings.hold(HoldKind::NotAdmitted, &problem.detail);
        }
        if state.fleet.workload_spec(&spec.name).is_some_and(|old| old.run_by() != Some(SYSTEM)) {
            findings
                .hold(HoldKind::NotAdmitted, "a workload that is no pod has its name in Billet");
        }
    }

    fn finish(&mut self, Draft { pod, mut spec, mut hold }: Draft) -> (String, Option<PodEntry>) {
        let name = spec.name.clone();
        // What other objects add to a pod can take it over a limit.
        if let Err(cause) = spec.check() {
            spec = WorkloadSpec { placed_for: spec.placed_for, ..pod.spec.clone() };
            let message = format!("it is more than Billet can model: {cause}");
            forbid_moves(&mut spec, &message);
            hold = Some(Hold::new(HoldKind::NotModelled, &message));
        }
        if let Some(node) = pod.node.clone() {
            return (name, Some(PodEntry::Bound { spec, node, bound_at: pod.bound_at }));
        }
        spec.hold = hold.as_ref().map(|hold| hold.message.clone());
        if hold.is_some() {
            self.starts.remove_unless_sent(&name);
        }
        let is_starting = self.starts.doubt(&name);
        self.pending.insert(name.clone(), Waiter { pod, hold, is_core: spec.gang.is_some() });
        (name, Some(PodEntry::Pending { spec, is_starting }))
    }
}
