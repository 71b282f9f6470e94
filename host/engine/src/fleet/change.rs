//! The only ways in which a fleet changes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::node::Resident;
use super::{Fleet, Node, NodeId, Workload};
use crate::answer::Removal;
use crate::spec::{AllocationSpec, NodeSpec, ProfileSpec, WorkloadSpec};
use crate::wording::{counted, suggestion};
use crate::{Timestamp, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Adds a node, or declares it anew. Its replicas stay.
    PutNode(Box<NodeSpec>),
    /// The node must be empty.
    RemoveNode(String),
    /// Adds a workload, or declares it anew. Its replicas stay, and count at their new size.
    PutWorkload(Arc<WorkloadSpec>),
    /// Its replicas go with it.
    RemoveWorkload(String),
    PutProfile(ProfileSpec),
    /// Records a replica on a node, whether or not it fits: fitting is the filters' job.
    Allocate(AllocationSpec),
    Release(Removal),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ChangeError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no {kind} named {name:?}{hint}")]
    Unknown { kind: &'static str, name: String, hint: String },
    #[error("{0}")]
    Conflict(String),
}

impl From<String> for ChangeError {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

impl Fleet {
    /// Applies a change whole, or refuses it and changes nothing.
    pub fn apply(&mut self, change: Change, now: Timestamp) -> Result<(), ChangeError> {
        match change {
            Change::PutNode(spec) => self.put_node(*spec, now),
            Change::RemoveNode(name) => self.remove_node(&name),
            Change::PutWorkload(spec) => self.put_workload(spec),
            Change::RemoveWorkload(name) => self.remove_workload(&name),
            Change::PutProfile(profile) => self.put_profile(profile),
            Change::Allocate(allocation) => self.allocate(allocation),
            Change::Release(removal) => self.release(&removal.workload, removal.replica),
        }
    }

    /// Takes in one sample. Telemetry is no [`Change`], since it is not logged.
    pub fn record(
        &mut self,
        node: &str,
        metric: &str,
        value: f64,
        at: Timestamp,
    ) -> Result<(), ChangeError> {
        let unknown =
            || ChangeError::Unknown { kind: "node", name: node.to_owned(), hint: String::new() };
        let id = self.node_id(node).ok_or_else(unknown)?;
        Ok(self.edit_node(id, |node| node.record(metric, value, at))?)
    }

    pub(crate) fn require_node(&self, name: &str) -> Result<NodeId, ChangeError> {
        self.node_id(name).ok_or_else(|| ChangeError::Unknown {
            kind: "node",
            name: name.to_owned(),
            hint: suggestion(name, self.node_names()),
        })
    }

    pub(crate) fn require_workload(&self, name: &str) -> Result<&Workload, ChangeError> {
        self.workloads.get(name).ok_or_else(|| ChangeError::Unknown {
            kind: "workload",
            name: name.to_owned(),
            hint: suggestion(name, self.workload_specs().map(|spec| spec.name.as_str())),
        })
    }

    fn edit_node<T>(&mut self, id: NodeId, edit: impl FnOnce(&mut Node) -> T) -> T {
        let node = Arc::make_mut(&mut self.nodes[id.row()]);
        let result = edit(node);
        Arc::make_mut(&mut self.columns).sync(id, node);
        result
    }

    fn put_node(&mut self, spec: NodeSpec, now: Timestamp) -> Result<(), ChangeError> {
        let mut node = Node::new(spec, now)?;
        if let Some(id) = self.node_id(&node.spec.name) {
            let old = &self.nodes[id.row()];
            node.readmit(old.residents().iter().cloned());
            Arc::make_mut(&mut self.columns).redeclared(&old.spec, &node.spec);
            self.edit_node(id, |old| *old = node);
            return Ok(());
        }
        let id = NodeId::at(self.nodes.len());
        limits::at_most(id.row() + 1, limits::NODES, "nodes")?;
        let columns = Arc::make_mut(&mut self.columns);
        columns.sync(id, &node);
        columns.resized(id.row() + 1);
        self.node_ids.insert(node.spec.name.as_str().into(), id);
        self.nodes.push_back(Arc::new(node));
        Ok(())
    }

    fn remove_node(&mut self, name: &str) -> Result<(), ChangeError> {
        let id = self.require_node(name)?;
        let held = self.node(id).residents().len();
        if held > 0 {
            return Err(ChangeError::Conflict(format!(
                "node {name:?} holds {}",
                counted(held, "replica")
            )));
        }
        self.node_ids.remove(name);
        let profiles = self.profiles.keys().filter(|(_, node)| node.as_deref() == Some(name));
        for key in profiles.cloned().collect::<Vec<_>>() {
            self.profiles.remove(&key);
        }
        // The last node moves into the gap, so that columns have no holes.
        if let Some(last) = self.nodes.pop_back().filter(|last| last.spec.name != name) {
            for resident in last.residents() {
                if let Some(workload) = self.workloads.get_mut(&resident.workload.name)
                    && let Ok(at) = workload.position(resident.replica)
                {
                    workload.replicas[at].1 = id;
                }
            }
            self.node_ids.insert(last.spec.name.as_str().into(), id);
            self.edit_node(id, |gap| *gap = Arc::unwrap_or_clone(last));
        }
        Arc::make_mut(&mut self.columns).resized(self.nodes.len());
        Ok(())
    }

    fn put_workload(&mut self, spec: Arc<WorkloadSpec>) -> Result<(), ChangeError> {
        spec.check()?;
        let old = self.workloads.get(&spec.name);
        let count = |spec: &WorkloadSpec| spec.count().unwrap_or(0) as usize;
        let wanted = self.workloads.wanted() + count(&spec) - old.map_or(0, |old| count(&old.spec));
        limits::at_most(wanted, limits::REPLICAS, "replicas in all")?;
        limits::at_most(
            self.workloads.len() + usize::from(old.is_none()),
            limits::WORKLOADS,
            "workloads",
        )?;

        let replicas = old.map(|old| old.replicas.clone()).unwrap_or_default();
        for &(replica, id) in &replicas {
            self.edit_node(id, |node| {
                let resident = node.release(&spec.name, replica);
                node.readmit(resident.map(|it| Resident { workload: spec.clone(), ..it }));
            });
        }
        self.workloads.insert(Workload { spec, replicas });
        Ok(())
    }

    fn remove_workload(&mut self, name: &str) -> Result<(), ChangeError> {
        for (replica, id) in self.require_workload(name)?.replicas.clone().into_iter().rev() {
            self.edit_node(id, |node| node.release(name, replica));
        }
        self.workloads.remove(name);
        Ok(())
    }

    fn put_profile(&mut self, profile: ProfileSpec) -> Result<(), ChangeError> {
        profile.check()?;
        profile.node.as_deref().map(|node| self.require_node(node)).transpose()?;
        self.profiles.insert((profile.workload.clone(), profile.node.clone()), profile);
        Ok(())
    }

    fn allocate(&mut self, allocation: AllocationSpec) -> Result<(), ChangeError> {
        let AllocationSpec { workload: name, replica, node, devices, placed_at } = allocation;
        let (workload, id) = (self.require_workload(&name)?, self.require_node(&node)?);
        let replica = replica.or_else(|| workload.free_numbers().next()).unwrap_or_default();
        let Err(at) = workload.position(replica) else {
            return Err(ChangeError::Conflict(format!("replica {replica} is already placed")));
        };
        self.node(id).ledger.check_devices(&workload.spec, &devices)?;

        let resident = Resident { workload: workload.spec.clone(), replica, devices, placed_at };
        self.edit_node(id, |node| node.admit(resident));
        if let Some(workload) = self.workloads.get_mut(&name) {
            workload.replicas.insert(at, (replica, id));
        }
        Ok(())
    }

    fn release(&mut self, name: &str, replica: u32) -> Result<(), ChangeError> {
        let at = self.require_workload(name)?.position(replica).map_err(|_| {
            ChangeError::Conflict(format!("replica {replica} of {name:?} is not placed"))
        })?;
        if let Some((_, id)) = self.workloads.get_mut(name).map(|it| it.replicas.remove(at)) {
            self.edit_node(id, |node| node.release(name, replica));
        }
        Ok(())
    }
}
