//! Replicas that share a node although an `anti_affinity` rule parts them.

use std::collections::BTreeSet;

use crate::fleet::{Node, Resident};
use crate::model::input::NodeText;

/// For each rule that is broken on the node, the replicas that break it: those that have the rule,
/// and those that it selects.
pub(crate) fn conflicts(node: &Node) -> Vec<Vec<&Resident>> {
    let residents = || node.residents().iter().filter(|resident| !resident.is_leaving());
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for owner in residents().map(|resident| &resident.workload) {
        for rule in &owner.anti_affinity {
            let selector = rule.selector.as_ref();
            // A rule without a selector is about its owner's class.
            let class = selector.is_none().then(|| owner.class());
            if *rule.attribute.text() != NodeText::Name || !seen.insert((selector, class)) {
                continue;
            }
            let is_selected = |other: &&Resident| owner.selects(selector, &other.workload);
            let has_rule = |other: &&Resident| {
                selector.is_some() && other.workload.anti_affinity.contains(rule)
            };
            let parties: Vec<&Resident> =
                residents().filter(|other| is_selected(other) || has_rule(other)).collect();
            if parties.len() > 1 && parties.iter().any(is_selected) {
                found.push(parties);
            }
        }
    }
    found
}

/// How many replicas are too many on the node, counted for each rule as Ganeti counts its tags.
pub(crate) fn excess(node: &Node) -> usize {
    conflicts(node).iter().map(|parties| parties.len() - 1).sum()
}

/// By how much [`excess`] falls if one replica leaves.
pub(crate) fn relief(node: &Node, workload: &str, replica: u32) -> usize {
    let is_replica =
        |party: &&Resident| party.workload.name == workload && party.replica == replica;
    conflicts(node).iter().filter(|parties| parties.iter().any(is_replica)).count()
}
