//! Turns a pod's claims into rules and requests.

use std::collections::BTreeSet;

use billet_engine::condition::Constraint;
use billet_engine::limits;
use billet_engine::spec::{Access, AntiAffinity, Resources, Selector, Shared, WorkloadSpec};
use billet_engine::wording::clipped;

use super::binding::Unbound;
use super::{Claim, ClaimUse, Storage, Volume, attachments, whole};
use crate::kubernetes::needs::HoldKind;
use crate::kubernetes::selectors::{any_of, grouping, is_set, named};
use crate::kubernetes::surroundings::Findings;
use crate::kubernetes::{SOURCE_LABEL, forbid_moves};

const PERSISTENT_VOLUME: &str =
    "the place of a persistent volume, without its claim, volume or class,";

/// How far one claim has come.
pub(super) enum Stage<'a> {
    /// It has this volume, or the volume is kept for it.
    Matched(&'a str, &'a Volume),
    /// It waits for its pod to be given a node.
    Unbound(Unbound<'a>),
    /// Something else must happen before its pod can be placed.
    Blocked(String),
    /// An object that it names is not known.
    Missing(String),
}

impl Storage {
    pub(super) fn claim_for<'a>(
        &'a self,
        using: &'a ClaimUse,
        is_whole: bool,
    ) -> Option<&'a Claim> {
        let existing = using.name.as_ref().and_then(|name| self.claims.get(name));
        existing.or(using.template.as_ref().filter(|_| !is_whole))
    }

    pub(super) fn stage<'a>(&'a self, using: &'a ClaimUse, is_whole: bool) -> Stage<'a> {
        let name = using.name.as_deref().unwrap_or("to be made");
        let Some(claim) = self.claim_for(using, is_whole) else {
            return Stage::Missing(format!("its claim {name} does not exist"));
        };
        let is_anothers = !claim.uid.is_empty()
            && using.owner_uid.is_some()
            && claim.owner_uid != using.owner_uid;
        if is_anothers {
            return Stage::Blocked(format!("its ephemeral claim {name} belongs to something else"));
        }
        if claim.is_deleted {
            return Stage::Blocked(format!("its claim {name} is being deleted"));
        }
        if claim.is_lost {
            return Stage::Blocked(format!("its claim {name} has lost its volume"));
        }
        if let Some(volume) = claim.volume.as_ref().filter(|_| claim.is_bound) {
            return match self.volumes.get(volume) {
                Some(found) => Stage::Matched(volume, found),
                None => {
                    Stage::Missing(format!("the volume {volume} of claim {name} does not exist"))
                }
            };
        }
        let waiting = self.class_of(claim).filter(|(_, class)| class.waits_for_consumer);
        let Some((class_name, class)) = waiting.filter(|_| claim.volume.is_none()) else {
            let cause = format!("its claim {name} is not bound yet, and does not wait for a node");
            // In a file, its class may be elsewhere, or its volume be made once it is applied.
            let is_certain = !claim.uid.is_empty() && self.class_of(claim).is_some();
            return if is_certain { Stage::Blocked(cause) } else { Stage::Missing(cause) };
        };
        let kept = self.kept_for.get(name).and_then(|volume| self.volumes.get_key_value(volume));
        match kept {
            Some((volume, found)) if found.size >= claim.size => Stage::Matched(volume, found),
            _ => Stage::Unbound(Unbound { name, claim, class_name, class }),
        }
    }

    pub(in crate::kubernetes) fn complete(
        &self,
        spec: &mut WorkloadSpec,
        claims: &[ClaimUse],
        is_bound: bool,
        is_whole: bool,
        findings: &mut Findings,
    ) {
        let claims = distinct(claims);
        self.count_attachments(spec, &claims, is_whole);
        for using in &claims {
            if let Some(name) = &using.name
                && self.claims.get(name).is_some_and(Claim::is_exclusive)
            {
                mount_alone(spec, name, is_bound);
            }
        }
        if is_bound {
            return self.bind_replacement(spec, &claims, is_whole);
        }
        let mut unbound = Vec::new();
        for using in claims {
            match self.stage(using, is_whole) {
                Stage::Matched(name, volume) => self.require_volume(spec, name, volume),
                Stage::Unbound(claim) => unbound.push(claim),
                Stage::Missing(_) if !is_whole => findings.gaps.push(PERSISTENT_VOLUME.to_owned()),
                Stage::Blocked(cause) | Stage::Missing(cause) => {
                    findings.hold(HoldKind::Volume, &cause);
                }
            }
        }
        if !unbound.is_empty() {
            self.require_volumes(spec, &unbound);
        }
    }

    fn require_volume(&self, spec: &mut WorkloadSpec, name: &str, volume: &Volume) {
        let constraints = [volume.affinity.clone(), volume.zones.clone()].concat();
        self.require_access(spec, &format!("the volume {name}"), constraints);
    }

    /// If a running pod is moved, its replacement must reach the same volumes.
    fn bind_replacement(&self, spec: &mut WorkloadSpec, claims: &[&ClaimUse], is_whole: bool) {
        if claims.len() > limits::RULES {
            forbid_moves(spec, "it has more volumes than Billet can model");
        }
        for using in claims {
            if !spec.is_replaceable() {
                return;
            }
            match self.stage(using, is_whole) {
                Stage::Matched(name, volume) => self.require_volume(spec, name, volume),
                _ => forbid_moves(spec, "the place of its volume is not known"),
            }
        }
    }

    /// One volume that other pods may mount too is charged once per node. A workload can share only
    /// one thing, so any further ones count for each pod.
    fn count_attachments(&self, spec: &mut WorkloadSpec, claims: &[&ClaimUse], is_whole: bool) {
        for using in claims {
            let Some(claim) = self.claim_for(using, is_whole) else { continue };
            let volume = claim.volume.as_ref().and_then(|name| self.volumes.get(name));
            let (driver, handle) = match volume {
                Some(volume) => volume.attachment.clone().unzip(),
                None => (self.class_of(claim).and_then(|(_, class)| class.driver.clone()), None),
            };
            let Some(driver) = driver.filter(|driver| self.limited_drivers.contains(driver)) else {
                continue;
            };
            let may_be_shared = using.template.is_none() && !claim.is_exclusive();
            match handle.flatten().or(using.name.clone()) {
                Some(name) if may_be_shared && spec.shared.is_none() => {
                    let name = clipped(&format!("{driver}/{name}"), limits::NAME_BYTES - 3);
                    let requests = [(attachments(&driver), whole(1))].into();
                    spec.shared = Some(Shared { name, requests });
                }
                _ => add_one(&mut spec.requests, attachments(&driver)),
            }
        }
    }

    /// Keeps a pod to the nodes where each of its `unbound` claims finds a volume, or can have one
    /// made.
    fn require_volumes(&self, spec: &mut WorkloadSpec, unbound: &[Unbound]) {
        let mut is_counted_exactly = true;
        for claim in unbound {
            let stock = self.stocks.get(claim.class_name).filter(|_| claim.is_open());
            let resources = stock.and_then(|stock| stock.resources_for(claim.claim.size));
            is_counted_exactly &= resources.is_some()
                && stock.is_some_and(|stock| {
                    let mut free = stock.by_node.values().flatten();
                    stock.has_every_size
                        && free.all(|(_, name)| claim.claim.accepts(&self.volumes[name]))
                });
            for resource in resources.unwrap_or_default() {
                add_one(&mut spec.requests, resource);
            }
        }
        if is_counted_exactly {
            return;
        }

        let mut alternatives = Vec::new();
        let stocks = unbound.iter().filter_map(|claim| self.stocks.get(claim.class_name));
        let stocked: BTreeSet<&String> = stocks.flat_map(|stock| stock.by_node.keys()).collect();
        let serving = stocked.into_iter().filter(|node| self.supply(unbound, node).is_some());
        let serving: Vec<String> = serving.cloned().collect();
        if !serving.is_empty() {
            alternatives.push(named(serving));
        }
        let provisioning: Option<Vec<_>> =
            unbound.iter().map(|claim| self.provisioning(claim)).collect();
        match provisioning.map(|each| each.concat()) {
            Some(anywhere) if anywhere.is_empty() => return,
            Some(constraints) => alternatives.push(constraints),
            None => {}
        }
        let names: Vec<&str> = unbound.iter().map(|claim| claim.name).collect();
        let what = format!("a volume for its claim {}", names.join(" and "));
        self.require_access(spec, &what, any_of(alternatives));
    }

    fn require_access(&self, spec: &mut WorkloadSpec, to: &str, mut constraints: Vec<Constraint>) {
        if constraints.iter().map(Constraint::size).sum::<usize>() > limits::RULES {
            let nodes = self.nodes.values();
            let meeting = nodes.filter(|node| constraints.iter().all(|rule| rule.holds_for(node)));
            constraints = named(meeting.map(|node| node.name.clone()).collect());
        }
        if !constraints.is_empty() {
            spec.access.push(Access { to: clipped(to, limits::NAME_BYTES / 2), constraints });
        }
    }
}

/// A pod may mount one claim twice.
pub(super) fn distinct(claims: &[ClaimUse]) -> Vec<&ClaimUse> {
    let mut names = BTreeSet::new();
    claims
        .iter()
        .filter(|using| using.name.as_ref().is_none_or(|name| names.insert(name)))
        .collect()
}

fn add_one(requests: &mut Resources, resource: String) {
    let amount = requests.entry(resource).or_default();
    *amount = whole(amount.units() as u32 + 1);
}

/// A `ReadWriteOncePod` claim is a label, which no two pods in the whole cluster may have.
fn mount_alone(spec: &mut WorkloadSpec, claim: &str, is_bound: bool) {
    let label = format!("billet/claim.{claim}");
    spec.labels.insert(label.clone(), "mounted".to_owned());
    if !is_bound {
        spec.anti_affinity.push(AntiAffinity {
            selector: Some(Selector([(label, is_set(true))].into())),
            attribute: grouping(SOURCE_LABEL).expect("it is a label"),
        });
    }
}
