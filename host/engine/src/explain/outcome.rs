//! How good a fleet is once a policy has placed some workloads on it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::quantity::{MILLI, units};
use crate::base::{Timestamp, limits};
use crate::decide::policy::Policy;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, Node};
use crate::model::plugin::Fault;
use crate::model::spec::{Power, Status};

/// The first of these that any node has is the zone.
const ZONE_LABELS: [&str; 3] = ["zone", "topology.kubernetes.io/zone", "datacenter"];
const GPU: &str = "gpu";

/// The measures by which two policies' results are compared. For each, less is better. One that does
/// not apply is left out.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct PolicyOutcome {
    /// Replicas of any workload that have no node.
    pub unplaced: usize,
    /// Nodes that hold a replica.
    pub nodes_used: usize,
    /// Free GPUs that a replica which asks for GPUs could not use, averaged over the declared ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stranded_gpus: Option<f64>,
    /// Of the placed workloads' classes that have several replicas, the share of the replicas that
    /// are in their class's fullest zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fullest_zone_percent: Option<f64>,
    /// What the nodes would draw, by their `power` models or a typical server's.
    pub expected_watts: f64,
    /// The temperature that the hottest node would come to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_peak_temp_c: Option<f64>,
    /// The mean temperature that the nodes would come to, over the placed workloads' replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_mean_temp_c: Option<f64>,
    /// The sum of the cost formula over the placed workloads' replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_total: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_mean: Option<f64>,
    /// Replicas whose cost is unknown. The total and the mean leave them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_unknown: Option<usize>,
}

impl PolicyOutcome {
    /// Measures `fleet`, in which `workloads` have been placed anew. `today` is the real fleet, whose
    /// load its readings go with.
    pub fn of(
        fleet: &Fleet,
        today: &Fleet,
        workloads: &[String],
        cost: Option<&Policy>,
        now: Timestamp,
    ) -> Result<Self, Fault> {
        let blank = Policy::blank();
        let view = blank.view(fleet, now, None);
        let up = || fleet.nodes_by_name().filter(|node| node.spec.status() != Status::Down);
        let temperature = |node| expected_temperature(view, node, today);
        let placed = workloads.iter().filter_map(|name| fleet.workloads().get(name));
        let replicas = placed.flat_map(|workload| &workload.replicas);
        let temperatures: Vec<f64> =
            replicas.map(|&(_, node)| temperature(fleet.node(node))).collect();
        let mut outcome = Self {
            unplaced: fleet.pending_replicas(),
            nodes_used: up().filter(|node| !node.residents().is_empty()).count(),
            stranded_gpus: stranded_gpus(view),
            fullest_zone_percent: fullest_zone_percent(fleet, workloads),
            expected_watts: up().fold(0.0, |sum, node| sum + watts(node)),
            expected_peak_temp_c: up().map(temperature).reduce(f64::max),
            expected_mean_temp_c: mean(&temperatures),
            ..Self::default()
        };
        if let Some(cost) = cost {
            let mut costs = Vec::new();
            for workload in workloads {
                costs.extend(cost.costs(fleet, workload, now)?);
            }
            let all = costs.len();
            costs.retain(|cost| !cost.is_nan());
            outcome.cost_mean = mean(&costs);
            outcome.cost_total = outcome.cost_mean.map(|_| costs.iter().sum());
            outcome.cost_unknown = Some(all - costs.len());
        }
        Ok(outcome)
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}

fn watts(node: &Node) -> f64 {
    let power = node.spec.power.unwrap_or(Power::TYPICAL);
    if node.residents().is_empty() {
        return power.off();
    }
    let used = |resource| node.ledger.account(resource).map_or(0.0, |account| units(account.used));
    let cores = node.ledger.account("cpu").map_or(0.0, |account| account.physical.units());
    let load = if cores > 0.0 { (used("cpu") / cores).min(1.0) } else { 0.0 };
    power.awake(load, used(GPU))
}

/// Its fresh reading, moved by the change in its power; or with no reading, its model's figure.
fn expected_temperature(view: FleetView, node: &Node, today: &Fleet) -> f64 {
    let thermal = node.spec.thermal.unwrap_or_default();
    let reading = view.fresh_reading(node, "temp");
    match reading.zip(today.node_id(&node.spec.name)) {
        Some((reading, id)) => {
            reading + thermal.degrees_per_watt() * (watts(node) - watts(today.node(id)))
        }
        None => thermal.ambient() + thermal.degrees_per_watt() * watts(node),
    }
}

/// A shape can use no GPU of a node that it does not fit, nor a device with too little left.
fn stranded_gpus(view: FleetView) -> Option<f64> {
    let fleet = view.fleet;
    let all = fleet.workloads().demand.shapes();
    let mut shapes: Vec<_> = all.filter(|shape| shape.example.request(GPU).milli() > 0).collect();
    shapes.sort_by_key(|shape| Reverse(shape.replicas));
    shapes.truncate(limits::MIX_SHAPES);
    let replicas: u64 = shapes.iter().map(|shape| shape.replicas).sum();
    if replicas == 0 {
        return None;
    }

    let mut weighted_milli = 0;
    for shape in shapes {
        let suited = view.suiting(&shape.example);
        let least_useful = shape.example.request(GPU).milli().min(MILLI);
        for id in fleet.node_ids().filter(|&id| !fleet.roster().down.contains(id)) {
            let ledger = &fleet.node(id).ledger;
            let Some(gpus) = ledger.account(GPU) else { continue };
            let stranded = if suited.contains(id) && ledger.fits(&shape.example) {
                gpus.device_free().filter(|&free| free < least_useful).sum()
            } else {
                gpus.free()
            };
            weighted_milli += u128::from(stranded) * u128::from(shape.replicas);
        }
    }
    Some(units(weighted_milli) / replicas as f64)
}

fn fullest_zone_percent(fleet: &Fleet, workloads: &[String]) -> Option<f64> {
    let label = ZONE_LABELS.into_iter().find(|&key| fleet.roster().label_keys.contains_key(key))?;
    let specs = workloads.iter().filter_map(|name| fleet.workload_spec(name));
    let mut classes: Vec<&str> = specs.map(|spec| spec.class()).collect();
    classes.sort_unstable();
    classes.dedup();

    let mut in_fullest = 0;
    let mut all = 0;
    for class in classes {
        let mut by_zone = BTreeMap::new();
        for (node, count) in fleet.replicas_of_class(class) {
            *by_zone.entry(fleet.node(node).spec.labels.get(label)).or_insert(0) += count;
        }
        let replicas: u32 = by_zone.values().sum();
        if replicas > 1 {
            in_fullest += by_zone.into_values().max().unwrap_or(0);
            all += replicas;
        }
    }
    if all == 0 {
        return None;
    }
    Some(100.0 * f64::from(in_fullest) / f64::from(all))
}
