//! Writes up the answer of a pass that has ended.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{lockstep, report, warnings};
use crate::fleet::Fleet;
use crate::model::answer::{Answer, Placement, WorkloadReport};
use crate::model::change::StandbyChange;
use crate::model::spec::{Kind, WorkloadSpec};
use crate::schedule::Pass;
use crate::schedule::attempts::{self, Attempt};

/// Adds to what the pass has placed and removed a report on each workload that had a turn.
pub(crate) fn write(mut pass: Pass) -> Answer {
    pair_up_removals(&mut pass.answer, &pass.removed_after);
    pair_up_standbys(&mut pass.answer, pass.txn.fleet());
    // By the index of their policy.
    let mut served = BTreeMap::<usize, Vec<Arc<WorkloadSpec>>>::new();
    for attempt in std::mem::take(&mut pass.attempts).into_vec() {
        served.entry(pass.policies.index_of(&attempt.spec)).or_default().push(attempt.spec.clone());
        write_up(&mut pass, attempt);
    }
    let Pass { txn, policies, mut answer, .. } = pass;
    let fleet = txn.fleet();
    let jobs: BTreeSet<&String> =
        served.values().flatten().filter_map(|spec| spec.job.as_ref()).collect();
    answer.jobs = jobs.into_iter().filter_map(|job| fleet.job_report(job)).collect();

    let mut warnings = Vec::new();
    let mut faults = Vec::new();
    for (index, runner) in policies.into_runners().into_iter().enumerate() {
        if let Some(workloads) = served.get(&index) {
            let view = runner.policy.view(fleet, txn.now(), None);
            let workloads = workloads.iter().map(|spec| &**spec);
            let own = warnings::about(view, runner.policy, workloads, &answer);
            warnings.retain(|warning| !own.contains(warning));
            warnings.extend(own);
        }
        faults.extend(runner.faults);
    }
    warnings.append(&mut answer.warnings);
    Answer { warnings, faults, ..answer }
}

/// Adds one workload's report, its unplaced replicas, and the warnings about its turn.
fn write_up(pass: &mut Pass, attempt: Attempt) {
    if let Some((report, unplaced)) = attempt.refusal {
        pass.answer.workloads.push(report);
        pass.answer.unplaced.extend(unplaced);
        return;
    }
    let spec = &attempt.spec;
    let mut group = None;
    if spec.kind == Kind::Lockstep && spec.is_own() {
        group = Some(lockstep::score_group(pass, spec));
    }
    let fleet = pass.txn.fleet();
    let answer = &mut pass.answer;
    let workload = fleet.workloads().get(&spec.name).expect("a pass removes no workload");
    let shortfall = attempt.shortfall(workload);
    if let Some(lost) = shortfall {
        answer.unplaced.extend(attempts::each_missing(workload, lost));
    }
    if let Some(lost) = &attempt.lost
        && lost.failed_by.is_none()
        && spec.follows_nodes()
    {
        answer.warnings.extend(warnings::about_system(workload, lost));
    }
    if let Some(stuck) = &attempt.stuck {
        answer.warnings.push(format!("{}/{} {}", stuck.workload, stuck.replica, stuck.reason));
    }
    let report = report::on(fleet, workload, shortfall.map(|lost| &*lost.reason));
    answer.workloads.push(WorkloadReport { group, ..report });
}

/// Each replica's last change of standby is listed, or goes with its placement if it has one.
fn pair_up_standbys(answer: &mut Answer, fleet: &Fleet) {
    if answer.standbys.is_empty() {
        return;
    }
    // Each has the reason of the replica's first change, and the standby of its last.
    let mut changes = BTreeMap::<_, StandbyChange>::new();
    for change in answer.standbys.drain(..) {
        let replica = (change.workload.clone(), change.replica);
        let standby = change.standby.clone();
        changes.entry(replica).or_insert(change).standby = standby;
    }
    for placement in &mut answer.placements {
        if changes.remove(&(placement.workload.clone(), placement.replica)).is_some() {
            let allocation = fleet.allocation(&placement.workload, placement.replica);
            placement.standby = allocation.and_then(|allocation| allocation.standby);
        }
    }
    for change in changes.into_values() {
        if fleet.allocation(&change.workload, change.replica).is_some() {
            answer.standbys.push(change);
        }
    }
}

/// A placement that follows its replica's removal is said to replace it. A placement that was
/// removed later in the same pass never happened, so both are left out.
///
/// `removed_after` has, for each removal, how many placements came before it.
fn pair_up_removals(answer: &mut Answer, removed_after: &[usize]) {
    let Answer { placements, removed, .. } = answer;
    if placements.is_empty() || removed.is_empty() {
        return;
    }
    let mut by_replica = HashMap::<_, Vec<usize>>::new();
    for (at, placement) in placements.iter().enumerate() {
        by_replica.entry((placement.workload.clone(), placement.replica)).or_default().push(at);
    }
    let mut void_placements = HashSet::new();
    let mut void_removals = HashSet::new();
    for (index, (removal, &after)) in removed.iter().zip(removed_after).enumerate() {
        let Some(own) = by_replica.get(&(removal.workload.clone(), removal.replica)) else {
            continue;
        };
        for &at in own {
            if at < after && placements[at].node == removal.node && void_placements.insert(at) {
                void_removals.insert(index);
                // Its own victims made the room that its preemptor now has.
                let victims = std::mem::take(&mut placements[at].preempted);
                let mut later = placements[after..].iter_mut();
                if let Some(preemptor) = later.find(|later| later.preempted.contains(removal)) {
                    preemptor.preempted.retain(|victim| victim != removal);
                    preemptor.preempted.extend(victims);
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
    remove_at(placements, &void_placements);
    remove_at(removed, &void_removals);
}

fn remove_at<T>(list: &mut Vec<T>, indexes: &HashSet<usize>) {
    let mut index = 0;
    list.retain(|_| {
        let is_kept = !indexes.contains(&index);
        index += 1;
        is_kept
    });
}
