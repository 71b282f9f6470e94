//! Turns requests and free room into the sizes of items and the capacities of bins.

use std::collections::BTreeSet;

use super::{Cargo, ceilings};
use crate::base::Quantity;
use crate::base::quantity::MILLI;
use crate::fleet::{Fleet, Node, NodeId, charge};
use crate::model::spec::{Status, WorkloadSpec};
use crate::plan::packing::{Bin, Devices, Problem, Total};
use crate::schedule::Pass;

/// Amounts are kept below two to this power, which leaves a float room for their sums.
const AMOUNT_BITS: u32 = 48;
const MOST_SLOTS: u64 = 4;

/// One way to measure one resource.
struct Dimension {
    resource: String,
    measure: Measure,
}

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Pooled,
    /// Thousandths of devices, where a request of 1 or more takes whole ones.
    Devices,
    /// A sum does not show that shares must each fit on one device. So a device also counts as this
    /// many slots. With one, a share of over a half takes it. With two, one of over a third takes
    /// one, and one of over two thirds takes both; and so on.
    Slots(u64),
}

impl Dimension {
    fn of_request(&self, request: Quantity) -> u64 {
        match self.measure {
            Measure::Pooled => request.milli(),
            Measure::Devices => charge(request, true),
            Measure::Slots(slots) if request >= Quantity::ONE => {
                slots * (charge(request, true) / MILLI)
            }
            Measure::Slots(slots) => (request.milli() * (slots + 1)).saturating_sub(1) / MILLI,
        }
    }

    fn of_replica(&self, spec: &WorkloadSpec) -> u64 {
        self.of_request(spec.request(&self.resource))
    }

    fn of_cargo(&self, cargo: &Cargo) -> u64 {
        match cargo {
            Cargo::Standby(replica) if self.measure == Measure::Pooled => {
                let mut demands = replica.spec.standby_demands();
                let held = demands.find(|&(resource, _, held)| held && resource == self.resource);
                held.map_or(0, |(_, amount, _)| amount.milli())
            }
            _ => cargo
                .running()
                .iter()
                .map(|spec| self.of_replica(spec))
                .fold(0, u64::saturating_add),
        }
    }

    /// What is free on a node; and what would be if nothing were shared or reserved for a failover.
    fn free(&self, node: &Node) -> (u64, u64) {
        let Some(account) = node.ledger.account(&self.resource) else { return (0, 0) };
        if !node.spec.is_open() {
            return (0, 0);
        }
        let requests = node.residents().iter().map(|resident| self.of_replica(&resident.workload));
        let requested = requests.fold(0, u64::saturating_add);
        if let Measure::Slots(slots) = self.measure {
            let free = (slots * account.devices.len() as u64).saturating_sub(requested);
            return (free, free);
        }
        let reserve = u64::try_from(account.reserve()).unwrap_or(u64::MAX);
        // N+1 wants more than the reserve to be free.
        let withheld = if reserve > 0 { reserve.saturating_add(1) } else { 0 };
        let has_shared = node.residents().iter().any(|resident| resident.workload.shared.is_some());
        let unshared = account.capacity.milli().saturating_sub(requested);
        (
            account.free().saturating_sub(withheld),
            if has_shared { unshared } else { account.free() },
        )
    }
}

fn dimensions(fleet: &Fleet, cargo: &[Cargo]) -> Vec<Dimension> {
    let mut resources = BTreeSet::new();
    let mut shared_out = BTreeSet::new();
    for own in cargo {
        let specs = match own {
            Cargo::Standby(replica) => vec![&replica.spec],
            _ => own.running(),
        };
        for (resource, amount) in specs.into_iter().flat_map(|spec| spec.demands()) {
            resources.insert(resource);
            if amount < Quantity::ONE {
                shared_out.insert(resource);
            }
        }
    }
    let mut dimensions = Vec::new();
    for resource in resources {
        let accounts = || fleet.nodes().filter_map(|node| node.ledger.account(resource));
        let is_devices = accounts().any(|account| account.has_devices())
            && accounts().all(|account| account.has_devices() || account.physical.is_zero());
        let mut measures = vec![if is_devices { Measure::Devices } else { Measure::Pooled }];
        if is_devices && shared_out.contains(resource) {
            measures.extend((1..=MOST_SLOTS).map(Measure::Slots));
        }
        for measure in measures {
            dimensions.push(Dimension { resource: resource.to_owned(), measure });
        }
    }
    dimensions
}

/// Gives the problem its bins, its items' sizes, and a total for each dimension.
pub(super) fn measure(pass: &mut Pass, nodes: &[NodeId], cargo: &[Cargo], problem: &mut Problem) {
    let ceilings = ceilings::find(pass, cargo);
    let fleet = pass.fleet();
    let dimensions = dimensions(fleet, cargo);
    problem.dimensions = dimensions.len();
    problem.bins = (0..=nodes.len()).map(|_| Bin { capacity: Vec::new(), cost: 0.0 }).collect();
    // The first count of slots follows the plain measure of the same devices.
    let first_slots = dimensions.iter().position(|one| one.measure == Measure::Slots(1));
    problem.devices = first_slots
        .map(|slots| devices(fleet, nodes, cargo, problem, slots - 1, &dimensions[slots].resource));
    for dimension in dimensions {
        let sizes: Vec<u64> = cargo.iter().map(|own| dimension.of_cargo(own)).collect();
        let mut free = Vec::new();
        for node in nodes {
            let (usable, most) = dimension.free(fleet.node(*node));
            let ceiling = ceilings.get(node).and_then(|ceiling| ceiling.get(&dimension.resource));
            free.push((ceiling.map_or(usable, |ceiling| ceiling.milli().min(usable)), most));
        }
        // Dropping low bits rounds no real size, since those are multiples of a high power of two.
        let largest = sizes.iter().chain(free.iter().map(|(_, most)| most)).max().unwrap_or(&0);
        let unit: u64 = 1 << (u64::BITS - largest.leading_zeros()).saturating_sub(AMOUNT_BITS);

        let mut capacities: Vec<f64> = free.iter().map(|(free, _)| (free / unit) as f64).collect();
        let mut supply: Vec<f64> = free.iter().map(|(_, most)| (most / unit) as f64).collect();
        let mut needed = 0.0;
        for (item, size) in problem.items.iter_mut().zip(sizes) {
            let size = size.div_ceil(unit) as f64;
            item.size.push(size);
            needed += size;
            if item.home < nodes.len() {
                capacities[item.home] += size;
                supply[item.home] += size;
            }
        }
        // What must leave a node that is draining or down will need room too.
        for node in fleet.nodes().filter(|node| node.spec.status() != Status::Ready) {
            let leaving = node.residents().iter().filter(|resident| {
                super::occupies(resident) && pass.may_relocate(&resident.workload)
            });
            for resident in leaving {
                needed += (dimension.of_replica(&resident.workload) / unit) as f64;
            }
        }
        capacities.push(0.0);
        supply.push(0.0);
        for (bin, capacity) in problem.bins.iter_mut().zip(capacities) {
            bin.capacity.push(capacity);
        }
        problem.totals.push(Total { name: dimension.resource, supply, needed });
    }
}

/// Which devices of `resource` are free, and which each item holds.
fn devices(
    fleet: &Fleet,
    nodes: &[NodeId],
    cargo: &[Cargo],
    problem: &Problem,
    dimension: usize,
    resource: &str,
) -> Devices {
    let mut free = vec![Vec::new(); nodes.len() + 1];
    for (free, &node) in free.iter_mut().zip(nodes) {
        let account = fleet.node(node).ledger.account(resource);
        free.extend(
            account.into_iter().flat_map(|own| own.device_free()).map(|milli| milli as f64),
        );
    }
    let mut held = vec![Vec::new(); cargo.len()];
    let mut holders = vec![Vec::new(); nodes.len() + 1];
    for (id, own) in cargo.iter().enumerate() {
        let Cargo::Replicas(replicas) = own else { continue };
        let home = problem.items[id].home;
        let node = fleet.node(nodes[home]);
        for resident in replicas.iter().filter_map(|one| node.resident(&one.spec.name, one.number))
        {
            held[id].extend(resident.devices.get(resource).into_iter().flatten());
        }
        if !held[id].is_empty() {
            holders[home].push(id);
        }
    }
    Devices { dimension, free, held, holders }
}
