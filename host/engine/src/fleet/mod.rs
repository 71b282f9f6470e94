//! Nodes, workloads and what runs where.
//!
//! A record per node holds the exact books. The loop reads [`columns`], which are built from the
//! records on first use and patched as they change. A clone shares everything until it is changed,
//! so it serves as a snapshot or as a scratch copy.

pub(crate) mod learning;
pub(crate) mod queues;
pub(crate) mod rank;

mod apply;
mod booking;
mod choices;
mod class_counts;
mod columns;
mod dates;
mod demand;
mod drawn;
mod effects;
pub(crate) mod forecast;
mod indexes;
mod journal;
mod ledger;
mod levels;
mod links;
mod load;
mod node;
mod node_set;
mod readings;
mod replicas;
mod rooms;
mod roster;
mod sample;
mod saved;
mod stand_ins;
mod text_column;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::{OrdMap, Vector};

pub(crate) use columns::UNSHAREABLE;
pub(crate) use effects::Effect;
pub(crate) use indexes::{Names, mark};
pub(crate) use journal::{Bookmark, Touched};
pub(crate) use ledger::{Ledger, charge};
pub(crate) use levels::Levels;
pub(crate) use load::PROBE;
pub use load::{Item, Section, SpecError};
pub(crate) use node::{Node, Resident, Role};
pub(crate) use node_set::{BLOCK, NodeSet};
pub(crate) use saved::read_saved;
pub(crate) use text_column::TextColumn;
pub(crate) use workloads::Workload;

use crate::base::{NameMap, Timestamp};
use crate::fleet::learning::{Experience, Profiles};
use crate::model::spec::{
    AllocationSpec, FleetSpec, Labels, NodeSpec, ProfileSpec, Status, WorkloadSpec,
};
use class_counts::ClassCounts;
use columns::{Columns, Memo};
use indexes::Indexes;
use journal::Journal;
use links::Links;
use queues::Queues;
use roster::Roster;
use workloads::Workloads;

/// A node's row in every column. It holds only until a node is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

impl NodeId {
    pub(crate) fn at(row: usize) -> Self {
        Self(row as u32)
    }

    pub(crate) fn row(self) -> usize {
        self.0 as usize
    }
}

/// All the nodes and workloads, and which replica runs where.
#[derive(Clone, Default)]
pub struct Fleet {
    nodes: Vector<Arc<Node>>,
    /// The same twice: one for order, and one for speed.
    node_ids: NameMap<NodeId>,
    node_index: imbl::GenericHashMap<
        Arc<str>,
        NodeId,
        foldhash::fast::RandomState,
        imbl::shared_ptr::DefaultSharedPtr,
    >,
    workloads: Workloads,
    queues: Queues,
    class_counts: ClassCounts,
    /// By class and node. The class's own profile has no node, and so comes first.
    pub(crate) profiles: OrdMap<(String, Option<String>), ProfileSpec>,
    pub(crate) experience: Experience,
    /// By class and minute.
    pub(crate) estimates: Arc<Memo<(String, i64), Profiles, 16>>,
    links: Links,
    /// How many there are, on all nodes.
    standbys: usize,
    columns: Arc<Columns>,
    journal: Journal,
    pub(crate) indexes: Indexes,
    /// Empty, except while a change is being applied.
    effects: Vec<Effect>,
}

/// How much of one resource is taken, in thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub used: u128,
    pub capacity: u128,
}

fn usage_of<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> BTreeMap<&'a str, Usage> {
    let mut totals = BTreeMap::<&str, Usage>::new();
    for account in nodes.into_iter().flat_map(|node| node.ledger.accounts()) {
        let total = totals.entry(&account.resource).or_default();
        total.used += account.used;
        total.capacity += u128::from(account.capacity.milli());
    }
    totals
}

impl Fleet {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn workload_count(&self) -> usize {
        self.workloads.len()
    }

    /// In byte order.
    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.node_ids.iter().map(|(name, _)| &**name)
    }

    pub fn node_spec(&self, name: &str) -> Option<NodeSpec> {
        self.node_id(name).map(|id| self.node(id).to_spec())
    }

    /// In name order.
    pub fn workload_specs(&self) -> impl Iterator<Item = &WorkloadSpec> {
        self.workloads.all().map(|workload| &*workload.spec)
    }

    pub fn workload_spec(&self, name: &str) -> Option<&WorkloadSpec> {
        self.workloads.get(name).map(|workload| &*workload.spec)
    }

    /// The workloads of a class, less any that has the class's own name.
    pub fn workloads_of_class(&self, class: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.workloads.of_class(class).map(|workload| workload.spec.name.as_str())
    }

    /// The workload that stands for `name`: itself, or else one of the class of that name, such as a
    /// controller's pod. One that waits is preferred.
    pub fn representative<'a>(&'a self, name: &'a str) -> &'a str {
        if self.workload_spec(name).is_some() {
            return name;
        }
        let waiting = self.workloads_of_class(name).find(|member| self.missing(member) > 0);
        waiting.or_else(|| self.workloads_of_class(name).next()).unwrap_or(name)
    }

    /// With its history.
    pub fn workload_record(&self, name: &str) -> Option<WorkloadSpec> {
        self.workloads.get(name).map(Workload::to_spec)
    }

    /// The names of the policies that workloads ask for.
    pub fn policies_named(&self) -> impl Iterator<Item = &str> {
        self.workloads.policies()
    }

    /// A workload's replicas, in order.
    pub fn allocations(&self, workload: &str) -> impl Iterator<Item = AllocationSpec> {
        let replicas = self.workloads.get(workload).into_iter().flat_map(|found| &found.replicas);
        replicas.filter_map(move |&(replica, _)| self.allocation(workload, replica))
    }

    /// In order of workload and replica. It includes those that are still leaving the node.
    pub fn allocations_on(&self, node: &str) -> impl Iterator<Item = AllocationSpec> {
        let residents = self.node_id(node).into_iter().flat_map(|id| self.node(id).residents());
        residents.filter_map(|resident| self.allocation(&resident.workload.name, resident.replica))
    }

    pub fn node_labels(&self, node: &str) -> Option<&Labels> {
        self.node_id(node).map(|id| &self.node(id).spec.labels)
    }

    pub fn node_label(&self, node: &str, key: &str) -> Option<&str> {
        self.node(self.node_id(node)?).spec.labels.get(key).map(String::as_str)
    }

    /// Whether the node has the resources for one more replica. No other rule is looked at.
    pub fn has_room_for(&self, workload: &str, node: &str) -> bool {
        let both = self.workload_spec(workload).zip(self.node_id(node));
        both.is_some_and(|(workload, node)| self.node(node).ledger.fits(workload))
    }

    pub fn replicas_on(&self, node: &str) -> usize {
        self.node_id(node).map_or(0, |id| self.node(id).residents().len())
    }

    /// Each node's status, and whether it is free of a cordon.
    pub fn node_states(&self) -> impl Iterator<Item = (Status, bool)> {
        self.nodes().map(|node| (node.spec.status(), node.spec.is_eligible()))
    }

    /// Since when a workload has lacked a replica, if it does.
    pub fn waiting_since(&self, workload: &str) -> Option<Timestamp> {
        self.workloads.get(workload)?.history.waiting_since
    }

    pub fn node_status(&self, name: &str) -> Option<Status> {
        self.node_id(name).map(|id| self.node(id).spec.status())
    }

    pub fn has_finished(&self, workload: &str, replica: u32) -> bool {
        self.workloads.get(workload).is_some_and(|found| found.finished_position(replica).is_ok())
    }

    /// Whether every replica of a batch workload has finished.
    pub fn is_finished(&self, workload: &str) -> bool {
        self.workloads.get(workload).is_some_and(Workload::is_finished)
    }

    /// Replicas that a workload lacks. A system workload is never said to lack any.
    pub fn missing(&self, workload: &str) -> usize {
        self.workloads.get(workload).and_then(Workload::missing).unwrap_or(0)
    }

    /// Whether there is nothing to wait for: the workload is whole, or gone.
    pub fn is_settled(&self, workload: &str) -> bool {
        self.workloads.get(workload).is_none_or(Workload::is_whole)
    }

    /// Whether there is such a node, and it has all of `labels`.
    pub fn has_labels(&self, node: &str, labels: &Labels) -> bool {
        let has = |id| {
            labels.iter().all(|(key, value)| self.node(id).spec.labels.get(key) == Some(value))
        };
        self.node_id(node).is_some_and(has)
    }

    /// Each node's metrics: the node, the metric, its value and when it was sampled.
    pub fn readings(&self) -> impl Iterator<Item = (&str, &str, f64, Timestamp)> {
        self.nodes().flat_map(Node::readings)
    }

    pub fn readings_of(&self, node: &str) -> impl Iterator<Item = (&str, &str, f64, Timestamp)> {
        self.node_id(node).into_iter().flat_map(|id| self.node(id).readings())
    }

    /// Summed over the nodes that are not down, by resource.
    pub fn usage(&self) -> BTreeMap<&str, Usage> {
        usage_of(self.nodes().filter(|node| node.spec.status() != Status::Down))
    }

    pub fn node_usage(&self, node: &str) -> BTreeMap<&str, Usage> {
        usage_of(self.node_id(node).map(|id| self.node(id)))
    }

    /// Everything in the fleet, in an order that depends on names alone.
    pub fn to_spec(&self) -> FleetSpec {
        FleetSpec {
            nodes: self.nodes_by_name().map(Node::to_spec).collect(),
            profiles: self.profiles.values().cloned().collect(),
            links: self.links().collect(),
            experience: self.experience_specs(),
            queues: self.queue_records(),
            workloads: self.workloads.all().map(Workload::to_spec).collect(),
            allocations: self
                .workload_specs()
                .flat_map(|spec| self.allocations(&spec.name))
                .collect(),
        }
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn has_standbys(&self) -> bool {
        self.standbys > 0
    }

    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.row()]
    }

    pub(crate) fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_index.get(name).copied()
    }

    pub(crate) fn name(&self, id: NodeId) -> &str {
        &self.node(id).spec.name
    }

    /// In row order.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(|node| &**node)
    }

    /// In order of name.
    pub(crate) fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        self.node_ids.values().copied()
    }

    pub(crate) fn nodes_by_name(&self) -> impl Iterator<Item = &Node> {
        self.node_ids.values().map(|&id| self.node(id))
    }

    /// Each replica of `workload` as its node has it, in order.
    pub(crate) fn residents_of<'a>(
        &'a self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = (&'a Resident, NodeId)> {
        workload.replicas.iter().filter_map(|&(replica, node)| {
            Some((self.node(node).resident(&workload.spec.name, replica)?, node))
        })
    }

    pub(crate) fn workloads(&self) -> &Workloads {
        &self.workloads
    }
}
