//! Turns a whole declaration into the changes that build its fleet.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::base::wording::clipped;
use crate::model::change::Change;
use crate::model::spec::{FleetSpec, find_cycle, numbered, parents_first};

/// The name of the workload that tries out a policy, and of its node if it needs one.
pub(crate) const PROBE: &str = "billet-probe";

/// An entry of a [`FleetSpec`], by its section and index, so that a reader can say which line it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item(pub Section, pub usize);

/// One of the lists of a [`FleetSpec`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Nodes,
    Links,
    Profiles,
    Experience,
    Queues,
    Workloads,
    Allocations,
}

impl Section {
    /// Each with its key in a file, and what messages call an entry.
    pub const ALL: [(Self, &str, &str); 7] = [
        (Self::Nodes, "nodes", "node"),
        (Self::Links, "links", "link"),
        (Self::Profiles, "profiles", "profile of"),
        (Self::Experience, "experience", "experience of"),
        (Self::Queues, "queues", "queue"),
        (Self::Workloads, "workloads", "workload"),
        (Self::Allocations, "allocations", "allocation of"),
    ];
}

/// What is wrong with one entry of a [`FleetSpec`].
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
    pub(crate) fn new(item: Item, name: &str, cause: String) -> Self {
        let (_, _, kind) = Section::ALL[item.0 as usize];
        Self { item, first: None, subject: format!("{kind} {:?}", clipped(name, 80)), cause }
    }
}

/// `keys` has each entry's name and whatever else tells it apart, or nothing if it cannot clash.
fn refuse_repeats<'a, K: Hash + Eq>(
    keys: impl Iterator<Item = (&'a str, Option<K>)>,
    section: Section,
    cause: &str,
) -> Result<(), SpecError> {
    let mut seen = HashMap::new();
    for (index, (name, rest)) in keys.enumerate() {
        if let Some(first) = rest.and_then(|rest| seen.insert((name, rest), index)) {
            let error = SpecError::new(Item(section, index), name, cause.to_owned());
            return Err(SpecError { first: Some(Item(section, first)), ..error });
        }
    }
    Ok(())
}

impl FleetSpec {
    /// Refuses two entries for the same thing, and queues that are each other's parents.
    pub fn check_unique(&self) -> Result<(), SpecError> {
        let nodes = self.nodes.iter().map(|node| (&*node.name, Some(())));
        refuse_repeats(nodes, Section::Nodes, "duplicate name")?;
        let links =
            self.links.iter().map(|link| link.ends().map_or(("", None), |[a, b]| (a, Some(b))));
        refuse_repeats(links, Section::Links, "duplicate link")?;
        let queues = self.queues.iter().map(|queue| (&*queue.name, Some(())));
        refuse_repeats(queues, Section::Queues, "duplicate name")?;
        if let Some((at, cause)) = find_cycle(&self.queues) {
            return Err(SpecError::new(Item(Section::Queues, at), &self.queues[at].name, cause));
        }
        let workloads = self.workloads.iter().map(|spec| (&*spec.name, Some(())));
        refuse_repeats(workloads, Section::Workloads, "duplicate name")?;
        let profiles = self.profiles.iter().map(|entry| (&*entry.workload, Some(&entry.node)));
        refuse_repeats(profiles, Section::Profiles, "duplicate profile")?;
        let experience = self.experience.iter().map(|entry| (&*entry.node, Some(&entry.workload)));
        refuse_repeats(experience, Section::Experience, "duplicate entry")?;
        let allocations = self.allocations.iter().map(|entry| (&*entry.workload, entry.replica));
        refuse_repeats(allocations, Section::Allocations, "duplicate replica number")
    }

    /// The changes that build it, in order, each with its entry and that entry's name.
    pub fn into_changes(self) -> impl Iterator<Item = (Item, String, Change)> {
        fn section<T>(
            section: Section,
            entries: impl IntoIterator<Item = (usize, T)>,
            change: fn(T) -> (String, Change),
        ) -> impl Iterator<Item = (Item, String, Change)> {
            entries.into_iter().map(move |(index, entry)| {
                let (name, change) = change(entry);
                (Item(section, index), name, change)
            })
        }
        let mut finished = HashMap::new();
        for workload in self.workloads.iter().filter(|spec| !spec.finished.is_empty()) {
            finished.insert(
                workload.name.clone(),
                workload.finished.iter().map(|finished| finished.replica).collect(),
            );
        }
        let allocations = numbered(self.allocations, &finished);
        let in_order = parents_first(&self.queues).into_iter();
        let queues: Vec<_> = in_order.map(|at| (at, self.queues[at].clone())).collect();
        section(Section::Nodes, self.nodes.into_iter().enumerate(), |entry| {
            (entry.name.clone(), Change::PutNode(Box::new(entry)))
        })
        .chain(section(Section::Links, self.links.into_iter().enumerate(), |entry| {
            (entry.between.join(" – "), Change::PutLink(entry))
        }))
        .chain(section(Section::Profiles, self.profiles.into_iter().enumerate(), |entry| {
            (entry.workload.clone(), Change::PutProfile(entry))
        }))
        .chain(section(Section::Experience, self.experience.into_iter().enumerate(), |entry| {
            (entry.node.clone(), Change::PutExperience(Box::new(entry)))
        }))
        .chain(section(Section::Queues, queues, |entry| {
            (entry.name.clone(), Change::PutQueue(Box::new(entry)))
        }))
        .chain(section(Section::Workloads, self.workloads.into_iter().enumerate(), |entry| {
            (entry.name.clone(), Change::PutWorkload(Arc::new(entry)))
        }))
        .chain(section(Section::Allocations, allocations, |entry| {
            (entry.workload.clone(), Change::Allocate(entry))
        }))
    }
}
