//! Tells whether moves would take a workload or gang into more domains of its `within`.
//!
//! The filters already hold each move to the required levels. This adds the preferred ones, and the
//! standby that a move would leave behind.

use crate::fleet::{Fleet, Levels, NodeId, NodeSet};
use crate::model::condition::Grouping;
use crate::model::plan::PlannedMove;
use crate::model::spec::WorkloadSpec;

/// Refuses a step, which has turned `before` into `after`.
pub(super) fn check_step(
    before: &Fleet,
    after: &Fleet,
    step: &[PlannedMove],
) -> Result<(), String> {
    if !after.workloads().has_within() {
        return Ok(());
    }
    let mut checked = Vec::new();
    for planned in step {
        let Some(spec) = after.workload_spec(&planned.workload) else { continue };
        let levels = Levels::of(after, spec);
        if let Some(node) = after.node_id(&planned.to)
            && let Some(standby) = planned.standby_to.as_ref().and_then(|name| after.node_id(name))
            && !after.share_a_domain(levels.required(), node, standby)
        {
            let domain = after.domain_name(levels.required(), node);
            return Err(format!("the standby of {} would be outside {domain}", spec.name));
        }
        let unit = after.workloads().first_of_unit(spec);
        if checked.contains(&unit) {
            continue;
        }
        checked.push(unit);
        for preferred in levels.preferred() {
            if after.domains_spanned(preferred, spec) > before.domains_spanned(preferred, spec) {
                return Err(one_more(spec, preferred));
            }
        }
    }
    Ok(())
}

/// Refuses the move of one replica of `spec`.
pub(super) fn check_move(
    fleet: &Fleet,
    spec: &WorkloadSpec,
    from: NodeId,
    to: NodeId,
) -> Result<(), String> {
    for preferred in Levels::of(fleet, spec).preferred() {
        if barred_at(fleet, spec, preferred, from).contains(to) {
            return Err(one_more(spec, preferred));
        }
    }
    Ok(())
}

/// The nodes where a replica of `spec` that is on `from` would add a preferred domain.
pub(super) fn barred(fleet: &Fleet, spec: &WorkloadSpec, from: NodeId) -> NodeSet {
    let mut barred = NodeSet::none(fleet.node_count());
    for preferred in Levels::of(fleet, spec).preferred() {
        barred.add(&barred_at(fleet, spec, preferred, from));
    }
    barred
}

fn barred_at(fleet: &Fleet, spec: &WorkloadSpec, levels: &[Grouping], from: NodeId) -> NodeSet {
    let nodes = fleet.nodes_of_unit(spec);
    let mut used = NodeSet::none(fleet.node_count());
    // The last replica to leave a domain may open another.
    if nodes.iter().filter(|&&node| fleet.share_a_domain(levels, node, from)).count() < 2 {
        return used;
    }
    for node in nodes {
        if !used.contains(node) && fleet.domain(levels, node).is_some() {
            used.add(&fleet.nodes_in_domain(levels, node));
        }
    }
    used.inverted()
}

fn one_more(spec: &WorkloadSpec, levels: &[Grouping]) -> String {
    format!("it would take {} into one more {}", spec.name, levels[levels.len() - 1])
}
