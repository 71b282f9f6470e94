//! The only ways in which a fleet changes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fleet, Move, MoveEnd, Node, NodeId, Resize, StandbyChange, Touched, Workload, mark};
use crate::base::wording::{counted, suggestion};
use crate::base::{Timestamp, limits};
use crate::fleet::learning::Record;
use crate::model::answer::Removal;
use crate::model::spec::{
    AllocationSpec, Devices, ExperienceSpec, Finished, Kind, LinkSpec, NodeSpec, OnResize,
    ProfileSpec, Run, Size, Status, WorkloadSpec,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Adds a node, or declares it anew. Its replicas stay.
    PutNode(Box<NodeSpec>),
    /// The node must be empty.
    RemoveNode(String),
    /// Adds a workload, or declares it anew. Its replicas stay, and count at their new size. If that
    /// is larger, the old one stands on a node that a replica is leaving, and under `on_resize: migrate`.
    PutWorkload(Arc<WorkloadSpec>),
    /// Its replicas go with it.
    RemoveWorkload(String),
    PutLink(LinkSpec),
    RemoveLink([String; 2]),
    PutProfile(ProfileSpec),
    PutExperience(Box<ExperienceSpec>),
    Learn(Run),
    /// Drops the given and the learned profiles of a class, of a node, of the pair, or all.
    Forget {
        workload: Option<String>,
        node: Option<String>,
    },
    /// Records a replica on a node, whether or not it fits: fitting is the filters' job.
    Allocate(AllocationSpec),
    /// A migrating replica leaves both its nodes.
    Release(Removal),
    Move(Move),
    EndMove(MoveEnd),
    Resize(Resize),
    SetStandby(StandbyChange),
    FailOver(StandbyChange),
    /// A batch replica that has been released is not to be placed again.
    Finish {
        workload: String,
        replica: u32,
        success: bool,
    },
    /// Replaces the room that is kept for a waiting workload: one node for each replica.
    Reserve {
        workload: String,
        nodes: Vec<String>,
    },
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
    pub fn apply(&mut self, mut change: Change, now: Timestamp) -> Result<(), ChangeError> {
        use Change as C;
        change.clamp_times(now);
        if matches!(
            change,
            C::PutNode(_)
                | C::RemoveNode(_)
                | C::PutProfile(_)
                | C::PutExperience(_)
                | C::Forget { .. }
        ) {
            self.estimates = Arc::default();
        }
        if matches!(change, C::PutProfile(_) | C::PutExperience(_) | C::Learn(_) | C::Forget { .. })
        {
            self.agenda.has_new_readings |= !self.agenda.restless.is_empty();
        }
        match change {
            C::PutNode(spec) => self.put_node(*spec, now)?,
            C::RemoveNode(name) => self.remove_node(&name, now)?,
            C::PutWorkload(spec) => self.put_workload(spec, now)?,
            C::RemoveWorkload(name) => self.remove_workload(&name, now)?,
            C::PutLink(link) => self.put_link(&link)?,
            C::RemoveLink([a, b]) => self.remove_link(&a, &b),
            C::PutProfile(profile) => self.put_profile(profile)?,
            C::PutExperience(spec) => self.put_experience(*spec)?,
            C::Learn(run) => self.learn(&[run], now)?,
            C::Forget { workload, node } => self.forget(workload.as_deref(), node.as_deref(), now),
            C::Allocate(allocation) => self.allocate(allocation, now)?,
            C::Release(removal) => self.release(&removal.workload, removal.replica, now)?,
            C::Move(start) => self.start_move(start, now)?,
            C::EndMove(end) => self.end_move(&end, now)?,
            C::Resize(resize) => self.resize(resize, now)?,
            C::SetStandby(change) => self.set_standby(change, now)?,
            C::FailOver(change) => self.fail_over(change, now)?,
            C::Finish { workload, replica, success } => {
                self.finish(&workload, Finished { replica, success }, now)?
            }
            C::Reserve { workload, nodes } => {
                self.require_workload(&workload)?;
                self.reserve(&workload, nodes);
            }
        }
        Ok(())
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

    /// `edit` says what it has changed.
    pub(super) fn edit_node(&mut self, id: NodeId, edit: impl FnOnce(&mut Node) -> Touched) {
        let node = Arc::make_mut(&mut self.nodes[id.row()]);
        let touched = edit(node);
        Arc::make_mut(&mut self.columns).sync(id, node, touched);
        if touched != Touched::RESIDENTS {
            self.agenda.has_new_readings |= !self.agenda.restless.is_empty();
        }
        if touched != Touched::SAMPLE_TIME {
            self.journal.note(id, touched, self.nodes.len());
        }
    }

    fn index_node(&mut self, name: &str, id: NodeId) {
        let name = Arc::<str>::from(name);
        self.node_index.insert(name.clone(), id);
        self.node_ids.insert(name, id);
    }

    fn replace_node(&mut self, id: NodeId, node: Node) {
        self.edit_node(id, |old| {
            *old = node;
            Touched::DECLARATION
        });
    }

    /// No column is made from a node's learned record.
    pub(crate) fn set_node_record(&mut self, id: NodeId, record: Option<Record>) {
        match (&mut Arc::make_mut(&mut self.nodes[id.row()]).record, record) {
            (Some(old), Some(new)) => **old = new,
            (slot, record) => *slot = record.map(Box::new),
        }
    }

    fn put_node(&mut self, spec: NodeSpec, now: Timestamp) -> Result<(), ChangeError> {
        let mut node = Node::new(spec, now)?;
        let known = self.node_id(&node.spec.name);
        limits::at_most(self.nodes.len() + usize::from(known.is_none()), limits::NODES, "nodes")?;
        mark(&mut self.agenda.closed, &node.spec.name, node.spec.status() != Status::Ready);
        mark(&mut self.agenda.opened, &node.spec.name, true);
        if let Some(id) = known {
            self.agenda.suspect.add(&node.spec.name);
            let old = &self.nodes[id.row()];
            node.inherit(old);
            // Room that was kept for a second try at leaving it is free again.
            self.agenda.reopened |= old.spec.status() == Status::Draining
                && node.spec.status() != Status::Draining
                && !self.agenda.failed.is_empty();
            if node.spec.status() == Status::Draining {
                let leaving = node
                    .residents()
                    .iter()
                    .map(|it| &it.workload)
                    .chain(node.standbys().iter().map(|it| &it.workload));
                self.agenda.due.extend(
                    leaving.filter(|it| it.is_movable()).map(|it| Arc::<str>::from(&*it.name)),
                );
            }
            Arc::make_mut(&mut self.columns).redeclared(&old.spec, &node.spec);
            self.replace_node(id, node);
            return Ok(());
        }
        let id = NodeId::at(self.nodes.len());
        let columns = Arc::make_mut(&mut self.columns);
        columns.sync(id, &node, Touched::DECLARATION);
        columns.resized(id.row() + 1);
        self.index_node(&node.spec.name, id);
        self.nodes.push_back(Arc::new(node));
        self.journal = Default::default();
        Ok(())
    }

    fn remove_node(&mut self, name: &str, now: Timestamp) -> Result<(), ChangeError> {
        let id = self.require_node(name)?;
        let held = self.node(id).residents().len() + self.node(id).standbys().len();
        if held > 0 {
            return Err(ChangeError::Conflict(format!(
                "node {name:?} holds {}",
                counted(held, "replica")
            )));
        }
        self.forget(None, Some(name), now);
        self.unlink(name);
        self.node_ids.remove(name);
        self.node_index.remove(name);
        mark(&mut self.agenda.closed, name, false);
        self.agenda.reopened = true;
        // The last node moves into the gap, so that columns have no holes.
        if let Some(last) = self.nodes.pop_back().filter(|last| last.spec.name != name) {
            for resident in last.residents().iter().filter(|it| !it.is_leaving()) {
                if let Some(workload) = self.workloads.get_mut(&resident.workload.name)
                    && let Ok(at) = workload.position(resident.replica)
                {
                    workload.replicas[at].1 = id;
                }
            }
            self.index_node(&last.spec.name, id);
            self.replace_node(id, Arc::unwrap_or_clone(last));
        }
        Arc::make_mut(&mut self.columns).resized(self.nodes.len());
        self.journal = Default::default();
        Ok(())
    }

    /// History that `spec` leaves out is kept.
    fn put_workload(&mut self, spec: Arc<WorkloadSpec>, now: Timestamp) -> Result<(), ChangeError> {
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

        let mut spec = Arc::unwrap_or_clone(spec);
        let (mut history, spec) = (spec.take_history(), Arc::new(spec));
        let (name, reservation) = (&spec.name, std::mem::take(&mut history.reservation));
        match old.map(|old| &old.history) {
            None => history.waiting_since = history.waiting_since.or(history.submitted_at),
            Some(old) => {
                history.submitted_at = history.submitted_at.or(old.submitted_at);
                history.waiting_since = old.waiting_since;
                history.finished =
                    if spec.kind == Kind::Batch { old.finished.clone() } else { Vec::new() };
            }
        }
        // Its rank, its gang or its rules may have held others back.
        self.agenda.reopened |= old.is_some_and(|old| {
            WorkloadSpec { count: spec.count, ..WorkloadSpec::clone(&old.spec) } != *spec
                || spec.gang.is_some()
        });
        // From the last, so that the list of replicas is never shifted.
        let held: Vec<_> = self.allocations(name).collect();
        let old_size = old.map(|old| Arc::new(old.spec.size())).unwrap_or_default();
        let was_opened = self.agenda.opened.clone();
        held.iter().rev().for_each(|it| self.strike(it));
        self.agenda.opened = was_opened;
        self.reserve(name, Vec::new());
        self.workloads.insert(Workload {
            spec: spec.clone(),
            replicas: Vec::new(),
            with_standby: 0,
            undersized: 0,
            history,
        });
        for allocation in held {
            self.enter(self.adapted(allocation, &spec, &old_size));
        }
        self.reserve(name, reservation);
        // Anchors take their rank from what depends on them.
        self.agenda.reopened |=
            spec.anchor().is_some() || (spec.gang().is_some() && self.workloads.has_colocation());
        self.note_progress(name, now);
        mark(&mut self.agenda.due, name, spec.source.is_none());
        Ok(())
    }

    /// An allocation as it is once its workload, which had `old_size`, has been declared as `spec`.
    fn adapted(
        &self,
        mut allocation: AllocationSpec,
        spec: &Arc<WorkloadSpec>,
        old_size: &Arc<Size>,
    ) -> AllocationSpec {
        if spec.standby.is_none() {
            allocation.standby = None;
            allocation.migrating_from_standby = None;
        }
        let outgrown = |own: Option<Arc<Size>>| {
            Some(own.unwrap_or_else(|| old_size.clone())).filter(|size| spec.is_larger_than(size))
        };
        let waits_to_grow = spec.on_resize == OnResize::Migrate && spec.source.is_none();
        if waits_to_grow || allocation.size.is_some() {
            allocation.size = outgrown(allocation.size.take());
        }
        let leaving_size = allocation.migrating_from_size.take();
        if allocation.is_migrating() {
            allocation.migrating_from_size = outgrown(leaving_size);
        }

        let AllocationSpec { node, size, devices, .. } = &mut allocation;
        self.drop_unfit_devices(node, &spec.at_size(size.as_deref()), devices);
        if let Some(from) = &allocation.migrating_from {
            let leaving = spec.at_size(allocation.migrating_from_size.as_deref());
            self.drop_unfit_devices(from, &leaving, &mut allocation.migrating_from_devices);
        }
        allocation
    }

    /// Drops the devices that a replica of `spec` could not be holding, so that it is given others.
    pub(crate) fn drop_unfit_devices(
        &self,
        node: &str,
        spec: &WorkloadSpec,
        devices: &mut Devices,
    ) {
        devices.retain(|resource, _| !spec.request(resource).is_zero());
        let ledger = self.node_id(node).map(|id| &self.node(id).ledger);
        if ledger.is_some_and(|ledger| ledger.check_devices(spec, devices).is_err()) {
            devices.clear();
        }
    }

    fn remove_workload(&mut self, name: &str, now: Timestamp) -> Result<(), ChangeError> {
        let workload = self.require_workload(name)?;
        // The rest of its gang may fit without it, and ranks may change.
        let (replicas, is_tied) =
            (workload.replicas.clone(), workload.spec.gang().or(workload.spec.anchor()).is_some());
        self.agenda.reopened |= is_tied;
        replicas.into_iter().rev().try_for_each(|(replica, _)| self.release(name, replica, now))?;
        self.reserve(name, Vec::new());
        self.release_nomination(name);
        self.workloads.remove(name);
        self.note_progress(name, now);
        mark(&mut self.agenda.due, name, false);
        Ok(())
    }

    fn put_profile(&mut self, profile: ProfileSpec) -> Result<(), ChangeError> {
        profile.check()?;
        profile.node.as_deref().map(|node| self.require_node(node)).transpose()?;
        self.profiles.insert((profile.workload.clone(), profile.node.clone()), profile);
        Ok(())
    }
}
