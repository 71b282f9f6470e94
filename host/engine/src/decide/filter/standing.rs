//! Filters on what a node is: its status, its taints and its attributes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Filter;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::condition::Constraint;
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::{Effect, Taint, WorkloadSpec};

/// Refuses nodes that are known in advance, all for one reason.
struct Listed {
    cause: Cause<'static>,
    nodes: Arc<NodeSet>,
}

impl Filter for Listed {
    fn evicts(&self) -> bool {
        matches!(self.code(), Code::Pinned | Code::Colocation)
    }

    fn cause(&self) -> Cause<'_> {
        self.cause
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.nodes.clone()
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        match (self.cause, view.fleet.node(node).spec.status_since) {
            (Cause::Down | Cause::Draining, Some(since)) => NodeCause::Since(self.cause, since),
            _ => NodeCause::Plain(self.cause),
        }
    }
}

/// Keeps a replica to some nodes, unless none of them takes it.
struct Preferred {
    cause: Cause<'static>,
    others: Arc<NodeSet>,
}

/// A filter that refuses every node but `nodes`, and gives way if that would leave none.
pub(super) fn preferred(cause: Cause<'static>, nodes: NodeSet) -> Box<dyn Filter> {
    Box::new(Preferred { cause, others: Arc::new(nodes.inverted()) })
}

impl Filter for Preferred {
    fn evicts(&self) -> bool {
        false
    }

    fn gives_way(&self) -> bool {
        true
    }

    fn cause(&self) -> Cause<'_> {
        self.cause
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.others.clone()
    }
}

/// Refuses nodes for a reason that a pass gives.
pub(super) struct KeptOff {
    pub code: Code,
    pub reason: String,
    pub nodes: Arc<NodeSet>,
}

impl Filter for KeptOff {
    fn evicts(&self) -> bool {
        matches!(self.code, Code::Pinned | Code::Colocation)
    }

    fn cause(&self) -> Cause<'_> {
        Cause::KeptOff { code: self.code, reason: &self.reason }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.nodes.clone()
    }
}

/// The filters on the nodes that take no new replicas at all.
pub(super) fn closed(view: FleetView) -> impl Iterator<Item = Box<dyn Filter>> {
    let roster = view.fleet.roster();
    let closed = [
        (Cause::Down, &roster.down),
        (Cause::Draining, &roster.draining),
        (Cause::Ineligible, &roster.ineligible),
    ];
    closed.into_iter().map(|(cause, nodes)| Box::new(Listed { cause, nodes: nodes.clone() }) as _)
}

/// The nodes that the workload's `at` allows.
pub(super) fn allowed(view: FleetView, workload: &WorkloadSpec) -> Option<NodeSet> {
    let named = workload.at.as_ref()?.iter().filter_map(|name| view.fleet.node_id(name));
    Some(NodeSet::of(view.size(), named))
}

pub(super) fn pinned(view: FleetView, workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    Some(listed(Cause::NotListed, allowed(view, workload)?.inverted()))
}

pub(super) fn listed(cause: Cause<'static>, refused: NodeSet) -> Box<dyn Filter> {
    Box::new(Listed { cause, nodes: Arc::new(refused) })
}

/// Why a replica cannot stay on its node, as far as that node's own record tells. Unlike the
/// filters, it takes no time for the other nodes.
pub(crate) fn misfit(view: FleetView, workload: &WorkloadSpec, node: NodeId) -> Option<String> {
    let spec = &view.fleet.node(node).spec;
    if let Some(at) = &workload.at {
        if at.contains(&spec.name) {
            return None;
        }
        return Some(Cause::NotListed.to_string());
    }
    let expels = |taint: &&Taint| taint.effect == Effect::NoExecute && !workload.tolerates(taint);
    if let Some(taint) = spec.taints.iter().find(expels) {
        return Some(Cause::Taint(taint).to_string());
    }
    // What runs on every node follows the nodes' labels, as a DaemonSet does.
    if workload.ignored_during_execution && !workload.follows_nodes() {
        return None;
    }
    let is_broken = |rule: &&Constraint| !view.meets(rule, node) && rule.is_lasting();
    let broken = workload.constraints.iter().find(is_broken)?;
    Some(unmet(view, broken, node).to_string())
}

/// The taints of one key that the workload does not tolerate. Values such as timestamps differ
/// from node to node, and would make a group of each.
struct Tainted {
    taints: Vec<Taint>,
    nodes: Arc<NodeSet>,
}

impl Filter for Tainted {
    fn evicts(&self) -> bool {
        self.taints[0].effect == Effect::NoExecute
    }

    fn cause(&self) -> Cause<'_> {
        match self.taints.as_slice() {
            [only] => Cause::Taint(only),
            several => Cause::TaintKey(&several[0].key),
        }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.nodes.clone()
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        let held = &view.fleet.node(node).spec.taints;
        let own = held.iter().find(|taint| self.taints.binary_search(taint).is_ok());
        NodeCause::Plain(own.map_or(self.cause(), Cause::Taint))
    }
}

pub(super) fn taints(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let mut by_key = BTreeMap::<(&str, Effect), (Vec<Taint>, NodeSet)>::new();
    for (taint, nodes) in &view.fleet.roster().taints {
        if !workload.is_barred_by(taint) {
            continue;
        }
        let (taints, tainted) = by_key
            .entry((&taint.key, taint.effect))
            .or_insert_with(|| (Vec::new(), NodeSet::none(view.size())));
        taints.push(taint.clone());
        for &node in nodes {
            tainted.insert(node);
        }
    }
    by_key
        .into_values()
        .map(|(taints, nodes)| Box::new(Tainted { taints, nodes: Arc::new(nodes) }) as _)
        .collect()
}

/// Refuses the nodes that do not meet a constraint.
pub(super) struct Meets(pub Constraint);

impl Filter for Meets {
    fn evicts(&self) -> bool {
        self.0.is_lasting()
    }

    fn cause(&self) -> Cause<'_> {
        Cause::Constraint(&self.0)
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        let passing = match &self.0 {
            Constraint::Holds(condition) => Arc::unwrap_or_clone(view.passing(condition)),
            other => view.meeting(std::slice::from_ref(other)),
        };
        Arc::new(passing.inverted())
    }

    fn node_cause<'a>(&'a self, view: FleetView<'a>, node: NodeId) -> NodeCause<'a> {
        unmet(view, &self.0, node)
    }
}

fn unmet<'a>(view: FleetView<'a>, constraint: &'a Constraint, node: NodeId) -> NodeCause<'a> {
    let conditions = constraint.conditions().into_iter();
    let found = conditions.map(|condition| view.found(condition, node)).collect();
    NodeCause::Unmet { constraint, found }
}
