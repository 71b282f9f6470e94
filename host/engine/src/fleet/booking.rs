//! How one allocation lies in the books of up to four nodes: its own, its standby, and those that it
//! is migrating from.

use std::sync::Arc;

use super::agenda::mark;
use super::node::{Resident, Role, Standby, Ties};
use super::{ChangeError, Fleet, NodeId, Touched};
use crate::model::spec::{AllocationSpec, Size};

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

    /// Every node that it takes room on.
    pub fn nodes(&self) -> impl Iterator<Item = &String> {
        [&self.node].into_iter().chain(&self.migrating_from).chain(self.standbys().map(|it| it.0))
    }
}

impl Fleet {
    pub fn allocation(&self, workload: &str, replica: u32) -> Option<AllocationSpec> {
        let placed = self.workloads.get(workload)?;
        let node = self.node(placed.replicas[placed.position(replica).ok()?].1);
        let resident = node.resident(workload, replica)?;
        let Ties { standby, from, from_standby, size, from_size, moved, failed_moves } =
            resident.ties.as_deref().cloned().unwrap_or_default();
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
            placed_by: resident.placed_by.as_deref().map(str::to_owned),
            migrating_from: from,
            migrating_from_devices: before.map(|it| it.devices.clone()).unwrap_or_default(),
            migrating_from_size: from_size,
            migrating_from_standby: from_standby,
            moved,
            failed_moves,
        })
    }

    /// The replicas that a node stands by for, in order.
    pub fn standbys_on(&self, node: &str) -> impl Iterator<Item = AllocationSpec> {
        let standbys = self.node_id(node).into_iter().flat_map(|id| self.node(id).standbys());
        standbys.filter_map(|it| self.allocation(&it.workload.name, it.replica))
    }

    pub(super) fn check_allocation(&self, it: &AllocationSpec) -> Result<(), ChangeError> {
        let spec = &self.require_workload(&it.workload)?.spec;
        it.size.iter().chain(&it.migrating_from_size).try_for_each(|size| size.check())?;
        let ledger = &self.node(self.require_node(&it.node)?).ledger;
        ledger.check_devices(&spec.at_size(it.size.as_deref()), &it.devices)?;
        if let Some(from) = &it.migrating_from {
            let leaving = spec.at_size(it.migrating_from_size.as_deref());
            let ledger = &self.node(self.require_node(from)?).ledger;
            ledger.check_devices(&leaving, &it.migrating_from_devices)?;
        }
        for standby in it.standby.iter().chain(&it.migrating_from_standby) {
            self.require_node(standby)?;
        }
        it.moved.iter().try_for_each(|moved| moved.check())?;
        it.failed_moves.iter().try_for_each(|failed| failed.check())?;
        let (before, has_standby) = (
            it.migrating_from.as_ref().unwrap_or(&it.node),
            it.standby.is_some() || it.migrating_from_standby.is_some(),
        );
        let faults = [
            (
                it.migrating_from.as_ref() == Some(&it.node),
                "migrating_from names the node that it is on",
            ),
            (
                it.migrating_from.is_none() && !it.migrating_from_devices.is_empty(),
                "migrating_from_devices needs migrating_from",
            ),
            (
                it.migrating_from_size.is_some() && !it.is_migrating(),
                "migrating_from_size needs migrating_from",
            ),
            (
                has_standby && spec.standby.is_none(),
                "it has a standby, but its workload asks for none",
            ),
            (
                it.standby.as_ref() == Some(&it.node)
                    || it.migrating_from_standby.as_ref() == Some(before),
                "its standby is the node that it is on",
            ),
            (
                it.standby.is_some() && it.standby == it.migrating_from_standby,
                "migrating_from_standby names its standby",
            ),
        ];
        faults.into_iter().find(|it| it.0).map_or(Ok(()), |(_, cause)| Err(cause.to_owned().into()))
    }

    /// The allocation must be checked and numbered. It is given any devices that it does not name.
    pub(super) fn enter(&mut self, it: AllocationSpec) {
        let (Some(workload), Some(id)) = (self.workloads.get(&it.workload), self.node_id(&it.node))
        else {
            return;
        };
        let (spec, replica) = (workload.spec.clone(), it.replica.unwrap_or_default());
        // What follows it, or shares with it, may now fit there.
        let attracts =
            spec.shared.is_some() || self.workloads.dependants(&spec.name).next().is_some();
        self.agenda.suspect.add(&it.node);
        self.agenda.has_new_replicas |= !self.agenda.restless.is_empty();
        self.agenda.opened.extend(attracts.then(|| Arc::<str>::from(&*it.node)));
        for (node, primary, size) in it.standbys() {
            let standby =
                Standby { workload: spec.at_size(size), replica, primary: primary.as_str().into() };
            self.edit_named(node, |node| node.stand_by(standby));
            self.agenda.suspect.add(node);
            self.standbys += 1;
        }
        let role = if it.is_migrating() { Role::Arriving } else { Role::Settled };
        if role == Role::Arriving {
            self.agenda.migrating.insert((it.workload.as_str().into(), replica));
        }
        if it.failed_moves.is_some() {
            self.agenda.failed.insert((it.workload.as_str().into(), replica));
        }
        if let Some(workload) = self.workloads.get_mut(&it.workload) {
            let (Ok(at) | Err(at)) = workload.position(replica);
            workload.replicas.insert(at, (replica, id));
            workload.with_standby += usize::from(it.standby.is_some());
            workload.undersized += usize::from(it.size.is_some());
        }
        let placed_by = it.placed_by.map(Arc::from);
        let mut resident = Resident {
            workload: spec.at_size(it.size.as_deref()),
            replica,
            devices: it.devices,
            placed_at: it.placed_at,
            placed_by,
            role,
            ties: None,
        };
        if let Some(from) = &it.migrating_from {
            let leaving = Resident {
                workload: spec.at_size(it.migrating_from_size.as_deref()),
                devices: it.migrating_from_devices,
                placed_at: None,
                role: Role::Leaving,
                ..resident.clone()
            };
            self.edit_named(from, |node| node.admit(leaving));
            self.agenda.suspect.add(from);
        }
        let ties = Ties {
            standby: it.standby,
            from: it.migrating_from,
            from_standby: it.migrating_from_standby,
            size: it.size,
            from_size: it.migrating_from_size,
            moved: it.moved,
            failed_moves: it.failed_moves,
        };
        resident.ties = (ties != Ties::default()).then(|| Arc::new(ties));
        self.edit_books(id, |node| node.admit(resident));
    }

    /// `it` must be as [`Fleet::allocation`] gave it.
    pub(super) fn strike(&mut self, it: &AllocationSpec) {
        let (name, replica) = (it.workload.as_str(), it.replica.unwrap_or_default());
        let is_anchor = self.workloads.dependants(name).next().is_some();
        for node in [&it.node].into_iter().chain(&it.migrating_from) {
            self.edit_named(node, |node| node.release(name, replica));
            if is_anchor {
                self.agenda.suspect.add(node);
            }
        }
        for (node, ..) in it.standbys() {
            self.edit_named(node, |node| node.stand_down(name, replica));
            self.standbys -= 1;
        }
        it.nodes().for_each(|node| mark(&mut self.agenda.opened, node, true));
        if it.is_migrating() {
            self.agenda.migrating.remove(&(name.into(), replica));
        }
        if let Some(target) = it.failed_target() {
            mark(&mut self.agenda.opened, target, true);
        }
        if it.failed_moves.is_some() {
            self.agenda.failed.remove(&(name.into(), replica));
        }
        if let Some(workload) = self.workloads.get_mut(name)
            && let Ok(at) = workload.position(replica)
        {
            workload.replicas.remove(at);
            workload.with_standby -= usize::from(it.standby.is_some());
            workload.undersized -= usize::from(it.size.is_some());
        }
    }

    fn edit_named(&mut self, node: &str, edit: impl FnOnce(&mut super::Node)) {
        if let Some(id) = self.node_id(node) {
            self.edit_books(id, edit);
        }
    }

    fn edit_books(&mut self, id: NodeId, edit: impl FnOnce(&mut super::Node)) {
        self.edit_node(id, |node| {
            edit(node);
            Touched::RESIDENTS
        });
    }
}
