//! Filters on what a node is: its status, its taints and its attributes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Filter;
use crate::answer::Code;
use crate::condition::Constraint;
use crate::fleet::{NodeId, NodeSet};
use crate::input::NodeInput;
use crate::limits;
use crate::scene::Scene;
use crate::spec::{Taint, WorkloadSpec};
use crate::wording::clipped;

/// Refuses nodes that are known in advance, all for one reason.
struct Listed {
    code: Code,
    reason: &'static str,
    nodes: Arc<NodeSet>,
}

impl Filter for Listed {
    fn evicts(&self) -> bool {
        self.code == Code::Pinned
    }

    fn code(&self) -> Code {
        self.code
    }

    fn reason(&self) -> String {
        self.reason.to_owned()
    }

    fn refused(&self, _: Scene) -> Arc<NodeSet> {
        self.nodes.clone()
    }

    fn detail(&self, scene: Scene, node: NodeId) -> String {
        match (self.code, scene.fleet.node(node).spec.status_since) {
            (Code::Down | Code::Draining, Some(since)) => format!("{} since {since}", self.reason),
            _ => self.reason(),
        }
    }
}

pub(super) fn closed(scene: Scene) -> impl Iterator<Item = Box<dyn Filter>> {
    let roster = scene.fleet.roster();
    [
        (Code::Down, "down", &roster.down),
        (Code::Draining, "draining", &roster.draining),
        (Code::Ineligible, "not eligible", &roster.ineligible),
    ]
    .into_iter()
    .map(|(code, reason, nodes)| Box::new(Listed { code, reason, nodes: nodes.clone() }) as _)
}

/// The nodes that the workload's `at` allows.
pub(super) fn allowed(scene: Scene, workload: &WorkloadSpec) -> Option<NodeSet> {
    let named = workload.at.as_ref()?.iter().filter_map(|name| scene.fleet.node_id(name));
    Some(NodeSet::of(scene.size(), named))
}

pub(super) fn pinned(scene: Scene, workload: &WorkloadSpec) -> Option<Box<dyn Filter>> {
    let nodes = Arc::new(allowed(scene, workload)?.inverted());
    Some(Box::new(Listed { code: Code::Pinned, reason: "not listed in at", nodes }))
}

/// The taints of one key that the workload does not tolerate. Values such as timestamps differ
/// from node to node, and would make a group of each.
struct Tainted {
    taints: Vec<Taint>,
    nodes: Arc<NodeSet>,
}

impl Filter for Tainted {
    fn evicts(&self) -> bool {
        false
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

    fn refused(&self, _: Scene) -> Arc<NodeSet> {
        self.nodes.clone()
    }

    fn detail(&self, scene: Scene, node: NodeId) -> String {
        let held = &scene.fleet.node(node).spec.taints;
        match held.iter().find(|taint| self.taints.binary_search(taint).is_ok()) {
            Some(taint) => format!("taint {taint} is not tolerated"),
            None => self.reason(),
        }
    }
}

pub(super) fn taints(scene: Scene, workload: &WorkloadSpec) -> Vec<Box<dyn Filter>> {
    let mut by_key = BTreeMap::<&str, (Vec<Taint>, NodeSet)>::new();
    for (taint, nodes) in
        scene.fleet.roster().taints.iter().filter(|(it, _)| workload.is_barred_by(it))
    {
        let group =
            by_key.entry(&taint.key).or_insert_with(|| (Vec::new(), NodeSet::none(scene.size())));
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
        // Numbers such as metrics come and go, and must not make replicas flap.
        self.0
            .conditions()
            .iter()
            .all(|it| matches!(it.input(), NodeInput::Text(_) | NodeInput::Set(_)))
    }

    fn code(&self) -> Code {
        Code::Constraint
    }

    fn reason(&self) -> String {
        clipped(&format!("needs {}", self.0), limits::REASON_BYTES)
    }

    fn refused(&self, scene: Scene) -> Arc<NodeSet> {
        Arc::new(scene.meeting(std::slice::from_ref(&self.0)).inverted())
    }

    fn detail(&self, scene: Scene, node: NodeId) -> String {
        let mut found = Vec::new();
        for phrase in
            self.0.conditions().into_iter().map(|condition| scene.describe(condition, node))
        {
            if !found.contains(&phrase) {
                found.push(phrase);
            }
        }
        format!("{}, but {}", self.reason(), found.join(" and "))
    }
}
