//! Where the replicas are that a rule of `affinity_to` selects.

use super::topology::{Tally, nodes_of};
use crate::fleet::{Fleet, NodeId, NodeSet};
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
        self.tally.nodes_where(|count| count.is_some_and(|count| count > 0))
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
