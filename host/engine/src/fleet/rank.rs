//! The order in which workloads get their turn, and the anchors that it rests on.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::wording::suggestion;
use crate::base::{Timestamp, limits};
use crate::fleet::{Fleet, Workload};
use crate::model::spec::{Kind, WorkloadSpec};

/// A workload's place in the scheduling order. Lower goes first. The workloads of a gang have one
/// rank between them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    priority: Reverse<i32>,
    /// How many anchors must be placed before it.
    depth: usize,
    /// A system workload goes first: it needs one node in particular, and the others can choose.
    is_system: Reverse<bool>,
    /// What its policy's `order` gives it, in a form that sorts.
    points: Reverse<i64>,
    /// One with no known time has been there all along.
    submitted_at: Option<Timestamp>,
    /// Of a gang, its first member's.
    pub name: Arc<str>,
}

impl Rank {
    /// The highest among itself, its gang and all that is colocated with either.
    pub fn priority(&self) -> i32 {
        self.priority.0
    }

    /// Whether it has the better claim to reserved room. Depth is left out, or a workload that
    /// follows an anchor could starve.
    pub fn is_owed_before(&self, other: &Self) -> bool {
        (self.priority, self.points, self.submitted_at, &self.name)
            < (other.priority, other.points, other.submitted_at, &other.name)
    }

    /// Settles a tie between two queues.
    pub fn is_older_than(&self, other: &Self) -> bool {
        (self.submitted_at, &self.name) < (other.submitted_at, &other.name)
    }

    /// Whether anchors or system workloads put one of the two first.
    pub fn differs_in_kind(&self, other: &Self) -> bool {
        (self.depth, self.is_system) != (other.depth, other.is_system)
    }

    pub fn submitted_at(&self) -> Option<Timestamp> {
        self.submitted_at
    }

    pub fn with_points(self, points: f64) -> Self {
        // The bits of a float that is not negative sort as the float does.
        let size = points.abs().to_bits() as i64;
        Self { points: Reverse(if points < 0.0 { -size } else { size }), ..self }
    }

    /// With only its time of submission and its name left to count.
    pub fn by_arrival(self) -> Self {
        Self { priority: Reverse(0), depth: 0, is_system: Reverse(false), ..self }
    }
}

/// Works out ranks, each gang's once. It holds while no workload is declared or removed.
#[derive(Default)]
pub(crate) struct Ranks {
    gangs: HashMap<String, Rank>,
}

/// Tells gangs and lone workloads apart.
fn unit_key(spec: &WorkloadSpec) -> (bool, &str) {
    (spec.gang().is_some(), spec.gang().unwrap_or(&spec.name))
}

/// Walks out from `spec`'s unit (its gang, or else itself alone) along `step`, breadth first. Level
/// n of the result has the workloads of the units that are n steps away.
fn reach<'a, I: Iterator<Item = &'a Workload>>(
    fleet: &'a Fleet,
    spec: &'a WorkloadSpec,
    step: impl Fn(&'a Workload) -> I,
) -> Vec<Vec<&'a Workload>> {
    let mut seen = BTreeSet::from([unit_key(spec)]);
    let mut levels = Vec::new();
    let mut level = fleet.workloads().unit(spec);
    while !level.is_empty() {
        let next = level
            .iter()
            .flat_map(|&workload| step(workload))
            .filter(|workload| seen.insert(unit_key(&workload.spec)));
        let next = next.flat_map(|workload| fleet.workloads().unit(&workload.spec)).collect();
        levels.push(std::mem::replace(&mut level, next));
    }
    levels
}

impl Ranks {
    pub fn of(&mut self, fleet: &Fleet, spec: &WorkloadSpec) -> Rank {
        if let Some(known) = spec.gang().and_then(|gang| self.gangs.get(gang)) {
            return known.clone();
        }
        let workloads = fleet.workloads();
        if spec.gang().is_none()
            && !workloads.has_colocation()
            && let Some(workload) = workloads.get(&spec.name)
        {
            return Rank {
                priority: Reverse(workload.spec.priority()),
                depth: 1,
                is_system: Reverse(workload.spec.kind == Kind::System),
                points: Reverse(0),
                submitted_at: workload.history.submitted_at,
                name: spec.name.as_str().into(),
            };
        }
        let below = reach(fleet, spec, |workload| workloads.dependants(&workload.spec.name));
        let above = reach(fleet, spec, |workload| {
            workload.spec.anchor().and_then(|name| workloads.get(name)).into_iter()
        });
        let unit = below.first().map_or(&[][..], Vec::as_slice);
        let highest = below.iter().flatten().map(|workload| workload.spec.priority()).max();
        let rank = Rank {
            priority: Reverse(highest.unwrap_or(spec.priority())),
            depth: above.len(),
            is_system: Reverse(unit.iter().any(|member| member.spec.kind == Kind::System)),
            points: Reverse(0),
            submitted_at: unit.iter().map(|member| member.history.submitted_at).min().flatten(),
            name: unit.first().map_or(&spec.name, |first| &first.spec.name).as_str().into(),
        };
        if let Some(gang) = spec.gang() {
            self.gangs.insert(gang.to_owned(), rank.clone());
        }
        rank
    }

    pub fn priority(&mut self, fleet: &Fleet, spec: &WorkloadSpec) -> i32 {
        let stands_alone =
            spec.gang().is_none() && fleet.workloads().dependants(&spec.name).next().is_none();
        if stands_alone { spec.priority() } else { self.of(fleet, spec).priority() }
    }
}

impl Fleet {
    /// Its anchor, that one's anchor and so on, up to one past the limit.
    pub(crate) fn anchors<'a>(&'a self, spec: &'a WorkloadSpec) -> impl Iterator<Item = &'a str> {
        let next = |name: &&str| self.workload_spec(name)?.anchor();
        std::iter::successors(spec.anchor(), next).take(limits::COLOCATION_DEPTH + 1)
    }

    /// Refuses a missing anchor, and a cycle of them.
    pub fn check_anchor(&self, spec: &WorkloadSpec) -> Result<(), String> {
        let Some(anchor) = spec.anchor() else { return Ok(()) };
        if self.workload_spec(anchor).is_none() {
            let hint = suggestion(
                anchor,
                self.workload_specs()
                    .map(|other| other.name.as_str())
                    .filter(|name| *name != spec.name),
            );
            return Err(format!(
                "its anchor is missing: there is no workload named {anchor:?}{hint}"
            ));
        }
        let chain: Vec<&str> = self.anchors(spec).collect();
        let is_mate = |name: &&&str| {
            spec.gang().is_some()
                && self.workload_spec(name).and_then(|other| other.gang()) == spec.gang()
        };
        let mut outside = chain.iter().skip_while(is_mate);
        if let Some((between, mate)) = outside.next().zip(outside.find(is_mate)) {
            return Err(format!(
                "{between} lies between it and {mate} in a chain of anchors, \
                 and so must join their gang"
            ));
        }
        let repeats = |at: &usize| chain[*at] == spec.name || chain[..*at].contains(&chain[*at]);
        match (0..chain.len()).find(repeats) {
            Some(at) => Err(format!(
                "colocate_with forms a cycle: {} → {}",
                spec.name,
                chain[..=at].join(" → ")
            )),
            None => limits::at_most(chain.len(), limits::COLOCATION_DEPTH, "anchors in a chain"),
        }
    }

    /// The names of the workloads that are colocated with `anchor`.
    pub fn dependants(&self, anchor: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.workloads().dependants(anchor).map(|workload| workload.spec.name.as_str())
    }
}
