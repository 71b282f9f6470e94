//! Keeps the fleet in line with what the watches report.
//!
//! The watches only note how each object now is. A thread of its own commits the differences, so a
//! slow disk loses no event, and many changes to one object cost one write.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use billet_engine::spec::{AllocationSpec, NodeSpec, WorkloadSpec};
use billet_engine::{Change, Fleet, Timestamp};
use billet_formats::kubernetes::{Pod, SOURCE_LABEL, SYSTEM};
use billet_kubernetes::Update;
use schemars::JsonSchema;
use serde::Serialize;

use super::KubernetesAdapter;
use super::assumed::AssumedPod;
use crate::base::{Problem, Shutdown, clock, lock};
use crate::services::nodes::{declare_node, remove_node};
use crate::writer::{JobPriority, Transaction, Writer};

const OBJECTS_PER_COMMIT: usize = 2000;
/// Everything is compared this often, which undoes edits that were made through the API.
const RESYNC: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, JsonSchema)]
pub struct MirrorStatus {
    pub synced: bool,
    nodes: usize,
    pods: usize,
    /// Until a watch next reports something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Trouble {
    at: Timestamp,
    pub error: String,
}

/// The objects of one kind, as their watch last reported them.
struct Watched<T> {
    /// Nothing until they have been listed.
    objects: Option<BTreeMap<String, Arc<T>>>,
    /// Those that the fleet may not have as they are.
    dirty: BTreeSet<String>,
    trouble: Option<Trouble>,
}

/// All that the watches have reported, and how much of it the fleet has.
#[derive(Default)]
struct Seen {
    nodes: Watched<NodeSpec>,
    pods: Watched<Pod>,
    needs_resync: bool,
    synced: bool,
}

/// The hand-over between the watches and the thread that commits their changes.
#[derive(Default)]
pub struct Mirror {
    seen: Mutex<Seen>,
    changed: Condvar,
}

/// Objects by name; `None` for one that is gone.
type Batch<T> = Vec<(String, Option<Arc<T>>)>;

/// The changes that go into one commit.
struct MirrorBatch {
    nodes: Batch<NodeSpec>,
    pods: Batch<Pod>,
    /// Whether nothing was left when it was taken. That is judged then and not after the commit,
    /// since on a busy cluster there is always more by that time.
    is_last: bool,
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        Self { objects: None, dirty: BTreeSet::new(), trouble: None }
    }
}

impl<T: PartialEq> Watched<T> {
    /// Takes in what a watch reports. Returns whether that was a whole list.
    fn apply(&mut self, update: Update<T>, adapt: fn(T) -> T) -> bool {
        let earlier = self.trouble.take();
        match update {
            Update::All(all) => {
                self.objects = Some(
                    all.into_iter().map(|(name, object)| (name, Arc::new(adapt(object)))).collect(),
                );
                return true;
            }
            Update::One(name, new) => {
                let objects = self.objects.get_or_insert_default();
                let new = new.map(adapt).map(Arc::new);
                let old = match new.clone() {
                    Some(new) => objects.insert(name.clone(), new),
                    None => objects.remove(&name),
                };
                if old != new {
                    self.dirty.insert(name);
                }
            }
            Update::Trouble(error) => {
                if earlier.is_none_or(|trouble| trouble.error != error) {
                    tracing::warn!(error, "lost a watch, and will resume it");
                }
                self.trouble = Some(Trouble { at: clock::now(), error });
            }
        }
        false
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Arc<T>)> {
        self.objects.iter().flatten()
    }

    fn take(&mut self, most: usize) -> Batch<T> {
        let names = std::iter::from_fn(|| self.dirty.pop_first()).take(most);
        let object = |name: &String| self.objects.as_ref()?.get(name).cloned();
        names.map(|name| (name.clone(), object(&name))).collect()
    }
}

/// A pod keeps its policy and its preferences, so that `why` weighs it as the extender did.
pub(super) fn as_mirrored(pod: WorkloadSpec) -> WorkloadSpec {
    WorkloadSpec { source: Some(SYSTEM.to_owned()), nominated_node: None, ..pod }
}

pub(super) fn is_pod(spec: &WorkloadSpec) -> bool {
    spec.source.as_deref() == Some(SYSTEM)
}

impl Seen {
    fn is_listed(&self) -> bool {
        self.nodes.objects.is_some() && self.pods.objects.is_some()
    }

    fn has_work(&self) -> bool {
        self.is_listed()
            && (self.needs_resync || !self.nodes.dirty.is_empty() || !self.pods.dirty.is_empty())
    }

    /// Has every object compared again, whether the cluster or only the fleet has it.
    fn mark_all_dirty(&mut self, fleet: &Fleet) {
        let marked = [(SOURCE_LABEL.to_owned(), SYSTEM.to_owned())].into();
        let nodes =
            fleet.node_names().filter(|node| fleet.has_labels(node, &marked)).map(str::to_owned);
        self.nodes.dirty = nodes.chain(self.nodes.all().map(|(name, _)| name.clone())).collect();
        let pods = fleet.workload_specs().filter(|spec| is_pod(spec)).map(|spec| spec.name.clone());
        self.pods.dirty = pods.chain(self.pods.all().map(|(name, _)| name.clone())).collect();
    }

    /// Nodes go first, since a pod can be entered only once its node is.
    fn next_batch(&mut self, fleet: &Fleet) -> MirrorBatch {
        if std::mem::take(&mut self.needs_resync) {
            self.mark_all_dirty(fleet);
        }
        let nodes = self.nodes.take(OBJECTS_PER_COMMIT);
        let joining_or_leaving =
            nodes.iter().filter(|(name, node)| node.is_some() != fleet.node_status(name).is_some());
        let joining_or_leaving: BTreeSet<&String> =
            joining_or_leaving.map(|(name, _)| name).collect();
        if !joining_or_leaving.is_empty() {
            let pods = self.pods.all().filter(|(_, pod)| {
                pod.node.as_ref().is_some_and(|node| joining_or_leaving.contains(node))
            });
            let pods: Vec<String> = pods.map(|(name, _)| name.clone()).collect();
            self.pods.dirty.extend(pods);
        }
        let pods = self.pods.take(OBJECTS_PER_COMMIT - nodes.len());
        MirrorBatch { nodes, pods, is_last: !self.has_work() }
    }

    /// Notes how a batch's commit went. The mirror is synced once its last batch is in.
    fn finish_batch(&mut self, was_last: bool, is_committed: bool) {
        self.needs_resync |= !is_committed;
        if !self.synced && was_last && !self.needs_resync {
            self.synced = true;
            tracing::info!("read the cluster's nodes and pods");
        }
    }
}

impl Mirror {
    pub fn update_nodes(&self, update: Update<NodeSpec>) {
        let mut seen = lock(&self.seen);
        seen.needs_resync |= seen.nodes.apply(update, |mut node| {
            node.labels.insert(SOURCE_LABEL.to_owned(), SYSTEM.to_owned());
            NodeSpec { sets: node.sets.or(Some(Default::default())), ..node }
        });
        self.changed.notify_one();
    }

    pub fn update_pods(&self, update: Update<Pod>) {
        let mut seen = lock(&self.seen);
        seen.needs_resync |=
            seen.pods.apply(update, |pod| Pod { spec: as_mirrored(pod.spec), ..pod });
        self.changed.notify_one();
    }

    /// The names of the pods that have these uids.
    pub fn names_of(&self, uids: &HashSet<&str>) -> Vec<String> {
        let seen = lock(&self.seen);
        let pods = seen.pods.all().filter(|(_, pod)| uids.contains(pod.uid.as_str()));
        pods.map(|(name, _)| name.clone()).collect()
    }

    pub fn status(&self) -> MirrorStatus {
        let Seen { nodes, pods, synced, .. } = &*lock(&self.seen);
        MirrorStatus {
            synced: *synced,
            nodes: nodes.objects.as_ref().map_or(0, BTreeMap::len),
            pods: pods.objects.as_ref().map_or(0, BTreeMap::len),
            trouble: nodes.trouble.clone().or(pods.trouble.clone()),
        }
    }
}

impl KubernetesAdapter {
    /// Commits what the watches report, in batches, until shutdown.
    pub fn keep_mirroring(&self, writer: &Writer, shutdown: &Shutdown) {
        let mirror = &self.mirror;
        let mut resynced_at = Instant::now();
        while !shutdown.has_begun() {
            let waited = mirror
                .changed
                .wait_timeout_while(lock(&mirror.seen), PAUSE, |seen| !seen.has_work());
            let (mut seen, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if resynced_at.elapsed() > RESYNC {
                seen.needs_resync = true;
                resynced_at = Instant::now();
            }
            if !writer.is_active() {
                // The log brings what the writer mirrors. The watches go on, ready for a takeover.
                seen.synced = seen.is_listed() && self.published.current().has_had_a_fleet;
                seen.needs_resync = true;
                seen.nodes.dirty.clear();
                seen.pods.dirty.clear();
                drop(seen);
                std::thread::sleep(PAUSE / 4);
                continue;
            }
            if !seen.has_work() {
                continue;
            }
            let MirrorBatch { nodes, pods, is_last } =
                seen.next_batch(&self.published.current().fleet);
            let was_synced = seen.synced;
            drop(seen);
            let committed = self.commit(writer, nodes, pods, was_synced);
            lock(&mirror.seen).finish_batch(is_last, committed.is_ok());
            if let Err(problem) = committed {
                tracing::error!(%problem, "cannot mirror the cluster");
                std::thread::sleep(PAUSE);
            }
        }
    }

    fn commit(
        &self,
        writer: &Writer,
        nodes: Batch<NodeSpec>,
        pods: Batch<Pod>,
        was_synced: bool,
    ) -> Result<(), Problem> {
        let assumed_pods = lock(&self.assumed_pods);
        let pods: Vec<_> = pods
            .into_iter()
            .map(|(name, pod)| (pod.as_ref().and_then(|pod| assumed_pods.find(pod)), name, pod))
            .collect();
        drop(assumed_pods);
        let kept: Vec<_> = pods.iter().filter_map(|(assumed, _, _)| assumed.clone()).collect();
        writer.write(JobPriority::Normal, SYSTEM, move |txn| {
            for (name, node) in &nodes {
                sync_node(txn, name, node.as_deref())?;
            }
            for (assumed, name, pod) in &pods {
                sync_pod(txn, name, pod.as_deref(), assumed.as_deref(), was_synced)?;
            }
            Ok(())
        })?;
        lock(&self.assumed_pods).settle(&kept);
        Ok(())
    }
}

/// What only Billet knows of a node is kept: its metrics, its models, and a cordon made here.
fn sync_node(txn: &mut Transaction, name: &str, node: Option<&NodeSpec>) -> Result<(), Problem> {
    match (node, txn.state.fleet.node_spec(name)) {
        (Some(node), old) => {
            let (power, thermal) = old.map_or((None, None), |old| (old.power, old.thermal));
            declare_node(txn, &NodeSpec { power, thermal, ..node.clone() }, &mut Vec::new())
                .map(drop)
        }
        (None, Some(_)) => remove_node(txn, name).map(drop),
        (None, None) => Ok(()),
    }
}

fn sync_pod(
    txn: &mut Transaction,
    name: &str,
    pod: Option<&Pod>,
    assumed: Option<&AssumedPod>,
    was_synced: bool,
) -> Result<(), Problem> {
    let fleet = &txn.state.fleet;
    let old = txn.state.fleet.workload_spec(name);
    if old.is_some_and(|spec| !is_pod(spec)) {
        tracing::warn!(pod = name, "cannot count a pod, since a workload has its name");
        return Ok(());
    }
    let bound = pod.and_then(|pod| {
        Some((pod, pod.node.as_ref().filter(|node| fleet.node_status(node).is_some())?))
    });
    let Some((pod, node)) = bound else {
        if old.is_some() {
            txn.remove_workload(name, "the pod is gone")?;
        }
        return Ok(());
    };
    let is_same = old == Some(&pod.spec);
    let held = fleet.allocation(name, 0);
    if !is_same {
        txn.change(Change::PutWorkload(Arc::new(pod.spec.clone())))?;
    }
    // An assumed pod is a new one, even where the last of its name ran.
    if assumed.is_none() && held.as_ref().is_some_and(|held| held.node == *node) {
        return Ok(());
    }
    txn.release(held.into_iter().collect(), "the pod is gone")?;
    txn.change(Change::Allocate(AllocationSpec {
        workload: name.to_owned(),
        node: node.clone(),
        replica: Some(0),
        placed_at: if was_synced { Some(txn.now) } else { pod.bound_at },
        placed_by: assumed.and_then(|assumed| assumed.running.policy.id.versioned()),
        ..AllocationSpec::default()
    }))?;
    if let Some(assumed) = assumed
        && let Some(mut placement) = assumed.outcome(node)
    {
        txn.keep_decision(&mut placement, &assumed.running)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
