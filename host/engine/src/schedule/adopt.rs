//! Records replicas that a request says are running already.

use std::collections::HashMap;

use super::Pass;
use crate::decide::decision::Request;
use crate::decide::filter::misfit;
use crate::model::answer::{Code, Placement};
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{AllocationSpec, Finished, OnResize, Status, WorkloadSpec};

/// Allocations that came with a request, by workload.
pub(crate) type Adoptions = HashMap<String, Vec<AllocationSpec>>;

/// Records the finished replicas that a new workload lists, if the request has any allocations.
/// A request without any asks for a fresh run, and gets a warning instead.
pub(super) fn adopt_finished(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    adoptions: &Adoptions,
) -> Result<(), ChangeError> {
    if adoptions.is_empty() && !spec.finished.is_empty() {
        pass.answer.warnings.push(format!(
            "{:?} is new here, so the replicas that it lists as finished run again",
            spec.name
        ));
        return Ok(());
    }
    for &Finished { replica, success } in &spec.finished {
        pass.commit(Change::Finish { workload: spec.name.clone(), replica, success })?;
    }
    Ok(())
}

/// Records the workload's listed allocations. A replica that the fleet already has is left as it
/// is. One that its node could not hold is an error.
pub(super) fn adopt(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    adoptions: &Adoptions,
) -> Result<(), ChangeError> {
    let Some(mut listed) = adoptions.get(&spec.name).cloned() else { return Ok(()) };
    // So that a replica with no number does not take one that is spoken for.
    listed.sort_by_key(|allocation| allocation.replica.is_none());
    let mut known_on = HashMap::<String, usize>::new();
    for known in pass.fleet().allocations(&spec.name) {
        *known_on.entry(known.node).or_default() += 1;
    }
    pass.warn_of_unknown_policy(spec);
    let mut request = pass.request(spec);
    let mut passed_over = 0;
    for allocation in listed {
        let same_number =
            allocation.replica.and_then(|replica| pass.fleet().allocation(&spec.name, replica));
        let known_here = known_on.entry(allocation.node.clone()).or_default();
        let is_known = match &same_number {
            Some(known) => known.node == allocation.node,
            None => allocation.replica.is_none() && *known_here > 0,
        };
        let has_finished = allocation
            .replica
            .is_some_and(|replica| pass.fleet().has_finished(&spec.name, replica));
        if is_known {
            *known_here = known_here.saturating_sub(1);
        } else if same_number.is_some() || has_finished || pass.workload(spec).missing() == Some(0)
        {
            passed_over += 1;
        } else {
            adopt_one(pass, &mut request, allocation)?;
        }
    }
    if passed_over > 0 {
        pass.answer.warnings.push(format!(
            "{passed_over} of the allocations of {:?} are not adopted, since those replicas are \
                 placed elsewhere, finished or over its count",
            spec.name
        ));
    }
    Ok(())
}

fn adopt_one(
    pass: &mut Pass,
    request: &mut Request,
    listed: AllocationSpec,
) -> Result<(), ChangeError> {
    let size = listed.size.clone().filter(|size| {
        request.workload.on_resize == OnResize::Migrate && request.workload.is_larger_than(size)
    });
    let spec = request.workload.at_size(size.as_deref());
    // The filters know only the workload's own size.
    let waived = size.as_ref().map(|_| Code::Insufficient);
    let node = pass.fleet().require_node(&listed.node)?;
    let ledger = &pass.fleet().node(node).ledger;
    let mut devices = ledger.pick_devices(&spec);
    devices.extend(listed.devices.clone());
    let standby =
        listed.standby.as_deref().map(|name| pass.fleet().require_node(name)).transpose()?;
    let standby_lacks = standby
        .and_then(|standby| pass.fleet().node(standby).ledger.lack_as_standby(&spec, &listed.node));

    let obstacle = if listed.is_migrating() {
        Some("it is migrating".to_owned())
    } else if pass.fleet().node(node).spec.status() == Status::Down {
        Some("the node is down".to_owned())
    } else if spec.ignored_during_execution {
        // Its own scheduler would leave it there, even on a node that is overbooked.
        misfit(pass.view(&spec), &spec, node)
    } else if let Some(refusal) = request.filters.eviction(pass.view(&spec), node, waived) {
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

    let replica = listed.replica.or(pass.workload(&spec).free_numbers().next());
    let placed_at = listed.placed_at.map(|at| at.min(pass.now()));
    let allocation = AllocationSpec { replica, devices, placed_at, size, ..listed };
    pass.commit(Change::Allocate(allocation.clone()))?;
    request.placed(pass.fleet(), node);
    pass.report_placement(
        &spec,
        Placement {
            workload: allocation.workload,
            replica: replica.unwrap_or_default(),
            node: allocation.node,
            standby: allocation.standby,
            devices: allocation.devices,
            reason: "adopted, since it runs there already".to_owned(),
            feasible: 1,
            ..Placement::default()
        },
    );
    Ok(())
}
