//! The objects besides nodes and pods that bear on placement, and what they make of a pod.

use std::collections::BTreeMap;

use billet_engine::DisruptionBudget;
use billet_engine::spec::{NodeSpec, Requirement, WorkloadSpec};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::groups::{GangRef, GangSize, GroupApi, PodGroup};
use super::namespaces::Namespace;
use super::needs::{Hold, HoldKind, Needs};
use super::objects::{LabelSelector, Metadata, objects};
use super::selectors::selector;
use super::storage::{Claim, Class, NodeDrivers, Pool, Storage, Volume, tracks_capacity};
use super::{NAMESPACE, typed};

objects! {
    Bare { metadata: Metadata, }
    Budget { metadata: Metadata, spec: BudgetSpec, status: BudgetStatus, }
    BudgetSpec { selector: Option<LabelSelector>, }
    BudgetStatus { disruptions_allowed: u32, }
}

/// A kind of object that [`Surroundings`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Namespace,
    Claim,
    Volume,
    Class,
    NodeDrivers,
    Driver,
    Pool,
    Budget,
    PodGroup,
    VolcanoGroup,
}

/// How the API knows a kind.
pub struct KindNames {
    pub kind: Kind,
    pub group: &'static str,
    pub version: &'static str,
    pub singular: &'static str,
    pub plural: &'static str,
}

const fn names(kind: Kind, api: [&'static str; 4]) -> KindNames {
    KindNames { kind, group: api[0], version: api[1], singular: api[2], plural: api[3] }
}

#[rustfmt::skip]
pub static KINDS: [KindNames; 10] = [
    names(Kind::Namespace, ["", "v1", "Namespace", "namespaces"]),
    names(Kind::Claim, ["", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"]),
    names(Kind::Volume, ["", "v1", "PersistentVolume", "persistentvolumes"]),
    names(Kind::Class, ["storage.k8s.io", "v1", "StorageClass", "storageclasses"]),
    names(Kind::NodeDrivers, ["storage.k8s.io", "v1", "CSINode", "csinodes"]),
    names(Kind::Driver, ["storage.k8s.io", "v1", "CSIDriver", "csidrivers"]),
    names(Kind::Pool, ["storage.k8s.io", "v1", "CSIStorageCapacity", "csistoragecapacities"]),
    names(Kind::Budget, ["policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"]),
    names(Kind::PodGroup, ["scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups"]),
    names(Kind::VolcanoGroup, ["scheduling.volcano.sh", "v1beta1", "PodGroup", "podgroups"]),
];

/// One object of a [`Kind`], as far as it is read.
#[derive(Clone, Debug, PartialEq)]
pub enum Related {
    Namespace(Namespace),
    Claim(Claim),
    Volume(Volume),
    Class(Class),
    NodeDrivers(NodeDrivers),
    /// Whether the driver publishes how much room it has.
    Driver(bool),
    Pool(Pool),
    /// Nothing for one that selects no pod.
    Budget(Option<DisruptionBudget>),
    Group(PodGroup),
}

/// An object as it was written: in a file, or by the API server.
pub(super) trait Source {
    fn typed<T: DeserializeOwned>(self) -> Result<T, String>;
}

impl Source for Value {
    fn typed<T: DeserializeOwned>(self) -> Result<T, String> {
        typed(self)
    }
}

impl Kind {
    /// Whether a cluster may not have the kind at all.
    pub fn is_custom(self) -> bool {
        matches!(self, Self::PodGroup | Self::VolcanoGroup)
    }

    pub(super) fn is_namespaced(self) -> bool {
        matches!(self, Self::Claim | Self::Pool | Self::Budget) || self.is_custom()
    }

    pub fn read(self, object: Value) -> Result<Related, String> {
        self.read_from(object)
    }

    pub(super) fn read_from(self, object: impl Source) -> Result<Related, String> {
        Ok(match self {
            Self::Namespace => Related::Namespace(Namespace::new(object.typed::<Bare>()?.metadata)),
            Self::Claim => Related::Claim(Claim::new(object.typed()?)?),
            Self::Volume => Related::Volume(Volume::new(object.typed()?)?),
            Self::Class => Related::Class(Class::new(object.typed()?)?),
            Self::NodeDrivers => Related::NodeDrivers(NodeDrivers::new(object.typed()?)),
            Self::Driver => Related::Driver(tracks_capacity(object.typed()?)),
            Self::Pool => Related::Pool(Pool::new(object.typed()?)),
            Self::Budget => Related::Budget(budget(object.typed()?)?),
            Self::PodGroup => {
                Related::Group(PodGroup::new(GroupApi::SchedulerPlugins, object.typed()?))
            }
            Self::VolcanoGroup => Related::Group(PodGroup::new(GroupApi::Volcano, object.typed()?)),
        })
    }
}

fn budget(Budget { metadata, spec, status }: Budget) -> Result<Option<DisruptionBudget>, String> {
    let Some(mut selector) = spec.selector.as_ref().map(selector).transpose()? else {
        return Ok(None);
    };
    selector.require(NAMESPACE, Requirement::Equals(metadata.namespace().to_owned()));
    Ok(Some(DisruptionBudget { selector, allowed: status.disruptions_allowed }))
}

/// What the other objects add to a pod, besides its rules.
#[derive(Default)]
pub struct Findings {
    /// What could not be worked out, each as the subject of "is not modelled".
    pub gaps: Vec<String>,
    /// The first reason why it may not be placed yet.
    pub hold: Option<Hold>,
}

impl Findings {
    pub fn hold(&mut self, kind: HoldKind, message: &str) {
        self.hold.get_or_insert_with(|| Hold::new(kind, message));
    }
}

/// The related objects, by name. A namespaced one is named `namespace/name`.
#[derive(Default)]
pub struct Surroundings {
    /// Whether these are all that the cluster has. If not, an object that is missing may yet exist.
    is_whole: bool,
    namespaces: BTreeMap<String, Namespace>,
    pub storage: Storage,
    budgets: BTreeMap<String, DisruptionBudget>,
    groups: BTreeMap<GroupApi, BTreeMap<String, PodGroup>>,
}

/// Sets or removes one entry. Returns whether that changed anything.
pub(super) fn set<T: PartialEq>(all: &mut BTreeMap<String, T>, name: &str, new: Option<T>) -> bool {
    let has_changed = all.get(name) != new.as_ref();
    match new {
        Some(new) => all.insert(name.to_owned(), new),
        None => all.remove(name),
    };
    has_changed
}

impl Surroundings {
    /// For a cluster whose objects are all being watched.
    pub fn whole() -> Self {
        Self { is_whole: true, ..Self::default() }
    }

    /// Takes in an object, or with `None` its deletion. Returns whether that changed anything.
    pub fn put(&mut self, kind: Kind, name: &str, object: Option<Related>) -> bool {
        match (kind, object) {
            (_, Some(Related::Namespace(new))) => set(&mut self.namespaces, name, Some(new)),
            (Kind::Namespace, None) => set(&mut self.namespaces, name, None),
            (_, Some(Related::Budget(new))) => set(&mut self.budgets, name, new),
            (Kind::Budget, None) => set(&mut self.budgets, name, None),
            (_, Some(Related::Group(new))) => set(self.groups_of(kind), name, Some(new)),
            (Kind::PodGroup | Kind::VolcanoGroup, None) => set(self.groups_of(kind), name, None),
            (_, object) => self.storage.put(kind, name, object),
        }
    }

    fn groups_of(&mut self, kind: Kind) -> &mut BTreeMap<String, PodGroup> {
        let is_volcano = kind == Kind::VolcanoGroup;
        let api = if is_volcano { GroupApi::Volcano } else { GroupApi::SchedulerPlugins };
        self.groups.entry(api).or_default()
    }

    pub fn budgets(&self) -> impl Iterator<Item = &DisruptionBudget> {
        self.budgets.values()
    }

    /// The names of the Volcano PodGroups that no scheduler has admitted.
    pub fn groups_awaiting_admission(&self) -> impl Iterator<Item = &String> {
        let all = self.groups.values().flatten();
        all.filter(|(_, group)| group.awaits_admission).map(|(name, _)| name)
    }

    /// Nothing if it names a PodGroup that is not here.
    pub fn group(&self, gang: &GangRef) -> Option<PodGroup> {
        match gang.size {
            GangSize::Given(size) => Some(PodGroup::of_size(size)),
            GangSize::InPodGroup(api) => self.groups.get(&api)?.get(&gang.name).cloned(),
        }
    }

    /// Adds to a pod's rules all that its namespace selectors and its volumes come to.
    pub fn complete(&self, spec: &mut WorkloadSpec, needs: &Needs, is_bound: bool) -> Findings {
        let mut findings = Findings::default();
        if let Some(gates) = &spec.hold {
            findings.hold(HoldKind::Gate, gates);
        }
        for (at, choice) in &needs.namespace_choices {
            choice.narrow(spec, *at, &self.namespaces);
        }
        if needs.selects_namespaces() && self.namespaces.is_empty() && !self.is_whole {
            findings.gaps.push("a namespaceSelector, without the Namespaces,".to_owned());
        }
        self.storage.complete(spec, &needs.claims, is_bound, self.is_whole, &mut findings);
        findings
    }

    /// Gives a node the volumes that it can attach, and those that it has to give.
    pub fn complete_node(&self, node: &mut NodeSpec) {
        self.storage.complete_node(node);
    }

    /// Gives a pod the queue that it, its PodGroup or its namespace names. A pod that asks for one
    /// outside its namespace's is held, and counts in the namespace's own.
    pub fn assign_queue(&self, spec: &mut WorkloadSpec, needs: &Needs, findings: &mut Findings) {
        let namespace = self.namespaces.get(&needs.namespace);
        let usual = namespace.and_then(|namespace| namespace.queue.clone());
        let of_group = needs.gang.as_ref().and_then(|gang| self.group(gang)?.queue);
        spec.queue = needs.queue.clone().or(of_group).or(usual.clone());
        if let Some(allowed) = namespace.and_then(|namespace| namespace.allowed_queues.as_ref())
            && !allowed.iter().any(|queue| queue == spec.queue())
        {
            let message = format!(
                "it asks for the queue {:?}, and namespace {} may use only: {}",
                spec.queue(),
                needs.namespace,
                allowed.join(", ")
            );
            findings.hold(HoldKind::NotAdmitted, &message);
            spec.queue = usual;
        }
    }
}
