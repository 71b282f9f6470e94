//! Takes each placed pod to its binding: past its victims, its volumes and the rest of its gang.
//!
//! A pod stays here, and keeps its room in the fleet, until it is seen bound or gone.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::Leaving;
use billet_formats::kubernetes::{Pod, VolumeProgress};
use billet_kubernetes::Term;

use super::Scheduler;
use super::caller::Binding;
use crate::adapters::kubernetes::roster::Roster;
use crate::base::clock;
use crate::state::State;

/// How long a pod waits for its claims to be bound, as in kube-scheduler.
const VOLUME_TIME: Duration = Duration::from_secs(600);

/// What a placed pod waits for.
#[derive(Clone)]
pub enum Blocker {
    /// This pod, to terminate.
    Victim(String),
    /// This claim, to be bound.
    Claim(String),
    /// This pod of its gang, which waits for one of the others.
    Mate(String),
}

struct Start {
    /// The task that sends it stops trying once this is dropped.
    binding: Arc<Binding>,
    is_sent: bool,
    blocker: Option<Blocker>,
    /// Whether its node or the pod itself may have changed since it was placed.
    is_doubted: bool,
    volumes_asked_at: Option<Instant>,
}

/// The pods that have been placed, and not yet seen bound.
#[derive(Default)]
pub struct Starts {
    all: HashMap<String, Start>,
    /// Those that are new, or that wait for something.
    blocked: BTreeSet<String>,
    /// Those that wait only for their turn to be sent. Some may have been removed since.
    ready: VecDeque<Arc<Binding>>,
}

impl Starts {
    pub fn add(&mut self, pod: Arc<Pod>, node: String, reason: String) {
        let name = pod.spec.name.clone();
        let binding = Arc::new(Binding { pod, node, reason });
        let start = Start {
            binding,
            is_sent: false,
            blocker: None,
            is_doubted: false,
            volumes_asked_at: None,
        };
        self.blocked.insert(name.clone());
        self.all.insert(name, start);
    }

    pub fn has(&self, pod: &Pod) -> bool {
        self.all.get(&pod.spec.name).is_some_and(|start| start.binding.pod.uid == pod.uid)
    }

    pub fn is_sent(&self, name: &str) -> bool {
        self.all.get(name).is_some_and(|start| start.is_sent)
    }

    /// The node of a pod that is placed and cannot be bound yet, and what it waits for.
    pub fn blocker(&self, name: &str) -> Option<(&str, &Blocker)> {
        let start = self.all.get(name)?;
        Some((&start.binding.node, start.blocker.as_ref()?))
    }

    pub fn remove(&mut self, name: &str) {
        self.all.remove(name);
        self.blocked.remove(name);
    }

    pub fn remove_unless_sent(&mut self, name: &str) {
        if !self.is_sent(name) {
            self.remove(name);
        }
    }

    /// Has the pod's node checked again before it is bound. Returns whether the pod is here.
    pub fn doubt(&mut self, name: &str) -> bool {
        let Some(start) = self.all.get_mut(name) else { return false };
        start.is_doubted = true;
        true
    }

    pub fn doubt_those_on(&mut self, nodes: &BTreeSet<String>) {
        if nodes.is_empty() {
            return;
        }
        for start in self.all.values_mut() {
            start.is_doubted |= nodes.contains(&start.binding.node);
        }
    }
}

/// The victims that still run, arranged so that most pods look only at those on their own node.
struct Departures {
    all: Vec<Leaving>,
    by_node: HashMap<String, Vec<Leaving>>,
    any_shuns: bool,
}

impl Departures {
    fn new(all: Vec<Leaving>) -> Self {
        let mut by_node = HashMap::<String, Vec<Leaving>>::new();
        for leaving in &all {
            by_node.entry(leaving.node.clone()).or_default().push(leaving.clone());
        }
        let any_shuns = all.iter().any(|leaving| !leaving.workload.anti_affinity.is_empty());
        Self { all, by_node, any_shuns }
    }

    /// The name of one that must be gone before the pod is bound.
    fn in_the_way_of(&self, name: &str, node: &str, state: &State) -> Option<String> {
        let shuns = !state.fleet.workload_spec(name)?.anti_affinity.is_empty();
        let rivals = if shuns || self.any_shuns { &self.all } else { self.by_node.get(node)? };
        state.fleet.in_the_way_of(name, rivals).map(|victim| victim.workload.name.clone())
    }
}

impl Scheduler {
    /// Looks again at each pod that waits, and sends as many bindings as there is room for.
    pub(super) fn advance_starts(&mut self, roster: &mut Roster, state: &State, term: Term) {
        if !self.starts.blocked.is_empty() {
            self.unblock(roster, state, term);
        }
        while self.caller.has_room()
            && let Some(binding) = self.starts.ready.pop_front()
        {
            let name = &binding.pod.spec.name;
            if !self.starts.all.get(name).is_some_and(|start| Arc::ptr_eq(&start.binding, &binding))
            {
                continue;
            }
            if let Err(cause) = self.recheck(&binding, state) {
                self.abandon(&binding.pod, &cause, roster);
            } else if let Some(start) = self.starts.all.get_mut(name) {
                start.is_sent = true;
                self.caller.bind(&binding, term);
            }
        }
    }

    fn unblock(&mut self, roster: &mut Roster, state: &State, term: Term) {
        let departures = Departures::new(self.victims.uncounted(state));
        let mut gangs = BTreeMap::<String, Vec<String>>::new();
        for name in self.starts.blocked.clone() {
            // It may have gone back with the rest of its gang.
            let Some(binding) = self.starts.all.get(&name).map(|start| start.binding.clone())
            else {
                continue;
            };
            let blocker = match self.find_blocker(&binding, &departures, roster, state, term) {
                Ok(blocker) => blocker,
                Err(cause) => {
                    self.abandon(&binding.pod, &cause, roster);
                    continue;
                }
            };
            let is_clear = blocker.is_none();
            self.set_blocker(&name, blocker);
            match binding.pod.needs.gang.as_ref().filter(|_| self.is_core(&name)) {
                Some(gang) => gangs.entry(gang.name.clone()).or_default().push(name),
                None if is_clear => self.make_ready(&name),
                None => {}
            }
        }
        for (gang, names) in gangs {
            self.unblock_gang(&gang, &names, roster);
        }
    }

    /// No pod of a gang's core is bound until all of them can be.
    fn unblock_gang(&mut self, gang: &str, names: &[String], roster: &Roster) {
        let members = roster.members_of(gang).filter_map(|member| member.live());
        let mut core = members.filter(|pod| self.is_core(&pod.spec.name));
        if !core.all(|pod| self.starts.has(pod)) {
            for name in names {
                self.starts.remove(name);
                self.due.insert(name.clone());
            }
            return;
        }
        let (blocked, clear): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| self.starts.blocker(name).is_some());
        for name in clear {
            match blocked.first() {
                Some(&mate) => self.set_blocker(name, Some(Blocker::Mate(mate.clone()))),
                None => self.make_ready(name),
            }
        }
    }

    fn set_blocker(&mut self, name: &str, blocker: Option<Blocker>) {
        if let Some(start) = self.starts.all.get_mut(name) {
            // After a wait, anything in the cluster may have changed.
            start.is_doubted |= start.blocker.is_some() && blocker.is_none();
            start.blocker = blocker;
        }
    }

    fn make_ready(&mut self, name: &str) {
        self.starts.blocked.remove(name);
        self.starts.ready.extend(self.starts.all.get(name).map(|start| start.binding.clone()));
    }

    /// What the pod itself waits for. The error says why its node will not do after all.
    fn find_blocker(
        &mut self,
        binding: &Binding,
        departures: &Departures,
        roster: &mut Roster,
        state: &State,
        term: Term,
    ) -> Result<Option<Blocker>, String> {
        let Binding { pod, node, .. } = binding;
        let name = &pod.spec.name;
        if let Some(start) = self.starts.all.get_mut(name)
            && matches!(start.blocker, Some(Blocker::Mate(_)))
        {
            start.blocker = None;
        }
        self.recheck(binding, state)?;
        if let Some(victim) = departures.in_the_way_of(name, node, state) {
            return Ok(Some(Blocker::Victim(victim)));
        }
        let Some(start) = self.starts.all.get_mut(name) else { return Ok(None) };
        match roster.surroundings.storage.progress(&pod.needs, node) {
            VolumeProgress::Bound => Ok(None),
            VolumeProgress::Impossible(cause) => Err(format!("{node} will not do, since {cause}")),
            VolumeProgress::Unstarted(_) if start.volumes_asked_at.is_some() => {
                Err(format!("a volume could not be provided on {node}"))
            }
            VolumeProgress::Unstarted(writes) => {
                start.volumes_asked_at = Some(Instant::now());
                let blocker = writes.first().map(|write| Blocker::Claim(write.claim.clone()));
                for write in writes {
                    roster.assume_volume(&write, node);
                    self.caller.write_volume(pod.clone(), write, term);
                }
                Ok(blocker)
            }
            VolumeProgress::Underway(claim) => {
                if start.volumes_asked_at.get_or_insert_with(Instant::now).elapsed() > VOLUME_TIME {
                    return Err(format!("its claim {claim} was not bound in ten minutes"));
                }
                Ok(Some(Blocker::Claim(claim)))
            }
        }
    }

    /// Fails if the pod has lost its node, or if that has changed so that it would be refused now.
    fn recheck(
        &mut self,
        Binding { pod, node, .. }: &Binding,
        state: &State,
    ) -> Result<(), String> {
        let name = &pod.spec.name;
        if state.fleet.allocation(name, 0).is_none_or(|held| held.node != *node) {
            return Err(format!("its node {node} is gone"));
        }
        let start = self.starts.all.get_mut(name);
        if !start.is_some_and(|start| std::mem::take(&mut start.is_doubted)) {
            return Ok(());
        }
        let policy_set =
            self.placement.policy_set_for_all(state).map_err(|problem| problem.detail)?;
        let mut fleet = state.fleet.clone();
        match policy_set.for_query().placer(&mut fleet, clock::now()).objection_to_starting(name) {
            Some(objection) => Err(format!("{node} has changed, and now {objection}")),
            None => Ok(()),
        }
    }
}
