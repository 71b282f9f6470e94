//! Brings replicas that kept their old size up to their workload's: in place, or by a migration.

use std::sync::Arc;

use super::Placer;
use super::drain::{Stuck, backing_off};
use crate::fleet::{Change, Resize};
use crate::model::answer::{Code, Unplaced};
use crate::model::spec::{AllocationSpec, Devices, Status, WorkloadSpec};

const STAYING: &str = "keeps its old size, since";

impl Placer<'_> {
    pub(crate) fn grow_replicas(&mut self, spec: &Arc<WorkloadSpec>) -> Option<Stuck> {
        if self.workload(spec).undersized == 0 || spec.source.is_some() {
            return None;
        }
        let mut undersized: Vec<AllocationSpec> = self.fleet.allocations(&spec.name).collect();
        // One on a draining node grows as it leaves, and one on a node that is down cannot yet.
        undersized.retain(|allocation| {
            let status = self.fleet.node_status(&allocation.node);
            allocation.size.is_some() && !allocation.is_migrating() && status == Some(Status::Ready)
        });
        let mut stuck = None;
        for allocation in undersized {
            if !self.tick() {
                break;
            }
            let replica = allocation.replica.unwrap_or_default();
            let cause = match self.room_in_place(spec, &allocation) {
                Ok(devices) => {
                    let AllocationSpec { workload, node, .. } = allocation;
                    let resize = Resize { workload, replica, node, devices };
                    self.commit(Change::Resize(resize)).expect("it is placed, and not migrating");
                    continue;
                }
                Err(cause) => cause,
            };
            if self.restraint.paused || spec.follows_nodes() || !self.fleet.may_disrupt(spec) {
                let reason = format!("it may not move at the moment, and its node {cause}");
                Stuck::note(&mut stuck, STAYING, Unplaced::because(&allocation, reason), false);
            } else if let Some(until) = allocation.backs_off_until(self.now) {
                Stuck::note(&mut stuck, STAYING, backing_off(&allocation, until), true);
            } else if let Err(lost) =
                self.move_off(spec, &allocation, &format!("its workload has grown: {cause}"))
            {
                Stuck::note(&mut stuck, STAYING, Unplaced { replica, ..lost }, false);
            }
        }
        stuck
    }

    /// The devices that it would hold if it grew where it is, or why it cannot.
    fn room_in_place(
        &mut self,
        spec: &WorkloadSpec,
        allocation: &AllocationSpec,
    ) -> Result<Devices, String> {
        let node = self.fleet.node_id(&allocation.node).expect("it is on that node");
        self.without([allocation.clone().removal("")], |placer| {
            let filters = placer.request(spec).filters;
            let refusals = filters.refusals(placer.view(placer.fleet), &[node]).concat();
            let of_room = [Code::Insufficient, Code::Reserved, Code::Failover];
            if let Some(refusal) = refusals.into_iter().find(|it| of_room.contains(&it.code)) {
                return Err(refusal.reason);
            }
            let standby = allocation.standby.as_deref().and_then(|name| placer.fleet.node_id(name));
            let standby = standby.map(|standby| &placer.fleet.node(standby).ledger);
            if let Some(lack) = standby.and_then(|it| it.lack_as_standby(spec, &allocation.node)) {
                return Err(format!("has a standby with too little {lack}"));
            }

            let ledger = &placer.fleet.node(node).ledger;
            let mut kept = allocation.devices.clone();
            placer.fleet.drop_unfit_devices(&allocation.node, spec, &mut kept);
            let mut devices = ledger.pick_devices(spec);
            devices.extend(kept);
            if !ledger.has_room_on(spec, &devices) {
                return Err("needs other devices".to_owned());
            }
            Ok(devices)
        })
    }
}
