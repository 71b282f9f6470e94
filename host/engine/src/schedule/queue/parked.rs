//! Refused workloads, kept in order and grouped by shape.
//!
//! A long line is mostly made of workloads that ask for the same thing. Once one of a shape has
//! been refused, the others need not be looked at, so a pass costs as much as the shapes that wait.

use std::hash::BuildHasher;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;

use super::lineup::Unit;
use crate::base::{Span, Timestamp};
use crate::fleet::rank::Rank;
use crate::fleet::{Fleet, Workload};
use crate::model::spec::WorkloadSpec;

/// A unit's declarations, less what tells like units apart: names, classes, labels and durations.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shape(Arc<str>);

/// One parked unit.
#[derive(Clone)]
pub(crate) struct Member {
    /// Its first workload that lacks a replica.
    pub spec: Arc<WorkloadSpec>,
    /// The shortest that any of its workloads gives.
    pub duration: Option<Span>,
    pub waiting_since: Option<Timestamp>,
    /// A hash of its classes and labels, which rules and vetoes can tell apart.
    pub identity: u64,
}

/// The parked units of one shape.
#[derive(Clone, Default)]
pub(crate) struct Group {
    pub members: OrdMap<Rank, Member>,
    /// One was refused for something that can pass with no room being made.
    pub is_restless: bool,
    /// One was free to reserve, and no node is worth waiting for, for any of this shape.
    pub cannot_reserve: bool,
}

/// Where a parked unit is, and all its workloads.
struct Spot {
    shape: Shape,
    rank: Rank,
    workloads: Vec<Arc<str>>,
}

/// All the parked units. A clone is free.
#[derive(Clone, Default)]
pub(crate) struct Parked {
    groups: OrdMap<Shape, Group>,
    spots: OrdMap<Arc<str>, Arc<Spot>>,
}

/// Whether the unit waits only for new replicas, and has a rank that no other workload bears on.
pub(crate) fn can_park(fleet: &Fleet, unit: &Unit) -> bool {
    let is_simple = |workload: &Workload| {
        let spec = &workload.spec;
        spec.count().is_some()
            && spec.standby.is_none()
            && spec.nominated_node.is_none()
            && spec.anchor().is_none()
            && workload.undersized == 0
            && !fleet.indexes.reserving.contains(spec.name.as_str())
            && fleet.dependants(&spec.name).next().is_none()
    };
    records(fleet, unit).all(is_simple) && records(fleet, unit).any(|workload| !workload.is_whole())
}

fn records<'a>(fleet: &'a Fleet, unit: &'a Unit) -> impl Iterator<Item = &'a Workload> {
    unit.iter().filter_map(|spec| fleet.workloads().get(&spec.name))
}

impl Shape {
    pub fn of(fleet: &Fleet, unit: &Unit) -> Self {
        let mut members = Vec::new();
        for workload in records(fleet, unit) {
            let spec = &workload.spec;
            // Rules count the replicas that a group has, so one that has begun is like no other.
            let has_begun = spec.gang.is_some() && unit.len() > 1 && !workload.replicas.is_empty();
            members.push(WorkloadSpec {
                name: if has_begun { spec.name.clone() } else { String::new() },
                class: None,
                job: None,
                tasks: Vec::new(),
                labels: Default::default(),
                duration: None,
                ttl: None,
                count: Some(workload.next_batch() as u32),
                gang: spec.gang.as_ref().map(|_| String::new()),
                ..WorkloadSpec::clone(spec)
            });
        }
        Self(serde_json::to_string(&members).expect("a workload is plain data").into())
    }
}

impl Member {
    fn of(fleet: &Fleet, unit: &Unit) -> Option<Self> {
        let waiting = || records(fleet, unit).filter(|workload| !workload.is_whole());
        let mut identities = Vec::new();
        for workload in records(fleet, unit) {
            let spec = &workload.spec;
            let name = (!workload.replicas.is_empty()).then_some(&spec.name);
            identities.push((name, spec.class(), &spec.labels));
        }
        Some(Self {
            spec: waiting().next()?.spec.clone(),
            duration: waiting().filter_map(|workload| workload.spec.duration).min(),
            waiting_since: waiting().filter_map(|workload| workload.history.waiting_since).min(),
            identity: foldhash::quality::FixedState::default().hash_one(identities),
        })
    }
}

impl Group {
    /// Its members that are behind `rank`, in order.
    pub fn behind(&self, rank: &Rank) -> impl Iterator<Item = (&Rank, &Member)> {
        self.members.range::<_, Rank>((Bound::Excluded(rank), Bound::Unbounded))
    }

    pub fn first(&self) -> Option<(&Rank, &Member)> {
        self.members.get_min().map(|(rank, member)| (rank, member))
    }
}

impl Parked {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Shape, &Group)> {
        self.groups.iter()
    }

    /// The shape of the unit that is ahead of all the others.
    pub fn foremost(&self) -> Option<&Shape> {
        let heads = self.groups.iter().filter_map(|(shape, group)| Some((group.first()?.0, shape)));
        heads.min_by_key(|&(rank, _)| rank).map(|(_, shape)| shape)
    }

    pub fn group(&self, shape: &Shape) -> Option<&Group> {
        self.groups.get(shape)
    }

    pub fn shape_of(&self, workload: &str) -> Option<&Shape> {
        self.spots.get(workload).map(|spot| &spot.shape)
    }

    /// Parks a unit that is not parked, and returns its group.
    pub fn insert(&mut self, fleet: &Fleet, unit: &Unit, rank: Rank) -> Option<&mut Group> {
        let member = Member::of(fleet, unit)?;
        let mut shape = Shape::of(fleet, unit);
        // The members of a group share one copy of its text.
        if let Some((known, _)) = self.groups.get_key_value(&shape) {
            shape = known.clone();
        }
        let workloads = unit.iter().map(|spec| spec.name.as_str().into()).collect();
        let spot = Arc::new(Spot { shape: shape.clone(), rank: rank.clone(), workloads });
        for name in &spot.workloads {
            self.spots.insert(name.clone(), spot.clone());
        }
        let group = self.groups.entry(shape).or_default();
        group.members.insert(rank, member);
        Some(group)
    }

    /// Takes out the unit of `workload`, if it is parked. Returns the names of its workloads.
    pub fn remove(&mut self, workload: &str) -> Vec<Arc<str>> {
        let Some(spot) = self.spots.get(workload).cloned() else { return Vec::new() };
        for name in &spot.workloads {
            self.spots.remove(name);
        }
        if let Some(group) = self.groups.get_mut(&spot.shape) {
            group.members.remove(&spot.rank);
            if group.members.is_empty() {
                self.groups.remove(&spot.shape);
            }
        }
        spot.workloads.clone()
    }
}
