//! Binds the claims that have waited for their pod to be given a node.

use billet_engine::condition::Constraint;
use serde_json::{Value, json};

use super::rules::{Stage, distinct};
use super::{Claim, Class, Pool, Storage};
use crate::kubernetes::Needs;
use crate::kubernetes::selectors::named;

/// A claim that waits for its first consumer.
pub(super) struct Unbound<'a> {
    pub name: &'a str,
    pub claim: &'a Claim,
    pub class_name: &'a String,
    pub class: &'a Class,
}

impl Unbound<'_> {
    /// Whether it may still take any volume, since none is being made for it.
    pub fn is_open(&self) -> bool {
        self.claim.selected_node.is_none()
    }
}

/// A change to the cluster that starts one claim on its way to being bound.
#[derive(Clone, Debug)]
pub struct VolumeWrite {
    /// As `namespace/name`.
    pub claim: String,
    /// The free volume that is to be kept for the claim. If there is none, the claim itself is
    /// patched, to have one made.
    pub volume: Option<String>,
    /// A merge patch, which fails if the object has changed since it was seen.
    pub patch: Value,
}

/// How far the claims of a pod that has been given a node have come.
pub enum VolumeProgress {
    Bound,
    /// These must be written first.
    Unstarted(Vec<VolumeWrite>),
    /// A controller has yet to bind this claim.
    Underway(String),
    /// The node will not do after all, for this reason.
    Impossible(String),
}

impl Storage {
    /// What a node must meet to have a volume made for the claim. Nothing if no node can.
    pub(super) fn provisioning(&self, unbound: &Unbound) -> Option<Vec<Constraint>> {
        let Unbound { claim, class, class_name, .. } = unbound;
        let driver = class.driver.as_ref()?;
        let mut constraints = class.topologies.clone();
        if let Some(node) = &claim.selected_node {
            // Its own volume may have taken the last of the room, so that is not asked again.
            constraints.extend(named(vec![node.clone()]));
        } else if self.drivers.get(driver) == Some(&true) && !claim.size.is_zero() {
            let is_roomy =
                |pool: &&Pool| pool.class == **class_name && pool.largest >= Some(claim.size);
            constraints.extend(Pool::served_by(self.pools.values().filter(is_roomy)));
        }
        Some(constraints)
    }

    /// For each claim, the free volume that it would take on `node`, or nothing to have one made.
    /// The smallest claim chooses first, and takes the smallest volume that will do.
    pub(super) fn supply<'a>(
        &'a self,
        unbound: &'a [Unbound],
        node: &str,
    ) -> Option<Vec<(&'a Unbound<'a>, Option<&'a String>)>> {
        let mut by_size: Vec<&Unbound> = unbound.iter().collect();
        by_size.sort_by_key(|unbound| unbound.claim.size);
        let mut supplied: Vec<(&Unbound, Option<&String>)> = Vec::new();
        for unbound in by_size {
            let stock = self.stocks.get(unbound.class_name).filter(|_| unbound.is_open());
            let mut free = stock.and_then(|stock| stock.by_node.get(node)).into_iter().flatten();
            let found = free.find(|(size, name)| {
                *size >= unbound.claim.size
                    && supplied.iter().all(|(_, taken)| *taken != Some(name))
                    && self
                        .volumes
                        .get(name)
                        .is_some_and(|volume| volume.is_free && unbound.claim.accepts(volume))
            });
            if found.is_none() {
                let node = self.nodes.get(node)?;
                if !self.provisioning(unbound)?.iter().all(|rule| rule.holds_for(node)) {
                    return None;
                }
            }
            supplied.push((unbound, found.map(|(_, name)| name)));
        }
        Some(supplied)
    }

    pub fn progress(&self, needs: &Needs, node: &str) -> VolumeProgress {
        let mut unbound = Vec::new();
        let mut underway = None;
        for using in distinct(&needs.claims) {
            match self.stage(using, true) {
                Stage::Matched(name, volume) => {
                    if self.nodes.get(node).is_none_or(|node| !volume.is_reached_from(node)) {
                        return VolumeProgress::Impossible(format!(
                            "it cannot reach the volume {name}"
                        ));
                    }
                    if self.claim_for(using, true).is_some_and(|claim| !claim.is_bound) {
                        underway.clone_from(&using.name);
                    }
                }
                Stage::Unbound(claim) => unbound.push(claim),
                Stage::Blocked(cause) | Stage::Missing(cause) => {
                    return VolumeProgress::Impossible(cause);
                }
            }
        }
        let Some(supplied) = self.supply(&unbound, node) else {
            return VolumeProgress::Impossible("it has no volume left for a claim".to_owned());
        };
        let mut writes = Vec::new();
        for (claim, volume) in supplied {
            if claim.is_open() {
                writes.push(self.write_for(claim, volume, node));
            } else {
                underway = Some(claim.name.to_owned());
            }
        }
        if !writes.is_empty() {
            return VolumeProgress::Unstarted(writes);
        }
        underway.map_or(VolumeProgress::Bound, VolumeProgress::Underway)
    }

    fn write_for(&self, unbound: &Unbound, volume: Option<&String>, node: &str) -> VolumeWrite {
        let Unbound { name, claim, .. } = unbound;
        let patch = match volume {
            Some(volume) => {
                let (namespace, name) = name.split_once('/').unwrap_or_default();
                json!({
                    "metadata": {
                        "resourceVersion": self.volumes[volume].version,
                        "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"},
                    },
                    "spec": {"claimRef": {
                        "apiVersion": "v1",
                        "kind": "PersistentVolumeClaim",
                        "namespace": namespace,
                        "name": name,
                        "uid": claim.uid,
                    }},
                })
            }
            None => json!({"metadata": {
                "resourceVersion": claim.version,
                "annotations": {"volume.kubernetes.io/selected-node": node},
            }}),
        };
        VolumeWrite { claim: (*name).to_owned(), volume: volume.cloned(), patch }
    }

    /// Takes a write as made, until the watch next reports on its object.
    pub fn assume(&mut self, write: &VolumeWrite, node: &str) {
        let Some(claim) = self.claims.get_mut(&write.claim) else { return };
        match write.volume.as_ref().and_then(|name| self.volumes.get_mut(name).zip(Some(name))) {
            Some((volume, name)) => {
                volume.is_free = false;
                volume.claim = Some((write.claim.clone(), claim.uid.clone()));
                self.kept_for.insert(write.claim.clone(), name.clone());
            }
            None => claim.selected_node = Some(node.to_owned()),
        }
    }

    /// Takes back a write that failed, unless the watch has reported on its object since.
    pub fn forget(&mut self, write: &VolumeWrite) {
        let version = &write.patch["metadata"]["resourceVersion"];
        if let Some(name) = &write.volume {
            if let Some(volume) = self.volumes.get_mut(name).filter(|seen| *version == seen.version)
            {
                volume.is_free = true;
                volume.claim = None;
            }
        } else if let Some(claim) = self.claims.get_mut(&write.claim)
            && *version == claim.version
        {
            claim.selected_node = None;
        }
    }
}
