//! A placement pass: takes off their nodes the replicas that cannot stay, then gives each workload,
//! in order, the replicas that it lacks. `settle.rs` has the outline.

pub(crate) mod adopt;
pub(crate) mod declare;
pub(crate) mod drain;
pub(crate) mod fill;
pub(crate) mod in_turn;
pub(crate) mod outcome;
pub(crate) mod preempt;
pub(crate) mod repack;
pub(crate) mod reserve;
pub(crate) mod resize;
pub(crate) mod review;
pub(crate) mod scale_down;
pub(crate) mod settle;
pub(crate) mod standby;
pub(crate) mod turns;
pub(crate) mod victims;
pub(crate) mod wake;

use std::collections::{BTreeMap, BTreeSet};

use crate::base::Timestamp;
use crate::decide::decision::{Decision, Request, ScorerRunner};
use crate::decide::policy::Policy;
use crate::decide::view::FleetView;
use crate::fleet::{Change, ChangeError, Fleet};
use crate::fleet::{NodeId, Workload};
use crate::model::Explain;
use crate::model::answer::{Answer, Removal};
use crate::model::spec::{AllocationSpec, WorkloadSpec};
use turns::Attempts;

/// Places replicas on a fleet at one moment, and writes up the answer.
pub struct Placer<'a> {
    pub(crate) fleet: &'a mut Fleet,
    pub(crate) now: Timestamp,
    /// The pass's own policy, then those that workloads may name; and which is in use.
    pub(crate) runners: Vec<ScorerRunner<'a>>,
    pub(crate) named: BTreeMap<&'a str, usize>,
    /// The runner of the workloads that name no policy.
    pub(crate) unnamed: usize,
    pub(crate) seat: usize,
    pub(crate) explain: Explain,
    pub(crate) restraint: PassOptions,
    pub(crate) go_on: Option<&'a mut dyn FnMut() -> bool>,
    pub(crate) stopped: bool,
    /// In this turn, victims were found on nodes that then refused the replica anyway.
    pub(crate) was_balked: bool,
    pub(crate) changes: Option<&'a mut Vec<Change>>,
    pub(crate) answer: Answer,
    /// For each removal in the answer, how many placements came before it.
    pub(crate) removed_after: Vec<usize>,
    pub(crate) turns: Attempts,
    pub(crate) adoptions: adopt::Adoptions,
    pub(crate) drain_targets: repack::Targets,
}

/// What a server holds a pass back from.
#[derive(Clone, Default)]
pub struct PassOptions {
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
pub(crate) struct Checkpoint {
    pub(crate) fleet: Fleet,
    pub(crate) changes: usize,
    pub(crate) placements: usize,
    pub(crate) removed: usize,
    pub(crate) standbys: usize,
    pub(crate) warnings: usize,
}

impl<'a> Placer<'a> {
    pub fn new(fleet: &'a mut Fleet, policy: &'a Policy, now: Timestamp) -> Self {
        Self {
            fleet,
            now,
            runners: vec![ScorerRunner::new(policy)],
            named: BTreeMap::new(),
            unnamed: 0,
            seat: 0,
            explain: Explain::default(),
            restraint: PassOptions::default(),
            go_on: None,
            stopped: false,
            was_balked: false,
            changes: None,
            answer: Answer { policy: policy.id.clone(), ..Answer::default() },
            removed_after: Vec::new(),
            turns: Attempts::default(),
            adoptions: adopt::Adoptions::new(),
            drain_targets: repack::Targets::new(),
        }
    }

    pub fn explaining(self, explain: Explain) -> Self {
        Self { explain, ..self }
    }

    pub fn restrained(self, restraint: PassOptions) -> Self {
        Self { restraint, ..self }
    }

    /// `policy` places the workloads whose `policy` is `name`.
    pub fn knowing(mut self, name: &'a str, policy: &'a Policy) -> Self {
        let runner = self.panel_for(policy);
        self.named.insert(name, runner);
        self
    }

    /// `policy` places the workloads that name none, in place of the one that the answer names.
    pub fn defaulting_to(mut self, policy: &'a Policy) -> Self {
        self.unnamed = self.panel_for(policy);
        self
    }

    /// The index of the runner that runs `policy`, which is added if there is none yet.
    pub(crate) fn panel_for(&mut self, policy: &'a Policy) -> usize {
        if let Some(known) = self.runners.iter().position(|runner| runner.policy.id == policy.id) {
            return known;
        }
        self.runners.push(ScorerRunner::new(policy));
        self.runners.len() - 1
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

    pub(crate) fn seat_of(&self, spec: &WorkloadSpec) -> Option<usize> {
        spec.policy.as_deref().map_or(Some(self.unnamed), |name| self.named.get(name).copied())
    }

    pub(crate) fn policy_of(&self, spec: &WorkloadSpec) -> &'a Policy {
        self.runners[self.seat_of(spec).unwrap_or(0)].policy
    }

    /// Whether a replica of `spec` that fits nowhere may evict others.
    pub(crate) fn preempts(&self, spec: &WorkloadSpec) -> bool {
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

    pub(crate) fn runner(&mut self) -> &mut ScorerRunner<'a> {
        &mut self.runners[self.seat]
    }

    pub(crate) fn view<'s>(&'s self, fleet: &'s Fleet) -> FleetView<'s> {
        FleetView {
            fleet,
            now: self.now,
            max_metric_age: &self.runners[self.seat].policy.max_metric_age,
        }
    }

    pub(crate) fn request(&self, spec: &WorkloadSpec) -> Request {
        Request::new(self.view(self.fleet), self.workload(spec))
    }

    /// Makes the decision about the request's next replica, and lets `read` look at it.
    pub(crate) fn decide<T>(
        &mut self,
        request: &Request,
        read: impl FnOnce(&Decision, &mut ScorerRunner) -> T,
    ) -> T {
        let runner = &mut self.runners[self.seat];
        let view = FleetView {
            fleet: self.fleet,
            now: self.now,
            max_metric_age: &runner.policy.max_metric_age,
        };
        read(&Decision::make(view, request, runner), runner)
    }

    /// Runs `look` on a copy of the fleet that lacks some replicas.
    pub(crate) fn without<T>(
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

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            fleet: self.fleet.clone(),
            changes: self.changes.as_ref().map_or(0, |it| it.len()),
            placements: self.answer.placements.len(),
            removed: self.answer.removed.len(),
            standbys: self.answer.standbys.len(),
            warnings: self.answer.warnings.len(),
        }
    }

    pub(crate) fn roll_back(&mut self, to: &Checkpoint) {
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
            placed_by: self.runners[self.seat].policy.id.versioned(),
            ..AllocationSpec::default()
        };
        self.commit_filtered(Change::Allocate(allocation.clone()));
        request.placed(self.fleet, node);
        allocation
    }

    /// A replica that passed the filters leaves its node no more in need of review than it was.
    pub(crate) fn commit_filtered(&mut self, change: Change) {
        let suspect = self.fleet.agenda.suspect.clone();
        self.commit(change).expect("the filters passed the node");
        self.fleet.agenda.suspect = suspect;
    }

    pub(crate) fn removal(
        &self,
        workload: &str,
        (replica, node): (u32, NodeId),
        reason: &str,
    ) -> Removal {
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
    pub(crate) fn call_back(&mut self, moving: &AllocationSpec, reason: &str) {
        self.commit(Change::EndMove(moving.move_end(false, reason))).expect("it is migrating");
        if moving.migrating_from.is_some() {
            self.report_removal(moving.clone().removal(reason));
        }
    }

    pub(crate) fn report_removal(&mut self, removal: Removal) {
        self.answer.removed.push(removal);
        self.removed_after.push(self.answer.placements.len());
    }

    pub(crate) fn commit(&mut self, change: Change) -> Result<(), ChangeError> {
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
