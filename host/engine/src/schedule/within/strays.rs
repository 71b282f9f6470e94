//! Evicts the replicas that are outside their unit's required domain, as after a node is relabelled.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::{Levels, NodeId, NodeSet};
use crate::model::spec::WorkloadSpec;
use crate::schedule::{Pass, standby};

/// Checks every unit that has a replica or a standby on one of the `suspects`.
pub(crate) fn evict_strays(pass: &mut Pass, suspects: &[NodeId]) {
    let fleet = pass.fleet();
    if !fleet.workloads().has_within() {
        return;
    }
    let mut units = BTreeMap::<String, Arc<WorkloadSpec>>::new();
    for &node in suspects {
        let node = fleet.node(node);
        let residents = node.residents().iter().map(|resident| &resident.workload);
        for spec in residents.chain(node.standbys().iter().map(|standby| &standby.workload)) {
            if spec.run_by().is_none()
                && (spec.gang.is_some() || !spec.within.is_empty())
                && let Some(first) = fleet.workloads().first_of_unit(spec)
            {
                units.entry(first.to_owned()).or_insert_with(|| spec.clone());
            }
        }
    }
    let changed = NodeSet::of(fleet.node_count(), suspects.iter().copied());
    for spec in units.values() {
        let levels = Levels::of(pass.fleet(), spec);
        evict_strays_of(pass, spec, &levels, &changed);
        // Its domain may now be another, with room for what it lacks or must move.
        if !levels.is_empty() && pass.fleet().has_waiters_or_drains() {
            pass.queue.make_due(&spec.name);
        }
    }
}

/// Where two domains have as many of the unit's replicas, those on `changed` nodes leave.
pub(super) fn evict_strays_of(
    pass: &mut Pass,
    spec: &WorkloadSpec,
    levels: &Levels,
    changed: &NodeSet,
) {
    let required = levels.required();
    let Some(level) = required.last() else { return };
    let fleet = pass.fleet();
    let home = fleet.home(required, spec, |node| changed.contains(node));
    let cause = match home {
        Some(home) => format!("must stay within {}", fleet.domain_name(required, home)),
        None => format!("must stay within one {level}, and its node is in none"),
    };
    let is_at_home = |node| home.is_some_and(|home| fleet.share_a_domain(required, home, node));

    let mut strays = Vec::new();
    let mut stray_standbys = Vec::new();
    for member in fleet.workloads().unit(spec) {
        let name = &member.spec.name;
        for (resident, node) in fleet.residents_of(member) {
            if !resident.gives_way() {
                continue;
            }
            if !is_at_home(node) {
                strays.push(pass.removal(name, resident.replica, node, &cause));
            } else if member.with_standby > 0
                && let Some(allocation) = fleet.allocation(name, resident.replica)
                && let Some(standby) = allocation.standby.as_deref()
                && !fleet.node_id(standby).is_some_and(is_at_home)
            {
                stray_standbys
                    .push((format!("it lost its standby on {standby}: {cause}"), allocation));
            }
        }
    }
    for (reason, allocation) in stray_standbys {
        standby::set_standby(pass, &allocation, None, &reason);
    }
    for removal in strays {
        let allocation = pass.fleet().allocation(&removal.workload, removal.replica);
        let heir = allocation.and_then(|allocation| pass.fleet().node_id(&allocation.standby?));
        match home.zip(heir) {
            Some((home, heir)) if pass.fleet().share_a_domain(required, home, heir) => {
                standby::fail_over_or_remove(pass, removal);
            }
            _ => pass.remove(removal),
        }
    }
}
