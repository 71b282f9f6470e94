//! Compares the nodes that another scheduler chooses with those that Billet would have.

use std::collections::VecDeque;
use std::sync::Arc;

use billet_engine::spec::AllocationSpec;
use billet_engine::why::{Standing, Why};
use billet_engine::{Change, ScheduledFleet, Timestamp};
use billet_formats::kubernetes::Pod;
use schemars::JsonSchema;
use serde::Serialize;

use super::KubernetesAdapter;
use super::roster::Roster;
use crate::base::{Problem, clock, lock};
use crate::state::State;

/// How many pods of one batch are weighed, so that a burst cannot hold up the mirror.
const MOST_WEIGHED: usize = 500;
const MOST_KEPT: usize = 100;

/// How the pods that were bound since the server started compare with Billet's own choices.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Observations {
    /// The pod's node has the highest total, alone or with others.
    agreed: u64,
    /// Another node has a higher total.
    outscored: u64,
    /// Billet would not have put the pod on that node at all.
    refused: u64,
    /// The pod has something that Billet does not model, and would have stayed pending.
    held: u64,
    /// Not weighed, since too many came at once or the pod's policy cannot run.
    skipped: u64,
    /// The latest hundred that were not agreed on, newest first.
    differences: VecDeque<Observation>,
}

/// One pod that Billet would have treated differently.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Observation {
    at: Timestamp,
    pod: String,
    /// Where it was bound.
    node: String,
    outcome: Disagreement,
    /// Billet's choice, if it has one.
    instead: Option<String>,
    reason: String,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Disagreement {
    Outscored,
    Refused,
    Held,
}

impl Observations {
    fn record(&mut self, difference: Observation) {
        match difference.outcome {
            Disagreement::Outscored => self.outscored += 1,
            Disagreement::Refused => self.refused += 1,
            Disagreement::Held => self.held += 1,
        }
        self.differences.push_front(difference);
        self.differences.truncate(MOST_KEPT);
    }
}

/// Nothing if no node is better.
fn disagreement(why: &Why) -> Option<(Disagreement, String)> {
    if why.outcome == Standing::Refused {
        let reasons: Vec<&str> = why.refusals.iter().map(|refusal| &*refusal.reason).collect();
        return Some((Disagreement::Refused, reasons.join("; ")));
    }
    let margin = why.margin.filter(|&margin| margin < 0.0)?;
    let mut reason = format!("{:.1} points behind", -margin);
    if let Some(largest) = why.differences.iter().find(|part| part.points < 0.0) {
        reason += &format!(", most of all on {}", largest.scorer);
    }
    Some((Disagreement::Outscored, reason))
}

impl KubernetesAdapter {
    /// `state` has the pods on their nodes. Each is weighed on the fleet as it was before it came.
    pub(super) fn observe(&self, newly_bound: &[Arc<Pod>], roster: &Roster, state: &State) {
        let mut fleet = state.fleet.clone();
        // From the last to the first, so that each is taken off the fleet only once.
        let mut outcomes = Vec::new();
        for pod in newly_bound.iter().rev().take(MOST_WEIGHED) {
            let name = pod.spec.name.clone();
            let outcome = match fleet.allocation(&name, 0) {
                Some(allocation) => self.weigh_afresh(pod, allocation, &mut fleet, roster, state),
                None => Err(Problem::no_such("pod", &name)),
            };
            outcomes.push(outcome);
        }
        let mut observations = lock(&self.observations);
        observations.skipped += newly_bound.len().saturating_sub(MOST_WEIGHED) as u64;
        for outcome in outcomes.into_iter().rev() {
            match outcome {
                Ok(None) => observations.agreed += 1,
                Ok(Some(difference)) => observations.record(difference),
                Err(_) => observations.skipped += 1,
            }
        }
    }

    /// Takes the pod off `fleet`, and weighs it as if it were pending. Nothing if Billet agrees.
    fn weigh_afresh(
        &self,
        pod: &Pod,
        AllocationSpec { workload: name, node, .. }: AllocationSpec,
        fleet: &mut ScheduledFleet,
        roster: &Roster,
        state: &State,
    ) -> Result<Option<Observation>, Problem> {
        let at = clock::now();
        fleet.apply(Change::RemoveWorkload(name.clone()), at)?;
        let observation = |(outcome, reason), instead| Observation {
            at,
            pod: name.clone(),
            node: node.clone(),
            outcome,
            instead,
            reason,
        };
        if let Some(gap) = pod.blocking_gap() {
            let reason = format!("{gap} is not modelled");
            return Ok(Some(observation((Disagreement::Held, reason), None)));
        }

        let mut spec = pod.spec.clone();
        spec.nominated_node = None;
        roster.surroundings.complete(&mut spec, &pod.needs, false);
        let policy_set = self.placement.policy_set(state, None, [&spec].into_iter())?.for_query();
        let mut scratch = fleet.clone();
        scratch.apply(Change::PutWorkload(Arc::new(spec)), at)?;
        let why = policy_set.placer(&mut scratch, at).why([], &name, &node, None)?;
        if why.outcome == Standing::Failed {
            return Err(Problem::unavailable("a scorer faulted"));
        }
        Ok(disagreement(&why).map(|found| observation(found, why.winner)))
    }
}
