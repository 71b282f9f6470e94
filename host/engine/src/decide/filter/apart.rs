//! Filters that keep replicas apart.

use std::sync::Arc;

use super::{Filter, standing};
use crate::decide::topology::{Tally, nodes_of};
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet, Workload};
use crate::model::answer::Code;
use crate::model::condition::Grouping;
use crate::model::input::NodeText;
use crate::model::spec::{AntiAffinity, Honoured, Spread, WorkloadSpec};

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

    fn code(&self) -> Code {
        Code::Distinct
    }

    fn reason(&self) -> String {
        if self.is_one_per_node() {
            return "already has a replica".to_owned();
        }
        format!("allows at most {} per {}", self.limit, self.tally.attribute)
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        Arc::new(self.tally.nodes_where(|count| count.is_none_or(|count| count >= self.limit)))
    }

    fn detail(&self, _: FleetView, node: NodeId) -> String {
        if self.is_one_per_node() {
            return "already has a replica, and may have only one".to_owned();
        }
        format!("{}, but {}", self.reason(), self.tally.describe(node))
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
    reason: String,
}

fn whom(rule: &AntiAffinity) -> String {
    rule.selector.as_ref().map_or("its own class".to_owned(), ToString::to_string)
}

/// The workload's own rules, then one filter for each attribute by which others avoid it.
pub(super) fn anti_affinities(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let workloads = view.fleet.workloads();
    let own = workload.anti_affinity.iter().map(|rule| {
        let selector = rule.selector.as_ref();
        Avoids {
            tally: Tally::new(
                view.fleet,
                &rule.attribute,
                nodes_of(workloads.selected(workload, selector)),
            ),
            counts_itself: workload.selects(selector, workload),
            reason: format!("must not share a {} with {}", rule.attribute, whom(rule)),
        }
    });

    let mut theirs: Vec<Avoids> = Vec::new();
    for other in workloads.with_anti_affinity().filter(|other| other.spec.name != workload.name) {
        let rules = other.spec.anti_affinity.iter();
        for rule in rules.filter(|rule| other.spec.selects(rule.selector.as_ref(), workload)) {
            match theirs.iter_mut().find(|it| it.tally.attribute.text() == rule.attribute.text()) {
                Some(same) => nodes_of([other]).for_each(|node| same.tally.add(node)),
                None => theirs.push(Avoids {
                    tally: Tally::new(view.fleet, &rule.attribute, nodes_of([other])),
                    counts_itself: false,
                    reason: format!("another workload must not share a {} with it", rule.attribute),
                }),
            }
        }
    }
    own.chain(theirs).map(|filter| Box::new(filter) as _).collect()
}

impl Filter for Avoids {
    fn evicts(&self) -> bool {
        true
    }

    fn code(&self) -> Code {
        Code::AntiAffinity
    }

    fn reason(&self) -> String {
        self.reason.clone()
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        Arc::new(self.tally.nodes_where(|count| count.is_some_and(|count| count > 0)))
    }

    fn detail(&self, _: FleetView, node: NodeId) -> String {
        format!("{}, but {}", self.reason, self.tally.describe(node))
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
    let skew = |rule: &Spread| {
        let max_skew = rule.max_skew?;
        let is_bound = rule.constraints == Honoured::Honor;
        let mut open = view.meeting(if is_bound { &workload.constraints } else { &[] });
        standing::allowed(view, workload).iter().for_each(|allowed| open.keep(allowed));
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
        Some(Box::new(Skew {
            tally,
            groups,
            counts_itself: workload.selects(selector, workload),
            max_skew,
        }) as _)
    };
    workload.spread.iter().filter_map(skew).collect()
}

impl Skew {
    fn emptiest(&self) -> u32 {
        self.groups.iter().map(|&code| self.tally.counts[code]).min().unwrap_or(0)
    }
}

impl Filter for Skew {
    fn evicts(&self) -> bool {
        false
    }

    fn code(&self) -> Code {
        Code::Skew
    }

    fn reason(&self) -> String {
        format!("allows a skew of {} across {}", self.max_skew, self.tally.attribute)
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        let most = self.emptiest().saturating_add(self.max_skew) - u32::from(self.counts_itself);
        Arc::new(self.tally.nodes_where(|count| count.is_none_or(|count| count > most)))
    }

    fn detail(&self, _: FleetView, node: NodeId) -> String {
        format!(
            "{}, but {} and the emptiest has {}",
            self.reason(),
            self.tally.describe(node),
            self.emptiest()
        )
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
