//! Filters that keep a replica in the domains that the rest of its workload or gang is in.
//!
//! They judge one replica. `schedule/within` chooses the domain for a whole unit.

use std::sync::Arc;

use super::Filter;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, Levels, NodeId, NodeSet, TextColumn};
use crate::model::condition::Grouping;
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::WorkloadSpec;

/// One required level.
struct InDomain {
    attribute: Grouping,
    groups: Arc<TextColumn>,
    /// A node of the domain. Until there is one, any node that has the attribute will do.
    home: Option<NodeId>,
}

pub(super) fn required(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let levels = Levels::of(view.fleet, workload);
    if levels.required_count == 0 {
        return Vec::new();
    }
    in_domain(view.fleet, &levels, view.fleet.home(levels.required(), workload, |_| false))
}

/// A standby is in the domain of its replica, so that a failover keeps the unit together.
pub(super) fn beside_primary(
    view: FleetView,
    workload: &WorkloadSpec,
    primary: NodeId,
) -> Vec<Box<dyn Filter>> {
    in_domain(view.fleet, &Levels::of(view.fleet, workload), Some(primary))
}

fn in_domain(fleet: &Fleet, levels: &Levels, home: Option<NodeId>) -> Vec<Box<dyn Filter>> {
    let mut filters: Vec<Box<dyn Filter>> = Vec::new();
    for attribute in levels.required() {
        let groups = fleet.texts(attribute.text());
        filters.push(Box::new(InDomain { attribute: attribute.clone(), groups, home }));
    }
    filters
}

impl Filter for InDomain {
    fn evicts(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        let value = self.home.and_then(|home| self.groups.text(home));
        Cause::Within { attribute: &self.attribute, value }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        let home = self.home.map(|home| self.groups.code(home));
        let is_refused =
            |code| code == self.groups.unset() || home.is_some_and(|home| home != code);
        Arc::new(self.groups.nodes_where(is_refused))
    }

    fn node_cause<'a>(&'a self, _: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        match self.groups.text(node) {
            Some(value) => NodeCause::Elsewhere { cause: self.cause(), value },
            None => NodeCause::Plain(Cause::Within { attribute: &self.attribute, value: None }),
        }
    }

    fn placed(&mut self, node: NodeId) {
        self.home.get_or_insert(node);
    }

    fn couples_nodes(&self) -> bool {
        self.home.is_none()
    }
}

/// One preferred level: a replica opens a new domain only if those in use have no node for it.
struct InUsedDomains {
    attribute: Grouping,
    /// Of this level, and of those outside it.
    columns: Vec<Arc<TextColumn>>,
    used: NodeSet,
}

/// From outer to inner, so that the inner ones are given up first.
pub(super) fn preferred(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let mut filters: Vec<Box<dyn Filter>> = Vec::new();
    for levels in Levels::of(view.fleet, workload).preferred() {
        let mut filter = InUsedDomains {
            attribute: levels[levels.len() - 1].clone(),
            columns: levels.iter().map(|level| view.fleet.texts(level.text())).collect(),
            used: NodeSet::none(view.size()),
        };
        for node in view.fleet.nodes_of_unit(workload) {
            filter.placed(node);
        }
        filters.push(Box::new(filter));
    }
    filters
}

impl Filter for InUsedDomains {
    fn evicts(&self) -> bool {
        false
    }

    fn gives_way(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        Cause::AnotherDomain { attribute: &self.attribute }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        if self.used.is_empty() {
            return Arc::new(self.used.clone());
        }
        Arc::new(self.used.clone().inverted())
    }

    fn placed(&mut self, node: NodeId) {
        let own = &self.columns[self.columns.len() - 1];
        if self.used.contains(node) || own.text(node).is_none() {
            return;
        }
        let mut domain = NodeSet::all(own.codes().len());
        for column in &self.columns {
            domain.keep(&column.nodes_where(|code| code == column.code(node)));
        }
        self.used.add(&domain);
    }
}
