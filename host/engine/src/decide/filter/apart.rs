//! Filters that keep replicas apart.

use std::sync::Arc;

use super::{Filter, standing};
use crate::decide::topology::{Tally, nodes_of};
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet, Workload};
use crate::model::condition::Grouping;
use crate::model::input::NodeText;
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::{Honoured, Selector, Spread, WorkloadSpec};

/// `distinct_hosts` and `distinct_property`.
pub(super) struct Distinct {
    tally: Tally,
    limit: u32,
}

impl Distinct {
    pub fn hosts(view: FleetView, workload: &Workload) -> Self {
        Self::property(view, workload, &Grouping::default(), 1)
    }

    pub fn property(
        view: FleetView,
        workload: &Workload,
        attribute: &Grouping,
        limit: u32,
    ) -> Self {
        Self { tally: Tally::new(view.fleet, attribute, nodes_of([workload])), limit }
    }

    fn is_one_per_node(&self) -> bool {
        self.limit == 1 && !self.couples_nodes()
    }
}

impl Filter for Distinct {
    fn evicts(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        if self.is_one_per_node() {
            return Cause::OnePerNode;
        }
        Cause::Distinct { attribute: &self.tally.attribute, limit: self.limit }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        Arc::new(self.tally.nodes_where(|count| count.is_none_or(|count| count >= self.limit)))
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        if self.is_one_per_node() {
            return NodeCause::HasReplica;
        }
        NodeCause::Crowded(self.cause(), self.tally.group_of(node))
    }

    fn placed(&mut self, node: NodeId) {
        self.tally.add(node);
    }

    fn couples_nodes(&self) -> bool {
        *self.tally.attribute.text() != NodeText::Name
    }
}

/// Keeps a replica out of the groups of nodes that hold a replica it must avoid.
struct Avoids {
    tally: Tally,
    counts_itself: bool,
    rule: RuleOwner,
}

/// Whose anti-affinity rule a filter enforces.
enum RuleOwner {
    /// The workload's own, with the rule's selector.
    Itself(Option<Selector>),
    Others,
}

/// The workload's own rules, then one filter for each attribute by which others avoid it.
pub(super) fn anti_affinities(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let workloads = view.fleet.workloads();
    let mut filters: Vec<Box<dyn Filter>> = Vec::new();
    for rule in &workload.anti_affinity {
        let selector = rule.selector.as_ref();
        let avoided = nodes_of(workloads.selected(workload, selector));
        filters.push(Box::new(Avoids {
            tally: Tally::new(view.fleet, &rule.attribute, avoided),
            counts_itself: workload.selects(selector, workload),
            rule: RuleOwner::Itself(rule.selector.clone()),
        }));
    }

    let mut theirs: Vec<Avoids> = Vec::new();
    for other in
        workloads.avoiding(workload).into_iter().filter(|other| other.spec.name != workload.name)
    {
        for rule in &other.spec.anti_affinity {
            if !other.spec.selects(rule.selector.as_ref(), workload) {
                continue;
            }
            let attribute = rule.attribute.text();
            match theirs.iter_mut().find(|filter| filter.tally.attribute.text() == attribute) {
                Some(same) => {
                    for node in nodes_of([other]) {
                        same.tally.add(node);
                    }
                }
                None => theirs.push(Avoids {
                    tally: Tally::new(view.fleet, &rule.attribute, nodes_of([other])),
                    counts_itself: false,
                    rule: RuleOwner::Others,
                }),
            }
        }
    }
    for filter in theirs {
        filters.push(Box::new(filter));
    }
    filters
}

impl Filter for Avoids {
    fn evicts(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        let attribute = &self.tally.attribute;
        match &self.rule {
            RuleOwner::Itself(selector) => Cause::Avoids { attribute, selector: selector.as_ref() },
            RuleOwner::Others => Cause::AvoidedByOthers { attribute },
        }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        Arc::new(self.tally.nodes_where(|count| count.is_some_and(|count| count > 0)))
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        NodeCause::Crowded(self.cause(), self.tally.group_of(node))
    }

    fn placed(&mut self, node: NodeId) {
        if self.counts_itself {
            self.tally.add(node);
        }
    }

    fn couples_nodes(&self) -> bool {
        self.counts_itself && *self.tally.attribute.text() != NodeText::Name
    }
}

/// `max_skew`: no group may get more than that many replicas ahead of the emptiest.
struct Skew {
    tally: Tally,
    /// The groups that the workload could run in. Only they can be the emptiest.
    groups: Vec<usize>,
    counts_itself: bool,
    max_skew: u32,
}

pub(super) fn skews(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let mut filters: Vec<Box<dyn Filter>> = Vec::new();
    for rule in &workload.spread {
        if let Some(max_skew) = rule.max_skew {
            filters.push(Box::new(Skew::new(view, workload, rule, max_skew)));
        }
    }
    filters
}

impl Skew {
    fn new(view: FleetView, workload: &WorkloadSpec, rule: &Spread, max_skew: u32) -> Self {
        let is_bound = rule.constraints == Honoured::Honor;
        let mut open = view.meeting(if is_bound { &workload.constraints } else { &[] });
        if let Some(allowed) = standing::allowed(view, workload) {
            open.keep(&allowed);
        }
        if rule.taints == Honoured::Honor {
            for filter in standing::closed(view).chain(standing::taints(view, workload)) {
                open.remove(&filter.refused(view));
            }
        }
        let selector = rule.selector.as_ref();
        let replicas = nodes_of(view.fleet.workloads().spread_with(workload, selector));
        let tally =
            Tally::new(view.fleet, &rule.attribute, replicas.filter(|&node| open.contains(node)));
        let mut groups = tally.groups_among(open.iter());
        if groups.len() < rule.min_groups.unwrap_or(0) as usize {
            groups.clear();
        }
        Self { tally, groups, counts_itself: workload.selects(selector, workload), max_skew }
    }

    fn emptiest(&self) -> u32 {
        self.groups.iter().map(|&code| self.tally.counts[code]).min().unwrap_or(0)
    }
}

impl Filter for Skew {
    fn evicts(&self) -> bool {
        false
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Skew { attribute: &self.tally.attribute, max_skew: self.max_skew }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        let most = self.emptiest().saturating_add(self.max_skew) - u32::from(self.counts_itself);
        Arc::new(self.tally.nodes_where(|count| count.is_none_or(|count| count > most)))
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        NodeCause::Skewed {
            cause: self.cause(),
            group: self.tally.group_of(node),
            emptiest: self.emptiest(),
        }
    }

    fn placed(&mut self, node: NodeId) {
        if self.counts_itself {
            self.tally.add(node);
        }
    }

    fn couples_nodes(&self) -> bool {
        self.counts_itself
    }
}
