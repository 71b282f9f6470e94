//! Brings replicas that kept their old size up to their workload's: in place, or by a migration.

use super::Pass;
use super::migrate::{self, Stuck, backing_off};
use crate::model::answer::Unplaced;
use crate::model::change::{Change, Resize};
use crate::model::spec::{AllocationSpec, Devices, Status, WorkloadSpec};

const STAYING: &str = "keeps its old size, since";

pub(super) fn grow_replicas(pass: &mut Pass, spec: &WorkloadSpec) -> Option<Stuck> {
    if pass.workload(spec).undersized == 0 || spec.is_foreign() {
        return None;
    }
    let mut undersized: Vec<AllocationSpec> = pass.fleet().allocations(&spec.name).collect();
    // One on a draining node grows as it leaves, and one on a node that is down cannot yet.
    undersized.retain(|allocation| {
        let status = pass.fleet().node_status(&allocation.node);
        allocation.size.is_some() && !allocation.is_migrating() && status == Some(Status::Ready)
    });
    let mut stuck = None;
    for allocation in undersized {
        if !pass.tick() {
            break;
        }
        let replica = allocation.replica.unwrap_or_default();
        let cause = match room_in_place(pass, spec, &allocation) {
            Ok(devices) => {
                let AllocationSpec { workload, node, .. } = allocation;
                let resize = Resize { workload, replica, node, devices };
                pass.commit(Change::Resize(resize)).expect("it is placed, and not migrating");
                continue;
            }
            Err(cause) => cause,
        };
        if pass.options.paused || spec.follows_nodes() || !pass.fleet().may_disrupt(spec) {
            let reason = format!("it may not move at the moment, and its node {cause}");
            Stuck::note(&mut stuck, STAYING, Unplaced::because(&allocation, reason), false);
        } else if let Some(until) = allocation.backs_off_until(pass.now()) {
            Stuck::note(&mut stuck, STAYING, backing_off(&allocation, until), true);
        } else if let Err(lost) =
            migrate::move_off(pass, spec, &allocation, &format!("its workload has grown: {cause}"))
        {
            Stuck::note(&mut stuck, STAYING, Unplaced { replica, ..lost }, false);
        }
    }
    stuck
}

/// The devices that it would hold if it grew where it is, or why it cannot.
fn room_in_place(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    allocation: &AllocationSpec,
) -> Result<Devices, String> {
    let node = pass.fleet().node_id(&allocation.node).expect("it is on that node");
    pass.without([allocation.clone().removal("")], |pass| {
        let filters = pass.request(spec).filters;
        let refusals = filters.refusals(pass.view(spec), &[node]).concat();
        if let Some(refusal) = refusals.into_iter().find(|refusal| refusal.code.is_of_room()) {
            return Err(refusal.reason);
        }
        let standby = allocation.standby.as_deref().and_then(|name| pass.fleet().node_id(name));
        let standby = standby.map(|standby| &pass.fleet().node(standby).ledger);
        if let Some(lack) =
            standby.and_then(|ledger| ledger.lack_as_standby(spec, &allocation.node))
        {
            return Err(format!("has a standby with too little {lack}"));
        }

        let ledger = &pass.fleet().node(node).ledger;
        let mut kept = allocation.devices.clone();
        pass.fleet().drop_unfit_devices(&allocation.node, spec, &mut kept);
        let mut devices = ledger.pick_devices(spec);
        devices.extend(kept);
        if !ledger.has_room_on(spec, &devices) {
            return Err("needs other devices".to_owned());
        }
        Ok(devices)
    })
}
