//! Claims, volumes, classes and drivers, as far as they are read.

use std::collections::BTreeMap;

use billet_engine::Quantity;
use billet_engine::condition::Constraint;
use billet_engine::spec::{Labels, NodeSpec, Resources, Selector};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::kubernetes::objects::{
    self, Expression, LabelSelector, Metadata, NodeTerm, NodeTerms, Phase, objects,
};
use crate::kubernetes::selectors::{any_of, any_term, any_term_joined, label_in, selector};

/// The labels by which a volume names its zone or region, each with the name that replaced it.
const TOPOLOGY_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// A kind of disk that was once built into Kubernetes: its field in a volume, its provisioner, and
/// the driver that has taken it over.
const MIGRATED: [[&str; 3]; 6] = [
    ["awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"],
    ["azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"],
    ["cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"],
    ["gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"],
    ["portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"],
    ["vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"],
];

objects! {
    WrittenVolume { metadata: Metadata, spec: VolumeSpec, status: Phase, }
    VolumeSpec {
        access_modes: Vec<String>,
        capacity: Resources,
        claim_ref: Option<ClaimRef>,
        csi: Option<Csi>,
        node_affinity: VolumeAffinity,
        storage_class_name: String,
        volume_attributes_class_name: String,
        volume_mode: String,
        aws_elastic_block_store: Option<IgnoredAny>,
        azure_disk: Option<IgnoredAny>,
        cinder: Option<IgnoredAny>,
        gce_persistent_disk: Option<IgnoredAny>,
        portworx_volume: Option<IgnoredAny>,
        vsphere_volume: Option<IgnoredAny>,
    }
    ClaimRef { namespace: String, name: String, uid: String, }
    Csi { driver: String, volume_handle: String, }
    VolumeAffinity { required: Option<NodeTerms>, }

    WrittenClass {
        metadata: Metadata,
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<Topology>,
    }
    Topology { match_label_expressions: Vec<Expression>, }

    WrittenNodeDrivers { spec: NodeDriversSpec, }
    NodeDriversSpec { drivers: Vec<NodeDriver>, }
    NodeDriver { name: String, allocatable: Allocatable, }
    Allocatable { count: Option<u32>, }

    WrittenDriver { spec: DriverSpec, }
    DriverSpec { storage_capacity: bool, }

    WrittenPool {
        storage_class_name: String,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>,
        node_topology: Option<LabelSelector>,
    }
}

/// A PersistentVolumeClaim, or a template for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Empty for one that is only written in a file.
    pub(super) uid: String,
    pub(super) version: String,
    pub(super) owner_uid: Option<String>,
    pub(super) is_deleted: bool,
    pub(super) is_lost: bool,
    pub(super) volume: Option<String>,
    pub(super) is_bound: bool,
    /// The node that a volume is being provisioned for.
    pub(super) selected_node: Option<String>,
    /// Nothing if it is left to the default class.
    pub(super) class: Option<String>,
    pub(super) size: Quantity,
    pub(super) access_modes: Vec<String>,
    is_block: bool,
    attributes_class: String,
    selector: Option<Selector>,
}

impl Claim {
    pub(in crate::kubernetes) fn new(claim: objects::Claim) -> Result<Self, String> {
        let objects::Claim { metadata, spec, status } = claim;
        let volume = Some(spec.volume_name).filter(|name| !name.is_empty());
        let is_complete = metadata.annotations.bind_completed.is_some()
            || status.phase == "Bound"
            || metadata.uid.is_empty();
        Ok(Self {
            owner_uid: metadata.controller().map(|owner| owner.uid.clone()),
            uid: metadata.uid,
            version: metadata.resource_version,
            is_deleted: metadata.deletion_timestamp.is_some(),
            is_lost: status.phase == "Lost",
            is_bound: volume.is_some() && is_complete,
            volume,
            selected_node: metadata.annotations.selected_node,
            class: metadata.annotations.storage_class.or(spec.storage_class_name),
            size: spec.resources.requests.get("storage").copied().unwrap_or_default(),
            access_modes: spec.access_modes,
            is_block: spec.volume_mode == "Block",
            attributes_class: spec.volume_attributes_class_name,
            selector: spec.selector.as_ref().map(selector).transpose()?,
        })
    }

    /// Whether it could use the volume, if that were large enough.
    pub(super) fn accepts(&self, volume: &Volume) -> bool {
        self.is_block == volume.is_block
            && self.attributes_class == volume.attributes_class
            && self.access_modes.iter().all(|mode| volume.access_modes.contains(mode))
            && self.selector.as_ref().is_none_or(|selector| selector.picks(&volume.labels))
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub(super) version: String,
    pub(super) class: String,
    pub(super) size: Quantity,
    /// The claim that it is bound to or kept for, as `namespace/name`, and that claim's uid if
    /// given.
    pub(super) claim: Option<(String, String)>,
    /// Whether any claim may take it.
    pub(super) is_free: bool,
    /// What its node affinity asks of a node.
    pub(super) affinity: Vec<Constraint>,
    /// What its zone and region labels ask of a node, once it is bound.
    pub(super) zones: Vec<Constraint>,
    /// A label and a value that its node affinity requires, by which its nodes are found quickly.
    pub(super) home: Option<(String, String)>,
    /// The driver that attaches it, and that driver's name for it if it has one.
    pub(super) attachment: Option<(String, Option<String>)>,
    access_modes: Vec<String>,
    is_block: bool,
    attributes_class: String,
    labels: Labels,
}

impl Volume {
    pub(in crate::kubernetes) fn new(volume: WrittenVolume) -> Result<Self, String> {
        let WrittenVolume { metadata, spec, status } = volume;
        let terms = spec.node_affinity.required.as_ref().map(|terms| &terms.node_selector_terms);
        let is_available =
            status.phase == "Available" || (status.phase.is_empty() && metadata.uid.is_empty());
        Ok(Self {
            size: spec.capacity.get("storage").copied().unwrap_or_default(),
            is_free: is_available
                && spec.claim_ref.is_none()
                && metadata.deletion_timestamp.is_none(),
            affinity: terms.map(|terms| any_term(terms)).transpose()?.unwrap_or_default(),
            zones: zones(&metadata.labels)?,
            home: terms.and_then(|terms| home(terms)),
            attachment: attachment(&spec),
            claim: spec.claim_ref.map(|to| (format!("{}/{}", to.namespace, to.name), to.uid)),
            version: metadata.resource_version,
            class: metadata.annotations.storage_class.unwrap_or(spec.storage_class_name),
            access_modes: spec.access_modes,
            is_block: spec.volume_mode == "Block",
            attributes_class: spec.volume_attributes_class_name,
            labels: metadata.labels,
        })
    }

    pub(super) fn is_reached_from(&self, node: &NodeSpec) -> bool {
        self.affinity.iter().all(|constraint| constraint.holds_for(node))
    }
}

fn home(terms: &[NodeTerm]) -> Option<(String, String)> {
    let [only] = terms else { return None };
    let mut tests = only.match_expressions.iter();
    let test = tests.find(|test| test.operator == "In" && test.values.len() == 1)?;
    Some((test.key.clone(), test.values[0].clone()))
}

fn attachment(spec: &VolumeSpec) -> Option<(String, Option<String>)> {
    if let Some(csi) = &spec.csi {
        return Some((csi.driver.clone(), Some(csi.volume_handle.clone())));
    }
    let built_in = [
        ("awsElasticBlockStore", &spec.aws_elastic_block_store),
        ("azureDisk", &spec.azure_disk),
        ("cinder", &spec.cinder),
        ("gcePersistentDisk", &spec.gce_persistent_disk),
        ("portworxVolume", &spec.portworx_volume),
        ("vsphereVolume", &spec.vsphere_volume),
    ];
    let (field, _) = built_in.into_iter().find(|(_, source)| source.is_some())?;
    let [_, _, driver] = MIGRATED.into_iter().find(|[known, _, _]| *known == field)?;
    Some((driver.to_owned(), None))
}

/// A node must have each of the volume's zone and region labels, unless it has no such label at
/// all.
fn zones(labels: &Labels) -> Result<Vec<Constraint>, String> {
    let unset = |key: &str| Expression {
        key: key.to_owned(),
        operator: "DoesNotExist".to_owned(),
        values: Vec::new(),
    };
    let term = |match_expressions| NodeTerm { match_expressions, match_fields: Vec::new() };
    let mut all = Vec::new();
    for (key, successor) in TOPOLOGY_LABELS {
        let Some(value) = labels.get(key) else { continue };
        let values: Vec<String> = value.split("__").map(str::to_owned).collect();
        let mut terms = vec![term(vec![label_in(key.to_owned(), values.clone())])];
        if key != successor {
            terms.push(term(vec![unset(key), label_in(successor.to_owned(), values)]));
        }
        terms.push(term(TOPOLOGY_LABELS.map(|(key, _)| unset(key)).into()));
        all.extend(any_term(&terms)?);
    }
    Ok(all)
}

/// A StorageClass.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    /// Nothing if its volumes are only made by hand.
    pub(super) driver: Option<String>,
    pub(super) waits_for_consumer: bool,
    pub(super) is_default: bool,
    /// What a node must meet to have a volume provisioned.
    pub(super) topologies: Vec<Constraint>,
}

impl Class {
    pub(in crate::kubernetes) fn new(class: WrittenClass) -> Result<Self, String> {
        let migrated = MIGRATED.into_iter().find(|[_, old, _]| *old == class.provisioner);
        let driver = match (migrated, class.provisioner.as_str()) {
            (_, "" | "kubernetes.io/no-provisioner") => None,
            (Some([_, _, driver]), _) | (None, driver) => Some(driver.to_owned()),
        };
        let mut terms = Vec::new();
        for topology in class.allowed_topologies {
            let tests = topology.match_label_expressions.into_iter();
            let match_expressions = tests.map(|test| label_in(test.key, test.values)).collect();
            terms.push(NodeTerm { match_expressions, match_fields: Vec::new() });
        }
        Ok(Self {
            driver,
            waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
            is_default: class.metadata.annotations.is_default_class == "true",
            topologies: if terms.is_empty() { Vec::new() } else { any_term_joined(terms)? },
        })
    }
}

/// A CSINode: how many volumes the node can attach, for each driver that has a limit there.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeDrivers(pub(super) BTreeMap<String, u32>);

impl NodeDrivers {
    pub(in crate::kubernetes) fn new(node: WrittenNodeDrivers) -> Self {
        let drivers = node.spec.drivers.into_iter();
        Self(drivers.filter_map(|driver| Some((driver.name, driver.allocatable.count?))).collect())
    }
}

pub(in crate::kubernetes) fn tracks_capacity(driver: WrittenDriver) -> bool {
    driver.spec.storage_capacity
}

/// A CSIStorageCapacity: the room that a driver has for one class, for some of the nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub(super) class: String,
    /// Of a volume that it could provision.
    pub(super) largest: Option<Quantity>,
    /// The key, operator and values of each test of a node. Nothing if it serves no node.
    topology: Option<Vec<(String, String, Vec<String>)>>,
}

impl Pool {
    pub(in crate::kubernetes) fn new(pool: WrittenPool) -> Self {
        let tests = |LabelSelector { match_labels, match_expressions }| {
            let equal = match_labels.into_iter().map(|(key, value)| label_in(key, vec![value]));
            let all = equal.chain(match_expressions);
            all.map(|test: Expression| (test.key, test.operator, test.values)).collect()
        };
        Self {
            class: pool.storage_class_name,
            largest: pool.maximum_volume_size.or(pool.capacity),
            topology: pool.node_topology.map(tests),
        }
    }

    /// What a node meets if any of `pools` serves it.
    pub(super) fn served_by<'a>(pools: impl Iterator<Item = &'a Self>) -> Vec<Constraint> {
        let mut terms = Vec::new();
        for tests in pools.filter_map(|pool| pool.topology.as_ref()) {
            if tests.is_empty() {
                return Vec::new();
            }
            let tests = tests.iter().cloned();
            let tests = tests.map(|(key, operator, values)| Expression { key, operator, values });
            terms.push(NodeTerm { match_expressions: tests.collect(), match_fields: Vec::new() });
        }
        any_term_joined(terms).unwrap_or_else(|_| any_of(Vec::new()))
    }
}
