//! Nomad's nodes, while the jobs are converted.
//!
//! What a job asks for and a node's own labels and resources cannot express is worked out here, for
//! each node. The answer is kept on the node as a *derived* label or resource: the label
//! `nomad/(host volume data)`, or two of the resource `nvidia/gpu`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use billet_engine::condition::{Condition, Operator};
use billet_engine::spec::NodeSpec;
use billet_engine::wording::clipped;

use super::amounts::{Units, quantity};
use super::objects::{Allocation, Device, Node};

/// The most derived labels, and the most derived resources. A node has room for 1,024 of each.
const MAX_DERIVED: usize = 500;

/// One node: Nomad's object, the spec that was made of it, and what runs on it.
pub(super) struct Member<'a> {
    pub node: &'a Node,
    pub spec: &'a mut NodeSpec,
    /// Those that take room.
    pub allocations: Vec<&'a Allocation>,
}

/// All of Nomad's nodes, and the labels and resources derived for them so far.
pub(super) struct Cluster<'a> {
    pub members: Vec<Member<'a>>,
    /// Each node's index in `members`, by its id.
    by_id: HashMap<&'a str, usize>,
    /// By what each stands for.
    labels: HashMap<String, Condition>,
    resources: BTreeSet<String>,
    /// What each rule has been converted to, by its two sides and its operator.
    pub conditions: HashMap<[String; 3], Condition>,
    /// The host networks on which jobs have asked for each static port.
    pub static_ports: BTreeMap<u32, BTreeSet<String>>,
    /// The requests that take only some of the devices of their type, by their resource.
    pub narrow_devices: BTreeMap<String, Device>,
}

impl<'a> Cluster<'a> {
    /// None unless there are nodes and all are Nomad's, since nothing can be derived for another.
    pub fn new(
        nodes: &'a [Node],
        specs: &'a mut [NodeSpec],
        allocations: impl Iterator<Item = &'a Allocation>,
    ) -> Option<Self> {
        if nodes.is_empty() || nodes.len() != specs.len() {
            return None;
        }
        let mut members = Vec::new();
        let mut by_id = HashMap::new();
        for (node, spec) in nodes.iter().zip(specs) {
            by_id.insert(node.id.as_str(), members.len());
            members.push(Member { node, spec, allocations: Vec::new() });
        }
        for allocation in allocations.filter(|allocation| allocation.is_live()) {
            if let Some(&place) = by_id.get(allocation.node_id.as_str()) {
                members[place].allocations.push(allocation);
            }
        }
        Some(Self {
            members,
            by_id,
            labels: HashMap::new(),
            resources: BTreeSet::new(),
            conditions: HashMap::new(),
            static_ports: BTreeMap::new(),
            narrow_devices: BTreeMap::new(),
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        self.members.iter().map(|member| member.node)
    }

    /// Gives each node that has a value of `what` a label for it. Returns the condition that the
    /// label is set, or None if there are too many derived labels already.
    pub fn derive_label(
        &mut self,
        what: &str,
        value: impl Fn(&Node) -> Option<String>,
    ) -> Result<Option<Condition>, String> {
        if let Some(known) = self.labels.get(what) {
            return Ok(Some(known.clone()));
        }
        if self.labels.len() == MAX_DERIVED {
            return Ok(None);
        }
        let label = format!("nomad/({})", short_name(what, self.labels.len()));
        for member in &mut self.members {
            if let Some(value) = value(member.node) {
                member.spec.labels.insert(label.clone(), value);
            }
        }
        let condition = Condition::new(label, Operator::IsSet, None)?;
        self.labels.insert(what.to_owned(), condition.clone());
        Ok(Some(condition))
    }

    /// As [`Cluster::derive_label`], for the nodes that pass a test.
    pub fn derive_flag(
        &mut self,
        what: &str,
        passes: impl Fn(&Node) -> bool,
    ) -> Result<Option<Condition>, String> {
        self.derive_label(what, |node| if passes(node) { Some("true".to_owned()) } else { None })
    }

    /// Gives each node as much of `resource` as its allocations leave `free`. Returns false if
    /// there are too many derived resources already.
    pub fn derive_resource(
        &mut self,
        resource: &str,
        free: impl Fn(&Member) -> u128,
    ) -> Result<bool, String> {
        if self.resources.contains(resource) {
            return Ok(true);
        }
        if self.resources.len() == MAX_DERIVED {
            return Ok(false);
        }
        for member in &mut self.members {
            let amount = free(member);
            if amount > 0 {
                member.spec.capacity.insert(resource.to_owned(), quantity(resource, amount)?);
            }
        }
        self.resources.insert(resource.to_owned());
        Ok(true)
    }

    /// Adds to a node's derived resources what an allocation takes as a replica of its workload.
    /// That was left out of them, and from here on the replica's requests count it.
    pub fn hand_back(&mut self, allocation: &Allocation, derived: &Units) -> Result<(), String> {
        let Some(&place) = self.by_id.get(allocation.node_id.as_str()) else { return Ok(()) };
        let capacity = &mut self.members[place].spec.capacity;
        for (resource, amount) in &derived.0 {
            let free = capacity.get(resource).map_or(0, |free| u128::from(free.milli()) / 1000);
            capacity.insert(resource.clone(), quantity(resource, free + amount)?);
        }
        Ok(())
    }
}

/// `text` as part of a name. If it has to be cut or changed, `number` keeps it apart from others.
pub(super) fn short_name(text: &str, number: usize) -> String {
    let name = clipped(text, 200).replace(char::is_control, " ");
    if name == text { name } else { format!("{name} #{number}") }
}
