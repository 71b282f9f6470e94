//! Records replicas that a request says are running already.

use std::collections::HashMap;

use super::Placer;
use crate::decide::decision::Request;
use crate::fleet::{Change, ChangeError};
use crate::model::answer::{Code, Placement};
use crate::model::spec::{AllocationSpec, Finished, OnResize, Status, WorkloadSpec};

/// Allocations that came with a request, by workload.
pub(crate) type Adoptions = HashMap<String, Vec<AllocationSpec>>;

impl Placer<'_> {
    /// Has [`Placer::declare`] take these replicas as running where they say.
    pub fn adopting(mut self, allocations: impl IntoIterator<Item = AllocationSpec>) -> Self {
        for allocation in allocations {
            self.adoptions.entry(allocation.workload.clone()).or_default().push(allocation);
        }
        self
    }

    /// A request with allocations tells of the past, so a new workload's finished replicas count too.
    /// Without any, it asks for a fresh run.
    pub(crate) fn adopt_finished(&mut self, spec: &WorkloadSpec) -> Result<(), ChangeError> {
        if self.adoptions.is_empty() && !spec.finished.is_empty() {
            self.answer.warnings.push(format!(
                "{:?} is new here, so the replicas that it lists as finished run again",
                spec.name
            ));
            return Ok(());
        }
        for &Finished { replica, success } in &spec.finished {
            self.commit(Change::Finish { workload: spec.name.clone(), replica, success })?;
        }
        Ok(())
    }

    /// What the fleet already knows of a replica stands. One that its node could not hold is an error.
    pub(crate) fn adopt(&mut self, spec: &WorkloadSpec) -> Result<(), ChangeError> {
        let Some(mut listed) = self.adoptions.get(&spec.name).cloned() else { return Ok(()) };
        // So that a replica with no number does not take one that is spoken for.
        listed.sort_by_key(|allocation| allocation.replica.is_none());
        let mut known_on = HashMap::<String, usize>::new();
        for known in self.fleet.allocations(&spec.name) {
            *known_on.entry(known.node).or_default() += 1;
        }
        self.turn_to(spec);
        let mut request = self.request(spec);
        let mut passed_over = 0;
        for allocation in listed {
            let same_number =
                allocation.replica.and_then(|replica| self.fleet.allocation(&spec.name, replica));
            let known_here = known_on.entry(allocation.node.clone()).or_default();
            let is_known = match &same_number {
                Some(known) => known.node == allocation.node,
                None => allocation.replica.is_none() && *known_here > 0,
            };
            let has_finished = allocation
                .replica
                .is_some_and(|replica| self.fleet.has_finished(&spec.name, replica));
            if is_known {
                *known_here = known_here.saturating_sub(1);
            } else if same_number.is_some()
                || has_finished
                || self.workload(spec).missing() == Some(0)
            {
                passed_over += 1;
            } else {
                self.adopt_one(&mut request, allocation)?;
            }
        }
        if passed_over > 0 {
            self.answer.warnings.push(format!(
                "{passed_over} of the allocations of {:?} are not adopted, since those replicas are \
                 placed elsewhere, finished or over its count",
                spec.name
            ));
        }
        Ok(())
    }

    fn adopt_one(
        &mut self,
        request: &mut Request,
        listed: AllocationSpec,
    ) -> Result<(), ChangeError> {
        let size = listed.size.clone().filter(|size| {
            request.workload.on_resize == OnResize::Migrate && request.workload.is_larger_than(size)
        });
        let spec = request.workload.at_size(size.as_deref());
        // The filters know only the workload's own size.
        let waived = size.as_ref().map(|_| Code::Insufficient);
        let node = self.fleet.require_node(&listed.node)?;
        let ledger = &self.fleet.node(node).ledger;
        let mut devices = ledger.pick_devices(&spec);
        devices.extend(listed.devices.clone());
        let standby =
            listed.standby.as_deref().map(|name| self.fleet.require_node(name)).transpose()?;
        let standby_lacks = standby.and_then(|standby| {
            self.fleet.node(standby).ledger.lack_as_standby(&spec, &listed.node)
        });

        let obstacle = if listed.is_migrating() {
            Some("it is migrating".to_owned())
        } else if self.fleet.node(node).spec.status() == Status::Down {
            Some("the node is down".to_owned())
        } else if let Some(refusal) = request.filters.eviction(self.view(self.fleet), node, waived)
        {
            Some(refusal)
        } else if size.is_some() && !ledger.fits(&spec) {
            Some("it has no room even at its old size".to_owned())
        } else if !ledger.has_room_on(&spec, &devices) {
            Some("its devices are not free".to_owned())
        } else {
            standby_lacks.map(|resource| format!("its standby has too little {resource}"))
        };
        if let Some(obstacle) = obstacle {
            return Err(ChangeError::Conflict(format!(
                "{:?} cannot be adopted on {}: {obstacle}. Leave its allocation out to have it placed anew",
                spec.name, listed.node
            )));
        }

        let replica = listed.replica.or(self.workload(&spec).free_numbers().next());
        let placed_at = listed.placed_at.map(|at| at.min(self.now));
        let allocation = AllocationSpec { replica, devices, placed_at, size, ..listed };
        self.commit(Change::Allocate(allocation.clone()))?;
        request.placed(self.fleet, node);
        self.report_placement(Placement {
            workload: allocation.workload,
            replica: replica.unwrap_or_default(),
            node: allocation.node,
            standby: allocation.standby,
            devices: allocation.devices,
            reason: "adopted, since it runs there already".to_owned(),
            feasible: 1,
            ..Placement::default()
        });
        Ok(())
    }
}
