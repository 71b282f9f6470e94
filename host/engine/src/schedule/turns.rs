//! How each workload's last turn went, and the answer that is written from that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::Placer;
use crate::base::limits;
use crate::decide::view::FleetView;
use crate::explain::{report, warnings};
use crate::fleet::StandbyChange;
use crate::fleet::Workload;
use crate::model::answer::{Answer, Placement, Unplaced, WorkloadReport};
use crate::model::spec::{Kind, WorkloadSpec};

/// In the order of their first turns.
#[derive(Default)]
pub(crate) struct Attempts {
    all: Vec<Attempt>,
    by_name: HashMap<String, usize>,
}

struct Attempt {
    spec: Arc<WorkloadSpec>,
    seat: usize,
    /// The decision that found no node for a missing replica, and for one that is draining or lacks a standby.
    lost: Option<Unplaced>,
    stuck: Option<Unplaced>,
    /// How many placements the pass had made by then.
    after: usize,
    /// For a workload that was not stored: all that the answer says of it.
    refusal: Option<(WorkloadReport, Vec<Unplaced>)>,
}

impl Attempts {
    fn get(&self, name: &str) -> Option<&Attempt> {
        self.by_name.get(name).map(|&at| &self.all[at])
    }

    /// Returns whether it is the workload's first turn, and left it short.
    pub fn record(
        &mut self,
        spec: &Arc<WorkloadSpec>,
        seat: usize,
        lost: Option<Unplaced>,
        stuck: Option<Unplaced>,
        after: usize,
    ) -> bool {
        let turn = Attempt { spec: spec.clone(), seat, lost, stuck, after, refusal: None };
        let at = *self.by_name.entry(spec.name.clone()).or_insert(self.all.len());
        if at < self.all.len() {
            self.all[at] = turn;
            return false;
        }
        self.all.push_mut(turn).lost.is_some()
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Forgets all but the first `len` workloads, so that the answer leaves them out.
    pub fn truncate(&mut self, len: usize) {
        for turn in self.all.drain(len..) {
            self.by_name.remove(&turn.spec.name);
        }
    }

    pub fn has_had_turn(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Whether replicas have been placed since its turn in this pass.
    pub fn is_outdated(&self, name: &str, answer: &Answer) -> bool {
        self.get(name).is_some_and(|turn| turn.after < answer.placements.len())
    }

    pub fn has_faulted(&self, name: &str) -> bool {
        self.get(name).is_some_and(|turn| {
            turn.lost.iter().chain(&turn.stuck).any(|it| it.failed_by.is_some())
        })
    }

    /// The decision that keeps `workload` from being whole.
    pub fn shortfall(&self, workload: &Workload) -> Option<&Unplaced> {
        self.get(&workload.spec.name)?.shortfall(workload)
    }

    /// For turns that have been rolled back: those of `unit`, and any after the first `len`.
    /// Only the workloads of `unit` are still answered for.
    pub fn undo_from(&mut self, len: usize, unit: &[Arc<WorkloadSpec>]) {
        let later = self.all.split_off(len);
        for turn in later {
            self.by_name.remove(&turn.spec.name);
            if unit.iter().any(|spec| spec.name == turn.spec.name) {
                self.by_name.insert(turn.spec.name.clone(), self.all.len());
                self.all.push(turn);
            }
        }
        for spec in unit {
            if let Some(&at) = self.by_name.get(&spec.name) {
                self.all[at].lost = None;
                self.all[at].stuck = None;
            }
        }
    }

    pub fn refuse(&mut self, report: WorkloadReport, unplaced: Vec<Unplaced>) {
        if let Some(&at) = self.by_name.get(&report.name) {
            self.all[at].refusal = Some((report, unplaced));
        }
    }
}

impl Attempt {
    fn shortfall(&self, workload: &Workload) -> Option<&Unplaced> {
        self.lost.as_ref().filter(|lost| lost.failed_by.is_some() || !workload.is_whole())
    }
}

/// Every replica that is still missing, since the same decision awaits them all.
pub(crate) fn each_missing(workload: &Workload, lost: &Unplaced) -> Vec<Unplaced> {
    let missing = workload.missing().unwrap_or(usize::from(lost.failed_by.is_some()));
    let mut template = lost.clone();
    let each = workload.free_numbers().take(missing).enumerate().map(|(index, replica)| {
        if index == limits::UNPLACED_IN_FULL {
            template.rejected = Arc::default();
        }
        let verdicts = std::mem::take(&mut template.verdicts);
        Unplaced { replica, verdicts, ..template.clone() }
    });
    each.collect()
}

impl Placer<'_> {
    pub(crate) fn finish(mut self) -> Answer {
        self.pair_up_changes();
        self.pair_up_standbys();
        let turns = std::mem::take(&mut self.turns.all);
        let mut served = vec![Vec::new(); self.runners.len()];
        for turn in turns {
            served[turn.seat].push(turn.spec.clone());
            self.write_up(turn);
        }
        let Self { fleet, now, runners, mut answer, .. } = self;
        let jobs: BTreeSet<&String> =
            served.iter().flatten().filter_map(|it| it.job.as_ref()).collect();
        answer.jobs = jobs.into_iter().filter_map(|job| fleet.job_report(job)).collect();

        let (mut warnings, mut faults) = (Vec::new(), Vec::new());
        for (runner, served) in runners.into_iter().zip(&served) {
            if !served.is_empty() {
                let view = FleetView { fleet, now, max_metric_age: &runner.policy.max_metric_age };
                let own = warnings::about(
                    view,
                    runner.policy,
                    served.iter().map(|spec| &**spec),
                    &answer,
                );
                warnings.retain(|warning| !own.contains(warning));
                warnings.extend(own);
            }
            faults.extend(runner.faults);
        }
        warnings.append(&mut answer.warnings);
        Answer { warnings, faults, ..answer }
    }

    fn write_up(&mut self, turn: Attempt) {
        if let Some((report, unplaced)) = turn.refusal {
            self.answer.workloads.push(report);
            return self.answer.unplaced.extend(unplaced);
        }
        let is_group = turn.spec.kind == Kind::Lockstep && turn.spec.source.is_none();
        let group = is_group.then(|| self.group(&turn.spec));
        let workload =
            self.fleet.workloads().get(&turn.spec.name).expect("a pass removes no workload");
        let shortfall = turn.shortfall(workload);
        self.answer
            .unplaced
            .extend(shortfall.into_iter().flat_map(|lost| each_missing(workload, lost)));
        let ran_out =
            turn.lost.as_ref().filter(|it| it.failed_by.is_none() && turn.spec.follows_nodes());
        self.answer
            .warnings
            .extend(ran_out.and_then(|lost| warnings::about_system(workload, lost)));
        self.answer.warnings.extend(
            turn.stuck.as_ref().map(|it| format!("{}/{} {}", it.workload, it.replica, it.reason)),
        );
        let report = report::on(self.fleet, workload, shortfall.map(|it| &*it.reason));
        self.answer.workloads.push(WorkloadReport { group, ..report });
    }

    /// Each replica's last change of standby is listed, or goes with its placement if it has one.
    fn pair_up_standbys(&mut self) {
        let Answer { placements, standbys, .. } = &mut self.answer;
        let mut last = BTreeMap::<_, StandbyChange>::new();
        for change in standbys.drain(..) {
            let first =
                last.entry((change.workload.clone(), change.replica)).or_insert(change.clone());
            first.standby = change.standby;
        }
        for placement in placements.iter_mut().filter(|_| !last.is_empty()).collect::<Vec<_>>() {
            if last.remove(&(placement.workload.clone(), placement.replica)).is_some() {
                placement.standby = self
                    .fleet
                    .allocation(&placement.workload, placement.replica)
                    .and_then(|it| it.standby);
            }
        }
        standbys.extend(
            last.into_values()
                .filter(|it| self.fleet.allocation(&it.workload, it.replica).is_some()),
        );
    }

    /// A placement that follows its replica's removal replaces it. One that was itself removed never happened.
    fn pair_up_changes(&mut self) {
        let Answer { placements, removed, .. } = &mut self.answer;
        if placements.is_empty() || removed.is_empty() {
            return;
        }
        let mut by_replica = HashMap::<_, Vec<usize>>::new();
        for (at, it) in placements.iter().enumerate() {
            by_replica.entry((it.workload.clone(), it.replica)).or_default().push(at);
        }
        let (mut void_placements, mut void_removals) = (HashSet::new(), HashSet::new());
        for (index, (removal, &after)) in removed.iter().zip(&self.removed_after).enumerate() {
            for &at in
                by_replica.get(&(removal.workload.clone(), removal.replica)).into_iter().flatten()
            {
                if at < after && placements[at].node == removal.node && void_placements.insert(at) {
                    void_removals.insert(index);
                    // Its own victims made the room that its preemptor now has.
                    let victims = std::mem::take(&mut placements[at].preempted);
                    if let Some(heir) =
                        placements[after..].iter_mut().find(|it| it.preempted.contains(removal))
                    {
                        heir.preempted.retain(|it| it != removal);
                        heir.preempted.extend(victims);
                    }
                } else if at >= after
                    && placements[at].reason == Placement::NEW
                    && !void_removals.contains(&index)
                {
                    placements[at].reason =
                        format!("replaces the one on {}: {}", removal.node, removal.reason);
                }
            }
        }
        let mut index = (0.., 0..);
        placements.retain(|_| index.0.next().is_some_and(|at| !void_placements.contains(&at)));
        removed.retain(|_| index.1.next().is_some_and(|at| !void_removals.contains(&at)));
    }
}
