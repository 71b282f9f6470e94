//! Putting replicas on nodes, moving them and taking them off. Each change strikes a replica's
//! whole record from the books, and enters the new one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeError, Fleet, NodeId};
use crate::base::{Timestamp, limits};
use crate::model::spec::{
    AllocationSpec, Devices, FailedMoves, Finished, Kind, Moved, Status, WorkloadSpec,
};

/// The start of a migration. The replica holds room on its old nodes too, until its [`MoveEnd`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    pub workload: String,
    pub replica: u32,
    pub from: String,
    /// The same as `from`, if only the standby changes.
    pub to: String,
    /// On the new node.
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
    /// The standby that it is to have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<String>,
    /// What the rebalancer moves it for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_by: Option<String>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveEnd {
    pub workload: String,
    pub replica: u32,
    /// If not, it is back where it was.
    pub success: bool,
    /// The node that it no longer runs on, unless only its standby moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves: Option<String>,
    pub reason: String,
}

/// A replica that had kept its old size grows to its workload's, on the node where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resize {
    pub workload: String,
    pub replica: u32,
    pub node: String,
    /// What it holds from now on.
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
}

/// A replica's standby changes at once; or, in a failover, takes over and leaves it without one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandbyChange {
    pub workload: String,
    pub replica: u32,
    pub standby: Option<String>,
    pub reason: String,
}

impl AllocationSpec {
    pub fn is_migrating(&self) -> bool {
        self.migrating_from.is_some() || self.migrating_from_standby.is_some()
    }

    /// When it was last placed or moved.
    pub fn changed_at(&self) -> Option<Timestamp> {
        self.placed_at.max(self.moved.as_ref().map(|it| it.at))
    }

    /// When it may move again, if a move of it has failed and that time has not come.
    pub(crate) fn backs_off_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.failed_moves.as_ref().map(FailedMoves::retry_at).filter(|&at| now < at)
    }

    /// The node that its last move was to, if that move failed.
    pub(crate) fn failed_target(&self) -> Option<&String> {
        self.failed_moves.as_ref()?.to.last()
    }

    pub fn move_end(&self, success: bool, reason: &str) -> MoveEnd {
        MoveEnd {
            workload: self.workload.clone(),
            replica: self.replica.unwrap_or_default(),
            success,
            leaves: self
                .migrating_from
                .as_ref()
                .map(|from| if success { from } else { &self.node })
                .cloned(),
            reason: reason.to_owned(),
        }
    }

    pub fn standby_change(&self, standby: Option<String>, reason: &str) -> StandbyChange {
        StandbyChange {
            workload: self.workload.clone(),
            replica: self.replica.unwrap_or_default(),
            standby,
            reason: reason.to_owned(),
        }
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
        self.agenda
            .migrating
            .iter()
            .filter_map(|(workload, replica)| self.allocation(workload, *replica))
    }

    /// The replicas that have failed to leave a draining node, each with the node that it was going
    /// to. That room is kept for it until it tries again, since a drain preempts nothing.
    pub(crate) fn awaiting_retry(&self) -> impl Iterator<Item = (&WorkloadSpec, NodeId)> {
        self.agenda.failed.iter().filter_map(|(name, replica)| {
            let allocation = self.allocation(name, *replica)?;
            let must_leave = self.node_status(&allocation.node) == Some(Status::Draining);
            if !must_leave || allocation.is_migrating() {
                return None;
            }
            Some((self.workload_spec(name)?, self.node_id(allocation.failed_target()?)?))
        })
    }

    pub(crate) fn migrating_count(&self, workload: &str) -> usize {
        self.agenda.migrating.range((workload.into(), 0)..=(workload.into(), u32::MAX)).count()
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
        match allocation.is_migrating() {
            true => {
                Err(ChangeError::Conflict(format!("replica {replica} of {name:?} is migrating")))
            }
            false => Ok(allocation),
        }
    }

    fn replace(
        &mut self,
        old: &AllocationSpec,
        new: AllocationSpec,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        self.check_allocation(&new)?;
        self.strike(old);
        self.enter(new);
        self.note_progress(&old.workload, now);
        // Its standby may need replacing, or the next of its replicas may now go.
        self.agenda.due.insert(old.workload.as_str().into());
        Ok(())
    }

    pub(super) fn allocate(
        &mut self,
        mut allocation: AllocationSpec,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let (name, workload) =
            (allocation.workload.clone(), self.require_workload(&allocation.workload)?);
        let replica = *allocation
            .replica
            .get_or_insert_with(|| workload.free_numbers().next().unwrap_or_default());
        for (taken, state) in [
            (workload.position(replica), "already placed"),
            (workload.finished_position(replica), "finished"),
        ] {
            if taken.is_ok() {
                return Err(ChangeError::Conflict(format!("replica {replica} is {state}")));
            }
        }
        self.check_allocation(&allocation)?;
        self.enter(allocation);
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
        self.strike(&old);
        self.note_progress(name, now);
        if self.agenda.short.contains(name) || old.is_migrating() {
            self.agenda.due.insert(name.into());
        }
        Ok(())
    }

    pub(super) fn start_move(&mut self, start: Move, now: Timestamp) -> Result<(), ChangeError> {
        let Move { workload, replica, from, to, devices, standby, objective, placed_by, .. } =
            start;
        let old = self.require_settled(&workload, replica)?;
        let migrating_from_standby = old.standby.clone().filter(|it| Some(it) != standby.as_ref());
        let mut new = AllocationSpec {
            standby,
            migrating_from_standby,
            migrating_from_size: old.size.clone(),
            placed_by: placed_by.or(old.placed_by.clone()),
            ..old.clone()
        };
        if let Some(objective) = objective {
            let from =
                old.moved.as_ref().map(|it| it.shuns(&objective, now).to_vec()).unwrap_or_default();
            new.moved = Some(Moved { at: now, from, objective });
            new.moved
                .iter_mut()
                .filter(|_| to != old.node)
                .for_each(|it| it.leaving(old.node.clone()));
        }
        if to != old.node {
            (new.migrating_from, new.migrating_from_devices) =
                (Some(old.node.clone()), old.devices.clone());
            (new.node, new.devices, new.placed_at) = (to, devices, Some(now));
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
        let (from, standby) = (new.migrating_from.take(), new.migrating_from_standby.take());
        let devices = std::mem::take(&mut new.migrating_from_devices);
        let size = new.migrating_from_size.take();
        new.failed_moves = None;
        if !end.success {
            let target = if from.is_some() { Some(old.node.clone()) } else { old.standby.clone() };
            new.failed_moves =
                target.map(|target| FailedMoves::adding(old.failed_moves.as_ref(), target, now));
            if let Some(from) = from {
                // The rebalancer is not to try the same node again.
                new.moved.iter_mut().for_each(|it| it.leaving(old.node.clone()));
                (new.node, new.devices, new.placed_at) = (from, devices, None);
                new.size = size;
            }
            new.standby = standby.or(new.standby).filter(|it| *it != new.node);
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
        let node = change.standby.filter(|it| Some(it) == old.standby.as_ref());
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
        let (workload, replica) = (self.require_workload(name)?, finished.replica);
        if workload.spec.kind != Kind::Batch || workload.spec.source.is_some() {
            return Err(format!("only a batch replica can finish, and {name:?} has none").into());
        }
        let (Err(_), Err(at)) = (workload.position(replica), workload.finished_position(replica))
        else {
            return Err(ChangeError::Conflict(format!(
                "replica {replica} of {name:?} is placed, or finished already"
            )));
        };
        self.workloads
            .get_mut(name)
            .into_iter()
            .for_each(|it| it.history.finished.insert(at, finished));
        self.note_progress(name, now);
        Ok(())
    }
}
