//! Tells each pending pod why it waits, in its `PodScheduled` condition and in an event.
//!
//! It has a thread of its own, since working out a wait can take as long as a pass.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use billet_engine::Timestamp;
use billet_engine::waiting::Wait;
use billet_formats::kubernetes::{Hold, HoldKind, Pod, Verdict};
use billet_kubernetes::{CallError, Event, Term};

use super::starts::Blocker;
use super::{Caller, Scheduler};
use crate::adapters::kubernetes::roster::Roster;
use crate::services::PlacementService;
use crate::state::State;

const REPORT_EVERY: Duration = Duration::from_millis(500);
/// How soon the engine is asked again about one pod.
const RECHECK_AFTER: Duration = Duration::from_secs(10);
/// Events are deleted after an hour, so one that still holds is posted again.
const REPOST_AFTER: Duration = Duration::from_secs(1800);
const PODS_PER_REPORT: usize = 200;
/// How many of those may be written only because their message has changed. A long line moves all
/// the time, and must not keep the API server busy.
const REWORDINGS_PER_REPORT: usize = 10;
/// How long one write gives way to bindings.
const WRITE_DELAY: Duration = Duration::from_millis(20);

/// One of the scheduler's own pods that is not bound.
pub struct Waiter {
    pub pod: Arc<Pod>,
    pub hold: Option<Hold>,
    /// Whether its gang cannot start without it.
    pub is_core: bool,
}

/// One pod to report on.
struct Case {
    pod: Arc<Pod>,
    /// Nothing if the engine is to be asked.
    verdict: Option<Verdict>,
    nominated_node: Option<String>,
}

struct Report {
    state: Arc<State>,
    term: Term,
    cases: Vec<Case>,
    groups_to_admit: Vec<String>,
}

/// The scheduler's end of the reporter's thread.
pub struct Reporter {
    sender: mpsc::SyncSender<Report>,
    next_at: Instant,
}

/// What was last done about one pod.
struct Told {
    checked_at: Instant,
    /// Whether the engine was asked that time.
    was_asked: bool,
    posted_at: Option<Instant>,
}

/// The reporter's thread.
struct Teller {
    caller: Arc<Caller>,
    placement: Arc<PlacementService>,
    /// By uid.
    told: HashMap<String, Told>,
    refused_policies: BTreeMap<String, String>,
}

fn verdict(reason: &str, message: String) -> Verdict {
    Verdict { reason: reason.to_owned(), message }
}

/// Autoscalers add nodes only for the reason `Unschedulable`, so no hold has that.
fn verdict_on_hold(Hold { kind, message }: &Hold) -> Verdict {
    let reason = match kind {
        HoldKind::Gate => "SchedulingGated",
        HoldKind::Volume => "WaitingForVolume",
        HoldKind::Gang => "WaitingForGang",
        HoldKind::NotModelled => "NotModelled",
        HoldKind::NotAdmitted => "NotAdmitted",
        HoldKind::Scheduler => "SchedulerError",
    };
    verdict(reason, message.clone())
}

fn verdict_on_blocker(node: &str, blocker: &Blocker) -> Verdict {
    let (reason, awaited) = match blocker {
        Blocker::Victim(pod) => ("WaitingForVictims", format!("{pod} has terminated")),
        Blocker::Claim(claim) => ("WaitingForVolume", format!("its claim {claim} has a volume")),
        Blocker::Mate(pod) => ("WaitingForGang", format!("{pod} of its gang can be too")),
    };
    verdict(reason, format!("it will be bound to {node} once {awaited}"))
}

fn verdict_on_wait(wait: &Wait, queue: &str) -> Option<Verdict> {
    let mut message = wait.wait_reason.clone()?;
    if let Some(position) = wait.position {
        message += &format!(". It is number {position} in queue {queue}");
    }
    if let Some(start) = wait.expected_start {
        // To the next minute, so that the message does not change with every look.
        let minute = Timestamp::from_unix_ms((start.unix_ms() / 60_000 + 1) * 60_000);
        message += &format!(", and should start by {minute}");
    }
    Some(verdict(if wait.is_limited { "WaitingForQuota" } else { "Unschedulable" }, message))
}

impl Reporter {
    /// The thread ends when this is dropped.
    pub fn start(caller: Arc<Caller>, placement: Arc<PlacementService>) -> Self {
        let (sender, reports) = mpsc::sync_channel(0);
        let mut teller =
            Teller { caller, placement, told: HashMap::new(), refused_policies: BTreeMap::new() };
        std::thread::spawn(move || {
            for report in reports {
                teller.work_through(report);
            }
        });
        Self { sender, next_at: Instant::now() }
    }
}

impl Scheduler {
    /// Hands the pods that wait to the reporter, if it is time and the reporter is free.
    pub(super) fn report(&mut self, roster: &Roster, state: Arc<State>, term: Term) {
        if Instant::now() < self.reporter.next_at {
            return;
        }
        self.reporter.next_at = Instant::now() + REPORT_EVERY;
        let cases = self.pending.values().filter_map(|waiter| self.case(waiter, &state)).collect();
        let mut groups_to_admit = Vec::new();
        if self.caller.settings.admits_pod_groups {
            groups_to_admit.extend(roster.surroundings.groups_awaiting_admission().cloned());
        }
        _ = self.reporter.sender.try_send(Report { state, term, cases, groups_to_admit });
    }

    /// Nothing for a pod that is about to be bound, or whose gates the API server reports itself.
    fn case(&self, Waiter { pod, hold, .. }: &Waiter, state: &State) -> Option<Case> {
        if self.starts.has(pod) {
            let (node, blocker) = self.starts.blocker(&pod.spec.name)?;
            let verdict = Some(verdict_on_blocker(node, blocker));
            return Some(Case { pod: pod.clone(), verdict, nominated_node: Some(node.to_owned()) });
        }
        if hold.as_ref().is_some_and(|hold| hold.kind == HoldKind::Gate) {
            return None;
        }
        // A nomination by an earlier leader holds its room for as long as a pod terminates there.
        let is_emptying = |node: &String| {
            let residents = state.fleet.allocations_on(node);
            let mut specs = residents.filter_map(|held| state.fleet.workload_spec(&held.workload));
            specs.any(|spec| spec.terminating)
        };
        let nominated_node = pod.spec.nominated_node.clone().filter(is_emptying);
        Some(Case { pod: pod.clone(), verdict: hold.as_ref().map(verdict_on_hold), nominated_node })
    }
}

impl Case {
    fn is_on_the_pod(&self, verdict: &Verdict) -> bool {
        self.pod.verdict.as_ref() == Some(verdict)
            && self.pod.spec.nominated_node == self.nominated_node
    }

    fn only_rewords(&self, verdict: &Verdict) -> bool {
        self.pod.verdict.as_ref().is_some_and(|old| old.reason == verdict.reason)
            && self.pod.spec.nominated_node == self.nominated_node
    }
}

impl Teller {
    fn work_through(&mut self, Report { state, term, mut cases, groups_to_admit }: Report) {
        self.tell_of_refused_policies();
        for group in groups_to_admit.iter().take(PODS_PER_REPORT) {
            if let Err(error) = self.caller.runtime.block_on(self.caller.cluster.admit_group(group))
            {
                tracing::warn!(group, %error, "cannot admit a PodGroup");
            }
        }
        let waiting: HashSet<&String> = cases.iter().map(|case| &case.pod.uid).collect();
        self.told.retain(|uid, _| waiting.contains(uid));
        cases.retain(|case| self.is_due(case));
        cases.sort_by_key(|case| self.told.get(&case.pod.uid).map(|told| told.checked_at));
        cases.truncate(PODS_PER_REPORT);

        let started = Instant::now();
        let to_ask = cases.iter().filter(|case| case.verdict.is_none());
        let waits = self.placement.waits(&state, to_ask.map(|case| case.pod.spec.name.as_str()));
        let cost = started.elapsed();
        let mut rewordings = 0;
        for case in &cases {
            let name = &case.pod.spec.name;
            let from_engine =
                || verdict_on_wait(waits.get(name)?, state.fleet.workload_spec(name)?.queue());
            let verdict = case.verdict.clone().or_else(from_engine);
            let mut verdict = verdict.filter(|_| self.caller.election.term() == Some(term));
            if verdict
                .as_ref()
                .is_some_and(|new| !case.is_on_the_pod(new) && case.only_rewords(new))
            {
                rewordings += 1;
                verdict = verdict.filter(|_| rewordings <= REWORDINGS_PER_REPORT);
            }
            self.tell(case, verdict);
        }
        // Explaining may take a fifth of one core.
        std::thread::sleep(4 * cost);
    }

    fn is_due(&self, case: &Case) -> bool {
        let Some(told) = self.told.get(&case.pod.uid) else { return true };
        let is_outdated = match &case.verdict {
            Some(verdict) => !case.is_on_the_pod(verdict),
            None => !told.was_asked || case.pod.spec.nominated_node != case.nominated_node,
        };
        is_outdated || told.checked_at.elapsed() > RECHECK_AFTER
    }

    /// With no verdict, it only notes that the pod has been looked at.
    fn tell(&mut self, case: &Case, verdict: Option<Verdict>) {
        let Case { pod, nominated_node, .. } = case;
        let mut posted_at = self.told.get(&pod.uid).and_then(|told| told.posted_at);
        if let Some(verdict) = verdict {
            if !case.is_on_the_pod(&verdict) {
                let written = self.caller.runtime.block_on(async {
                    self.caller.await_idle(WRITE_DELAY).await;
                    self.caller.cluster.set_verdict(pod, &verdict, nominated_node.as_deref()).await
                });
                match written {
                    Ok(()) => posted_at = None,
                    // The pod has changed, and the next report will have it as it is.
                    Err(CallError::Conflict(_) | CallError::NotFound(_)) => return,
                    Err(error) => {
                        tracing::warn!(pod = pod.spec.name, %error, "cannot say why a pod waits");
                    }
                }
            }
            if posted_at.is_none_or(|at| at.elapsed() > REPOST_AFTER) {
                self.caller.note(pod, "FailedScheduling", verdict.message, true);
                posted_at = Some(Instant::now());
            }
        }
        let told =
            Told { checked_at: Instant::now(), was_asked: case.verdict.is_none(), posted_at };
        self.told.insert(pod.uid.clone(), told);
    }

    fn tell_of_refused_policies(&mut self) {
        let refused = self.placement.policies.refused_files();
        let Some(about) = self.caller.election.lease_ref() else { return };
        if refused != self.refused_policies && !refused.is_empty() {
            let causes = refused.iter().map(|(name, cause)| format!("policy {name}: {cause}"));
            let message = causes.collect::<Vec<_>>().join("; ");
            self.caller.post(Event { about, reason: "PolicyRefused", message, is_warning: true });
        }
        self.refused_policies = refused;
    }
}
