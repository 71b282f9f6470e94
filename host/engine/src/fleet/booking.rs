//! How one allocation lies in the books of up to four nodes: its own, its standby, and those that it
//! is migrating from.

use std::sync::Arc;

use super::node::{Resident, Role, Standby, Ties};
use super::{Effect, Fleet, Node, NodeId, Touched};
use crate::model::change::ChangeError;
use crate::model::spec::{AllocationSpec, Size, WorkloadSpec};

impl AllocationSpec {
    /// Each node that stands by for it, for which node, and at what size. One that also runs it
    /// needs no more room.
    fn standbys(&self) -> impl Iterator<Item = (&String, &String, Option<&Size>)> {
        let before = self.migrating_from.as_ref().unwrap_or(&self.node);
        let all = [
            (&self.standby, &self.node, &self.size),
            (&self.migrating_from_standby, before, &self.migrating_from_size),
        ];
        all.into_iter()
            .filter_map(|(standby, primary, size)| {
                Some((standby.as_ref()?, primary, size.as_deref()))
            })
            .filter(move |(standby, ..)| **standby != self.node && *standby != before)
    }

    /// What about it cannot be true of a replica of `spec`, if anything.
    fn contradiction(&self, spec: &WorkloadSpec) -> Option<&'static str> {
        let before = self.migrating_from.as_ref().unwrap_or(&self.node);
        let has_standby = self.standby.is_some() || self.migrating_from_standby.is_some();
        if self.migrating_from.as_ref() == Some(&self.node) {
            Some("migrating_from names the node that it is on")
        } else if self.migrating_from.is_none() && !self.migrating_from_devices.is_empty() {
            Some("migrating_from_devices needs migrating_from")
        } else if self.migrating_from_size.is_some() && !self.is_migrating() {
            Some("migrating_from_size needs migrating_from")
        } else if has_standby && spec.standby.is_none() {
            Some("it has a standby, but its workload asks for none")
        } else if self.standby.as_ref() == Some(&self.node)
            || self.migrating_from_standby.as_ref() == Some(before)
        {
            Some("its standby is the node that it is on")
        } else if self.standby.is_some() && self.standby == self.migrating_from_standby {
            Some("migrating_from_standby names its standby")
        } else {
            None
        }
    }

    /// Every node that it takes room on.
    pub fn nodes(&self) -> impl Iterator<Item = &String> {
        [&self.node]
            .into_iter()
            .chain(&self.migrating_from)
            .chain(self.standbys().map(|(node, ..)| node))
    }
}

impl Fleet {
    pub fn allocation(&self, workload: &str, replica: u32) -> Option<AllocationSpec> {
        let placed = self.workloads.get(workload)?;
        let node = self.node(placed.replicas[placed.position(replica).ok()?].1);
        let resident = node.resident(workload, replica)?;
        let Ties {
            standby,
            from,
            from_standby,
            size,
            from_size,
            learned_duration,
            moved,
            failed_moves,
        } = resident.ties.as_deref().cloned().unwrap_or_default();
        let before = from
            .as_deref()
            .and_then(|from| self.node(self.node_id(from)?).resident(workload, replica));
        Some(AllocationSpec {
            workload: workload.to_owned(),
            replica: Some(replica),
            node: node.spec.name.clone(),
            devices: resident.devices.clone(),
            size,
            standby,
            placed_at: resident.placed_at,
            learned_duration,
            placed_by: resident.placed_by.as_deref().map(str::to_owned),
            migrating_from: from,
            migrating_from_devices: before
                .map(|leaving| leaving.devices.clone())
                .unwrap_or_default(),
            migrating_from_size: from_size,
            migrating_from_standby: from_standby,
            moved,
            failed_moves,
        })
    }

    /// The replicas that a node stands by for, in order.
    pub fn standbys_on(&self, node: &str) -> impl Iterator<Item = AllocationSpec> {
        let standbys = self.node_id(node).into_iter().flat_map(|id| self.node(id).standbys());
        standbys.filter_map(|standby| self.allocation(&standby.workload.name, standby.replica))
    }

    pub(super) fn check_allocation(&self, allocation: &AllocationSpec) -> Result<(), ChangeError> {
        let spec = &self.require_workload(&allocation.workload)?.spec;
        for size in allocation.size.iter().chain(&allocation.migrating_from_size) {
            size.check()?;
        }
        let ledger = &self.node(self.require_node(&allocation.node)?).ledger;
        ledger.check_devices(&spec.at_size(allocation.size.as_deref()), &allocation.devices)?;
        if let Some(from) = &allocation.migrating_from {
            let leaving = spec.at_size(allocation.migrating_from_size.as_deref());
            let ledger = &self.node(self.require_node(from)?).ledger;
            ledger.check_devices(&leaving, &allocation.migrating_from_devices)?;
        }
        for standby in allocation.standby.iter().chain(&allocation.migrating_from_standby) {
            self.require_node(standby)?;
        }
        if let Some(moved) = &allocation.moved {
            moved.check()?;
        }
        if let Some(failed) = &allocation.failed_moves {
            failed.check()?;
        }
        match allocation.contradiction(spec) {
            Some(cause) => Err(ChangeError::Invalid(cause.to_owned())),
            None => Ok(()),
        }
    }

    /// Enters an allocation in the books. It must be checked and numbered, and is given any devices
    /// that it does not name.
    pub(super) fn book(&mut self, allocation: AllocationSpec) {
        let name = allocation.workload.as_str();
        let Some(workload) = self.workloads.get(name) else { return };
        let Some(id) = self.node_id(&allocation.node) else { return };
        let spec = workload.spec.clone();
        let replica = allocation.replica.unwrap_or_default();
        self.note(Effect::NodeSuspect(allocation.node.as_str().into()));
        self.note(Effect::NewReplica);
        self.wake_drawn_to(&spec);
        if spec.shared.is_some() || self.workloads.dependants(name).next().is_some() {
            // What follows it, or shares with it, may now fit there.
            self.note(Effect::NodeOpened(allocation.node.as_str().into()));
        }
        for (node, primary, size) in allocation.standbys() {
            let standby =
                Standby { workload: spec.at_size(size), replica, primary: primary.as_str().into() };
            self.edit_named(node, |node| node.stand_by(standby));
            self.note(Effect::NodeSuspect(node.as_str().into()));
            self.standbys += 1;
        }
        let role = if allocation.is_migrating() { Role::Arriving } else { Role::Settled };
        if role == Role::Arriving {
            self.indexes.migrating.insert((name.into(), replica));
        }
        if allocation.failed_moves.is_some() {
            self.indexes.failed.insert((name.into(), replica));
        }
        if let Some(workload) = self.workloads.get_mut(name) {
            let (Ok(at) | Err(at)) = workload.position(replica);
            workload.replicas.insert(at, (replica, id));
            workload.with_standby += usize::from(allocation.standby.is_some());
            workload.undersized += usize::from(allocation.size.is_some());
        }
        self.charge_queue(&spec);
        self.class_counts.add(&spec, id);
        let duration = spec.duration.or(allocation.learned_duration);
        let mut resident = Resident {
            workload: spec.at_size(allocation.size.as_deref()),
            replica,
            devices: allocation.devices,
            placed_at: allocation.placed_at,
            ends_at: allocation.placed_at.zip(duration).map(|(start, duration)| start + duration),
            placed_by: allocation.placed_by.map(Arc::from),
            role,
            ties: None,
        };
        if let Some(from) = &allocation.migrating_from {
            let leaving = Resident {
                workload: spec.at_size(allocation.migrating_from_size.as_deref()),
                devices: allocation.migrating_from_devices,
                placed_at: None,
                ends_at: None,
                role: Role::Leaving,
                ..resident.clone()
            };
            self.edit_named(from, |node| node.admit(leaving));
            self.note(Effect::NodeSuspect(from.as_str().into()));
        }
        let ties = Ties {
            standby: allocation.standby,
            from: allocation.migrating_from,
            from_standby: allocation.migrating_from_standby,
            size: allocation.size,
            from_size: allocation.migrating_from_size,
            learned_duration: allocation.learned_duration,
            moved: allocation.moved,
            failed_moves: allocation.failed_moves,
        };
        if ties != Ties::default() {
            resident.ties = Some(Arc::new(ties));
        }
        self.edit_books(id, |node| node.admit(resident));
    }

    /// Takes an allocation out of the books. It must be as [`Fleet::allocation`] gave it.
    pub(super) fn unbook(&mut self, allocation: &AllocationSpec) {
        let name = allocation.workload.as_str();
        let replica = allocation.replica.unwrap_or_default();
        if let Some(spec) = self.workloads.get(name).map(|workload| workload.spec.clone()) {
            self.wake_drawn_to(&spec);
        }
        let is_anchor = self.workloads.dependants(name).next().is_some();
        for node in [&allocation.node].into_iter().chain(&allocation.migrating_from) {
            self.edit_named(node, |node| node.release(name, replica));
            if is_anchor {
                self.note(Effect::NodeSuspect(node.as_str().into()));
            }
        }
        for (node, ..) in allocation.standbys() {
            self.edit_named(node, |node| node.stand_down(name, replica));
            self.standbys -= 1;
        }
        for node in allocation.nodes().chain(allocation.failed_target()) {
            self.note(Effect::NodeOpened(node.as_str().into()));
        }
        if allocation.is_migrating() {
            self.indexes.migrating.remove(&(name.into(), replica));
        }
        if allocation.failed_moves.is_some() {
            self.indexes.failed.remove(&(name.into(), replica));
        }
        if let Some(workload) = self.workloads.get_mut(name)
            && let Ok(at) = workload.position(replica)
        {
            let (_, node) = workload.replicas.remove(at);
            workload.with_standby -= usize::from(allocation.standby.is_some());
            workload.undersized -= usize::from(allocation.size.is_some());
            let spec = workload.spec.clone();
            self.refund_queue(&spec);
            self.class_counts.remove(&spec, node);
        }
    }

    fn edit_named(&mut self, node: &str, edit: impl FnOnce(&mut Node)) {
        if let Some(id) = self.node_id(node) {
            self.edit_books(id, edit);
        }
    }

    fn edit_books(&mut self, id: NodeId, edit: impl FnOnce(&mut Node)) {
        self.edit_node(id, |node| {
            edit(node);
            node.drop_forecast();
            Touched::RESIDENTS
        });
    }
}
