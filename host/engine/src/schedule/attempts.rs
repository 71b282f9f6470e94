//! How each workload's last turn in a pass went. The answer is written from this.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::limits;
use crate::fleet::Workload;
use crate::model::answer::{Answer, Unplaced, WorkloadReport};
use crate::model::spec::WorkloadSpec;

/// The last attempt for each workload that has had a turn, in the order of their first turns.
#[derive(Default)]
pub(crate) struct Attempts {
    all: Vec<Attempt>,
    by_name: HashMap<String, usize>,
}

/// What one turn left undone for one workload.
pub(crate) struct Attempt {
    pub spec: Arc<WorkloadSpec>,
    /// The decision that found no node for a missing replica.
    pub lost: Option<Unplaced>,
    /// The decision that found none for a replica that must move, grow or get a standby.
    pub stuck: Option<Unplaced>,
    /// How many placements the pass had made by then.
    placements: usize,
    /// For a workload that was not stored: all that the answer says of it.
    pub refusal: Option<(WorkloadReport, Vec<Unplaced>)>,
}

impl Attempts {
    fn get(&self, name: &str) -> Option<&Attempt> {
        self.by_name.get(name).map(|&at| &self.all[at])
    }

    /// Stores a turn's outcome in place of any earlier one. Returns whether it is the workload's
    /// first turn, and left it short.
    pub fn record(
        &mut self,
        spec: &Arc<WorkloadSpec>,
        lost: Option<Unplaced>,
        stuck: Option<Unplaced>,
        placements: usize,
    ) -> bool {
        let is_short = lost.is_some();
        let attempt = Attempt { spec: spec.clone(), lost, stuck, placements, refusal: None };
        if let Some(&at) = self.by_name.get(&spec.name) {
            self.all[at] = attempt;
            return false;
        }
        self.push(attempt);
        is_short
    }

    fn push(&mut self, attempt: Attempt) {
        self.by_name.insert(attempt.spec.name.clone(), self.all.len());
        self.all.push(attempt);
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn into_vec(self) -> Vec<Attempt> {
        self.all
    }

    /// Forgets all but the first `len` workloads, so that the answer leaves them out.
    pub fn truncate(&mut self, len: usize) {
        for attempt in self.all.drain(len..) {
            self.by_name.remove(&attempt.spec.name);
        }
    }

    pub fn has_had_turn(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Whether replicas have been placed since its turn in this pass.
    pub fn is_outdated(&self, name: &str, answer: &Answer) -> bool {
        self.get(name).is_some_and(|attempt| attempt.placements < answer.placements.len())
    }

    /// Whether a scorer's fault ended its turn.
    pub fn has_faulted(&self, name: &str) -> bool {
        let Some(attempt) = self.get(name) else { return false };
        attempt.lost.iter().chain(&attempt.stuck).any(|decision| decision.failed_by.is_some())
    }

    /// The decision that keeps `workload` from being whole.
    pub fn shortfall(&self, workload: &Workload) -> Option<&Unplaced> {
        self.get(&workload.spec.name)?.shortfall(workload)
    }

    /// Forgets the attempts after the first `len`, whose turns have been rolled back. The workloads
    /// of `unit` stay listed, with no decision, so that the answer still reports on them.
    pub fn undo_from(&mut self, len: usize, unit: &[Arc<WorkloadSpec>]) {
        for attempt in self.all.split_off(len) {
            self.by_name.remove(&attempt.spec.name);
            if unit.iter().any(|spec| spec.name == attempt.spec.name) {
                self.push(attempt);
            }
        }
        for spec in unit {
            if let Some(&at) = self.by_name.get(&spec.name) {
                self.all[at].lost = None;
                self.all[at].stuck = None;
            }
        }
    }

    /// Notes what to answer about a workload that was not stored.
    pub fn refuse(&mut self, report: WorkloadReport, unplaced: Vec<Unplaced>) {
        if let Some(&at) = self.by_name.get(&report.name) {
            self.all[at].refusal = Some((report, unplaced));
        }
    }
}

impl Attempt {
    pub fn shortfall(&self, workload: &Workload) -> Option<&Unplaced> {
        self.lost.as_ref().filter(|lost| lost.failed_by.is_some() || !workload.is_whole())
    }
}

/// Every replica that is still missing, since the same decision awaits them all.
pub(crate) fn each_missing(workload: &Workload, lost: &Unplaced) -> Vec<Unplaced> {
    let missing = workload.missing().unwrap_or(usize::from(lost.failed_by.is_some()));
    let mut template = lost.clone();
    let mut unplaced = Vec::new();
    for replica in workload.free_numbers().take(missing) {
        if unplaced.len() == limits::UNPLACED_IN_FULL {
            template.rejected = Arc::default();
        }
        // Only the first has the verdicts.
        let verdicts = std::mem::take(&mut template.verdicts);
        unplaced.push(Unplaced { replica, verdicts, ..template.clone() });
    }
    unplaced
}
