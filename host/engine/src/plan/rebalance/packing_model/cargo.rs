//! Sorts what is on each node into what may move, and what pins the node.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::{Fleet, NodeId, Resident};
use crate::model::plan::Pin;
use crate::model::spec::{Status, WorkloadSpec};
use crate::plan::packing::BinId;
use crate::plan::rebalance::groups::{self, Replica};
use crate::plan::rebalance::{Planning, blockers};
use crate::schedule::Pass;

/// What one item stands for.
pub(in crate::plan::rebalance) enum Cargo {
    /// One replica; or those of an anchor on one node, and then their dependants.
    Replicas(Vec<Replica>),
    Standby(Replica),
    /// A replica that has no node yet.
    Pending(Arc<WorkloadSpec>),
}

impl Cargo {
    pub fn moves(&self) -> usize {
        match self {
            Self::Replicas(replicas) => replicas.len(),
            Self::Standby(_) => 1,
            Self::Pending(_) => 0,
        }
    }

    /// The workload of each replica that would run where the item is.
    pub fn running(&self) -> Vec<&Arc<WorkloadSpec>> {
        match self {
            Self::Replicas(replicas) => replicas.iter().map(|replica| &replica.spec).collect(),
            Self::Standby(_) => Vec::new(),
            Self::Pending(spec) => vec![spec],
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Replicas(replicas) => replica_name(&replicas[0].spec, replicas[0].number),
            Self::Standby(Replica { spec, number }) => standby_name(spec, *number),
            Self::Pending(spec) => spec.name.clone(),
        }
    }
}

/// What another system runs has one replica, and is known by its own name.
fn replica_name(spec: &WorkloadSpec, number: u32) -> String {
    match spec.run_by() {
        Some(_) if number == 0 => spec.name.clone(),
        _ => format!("{}/{number}", spec.name),
    }
}

fn standby_name(spec: &WorkloadSpec, number: u32) -> String {
    format!("the standby of {}", replica_name(spec, number))
}

pub(super) struct Survey {
    /// Each with its bin, and the unit that it moves with.
    pub found: Vec<(BinId, Cargo, Option<usize>)>,
    /// By bin.
    pub pins: Vec<Option<Pin>>,
}

impl Survey {
    fn pin(&mut self, fleet: &Fleet, node: (BinId, NodeId), replica: String, cause: String) {
        let (bin, id) = node;
        let node = fleet.name(id).to_owned();
        self.pins[bin].get_or_insert(Pin { node, replica: Some(replica), cause, immovable: true });
    }
}

/// Looks at the nodes that are ready. The others are left to the scheduling pass.
pub(super) fn survey(pass: &Pass, planning: &Planning, nodes: &[NodeId]) -> Survey {
    let fleet = pass.fleet();
    let mut survey = Survey { found: Vec::new(), pins: vec![None; nodes.len()] };
    for (bin, &id) in nodes.iter().enumerate() {
        let node = fleet.node(id);
        if node.spec.status() != Status::Ready {
            continue;
        }
        for group in colocated_groups(fleet, id) {
            let mut blocked = group.iter().filter_map(|resident| {
                let cause = blocker(pass, planning, &resident.workload, resident.replica)?;
                Some((replica_name(&resident.workload, resident.replica), cause))
            });
            if let Some((replica, cause)) = blocked.next() {
                survey.pin(fleet, (bin, id), replica, cause);
                continue;
            }
            let replicas = group.iter().map(|resident| Replica {
                spec: resident.workload.clone(),
                number: resident.replica,
            });
            survey.found.push((bin, Cargo::Replicas(replicas.collect()), None));
        }
        for standby in node.standbys() {
            let replica = Replica { spec: standby.workload.clone(), number: standby.replica };
            let mut cause = blocker(pass, planning, &replica.spec, replica.number);
            if fleet.node_status(&standby.primary) != Some(Status::Ready) {
                cause = Some(format!("{} is not ready", standby.primary));
            }
            match cause {
                Some(cause) => {
                    survey.pin(fleet, (bin, id), standby_name(&replica.spec, replica.number), cause)
                }
                None => survey.found.push((bin, Cargo::Standby(replica), None)),
            }
        }
    }
    form_units(fleet, nodes, &mut survey);
    pin_reserved_nodes(fleet, nodes, &mut survey);
    survey
}

/// Whether a replica keeps its node in use.
pub(in crate::plan::rebalance) fn occupies(resident: &Resident) -> bool {
    let spec = &resident.workload;
    let is_going = resident.is_leaving() || (spec.terminating && spec.stand_in.is_none());
    !is_going && !spec.serves_its_node()
}

/// The replicas that keep a node in use: each alone, but an anchor's with all that follow it.
fn colocated_groups(fleet: &Fleet, node: NodeId) -> Vec<Vec<&Resident>> {
    let mut groups = Vec::new();
    let mut by_root = BTreeMap::<String, Vec<&Resident>>::new();
    for resident in fleet.node(node).residents().iter().filter(|resident| occupies(resident)) {
        let spec = &resident.workload;
        if spec.anchor().is_none() && fleet.workloads().dependants(&spec.name).next().is_none() {
            groups.push(vec![resident]);
            continue;
        }
        let root = fleet.anchors(spec).last().map_or(spec.name.clone(), str::to_owned);
        by_root.entry(root).or_default().push(resident);
    }
    for mut group in by_root.into_values() {
        group.sort_by_cached_key(|resident| fleet.anchors(&resident.workload).count());
        groups.push(group);
    }
    groups
}

fn blocker(pass: &Pass, planning: &Planning, spec: &WorkloadSpec, replica: u32) -> Option<String> {
    let allocation = pass.fleet().allocation(&spec.name, replica)?;
    let placed_by = &planning.goal.placed_by;
    if spec.stand_in.is_some() {
        Some("migrating".to_owned())
    } else if placed_by.is_some() && allocation.placed_by != *placed_by {
        Some("placed by another version of a policy".to_owned())
    } else if allocation.backs_off_until(pass.now()).is_some() {
        Some("its last move failed".to_owned())
    } else {
        blockers::why_blocked(pass, spec, &allocation, planning)
    }
}

/// Numbers the gangs and lockstep groups. One that cannot move whole pins all its nodes.
fn form_units(fleet: &Fleet, nodes: &[NodeId], survey: &mut Survey) {
    let units_of = |cargo: &Cargo| {
        let mut specs = cargo.running();
        specs.retain(|spec| spec.is_own() && groups::is_all_or_nothing(spec));
        let names = specs.iter().filter_map(|spec| fleet.workloads().first_of_unit(spec));
        names.map(str::to_owned).collect::<Vec<String>>()
    };
    let is_of_one_unit = |units: &[String]| units.iter().all(|unit| *unit == units[0]);
    let mut free_replicas = BTreeMap::<String, usize>::new();
    for (_, cargo, _) in &survey.found {
        let units = units_of(cargo);
        if !units.is_empty() && is_of_one_unit(&units) {
            *free_replicas.entry(units[0].clone()).or_default() += units.len();
        }
    }
    free_replicas.retain(|unit, count| {
        fleet.workload_spec(unit).is_some_and(|spec| fleet.nodes_of_unit(spec).len() == *count)
    });
    let whole: Vec<String> = free_replicas.into_keys().collect();

    for (bin, cargo, _) in std::mem::take(&mut survey.found) {
        let units = units_of(&cargo);
        match units.first().map(|unit| whole.binary_search(unit)) {
            None => survey.found.push((bin, cargo, None)),
            Some(Ok(unit)) if is_of_one_unit(&units) => survey.found.push((bin, cargo, Some(unit))),
            Some(_) => {
                let cause = "it moves only together with replicas that may not".to_owned();
                survey.pin(fleet, (bin, nodes[bin]), cargo.name(), cause);
            }
        }
    }
}

fn pin_reserved_nodes(fleet: &Fleet, nodes: &[NodeId], survey: &mut Survey) {
    let holders = fleet.indexes.reserving.iter().filter_map(|name| fleet.workloads().get(name));
    for holder in holders {
        for name in &holder.history.reservation {
            if let Ok(bin) = nodes.binary_search_by(|&node| fleet.name(node).cmp(name)) {
                let cause = "room is kept for it".to_owned();
                survey.pin(fleet, (bin, nodes[bin]), holder.spec.name.clone(), cause);
            }
        }
    }
}
