//! A fleet as users declare it. These types are the file format, field for field.

mod access;
mod failed_moves;
mod link;
mod node;
mod numbering;
mod ownership;
mod physics;
mod profile;
mod queue;
mod rules;
mod selector;
mod size;
mod together;
mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use access::Access;
pub use failed_moves::FailedMoves;
pub use link::LinkSpec;
pub use node::{Effect, NodeSpec, SampledAt, Status, Taint};
pub use numbering::in_settling_order;
pub(crate) use numbering::numbered;
pub use ownership::{Mobility, MoveCause, OnEviction, Owner, StandIn};
pub use physics::{Power, Thermal};
pub use profile::{ExperienceSpec, ProfileSpec, Run, Tallies, Tally};
pub(crate) use queue::find_cycle;
pub use queue::{DEFAULT_QUEUE, QueueSpec, RecentUse, parents_first};
pub use rules::{Affinity, AntiAffinity, Honoured, Spread, Toleration, TolerationOperator};
pub use selector::{Requirement, Selector, Tests};
pub use size::{OnResize, Size};
pub use together::{AffinityTo, Within};
pub use workload::{
    Finished, Kind, ReservationTerms, ScaleDown, Shared, StandbySpec, WorkloadSpec,
};

use crate::base::{Quantity, Span, Timestamp, limits};
use crate::model::answer::Removal;

/// Label values, by key.
pub type Labels = BTreeMap<String, String>;
/// Amounts, by the name of the resource.
pub type Resources = BTreeMap<String, Quantity>;
/// Lists of items, such as images, by the name of the set.
pub type Sets = BTreeMap<String, Vec<String>>;
/// The indices of the devices that a replica holds, by resource.
pub type Devices = BTreeMap<String, Vec<u32>>;

/// A whole fleet, or a part of one, as a fleet file declares it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct FleetSpec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<ProfileSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub experience: Vec<ExperienceSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<QueueSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<WorkloadSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocations: Vec<AllocationSpec>,
}

/// A replica that is already on a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllocationSpec {
    pub workload: String,
    /// The lowest free number if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<u32>,
    pub node: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: Devices,
    /// What it still runs with, if its workload has since been declared larger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Arc<Size>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<String>,
    /// If left out, the replica is taken to be older than every metric.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_at: Option<Timestamp>,
    /// How long outcomes had taught to expect it to run, if its workload gives no `duration`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learned_duration: Option<Span>,
    /// The version of a server's policy that chose its node, such as `default@3`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_by: Option<String>,
    /// The node that it is still leaving, and also takes room on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrating_from: Option<String>,
    /// What it holds on that node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub migrating_from_devices: Devices,
    /// What it runs with there, if its workload has since been declared larger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrating_from_size: Option<Arc<Size>>,
    /// The standby that it is still leaving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrating_from_standby: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<Moved>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_moves: Option<FailedMoves>,
}

/// What the rebalancer remembers of a replica, so that it does not move it back and forth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Moved {
    pub at: Timestamp,
    /// The nodes that it has left, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    pub objective: String,
}

impl Moved {
    pub(crate) fn check(&self) -> Result<(), String> {
        limits::at_most(self.from.len(), limits::MOVES_REMEMBERED, "nodes under moved")
    }
}

impl FleetSpec {
    /// How many entries it has, in all sections.
    pub fn entries(&self) -> usize {
        let Self { nodes, links, profiles, experience, queues, workloads, allocations } = self;
        nodes.len()
            + links.len()
            + profiles.len()
            + experience.len()
            + queues.len()
            + workloads.len()
            + allocations.len()
    }

    pub fn extend(
        &mut self,
        Self { nodes, links, profiles, experience, queues, workloads, allocations }: Self,
    ) {
        self.nodes.extend(nodes);
        self.links.extend(links);
        self.profiles.extend(profiles);
        self.experience.extend(experience);
        self.queues.extend(queues);
        self.workloads.extend(workloads);
        self.allocations.extend(allocations);
    }
}

impl AllocationSpec {
    pub fn removal(self, reason: &str) -> Removal {
        let Self { workload, replica, node, .. } = self;
        Removal { workload, replica: replica.unwrap_or_default(), node, reason: reason.to_owned() }
    }
}

pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    if name.trim().is_empty() {
        return Err(format!("{what} is empty"));
    }
    if name.len() > limits::NAME_BYTES {
        return Err(format!("{what} is over the limit of {} bytes", limits::NAME_BYTES));
    }
    if name.chars().any(char::is_control) {
        return Err(format!("{what} {name:?} holds a control character"));
    }
    Ok(())
}

pub fn check_metrics(metrics: &BTreeMap<String, f64>) -> Result<(), String> {
    check_keys("a metric name", metrics)?;
    match metrics.iter().find(|(_, value)| !value.is_finite()) {
        Some((metric, _)) => Err(format!("metric {metric:?} is not a finite number; leave it out")),
        None => Ok(()),
    }
}

fn check_keys<T>(what: &str, map: &BTreeMap<String, T>) -> Result<(), String> {
    limits::at_most(map.len(), limits::KEYS, "keys in one mapping")?;
    for key in map.keys() {
        check_name(what, key)?;
    }
    Ok(())
}

pub(crate) fn check_range(what: &str, value: f64, low: f64, high: f64) -> Result<(), String> {
    if !(low..=high).contains(&value) {
        let value = if value.abs() < 1e16 { value.to_string() } else { format!("{value:e}") };
        return Err(format!("{what} is {value}; it must be from {low} to {high}"));
    }
    Ok(())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
