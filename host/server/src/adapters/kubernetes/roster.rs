//! The cluster's objects as of the last batch, and which nodes and pods each change bears on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use billet_engine::DisruptionBudget;
use billet_engine::spec::{NodeSpec, WorkloadSpec};
use billet_formats::kubernetes::{
    Kind, Pod, Related, SOURCE_LABEL, SYSTEM, Sighting, Surroundings, VolumeWrite,
};

use super::books::{PodEntry, as_mirrored};
use super::mirror::Batch;

/// Pairs of a name and of a pod that goes with it.
#[derive(Default)]
struct PodIndex(BTreeSet<(String, String)>);

impl PodIndex {
    fn set(&mut self, key: &str, pod: &str, is_in: bool) {
        let pair = (key.to_owned(), pod.to_owned());
        if is_in {
            self.0.insert(pair);
        } else {
            self.0.remove(&pair);
        }
    }

    fn of<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a String> {
        let from_first = self.0.range((key.to_owned(), String::new())..);
        from_first.take_while(move |(found, _)| found == key).map(|(_, pod)| pod)
    }
}

/// What must be worked out and committed again.
#[derive(Default)]
pub struct Due {
    pub nodes: BTreeSet<String>,
    pub pods: BTreeSet<String>,
    pub gangs: BTreeSet<String>,
    /// All the disruption budgets, if any has changed.
    pub budgets: Option<Arc<[DisruptionBudget]>>,
}

pub struct Roster {
    pub surroundings: Surroundings,
    nodes: BTreeMap<String, Arc<NodeSpec>>,
    pods: HashMap<String, Arc<Sighting>>,
    by_claim: PodIndex,
    by_gang: PodIndex,
    /// The pending pods that have claims. Any change to the storage may bear on them.
    awaiting_volumes: BTreeSet<String>,
    is_stock_stale: bool,
    due: Due,
}

impl Roster {
    pub fn new(surroundings: Surroundings) -> Self {
        Self {
            surroundings,
            nodes: BTreeMap::new(),
            pods: HashMap::new(),
            by_claim: PodIndex::default(),
            by_gang: PodIndex::default(),
            awaiting_volumes: BTreeSet::new(),
            is_stock_stale: false,
            due: Due::default(),
        }
    }

    /// Takes the objects out of the batch. Returns all that they, or a volume write, bear on.
    pub fn take_in(&mut self, batch: &mut Batch) -> Due {
        for (kind, changes) in batch.related.drain(..).filter(|(_, changes)| !changes.is_empty()) {
            let mut changed = BTreeSet::new();
            for (name, object) in changes {
                if self.put_related(kind, &name, object.map(Arc::unwrap_or_clone)) {
                    changed.insert(name);
                }
            }
            if !changed.is_empty() {
                self.note_related(kind, changed);
            }
        }
        for (name, node) in batch.nodes.drain(..) {
            self.is_stock_stale |= self.nodes.get(&name) != node.as_ref();
            match node {
                Some(node) => self.nodes.insert(name.clone(), node),
                None => self.nodes.remove(&name),
            };
            self.due.nodes.insert(name);
        }
        for (name, pod) in batch.pods.drain(..) {
            self.put_pod(name, pod);
        }
        self.take_stock();
        std::mem::take(&mut self.due)
    }

    /// Returns whether that changed anything.
    fn put_related(&mut self, kind: Kind, name: &str, object: Option<Related>) -> bool {
        let old_claim = self.surroundings.storage.claim_of(name).map(str::to_owned);
        let has_changed = self.surroundings.put(kind, name, object);
        if has_changed && kind == Kind::Volume {
            let new_claim = self.surroundings.storage.claim_of(name);
            for claim in old_claim.as_deref().into_iter().chain(new_claim) {
                self.due.pods.extend(self.by_claim.of(claim).cloned());
            }
        }
        has_changed
    }

    fn note_related(&mut self, kind: Kind, changed: BTreeSet<String>) {
        match kind {
            Kind::Namespace => {
                let affected = self.pods.values().filter_map(|pod| pod.live()).filter(|pod| {
                    pod.needs.selects_namespaces() || changed.contains(pod.needs.namespace())
                });
                self.due.pods.extend(affected.map(|pod| pod.spec.name.clone()));
            }
            Kind::Budget => self.due.budgets = Some(self.budgets()),
            Kind::PodGroup | Kind::VolcanoGroup => self.due.gangs.extend(changed),
            Kind::Claim => {
                self.is_stock_stale = true;
                self.due
                    .pods
                    .extend(changed.iter().flat_map(|name| self.by_claim.of(name)).cloned());
            }
            Kind::NodeDrivers => {
                self.is_stock_stale = true;
                self.due
                    .nodes
                    .extend(changed.into_iter().filter(|name| self.nodes.contains_key(name)));
            }
            Kind::Volume | Kind::Class | Kind::Driver | Kind::Pool => self.is_stock_stale = true,
        }
    }

    fn put_pod(&mut self, name: String, new: Option<Arc<Sighting>>) {
        if let Some(old) = self.pods.remove(&name) {
            self.index(&name, &old, false);
        }
        if let Some(new) = new {
            self.index(&name, &new, true);
            self.pods.insert(name.clone(), new);
        }
        self.due.pods.insert(name);
    }

    fn index(&mut self, name: &str, sighting: &Sighting, is_in: bool) {
        if let Some(gang) = sighting.gang() {
            self.by_gang.set(gang, name, is_in);
            self.due.gangs.insert(gang.clone());
        }
        let Some(pod) = sighting.live() else { return };
        for claim in pod.needs.claim_names() {
            self.by_claim.set(claim, name, is_in);
            if is_in && pod.node.is_none() {
                self.awaiting_volumes.insert(name.to_owned());
            } else {
                self.awaiting_volumes.remove(name);
            }
        }
    }

    fn take_stock(&mut self) {
        if !std::mem::take(&mut self.is_stock_stale) {
            return;
        }
        let change = self.surroundings.storage.take_stock(self.nodes.clone());
        self.due
            .nodes
            .extend(change.nodes.into_iter().filter(|name| self.nodes.contains_key(name)));
        self.due.pods.extend(self.awaiting_volumes.iter().cloned());
        if change.affects_bound_pods {
            self.due.pods.extend(self.by_claim.0.iter().map(|(_, pod)| pod.clone()));
        }
    }

    /// Takes a write as made, until the watch says otherwise.
    pub fn assume_volume(&mut self, write: &VolumeWrite, node: &str) {
        self.surroundings.storage.assume(write, node);
        self.is_stock_stale = true;
    }

    pub fn forget_volume(&mut self, write: &VolumeWrite) {
        self.surroundings.storage.forget(write);
        self.is_stock_stale = true;
    }

    pub fn budgets(&self) -> Arc<[DisruptionBudget]> {
        self.surroundings.budgets().cloned().collect()
    }

    /// The node as the fleet is to have it.
    pub fn node(&self, name: &str) -> Option<NodeSpec> {
        let mut node = NodeSpec::clone(self.nodes.get(name)?);
        node.labels.insert(SOURCE_LABEL.to_owned(), SYSTEM.to_owned());
        node.sets.get_or_insert_default();
        self.surroundings.complete_node(&mut node);
        Some(node)
    }

    /// Nothing for one that has ended.
    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name)?.live()
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().filter_map(|pod| pod.live())
    }

    /// Those that have ended too, for as long as the cluster keeps them.
    pub fn members_of<'a>(&'a self, gang: &'a str) -> impl Iterator<Item = &'a Sighting> {
        self.by_gang.of(gang).map(|name| &*self.pods[name])
    }

    /// What the fleet is to have of a pod that another scheduler places.
    pub fn foreign_entry(&self, pod: &Pod) -> Option<PodEntry> {
        if pod.node.is_none() && pod.spec.nominated_node.is_none() {
            return None;
        }
        let mut spec = pod.spec.clone();
        self.surroundings.complete(&mut spec, &pod.needs, true);
        let spec = as_mirrored(spec);
        Some(match &pod.node {
            Some(node) => PodEntry::Bound { spec, node: node.clone(), bound_at: pod.bound_at },
            None => {
                let nominated_node = pod.spec.nominated_node.clone();
                PodEntry::Nominated(WorkloadSpec { nominated_node, ..spec })
            }
        })
    }
}
