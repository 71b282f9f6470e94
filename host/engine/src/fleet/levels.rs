//! The `within` of a workload or a gang, and the domains that its replicas are in.
//!
//! A *level* is one attribute of a `within`, such as `rack`. A *domain* is the nodes that agree on
//! a list of levels, such as rack r2 of block b1.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fleet, NodeId, NodeSet};
use crate::base::limits;
use crate::model::condition::Grouping;
use crate::model::spec::{Within, WorkloadSpec};

/// The levels that bind one unit: a gang, or a workload alone.
#[derive(Clone, Default)]
pub(crate) struct Levels {
    /// The required ones and then the preferred, each from outer to inner.
    pub all: Vec<Grouping>,
    /// How many are required.
    pub required_count: usize,
}

impl Levels {
    /// A gang is bound by every level that any member names, and it is required if any requires it.
    pub fn of(fleet: &Fleet, spec: &WorkloadSpec) -> Self {
        let mut merged = Vec::new();
        match spec.gang() {
            Some(gang) => {
                for member in fleet.workloads().with_within_in(gang) {
                    merge(&mut merged, &member.spec.within);
                }
            }
            None => merge(&mut merged, &spec.within),
        }
        merged.sort_by_key(|level| !level.required);
        let required_count = merged.iter().filter(|level| level.required).count();
        merged.truncate(limits::WITHIN_LEVELS.max(required_count));
        Self { all: merged.into_iter().map(|level| level.attribute).collect(), required_count }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn required(&self) -> &[Grouping] {
        &self.all[..self.required_count]
    }

    /// For each preferred level, from outer to inner, the levels that make up its domains.
    pub fn preferred(&self) -> impl Iterator<Item = &[Grouping]> {
        (self.required_count..self.all.len()).map(|level| &self.all[..=level])
    }
}

/// Adds one member's levels. A new one goes just outside the next that is known, or else last.
fn merge(merged: &mut Vec<Within>, own: &[Within]) {
    let mut inner = merged.len();
    for level in own.iter().rev() {
        match merged.iter().position(|known| known.attribute.text() == level.attribute.text()) {
            Some(at) => {
                merged[at].required |= level.required;
                inner = at;
            }
            None => merged.insert(inner, level.clone()),
        }
    }
}

impl Fleet {
    /// The node's value at each of `levels`. None if it lacks one, and so is in no domain.
    pub(crate) fn domain(&self, levels: &[Grouping], node: NodeId) -> Option<Vec<&str>> {
        levels.iter().map(|level| level.text().of(&self.node(node).spec)).collect()
    }

    /// Whether two nodes are in one domain. With no levels, any two are.
    pub(crate) fn share_a_domain(&self, levels: &[Grouping], a: NodeId, b: NodeId) -> bool {
        let domain = self.domain(levels, a);
        domain.is_some() && domain == self.domain(levels, b)
    }

    /// The nodes that agree with `node` at each of `levels`.
    pub(crate) fn nodes_in_domain(&self, levels: &[Grouping], node: NodeId) -> NodeSet {
        let mut nodes = NodeSet::all(self.node_count());
        for level in levels {
            let column = self.texts(level.text());
            nodes.keep(&column.nodes_where(|code| code == column.code(node)));
        }
        nodes
    }

    /// A phrase such as `block b1, rack r2`.
    pub(crate) fn domain_name(&self, levels: &[Grouping], node: NodeId) -> String {
        let mut parts = Vec::new();
        for level in levels {
            match level.text().of(&self.node(node).spec) {
                Some(value) => parts.push(format!("{level} {value}")),
                None => parts.push(format!("no {level}")),
            }
        }
        parts.join(", ")
    }

    /// The node of each replica of the workload's unit.
    pub(crate) fn nodes_of_unit(&self, spec: &WorkloadSpec) -> Vec<NodeId> {
        let members = self.workloads().unit(spec).into_iter();
        members.flat_map(|member| member.replicas.iter().map(|&(_, node)| node)).collect()
    }

    /// How many domains the workload's unit is in. A node that is in none counts as one.
    pub(crate) fn domains_spanned(&self, levels: &[Grouping], spec: &WorkloadSpec) -> usize {
        let nodes = self.nodes_of_unit(spec).into_iter();
        let domains: BTreeSet<_> =
            nodes.map(|node| self.domain(levels, node).ok_or(node)).collect();
        domains.len()
    }

    /// Whether the workload's unit has required levels, and runs in none of their domains yet.
    pub(crate) fn needs_a_domain(&self, levels: &Levels, spec: &WorkloadSpec) -> bool {
        levels.required_count > 0 && self.home(levels.required(), spec, |_| false).is_none()
    }

    /// Sorts `nodes` by their values at `levels`, where having none counts as a value. The groups
    /// are in order of those values.
    pub(crate) fn group_by_domain(
        &self,
        levels: &[Grouping],
        nodes: Vec<NodeId>,
    ) -> Vec<Vec<NodeId>> {
        let mut groups = vec![nodes];
        for level in levels {
            let column = self.texts(level.text());
            let mut inner = Vec::new();
            for mut group in groups {
                group.sort_by_key(|&node| column.code(node));
                let alike = group.chunk_by(|&a, &b| column.code(a) == column.code(b));
                let first = inner.len();
                inner.extend(alike.map(<[NodeId]>::to_vec));
                inner[first..].sort_by_key(|nodes| column.text(nodes[0]));
            }
            groups = inner;
        }
        groups
    }

    /// A node of the domain that the workload's unit runs in, if it runs in any.
    ///
    /// Should it run in several, that is the one with the most replicas that cannot be evicted, then
    /// the most replicas, then the most that are not there by a failed move or on a changed node.
    pub(crate) fn home(
        &self,
        levels: &[Grouping],
        spec: &WorkloadSpec,
        has_changed: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        let mut claims = BTreeMap::<Vec<&str>, ([usize; 3], NodeId)>::new();
        for member in self.workloads().unit(spec) {
            for (resident, node) in self.residents_of(member) {
                let Some(domain) = self.domain(levels, node) else { continue };
                let ([fixed, all, steady], _) = claims.entry(domain).or_insert(([0; 3], node));
                *fixed += usize::from(!resident.gives_way());
                *all += 1;
                let came_back =
                    resident.ties.as_ref().is_some_and(|ties| ties.failed_moves.is_some());
                *steady += usize::from(!came_back) + usize::from(!has_changed(node));
            }
        }
        // Of equals `max_by_key` takes the last, and ties go to the lower name.
        let (_, node) = claims.into_values().rev().max_by_key(|&(claim, _)| claim)?;
        Some(node)
    }
}
