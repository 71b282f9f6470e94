//! Counts how much of a unit each node has room for, with no trial placement.
//!
//! Every count is an upper bound. Nodes whose counts fall short cannot hold the unit. Those whose
//! counts suffice nearly always do, unless a rule keeps its replicas apart, or its members differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::limits;
use crate::base::quantity::MILLI;
use crate::decide::decision::Request;
use crate::fleet::{Fleet, Ledger, NodeId, NodeSet, Resident, charge};
use crate::model::answer::Code;
use crate::model::input::NodeText;
use crate::model::spec::WorkloadSpec;
use crate::schedule::Pass;
use crate::schedule::queue::lineup::Unit;

/// Each shape costs a decision over the whole fleet. Any further ones count only by their requests.
const SHAPES: usize = 16;

/// The members of a unit that differ in name alone, and the nodes that would take them.
pub(super) struct Shape {
    pub spec: Arc<WorkloadSpec>,
    members: u64,
    /// The replicas that they lack.
    pub wanted: u64,
    pub feasible: NodeSet,
    /// The nodes that would pass the filters, were some replicas gone.
    pub suited: NodeSet,
    /// The policy's total for each node, by row.
    totals: Vec<f64>,
}

/// An amount of room: so many replicas of each shape, then the thousandths of each resource that
/// unlike members compete for.
#[derive(Clone)]
pub(super) struct Room(pub Vec<u64>);

/// What a unit lacks, and where there is room for it.
pub(super) struct Census {
    pub shapes: Vec<Shape>,
    /// Empty if there is one shape, whose count says it all.
    pub resources: Vec<String>,
    pub need: Room,
    /// Whether a scorer's fault leaves the counts meaningless.
    pub has_faulted: bool,
    /// Whether every member is among the shapes.
    is_complete: bool,
}

impl Room {
    pub fn holds(&self, need: &Self) -> bool {
        self.0.iter().zip(&need.0).all(|(room, need)| room >= need)
    }

    /// How many times over it holds `need`, by whatever is scarcest.
    pub fn times(&self, need: &Self) -> f64 {
        self.shares(need).fold(f64::INFINITY, f64::min)
    }

    /// How much of `need` it meets, summed over its parts.
    pub fn progress(&self, need: &Self) -> f64 {
        self.shares(need).map(|share| share.min(1.0)).sum()
    }

    fn shares(&self, need: &Self) -> impl Iterator<Item = f64> {
        let needed = self.0.iter().zip(&need.0).filter(|&(_, &need)| need > 0);
        needed.map(|(&room, &need)| room as f64 / need as f64)
    }

    pub fn subtract(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = own.saturating_sub(*other);
        }
    }
}

impl Shape {
    /// A request without the filters that placing the rest of the unit could satisfy.
    pub fn request(pass: &Pass, spec: &WorkloadSpec) -> Request {
        let mut request = pass.request(spec);
        request.filters.drop_all_preferences();
        request.filters.drop(Code::Skew);
        request.filters.drop_those_met_by_mates(pass.fleet(), spec);
        request
    }

    /// The most of its replicas that its rules allow on one node.
    pub fn most_per_node(&self) -> u64 {
        let spec = &self.spec;
        let mut is_one_each = spec.has_distinct_hosts();
        for rule in &spec.anti_affinity {
            if *rule.attribute.text() == NodeText::Name
                && spec.selects(rule.selector.as_ref(), spec)
            {
                // With no selector it is about a class, and each member may be its own.
                if rule.selector.is_some() || spec.class.is_some() {
                    return 1;
                }
                is_one_each = true;
            }
        }
        if is_one_each { self.members } else { limits::REPLICAS as u64 }
    }

    /// How many of its replicas one resource of a node has room for.
    pub fn slots_by(&self, ledger: &Ledger, resource: &str) -> u64 {
        let Some(account) = ledger.account(resource) else { return 0 };
        let request = self.spec.request(resource);
        let each = charge(request, account.has_devices());
        let shared = ledger.need(&self.spec, resource) - request.milli();
        let Some(room) = account.room().checked_sub(shared) else { return 0 };
        if each == 0 {
            return self.most_per_node();
        }
        if account.has_devices() && each < MILLI {
            return account.device_free().map(|free| free / each).sum();
        }
        room / each
    }

    /// The replicas that it has room for on each of `nodes`, summed.
    fn slots<'l>(&self, ledgers: impl Iterator<Item = &'l Ledger>) -> u64 {
        let resources: Vec<&str> = self.spec.resources().collect();
        let most = self.most_per_node();
        let mut slots = 0;
        for ledger in ledgers {
            slots += resources.iter().map(|name| self.slots_by(ledger, name)).fold(most, u64::min);
        }
        slots
    }
}

impl Census {
    pub fn take(pass: &mut Pass, unit: &Unit) -> Self {
        let mut census = Self {
            shapes: Vec::new(),
            resources: Vec::new(),
            need: Room(Vec::new()),
            has_faulted: false,
            is_complete: true,
        };
        let mut requested = BTreeMap::<&str, u64>::new();
        for spec in unit {
            let workload = pass.workload(spec);
            let wanted = workload.missing().unwrap_or(usize::from(!workload.is_whole())) as u64;
            if wanted == 0 {
                continue;
            }
            for (resource, amount) in spec.demands() {
                let sum = requested.entry(resource).or_default();
                *sum = sum.saturating_add(amount.milli().saturating_mul(wanted));
            }
            census.add(pass, spec, wanted);
        }
        census.need.0.extend(census.shapes.iter().map(|shape| shape.wanted));
        if census.shapes.len() > 1 {
            for (resource, milli) in requested {
                census.resources.push(resource.to_owned());
                census.need.0.push(milli);
            }
        }
        census
    }

    fn add(&mut self, pass: &mut Pass, spec: &Arc<WorkloadSpec>, wanted: u64) {
        // What a member already has on a node can close that node to it alone.
        let is_new = |spec: &WorkloadSpec| pass.workload(spec).replicas.is_empty();
        for shape in &mut self.shapes {
            if are_alike(&shape.spec, spec) && is_new(&shape.spec) && is_new(spec) {
                shape.members += 1;
                shape.wanted += wanted;
                return;
            }
        }
        if self.shapes.len() == SHAPES {
            self.is_complete = false;
            return;
        }
        let request = Shape::request(pass, spec);
        let suited = request.filters.suited(pass.view(spec), Some(Code::AntiAffinity));
        let shape = pass.decide(&request, |decision, _| {
            self.has_faulted |= decision.failure.is_some();
            let nodes = (0..decision.view.size()).map(NodeId::at);
            Shape {
                spec: spec.clone(),
                members: 1,
                wanted,
                feasible: decision.feasible.clone(),
                suited,
                totals: nodes.map(|node| decision.total(node)).collect(),
            }
        });
        self.shapes.push(shape);
    }

    /// Whether each shape could run on one of `nodes`, were there room.
    pub fn suits(&self, nodes: &[NodeId]) -> bool {
        self.shapes.iter().all(|shape| nodes.iter().any(|&node| shape.suited.contains(node)))
    }

    /// The room that `nodes` have now.
    pub fn room(&self, fleet: &Fleet, nodes: &[NodeId]) -> Room {
        let books: Vec<_> = nodes.iter().map(|&node| (node, &fleet.node(node).ledger)).collect();
        self.room_in(&books, |shape| &shape.feasible)
    }

    /// The room that `nodes` would have without the replicas that are `gone`.
    pub fn room_without(
        &self,
        fleet: &Fleet,
        nodes: &[NodeId],
        is_gone: impl Fn(&Resident) -> bool,
    ) -> Room {
        let mut ledgers = Vec::new();
        for &node in nodes {
            let mut ledger = fleet.node(node).ledger.clone();
            for resident in fleet.node(node).residents() {
                if is_gone(resident) {
                    ledger.give_back(&resident.workload, &resident.devices);
                }
            }
            ledgers.push(ledger);
        }
        let books: Vec<_> = nodes.iter().copied().zip(&ledgers).collect();
        self.room_in(&books, |shape| &shape.suited)
    }

    fn room_in(&self, books: &[(NodeId, &Ledger)], open: fn(&Shape) -> &NodeSet) -> Room {
        let mut room = Vec::with_capacity(self.need.0.len());
        for shape in &self.shapes {
            let usable = books.iter().filter(|&&(node, _)| open(shape).contains(node));
            room.push(shape.slots(usable.map(|&(_, ledger)| ledger)));
        }
        for resource in &self.resources {
            let mut free = 0_u64;
            for &(node, ledger) in books {
                if !self.is_complete || self.shapes.iter().any(|shape| open(shape).contains(node)) {
                    let account = ledger.account(resource);
                    free = free.saturating_add(account.map_or(0, |account| account.free()));
                }
            }
            room.push(free);
        }
        Room(room)
    }

    /// Roughly the points that the policy would give `need` on `nodes`: each shape's replicas at
    /// the mean total of as many of its best nodes.
    pub fn estimate(&self, nodes: &[NodeId], need: &Room) -> f64 {
        let mut points = 0.0;
        for (shape, &wanted) in self.shapes.iter().zip(&need.0) {
            let mut totals: Vec<f64> = nodes.iter().map(|node| shape.totals[node.row()]).collect();
            totals.retain(|total| total.is_finite());
            totals.sort_unstable_by(|a, b| b.total_cmp(a));
            totals.truncate(wanted as usize);
            points += wanted as f64 * totals.iter().sum::<f64>() / totals.len().max(1) as f64;
        }
        rounded(points)
    }
}

/// Sums that are equal but for the order of their terms must count as equal.
pub(super) fn rounded(points: f64) -> f64 {
    // Adding 0 turns −0 into 0.
    (points * 1e6).round() + 0.0
}

fn are_alike(a: &WorkloadSpec, b: &WorkloadSpec) -> bool {
    a.requests == b.requests
        && a.labels == b.labels
        && *b == WorkloadSpec { name: b.name.clone(), count: b.count, ..a.clone() }
}
