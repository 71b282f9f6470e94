//! The filter on room: every requested resource, exactly.

use std::sync::Arc;

use super::Filter;
use crate::Quantity;
use crate::answer::Code;
use crate::fleet::{NodeId, NodeSet, charge};
use crate::quantity::MILLI;
use crate::scene::Scene;
use crate::spec::WorkloadSpec;
use crate::wording::counted;

struct Fits {
    resource: String,
    request: Quantity,
}

pub(super) fn requests(workload: &WorkloadSpec) -> impl Iterator<Item = Box<dyn Filter>> {
    workload
        .demands()
        .map(|(resource, request)| Box::new(Fits { resource: resource.to_owned(), request }) as _)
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

    fn refused(&self, scene: Scene) -> Arc<NodeSet> {
        let request = self.request.milli();
        Arc::new(NodeSet::matching(&scene.fleet.rooms(&self.resource), |&room| room < request))
    }

    fn detail(&self, scene: Scene, node: NodeId) -> String {
        let Self { resource, request } = self;
        let shown = |milli: u64| Quantity::readable(milli.into());
        let asked = shown(request.milli());
        let account = scene.fleet.node(node).ledger.account(resource);
        let Some(account) = account.filter(|account| !account.physical.is_zero()) else {
            return format!("needs {asked} more {resource} (the node has none)");
        };
        let room = account.room();
        if !account.has_devices() {
            // An overbooked node must first make up what it owes.
            let short =
                account.used + u128::from(request.milli()) - u128::from(account.capacity.milli());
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
