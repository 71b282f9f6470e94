//! Evicts the replicas that break a rule that keeps replicas apart, as after a node is relabelled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Pass, standby};
use crate::fleet::rank::Ranks;
use crate::fleet::{Fleet, NodeId, Resident};
use crate::model::answer::Removal;
use crate::model::condition::{Constraint, Grouping};
use crate::model::spec::{AntiAffinity, WorkloadSpec};

/// With more suspects than this, checking every rule is quicker than finding those that apply.
const FEW_WORKLOADS: usize = 16;

/// The workloads that have a replica on a suspect node, by name.
type Suspects<'a> = BTreeMap<&'a str, &'a Arc<WorkloadSpec>>;

/// A rule, and the workloads that have it. Many of one class tend to, and it is enforced once.
struct SharedRule {
    rule: AntiAffinity,
    /// In name order.
    owners: Vec<Arc<WorkloadSpec>>,
}

/// A replica that a rule bears on.
struct Party<'a> {
    resident: &'a Resident,
    node: NodeId,
    /// Whether its workload has the rule.
    owns: bool,
    /// Whether the rule keeps its owners away from this replica.
    is_selected: bool,
}

/// Enforces distinct hosts, distinct properties and anti-affinities, for all that `nodes` hold.
pub(super) fn enforce_anti_affinity(pass: &mut Pass, nodes: &[NodeId]) {
    let fleet = pass.fleet();
    let residents = nodes.iter().flat_map(|&node| fleet.node(node).residents());
    let suspects: Suspects =
        residents.map(|resident| (resident.workload.name.as_str(), &resident.workload)).collect();
    if suspects.is_empty() {
        return;
    }
    let rules = rules_concerning(fleet, &suspects);
    let movable = suspects.into_values().filter(|spec| spec.is_movable());
    let movable: Vec<Arc<WorkloadSpec>> = movable.cloned().collect();

    for spec in &movable {
        if spec.has_distinct_hosts() {
            evict_all(pass, over_limit(pass, spec, &Grouping::default(), 1));
        }
        for constraint in &spec.constraints {
            if let Constraint::DistinctProperty { attribute, limit } = constraint {
                evict_all(pass, over_limit(pass, spec, attribute, *limit));
            }
        }
    }
    let mut ranks = Ranks::default();
    for rule in &rules {
        evict_all(pass, in_breach(pass, rule, &mut ranks));
    }
}

fn evict_all(pass: &mut Pass, removals: Vec<Removal>) {
    for removal in removals {
        standby::fail_over_or_remove(pass, removal);
    }
}

/// The rules that a suspect has, or is selected by.
fn rules_concerning(fleet: &Fleet, suspects: &Suspects) -> Vec<SharedRule> {
    let mut rules = BTreeMap::new();
    for workload in fleet.workloads().with_anti_affinity() {
        let owner = &workload.spec;
        for rule in &owner.anti_affinity {
            // With no selector, a rule is about its owner's class.
            let class = if rule.selector.is_none() { Some(owner.class()) } else { None };
            let shared = rules
                .entry((rule.attribute.text(), &rule.selector, class))
                .or_insert_with(|| SharedRule { rule: rule.clone(), owners: Vec::new() });
            if shared.owners.last().is_none_or(|last| last.name != owner.name) {
                shared.owners.push(owner.clone());
            }
        }
    }
    let concerns_a_suspect = |SharedRule { rule, owners }: &SharedRule| {
        suspects.len() > FEW_WORKLOADS
            || owners.iter().any(|owner| suspects.contains_key(owner.name.as_str()))
            || suspects.values().any(|suspect| owners[0].selects(rule.selector.as_ref(), suspect))
    };
    rules.into_values().filter(concerns_a_suspect).collect()
}

/// The replicas that must go for each value of `attribute` to have at most `limit`.
fn over_limit(pass: &Pass, spec: &WorkloadSpec, attribute: &Grouping, limit: u32) -> Vec<Removal> {
    let fleet = pass.fleet();
    let mut replicas: Vec<_> = fleet.residents_of(pass.workload(spec)).collect();
    // Those that cannot be moved are counted first.
    replicas.sort_by_key(|(resident, _)| resident.is_movable());
    let mut counts = HashMap::<&str, u32>::new();
    let mut removals = Vec::new();
    for (resident, node) in replicas {
        let Some(value) = attribute.text().of(&fleet.node(node).spec) else {
            if resident.is_movable() {
                let cause = format!("{attribute} is not set");
                removals.push(pass.removal(&spec.name, resident.replica, node, &cause));
            }
            continue;
        };
        let count = counts.entry(value).or_default();
        if *count < limit || !resident.is_movable() {
            *count += 1;
        } else {
            let cause = format!("allows at most {limit} per {attribute}");
            removals.push(pass.removal(&spec.name, resident.replica, node, &cause));
        }
    }
    removals
}

/// The replicas that a rule bears on, for each value of its attribute that has one of its owners.
fn parties<'p>(pass: &'p Pass, shared: &SharedRule) -> BTreeMap<&'p str, Vec<Party<'p>>> {
    let SharedRule { rule, owners } = shared;
    let fleet = pass.fleet();
    let selector = rule.selector.as_ref();
    let value_of = |node: NodeId| rule.attribute.text().of(&fleet.node(node).spec);
    let mut groups = BTreeMap::<&str, Vec<Party>>::new();
    for owner in owners {
        let is_selected = owner.selects(selector, owner);
        for (resident, node) in fleet.residents_of(pass.workload(owner)) {
            if let Some(value) = value_of(node) {
                let party = Party { resident, node, owns: true, is_selected };
                groups.entry(value).or_default().push(party);
            }
        }
    }
    for other in fleet.workloads().selected(&owners[0], selector) {
        if owners.binary_search_by(|owner| owner.name.cmp(&other.spec.name)).is_ok() {
            continue;
        }
        for (resident, node) in fleet.residents_of(other) {
            if let Some(group) = value_of(node).and_then(|value| groups.get_mut(value)) {
                group.push(Party { resident, node, owns: false, is_selected: true });
            }
        }
    }
    groups
}

/// The replicas that must go for the rule to hold.
fn in_breach(pass: &Pass, shared: &SharedRule, ranks: &mut Ranks) -> Vec<Removal> {
    let mut removals = Vec::new();
    for mut group in parties(pass, shared).into_values().filter(|group| group.len() > 1) {
        let first_owner = &group[0].resident.workload.name;
        let cause = format!("anti-affinity of {first_owner} across {}", shared.rule.attribute);
        // At equal priority the larger side stays, and the owner gives way if neither is larger.
        let owners_stay = 2 * group.iter().filter(|party| !party.is_selected).count() > group.len();
        // Those with the best claim to stay come first.
        group.sort_by_cached_key(|party| {
            (
                party.resident.gives_way(),
                Reverse(ranks.priority(pass.fleet(), &party.resident.workload)),
                party.is_selected == owners_stay,
                party.owns,
            )
        });
        let mut has_owner = false;
        let mut has_selected = false;
        for Party { resident, node, owns, is_selected } in group {
            if resident.gives_way() && ((owns && has_selected) || (is_selected && has_owner)) {
                let name = &resident.workload.name;
                removals.push(pass.removal(name, resident.replica, node, &cause));
            } else {
                has_owner |= owns;
                has_selected |= is_selected;
            }
        }
    }
    removals
}
