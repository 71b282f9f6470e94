//! Builds a fleet from a whole declaration.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::{Change, ChangeError, Fleet};
use crate::Timestamp;
use crate::spec::{
    AllocationSpec, FleetSpec, NodeSpec, Status, Toleration, TolerationOperator, WorkloadSpec,
};
use crate::wording::clipped;

/// An entry of a [`FleetSpec`], by its index, so that a reader can say which line it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Node(usize),
    Profile(usize),
    Workload(usize),
    Allocation(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("{subject}: {cause}")]
pub struct SpecError {
    pub item: Item,
    /// The earlier entry that it repeats.
    pub first: Option<Item>,
    subject: String,
    cause: String,
}

impl SpecError {
    fn new(item: Item, name: &str, cause: String) -> Self {
        let kind = match item {
            Item::Node(_) => "node",
            Item::Profile(_) => "profile of",
            Item::Workload(_) => "workload",
            Item::Allocation(_) => "allocation of",
        };
        Self { item, first: None, subject: format!("{kind} {:?}", clipped(name, 80)), cause }
    }
}

/// `keys` has each entry's name and whatever else tells it apart, or nothing if it cannot clash.
fn refuse_repeats<'a, K: Hash + Eq>(
    keys: impl Iterator<Item = (&'a String, Option<K>)>,
    item: fn(usize) -> Item,
    cause: &str,
) -> Result<(), SpecError> {
    let mut seen = HashMap::new();
    for (index, (name, rest)) in keys.enumerate() {
        if let Some(first) = rest.and_then(|rest| seen.insert((name, rest), index)) {
            let error = SpecError::new(item(index), name, cause.to_owned());
            return Err(SpecError { first: Some(item(first)), ..error });
        }
    }
    Ok(())
}

impl FleetSpec {
    /// Refuses two entries for the same thing.
    pub fn check_unique(&self) -> Result<(), SpecError> {
        let nodes = self.nodes.iter().map(|it| (&it.name, Some(())));
        refuse_repeats(nodes, Item::Node, "duplicate name")?;
        let workloads = self.workloads.iter().map(|it| (&it.name, Some(())));
        refuse_repeats(workloads, Item::Workload, "duplicate name")?;
        let profiles = self.profiles.iter().map(|it| (&it.workload, Some(&it.node)));
        refuse_repeats(profiles, Item::Profile, "duplicate profile")?;
        let allocations = self.allocations.iter().map(|it| (&it.workload, it.replica));
        refuse_repeats(allocations, Item::Allocation, "duplicate replica number")
    }
}

impl Fleet {
    /// Adds a workload that any open node takes, and a node if none is open, so that placing it
    /// has every scorer run. Returns the name of both.
    pub fn add_probe(&mut self, now: Timestamp) -> Result<&'static str, ChangeError> {
        const NAME: &str = "billet-probe";
        if !self.nodes().any(|node| node.spec.status() == Status::Ready && node.spec.is_eligible())
        {
            self.apply(
                Change::PutNode(Box::new(NodeSpec {
                    name: NAME.to_owned(),
                    ..NodeSpec::default()
                })),
                now,
            )?;
        }
        if self.workload_spec(NAME).is_some() {
            self.apply(Change::RemoveWorkload(NAME.to_owned()), now)?;
        }
        let tolerations =
            vec![Toleration { operator: TolerationOperator::Exists, ..Toleration::default() }];
        let workload =
            WorkloadSpec { name: NAME.to_owned(), tolerations, ..WorkloadSpec::default() };
        self.apply(Change::PutWorkload(Arc::new(workload)), now).map(|()| NAME)
    }

    /// The result does not depend on the order of the entries. Metrics without a time date from `now`.
    pub fn load(spec: FleetSpec, now: Timestamp) -> Result<Self, SpecError> {
        spec.check_unique()?;
        let mut fleet = Self::default();
        let mut apply = |item: Item, name: String, change: Change| {
            fleet.apply(change, now).map_err(|error| SpecError::new(item, &name, error.to_string()))
        };
        for (index, node) in spec.nodes.into_iter().enumerate() {
            apply(Item::Node(index), node.name.clone(), Change::PutNode(Box::new(node)))?;
        }
        for (index, profile) in spec.profiles.into_iter().enumerate() {
            apply(Item::Profile(index), profile.workload.clone(), Change::PutProfile(profile))?;
        }
        for (index, workload) in spec.workloads.into_iter().enumerate() {
            apply(
                Item::Workload(index),
                workload.name.clone(),
                Change::PutWorkload(Arc::new(workload)),
            )?;
        }
        for (index, allocation) in in_settling_order(spec.allocations) {
            apply(
                Item::Allocation(index),
                allocation.workload.clone(),
                Change::Allocate(allocation),
            )?;
        }
        Ok(fleet)
    }
}

/// Numbers the allocations that have no number, then puts first those that name their devices,
/// so that the others are given what is left.
pub fn in_settling_order(allocations: Vec<AllocationSpec>) -> Vec<(usize, AllocationSpec)> {
    let mut entries: Vec<_> = allocations.into_iter().enumerate().collect();
    entries.sort_by(|(_, a), (_, b)| {
        let key = |it: &AllocationSpec| (it.replica.is_none(), it.replica);
        let rest = (&a.node, &a.devices, a.placed_at).cmp(&(&b.node, &b.devices, b.placed_at));
        a.workload.cmp(&b.workload).then(key(a).cmp(&key(b))).then(rest)
    });
    for group in entries.chunk_by_mut(|(_, a), (_, b)| a.workload == b.workload) {
        let taken: Vec<u32> = group.iter().filter_map(|(_, it)| it.replica).collect();
        let free = (0..).filter(|number| taken.binary_search(number).is_err());
        for ((_, unnumbered), number) in group[taken.len()..].iter_mut().zip(free) {
            unnumbered.replica = Some(number);
        }
    }
    entries.sort_by_key(|(_, it)| it.devices.is_empty());
    entries
}
