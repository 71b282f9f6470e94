//! Filters on what a node is: its status, its taints and its attributes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Filter;
use crate::base::limits;
use crate::base::wording::clipped;
use crate::decide::view::FleetView;
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::condition::Constraint;
use crate::model::spec::{Effect, Taint, WorkloadSpec};

/// Refuses nodes that are known in advance, all for one reason.
struct Listed {
    code: Code,
    reason: Cow<'static, str>,
    nodes: Arc<NodeSet>,
}

impl Filter for Listed {
    fn evicts(&self) -> bool {
        matches!(self.code, Code::Pinned | Code::Colocation)
    }

    fn code(&self) -> Code {
        self.code
    }

    fn reason(&self) -> String {
        self.reason.to_string()
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.nodes.clone()
    }

    fn detail(&self, view: FleetView, node: NodeId) -> String {
        match (self.code, view.fleet.node(node).spec.status_since) {
            (Code::Down | Code::Draining, Some(since)) => format!("{} since {since}", self.reason),
            _ => self.reason(),
        }
    }
}

pub(super) fn closed(view: FleetView) -> impl Iterator<Item = Box<dyn Filter>> {
    let roster = view.fleet.roster();
    [
        (Code::Down, "down", &roster.down),
        (Code::Draining, "draining", &roster.draining),
        (Code::Ineligible, "not eligible", &roster.ineligible),
    ]
    .into_iter()
    .map(|(code, reason, nodes)| {
        Box::new(Listed { code, reason: reason.into(), nodes: nodes.clone() }) as _
    })
}

/// The nodes that the workload's `at` allows.
pub(super) fn allowed(view: FleetView, workload: &WorkloadSpec) -> Option<NodeSet> {
    let named = workload.at.as_ref()?.iter().filter_map(|name| view.fleet.node_id(name));
    Some(NodeSet::of(view.size(), named))
}

pub(super) fn pinned(view: FleetView, workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    Some(listed(Code::Pinned, NOT_LISTED.to_owned(), allowed(view, workload)?.inverted()))
}

const NOT_LISTED: &str = "not listed in at";

pub(super) fn listed(code: Code, reason: String, refused: NodeSet) -> Box<dyn Filter> {
    Box::new(Listed { code, reason: reason.into(), nodes: Arc::new(refused) })
}

/// Why a replica cannot stay on its node, as far as that node's own record tells. Unlike the
/// filters, it takes no time for the other nodes.
pub(crate) fn misfit(view: FleetView, workload: &WorkloadSpec, node: NodeId) -> Option<String> {
    let spec = &view.fleet.node(node).spec;
    if let Some(at) = &workload.at {
        return (!at.contains(&spec.name)).then(|| NOT_LISTED.to_owned());
    }
    let expels = |taint: &&Taint| taint.effect == Effect::NoExecute && !workload.tolerates(taint);
    if let Some(taint) = spec.taints.iter().find(expels) {
        return Some(format!("taint {taint} is not tolerated"));
    }
    // What runs on every node follows the nodes' labels, as a DaemonSet does.
    if workload.ignored_during_execution && !workload.follows_nodes() {
        return None;
    }
    let broken = workload.constraints.iter().find(|it| !view.meets(it, node) && it.is_lasting());
    broken.map(|constraint| Meets(constraint.clone()).detail(view, node))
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

    fn code(&self) -> Code {
        Code::Taint
    }

    fn reason(&self) -> String {
        match self.taints.as_slice() {
            [only] => format!("taint {only} is not tolerated"),
            several => format!("taint {} is not tolerated", several[0].key),
        }
    }

    fn refused(&self, _: FleetView) -> Arc<NodeSet> {
        self.nodes.clone()
    }

    fn detail(&self, view: FleetView, node: NodeId) -> String {
        let held = &view.fleet.node(node).spec.taints;
        match held.iter().find(|taint| self.taints.binary_search(taint).is_ok()) {
            Some(taint) => format!("taint {taint} is not tolerated"),
            None => self.reason(),
        }
    }
}

pub(super) fn taints(view: FleetView, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let mut by_key = BTreeMap::<(&str, Effect), (Vec<Taint>, NodeSet)>::new();
    for (taint, nodes) in
        view.fleet.roster().taints.iter().filter(|(it, _)| workload.is_barred_by(it))
    {
        let group = by_key
            .entry((&taint.key, taint.effect))
            .or_insert_with(|| (Vec::new(), NodeSet::none(view.size())));
        group.0.push(taint.clone());
        nodes.iter().for_each(|&node| group.1.insert(node));
    }
    by_key
        .into_values()
        .map(|(taints, nodes)| Box::new(Tainted { taints, nodes: Arc::new(nodes) }) as _)
        .collect()
}

pub(super) struct Meets(pub Constraint);

impl Filter for Meets {
    fn evicts(&self) -> bool {
        self.0.is_lasting()
    }

    fn code(&self) -> Code {
        Code::Constraint
    }

    fn reason(&self) -> String {
        clipped(&format!("needs {}", self.0), limits::REASON_BYTES)
    }

    fn refused(&self, view: FleetView) -> Arc<NodeSet> {
        Arc::new(view.meeting(std::slice::from_ref(&self.0)).inverted())
    }

    fn detail(&self, view: FleetView, node: NodeId) -> String {
        let mut found = Vec::new();
        for phrase in
            self.0.conditions().into_iter().map(|condition| view.describe(condition, node))
        {
            if !found.contains(&phrase) {
                found.push(phrase);
            }
        }
        format!("{}, but {}", self.reason(), found.join(" and "))
    }
}
