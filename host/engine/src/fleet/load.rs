//! Builds a fleet from a whole declaration.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::{Change, ChangeError, Fleet};
use crate::base::Timestamp;
use crate::base::wording::clipped;
use crate::model::spec::numbered;
use crate::model::spec::{
    FleetSpec, NodeSpec, Status, Toleration, TolerationOperator, WorkloadSpec,
};

pub(crate) const PROBE: &str = "billet-probe";

/// An entry of a [`FleetSpec`], by its section and index, so that a reader can say which line it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item(pub Section, pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Nodes,
    Links,
    Profiles,
    Experience,
    Workloads,
    Allocations,
}

impl Section {
    /// Each with its key in a file, and what messages call an entry.
    pub const ALL: [(Self, &str, &str); 6] = [
        (Self::Nodes, "nodes", "node"),
        (Self::Links, "links", "link"),
        (Self::Profiles, "profiles", "profile of"),
        (Self::Experience, "experience", "experience of"),
        (Self::Workloads, "workloads", "workload"),
        (Self::Allocations, "allocations", "allocation of"),
    ];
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
    /// Refuses two entries for the same thing.
    pub fn check_unique(&self) -> Result<(), SpecError> {
        let nodes = self.nodes.iter().map(|it| (&*it.name, Some(())));
        refuse_repeats(nodes, Section::Nodes, "duplicate name")?;
        let links = self.links.iter().map(|it| it.ends().map_or(("", None), |[a, b]| (a, Some(b))));
        refuse_repeats(links, Section::Links, "duplicate link")?;
        let workloads = self.workloads.iter().map(|it| (&*it.name, Some(())));
        refuse_repeats(workloads, Section::Workloads, "duplicate name")?;
        let profiles = self.profiles.iter().map(|it| (&*it.workload, Some(&it.node)));
        refuse_repeats(profiles, Section::Profiles, "duplicate profile")?;
        let experience = self.experience.iter().map(|it| (&*it.node, Some(&it.workload)));
        refuse_repeats(experience, Section::Experience, "duplicate entry")?;
        let allocations = self.allocations.iter().map(|it| (&*it.workload, it.replica));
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
        for workload in self.workloads.iter().filter(|it| !it.finished.is_empty()) {
            finished.insert(
                workload.name.clone(),
                workload.finished.iter().map(|it| it.replica).collect(),
            );
        }
        let allocations = numbered(self.allocations, &finished);
        section(Section::Nodes, self.nodes.into_iter().enumerate(), |it| {
            (it.name.clone(), Change::PutNode(Box::new(it)))
        })
        .chain(section(Section::Links, self.links.into_iter().enumerate(), |it| {
            (it.between.join(" – "), Change::PutLink(it))
        }))
        .chain(section(Section::Profiles, self.profiles.into_iter().enumerate(), |it| {
            (it.workload.clone(), Change::PutProfile(it))
        }))
        .chain(section(Section::Experience, self.experience.into_iter().enumerate(), |it| {
            (it.node.clone(), Change::PutExperience(Box::new(it)))
        }))
        .chain(section(Section::Workloads, self.workloads.into_iter().enumerate(), |it| {
            (it.name.clone(), Change::PutWorkload(Arc::new(it)))
        }))
        .chain(section(Section::Allocations, allocations, |it| {
            (it.workload.clone(), Change::Allocate(it))
        }))
    }
}

impl Fleet {
    /// Adds a workload that any open node takes, and a node if none is open, so that placing it
    /// has every scorer run. Returns the name of both.
    pub fn add_probe(&mut self, now: Timestamp) -> Result<&'static str, ChangeError> {
        if !self.nodes().any(|node| node.spec.status() == Status::Ready && node.spec.is_eligible())
        {
            self.apply(
                Change::PutNode(Box::new(NodeSpec {
                    name: PROBE.to_owned(),
                    ..NodeSpec::default()
                })),
                now,
            )?;
        }
        if self.workload_spec(PROBE).is_some() {
            self.apply(Change::RemoveWorkload(PROBE.to_owned()), now)?;
        }
        let tolerations =
            vec![Toleration { operator: TolerationOperator::Exists, ..Toleration::default() }];
        let workload =
            WorkloadSpec { name: PROBE.to_owned(), tolerations, ..WorkloadSpec::default() };
        self.apply(Change::PutWorkload(Arc::new(workload)), now).map(|()| PROBE)
    }

    /// The result does not depend on the order of the entries. Metrics without a time date from `now`.
    pub fn load(spec: FleetSpec, now: Timestamp) -> Result<Self, SpecError> {
        spec.check_unique()?;
        let mut fleet = Self::for_loading();
        for (item, name, change) in spec.into_changes() {
            fleet
                .apply(change, now)
                .map_err(|error| SpecError::new(item, &name, error.to_string()))?;
        }
        Ok(fleet)
    }

    /// As [`Fleet::load`], for what a user wrote. A server's own state may lack an anchor, since a
    /// mirrored or expiring one can go at any time.
    pub fn load_checked(spec: FleetSpec, now: Timestamp) -> Result<Self, SpecError> {
        let dependants = spec.workloads.iter().enumerate().filter(|(_, it)| it.anchor().is_some());
        let dependants: Vec<_> = dependants.map(|(index, it)| (index, it.name.clone())).collect();
        let fleet = Self::load(spec, now)?;
        for (index, name) in dependants {
            let checked =
                fleet.workload_spec(&name).map_or(Ok(()), |spec| fleet.check_anchor(spec));
            checked
                .map_err(|cause| SpecError::new(Item(Section::Workloads, index), &name, cause))?;
        }
        Ok(fleet)
    }
}
