//! Mirrors of what other systems have placed. They count, even past capacity, and are never moved.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::answer::Removal;
use billet_engine::spec::{
    AllocationSpec, Devices, FleetSpec, Resources, WorkloadSpec, in_settling_order,
};
use billet_engine::{Change, Fleet, Timestamp};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::base::{Problem, check_name, limits};
use crate::services::Confinement;
use crate::state::{Published, State};
use crate::writer::audit::{Action, AuditEntry, Kind};
use crate::writer::{JobPriority, Transaction, Writer};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mirror {
    /// What the allocations are replicas of. Their counts are ignored.
    #[serde(default)]
    workloads: Vec<WorkloadSpec>,
    allocations: Vec<Mirrored>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mirrored {
    workload: String,
    replica: Option<u32>,
    node: String,
    #[serde(default)]
    devices: Devices,
    placed_at: Option<Timestamp>,
    /// In place of an entry under `workloads`.
    requests: Option<Resources>,
}

#[derive(Serialize, JsonSchema)]
pub struct Replaced {
    revision: Revision,
    added: usize,
    removed: Vec<Removal>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sources {
    sources: Vec<SourceSize>,
}

#[derive(Serialize, JsonSchema)]
struct SourceSize {
    name: String,
    allocations: usize,
}

fn mirrored<'a>(fleet: &'a Fleet, source: &'a str) -> impl Iterator<Item = &'a WorkloadSpec> {
    fleet.workload_specs().filter(move |spec| spec.source.as_deref() == Some(source))
}

pub fn list(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Sources>, Problem> {
    let state = published.current();
    let mut sizes = BTreeMap::<String, usize>::new();
    for spec in state.fleet.workload_specs() {
        if let Some(source) = &spec.source {
            *sizes.entry(source.clone()).or_default() +=
                state.fleet.allocations(&spec.name).count();
        }
    }
    Reply::json(&Sources {
        sources: sizes
            .into_iter()
            .map(|(name, allocations)| SourceSize { name, allocations })
            .collect(),
    })
}

pub fn get(published: Arc<Published>, call: Call<NoQuery>) -> Result<Reply<FleetSpec>, Problem> {
    let state = published.current();
    let workloads: Vec<_> = mirrored(&state.fleet, &call.name).cloned().collect();
    let allocations =
        workloads.iter().flat_map(|spec| state.fleet.allocations(&spec.name)).collect();
    Reply::tagged(
        &FleetSpec { workloads, allocations, ..FleetSpec::default() },
        Some(state.revision),
    )
}

pub fn put(
    writer: Arc<Writer>,
    call: Call<NoQuery, Json<Mirror>>,
) -> Result<Reply<Replaced>, Problem> {
    replace(&writer, &call, call.body()?)
}

pub fn delete(writer: Arc<Writer>, call: Call<NoQuery>) -> Result<Reply<Replaced>, Problem> {
    replace(&writer, &call, Mirror::default())
}

fn replace<Body>(
    writer: &Writer,
    call: &Call<NoQuery, Body>,
    mirror: Mirror,
) -> Result<Reply<Replaced>, Problem> {
    check_name("source", &call.name)?;
    let source = call.name.clone();
    let (mut workloads, allocations) = mirror.resolve(&source)?;
    let confinement = call.confinement.clone();
    if let Some(confinement) = &confinement {
        for spec in workloads.values_mut() {
            confinement.hand_down_queue(spec);
        }
    }
    let preconditions = call.preconditions();
    let (replaced, revision) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        let exists = mirrored(&txn.state.fleet, &source).next().is_some();
        preconditions.check_part(txn.state.revision, exists)?;
        let Some(confinement) = &confinement else {
            return sync(txn, &source, &workloads, &allocations);
        };
        check_lists(confinement, &txn.state, &source, &workloads)?;
        let before = txn.state.fleet.clone();
        let replaced = sync(txn, &source, &workloads, &allocations)?;
        let names = workloads.keys().map(String::as_str);
        confinement.check_overbooking(&before, &txn.state.fleet, names)?;
        confinement.check_limits(&before, &txn.state.fleet, txn.now)?;
        Ok(replaced)
    })?;
    Reply::json(&Replaced { revision, ..replaced })
}

/// Refuses to replace a list if the old one or the new one reaches outside a token's queues.
fn check_lists(
    confinement: &Confinement,
    state: &State,
    source: &str,
    workloads: &Wanted,
) -> Result<(), Problem> {
    for stored in mirrored(&state.fleet, source) {
        confinement
            .check_stored(&state.fleet, stored)
            .map_err(|problem| problem.about("source", source))?;
    }
    for spec in workloads.values() {
        confinement.check_declaration(state, spec)?;
    }
    Ok(())
}

/// The workloads that a source lists, by name.
type Wanted = BTreeMap<String, Arc<WorkloadSpec>>;

impl Mirror {
    fn resolve(self, source: &str) -> Result<(Wanted, Vec<AllocationSpec>), Problem> {
        let mut spec = FleetSpec { workloads: self.workloads, ..FleetSpec::default() };
        let mut requests: BTreeMap<_, _> = spec
            .workloads
            .iter()
            .map(|workload| (workload.name.clone(), workload.requests.clone()))
            .collect();
        for Mirrored { workload, replica, node, devices, placed_at, requests: own } in
            self.allocations
        {
            let wrong =
                |cause: &str| Err(Problem::bad_request(cause).about("allocation of", &workload));
            match (requests.get(&workload), own) {
                (None, None) => return wrong("it needs requests, or an entry under workloads"),
                (Some(known), Some(own)) if *known != own => {
                    return wrong("replicas of one workload must request the same");
                }
                (Some(_), _) => {}
                (None, Some(own)) => {
                    requests.insert(workload.clone(), own.clone());
                    spec.workloads.push(WorkloadSpec {
                        name: workload.clone(),
                        requests: own,
                        ..WorkloadSpec::default()
                    });
                }
            }
            spec.allocations.push(AllocationSpec {
                workload,
                replica,
                node,
                devices,
                placed_at,
                ..AllocationSpec::default()
            });
        }
        Problem::at_most(
            spec.allocations.len(),
            limits::MIRRORED_PER_SOURCE,
            "allocations of one source",
        )?;
        spec.check_unique().map_err(|error| Problem::bad_request(error.to_string()))?;
        let marked = |workload: WorkloadSpec| WorkloadSpec {
            source: Some(source.to_owned()),
            count: None,
            ttl: None,
            policy: None,
            standby: None,
            // A stand-in has a pod evicted, so only the server may make one.
            stand_in: None,
            ..workload.without_history()
        };
        let workloads = spec
            .workloads
            .into_iter()
            .map(|workload| (workload.name.clone(), Arc::new(marked(workload))))
            .collect();
        Ok((
            workloads,
            in_settling_order(spec.allocations)
                .into_iter()
                .map(|(_, allocation)| allocation)
                .collect(),
        ))
    }
}

/// Makes only the changes that are needed, so that a periodic sync of the same list makes no
/// revision.
fn sync(
    txn: &mut Transaction,
    source: &str,
    workloads: &Wanted,
    allocations: &[AllocationSpec],
) -> Result<Replaced, Problem> {
    let before = txn.state.fleet.clone();
    let reason = format!("it is no longer listed by {source}");
    let mut missing: BTreeMap<_, _> = allocations
        .iter()
        .map(|allocation| ((allocation.workload.clone(), allocation.replica), allocation))
        .collect();
    let mut removed = Vec::new();
    for name in mirrored(&before, source).map(|spec| &spec.name) {
        let mut is_gone = |held: &AllocationSpec| {
            let key = (held.workload.clone(), held.replica);
            let same = |listed: &&AllocationSpec| {
                listed.node == held.node
                    && (listed.devices.is_empty() || listed.devices == held.devices)
            };
            !(missing.get(&key).is_some_and(same) && missing.remove(&key).is_some())
        };
        removed.extend(
            txn.release(before.allocations(name).filter(|held| is_gone(held)).collect(), &reason)?,
        );
        if !workloads.contains_key(name) {
            txn.change(Change::RemoveWorkload(name.clone()))?;
        }
    }
    for (name, spec) in workloads {
        let about = |problem: Problem| problem.about("workload", name);
        match before.workload_spec(name) {
            Some(old) if old.source != spec.source => {
                return Err(about(Problem::conflict("the name is taken, and not by this source")));
            }
            Some(old) if old == &**spec => {}
            _ => txn
                .change(Change::PutWorkload(spec.clone()))
                .map_err(|error| about(error.into()))?,
        }
    }
    for allocation in allocations.iter().filter(|allocation| {
        missing.contains_key(&(allocation.workload.clone(), allocation.replica))
    }) {
        txn.change(Change::Allocate(allocation.clone()))
            .map_err(|error| Problem::from(error).about("allocation of", &allocation.workload))?;
    }
    if txn.has_changes() {
        let action = if workloads.is_empty() { Action::Delete } else { Action::Update };
        txn.audit.push(AuditEntry::new(action, Kind::Source, source));
    }
    let nodes: std::collections::BTreeSet<&str> =
        allocations.iter().map(|allocation| allocation.node.as_str()).collect();
    Ok(Replaced {
        revision: 0,
        added: missing.len(),
        removed,
        warnings: txn.state.fleet.overbooking(nodes).into_iter().collect(),
    })
}
