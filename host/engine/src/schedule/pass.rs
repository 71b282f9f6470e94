//! What the actions of one pass share, and the few steps that they are all made of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ScheduledFleet;
use super::attempts::Attempts;
use super::leftovers::Leftovers;
use super::policies::Policies;
use super::queue::SchedulingQueue;
use super::within::Confinement;
use crate::base::Timestamp;
use crate::decide::decision::{Decision, Request, ScorerRunner};
use crate::decide::filter::Filters;
use crate::decide::policy::Policy;
use crate::decide::view::{FleetView, OrderPoints};
use crate::fleet::rank::Rank;
use crate::fleet::{Effect, Fleet, NodeId, Workload};
use crate::model::Explain;
use crate::model::answer::{Answer, Placement, Removal};
use crate::model::budget::DisruptionBudget;
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{AllocationSpec, WorkloadSpec};
use crate::txn::{self, Savepoint, Transaction};

/// How the line is served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Discipline {
    /// By queue, priority and the policy's `order`, with reservations and backfill.
    #[default]
    Fair,
    /// By time of submission alone. Whoever fits may pass, and no room is kept.
    Passing,
    /// By time of submission alone. Nobody passes a workload that waits.
    Strict,
}

/// How a pass is run, and what it is held back from.
#[derive(Clone, Default)]
pub struct PassOptions {
    /// It must be the same for every pass over one fleet.
    pub discipline: Discipline,
    /// Nothing is moved or evicted unless it was asked for.
    pub paused: bool,
    /// A replica that runs is evicted only by preemption, even if it no longer belongs on its node.
    pub only_preempts: bool,
    /// A gang that plainly lacks the room is refused without a trial, and so without the details.
    pub brief_refusals: bool,
    /// Every move stays a migration until it is ended. Otherwise only one under a disruption limit does.
    pub tracks_moves: bool,
    /// Nodes that are down, but whose replicas are to stay for now.
    pub spared: BTreeSet<String>,
    /// Policies, as workloads name them, that cannot run. Those workloads get no turn.
    pub unrunnable: Vec<Option<String>>,
    /// What preemption should spare, as of the start of the pass.
    pub budgets: Arc<[DisruptionBudget]>,
    /// A drain also moves the replicas that must be evicted and replaced for that.
    pub drains_by_eviction: bool,
    /// Whether a plan has steps that have yet to start.
    pub has_queued_moves: bool,
}

/// Starts the moves after which a unit would fit, if there are any. Plans are made in a later layer,
/// so a pass is handed this.
pub(crate) type RoomMaker = fn(&mut Pass, &[Arc<WorkloadSpec>]);

/// The node that each replica of a draining node is to move to, by workload and number.
pub(super) type DrainTargets = BTreeMap<(String, u32), NodeId>;

/// One run of the scheduler over one fleet, at one moment.
pub(crate) struct Pass<'a> {
    pub txn: Transaction<'a>,
    pub queue: &'a mut SchedulingQueue,
    pub policies: Policies<'a>,
    pub options: PassOptions,
    pub explain: Explain,
    /// The answer so far: what has been placed and removed, in order.
    pub answer: Answer,
    /// For each removal in the answer, how many placements came before it.
    pub removed_after: Vec<usize>,
    pub attempts: Attempts,
    pub order_points: OrderPoints,
    /// Asked after each decision whether the pass may go on.
    pub go_on: Option<&'a mut dyn FnMut() -> bool>,
    /// Whether `go_on` has said no.
    pub stopped: bool,
    /// From the last search for victims.
    pub(super) leftovers: Option<Leftovers>,
    /// Empty, unless a drain is being run again with the nodes that a search has found.
    pub(super) drain_targets: DrainTargets,
    /// Empty, unless a unit is being placed in the domain that was chosen for it.
    pub confinements: Vec<Confinement>,
    pub room_maker: Option<RoomMaker>,
    /// Set while something is tried in which no policy may preempt.
    pub holds_back_preemption: bool,
    /// Set for a plan that is only advice, and so may move what another scheduler places.
    pub moves_foreign: bool,
}

/// A moment that a pass can go back to: its fleet, its queue, and how long its answer was.
pub(crate) struct Checkpoint {
    savepoint: Savepoint,
    queue: SchedulingQueue,
    pub placements: usize,
    removed: usize,
    standbys: usize,
    warnings: usize,
}

/// All that a pass has done since a checkpoint, kept while something else is tried.
pub(crate) struct Branch {
    txn: txn::Branch,
    queue: SchedulingQueue,
    answer: Answer,
    removed_after: Vec<usize>,
    attempts: Attempts,
}

impl Checkpoint {
    /// The fleet as it was.
    pub fn fleet(&self) -> &Fleet {
        self.savepoint.fleet()
    }
}

/// Reading the fleet, and making decisions.
impl<'a> Pass<'a> {
    pub fn new(scheduled: &'a mut ScheduledFleet, policy: &'a Policy, now: Timestamp) -> Self {
        Self {
            txn: Transaction::new(&mut scheduled.fleet, now),
            queue: &mut scheduled.queue,
            policies: Policies::new(policy),
            options: PassOptions::default(),
            explain: Explain::default(),
            answer: Answer { policy: policy.id.clone(), ..Answer::default() },
            removed_after: Vec::new(),
            attempts: Attempts::default(),
            order_points: OrderPoints::default(),
            go_on: None,
            stopped: false,
            leftovers: None,
            drain_targets: DrainTargets::new(),
            confinements: Vec::new(),
            room_maker: None,
            holds_back_preemption: false,
            moves_foreign: false,
        }
    }

    pub fn fleet(&self) -> &Fleet {
        self.txn.fleet()
    }

    pub fn now(&self) -> Timestamp {
        self.txn.now()
    }

    pub fn workload(&self, spec: &WorkloadSpec) -> &Workload {
        self.fleet().workloads().get(&spec.name).expect("a pass removes no workload")
    }

    /// The fleet as the workload's policy sees it.
    pub fn view(&self, spec: &WorkloadSpec) -> FleetView<'_> {
        self.policies.of(spec).view(self.fleet(), self.now(), Some(&self.order_points))
    }

    /// The fleet, for a question that reads no metric and so is the same under every policy.
    pub fn plain_view(&self) -> FleetView<'_> {
        self.policies.main().view(self.fleet(), self.now(), Some(&self.order_points))
    }

    /// A request for the workload's next replica.
    pub fn request(&self, spec: &WorkloadSpec) -> Request {
        let mut request = Request::new(self.view(spec), self.workload(spec));
        for Confinement { nodes, reason } in &self.confinements {
            request.filters.keep_within(nodes, reason);
        }
        request
    }

    /// The filters for the workload's next replica.
    pub fn filters(&self, spec: &WorkloadSpec) -> Filters {
        Filters::new(self.view(spec), self.workload(spec))
    }

    /// A unit's rank as the pass's discipline has it, with no points from an `order`.
    pub fn rank_before_order(&self, rank: Rank) -> Rank {
        if self.options.discipline == Discipline::Fair { rank } else { rank.by_arrival() }
    }

    /// A unit's rank in its queue's line.
    pub fn rank_in_line(&self, rank: Rank) -> Rank {
        self.plain_view().line.scored(self.rank_before_order(rank))
    }

    /// Whether time alone can put the workload ahead of another.
    pub fn has_changing_order(&self, spec: &WorkloadSpec) -> bool {
        self.options.discipline == Discipline::Fair
            && (self.fleet().has_queues() || self.policies.of(spec).has_order())
    }

    /// Whether room is being made for the workload, by moves that have yet to end.
    pub fn awaits_room(&self, spec: &WorkloadSpec) -> bool {
        self.workload(spec).history.terms.planned
            && (self.options.has_queued_moves || self.fleet().has_moves_under_way())
    }

    /// Whether a plan may move the workload's replicas, as far as its declaration tells.
    pub fn may_relocate(&self, spec: &WorkloadSpec) -> bool {
        (spec.is_movable() && spec.do_not_move.is_none())
            || spec.is_moved_by_eviction()
            || (self.moves_foreign && spec.is_replaceable())
    }

    /// Makes the decision about the request's next replica, and lets `read` look at it.
    pub fn decide<T>(
        &mut self,
        request: &Request,
        read: impl FnOnce(&Decision, &mut ScorerRunner) -> T,
    ) -> T {
        let runner = self.policies.runner_of(&request.workload);
        let view = runner.policy.view(self.txn.fleet(), self.txn.now(), Some(&self.order_points));
        read(&Decision::make(view, request, runner), runner)
    }

    /// Counts one decision. Returns whether the pass may go on.
    pub fn tick(&mut self) -> bool {
        if !self.stopped
            && let Some(go_on) = &mut self.go_on
        {
            self.stopped = !go_on();
        }
        !self.stopped
    }

    /// Warns, once, if the main policy stands in for the one that the workload names.
    pub fn warn_of_unknown_policy(&mut self, spec: &WorkloadSpec) {
        let Some(name) = spec.policy.as_deref().filter(|name| !self.policies.knows(name)) else {
            return;
        };
        let warning = format!(
            "there is no policy {name:?} here, so {:?} places the workloads that name it",
            self.answer.policy.name
        );
        self.answer.warn_once(warning);
    }
}

/// Changing the fleet.
impl Pass<'_> {
    /// Applies a change, and tells the queue what it may have upset.
    pub fn commit(&mut self, change: Change) -> Result<(), ChangeError> {
        let effects = self.txn.apply(change)?;
        self.queue.note(effects);
        Ok(())
    }

    /// Applies a change that the filters have allowed, and that so makes no node suspect.
    pub fn commit_filtered(&mut self, change: Change) {
        let mut effects = self.txn.apply(change).expect("the filters passed the node");
        effects.retain(|effect| !matches!(effect, Effect::NodeSuspect(_)));
        self.queue.note(effects);
    }

    /// Puts the request's next replica on `node`.
    pub fn allocate(
        &mut self,
        request: &mut Request,
        node: NodeId,
        standby: Option<String>,
    ) -> AllocationSpec {
        let spec = &request.workload;
        let allocation = AllocationSpec {
            workload: spec.name.clone(),
            replica: self.workload(spec).free_numbers().next(),
            node: self.fleet().name(node).to_owned(),
            devices: self.fleet().node(node).ledger.pick_devices(spec),
            standby,
            placed_at: Some(self.now()),
            learned_duration: self.view(spec).learned_duration(spec),
            placed_by: self.policies.of(spec).id.versioned(),
            ..AllocationSpec::default()
        };
        self.commit_filtered(Change::Allocate(allocation.clone()));
        request.placed(self.fleet(), node);
        allocation
    }

    /// Describes the going of a replica. Nothing is removed yet.
    pub fn removal(&self, workload: &str, replica: u32, node: NodeId, reason: &str) -> Removal {
        Removal {
            workload: workload.to_owned(),
            replica,
            node: self.fleet().name(node).to_owned(),
            reason: reason.to_owned(),
        }
    }

    /// Takes a replica off its node, and says so in the answer.
    pub fn remove(&mut self, mut removal: Removal) {
        // A move is called back first, so that an agent is told of each node.
        let allocation = self.fleet().allocation(&removal.workload, removal.replica);
        if let Some(moving) = allocation.filter(AllocationSpec::is_migrating) {
            self.call_back(&moving, &removal.reason);
            removal.node = moving.migrating_from.unwrap_or(removal.node);
        }
        self.commit(removal.clone().into_change()).expect("the replica is placed");
        self.report_removal(removal);
    }

    /// Ends a migration with the replica where it was.
    pub fn call_back(&mut self, moving: &AllocationSpec, reason: &str) {
        self.commit(Change::EndMove(moving.move_end(false, reason))).expect("it is migrating");
        if moving.migrating_from.is_some() {
            self.report_removal(moving.clone().removal(reason));
        }
    }

    pub fn report_removal(&mut self, removal: Removal) {
        self.answer.removed.push(removal);
        self.removed_after.push(self.answer.placements.len());
    }

    /// Adds a placement of `spec` to the answer, and counts its decision.
    pub fn report_placement(&mut self, spec: &WorkloadSpec, mut placement: Placement) {
        if self.policies.index_of(spec) != Policies::MAIN {
            placement.policy = Some(self.policies.of(spec).id.clone());
        }
        self.answer.placements.push(placement);
        self.tick();
    }
}

/// Trying something, and going back.
impl Pass<'_> {
    /// Runs `look` while the fleet lacks some replicas. `look` must commit nothing.
    pub fn without<T>(
        &mut self,
        replicas: impl IntoIterator<Item = Removal>,
        look: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let savepoint = self.txn.savepoint();
        for replica in replicas {
            // A replica that is listed twice is gone the second time.
            _ = self.txn.suppose(replica.into_change());
        }
        let seen = look(self);
        self.txn.roll_back(&savepoint);
        seen
    }

    /// Runs `work` as if no policy allowed preemption.
    pub fn without_preemption<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.holds_back_preemption, true);
        let result = work(self);
        self.holds_back_preemption = before;
        result
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            savepoint: self.txn.savepoint(),
            queue: self.queue.clone(),
            placements: self.answer.placements.len(),
            removed: self.answer.removed.len(),
            standbys: self.answer.standbys.len(),
            warnings: self.answer.warnings.len(),
        }
    }

    /// Undoes all since the checkpoint but the attempts, since the answer must still say why a
    /// workload was refused.
    pub fn roll_back(&mut self, to: &Checkpoint) {
        self.txn.roll_back(&to.savepoint);
        *self.queue = to.queue.clone();
        self.answer.placements.truncate(to.placements);
        self.answer.removed.truncate(to.removed);
        self.answer.standbys.truncate(to.standbys);
        self.answer.warnings.truncate(to.warnings);
        self.removed_after.truncate(to.removed);
    }

    /// Undoes all since `start`, and every attempt, and returns them.
    pub fn set_aside(&mut self, start: &Checkpoint) -> Branch {
        let branch = Branch {
            txn: self.txn.branch(&start.savepoint),
            queue: self.queue.clone(),
            answer: self.answer.clone(),
            removed_after: self.removed_after.clone(),
            attempts: std::mem::take(&mut self.attempts),
        };
        self.roll_back(start);
        branch
    }

    /// Puts what was set aside in the place of all that has been done since `start`.
    pub fn take_up(&mut self, start: &Checkpoint, branch: Branch) {
        self.txn.switch_to(&start.savepoint, branch.txn);
        *self.queue = branch.queue;
        self.answer = branch.answer;
        self.removed_after = branch.removed_after;
        self.attempts = branch.attempts;
    }
}
