//! Applies a [`Change`] to a fleet.

use std::sync::Arc;

use super::{Effect, Fleet, Node, NodeId, Touched, Workload, mark};
use crate::base::wording::{counted, suggestion};
use crate::base::{Timestamp, limits};
use crate::fleet::learning::Record;
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{
    AllocationSpec, Devices, Finished, NodeSpec, OnResize, ProfileSpec, Size, Status, WorkloadSpec,
};

impl Fleet {
    /// Applies a change whole and says what it may have upset, or refuses it and changes nothing.
    pub(crate) fn apply(
        &mut self,
        change: Change,
        now: Timestamp,
    ) -> Result<Vec<Effect>, ChangeError> {
        self.queues.clock = Some(now);
        self.apply_loaded(change, now)
    }

    /// As [`Fleet::apply`], for a new fleet that is being built from its records. The queues'
    /// averages stay at the times that were recorded.
    pub(crate) fn apply_loaded(
        &mut self,
        change: Change,
        now: Timestamp,
    ) -> Result<Vec<Effect>, ChangeError> {
        let outcome = self.make(change, now);
        let effects = std::mem::take(&mut self.effects);
        outcome.map(|()| effects)
    }

    fn make(&mut self, mut change: Change, now: Timestamp) -> Result<(), ChangeError> {
        change.clamp_times(now);
        let changes_nodes = matches!(change, Change::PutNode(_) | Change::RemoveNode(_));
        let changes_profiles = matches!(
            change,
            Change::PutProfile(_) | Change::PutExperience(_) | Change::Forget { .. }
        );
        if changes_nodes || changes_profiles {
            self.estimates = Arc::default();
        }
        if changes_nodes {
            self.queues.nodes_changed();
        }
        if changes_profiles || matches!(change, Change::Learn(_)) {
            self.note(Effect::NewReadings);
        }
        match change {
            Change::PutNode(spec) => self.put_node(*spec, now)?,
            Change::RemoveNode(name) => self.remove_node(&name, now)?,
            Change::PutWorkload(spec) => self.put_workload(spec, now)?,
            Change::RemoveWorkload(name) => self.remove_workload(&name, now)?,
            Change::PutQueue(spec) => self.put_queue(*spec)?,
            Change::RemoveQueue(name) => self.remove_queue(&name)?,
            Change::PutLink(link) => self.put_link(&link)?,
            Change::RemoveLink([a, b]) => self.remove_link(&a, &b),
            Change::PutProfile(profile) => self.put_profile(profile)?,
            Change::PutExperience(spec) => self.put_experience(*spec)?,
            Change::Learn(run) => self.learn(&[run], now)?,
            Change::Forget { workload, node } => {
                self.forget(workload.as_deref(), node.as_deref(), now)
            }
            Change::Allocate(allocation) => self.allocate(allocation, now)?,
            Change::Release(release) => self.release(&release.workload, release.replica, now)?,
            Change::Move(start) => self.start_move(start, now)?,
            Change::EndMove(end) => self.end_move(&end, now)?,
            Change::Resize(resize) => self.resize(resize, now)?,
            Change::SetStandby(change) => self.set_standby(change, now)?,
            Change::FailOver(change) => self.fail_over(change, now)?,
            Change::Finish { workload, replica, success } => {
                self.finish(&workload, Finished { replica, success }, now)?
            }
            Change::Reserve { workload, nodes, terms } => {
                self.require_workload(&workload)?;
                self.reserve(&workload, nodes, terms.unwrap_or_default());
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
        let node = Node::new(spec, now)?;
        let known = self.node_id(&node.spec.name);
        limits::at_most(self.nodes.len() + usize::from(known.is_none()), limits::NODES, "nodes")?;
        mark(&mut self.indexes.closed, &node.spec.name, node.spec.status() != Status::Ready);
        self.note(Effect::NodeOpened(node.spec.name.as_str().into()));
        if let Some(id) = known {
            self.redeclare_node(id, node);
            return Ok(());
        }
        let id = NodeId::at(self.nodes.len());
        Arc::make_mut(&mut self.columns).joined(id, &node);
        self.index_node(&node.spec.name, id);
        self.nodes.push_back(Arc::new(node));
        self.journal.note(id, Touched::DECLARATION, self.nodes.len());
        Ok(())
    }

    fn redeclare_node(&mut self, id: NodeId, mut node: Node) {
        let old = self.nodes[id.row()].clone();
        node.inherit(&old);
        self.note(Effect::NodeSuspect(node.spec.name.as_str().into()));
        self.note(Effect::NewReadings);
        if node.spec.status() == Status::Draining {
            let residents = node.residents().iter().map(|resident| &resident.workload);
            let standbys = node.standbys().iter().map(|standby| &standby.workload);
            let all = residents.chain(standbys);
            for leaving in all.filter(|spec| spec.is_movable() || spec.is_moved_by_eviction()) {
                self.note(Effect::WorkloadDue(leaving.name.as_str().into()));
            }
        } else if old.spec.status() == Status::Draining && !self.indexes.failed.is_empty() {
            // Room that was kept for a second try at leaving it is free again.
            self.note(Effect::AllOpened);
        }
        if node.spec.labels != old.spec.labels {
            for resident in node.residents() {
                self.wake_drawn_to(&resident.workload);
                if resident.workload.is_own() && !resident.workload.affinity_to.is_empty() {
                    self.note(Effect::WorkloadDue(resident.workload.name.as_str().into()));
                }
            }
        }
        Arc::make_mut(&mut self.columns).redeclared(id, &old.spec, &node.spec);
        drop(old);
        self.replace_node(id, node);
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
        mark(&mut self.indexes.closed, name, false);
        self.note(Effect::AllOpened);
        // The last node moves into the gap, so that columns have no holes.
        let last_id = NodeId::at(self.nodes.len() - 1);
        let last_spec = &self.nodes[last_id.row()].spec;
        let columns = Arc::make_mut(&mut self.columns);
        columns.left(id, &self.nodes[id.row()].spec, last_spec, last_id.row());
        self.journal.note(last_id, Touched::DECLARATION, self.nodes.len());
        if let Some(last) = self.nodes.pop_back().filter(|_| last_id != id) {
            for resident in last.residents().iter().filter(|resident| !resident.is_leaving()) {
                if let Some(workload) = self.workloads.get_mut(&resident.workload.name)
                    && let Ok(at) = workload.position(resident.replica)
                {
                    let old_id = std::mem::replace(&mut workload.replicas[at].1, id);
                    self.class_counts.remove(&resident.workload, old_id);
                    self.class_counts.add(&resident.workload, id);
                }
            }
            self.index_node(&last.spec.name, id);
            self.replace_node(id, Arc::unwrap_or_clone(last));
        }
        Ok(())
    }

    /// History that `spec` leaves out is kept.
    fn put_workload(&mut self, spec: Arc<WorkloadSpec>, now: Timestamp) -> Result<(), ChangeError> {
        spec.check()?;
        self.check_queue_exists(&spec)?;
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
        let mut history = spec.take_history();
        let reservation = std::mem::take(&mut history.reservation);
        let terms = std::mem::take(&mut history.terms);
        let spec = Arc::new(spec);
        let name = spec.name.as_str();
        match old.map(|old| &old.history) {
            None => history.waiting_since = history.waiting_since.or(history.submitted_at),
            Some(old) => {
                history.submitted_at = history.submitted_at.or(old.submitted_at);
                history.waiting_since = old.waiting_since;
                history.finished =
                    if spec.can_finish() { old.finished.clone() } else { Vec::new() };
            }
        }
        // Its rank, its gang or its rules may have held others back.
        let may_free_others = old.is_some_and(|old| {
            WorkloadSpec { count: spec.count, ..WorkloadSpec::clone(&old.spec) } != *spec
                || spec.gang.is_some()
        });
        let held: Vec<_> = self.allocations(name).collect();
        let old_size = old.map(|old| Arc::new(old.spec.size())).unwrap_or_default();
        if let Some(old) = old.map(|old| old.spec.clone())
            && old.gang() != spec.gang()
        {
            self.note_gang_changed(&old);
        }
        // From the last, so that the list of replicas is never shifted.
        for allocation in held.iter().rev() {
            self.unbook(allocation);
        }
        // They are booked again at once, so their going opens no node.
        self.effects.retain(|effect| !matches!(effect, Effect::NodeOpened(_)));
        self.end_reservation(name);
        self.workloads.insert(Workload {
            spec: spec.clone(),
            replicas: Vec::new(),
            with_standby: 0,
            undersized: 0,
            history,
        });
        for allocation in held {
            self.book(self.adapted(allocation, &spec, &old_size));
        }
        self.reserve(name, reservation, terms);
        if may_free_others || self.bears_on_ranks(&spec) {
            self.note(Effect::AllOpened);
        }
        let anchors = self.anchors(&spec).filter_map(|anchor| self.workload_spec(anchor));
        let waiting = anchors.filter(|anchor| !self.is_settled(&anchor.name));
        let reranked: Vec<_> = waiting.map(|anchor| anchor.name.as_str().into()).collect();
        self.effects.extend(reranked.into_iter().map(Effect::WorkloadDue));
        self.note_progress(name, now);
        if spec.is_own() {
            self.note(Effect::WorkloadDue(name.into()));
        } else {
            self.note(Effect::WorkloadForeign(name.into()));
        }
        Ok(())
    }

    /// Whether it has a part in the rank of other units. Anchors take theirs from their dependants.
    fn bears_on_ranks(&self, spec: &WorkloadSpec) -> bool {
        spec.anchor().is_some() || (spec.gang().is_some() && self.workloads.has_colocation())
    }

    /// Notes that `spec` is about to leave its gang or its anchor. The rest of the gang may fit
    /// without it.
    fn note_gang_changed(&mut self, spec: &WorkloadSpec) {
        if self.bears_on_ranks(spec) {
            self.note(Effect::AllOpened);
        }
        let waiting_mate = self.workloads.unit(spec).into_iter().find(|mate| {
            mate.spec.name != spec.name && self.indexes.short.contains(mate.spec.name.as_str())
        });
        if let Some(mate) = waiting_mate {
            self.note(Effect::WorkloadDue(mate.spec.name.as_str().into()));
        }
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
        let waits_to_grow = spec.on_resize == OnResize::Migrate && spec.is_own();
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
        let replicas = workload.replicas.clone();
        let spec = workload.spec.clone();
        self.note_gang_changed(&spec);
        for (replica, _) in replicas.into_iter().rev() {
            self.release(name, replica, now)?;
        }
        self.end_reservation(name);
        self.release_nomination(name);
        self.workloads.remove(name);
        self.note_progress(name, now);
        self.note(Effect::WorkloadRemoved(name.into()));
        if let Some(stand_in) = &spec.stand_in {
            // If its move has failed, a drain must try again.
            self.note(Effect::WorkloadDue(stand_in.workload.as_str().into()));
        }
        Ok(())
    }

    fn put_profile(&mut self, profile: ProfileSpec) -> Result<(), ChangeError> {
        profile.check()?;
        if let Some(node) = &profile.node {
            self.require_node(node)?;
        }
        self.profiles.insert((profile.workload.clone(), profile.node.clone()), profile);
        Ok(())
    }
}
