//! Putting replicas on nodes, moving them and taking them off.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agenda::mark;
use super::node::{Resident, Transit};
use super::{ChangeError, Fleet, NodeId};
use crate::Timestamp;
use crate::spec::{AllocationSpec, Devices, Finished, Kind, WorkloadSpec};

/// The start of a migration. The replica holds room on both nodes until its [`MoveEnd`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    pub workload: String,
    pub replica: u32,
    pub from: String,
    pub to: String,
    /// On the new node.
    #[serde(default, skip_serializing_if = "Devices::is_empty")]
    pub devices: Devices,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveEnd {
    pub workload: String,
    pub replica: u32,
    /// The node that it no longer runs on: the old one, or the new one if the move failed.
    pub leaves: String,
    pub reason: String,
}

impl Fleet {
    pub fn allocation(&self, workload: &str, replica: u32) -> Option<AllocationSpec> {
        let placed = self.workloads.get(workload)?;
        let node = self.node(placed.replicas[placed.position(replica).ok()?].1);
        let resident = node.resident(workload, replica)?;
        let source = self.source_of(resident).map(|id| self.node(id));
        let before = source.and_then(|source| source.resident(workload, replica));
        Some(AllocationSpec {
            workload: workload.to_owned(),
            replica: Some(replica),
            node: node.spec.name.clone(),
            devices: resident.devices.clone(),
            placed_at: resident.placed_at,
            migrating_from: source.map(|it| it.spec.name.clone()),
            migrating_from_devices: before.map(|it| it.devices.clone()).unwrap_or_default(),
        })
    }

    /// In order of workload and replica.
    pub fn migrations(&self) -> impl Iterator<Item = AllocationSpec> {
        self.agenda
            .migrating
            .iter()
            .filter_map(|(workload, replica)| self.allocation(workload, *replica))
    }

    pub(crate) fn migrating_count(&self, workload: &str) -> usize {
        self.agenda.migrating.range((workload.into(), 0)..=(workload.into(), u32::MAX)).count()
    }

    /// Whether its disruption limit lets one more replica migrate.
    pub(crate) fn may_disrupt(&self, spec: &WorkloadSpec) -> bool {
        spec.disruption_limit.is_none_or(|limit| self.migrating_count(&spec.name) < limit as usize)
    }

    fn source_of(&self, resident: &Resident) -> Option<NodeId> {
        let Some(Transit::ArrivingFrom(name)) = &resident.transit else { return None };
        self.node_id(name)
    }

    /// Its node, and the one that it is leaving if it is migrating.
    pub(super) fn whereabouts(
        &self,
        name: &str,
        replica: u32,
    ) -> Result<(NodeId, Option<NodeId>), ChangeError> {
        let workload = self.require_workload(name)?;
        let at = workload.position(replica).map_err(|_| {
            ChangeError::Conflict(format!("replica {replica} of {name:?} is not placed"))
        })?;
        let node = workload.replicas[at].1;
        Ok((node, self.node(node).resident(name, replica).and_then(|it| self.source_of(it))))
    }

    fn seat(&mut self, node: NodeId, resident: Resident) {
        let (spec, replica, name) =
            (resident.workload.clone(), resident.replica, self.name(node).to_owned());
        self.edit_node(node, |node| node.admit(resident));
        mark(&mut self.agenda.suspect, &name, true);
        // What follows it, or shares with it, may now fit there.
        if spec.shared.is_some() || self.workloads.dependants(&spec.name).next().is_some() {
            mark(&mut self.agenda.opened, &name, true);
        }
        self.point(&spec.name, replica, node);
    }

    fn point(&mut self, name: &str, replica: u32, node: NodeId) {
        let Some(workload) = self.workloads.get_mut(name) else { return };
        match workload.position(replica) {
            Ok(at) => workload.replicas[at].1 = node,
            Err(at) => workload.replicas.insert(at, (replica, node)),
        }
    }

    fn unseat(&mut self, node: NodeId, workload: &str, replica: u32) {
        self.edit_node(node, |node| node.release(workload, replica));
        let name = self.name(node).to_owned();
        mark(&mut self.agenda.opened, &name, true);
        if self.workloads.dependants(workload).next().is_some() {
            mark(&mut self.agenda.suspect, &name, true);
        }
    }

    pub(super) fn allocate(
        &mut self,
        allocation: AllocationSpec,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let AllocationSpec {
            workload: name,
            replica,
            node,
            devices,
            placed_at,
            migrating_from,
            migrating_from_devices,
        } = allocation;
        let (workload, id) = (self.require_workload(&name)?, self.require_node(&node)?);
        let replica = replica.or_else(|| workload.free_numbers().next()).unwrap_or_default();
        for (taken, state) in [
            (workload.position(replica), "already placed"),
            (workload.finished_position(replica), "finished"),
        ] {
            if taken.is_ok() {
                return Err(ChangeError::Conflict(format!("replica {replica} is {state}")));
            }
        }
        self.node(id).ledger.check_devices(&workload.spec, &devices)?;
        let mut resident = Resident {
            workload: workload.spec.clone(),
            replica,
            devices,
            placed_at,
            transit: None,
        };
        match migrating_from {
            Some(from) if from == node => {
                return Err("migrating_from names the node that it is on".to_owned().into());
            }
            Some(from) => {
                let source = self.require_node(&from)?;
                self.node(source).ledger.check_devices(&workload.spec, &migrating_from_devices)?;
                let (devices, transit) = (migrating_from_devices, Some(Transit::Leaving));
                self.seat(
                    source,
                    Resident { devices, transit, placed_at: None, ..resident.clone() },
                );
                resident.transit = Some(Transit::ArrivingFrom(from.into()));
                self.agenda.migrating.insert((name.as_str().into(), replica));
            }
            None if migrating_from_devices.is_empty() => {}
            None => return Err("migrating_from_devices needs migrating_from".to_owned().into()),
        }
        self.seat(id, resident);
        self.note_progress(&name, now);
        Ok(())
    }

    pub(super) fn release(
        &mut self,
        name: &str,
        replica: u32,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let (node, source) = self.whereabouts(name, replica)?;
        [node].into_iter().chain(source).for_each(|node| self.unseat(node, name, replica));
        if source.is_some() {
            self.agenda.migrating.remove(&(name.into(), replica));
        }
        if let Some(workload) = self.workloads.get_mut(name)
            && let Ok(at) = workload.position(replica)
        {
            workload.replicas.remove(at);
        }
        self.note_progress(name, now);
        if self.agenda.short.contains(name) || source.is_some() {
            mark(&mut self.agenda.due, name, true);
        }
        Ok(())
    }

    pub(super) fn start_move(
        &mut self,
        Move { workload, replica, from, to, devices, .. }: Move,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let ((source, earlier), target) =
            (self.whereabouts(&workload, replica)?, self.require_node(&to)?);
        if earlier.is_some() || self.name(source) != from || source == target {
            return Err(ChangeError::Conflict(format!(
                "replica {replica} of {workload:?} cannot move from {from} to {to}"
            )));
        }
        let spec = self.require_workload(&workload)?.spec.clone();
        self.node(target).ledger.check_devices(&spec, &devices)?;
        self.edit_node(source, |node| node.set_transit(&workload, replica, Some(Transit::Leaving)));
        let transit = Some(Transit::ArrivingFrom(from.into()));
        self.seat(
            target,
            Resident { workload: spec, replica, devices, placed_at: Some(now), transit },
        );
        self.agenda.migrating.insert((workload.into(), replica));
        Ok(())
    }

    pub(super) fn end_move(
        &mut self,
        MoveEnd { workload, replica, leaves, .. }: MoveEnd,
    ) -> Result<(), ChangeError> {
        let left = self.require_node(&leaves)?;
        let stays = match self.whereabouts(&workload, replica)? {
            (node, Some(source)) if left == source => node,
            (node, Some(source)) if left == node => source,
            _ => {
                return Err(ChangeError::Conflict(format!(
                    "replica {replica} of {workload:?} is not migrating to or from {leaves}"
                )));
            }
        };
        self.unseat(left, &workload, replica);
        self.edit_node(stays, |node| node.set_transit(&workload, replica, None));
        self.point(&workload, replica, stays);
        // It was left alone meanwhile, and the next of its workload may now go.
        let name = self.name(stays).to_owned();
        mark(&mut self.agenda.suspect, &name, true);
        mark(&mut self.agenda.due, &workload, true);
        self.agenda.migrating.remove(&(workload.into(), replica));
        Ok(())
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
