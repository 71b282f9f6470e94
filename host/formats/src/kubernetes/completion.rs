//! Completes the workloads of some files with the related objects that those files have.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::spec::{DEFAULT_QUEUE, NodeSpec, QueueSpec, WorkloadSpec};

use super::needs::{HoldKind, Needs};
use super::storage::ClaimUse;
use super::surroundings::{Kind, Related, Surroundings};
use super::workload::{Controller, Pod};
use super::{SOURCE_LABEL, SYSTEM};

/// The related objects of all the files.
pub(crate) struct Completion {
    surroundings: Surroundings,
    /// The queues that the files declare. Nothing if a server is to judge that.
    queues: Option<Vec<String>>,
    /// How many pods each gang has, running or to be placed.
    members: BTreeMap<String, u32>,
}

impl Completion {
    /// Also gives the nodes their volumes.
    pub(super) fn new(
        related: Vec<(Kind, String, Related)>,
        nodes: &mut [NodeSpec],
        queues: Option<&[QueueSpec]>,
    ) -> Self {
        let mut surroundings = Surroundings::default();
        for (kind, name, object) in related {
            surroundings.put(kind, &name, Some(object));
        }
        if !surroundings.storage.is_empty() {
            let by_name = nodes.iter().map(|node| (node.name.clone(), Arc::new(node.clone())));
            surroundings.storage.take_stock(by_name.collect());
            let needs_label = surroundings.storage.has_exclusive_claims();
            for node in nodes {
                surroundings.complete_node(node);
                if needs_label {
                    node.labels.insert(SOURCE_LABEL.to_owned(), SYSTEM.to_owned());
                }
            }
        }
        let queues = queues.map(|all| all.iter().map(|queue| queue.name.clone()).collect());
        Self { surroundings, queues, members: BTreeMap::new() }
    }

    pub(super) fn count_members(&mut self, needs: &Needs, count: u32) {
        if let Some(gang) = &needs.gang {
            *self.members.entry(gang.name.clone()).or_default() += count;
        }
    }

    /// Returns what could not be worked out, each as the subject of "is not modelled".
    pub(super) fn complete(
        &self,
        spec: &mut WorkloadSpec,
        needs: &Needs,
        is_bound: bool,
    ) -> Vec<String> {
        let mut findings = self.surroundings.complete(spec, needs, is_bound);
        self.surroundings.assign_queue(spec, needs, &mut findings);
        let is_declared = |name: &str| {
            name == DEFAULT_QUEUE
                || self.queues.as_ref().is_none_or(|all| all.iter().any(|queue| queue == name))
        };
        if let Some(queue) = spec.queue.take_if(|queue| !is_declared(queue)) {
            findings.gaps.push(format!("the queue {queue:?}, which the files do not declare,"));
        }

        match needs.gang.as_ref().map(|gang| (gang, self.surroundings.group(gang))) {
            Some((gang, Some(group))) if !spec.follows_nodes() => {
                needs.join_gang(spec);
                let members = self.members.get(&gang.name).copied().unwrap_or_default();
                if members < group.size {
                    let message =
                        format!("its gang {} has {members} of its {} pods", gang.name, group.size);
                    findings.hold(HoldKind::Gang, &message);
                } else if members > group.size {
                    findings.gaps.push("a gang's start with only some of its pods".to_owned());
                }
            }
            Some((gang, _)) => {
                findings.gaps.push(format!("the gang {}, without its PodGroup,", gang.name));
            }
            None => needs.stand_alone(spec),
        }
        if is_bound {
            return Vec::new();
        }
        spec.hold = findings.hold.map(|hold| hold.message);
        findings.gaps
    }

    /// The pods that a StatefulSet has yet to make, if the files know of its storage. Each has
    /// claims of its own, which may be bound already, so the template cannot stand for them.
    pub(super) fn missing_pods(&self, controller: &Controller, existing: &[&Pod]) -> Vec<Pod> {
        let spec = &controller.object.spec;
        let storage = &self.surroundings.storage;
        let is_deleted = controller.object.metadata.deletion_timestamp.is_some();
        if !self.tells_pods_apart(controller) || is_deleted {
            return Vec::new();
        }
        let set = &controller.template.spec.name;
        let (namespace, short_name) = set.split_once('/').unwrap_or_default();
        let count = controller.template.spec.count.unwrap_or(0);
        let count = count.min(billet_engine::limits::REPLICAS_PER_WORKLOAD);
        let taken: Vec<Option<u32>> = existing.iter().map(|pod| pod.ordinal()).collect();
        let mut missing = Vec::new();
        for ordinal in spec.ordinals.start..spec.ordinals.start.saturating_add(count) {
            if taken.contains(&Some(ordinal)) {
                continue;
            }
            let mut template = controller.template.clone();
            template.spec.name = format!("{set}-{ordinal}");
            template.spec.class = Some(set.clone());
            template.spec.count = None;
            // The set's own claims are the last, in the order of its templates.
            let claims = template.needs.claims.iter_mut().rev();
            for (using, written) in claims.zip(spec.volume_claim_templates.iter().rev()) {
                let name = format!("{namespace}/{}-{short_name}-{ordinal}", written.metadata.name);
                let template = using.template.take().filter(|_| !storage.has_claim(&name));
                *using = ClaimUse { name: Some(name), template, owner_uid: None };
            }
            missing.push(Pod::unmade(template, &controller.kind));
        }
        missing
    }

    /// Whether each pod of the controller has claims of its own that the files can tell of.
    pub(super) fn tells_pods_apart(&self, controller: &Controller) -> bool {
        let has_own_claims = !controller.object.spec.volume_claim_templates.is_empty();
        has_own_claims && !self.surroundings.storage.is_empty()
    }
}
