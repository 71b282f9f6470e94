//! How evenly a fleet is loaded: a weighted sum of named parts. Lower is better.

mod conflicts;
mod health;
mod load;
mod parts;
mod scale;
mod weights;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use conflicts::relief;
pub use health::{Conflict, Health};
pub(crate) use load::{Demand, Load};
pub use parts::PARTS;
pub(crate) use scale::{Figures, Scale, Sums};
pub use weights::Weights;

use crate::base::Quantity;
use crate::base::quantity::units;
use crate::decide::decision::Request;
use crate::fleet::Fleet;
use crate::fleet::NodeId;
use crate::model::spec::Status;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Balance {
    /// The weighted sum of the parts.
    pub total: f64,
    /// Before their weights: the six usual ones, and any other that has a weight.
    #[serde(flatten)]
    pub parts: BTreeMap<String, f64>,
}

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeCounts {
    pub ready: usize,
    pub draining: usize,
    pub down: usize,
    /// Of any status.
    pub ineligible: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaCounts {
    pub placed: usize,
    pub pending: usize,
    pub migrating: usize,
    pub without_standby: usize,
}

/// In cores, bytes or devices.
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
    /// In name order, so that sums round the same way however the nodes were registered.
    pub(crate) fn loads(&self) -> Vec<Load> {
        self.nodes_by_name().map(Load::of).collect()
    }

    pub fn balance(&self, weights: &Weights) -> Balance {
        let (loads, shown) = (self.loads(), weights.with_usual());
        let (scale, sums) = Scale::by_part(&loads, &shown);
        let parts = scale.parts(&sums).map(|(part, value)| (part, value + 0.0));
        let (mut total, mut named) = (0.0, BTreeMap::new());
        for (part, value) in parts {
            total += weights.of(part) * value;
            named.insert(PARTS[part].name.to_owned(), value);
        }
        Balance { total, parts: named }
    }

    pub fn overview(&self, weights: &Weights) -> Overview {
        let mut nodes = NodeCounts::default();
        for spec in self.nodes().map(|it| &it.spec) {
            *match spec.status() {
                Status::Ready => &mut nodes.ready,
                Status::Draining => &mut nodes.draining,
                Status::Down => &mut nodes.down,
            } += 1;
            nodes.ineligible += usize::from(!spec.is_eligible());
        }
        let utilisation = self.usage().into_iter().map(|(resource, it)| {
            let (used, capacity) = (units(it.used), units(it.capacity));
            (
                resource.to_owned(),
                Utilisation {
                    used,
                    capacity,
                    share: if capacity > 0.0 { used / capacity } else { 0.0 },
                },
            )
        });
        let failing = self.nodes_by_name().filter(|it| {
            it.spec.status() != Status::Down && it.ledger.accounts().iter().any(|it| it.fails_n1())
        });
        Overview {
            nodes,
            workloads: self.workload_count(),
            replicas: ReplicaCounts {
                placed: self.workloads().all().map(|it| it.replicas.len()).sum(),
                pending: self.pending_replicas(),
                migrating: self.indexes.migrating.len(),
                without_standby: self.workloads().all().map(|it| it.missing_standbys()).sum(),
            },
            utilisation: utilisation.collect(),
            balance: self.balance(weights),
            n1_failures: failing.map(|it| it.spec.name.clone()).collect(),
        }
    }

    /// For each of `nodes`, what the request's replica or standby would add to the total there.
    pub(crate) fn balance_changes(
        &self,
        request: &Request,
        weights: &Weights,
        nodes: &[NodeId],
    ) -> Vec<f64> {
        let (loads, demand, rank) =
            (self.loads(), Demand::of(&request.workload), &self.roster().rank);
        let (old, sums) = Scale::new(&loads, weights, 0.0);
        let (before, (scale, sums)) = (old.total(&sums), Scale::new(&loads, weights, 1.0));
        let change = |&node: &NodeId| {
            let load = &loads[rank[node.row()] as usize];
            let after = match request.standby_for {
                None => load.running(&demand, 1.0),
                Some(primary) => {
                    let memory = self.node(node).ledger.account("memory");
                    let kept = memory.map_or(0.0, |it| units(it.reserve_for(self.name(primary))));
                    load.standing_by(&demand, 1.0, load.reserve.max(kept + demand.reserves))
                }
            };
            scale.total_with(&sums, &scale.centred(load), &after) - before
        };
        nodes.iter().map(change).collect()
    }
}
