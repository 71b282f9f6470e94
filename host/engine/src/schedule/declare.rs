//! Declares workloads, new or changed, and places them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::adopt::{self, Adoptions};
use super::queue::lineup::Unit;
use super::recheck::Recheck;
use super::{Pass, attempts, in_turn, quota, rounds, scale_down, turn};
use crate::base::Timestamp;
use crate::fleet::{Fleet, Workload};
use crate::model::answer::{Progress, Unplaced, WorkloadReport};
use crate::model::change::{Change, ChangeError};
use crate::model::spec::WorkloadSpec;

/// Describes a workload as it stands.
pub(crate) type Describe = fn(&Fleet, &Workload) -> WorkloadReport;

impl Fleet {
    /// The change that declares `spec`, unless it is declared so already. Its history is not the
    /// declarer's to give, so that nobody can jump the queue.
    pub fn declaration(&self, spec: &WorkloadSpec, now: Timestamp) -> Option<Change> {
        let mut spec = spec.clone().without_history();
        // A count of 1 means the same written or not.
        let meaning = |spec: &WorkloadSpec| {
            (spec.follows_nodes(), WorkloadSpec { count: spec.count(), ..spec.clone() })
        };
        match self.workload_spec(&spec.name) {
            Some(old) if meaning(old) == meaning(&spec) => return None,
            Some(_) => {}
            None => spec.submitted_at = Some(now),
        }
        Some(Change::PutWorkload(Arc::new(spec)))
    }
}

/// Stores the workloads, and places what fits of them. The rest waits.
pub(crate) fn declare(
    pass: &mut Pass,
    workloads: &[Arc<WorkloadSpec>],
    adoptions: &Adoptions,
) -> Result<(), ChangeError> {
    store(pass, workloads, adoptions)?;
    check_anchors(pass.fleet(), workloads)?;
    let lineup = rounds::line_up(pass, names(workloads));
    in_turn::serve_in_turn(pass, lineup);
    Ok(())
}

/// As [`declare`], but a workload or gang that does not fit whole is left as it was, or undeclared.
pub(crate) fn declare_whole_only(
    pass: &mut Pass,
    workloads: &[Arc<WorkloadSpec>],
    adoptions: &Adoptions,
    describe: Describe,
) -> Result<(), ChangeError> {
    // Ranks depend on all the workloads, so they are stored once just to learn their order.
    let start = pass.checkpoint();
    store(pass, workloads, adoptions)?;
    check_anchors(pass.fleet(), workloads)?;
    let mut units: Vec<Unit> = rounds::line_up(pass, names(workloads)).into_order(pass);
    pass.roll_back(&start);
    // What runs already has its room before anything else is placed.
    units.sort_by_key(|unit| !unit.iter().any(|spec| adoptions.contains_key(&spec.name)));

    let lowest = workloads.iter().map(|spec| spec.priority()).min().unwrap_or(i32::MAX);
    let has_waiters_ahead = pass.queue.has_waiter_at(pass.fleet(), lowest);
    let by_name: HashMap<_, _> = workloads.iter().map(|spec| (&spec.name, spec)).collect();
    for unit in units {
        if pass.stopped {
            break;
        }
        let declared: Vec<Arc<WorkloadSpec>> =
            unit.iter().filter_map(|spec| by_name.get(&spec.name).copied().cloned()).collect();
        let before = pass.checkpoint();
        store(pass, &declared, adoptions)?;
        // A workload that was refused keeps its old anchor, which may close a cycle.
        let fleet = pass.fleet();
        let anchored = declared
            .iter()
            .filter(|spec| spec.anchor().is_some_and(|name| fleet.workload_spec(name).is_some()));
        check_anchors(fleet, anchored)?;

        let earlier_attempts = pass.attempts.len();
        let mut lineup = rounds::line_up(pass, names(&declared));
        // Looking through the waiters for each of many units is slow, and mostly needless.
        if has_waiters_ahead || !pass.answer.removed.is_empty() {
            in_turn::serve_in_turn(pass, lineup);
        } else {
            while let Some(unit) = lineup.pop_unit(pass) {
                turn::serve(pass, &unit);
            }
        }
        if unit.iter().all(|spec| pass.attempts.shortfall(pass.workload(spec)).is_none()) {
            continue;
        }
        let refusals: Vec<_> =
            declared.iter().map(|spec| refusal(pass, spec, before.placements, describe)).collect();
        pass.roll_back(&before);
        pass.attempts.undo_from(earlier_attempts, &unit);
        for (mut report, unplaced) in refusals {
            let kept = pass.fleet().allocations(&report.name);
            report.nodes = kept.map(|allocation| allocation.node).collect();
            pass.attempts.refuse(report, unplaced);
        }
    }
    Ok(())
}

fn names(workloads: &[Arc<WorkloadSpec>]) -> impl Iterator<Item = &str> {
    workloads.iter().map(|spec| spec.name.as_str())
}

fn about(spec: &WorkloadSpec, cause: String) -> String {
    format!("workload {:?}: {cause}", spec.name)
}

fn check_anchors<'w>(
    fleet: &Fleet,
    workloads: impl IntoIterator<Item = &'w Arc<WorkloadSpec>>,
) -> Result<(), ChangeError> {
    for spec in workloads {
        fleet.check_anchor(spec).map_err(|cause| about(spec, cause))?;
    }
    Ok(())
}

/// What to answer about a workload that is about to be undone, with the placements from `first` on.
fn refusal(
    pass: &Pass,
    spec: &WorkloadSpec,
    first: usize,
    describe: Describe,
) -> (WorkloadReport, Vec<Unplaced>) {
    let workload = pass.workload(spec);
    let lost = pass.attempts.shortfall(workload);
    let cause = lost.map_or("the rest of its gang does not fit", |lost| &lost.reason);
    let mut unplaced = Vec::new();
    let mut fitted = 0;
    if let Some(lost) = lost {
        let reason: Arc<str> =
            format!("refused, since its workload does not fit whole ({cause})").into();
        for placement in &pass.answer.placements[first..] {
            if placement.workload == spec.name {
                unplaced.push(Unplaced {
                    replica: placement.replica,
                    reason: reason.clone(),
                    verdicts: Vec::new(),
                    ..lost.clone()
                });
            }
        }
        fitted = unplaced.len();
        unplaced.extend(attempts::each_missing(workload, lost));
    }
    let mut report = describe(pass.fleet(), workload);
    report.status = Progress::Refused;
    report.summary = format!(
        "not stored, and any earlier declaration stands; room for {fitted} more, then {cause}"
    );
    (report, unplaced)
}

/// Stores the workloads, takes off their nodes the replicas that no longer belong there, and adopts
/// those that run already.
fn store(
    pass: &mut Pass,
    workloads: &[Arc<WorkloadSpec>],
    adoptions: &Adoptions,
) -> Result<(), ChangeError> {
    let before = pass.fleet().has_queues().then(|| pass.txn.savepoint());
    let mut rechecks = Vec::new();
    for spec in workloads {
        let Some(change) = pass.fleet().declaration(spec, pass.now()) else { continue };
        pass.fleet().check_admission(spec).map_err(|cause| about(spec, cause))?;
        let is_new = pass.fleet().workload_spec(&spec.name).is_none();
        rechecks.extend(Recheck::needed_by(pass.fleet(), spec));
        pass.commit(change)?;
        if is_new {
            adopt::adopt_finished(pass, spec, adoptions)?;
        }
    }
    // Where several have outgrown a node, the lowest priority leaves.
    rechecks.sort_by_key(|recheck| (recheck.spec.priority(), Reverse(&recheck.spec.name)));
    for recheck in rechecks {
        recheck.run(pass)?;
    }

    let mut adopting: Vec<_> =
        workloads.iter().filter(|spec| adoptions.contains_key(&spec.name)).collect();
    if !adopting.is_empty() {
        // What is adopted may run in the room of what is scaled down.
        for spec in workloads {
            scale_down::trim(pass, &spec.name);
        }
    }
    // An anchor must be on its node before what is colocated with it can be.
    adopting.sort_by_cached_key(|spec| pass.fleet().anchors(spec).count());
    for spec in adopting {
        adopt::adopt(pass, spec, adoptions)?;
    }
    if let Some(before) = before {
        let mut gangs = HashSet::new();
        for spec in workloads {
            // Replicas that are over the count do not count against the limit.
            scale_down::trim(pass, &spec.name);
            if gangs.insert(spec.gang()) {
                pass.fleet().check_gang_queue(spec).map_err(|cause| about(spec, cause))?;
            }
        }
        quota::check_growth(before.fleet(), pass.fleet(), workloads)?;
    }
    Ok(())
}
