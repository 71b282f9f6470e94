//! The filter on room: every requested resource, exactly.

use std::sync::Arc;

use super::Filter;
use crate::base::Quantity;
use crate::base::quantity::MILLI;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet, UNSHAREABLE, charge};
use crate::model::refusal::{Cause, NodeCause, Room};
use crate::model::spec::WorkloadSpec;

/// Refuses the nodes that lack the room for the request of one resource.
struct Fits {
    resource: String,
    request: Quantity,
    /// A name and an amount, of which a node is charged only what it does not hold yet.
    shared: Option<(String, Quantity)>,
}

pub(super) fn requests(workload: &WorkloadSpec) -> impl Iterator<Item = Box<dyn Filter>> {
    workload.resources().map(|resource| {
        let shared = workload
            .shared_demands()
            .find(|&(_, shared, _)| shared == resource)
            .map(|(name, _, amount)| (name.to_owned(), amount));
        Box::new(Fits {
            resource: resource.to_owned(),
            request: workload.request(resource),
            shared,
        }) as _
    })
}

impl Filter for Fits {
    fn evicts(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Insufficient { resource: &self.resource }
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let request = self.request.milli();
        let rooms = view.fleet.rooms(&self.resource);
        let Some((name, amount)) = &self.shared else {
            return rooms.lacking(request);
        };
        let rooms = &rooms.by_node;
        let held = view.fleet.shares(name, &self.resource);
        let lacks = |&row: &usize| {
            held[row] == UNSHAREABLE
                || rooms[row] < request.saturating_add(amount.milli().saturating_sub(held[row]))
        };
        Arc::new(NodeSet::of(rooms.len(), (0..rooms.len()).filter(lacks).map(NodeId::at)))
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        let resource = &self.resource;
        let account = view.fleet.node(node).ledger.account(resource);
        let mut needed = u128::from(self.request.milli());
        if let Some((name, amount)) = &self.shared {
            if account.is_some_and(|account| account.has_devices()) {
                return NodeCause::SharedDevice { resource };
            }
            let held = account.map_or(0, |account| account.shared(name));
            needed += u128::from(amount.milli().saturating_sub(held));
        }
        let needed = Quantity::from_milli(needed).unwrap_or(Quantity::MAX);
        let Some(account) = account.filter(|account| !account.physical.is_zero()) else {
            return NodeCause::Insufficient { resource, needed, room: Room::Absent };
        };
        let free = account.room();
        let room = if !account.has_devices() {
            // An overbooked node must first make up what it owes.
            let wanted = account.used + u128::from(needed.milli());
            let short = wanted.saturating_sub(account.capacity.milli().into());
            Room::Pooled { short, free, capacity: account.capacity }
        } else if needed < Quantity::ONE {
            Room::OnOneDevice { free }
        } else {
            Room::WholeDevices {
                needed: charge(needed, true) / MILLI,
                free: free / MILLI,
                total: account.devices.len(),
            }
        };
        NodeCause::Insufficient { resource, needed, room }
    }
}
