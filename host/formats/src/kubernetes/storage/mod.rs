//! Persistent volumes: where a pod's claims let it run, and what binds them once it has a node.

mod binding;
mod kinds;
mod rules;
mod stock;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use billet_engine::Quantity;
use billet_engine::spec::NodeSpec;

pub use binding::{VolumeProgress, VolumeWrite};
pub(super) use kinds::tracks_capacity;
pub use kinds::{Claim, Class, NodeDrivers, Pool, Volume};
use stock::Stock;

use super::objects;
use super::surroundings::{Kind, Related, set};

/// What a node can attach through a driver that sets it no limit, though it does so for others.
const UNLIMITED_ATTACHMENTS: u32 = 10_000;

/// One claim that a pod mounts.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ClaimUse {
    /// As `namespace/name`. Nothing in a controller's template, where each pod gets its own.
    pub name: Option<String>,
    /// What the claim is made from, if it is made for the pod.
    pub template: Option<Claim>,
    /// The uid of the pod, if the claim is ephemeral and so must belong to it.
    pub owner_uid: Option<String>,
}

impl ClaimUse {
    /// `pod` is the pod's name, unless this is a controller's template.
    pub fn of_volume(
        volume: &objects::Volume,
        namespace: &str,
        pod: Option<&str>,
        pod_uid: &str,
    ) -> Result<Option<Self>, String> {
        if let Some(claim) = &volume.persistent_volume_claim {
            let name = Some(format!("{namespace}/{}", claim.claim_name));
            return Ok(Some(Self { name, template: None, owner_uid: None }));
        }
        let Some(ephemeral) = &volume.ephemeral else { return Ok(None) };
        Ok(Some(Self {
            name: pod.map(|pod| format!("{namespace}/{pod}-{}", volume.name)),
            template: Some(Claim::new(ephemeral.volume_claim_template.clone())?),
            owner_uid: Some(pod_uid.to_owned()).filter(|uid| !uid.is_empty()),
        }))
    }
}

/// Everything that is known of a cluster's storage.
#[derive(Default)]
pub struct Storage {
    claims: BTreeMap<String, Claim>,
    volumes: BTreeMap<String, Volume>,
    classes: BTreeMap<String, Class>,
    node_drivers: BTreeMap<String, NodeDrivers>,
    /// Whether each driver publishes how much room it has.
    drivers: BTreeMap<String, bool>,
    pools: BTreeMap<String, Pool>,

    // The rest follows from the above and from the nodes, as of the last `take_stock`.
    nodes: BTreeMap<String, Arc<NodeSpec>>,
    /// For each class whose claims wait for their first consumer, its free volumes.
    stocks: BTreeMap<String, Stock>,
    /// By the name of a claim, the volume that names it.
    kept_for: BTreeMap<String, String>,
    /// The drivers that have an attach limit on any node.
    limited_drivers: BTreeSet<String>,
}

/// What a new stocktaking has changed.
#[derive(Default)]
pub struct StockChange {
    /// The nodes whose volumes may differ.
    pub nodes: BTreeSet<String>,
    /// Whether running pods, too, may now count differently.
    pub affects_bound_pods: bool,
}

/// The resource that stands for the volumes which a node attaches through one driver.
fn attachments(driver: &str) -> String {
    format!("attachments/{driver}")
}

fn whole(count: u32) -> Quantity {
    Quantity::from_milli(u128::from(count) * 1000).expect("any u32 is a quantity")
}

impl Storage {
    pub(super) fn put(&mut self, kind: Kind, name: &str, object: Option<Related>) -> bool {
        match (kind, object) {
            (_, Some(Related::Claim(new))) => set(&mut self.claims, name, Some(new)),
            (_, Some(Related::Volume(new))) => set(&mut self.volumes, name, Some(new)),
            (_, Some(Related::Class(new))) => set(&mut self.classes, name, Some(new)),
            (_, Some(Related::NodeDrivers(new))) => set(&mut self.node_drivers, name, Some(new)),
            (_, Some(Related::Driver(new))) => set(&mut self.drivers, name, Some(new)),
            (_, Some(Related::Pool(new))) => set(&mut self.pools, name, Some(new)),
            (Kind::Claim, None) => set(&mut self.claims, name, None),
            (Kind::Volume, None) => set(&mut self.volumes, name, None),
            (Kind::Class, None) => set(&mut self.classes, name, None),
            (Kind::NodeDrivers, None) => set(&mut self.node_drivers, name, None),
            (Kind::Driver, None) => set(&mut self.drivers, name, None),
            (Kind::Pool, None) => set(&mut self.pools, name, None),
            _ => false,
        }
    }

    /// Whether nothing is known that could bear on a claim.
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.classes.is_empty() && self.node_drivers.is_empty()
    }

    pub(super) fn has_claim(&self, name: &str) -> bool {
        self.claims.contains_key(name)
    }

    /// The claim that a volume is bound to or kept for.
    pub fn claim_of(&self, volume: &str) -> Option<&str> {
        self.volumes.get(volume)?.claim.as_ref().map(|(name, _)| name.as_str())
    }

    /// Works out which free volumes each node can reach. Call it after any object or node changes.
    pub fn take_stock(&mut self, nodes: BTreeMap<String, Arc<NodeSpec>>) -> StockChange {
        let mut change = StockChange::default();
        let limited = self.node_drivers.values().flat_map(|node| node.0.keys().cloned()).collect();
        if self.limited_drivers != limited {
            self.limited_drivers = limited;
            change.affects_bound_pods = true;
            change.nodes.extend(nodes.keys().cloned());
        }
        let stocks = stock::take(&self.classes, &self.volumes, &nodes);
        for class in self.stocks.keys().chain(stocks.keys()) {
            change
                .nodes
                .extend(Stock::nodes_that_differ(self.stocks.get(class), stocks.get(class)));
        }
        self.stocks = stocks;
        self.kept_for.clear();
        for (name, volume) in &self.volumes {
            if let Some((claim, uid)) = &volume.claim
                && self.claims.get(claim).is_some_and(|claim| uid.is_empty() || *uid == claim.uid)
            {
                self.kept_for.insert(claim.clone(), name.clone());
            }
        }
        self.nodes = nodes;
        change
    }

    pub(super) fn complete_node(&self, node: &mut NodeSpec) {
        let limits = self.node_drivers.get(&node.name);
        for driver in &self.limited_drivers {
            let limit = limits.and_then(|limits| limits.0.get(driver).copied());
            node.capacity
                .insert(attachments(driver), whole(limit.unwrap_or(UNLIMITED_ATTACHMENTS)));
        }
        for stock in self.stocks.values() {
            node.capacity.extend(stock.capacity_of(&node.name));
        }
    }

    /// Whether any claim may be mounted by only one pod.
    pub(super) fn has_exclusive_claims(&self) -> bool {
        self.claims.values().any(Claim::is_exclusive)
    }

    /// The name and terms of a claim's class. One that the API server has yet to see gets the default.
    fn class_of(&self, claim: &Claim) -> Option<(&String, &Class)> {
        match &claim.class {
            Some(name) => self.classes.get_key_value(name),
            None if claim.uid.is_empty() => self.classes.iter().find(|(_, class)| class.is_default),
            None => None,
        }
    }
}

impl Claim {
    fn is_exclusive(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }
}
