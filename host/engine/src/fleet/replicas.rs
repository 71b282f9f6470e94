//! Putting replicas on nodes, moving them and taking them off. Each change takes a replica's
//! whole record out of the books, and enters the new one.

use std::sync::Arc;

use super::{Effect, Fleet, NodeId};
use crate::base::{Timestamp, limits};
use crate::model::change::{ChangeError, Move, MoveEnd, Resize, StandbyChange};
use crate::model::spec::{
    AllocationSpec, Devices, FailedMoves, Finished, Kind, Moved, Status, WorkloadSpec,
};

impl AllocationSpec {
    pub fn is_migrating(&self) -> bool {
        self.migrating_from.is_some() || self.migrating_from_standby.is_some()
    }

    /// When it was last placed or moved.
    pub fn changed_at(&self) -> Option<Timestamp> {
        self.placed_at.max(self.moved.as_ref().map(|moved| moved.at))
    }

    /// When it may move again, if a move of it has failed and that time has not come.
    pub(crate) fn backs_off_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.failed_moves.as_ref().map(FailedMoves::retry_at).filter(|&at| now < at)
    }

    /// The node that its last move was to, if that move failed.
    pub(crate) fn failed_target(&self) -> Option<&String> {
        self.failed_moves.as_ref()?.to.last()
    }
}

impl Moved {
    /// The nodes that it must not be moved back to for `objective`.
    pub(crate) fn shuns(&self, objective: &str, now: Timestamp) -> &[String] {
        let holds =
            self.objective == objective && now.since(self.at) < limits::MOVES_REMEMBERED_FOR;
        if holds { &self.from } else { &[] }
    }

    fn leaving(&mut self, node: String) {
        self.from.push(node);
        self.from.drain(..self.from.len().saturating_sub(limits::MOVES_REMEMBERED));
    }
}

impl Fleet {
    /// In order of workload and replica.
    pub fn migrations(&self) -> impl Iterator<Item = AllocationSpec> {
        self.indexes
            .migrating
            .iter()
            .filter_map(|(workload, replica)| self.allocation(workload, *replica))
    }

    /// The replicas that have failed to leave a draining node, each with the node that it was going
    /// to. That room is kept for it until it tries again, since a drain preempts nothing.
    pub(crate) fn awaiting_retry(&self) -> impl Iterator<Item = (&Arc<WorkloadSpec>, NodeId)> {
        self.indexes.failed.iter().filter_map(|(name, replica)| {
            let allocation = self.allocation(name, *replica)?;
            let must_leave = self.node_status(&allocation.node) == Some(Status::Draining);
            if !must_leave || allocation.is_migrating() {
                return None;
            }
            Some((&self.workloads.get(name)?.spec, self.node_id(allocation.failed_target()?)?))
        })
    }

    pub(crate) fn migrating_count(&self, workload: &str) -> usize {
        self.indexes.migrating.range((workload.into(), 0)..=(workload.into(), u32::MAX)).count()
    }

    /// Whether its disruption limit lets one more replica migrate.
    pub(crate) fn may_disrupt(&self, spec: &WorkloadSpec) -> bool {
        spec.disruption_limit.is_none_or(|limit| self.migrating_count(&spec.name) < limit as usize)
    }

    pub(crate) fn require_allocation(
        &self,
        name: &str,
        replica: u32,
    ) -> Result<AllocationSpec, ChangeError> {
        self.require_workload(name)?;
        self.allocation(name, replica).ok_or_else(|| {
            ChangeError::Conflict(format!("replica {replica} of {name:?} is not placed"))
        })
    }

    fn require_settled(&self, name: &str, replica: u32) -> Result<AllocationSpec, ChangeError> {
        let allocation = self.require_allocation(name, replica)?;
        if allocation.is_migrating() {
            return Err(ChangeError::Conflict(format!(
                "replica {replica} of {name:?} is migrating"
            )));
        }
        Ok(allocation)
    }

    fn replace(
        &mut self,
        old: &AllocationSpec,
        new: AllocationSpec,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        self.check_allocation(&new)?;
        self.unbook(old);
        self.book(new);
        self.note_progress(&old.workload, now);
        // Its standby may need replacing, or the next of its replicas may now go.
        self.note(Effect::WorkloadDue(old.workload.as_str().into()));
        Ok(())
    }

    pub(super) fn allocate(
        &mut self,
        mut allocation: AllocationSpec,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let name = allocation.workload.clone();
        let workload = self.require_workload(&name)?;
        let replica = *allocation
            .replica
            .get_or_insert_with(|| workload.free_numbers().next().unwrap_or_default());
        if workload.position(replica).is_ok() {
            return Err(ChangeError::Conflict(format!("replica {replica} is already placed")));
        }
        if workload.finished_position(replica).is_ok() {
            return Err(ChangeError::Conflict(format!("replica {replica} is finished")));
        }
        self.check_allocation(&allocation)?;
        self.book(allocation);
        self.note_progress(&name, now);
        Ok(())
    }

    pub(super) fn release(
        &mut self,
        name: &str,
        replica: u32,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let old = self.require_allocation(name, replica)?;
        self.unbook(&old);
        if let Some(workload) = self.workloads.get_mut(name)
            && workload.spec.placed_for.is_some()
        {
            // Its system replaces it with a new workload, if at all.
            workload.history.finished = vec![Finished { replica, success: false }];
        }
        self.note_progress(name, now);
        if self.indexes.short.contains(name) || old.is_migrating() {
            self.note(Effect::WorkloadDue(name.into()));
        }
        Ok(())
    }

    pub(super) fn start_move(&mut self, start: Move, now: Timestamp) -> Result<(), ChangeError> {
        let Move { workload, replica, from, to, devices, standby, objective, placed_by, .. } =
            start;
        let old = self.require_settled(&workload, replica)?;
        let migrating_from_standby =
            old.standby.clone().filter(|own| Some(own) != standby.as_ref());
        let mut new = AllocationSpec {
            standby,
            migrating_from_standby,
            migrating_from_size: old.size.clone(),
            placed_by: placed_by.or(old.placed_by.clone()),
            ..old.clone()
        };
        if let Some(objective) = objective {
            let shunned = old.moved.as_ref().map(|moved| moved.shuns(&objective, now).to_vec());
            let mut moved = Moved { at: now, from: shunned.unwrap_or_default(), objective };
            if to != old.node {
                moved.leaving(old.node.clone());
            }
            new.moved = Some(moved);
        }
        if to != old.node {
            new.migrating_from = Some(old.node.clone());
            new.migrating_from_devices = old.devices.clone();
            new.node = to;
            new.devices = devices;
            new.placed_at = Some(now);
            new.size = None;
        }
        if old.node != from || !new.is_migrating() {
            return Err(ChangeError::Conflict(format!(
                "replica {replica} of {workload:?} cannot make that move from {}",
                old.node
            )));
        }
        self.replace(&old, new, now)
    }

    pub(super) fn end_move(&mut self, end: &MoveEnd, now: Timestamp) -> Result<(), ChangeError> {
        let old = self.require_allocation(&end.workload, end.replica)?;
        if !old.is_migrating() {
            return Err(ChangeError::Conflict(format!(
                "replica {} of {:?} is not migrating",
                end.replica, end.workload
            )));
        }
        let mut new = old.clone();
        let from = new.migrating_from.take();
        let standby = new.migrating_from_standby.take();
        let devices = std::mem::take(&mut new.migrating_from_devices);
        let size = new.migrating_from_size.take();
        new.failed_moves = None;
        if !end.success {
            let target = if from.is_some() { Some(old.node.clone()) } else { old.standby.clone() };
            new.failed_moves =
                target.map(|target| FailedMoves::adding(old.failed_moves.as_ref(), target, now));
            if let Some(from) = from {
                // The rebalancer is not to try the same node again.
                if let Some(moved) = &mut new.moved {
                    moved.leaving(old.node.clone());
                }
                new.node = from;
                new.devices = devices;
                new.placed_at = None;
                new.size = size;
            }
            new.standby = standby.or(new.standby).filter(|standby| *standby != new.node);
        }
        self.replace(&old, new, now)
    }

    pub(super) fn resize(&mut self, resize: Resize, now: Timestamp) -> Result<(), ChangeError> {
        let old = self.require_settled(&resize.workload, resize.replica)?;
        self.replace(
            &old,
            AllocationSpec { size: None, devices: resize.devices, ..old.clone() },
            now,
        )
    }

    pub(super) fn set_standby(
        &mut self,
        change: StandbyChange,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let old = self.require_settled(&change.workload, change.replica)?;
        self.replace(&old, AllocationSpec { standby: change.standby, ..old.clone() }, now)
    }

    pub(super) fn fail_over(
        &mut self,
        change: StandbyChange,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let old = self.require_settled(&change.workload, change.replica)?;
        let node = change.standby.filter(|named| Some(named) == old.standby.as_ref());
        let node = node.ok_or_else(|| {
            ChangeError::Conflict(format!("that is not the standby of replica {}", change.replica))
        })?;
        self.replace(
            &old,
            AllocationSpec {
                node,
                standby: None,
                devices: Devices::new(),
                placed_at: Some(now),
                ..old.clone()
            },
            now,
        )
    }

    pub(super) fn finish(
        &mut self,
        name: &str,
        finished: Finished,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let workload = self.require_workload(name)?;
        let replica = finished.replica;
        if workload.spec.kind != Kind::Batch || workload.spec.is_foreign() {
            return Err(format!("only a batch replica can finish, and {name:?} has none").into());
        }
        let (Err(_), Err(at)) = (workload.position(replica), workload.finished_position(replica))
        else {
            return Err(ChangeError::Conflict(format!(
                "replica {replica} of {name:?} is placed, or finished already"
            )));
        };
        if let Some(workload) = self.workloads.get_mut(name) {
            workload.history.finished.insert(at, finished);
        }
        self.note_progress(name, now);
        Ok(())
    }
}
