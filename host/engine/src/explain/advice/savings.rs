//! Finds the nodes that could be switched off.

use std::collections::BTreeMap;

use super::{FindingKind, Report, few};
use crate::base::wording::counted;
use crate::model::plan::{Goal, Objective};
use crate::plan::balance::Utilisation;
use crate::plan::rebalance;
use crate::schedule::Pass;

pub(super) fn check(pass: &mut Pass, report: &mut Report) {
    let goal = Goal { objective: Objective::Consolidate, moves_foreign: true, ..Goal::default() };
    let start = pass.checkpoint();
    let plan = rebalance::plan_within(pass, &goal);
    pass.roll_back(&start);
    let freed = plan.freed.unwrap_or_default();
    let result = plan.consolidation.unwrap_or_default();

    // Replicas that pin nodes are what an operator can do something about.
    let mut by_cause = BTreeMap::<&str, Vec<String>>::new();
    for pin in plan.pinned.iter().filter(|pin| pin.immovable) {
        by_cause.entry(&pin.cause).or_default().extend(pin.replica.clone());
    }
    let mut details = Vec::new();
    if !freed.is_empty() {
        details.push(format!("Freed: {}", few(&freed)));
        details.extend(resources_of(pass, &freed));
        details.push(format!("No plan leaves fewer than {} in use", result.nodes.lower_bound));
    }
    if !result.opened.is_empty() {
        details.push(format!("Empty now, and taken into use: {}", few(&result.opened)));
    }
    if !result.idle.is_empty() {
        details.push(format!("Empty already: {}", few(&result.idle)));
    }
    for (cause, replicas) in by_cause.into_iter().filter(|(_, replicas)| !replicas.is_empty()) {
        let nodes = counted(replicas.len(), "node");
        details.push(format!("{nodes} held by {}: {cause}", few(&replicas)));
    }

    let gain = result.nodes.before.saturating_sub(result.nodes.after);
    let mut summary = match (gain, result.idle.len()) {
        (0, 0) => {
            report.notes.push("No node can be freed.".to_owned());
            return;
        }
        (0, idle) => format!("{} empty", counted(idle, "node")),
        _ => format!(
            "{gain} of the {} in use could be freed, with {}",
            counted(result.nodes.before, "node"),
            counted(plan.moves.len(), "move")
        ),
    };
    if result.watts > 0.0 {
        summary += &format!(", saving {:.0} W", result.watts);
    }
    let nodes = [freed, result.idle].concat();
    let arguments = ["rebalance", "--objective", "consolidate"];
    report.add(FindingKind::Consolidation, summary, details, nodes, &arguments);
}

/// A line such as `Those have 64 cpu, 256Gi memory`.
fn resources_of(pass: &Pass, nodes: &[String]) -> Option<String> {
    let mut amounts = Vec::new();
    for resource in ["cpu", "memory", "gpu"] {
        let usages = nodes.iter().filter_map(|node| pass.fleet().node_usage(node).remove(resource));
        let milli: u128 = usages.map(|usage| usage.capacity).sum();
        if milli > 0 {
            amounts.push(format!("{} {resource}", Utilisation::readable(milli as f64 / 1000.0)));
        }
    }
    (!amounts.is_empty()).then(|| format!("Those have {}", amounts.join(", ")))
}
