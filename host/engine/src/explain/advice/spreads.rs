//! Finds the replicas that are closer together than their rules ask.

use std::collections::BTreeSet;

use super::{FindingKind, Report, few};
use crate::base::wording::counted;
use crate::decide::balance::conflicts;
use crate::decide::topology::{Tally, nodes_of};
use crate::fleet::NodeId;
use crate::model::spec::{Spread, Status, WorkloadSpec};
use crate::schedule::Pass;

pub(super) fn check(pass: &Pass, report: &mut Report) {
    let fleet = pass.fleet();
    let mut details = Vec::new();
    let mut nodes = Vec::new();
    let mut seen = BTreeSet::new();
    for spec in fleet.workload_specs() {
        for rule in &spec.spread {
            let key = (rule.attribute.written(), rule.selector.as_ref().ok_or(spec.class()));
            if seen.insert(key)
                && let Some((detail, crowded)) = breach(pass, spec, rule)
            {
                details.push(detail);
                nodes.extend(crowded.into_iter().map(|node| fleet.name(node).to_owned()));
            }
        }
    }
    for node in fleet.nodes_by_name() {
        let parties = conflicts(node).into_iter().flatten();
        let names: BTreeSet<String> = parties.map(|party| party.workload.name.clone()).collect();
        if !names.is_empty() {
            let names = few(&Vec::from_iter(names));
            details.push(format!(
                "{} has replicas that an anti-affinity parts: {names}",
                node.spec.name
            ));
            nodes.push(node.spec.name.clone());
        }
    }
    if details.is_empty() {
        report.notes.push("No spread or anti-affinity is broken.".to_owned());
        return;
    }
    let summary = format!("{} broken", counted(details.len(), "spread"));
    let arguments = ["rebalance", "--objective", "policy"];
    report.add(FindingKind::BrokenSpreads, summary, details, nodes, &arguments);
}

/// Compares the groups that the workload could run in. If one is too far ahead of another, it says
/// so, and returns the replicas' nodes in that one.
fn breach(pass: &Pass, spec: &WorkloadSpec, rule: &Spread) -> Option<(String, Vec<NodeId>)> {
    let fleet = pass.fleet();
    let mut replicas: Vec<NodeId> =
        nodes_of(fleet.workloads().spread_with(spec, rule.selector.as_ref())).collect();
    let tally = Tally::new(fleet, &rule.attribute, replicas.iter().copied());
    let tolerated = rule.max_skew.unwrap_or(1);
    if rule.targets.is_empty() && tally.counts.iter().all(|&count| count <= tolerated) {
        return None;
    }
    let suiting = pass.view(spec).suiting(spec);
    let usable = suiting.iter().filter(|&node| fleet.node(node).spec.status() == Status::Ready);
    let groups = tally.groups_among(usable);

    let name = |code: usize| &tally.groups.values()[code];
    let untargeted = groups.iter().filter(|&&code| !rule.targets.contains_key(name(code))).count();
    let even = (100.0 - rule.targets.values().sum::<f64>()) / untargeted.max(1) as f64;
    let lead = |code: usize| {
        let percent = rule.targets.get(name(code)).unwrap_or(&even);
        f64::from(tally.counts[code]) - percent / 100.0 * replicas.len() as f64
    };
    let by_lead = |&a: &usize, &b: &usize| lead(a).total_cmp(&lead(b)).then(name(b).cmp(name(a)));
    let fullest = groups.iter().copied().max_by(by_lead)?;
    let emptiest = groups.iter().copied().min_by(by_lead)?;
    if lead(fullest) - lead(emptiest) <= f64::from(tolerated) + 1e-6 {
        return None;
    }
    let detail = format!(
        "{} has {} in {} {}, and {} in {}",
        spec.class(),
        counted(tally.counts[fullest] as usize, "replica"),
        rule.attribute,
        name(fullest),
        tally.counts[emptiest],
        name(emptiest),
    );
    replicas.retain(|&node| tally.groups.code(node) == fullest);
    Some((detail, replicas))
}
