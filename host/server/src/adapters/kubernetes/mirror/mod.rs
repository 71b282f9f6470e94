//! Holds what the watches report, until it is taken into the fleet.
//!
//! The watches only note how each object now is. A thread of its own commits the differences, so a
//! slow disk loses no event, and many changes to one object cost one write.

mod watched;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use billet_engine::Fleet;
use billet_engine::spec::{NodeSpec, Run};
use billet_formats::kubernetes::{KINDS, Kind, Pod, Related, SOURCE_LABEL, SYSTEM, Sighting};
use billet_kubernetes::{Term, Update};
use schemars::JsonSchema;
use serde::Serialize;

pub use watched::Changes;
use watched::{Trouble, Watched};

use super::books::is_pod;
use crate::base::lock;

const OBJECTS_PER_COMMIT: usize = 2000;
/// How many endings, and how many bindings, are kept while the fleet takes none.
const MOST_NOTED: usize = 10_000;

#[derive(Clone, Serialize, JsonSchema)]
pub struct MirrorStatus {
    pub synced: bool,
    nodes: usize,
    /// Those that are bound, and have not finished.
    pods: usize,
    /// Until a watch next reports something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
}

/// All that the watches have reported, and how much of it the fleet has.
#[derive(Default)]
struct Seen {
    nodes: Watched<NodeSpec>,
    pods: Watched<Sighting>,
    /// The kinds that are watched.
    related: BTreeMap<Kind, Watched<Related>>,
    /// Dirty pods that are pending, and wait for the bound ones to go first.
    deferred: BTreeSet<String>,
    runs: Vec<Run>,
    newly_bound: Vec<Arc<Pod>>,
    /// This server's term as the leader when it began its last list of the pods.
    listed_in: Option<Term>,
    needs_resync: bool,
    synced: bool,
}

/// The hand-over between the watches and the thread that commits their changes.
pub struct Mirror {
    seen: Mutex<Seen>,
    changed: Condvar,
}

/// The changes that go into one commit.
#[derive(Default)]
pub struct Batch {
    pub related: Vec<(Kind, Changes<Related>)>,
    pub nodes: Changes<NodeSpec>,
    pub pods: Changes<Sighting>,
    /// How the pods that have just ended fared.
    pub runs: Vec<Run>,
    /// The pods that were pending and are now bound, in the order of their bindings.
    pub newly_bound: Vec<Arc<Pod>>,
    pub listed_in: Option<Term>,
    /// Whether nothing was left when it was taken. That is judged then and not after the commit,
    /// since on a busy cluster there is always more by that time.
    pub is_last: bool,
}

/// The run that a change to a pod has ended, if that says anything about its node. A pod without a
/// controller has no class that could learn from it.
fn run_ended(old: &Sighting, new: &Sighting) -> Option<Run> {
    let (Sighting::Live(pod), Sighting::Ended(ending)) = (old, new) else { return None };
    if ending.was_disrupted || ending.uid != pod.uid {
        return None;
    }
    Some(Run {
        class: ending.class.clone()?,
        node: pod.node.clone()?,
        success: Some(ending.success),
        // How long a failure took is no measure of the work.
        duration: ending.duration.filter(|_| ending.success),
        throughput: None,
        temp_rise: None,
    })
}

fn node_of(sighting: &Sighting) -> Option<&String> {
    sighting.live()?.node.as_ref()
}

fn is_pending(sighting: &Sighting) -> bool {
    sighting.live().is_some_and(|pod| pod.node.is_none())
}

impl Seen {
    fn is_listed(&self) -> bool {
        self.nodes.is_listed
            && self.pods.is_listed
            && self.related.values().all(|all| all.is_listed)
    }

    fn has_work(&self) -> bool {
        let is_clean = self.nodes.dirty.is_empty()
            && self.pods.dirty.is_empty()
            && self.related.values().all(|all| all.dirty.is_empty());
        self.is_listed() && (self.needs_resync || !is_clean)
    }

    /// Has every node and pod compared again, whether the cluster or only the fleet has it.
    fn mark_all_dirty(&mut self, fleet: &Fleet) {
        let marked = [(SOURCE_LABEL.to_owned(), SYSTEM.to_owned())].into();
        let nodes = fleet.node_names().filter(|node| fleet.has_labels(node, &marked));
        self.nodes.mark_all_dirty(nodes.map(str::to_owned));
        let pods = fleet.workload_specs().filter(|spec| is_pod(spec));
        self.pods.mark_all_dirty(pods.map(|spec| spec.name.clone()));
    }

    /// Nodes go first, since a pod can be entered only once its node is. Pending pods go last and
    /// all together, so that they are placed in their order, and on a fleet that is up to date.
    fn next_batch(&mut self, fleet: &Fleet) -> Batch {
        if !self.is_listed() {
            return Batch::default();
        }
        if std::mem::take(&mut self.needs_resync) {
            self.mark_all_dirty(fleet);
        }
        let related = self.related.iter_mut().map(|(&kind, all)| (kind, all.take(usize::MAX)));
        let related = related.collect();
        let nodes = self.nodes.take(OBJECTS_PER_COMMIT);
        self.mark_residents_dirty(&nodes, fleet);

        let mut pods = Changes::new();
        while nodes.len() + pods.len() < OBJECTS_PER_COMMIT
            && let Some((name, pod)) = self.pods.take(1).pop()
        {
            if pod.as_deref().is_some_and(is_pending) {
                self.deferred.insert(name);
            } else {
                pods.push((name, pod));
            }
        }
        let mut batch = Batch { related, nodes, pods, ..Batch::default() };
        if !self.has_work() {
            self.pods.dirty = std::mem::take(&mut self.deferred);
            batch.pods.extend(self.pods.take(usize::MAX));
            batch.runs = std::mem::take(&mut self.runs);
            batch.newly_bound = std::mem::take(&mut self.newly_bound);
            batch.listed_in = self.listed_in;
            batch.is_last = true;
        }
        batch
    }

    /// A node that joins or leaves the fleet takes its pods with it.
    fn mark_residents_dirty(&mut self, nodes: &Changes<NodeSpec>, fleet: &Fleet) {
        let moving =
            nodes.iter().filter(|(name, node)| node.is_some() != fleet.node_status(name).is_some());
        let moving: BTreeSet<&String> = moving.map(|(name, _)| name).collect();
        if moving.is_empty() {
            return;
        }
        let all = self.pods.all().iter();
        let pods = all.filter(|(_, pod)| node_of(pod).is_some_and(|node| moving.contains(node)));
        let pods: Vec<String> = pods.map(|(name, _)| name.clone()).collect();
        self.pods.dirty.extend(pods);
    }
}

impl Mirror {
    pub fn new(watches_related: bool) -> Self {
        let mut seen = Seen { needs_resync: true, ..Seen::default() };
        if watches_related {
            seen.related = KINDS.iter().map(|names| (names.kind, Watched::default())).collect();
        }
        Self { seen: Mutex::new(seen), changed: Condvar::new() }
    }

    pub fn update_nodes(&self, update: Update<NodeSpec>) {
        lock(&self.seen).nodes.apply(update, |_, _| {});
        self.changed.notify_one();
    }

    pub fn update_related(&self, kind: Kind, update: Update<Related>) {
        lock(&self.seen).related.entry(kind).or_default().apply(update, |_, _| {});
        self.changed.notify_one();
    }

    /// `term` is this server's as the leader when the watch began.
    pub fn update_pods(&self, update: Update<Sighting>, term: Option<Term>) {
        let Seen { pods, runs, newly_bound, listed_in, .. } = &mut *lock(&self.seen);
        if matches!(update, Update::All(_)) {
            *listed_in = term;
        }
        pods.apply(update, |old, new| {
            if runs.len() < MOST_NOTED {
                runs.extend(run_ended(old, new));
            }
            if newly_bound.len() < MOST_NOTED && is_pending(old) && node_of(new).is_some() {
                newly_bound.extend(new.live().cloned());
            }
        });
        self.changed.notify_one();
    }

    /// Waits up to `patience` for there to be any change.
    pub fn await_changes(&self, patience: Duration) {
        let waited =
            self.changed.wait_timeout_while(lock(&self.seen), patience, |seen| !seen.has_work());
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }

    pub fn next_batch(&self, fleet: &Fleet) -> Batch {
        lock(&self.seen).next_batch(fleet)
    }

    /// Has everything compared with the fleet again.
    pub fn resync(&self) {
        lock(&self.seen).needs_resync = true;
    }

    /// Notes that the fleet has had all of the cluster in it.
    pub fn set_synced(&self) {
        if !std::mem::replace(&mut lock(&self.seen).synced, true) {
            tracing::info!("read the cluster's nodes and pods");
        }
    }

    pub fn is_synced(&self) -> bool {
        lock(&self.seen).synced
    }

    /// The names of the pods that have these uids.
    pub fn names_of(&self, uids: &HashSet<&str>) -> Vec<String> {
        let seen = lock(&self.seen);
        let pods = seen.pods.all().values().filter_map(|pod| pod.live());
        pods.filter(|pod| uids.contains(pod.uid.as_str()))
            .map(|pod| pod.spec.name.clone())
            .collect()
    }

    pub fn status(&self) -> MirrorStatus {
        let Seen { nodes, pods, related, synced, .. } = &*lock(&self.seen);
        let troubles = related.values().map(|all| &all.trouble);
        let mut troubles = [&nodes.trouble, &pods.trouble].into_iter().chain(troubles);
        MirrorStatus {
            synced: *synced,
            nodes: nodes.all().len(),
            pods: pods.all().values().filter_map(|pod| node_of(pod)).count(),
            trouble: troubles.find_map(Clone::clone),
        }
    }
}

#[cfg(test)]
mod tests;
