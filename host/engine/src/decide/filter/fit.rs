//! The filter on room: every requested resource, exactly.

use std::sync::Arc;

use super::Filter;
use crate::base::Quantity;
use crate::base::quantity::MILLI;
use crate::base::wording::counted;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet, UNSHAREABLE, charge};
use crate::model::answer::Code;
use crate::model::spec::WorkloadSpec;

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
            .find(|it| it.1 == resource)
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

    fn code(&self) -> Code {
        Code::Insufficient
    }

    fn reason(&self) -> String {
        format!("not enough {}", self.resource)
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let (request, rooms) = (self.request.milli(), view.fleet.rooms(&self.resource));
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

    fn detail(&self, view: FleetView, node: NodeId) -> String {
        let resource = &self.resource;
        let account = view.fleet.node(node).ledger.account(resource);
        if self.shared.is_some() && account.is_some_and(|it| it.has_devices()) {
            return format!("{resource} is a device there, which a shared request cannot take");
        }
        let extra = self.shared.as_ref().map_or(0, |(name, amount)| {
            amount.milli().saturating_sub(account.map_or(0, |it| it.shared(name)))
        });
        let request = &Quantity::from_milli(u128::from(self.request.milli()) + u128::from(extra))
            .unwrap_or(Quantity::MAX);
        let shown = |milli: u64| Quantity::readable(milli.into());
        let asked = shown(request.milli());
        let Some(account) = account.filter(|account| !account.physical.is_zero()) else {
            return format!("needs {asked} more {resource} (the node has none)");
        };
        let room = account.room();
        if !account.has_devices() {
            // An overbooked node must first make up what it owes.
            let short = (account.used + u128::from(request.milli()))
                .saturating_sub(account.capacity.milli().into());
            let (short, free, capacity) =
                (Quantity::readable(short), shown(room), shown(account.capacity.milli()));
            format!(
                "needs {short} more {resource} (asks for {asked}; {free} of {capacity} is free)"
            )
        } else if *request < Quantity::ONE {
            let (short, free) = (shown(request.milli() - room), shown(room));
            format!(
                "needs {short} more {resource} on one device (asks for {asked}; the emptiest has {free} free)"
            )
        } else {
            let (needed, whole) = (charge(*request, true) / MILLI, room / MILLI);
            let devices = counted(account.devices.len(), "device");
            format!(
                "needs {} more {resource} (asks for {needed}; {whole} of {devices} wholly free)",
                needed - whole
            )
        }
    }
}
