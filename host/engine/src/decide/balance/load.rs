//! Reads a node's [`Load`] from its record.

use super::conflicts::excess;
use crate::base::quantity::units;
use crate::fleet::{Fleet, Node};
use crate::model::balance::{Demand, Gauge, Load, RESOURCES};
use crate::model::spec::Status;

fn gauge(node: &Node, resource: &str) -> Gauge {
    let Some(account) = node.ledger.account(resource) else {
        return Gauge { capacity: 0.0, used: 0.0, per_physical: f64::NAN };
    };
    let used = units(account.used);
    if account.physical.is_zero() {
        return Gauge { capacity: 0.0, used, per_physical: f64::NAN };
    }
    Gauge { capacity: account.capacity.units(), used, per_physical: 1.0 / account.physical.units() }
}

impl Load {
    pub fn of(node: &Node) -> Self {
        let [memory, disk, cpu, spindles] = RESOURCES.map(|resource| gauge(node, resource));
        let reserved_cpu = node.spec.reserved.get("cpu").map_or(0.0, |amount| amount.units());
        let cpu_overcommit = node.spec.overcommit.get("cpu").map_or(1.0, |factor| factor.units());
        let standbys = node.standbys().iter();
        let mut accounts = node.ledger.accounts().iter();
        Self {
            is_down: node.spec.status() == Status::Down,
            memory,
            disk,
            cpu,
            spindles,
            standby_cpu: standbys.map(|standby| Demand::of(&standby.workload).standby_cpu()).sum(),
            own_cpu: reserved_cpu * cpu_overcommit,
            per_spindle: if spindles.capacity > 0.0 { 1.0 / spindles.capacity } else { f64::NAN },
            primaries: node.residents().len() as f64,
            standbys: node.standbys().len() as f64,
            reserve: node.ledger.account("memory").map_or(0.0, |account| units(account.reserve())),
            fails_otherwise: accounts
                .any(|account| &*account.resource != "memory" && account.fails_n1()),
            conflicts: excess(node) as f64,
        }
    }
}

impl Fleet {
    /// In name order, so that sums round the same way however the nodes were registered.
    pub(crate) fn loads(&self) -> Vec<Load> {
        self.nodes_by_name().map(Load::of).collect()
    }
}
