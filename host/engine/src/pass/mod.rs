//! A placement pass: takes off their nodes the replicas that cannot stay, then gives each workload,
//! in order, the replicas that it lacks. `settle.rs` has the outline.

mod adopt;
mod declare;
mod drain;
mod explain;
mod fill;
mod in_turn;
mod lockstep;
mod outcome;
mod preempt;
mod rebalance;
mod repack;
mod reserve;
mod resize;
mod review;
mod scale_down;
mod settle;
mod standby;
mod survey;
mod turns;
mod victims;
mod wake;

use std::collections::{BTreeMap, BTreeSet};

pub use explain::Explain;
pub use survey::Survey;

use crate::answer::{Answer, Removal};
use crate::decision::{Decision, Panel, Request};
use crate::fleet::{NodeId, Workload};
use crate::policy::Policy;
use crate::scene::Scene;
use crate::spec::{AllocationSpec, WorkloadSpec};
use crate::{Change, ChangeError, Fleet, Timestamp};
use turns::Turns;

/// Places replicas on a fleet at one moment, and writes up the answer.
pub struct Placer<'a> {
    pub(crate) fleet: &'a mut Fleet,
    now: Timestamp,
    /// The pass's own policy, then those that workloads may name; and which is in use.
    panels: Vec<Panel<'a>>,
    named: BTreeMap<&'a str, usize>,
    /// The panel of the workloads that name no policy.
    unnamed: usize,
    seat: usize,
    explain: Explain,
    restraint: Restraint,
    go_on: Option<&'a mut dyn FnMut() -> bool>,
    stopped: bool,
    /// In this turn, victims were found on nodes that then refused the replica anyway.
    was_balked: bool,
    changes: Option<&'a mut Vec<Change>>,
    answer: Answer,
    /// For each removal in the answer, how many placements came before it.
    removed_after: Vec<usize>,
    turns: Turns,
    adoptions: adopt::Adoptions,
    drain_targets: repack::Targets,
}

/// What a server holds a pass back from.
#[derive(Clone, Default)]
pub struct Restraint {
    /// Nothing is moved or evicted unless it was asked for.
    pub paused: bool,
    /// Every move stays a migration until it is ended. Otherwise only one under a disruption limit does.
    pub tracks_moves: bool,
    /// Nodes that are down, but whose replicas are to stay for now.
    pub spared: BTreeSet<String>,
    /// Policies, as workloads name them, that cannot run. Those workloads get no turn.
    pub unrunnable: Vec<Option<String>>,
}

/// A moment in a pass that it can go back to.
struct Checkpoint {
    fleet: Fleet,
    changes: usize,
    placements: usize,
    removed: usize,
    standbys: usize,
    warnings: usize,
}

impl<'a> Placer<'a> {
    pub fn new(fleet: &'a mut Fleet, policy: &'a Policy, now: Timestamp) -> Self {
        Self {
            fleet,
            now,
            panels: vec![Panel::new(policy)],
            named: BTreeMap::new(),
            unnamed: 0,
            seat: 0,
            explain: Explain::default(),
            restraint: Restraint::default(),
            go_on: None,
            stopped: false,
            was_balked: false,
            changes: None,
            answer: Answer { policy: policy.id.clone(), ..Answer::default() },
            removed_after: Vec::new(),
            turns: Turns::default(),
            adoptions: adopt::Adoptions::new(),
            drain_targets: repack::Targets::new(),
        }
    }

    pub fn explaining(self, explain: Explain) -> Self {
        Self { explain, ..self }
    }

    pub fn restrained(self, restraint: Restraint) -> Self {
        Self { restraint, ..self }
    }

    /// `policy` places the workloads whose `policy` is `name`.
    pub fn knowing(mut self, name: &'a str, policy: &'a Policy) -> Self {
        let panel = self.panel_for(policy);
        self.named.insert(name, panel);
        self
    }

    /// `policy` places the workloads that name none, in place of the one that the answer names.
    pub fn defaulting_to(mut self, policy: &'a Policy) -> Self {
        self.unnamed = self.panel_for(policy);
        self
    }

    /// The index of the panel that runs `policy`, which is added if there is none yet.
    fn panel_for(&mut self, policy: &'a Policy) -> usize {
        if let Some(known) = self.panels.iter().position(|panel| panel.policy.id == policy.id) {
            return known;
        }
        self.panels.push(Panel::new(policy));
        self.panels.len() - 1
    }

    /// `go_on` is called for each replica that is placed or given up on. If it returns false, the
    /// pass ends after that decision, and answers for what it did.
    pub fn watched(self, go_on: &'a mut dyn FnMut() -> bool) -> Self {
        Self { go_on: Some(go_on), ..self }
    }

    /// Appends to `changes` every change that it makes to the fleet.
    pub fn recording(self, changes: &'a mut Vec<Change>) -> Self {
        Self { changes: Some(changes), ..self }
    }

    pub(crate) fn workload(&self, spec: &WorkloadSpec) -> &Workload {
        self.fleet.workloads().get(&spec.name).expect("a pass removes no workload")
    }

    fn seat_of(&self, spec: &WorkloadSpec) -> Option<usize> {
        spec.policy.as_deref().map_or(Some(self.unnamed), |name| self.named.get(name).copied())
    }

    fn policy_of(&self, spec: &WorkloadSpec) -> &'a Policy {
        self.panels[self.seat_of(spec).unwrap_or(0)].policy
    }

    /// Whether a replica of `spec` that fits nowhere may evict others.
    fn preempts(&self, spec: &WorkloadSpec) -> bool {
        self.policy_of(spec).preemption && spec.preempts != Some(false)
    }

    /// Takes up the policy that places `spec`.
    pub(crate) fn turn_to(&mut self, spec: &WorkloadSpec) {
        self.seat = self.seat_of(spec).unwrap_or(0);
        if let (None, Some(name)) = (self.seat_of(spec), &spec.policy) {
            let warning = format!(
                "there is no policy {name:?} here, so {:?} places the workloads that name it",
                self.answer.policy.name
            );
            if !self.answer.warnings.contains(&warning) {
                self.answer.warnings.push(warning);
            }
        }
    }

    pub(crate) fn panel(&mut self) -> &mut Panel<'a> {
        &mut self.panels[self.seat]
    }

    fn scene<'s>(&'s self, fleet: &'s Fleet) -> Scene<'s> {
        Scene {
            fleet,
            now: self.now,
            max_metric_age: &self.panels[self.seat].policy.max_metric_age,
        }
    }

    pub(crate) fn request(&self, spec: &WorkloadSpec) -> Request {
        Request::new(self.scene(self.fleet), self.workload(spec))
    }

    /// Makes the decision about the request's next replica, and lets `read` look at it.
    pub(crate) fn decide<T>(
        &mut self,
        request: &Request,
        read: impl FnOnce(&Decision, &mut Panel) -> T,
    ) -> T {
        let panel = &mut self.panels[self.seat];
        let scene = Scene {
            fleet: self.fleet,
            now: self.now,
            max_metric_age: &panel.policy.max_metric_age,
        };
        read(&Decision::make(scene, request, panel), panel)
    }

    /// Runs `look` on a copy of the fleet that lacks some replicas.
    fn without<T>(
        &mut self,
        replicas: impl IntoIterator<Item = Removal>,
        look: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let real = self.fleet.clone();
        // A replica that is listed twice is gone the second time.
        replicas.into_iter().for_each(|it| _ = self.fleet.apply(Change::Release(it), self.now));
        let seen = look(self);
        *self.fleet = real;
        seen
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            fleet: self.fleet.clone(),
            changes: self.changes.as_ref().map_or(0, |it| it.len()),
            placements: self.answer.placements.len(),
            removed: self.answer.removed.len(),
            standbys: self.answer.standbys.len(),
            warnings: self.answer.warnings.len(),
        }
    }

    fn roll_back(&mut self, to: &Checkpoint) {
        *self.fleet = to.fleet.clone();
        self.changes.iter_mut().for_each(|it| it.truncate(to.changes));
        self.answer.placements.truncate(to.placements);
        self.answer.removed.truncate(to.removed);
        self.answer.standbys.truncate(to.standbys);
        self.answer.warnings.truncate(to.warnings);
        self.removed_after.truncate(to.removed);
    }

    /// Puts the request's next replica on `node`.
    pub(crate) fn allocate(
        &mut self,
        request: &mut Request,
        node: NodeId,
        standby: Option<String>,
    ) -> AllocationSpec {
        let allocation = AllocationSpec {
            workload: request.workload.name.clone(),
            replica: self.workload(&request.workload).free_numbers().next(),
            node: self.fleet.name(node).to_owned(),
            devices: self.fleet.node(node).ledger.pick_devices(&request.workload),
            standby,
            placed_at: Some(self.now),
            placed_by: self.panels[self.seat].policy.id.versioned(),
            ..AllocationSpec::default()
        };
        self.commit_filtered(Change::Allocate(allocation.clone()));
        request.placed(self.fleet, node);
        allocation
    }

    /// A replica that passed the filters leaves its node no more in need of review than it was.
    fn commit_filtered(&mut self, change: Change) {
        let suspect = self.fleet.agenda.suspect.clone();
        self.commit(change).expect("the filters passed the node");
        self.fleet.agenda.suspect = suspect;
    }

    fn removal(&self, workload: &str, (replica, node): (u32, NodeId), reason: &str) -> Removal {
        Removal {
            workload: workload.to_owned(),
            replica,
            node: self.fleet.name(node).to_owned(),
            reason: reason.to_owned(),
        }
    }

    pub(crate) fn remove(&mut self, mut removal: Removal) {
        // A move is called back first, so that an agent is told of each node.
        if let Some(moving) = self
            .fleet
            .allocation(&removal.workload, removal.replica)
            .filter(AllocationSpec::is_migrating)
        {
            self.call_back(&moving, &removal.reason);
            removal.node = moving.migrating_from.unwrap_or(removal.node);
        }
        self.commit(Change::Release(removal.clone())).expect("the replica is placed");
        self.report_removal(removal);
    }

    /// Ends a migration with the replica where it was.
    fn call_back(&mut self, moving: &AllocationSpec, reason: &str) {
        self.commit(Change::EndMove(moving.move_end(false, reason))).expect("it is migrating");
        if moving.migrating_from.is_some() {
            self.report_removal(moving.clone().removal(reason));
        }
    }

    fn report_removal(&mut self, removal: Removal) {
        self.answer.removed.push(removal);
        self.removed_after.push(self.answer.placements.len());
    }

    fn commit(&mut self, change: Change) -> Result<(), ChangeError> {
        let copy = self.changes.is_some().then(|| change.clone());
        self.fleet.apply(change, self.now)?;
        self.changes.iter_mut().zip(copy).for_each(|(changes, change)| changes.push(change));
        Ok(())
    }

    /// Returns whether the pass may go on.
    pub(crate) fn tick(&mut self) -> bool {
        self.stopped = self.stopped || self.go_on.as_mut().is_some_and(|go_on| !go_on());
        !self.stopped
    }
}

impl Fleet {
    /// How many replicas a pass would decide, counting a system workload as one per node.
    pub fn missing_replicas(&self) -> usize {
        let missing = |it: &Workload| {
            it.missing().unwrap_or(self.node_count().saturating_sub(it.replicas.len()))
        };
        self.workloads().all().map(missing).sum()
    }
}
