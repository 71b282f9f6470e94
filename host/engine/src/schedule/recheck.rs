//! Checks the replicas of a workload that has been declared anew against the nodes that they are on.

use super::{Pass, standby};
use crate::decide::claims::{Claims, need};
use crate::decide::decision::Request;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, NodeId};
use crate::model::answer::Code;
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{AllocationSpec, Devices, ScaleDown, Size, WorkloadSpec};

/// A workload whose replicas must be checked, with what they held before it changed.
pub(super) struct Recheck<'w> {
    pub spec: &'w WorkloadSpec,
    old_size: Size,
    /// In order of replica.
    old_devices: Vec<Devices>,
}

impl<'w> Recheck<'w> {
    /// Asked before `spec` is stored. None if all that suited the old declaration suits this one.
    pub fn needed_by(fleet: &Fleet, spec: &'w WorkloadSpec) -> Option<Self> {
        let old = fleet.workload_spec(&spec.name)?;
        if !asks_otherwise(old, spec) {
            return None;
        }
        let old_devices = fleet.allocations(&spec.name).map(|held| held.devices).collect();
        Some(Self { spec, old_size: old.size(), old_devices })
    }

    pub fn run(self, pass: &mut Pass) -> Result<(), ChangeError> {
        let spec = self.spec;
        self.check_own_nodes(pass)?;
        relieve_other_nodes(pass, spec);
        Ok(())
    }

    /// Places the replicas again one by one, on a copy, and removes those that their node refuses.
    fn check_own_nodes(self, pass: &mut Pass) -> Result<(), ChangeError> {
        let Self { spec, old_size, old_devices } = self;
        pass.warn_of_unknown_policy(spec);
        let now = pass.now();
        let held: Vec<AllocationSpec> = pass.fleet().allocations(&spec.name).collect();
        let mut copy = pass.fleet().clone();
        for allocation in held.iter().rev() {
            copy.apply(allocation.release(""), now)?;
        }
        let view = FleetView { fleet: &copy, ..pass.view(spec) };
        let mut request = Request::new(view, copy.require_workload(&spec.name)?);
        // Its turn evicts what is outside the domain that has most of its replicas.
        request.filters.drop(Code::Within);
        let claims = Claims::against(view, spec);
        for (mut allocation, old_devices) in held.into_iter().zip(old_devices) {
            // Those that are left are over the count, and go anyway if the highest numbers do.
            let is_whole = copy.require_workload(&spec.name)?.missing() == Some(0);
            if (is_whole && spec.scale_down == ScaleDown::Highest) || !pass.tick() {
                break;
            }
            let node = copy.require_node(&allocation.node)?;
            let view = FleetView { fleet: &copy, ..pass.view(spec) };
            let cause = if allocation.size.is_some() {
                // It has kept its old size, and so the room that it had.
                request.filters.eviction(view, node, Some(Code::Insufficient))
            } else {
                allocation.devices = old_devices;
                allocation.devices.retain(|resource, _| !spec.request(resource).is_zero());
                if let Some(refusal) = request.filters.eviction(view, node, None) {
                    Some(refusal)
                } else if !copy.node(node).ledger.has_room_on(spec, &allocation.devices) {
                    Some("needs other devices".to_owned())
                } else {
                    grows_into_reserved_room(&copy, node, spec, &old_size, &claims)
                }
            };
            if let Some(cause) = cause {
                pass.remove(allocation.removal(&format!("its workload changed: {cause}")));
            } else {
                copy.apply(Change::Allocate(allocation), now)?;
                request.placed(&copy, node);
            }
        }
        Ok(())
    }
}

/// Whether a replica that suited `old` may not suit `new`.
fn asks_otherwise(old: &WorkloadSpec, new: &WorkloadSpec) -> bool {
    (&old.requests, &old.shared, &old.standby, old.kind)
        != (&new.requests, &new.shared, &new.standby, new.kind)
        || (&old.constraints, &old.at, &old.tolerations, &old.colocate_with)
            != (&new.constraints, &new.at, &new.tolerations, &new.colocate_with)
        || (&old.anti_affinity, &old.labels, old.class())
            != (&new.anti_affinity, &new.labels, new.class())
}

/// Names the resource, if a replica that has grown from `old_size` would take what `node` keeps
/// for others. `fleet` lacks the replica.
fn grows_into_reserved_room(
    fleet: &Fleet,
    node: NodeId,
    spec: &WorkloadSpec,
    old_size: &Size,
    claims: &Claims,
) -> Option<String> {
    for (resource, amount) in spec.demands() {
        let has_grown = old_size.requests.get(resource).is_none_or(|&old| amount > old);
        let kept = claims.kept(fleet, node, resource);
        let room = fleet.node(node).ledger.room(resource);
        if has_grown && kept > 0 && room < kept.saturating_add(need(fleet, node, spec, resource)) {
            return Some(format!("the {resource} that it would grow into is reserved"));
        }
    }
    None
}

/// A replica also takes room on its standby, and on any node that it is leaving. So nodes may still
/// be overbooked after each replica has been judged on its own node.
fn relieve_other_nodes(pass: &mut Pass, spec: &WorkloadSpec) {
    if pass.fleet().migrating_count(&spec.name) == 0 && spec.standby.is_none() {
        return;
    }
    let held: Vec<AllocationSpec> = pass.fleet().allocations(&spec.name).collect();
    for allocation in held.into_iter().rev().filter(|allocation| allocation.size.is_none()) {
        let fleet = pass.fleet();
        let ledger_of = |name: &str| Some(&fleet.node(fleet.node_id(name)?).ledger);
        if let Some(ledger) = ledger_of(&allocation.node)
            && let Some(resource) = ledger.shortage(spec, &allocation.devices)
        {
            let reason = format!("its workload changed: its node has too little {resource}");
            pass.remove(allocation.removal(&reason));
        } else if let Some(ledger) = allocation.standby.as_deref().and_then(ledger_of)
            && standby::overbooked_resource(ledger, spec).is_some()
        {
            let reason = "its workload changed: its standby has too little room";
            if allocation.is_migrating() {
                pass.call_back(&allocation, reason);
            } else {
                standby::set_standby(pass, &allocation, None, reason);
            }
        }
    }
}
