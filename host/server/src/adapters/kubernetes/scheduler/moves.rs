//! Moves pods: evicts each that has a stand-in, and sends its replacement to the stand-in's node.
//!
//! The engine starts a move, for a plan, a drain or a policy, by putting a stand-in on the new
//! node. That holds the room until the replacement appears. The stand-in then stays, with no node,
//! until the old pod has gone and the new one is bound. Later steps of a plan wait for that.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::spec::{MoveCause, StandIn, Status, WorkloadSpec};
use billet_formats::kubernetes::Pod;
use billet_kubernetes::Term;

use super::Scheduler;
use super::entries::Entries;
use crate::adapters::kubernetes::books::{MoveNews, PodEntry};
use crate::adapters::kubernetes::roster::Roster;
use crate::base::clock;
use crate::state::State;

/// How many pods are on their way at once. Of one controller, it is only ever one.
const AT_ONCE: usize = 16;
const EVICTION_RETRY: Duration = Duration::from_secs(3);
/// How long a pod's eviction may be refused, and how long it may then take to go.
const PATIENCE: Duration = Duration::from_secs(600);
/// Once the old pod has gone: how long its controller has to replace it, and how long the
/// replacement may then be refused by its node.
const REPLACEMENT_TIME: Duration = Duration::from_secs(30);
const PLACEMENT_TIME: Duration = Duration::from_secs(2);

struct Move {
    stand_in: StandIn,
    old: Arc<Pod>,
    /// When its eviction was first due, and when it was last asked for.
    turn_began_at: Option<Instant>,
    asked_at: Option<Instant>,
    /// When the old pod was first seen terminating, and when it was first seen gone.
    evicted_at: Option<Instant>,
    gone_at: Option<Instant>,
    replacement: Option<(Arc<Pod>, Instant)>,
    /// Why it is to be given up.
    failure: Option<String>,
}

/// The moves that are under way, by the name of the stand-in.
#[derive(Default)]
pub struct Moves {
    all: BTreeMap<String, Move>,
    news: MoveNews,
}

impl Moves {
    pub fn take_news(&mut self) -> MoveNews {
        std::mem::take(&mut self.news)
    }

    /// The node that a pending pod must go to, if it replaces one that is moving.
    pub fn target_of(&self, pod: &Pod) -> Option<&String> {
        let is_its =
            |one: &&Move| one.replacement.as_ref().is_some_and(|(new, _)| new.uid == pod.uid);
        self.all.values().find(is_its).map(|one| &one.stand_in.to)
    }

    pub fn fail(&mut self, pod: &Pod, cause: String) {
        if let Some(one) = self.all.values_mut().find(|one| one.old.uid == pod.uid) {
            one.failure = Some(cause);
        }
    }
}

/// The pod as the cluster now has it, if it still has it.
fn current<'a>(pod: &Pod, roster: &'a Roster) -> Option<&'a Arc<Pod>> {
    roster.pod(&pod.spec.name).filter(|now| now.uid == pod.uid)
}

fn has_lasted(since: Option<Instant>, time: Duration) -> bool {
    since.is_some_and(|since| since.elapsed() > time)
}

impl Move {
    fn new(stand_in: StandIn, old: Arc<Pod>) -> Self {
        Self {
            stand_in,
            old,
            turn_began_at: None,
            asked_at: None,
            evicted_at: None,
            gone_at: None,
            replacement: None,
            failure: None,
        }
    }

    fn follow_old_pod(&mut self, roster: &Roster) {
        let old = current(&self.old, roster);
        if old.is_none_or(|pod| pod.spec.terminating) {
            self.evicted_at.get_or_insert_with(Instant::now);
        }
        if old.is_none() {
            self.gone_at.get_or_insert_with(Instant::now);
        }
    }

    /// A StatefulSet's pods are told apart by their claims. Any others of a controller are alike.
    fn awaits(&self, pod: &Pod) -> bool {
        self.evicted_at.is_some()
            && self.replacement.is_none()
            && pod.spec.class == self.old.spec.class
            && pod.needs.claim_names().eq(self.old.needs.claim_names())
    }

    /// How it has ended, if it has.
    fn outcome(&mut self, roster: &Roster, state: &State) -> Option<Result<(), String>> {
        let StandIn { from, to, cause, .. } = &self.stand_in;
        if let Some(failure) = self.failure.take() {
            return Some(Err(failure));
        }
        let is_called_off =
            *cause == MoveCause::Drain && state.fleet.node_status(from) != Some(Status::Draining);
        if self.evicted_at.is_none() && is_called_off {
            return Some(Ok(()));
        }
        if self.gone_at.is_none() {
            return match self.evicted_at {
                None if has_lasted(self.turn_began_at, PATIENCE) => {
                    Some(Err("its eviction was not allowed for ten minutes".to_owned()))
                }
                since if has_lasted(since, PATIENCE) => {
                    Some(Err("it has not terminated".to_owned()))
                }
                _ => None,
            };
        }
        // A controller that has been scaled down makes none, and then nothing is left to do.
        let Some((new, seen_at)) = &self.replacement else {
            return has_lasted(self.gone_at, REPLACEMENT_TIME).then_some(Ok(()));
        };
        if current(new, roster).is_none_or(|pod| pod.node.is_some()) {
            return Some(Ok(()));
        }
        let is_placed = state.fleet.allocation(&new.spec.name, 0).is_some();
        let is_overdue = has_lasted(self.gone_at.max(Some(*seen_at)), PLACEMENT_TIME);
        if is_overdue && !is_placed {
            return Some(Err(format!("{to} does not take its replacement")));
        }
        None
    }
}

impl Scheduler {
    /// Takes up new moves, hands rooms over to replacements and ends the moves that are over. `due`
    /// has the pods that have changed. It adds the stand-ins' entries, and makes replacements due.
    pub(super) fn follow_moves(
        &mut self,
        due: &mut BTreeSet<String>,
        roster: &Roster,
        state: &State,
        entries: &mut Entries,
    ) {
        // A stand-in is no pod, so the cluster's lacking it means nothing.
        for (spec, _) in state.fleet.stand_ins() {
            due.remove(&spec.name);
        }
        if self.term.is_none() {
            return;
        }
        self.take_up_moves(roster, state, entries);
        for one in self.moves.all.values_mut() {
            one.follow_old_pod(roster);
        }
        if self.moves.all.values().any(|one| one.evicted_at.is_some()) {
            self.find_replacements(due, roster, state, entries);
        }

        for (name, mut one) in std::mem::take(&mut self.moves.all) {
            let Some(outcome) = one.outcome(roster, state) else {
                self.moves.all.insert(name, one);
                continue;
            };
            due.extend(one.replacement.map(|(new, _)| new.spec.name.clone()));
            entries.push((name, None));
            if let Err(cause) = outcome {
                self.give_up_move(&one.stand_in, &cause);
            }
        }
    }

    fn take_up_moves(&mut self, roster: &Roster, state: &State, entries: &mut Entries) {
        // One whose stand-in has gone has been called off. If its pod is going, it ends by itself.
        self.moves.all.retain(|name, one| {
            let stand_in = state.fleet.workload_spec(name).and_then(|spec| spec.stand_in.as_ref());
            stand_in == Some(&one.stand_in) || one.replacement.is_some()
        });
        for (spec, stand_in) in state.fleet.stand_ins() {
            if self.moves.all.contains_key(&spec.name) {
                continue;
            }
            match roster.pod(&stand_in.workload) {
                Some(pod) if pod.node.as_ref() == Some(&stand_in.from) => {
                    self.moves
                        .all
                        .insert(spec.name.clone(), Move::new(stand_in.clone(), pod.clone()));
                }
                _ => {
                    entries.push((spec.name.clone(), None));
                    self.give_up_move(stand_in, "it is no longer there");
                }
            }
        }
    }

    fn find_replacements(
        &mut self,
        due: &BTreeSet<String>,
        roster: &Roster,
        state: &State,
        entries: &mut Entries,
    ) {
        for pod in due.iter().filter_map(|name| roster.pod(name)) {
            let was_pending =
                self.pending.get(&pod.spec.name).is_some_and(|waiter| waiter.pod.uid == pod.uid);
            if pod.node.is_some() || was_pending || !self.is_own(pod) {
                continue;
            }
            let Some((name, one)) = self.moves.all.iter_mut().find(|(_, one)| one.awaits(pod))
            else {
                continue;
            };
            one.replacement = Some((pod.clone(), Instant::now()));
            self.moves.news.renamed.push((one.old.spec.name.clone(), pod.spec.name.clone()));
            if let Some(spec) = state.fleet.workload_spec(name) {
                entries.push((name.clone(), Some(PodEntry::Nominated(spec.clone()))));
            }
        }
    }

    fn give_up_move(&mut self, stand_in: &StandIn, cause: &str) {
        let StandIn { workload, to, .. } = stand_in;
        tracing::warn!(pod = workload, node = to, cause, "giving up a move");
        if stand_in.cause == MoveCause::Plan {
            let failure = format!("the move of {workload} to {to} failed: {cause}");
            self.moves.news.failure.get_or_insert(failure);
        }
    }

    /// Keeps a replacement to the node that was planned for it.
    pub(super) fn direct_replacement(&self, pod: &Pod, spec: &mut WorkloadSpec) {
        let Some(node) = self.moves.target_of(pod).filter(|_| pod.node.is_none()) else { return };
        spec.at = Some(vec![node.clone()]);
        spec.preempts = Some(false);
        if !self.starts.has(pod) {
            spec.nominated_node = Some(node.clone());
        }
    }

    /// Asks for the evictions whose turn it is, each after a last check of its move.
    pub(super) fn request_evictions(&mut self, state: &State, term: Term) {
        let mut moves = std::mem::take(&mut self.moves.all);
        let mut busy_classes = HashSet::new();
        for one in moves.values().filter(|one| one.turn_began_at.or(one.evicted_at).is_some()) {
            busy_classes.insert(one.old.spec.class().to_owned());
        }
        for (name, one) in moves.iter_mut().filter(|(_, one)| one.evicted_at.is_none()) {
            if state.paused {
                one.turn_began_at = None;
                continue;
            }
            if one.turn_began_at.is_none()
                && busy_classes.len() < AT_ONCE
                && busy_classes.insert(one.old.spec.class().to_owned())
            {
                one.turn_began_at = Some(Instant::now());
            }
            let mut spent = state.budgets.iter().filter(|budget| budget.allowed == 0);
            if one.turn_began_at.is_none()
                || one.asked_at.is_some_and(|at| at.elapsed() < EVICTION_RETRY)
                || spent.any(|budget| budget.selector.picks(&one.old.spec.labels))
            {
                continue;
            }
            one.asked_at = Some(Instant::now());
            one.failure = self.objection_to_moving(name, state);
            if one.failure.is_none() {
                let StandIn { to, reason, .. } = &one.stand_in;
                let message = format!("Evicted, to be replaced on {to}: {reason}");
                self.caller.request_eviction(one.old.clone(), message, term);
            }
        }
        self.moves.all = moves;
    }

    fn objection_to_moving(&self, stand_in: &str, state: &State) -> Option<String> {
        let policy_set = match self.placement.policy_set_for_all(state) {
            Ok(policy_set) => policy_set.for_query(),
            Err(problem) => return Some(problem.detail),
        };
        policy_set.placer(&mut state.fleet.clone(), clock::now()).objection_to_moving(stand_in)
    }
}
