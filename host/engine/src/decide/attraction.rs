//! Where a rule of `affinity_to` draws its own workload, and where it draws those that it selects.

use std::collections::BTreeMap;

use super::topology::{Tally, nodes_of};
use crate::fleet::{Fleet, NodeId, NodeSet};
use crate::model::condition::Grouping;
use crate::model::spec::{AffinityTo, WorkloadSpec};

/// One rule of `affinity_to`, while its workload is being placed.
pub(crate) struct Attraction {
    pub rule: AffinityTo,
    pub tally: Tally,
    pub counts_itself: bool,
}

impl Attraction {
    pub fn new(fleet: &Fleet, workload: &WorkloadSpec, rule: &AffinityTo) -> Self {
        let selector = rule.selector.as_ref();
        let selected = nodes_of(fleet.workloads().selected(workload, selector));
        Self {
            rule: rule.clone(),
            tally: Tally::new(fleet, &rule.attribute, selected),
            counts_itself: workload.selects(selector, workload),
        }
    }

    /// The workload's rules that have a weight.
    pub fn preferred(fleet: &Fleet, workload: &WorkloadSpec) -> Vec<Self> {
        let rules = workload.affinity_to.iter().filter(|rule| rule.weight.is_some());
        rules.map(|rule| Self::new(fleet, workload, rule)).collect()
    }

    pub fn weight(&self) -> f64 {
        self.rule.weight.unwrap_or(0.0)
    }

    /// The nodes whose group holds a selected replica.
    pub fn nodes(&self) -> NodeSet {
        self.tally.occupied_nodes()
    }

    /// Whether no group holds one.
    pub fn is_vacant(&self) -> bool {
        self.tally.counts[..self.tally.groups.unset()].iter().all(|&count| count == 0)
    }

    pub fn placed(&mut self, node: NodeId) {
        if self.counts_itself {
            self.tally.add(node);
        }
    }

    /// A phrase such as `shares a zone with app=db (+50)`.
    pub fn describe(&self) -> String {
        format!("shares {} ({:+})", self.rule, self.weight())
    }
}

/// A weighted rule of another class's `affinity_to`, as it bears on a workload that it selects.
pub(crate) struct AffinityFrom {
    class: String,
    attribute: Grouping,
    pub weight: f64,
    /// The nodes whose group holds a replica that has the rule.
    pub nodes: NodeSet,
}

impl AffinityFrom {
    /// Alike rules of one class count once, since each pod of a controller is a workload. Those of
    /// the workload's own class are left out, as it has them itself.
    pub fn all(fleet: &Fleet, workload: &WorkloadSpec) -> Vec<Self> {
        let mut by_class = BTreeMap::<&str, Vec<(&AffinityTo, Vec<NodeId>)>>::new();
        for other in fleet.workloads().preferring(workload) {
            let class = other.spec.class();
            if class == workload.class() || other.replicas.is_empty() {
                continue;
            }
            let rules = by_class.entry(class).or_default();
            for rule in other.spec.affinity_to.iter().filter(|rule| rule.weight.is_some()) {
                if !other.spec.selects(rule.selector.as_ref(), workload) {
                    continue;
                }
                match rules.iter_mut().find(|(known, _)| *known == rule) {
                    Some((_, replicas)) => replicas.extend(nodes_of([other])),
                    None => rules.push((rule, nodes_of([other]).collect())),
                }
            }
        }

        let mut all = Vec::new();
        for (class, rules) in by_class {
            for (rule, replicas) in rules {
                let tally = Tally::new(fleet, &rule.attribute, replicas.into_iter());
                all.push(Self {
                    class: class.to_owned(),
                    attribute: rule.attribute.clone(),
                    weight: rule.weight.unwrap_or(0.0),
                    nodes: tally.occupied_nodes(),
                });
            }
        }
        all
    }

    /// A phrase such as `web would like to share a zone with it (+50)`.
    pub fn describe(&self) -> String {
        let Self { class, attribute, weight, .. } = self;
        let wish = if *weight < 0.0 { "would rather not share" } else { "would like to share" };
        format!("{class} {wish} a {attribute} with it ({weight:+})")
    }
}
