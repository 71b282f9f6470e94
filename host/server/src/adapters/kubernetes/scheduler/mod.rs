//! Schedules the pods that name this scheduler.
//!
//! Such a pod is a workload with `placed_for`, so the engine queues it, places it and preempts for
//! it like any other. This module only translates: `entries` and `gangs` say what each pod is to
//! the engine, `starts` binds what it has placed, `victims` evicts what it has preempted, `moves`
//! evicts and replaces what it has moved, and `reporter` tells the rest why they wait.
//!
//! None of this is stored. A new leader works it all out again from the cluster.

mod caller;
mod entries;
mod gangs;
mod moves;
mod reporter;
mod starts;
mod victims;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_formats::kubernetes::{Hold, HoldKind, Pod};
use billet_kubernetes::Term;

pub use caller::{Caller, SchedulerStatus};

use caller::Failure;
use moves::Moves;
use reporter::{Reporter, Waiter};
use starts::Starts;
use victims::Victims;

use super::books::Entered;
use super::mirror::Batch;
use super::roster::Roster;
use crate::services::PlacementService;
use crate::state::{Handoff, State};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LAST_BACKOFF: Duration = Duration::from_secs(30);

/// How the server acts as a cluster's scheduler.
#[derive(Clone)]
pub struct SchedulerSettings {
    /// The `schedulerName` of its pods, and the name of its Lease.
    pub name: String,
    /// Where the Lease is; by default in the server's own namespace.
    pub lease_namespace: Option<String>,
    pub lease_duration: Duration,
    /// Whether it marks Volcano's PodGroups as admitted, which Volcano's scheduler would do.
    pub admits_pod_groups: bool,
    /// Whether a drain evicts its pods, and so moves them.
    pub drains_pods: bool,
}

/// A pod whose placement could not be carried out.
struct Backoff {
    uid: String,
    cause: String,
    pause: Duration,
    /// Nothing once it may be placed again.
    until: Option<Instant>,
}

pub struct Scheduler {
    caller: Arc<Caller>,
    placement: Arc<PlacementService>,
    reporter: Reporter,
    /// Set while it may act: it leads, and the fleet has every pod that was bound before that.
    term: Option<Term>,
    /// The term in which the pods that the fleet has were listed.
    listed_in: Option<Term>,
    /// Its own pods that are not bound.
    pending: BTreeMap<String, Waiter>,
    starts: Starts,
    victims: Victims,
    pub moves: Moves,
    backoffs: BTreeMap<String, Backoff>,
    /// The gangs that run with too few pods, and when each is to be released.
    partial_gangs: BTreeMap<String, Instant>,
    /// The pods whose entries it has made out of date itself.
    due: BTreeSet<String>,
    /// The state whose queues and policies the entries were last checked against.
    checked_against: State,
}

impl Scheduler {
    pub fn new(caller: Arc<Caller>, placement: Arc<PlacementService>) -> Self {
        Self {
            reporter: Reporter::start(caller.clone(), placement.clone()),
            caller,
            placement,
            term: None,
            listed_in: None,
            pending: BTreeMap::new(),
            starts: Starts::default(),
            victims: Victims::default(),
            moves: Moves::default(),
            backoffs: BTreeMap::new(),
            partial_gangs: BTreeMap::new(),
            due: BTreeSet::new(),
            checked_against: State::default(),
        }
    }

    fn is_own(&self, pod: &Pod) -> bool {
        pod.scheduler == self.caller.settings.name
    }

    /// Stops acting until the fleet is known to be up to date again.
    pub fn stand_down(&mut self) {
        self.listed_in = None;
        self.follow_election();
    }

    /// Begins or ends a term. Either way nothing that was under way is carried over.
    fn follow_election(&mut self) {
        let term = self.caller.election.term().filter(|&term| Some(term) == self.listed_in);
        if term == self.term {
            return;
        }
        self.term = term;
        self.caller.metrics.is_scheduling.set(term.is_some().into());
        self.due.extend(self.pending.keys().cloned());
        self.due.extend(std::mem::take(&mut self.victims).into_names());
        self.starts = Starts::default();
        self.moves = Moves::default();
    }

    /// Acts on what the engine has decided, and on all that was waiting for the cluster to change.
    pub fn carry_out(&mut self, entered: Entered, batch: &Batch, roster: &mut Roster) {
        let Entered { state, handoffs, touched, .. } = entered;
        if batch.is_last {
            self.listed_in = batch.listed_in;
        }
        let Some(term) = self.term else {
            // These were decided on pods from the store, before the cluster was read.
            self.due.extend(handoffs.into_iter().map(|(name, _)| name));
            return;
        };
        for (name, handoff) in handoffs {
            match (roster.pod(&name).filter(|pod| self.is_own(pod)), handoff) {
                (Some(pod), Handoff::Placed { node, reason }) if pod.node.is_none() => {
                    self.starts.add(pod.clone(), node, reason);
                }
                (Some(pod), Handoff::Evicted { node, reason }) => {
                    self.evict(pod, &node, &reason, &state, term);
                }
                _ => _ = self.due.insert(name),
            }
        }
        for failure in self.caller.take_failures() {
            self.take_failure(failure, roster);
        }
        self.starts.doubt_those_on(&touched);
        self.end_backoffs();
        self.give_up_on_overdue_victims();
        // While the fleet lags behind the cluster, a node may be fuller than it looks.
        if batch.is_last {
            self.release_partial_gangs(roster, &state, term);
            self.advance_starts(roster, &state, term);
            self.request_evictions(&state, term);
            self.report(roster, state, term);
        }
    }

    fn take_failure(&mut self, failure: Failure, roster: &mut Roster) {
        let (pod, cause) = match failure {
            Failure::Binding(pod, cause) => (pod, format!("its binding was refused: {cause}")),
            Failure::Volume(pod, write, cause) => {
                roster.forget_volume(&write);
                (pod, format!("its claim {} could not be given a volume: {cause}", write.claim))
            }
            Failure::Eviction(pod) => return self.victims.mark_overdue(&pod),
            Failure::Move(pod, cause) => {
                return self.moves.fail(&pod, format!("its eviction was refused: {cause}"));
            }
        };
        if self.starts.has(&pod) {
            self.abandon(&pod, &cause, roster);
        }
    }

    /// Takes back a pod's placement, and has it wait a little. The rest of its gang goes back too,
    /// as far as their bindings have not been sent.
    fn abandon(&mut self, pod: &Pod, cause: &str, roster: &Roster) {
        let name = &pod.spec.name;
        tracing::info!(pod = name, cause, "will place a pod anew");
        self.starts.remove(name);
        self.due.insert(name.clone());
        let last = self.backoffs.get(name).map(|last| last.pause);
        let pause = last.map_or(FIRST_BACKOFF, |last| LAST_BACKOFF.min(2 * last));
        let until = Some(Instant::now() + pause);
        let backoff = Backoff { uid: pod.uid.clone(), cause: cause.to_owned(), pause, until };
        self.backoffs.insert(name.clone(), backoff);
        if let Some(gang) = pod.needs.gang.as_ref().filter(|_| self.is_core(name)) {
            for mate in roster.members_of(&gang.name).filter_map(|mate| mate.live()) {
                self.starts.remove_unless_sent(&mate.spec.name);
            }
        }
    }

    /// Whether the pod is one of those that its gang cannot start without.
    fn is_core(&self, name: &str) -> bool {
        self.pending.get(name).is_some_and(|waiter| waiter.is_core)
    }

    fn end_backoffs(&mut self) {
        let now = Instant::now();
        for (name, backoff) in &mut self.backoffs {
            if backoff.until.take_if(|until| *until <= now).is_some() {
                self.due.insert(name.clone());
            }
        }
    }

    /// The hold that the scheduler itself puts on a pending pod, if any.
    fn own_hold(&self, name: &str) -> Option<Hold> {
        if self.term.is_none() {
            return Some(Hold::new(HoldKind::Scheduler, "this copy of Billet is not the leader"));
        }
        let backoff = self.backoffs.get(name).filter(|backoff| backoff.until.is_some())?;
        Some(Hold::new(HoldKind::Scheduler, &backoff.cause))
    }
}
