//! Which of a controller's pods are replicas of its template.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use billet_engine::spec::{AntiAffinity, Effect, Toleration, WorkloadSpec};

use super::Dialect;
use super::rules::PORT;
use super::taints::Taints;
use super::workload::{Controller, Pod, Template, controller_template};

/// The hash of a template that has made no pod yet.
const NEW_REVISION: &str = "new";

/// The labels that any rule in the files picks pods by. No other label bears on placement.
pub(super) type LabelsInUse = BTreeSet<String>;

pub(super) fn labels_used_by(spec: &WorkloadSpec) -> impl Iterator<Item = String> {
    let apart = spec.anti_affinity.iter().map(|rule| &rule.selector);
    let together = spec.affinity_to.iter().map(|rule| &rule.selector);
    let spread = spec.spread.iter().map(|rule| &rule.selector);
    let selectors = apart.chain(together).chain(spread).flatten();
    selectors.flat_map(|selector| selector.0.keys().cloned())
}

/// How a pod stands to its controller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// The controller's workload stands for it.
    Replica,
    /// It is a workload of its own, and counts towards the controller's total.
    OtherSize,
    OtherRevision,
    /// It is placed by its own rules: now, on its nominated node, or when a plan moves it.
    OtherRules,
    /// It is a workload of its own that a taint is about to evict, so the controller replaces it.
    Evicted,
    /// It is a workload of its own, and the controller replaces it now or once it is gone.
    Terminating,
}

impl Controller {
    /// The label by which its pods tell which template made them.
    fn revision_label(&self) -> Option<&'static str> {
        match self.kind.as_str() {
            "Deployment" => Some("pod-template-hash"),
            "StatefulSet" | "DaemonSet" => Some("controller-revision-hash"),
            _ => None,
        }
    }

    pub fn revision_of<'a>(&self, pod: &'a Pod) -> Option<&'a String> {
        pod.template.spec.labels.get(self.revision_label()?)
    }

    /// Gives the template the labels that the controller adds to its pods, where a rule reads them.
    /// Returns the revision that the template is, if any of `pods` has it.
    pub fn complete_labels(
        &mut self,
        pods: &[&Pod],
        in_use: &mut LabelsInUse,
        dialect: &Dialect,
    ) -> Option<String> {
        let mut added = Vec::new();
        if self.kind == "Job" {
            let name = &self.object.metadata.name;
            added.extend(
                ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, name.clone())),
            );
        }
        added.extend(self.revision_label().map(|key| (key, NEW_REVISION.to_owned())));
        in_use.extend(labels_used_by(&self.with_labels(&added, dialect).spec));

        let revision = self.current_revision(pods, in_use);
        if let (Some(revision), Some((_, placeholder))) = (&revision, added.last_mut()) {
            placeholder.clone_from(revision);
        }
        added.retain(|(key, _)| in_use.contains(*key));
        self.template = self.with_labels(&added, dialect);
        revision
    }

    fn with_labels(&self, added: &[(&str, String)], dialect: &Dialect) -> Template {
        let mut object = self.object.clone();
        let labels = &mut object.spec.template.get_or_insert_default().metadata.labels;
        for (key, value) in added {
            labels.entry((*key).to_owned()).or_insert_with(|| value.clone());
        }
        let template = controller_template(&self.kind, &object, dialect);
        Template { gaps: self.template.gaps.clone(), ..template.expect("only labels have changed") }
    }

    /// A hash cannot be worked out from a template, so this is that of the newest pod which looks
    /// as the template does. Images are compared strictly only where a rule reads the hash, since
    /// a webhook may have rewritten them.
    fn current_revision(&self, pods: &[&Pod], in_use: &LabelsInUse) -> Option<String> {
        let is_read = in_use.contains(self.revision_label()?);
        let own = &self.template.spec;
        let alike = pods.iter().filter(|pod| {
            pod.template.spec.requests == own.requests && (!is_read || self.has_its_images(pod))
        });
        let newest = alike.max_by_key(|pod| {
            let is_staying = !pod.template.spec.terminating;
            let rules = self.rules_shared_with(pod).into_iter().filter(|&is_same| is_same).count();
            let likeness = (self.has_its_images(pod), rules);
            (likeness, is_staying, pod.created_at, !pod.is_ready, self.revision_of(pod))
        })?;
        self.revision_of(newest).cloned()
    }

    pub fn has_its_images(&self, pod: &Pod) -> bool {
        let images = pod.template.spec.wants.values().flatten();
        let mut wanted = self.template.spec.wants.values().flatten();
        wanted.all(|wanted| images.clone().any(|image| image == wanted))
    }

    /// For each kind of rule that a running pod keeps, whether the pod has the template's.
    fn rules_shared_with(&self, pod: &Pod) -> [bool; 4] {
        let own = &self.template.spec;
        let theirs = &pod.template.spec;
        // A DaemonSet's pod has the name of its node in place of the template's node affinity.
        let has_constraints = if own.follows_nodes() {
            let others = theirs.constraints.iter().filter(|rule| !own.constraints.contains(rule));
            others.count() <= usize::from(pod.target.is_some())
        } else {
            own.constraints == theirs.constraints
        };
        let is_within = |some, all: &WorkloadSpec| {
            written_tolerations(some).all(|toleration| all.tolerations.contains(toleration))
        };
        [
            has_constraints,
            own.affinities == theirs.affinities,
            is_within(theirs, own) && (own.follows_nodes() || is_within(own, theirs)),
            pod_anti_affinities(own).eq(pod_anti_affinities(theirs)),
        ]
    }

    /// Whether a pending pod would be placed as the template is, and with the same warnings.
    pub fn can_stand_for(&self, pod: &Pod) -> bool {
        let own = &self.template.spec;
        let theirs = &pod.template.spec;
        self.rules_shared_with(pod).into_iter().all(|is_same| is_same)
            && own.requests == theirs.requests
            && own.spread == theirs.spread
            && own.anti_affinity == theirs.anti_affinity
            && own.affinity_to == theirs.affinity_to
            && own.hold == theirs.hold
            && own.policy == theirs.policy
            && self.template.needs == pod.template.needs
            && self.has_its_priority(pod)
            && pod.template.gaps.iter().all(|gap| self.template.gaps.contains(gap))
    }

    fn has_its_priority(&self, pod: &Pod) -> bool {
        !pod.template.has_priority || pod.template.spec.priority == self.template.spec.priority
    }

    /// How each of its `pods` stands to it.
    pub fn standings(
        &self,
        pods: &[&Pod],
        revision: Option<&String>,
        in_use: &LabelsInUse,
        taints: &Taints,
    ) -> Vec<Standing> {
        let own = &self.template.spec;
        let held: BTreeSet<&String> = pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
        let standing = |pod: &&Pod| match self.standing_of(pod, revision, in_use) {
            Standing::OtherSize | Standing::OtherRevision
                if taints.evict(pod, &pod.template.lasting_tolerations) =>
            {
                // As a replica it is removed and replaced, if the taint evicts the template's too.
                let is_removed = own.at.is_none() && taints.evict(pod, &own.tolerations);
                if is_removed { Standing::Replica } else { Standing::Evicted }
            }
            // A system workload has one replica on a node, so it cannot stand for a surge pod.
            Standing::Replica
                if own.follows_nodes()
                    && pod.node.is_none()
                    && pod.target.as_ref().is_some_and(|node| held.contains(node)) =>
            {
                Standing::OtherRules
            }
            standing => standing,
        };
        pods.iter().map(standing).collect()
    }

    fn standing_of(&self, pod: &Pod, revision: Option<&String>, in_use: &LabelsInUse) -> Standing {
        let own = &self.template.spec;
        let theirs = &pod.template.spec;
        if theirs.terminating {
            return Standing::Terminating;
        }
        // A DaemonSet's pending pod is tied to its node by a rule that the template lacks.
        if pod.node.is_none() && own.follows_nodes() {
            return Standing::Replica;
        }
        if theirs.requests != own.requests {
            return Standing::OtherSize;
        }
        let mut keys =
            own.labels.keys().chain(theirs.labels.keys()).filter(|key| in_use.contains(*key));
        let has_own_labels = keys.all(|key| own.labels.get(key) == theirs.labels.get(key));
        // Kubernetes would leave such a pod under a taint that evicts the template's.
        let tolerates_more = pod.template.lasting_tolerations.iter().any(|toleration| {
            toleration.effect.is_none_or(|effect| effect == Effect::NoExecute)
                && !own.tolerations.contains(toleration)
        });
        if self.revision_of(pod) != revision
            || !has_own_labels
            || tolerates_more
            || !self.has_its_priority(pod)
            || !pod_anti_affinities(own).eq(pod_anti_affinities(theirs))
        {
            return Standing::OtherRevision;
        }
        if pod.node.is_none() && (theirs.nominated_node.is_some() || !self.can_stand_for(pod)) {
            return Standing::OtherRules;
        }
        Standing::Replica
    }

    /// Orders its running pods so that those which a scale-down would delete come last.
    pub fn sort_by_staying_power<At>(&self, pods: &mut [&(At, Pod)]) {
        if self.kind == "StatefulSet" {
            pods.sort_by_key(|(_, pod)| pod.ordinal());
        } else {
            pods.sort_by_key(|(_, pod)| {
                (!pod.is_running, !pod.is_ready, Reverse(pod.deletion_cost), pod.created_at)
            });
        }
    }
}

/// Without the two that the API server adds to every pod.
fn written_tolerations(spec: &WorkloadSpec) -> impl Iterator<Item = &Toleration> {
    let added = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
    spec.tolerations.iter().filter(move |toleration| {
        toleration.effect != Some(Effect::NoExecute) || !added.contains(&toleration.key.as_str())
    })
}

/// Those that were written, without those that stand for host ports.
fn pod_anti_affinities(spec: &WorkloadSpec) -> impl Iterator<Item = &AntiAffinity> {
    spec.anti_affinity.iter().filter(|rule| {
        !rule
            .selector
            .iter()
            .flat_map(|selector| selector.0.keys())
            .any(|key| key.starts_with(PORT))
    })
}
