//! How evenly a fleet is loaded: a weighted sum of named parts. Lower is better.

mod health;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use health::{Conflict, Health};

pub(crate) use crate::decide::balance::{Figures, Scale, Sums, relief};
pub use crate::model::balance::{Balance, PARTS, Weights};
pub(crate) use crate::model::balance::{Demand, Load};

use crate::base::Quantity;
use crate::base::quantity::units;
use crate::fleet::Fleet;
use crate::model::spec::Status;

/// A fleet in a few figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub nodes: NodeCounts,
    pub workloads: usize,
    pub replicas: ReplicaCounts,
    /// Over the nodes that are not down.
    pub utilisation: BTreeMap<String, Utilisation>,
    pub balance: Balance,
    /// The nodes that could not take over from every one other that they stand by for.
    pub n1_failures: Vec<String>,
}

/// How many nodes have each status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeCounts {
    pub ready: usize,
    pub draining: usize,
    pub down: usize,
    /// Of any status.
    pub ineligible: usize,
}

/// How many replicas are in each state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaCounts {
    pub placed: usize,
    pub pending: usize,
    pub migrating: usize,
    pub without_standby: usize,
}

/// How much of one resource is in use, in cores, bytes or devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Utilisation {
    pub used: f64,
    pub capacity: f64,
    /// 0 where there is no capacity.
    pub share: f64,
}

impl Utilisation {
    pub fn readable(amount: f64) -> String {
        Quantity::readable((amount * 1000.0).round() as u128)
    }
}

impl Fleet {
    pub fn balance(&self, weights: &Weights) -> Balance {
        let (scale, sums) = Scale::by_part(&self.loads(), &weights.with_usual());
        let mut total = 0.0;
        let mut parts = BTreeMap::new();
        for (part, value) in scale.parts(&sums) {
            // Adding 0 turns −0 into 0.
            let value = value + 0.0;
            total += weights.of(part) * value;
            parts.insert(PARTS[part].name.to_owned(), value);
        }
        Balance { total, parts }
    }

    pub fn overview(&self, weights: &Weights) -> Overview {
        let mut nodes = NodeCounts::default();
        for node in self.nodes() {
            let spec = &node.spec;
            match spec.status() {
                Status::Ready => nodes.ready += 1,
                Status::Draining => nodes.draining += 1,
                Status::Down => nodes.down += 1,
            }
            nodes.ineligible += usize::from(!spec.is_eligible());
        }
        let mut utilisation = BTreeMap::new();
        for (resource, usage) in self.usage() {
            let used = units(usage.used);
            let capacity = units(usage.capacity);
            let share = if capacity > 0.0 { used / capacity } else { 0.0 };
            utilisation.insert(resource.to_owned(), Utilisation { used, capacity, share });
        }
        let failing = self.nodes_by_name().filter(|node| {
            node.spec.status() != Status::Down
                && node.ledger.accounts().iter().any(|account| account.fails_n1())
        });
        Overview {
            nodes,
            workloads: self.workload_count(),
            replicas: ReplicaCounts {
                placed: self.workloads().all().map(|workload| workload.replicas.len()).sum(),
                pending: self.pending_replicas(),
                migrating: self.indexes.migrating.len(),
                without_standby: self
                    .workloads()
                    .all()
                    .map(|workload| workload.missing_standbys())
                    .sum(),
            },
            utilisation,
            balance: self.balance(weights),
            n1_failures: failing.map(|node| node.spec.name.clone()).collect(),
        }
    }
}
