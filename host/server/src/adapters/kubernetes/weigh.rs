//! Decides where a pod should go, among the nodes that kube-scheduler offers.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::answer::Answer;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, ScheduledFleet, Survey, Timestamp};
use billet_formats::kubernetes::{Pod, SYSTEM};
use serde_json::Value;

use super::KubernetesAdapter;
use super::assumed::AssumedPod;
use super::books::{as_mirrored, is_pod};
use crate::base::{Problem, clock, lock};
use crate::state::{PolicySet, State};

/// How far the mirror may be behind the scheduler, when all is well.
const MIRROR_LAG: Duration = Duration::from_millis(500);

/// The extender call that a pod is weighed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Filter,
    Prioritize,
    Choose,
}

fn weigh_on(
    fleet: &ScheduledFleet,
    policy_set: &PolicySet,
    pod: &Arc<WorkloadSpec>,
    offered: &[&str],
    now: Timestamp,
) -> Result<Survey, Problem> {
    let mut fleet = fleet.clone();
    fleet.apply(Change::PutWorkload(pod.clone()), now)?;
    let survey = policy_set.placer(&mut fleet, now).survey(&pod.name, offered, SYSTEM)?;
    match survey.answer.unplaced.iter().find(|unplaced| unplaced.failed_by.is_some()) {
        Some(failed) => Err(Problem::unavailable(failed.reason.to_string())),
        None => Ok(survey),
    }
}

/// The fleet without the last pod of this name, whose end may not have been heard of yet.
fn without_namesake(
    fleet: &ScheduledFleet,
    name: &str,
    now: Timestamp,
) -> Result<ScheduledFleet, Problem> {
    let mut fleet = fleet.clone();
    match fleet.workload_spec(name).map(WorkloadSpec::run_by) {
        Some(Some(SYSTEM)) => fleet.apply(Change::RemoveWorkload(name.to_owned()), now)?,
        Some(_) => return Err(Problem::conflict("a workload that is no pod has this name")),
        None => {}
    }
    Ok(fleet)
}

impl KubernetesAdapter {
    fn read_pod(&self, pod: Value) -> Result<Pod, Problem> {
        let pod = self.settings.dialect.pod(pod);
        let pod = pod.and_then(|pod| pod.ok_or("it has finished, or is being deleted".to_owned()));
        let unreadable = |cause| Problem::bad_request(format!("cannot read the pod: {cause}"));
        pod.map(Pod::without_surroundings).map_err(unreadable)
    }

    /// Of the `offered` nodes, those that would take the pod once the pods with the uids in
    /// `victims` were gone.
    pub fn worth_preempting_on(
        &self,
        pod: Value,
        offered: &[&str],
        victims: &HashSet<&str>,
    ) -> Result<Vec<usize>, Problem> {
        let spec = Arc::new(self.read_pod(pod)?.spec);
        let state = self.published.current();
        let now = clock::now();
        let policy_set = self.placement.policy_set(&state, None, [&*spec].into_iter())?;
        let mut fleet = without_namesake(&state.fleet, &spec.name, now)?;
        for victim in self.mirror.names_of(victims) {
            if fleet.workload_spec(&victim).is_some_and(is_pod) {
                fleet.apply(Change::RemoveWorkload(victim), now)?;
            }
        }
        let survey = weigh_on(&fleet, &policy_set, &spec, offered, now)?;
        Ok(survey.totals.into_iter().map(|(place, _)| place).collect())
    }

    /// A node that has just joined may be the only one that takes the pod, and the scheduler is
    /// slow to try a refused pod again. So the mirror is given a moment to hear of it.
    pub fn weigh(&self, pod: Value, offered: &[&str], verb: Verb) -> Result<Survey, Problem> {
        let pod = self.read_pod(pod)?;
        let survey = self.weigh_now(pod.clone(), offered, verb)?;
        let unheard_of = survey.refused.iter().filter(|(_, refusal)| refusal.is_none());
        let unheard_of: Vec<&str> = unheard_of.map(|&(place, _)| offered[place]).collect();
        if !survey.totals.is_empty() || unheard_of.is_empty() {
            return Ok(survey);
        }
        let deadline = Instant::now() + MIRROR_LAG;
        let has_heard = || {
            let fleet = &self.published.current().fleet;
            unheard_of.iter().all(|node| fleet.node_status(node).is_some())
        };
        while !has_heard() && Instant::now() < deadline {
            std::thread::sleep(MIRROR_LAG / 50);
        }
        self.weigh_now(pod, offered, verb)
    }

    fn weigh_now(&self, pod: Pod, offered: &[&str], verb: Verb) -> Result<Survey, Problem> {
        let spec = Arc::new(pod.spec);
        let mut assumed_pods = lock(&self.assumed_pods);
        let state = self.published.current();
        let now = clock::now();
        let started = Instant::now();
        let policy_set = self.placement.policy_set(&state, None, [&*spec].into_iter())?;
        assumed_pods.forget(&spec.name);

        let seen = without_namesake(&state.fleet, &spec.name, now)?;
        let survey = |fleet: &ScheduledFleet| weigh_on(fleet, &policy_set, &spec, offered, now);
        let mut fleet = seen.clone();
        let has_assumed_pods = assumed_pods.add_to(&mut fleet);
        let mut found = survey(&fleet)?;
        // Where kube-scheduler has the last word an assumed pod is a guess, which must not leave a
        // pod pending.
        if found.totals.is_empty() && has_assumed_pods && verb != Verb::Choose {
            found = survey(&seen)?;
            fleet = seen;
        }

        if let Some(placement) = found.answer.placements.first() {
            // After `choose` only the winner is left, so kube-scheduler can take no other.
            let totals = if verb == Verb::Choose { &[][..] } else { &found.totals };
            assumed_pods.add(AssumedPod {
                uid: pod.uid,
                spec: Arc::new(as_mirrored((*spec).clone())),
                totals: totals
                    .iter()
                    .map(|&(place, total)| (offered[place].to_owned(), total))
                    .collect(),
                running: policy_set
                    .running(&placement.policy.as_ref().unwrap_or(&found.answer.policy).name)
                    .clone(),
                placement: placement.clone(),
                at: now,
                made: started,
            });
        }
        drop(assumed_pods);
        // A shadow weighs every node, so it is compared only where the live policy could too.
        if verb == Verb::Prioritize || found.is_narrowed {
            self.policies.remember(&policy_set, &[spec]);
        } else {
            let state = State { fleet, ..State::clone(&state) };
            let answer = Arc::<Answer>::new(found.answer.clone());
            self.policies.observe(&state, &policy_set, &[spec], &answer, now, started.elapsed());
        }
        Ok(found)
    }
}
