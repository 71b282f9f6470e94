//! Which of a controller's pods are replicas of its template, and how many more it needs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use billet_engine::spec::{AntiAffinity, Effect, WorkloadSpec};

use super::Dialect;
use super::rules::PORT;
use super::workload::{Controller, Pod, Template, controller_template};

/// The hash of a template that has made no pod yet.
const NEW_REVISION: &str = "new";

/// The labels that any rule in the files picks pods by. No other label bears on placement.
pub(super) type LabelsInUse = BTreeSet<String>;

pub(super) fn labels_used_by(spec: &WorkloadSpec) -> impl Iterator<Item = String> {
    let apart = spec.anti_affinity.iter().map(|rule| &rule.selector);
    let selectors = apart.chain(spec.spread.iter().map(|rule| &rule.selector)).flatten();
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
    Nominated,
    /// It is a workload of its own, and the controller has replaced it or soon will.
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

    fn revision_of<'a>(&self, pod: &'a Pod) -> Option<&'a String> {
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
        let has_images = |pod: &Pod| {
            let images = pod.template.spec.wants.values().flatten();
            own.wants.values().flatten().all(|wanted| images.clone().any(|image| image == wanted))
        };
        let alike = pods.iter().filter(|pod| {
            pod.template.spec.requests == own.requests && (!is_read || has_images(pod))
        });
        let newest = alike.max_by_key(|pod| {
            let is_staying = !pod.template.spec.terminating;
            (has_images(pod), is_staying, pod.created_at, !pod.is_ready, self.revision_of(pod))
        })?;
        self.revision_of(newest).cloned()
    }

    pub fn standing_of(
        &self,
        pod: &Pod,
        revision: Option<&String>,
        in_use: &LabelsInUse,
    ) -> Standing {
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
            || !pod_anti_affinities(own).eq(pod_anti_affinities(theirs))
        {
            return Standing::OtherRevision;
        }
        if theirs.nominated_node.is_some() { Standing::Nominated } else { Standing::Replica }
    }

    /// The replicas that its workload is to have, given its pods. Nothing for a DaemonSet.
    pub fn count_with(&self, pods: &[(&Pod, Standing)]) -> Option<u32> {
        let count_of = |test: &dyn Fn(Standing) -> bool| {
            pods.iter().filter(|(_, standing)| test(*standing)).count() as u32
        };
        let spec = &self.object.spec;
        let waits_for_terminating =
            spec.pod_replacement_policy == "Failed" || spec.pod_failure_policy.is_some();
        let replicas = count_of(&|standing| standing == Standing::Replica);
        let others = count_of(&|standing| match standing {
            Standing::Replica => false,
            Standing::Terminating => waits_for_terminating,
            _ => true,
        });
        let count = self.template.spec.count?.saturating_sub(others);

        // A Job with no completions is done once any pod has succeeded, and only waits for the rest.
        let makes_no_more = self.object.metadata.deletion_timestamp.is_some()
            || (spec.completions.is_none() && self.object.status.succeeded > 0);
        if makes_no_more {
            return Some(count.min(replicas));
        }
        // A rollout runs more pods than `replicas`, and none of them is surplus.
        let staying = pods.iter().filter(|(_, standing)| *standing != Standing::Terminating);
        let revisions: BTreeSet<_> = staying.map(|(pod, _)| self.revision_of(pod)).collect();
        Some(if revisions.len() > 1 { count.max(replicas) } else { count })
    }

    /// Orders its running pods so that those which a scale-down would delete come last.
    pub fn sort_by_staying_power<At>(&self, pods: &mut [&(At, Pod)]) {
        if self.kind == "StatefulSet" {
            pods.sort_by_key(|(_, pod)| {
                pod.template.spec.name.rsplit('-').next()?.parse::<u32>().ok()
            });
        } else {
            pods.sort_by_key(|(_, pod)| {
                (!pod.is_running, !pod.is_ready, Reverse(pod.deletion_cost), pod.created_at)
            });
        }
    }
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
