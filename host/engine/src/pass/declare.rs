//! Declares workloads, new or changed, and places them.

use std::sync::Arc;

use super::{Placer, in_order};
use crate::answer::{Answer, Progress, Unplaced};
use crate::decision::Request;
use crate::spec::{AllocationSpec, WorkloadSpec};
use crate::{Change, ChangeError};

/// Whether a replica that suited `old` may not suit `new`.
fn moves_the_goalposts(old: &WorkloadSpec, new: &WorkloadSpec) -> bool {
    (&old.requests, &old.constraints, &old.at, &old.anti_affinity, old.kind)
        != (&new.requests, &new.constraints, &new.at, &new.anti_affinity, new.kind)
}

impl Placer<'_> {
    /// With `whole_only`, a workload that cannot be placed whole is left as it was, or undeclared.
    ///
    /// After an error, the fleet may hold some of the changes.
    pub fn declare(
        mut self,
        workloads: Vec<Arc<WorkloadSpec>>,
        whole_only: bool,
    ) -> Result<Answer, ChangeError> {
        let workloads = in_order(workloads);
        if !whole_only {
            self.put(&workloads)?;
            return Ok(self.run(workloads));
        }
        for spec in workloads {
            if self.stopped {
                break;
            }
            let (fleet, changes) =
                (self.fleet.clone(), self.changes.as_ref().map_or(0, |it| it.len()));
            let marks = (
                self.answer.placements.len(),
                self.answer.unplaced.len(),
                self.answer.removed.len(),
            );
            self.put(std::slice::from_ref(&spec))?;
            self.line_up(vec![spec.clone()]);
            if let Some(lost) = self.fill(&spec) {
                *self.fleet = fleet;
                self.changes.iter_mut().for_each(|it| it.truncate(changes));
                self.take_back(&spec, lost, marks);
            }
        }
        Ok(self.finish())
    }

    /// Rewrites the answer from the given lengths of its lists on, for a workload that was undone.
    fn take_back(
        &mut self,
        spec: &WorkloadSpec,
        lost: Unplaced,
        (placed, unplaced, removed): (usize, usize, usize),
    ) {
        let answer = &mut self.answer;
        let fitted = answer.placements.len() - placed;
        let (cause, reason) = (
            lost.reason.clone(),
            format!("refused, since its workload does not fit whole ({})", lost.reason).into(),
        );
        let template = Unplaced { reason, verdicts: Vec::new(), ..lost };
        let undone = answer
            .placements
            .drain(placed..)
            .map(|it| Unplaced { replica: it.replica, ..template.clone() });
        answer.unplaced.splice(unplaced..unplaced, undone);
        answer.removed.truncate(removed);
        if let Some(report) = answer.workloads.last_mut() {
            report.status = Progress::Refused;
            report.summary = format!(
                "not stored, and any earlier declaration stands; room for {fitted} more, then {cause}"
            );
            report.nodes = self.fleet.allocations(&spec.name).map(|it| it.node).collect();
        }
    }

    /// Stores the workloads, and takes off their nodes the replicas that no longer belong there.
    fn put(&mut self, workloads: &[Arc<WorkloadSpec>]) -> Result<(), ChangeError> {
        let mut doubtful = Vec::new();
        for spec in workloads {
            let old = self.fleet.workload_spec(&spec.name);
            // A count of 1 means the same written or not.
            let plain = |it: &WorkloadSpec| WorkloadSpec { count: it.count(), ..it.clone() };
            if old.is_some_and(|old| plain(old) == plain(spec)) {
                continue;
            }
            if old.is_some_and(|old| moves_the_goalposts(old, spec)) {
                doubtful.push((spec, self.fleet.allocations(&spec.name).collect()));
            }
            self.commit(Change::PutWorkload(spec.clone()))?;
        }
        // Where several have outgrown a node, the lowest priority leaves.
        doubtful.into_iter().rev().try_for_each(|(spec, held)| self.review(spec, held))
    }

    /// Seats the replicas again one by one, on a copy, and removes those that their node would refuse.
    fn review(
        &mut self,
        spec: &WorkloadSpec,
        held: Vec<AllocationSpec>,
    ) -> Result<(), ChangeError> {
        self.turn_to(spec);
        let mut copy = self.fleet.clone();
        for allocation in held.iter().rev() {
            copy.apply(Change::Release(allocation.clone().removal("")), self.now)?;
        }
        let mut request = Request::new(self.scene(&copy), copy.require_workload(&spec.name)?);
        for mut allocation in held {
            if copy.require_workload(&spec.name)?.missing() == Some(0) || !self.tick() {
                break;
            }
            allocation.devices.retain(|resource, _| !spec.request(resource).is_zero());
            let node = copy.require_node(&allocation.node)?;
            let devices = || {
                (!copy.node(node).ledger.has_room_on(spec, &allocation.devices))
                    .then(|| "needs other devices".to_owned())
            };
            match request.filters.eviction(self.scene(&copy), node).or_else(devices) {
                Some(cause) => {
                    self.remove(allocation.removal(&format!("its workload changed: {cause}")))
                }
                None => {
                    copy.apply(Change::Allocate(allocation), self.now)?;
                    request.placed(node);
                }
            }
        }
        Ok(())
    }
}
