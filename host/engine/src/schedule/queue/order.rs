//! Has each waiting unit scored by the `order` of its own policy, once in a pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::lineup::Unit;
use super::parked::Shape;
use crate::fleet::rank::{Rank, Ranks};
use crate::fleet::{Fleet, Workload};
use crate::model::spec::WorkloadSpec;
use crate::schedule::{Discipline, Pass};

/// The workload that stands for the unit of `spec` before the scorers: the first that waits.
pub(crate) fn row_of<'a>(fleet: &'a Fleet, spec: &WorkloadSpec) -> Option<&'a Workload> {
    fleet.workloads().unit(spec).into_iter().find(|workload| !workload.is_whole())
}

/// Notes the points of `units`, of the parked units of `shapes`, and of all that hold reservations,
/// since a reservation binds only those behind it.
pub(super) fn score(pass: &mut Pass, units: &[(Rank, Unit)], shapes: &[Shape]) {
    if pass.options.discipline != Discipline::Fair || !pass.policies.have_order() {
        return;
    }
    let fleet = pass.txn.fleet();
    let mut named: Vec<(Arc<str>, &WorkloadSpec)> = Vec::new();
    named.extend(units.iter().map(|(rank, unit)| (rank.name.clone(), &*unit[0])));
    let mut ranks = Ranks::default();
    for spec in fleet.indexes.reserving.iter().filter_map(|name| fleet.workload_spec(name)) {
        named.push((ranks.of(fleet, spec).name, spec));
    }
    for group in shapes.iter().filter_map(|shape| pass.queue.parked().group(shape)) {
        if group.first().is_some_and(|(_, first)| pass.policies.of(&first.spec).has_order()) {
            let members = group.members.iter();
            named.extend(members.map(|(rank, member)| (rank.name.clone(), &*member.spec)));
        }
    }

    // By the index of their policy.
    let mut batches = BTreeMap::<usize, (Vec<Arc<str>>, Vec<&Workload>)>::new();
    for (name, spec) in named {
        if pass.order_points.contains_key(&name) {
            continue;
        }
        let Some(row) = row_of(fleet, spec) else { continue };
        if pass.policies.of(&row.spec).has_order() {
            pass.order_points.insert(name.clone(), 0.0);
            let (names, rows) = batches.entry(pass.policies.index_of(&row.spec)).or_default();
            names.push(name);
            rows.push(row);
        }
    }
    for (names, rows) in batches.into_values() {
        let runner = pass.policies.runner_of(&rows[0].spec);
        if let Some(points) = runner.order_points(fleet, pass.txn.now(), &rows) {
            pass.order_points.extend(names.into_iter().zip(points));
            continue;
        }
        pass.answer.warn_once(fallback_warning(&runner.policy.id.name));
    }
}

pub(crate) fn fallback_warning(policy: &str) -> String {
    format!("the order of policy {policy:?} faulted, so its workloads go in order of submission")
}
