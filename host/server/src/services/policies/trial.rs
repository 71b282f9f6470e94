//! Tries a policy on today's fleet before it may serve.

use std::collections::BTreeSet;
use std::time::Instant;

use billet_engine::answer::{Answer, FaultReport};
use billet_engine::policy::Policy;
use billet_engine::{Placer, Timestamp};

use super::PreparedPolicy;
use super::replay::replay;
use crate::base::{Problem, clock, limits};
use crate::services::policies::PolicyService;
use crate::state::State;

/// A policy is refused if it leaves over this share of the recent requests newly unplaced.
const TOLERATED_LOSS: f64 = 0.1;

/// A policy's `order` is tried on at most this many of the workloads that wait.
const ORDERED_WAITERS: usize = 1000;
/// It gives reasons for this many of its rows.
const EXPLAINED_ROWS: usize = 5;

fn refusal(fault: &FaultReport) -> Problem {
    Problem::refused(format!("scorer {:?} faulted in its trial run: {}", fault.scorer, fault.error))
}

fn faultless(answer: Answer) -> Result<Answer, Problem> {
    match answer.faults.first() {
        Some(fault) => Err(refusal(fault)),
        None => Ok(answer),
    }
}

impl PolicyService {
    /// Runs the `order` of `candidate` over the workloads that wait, the recent requests of the
    /// policy `name`, and a probe, so that it runs even in an empty fleet.
    pub(super) fn order_fault(
        &self,
        state: &State,
        name: &str,
        candidate: &Policy,
        now: Timestamp,
    ) -> Result<Option<FaultReport>, Problem> {
        if !candidate.has_order() {
            return Ok(None);
        }
        let mut fleet = state.fleet.clone();
        let recent = self.recent(state, name);
        let mut rows = BTreeSet::from([fleet.add_probe(now)?]);
        rows.extend(state.fleet.waiters().take(ORDERED_WAITERS));
        rows.extend(recent.iter().map(|request| request.workload.name.as_str()));
        Ok(candidate.try_order(&fleet, now, rows, EXPLAINED_ROWS).err())
    }

    /// Refuses a policy that faults; or, unless forced, one that places markedly less than the
    /// active one.
    pub fn trial(
        &self,
        state: &State,
        name: &str,
        prepared: &PreparedPolicy,
        force: bool,
    ) -> Result<(), Problem> {
        let now = clock::now();
        let deadline = Instant::now() + limits::PASS_TIME;
        let force = force || prepared.spec.force;
        let candidate = prepared.trial_instance(name)?;
        if let Some(fault) = self.order_fault(state, name, &candidate, now)? {
            return Err(refusal(&fault));
        }
        // Every scorer runs, even before the first real request.
        let mut fleet = state.fleet.clone();
        let probe = fleet.add_probe(now)?;
        faultless(Placer::new(&mut fleet, &candidate, now).place([probe]))?;

        let mut judged = 0;
        let mut unplaced = Vec::new();
        for recent in self.recent(state, name) {
            // Any request may show up a fault, but losing one that is gone harms nobody.
            let answer =
                faultless(replay(&state.fleet, &candidate, &recent.workload, now, deadline)?)?;
            if recent.is_current(&state.fleet) {
                judged += 1;
                if !answer.is_whole() {
                    unplaced.push((recent.workload, answer));
                }
            }
        }
        if force || unplaced.is_empty() {
            return Ok(());
        }
        // An active policy that cannot even start sets no standard.
        let active = state.active(name);
        let active = active
            .and_then(|active| self.prepare_stored(&active.pinned).ok()?.trial_instance(name).ok());
        let Some(active) = active else { return Ok(()) };
        let mut lost = Vec::new();
        for (workload, answer) in unplaced {
            // A replay that runs out of time proves nothing, so it fails the trial.
            let before = replay(&state.fleet, &active, &workload, now, deadline)?;
            if before.placements.len() > answer.placements.len() {
                lost.push((workload, answer));
            }
        }
        match lost.first() {
            Some((workload, answer)) if lost.len() as f64 > TOLERATED_LOSS * judged as f64 => {
                Err(Problem::refused(format!(
                    "it leaves {} of {} recent requests unplaced that the active version places, such as {:?}: {}. It goes ahead only with force, or with force: true in the policy",
                    lost.len(),
                    judged,
                    workload.name,
                    answer.workloads.first().map_or("", |report| &report.summary),
                )))
            }
            _ => Ok(()),
        }
    }
}
