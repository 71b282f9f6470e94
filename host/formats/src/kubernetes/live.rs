//! Nodes and pods as the API server sends them, one at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::spec::{NodeSpec, WorkloadSpec};
use billet_engine::wording::clipped;
use billet_engine::{Span, Timestamp, limits};
use serde_json::{Value, json};

use super::excess::Excess;
use super::needs::Needs;
use super::{Dialect, Surroundings, eviction, fields, node, objects, shapes, typed, workload};

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    /// As far as the pod alone tells. [`Surroundings`](super::Surroundings) adds the rest.
    pub spec: WorkloadSpec,
    pub needs: Needs,
    /// Its `schedulerName`.
    pub scheduler: String,
    pub created_at: Option<Timestamp>,
    /// Once it is bound.
    pub node: Option<String>,
    pub bound_at: Option<Timestamp>,
    /// Its `resourceVersion`, while it is pending.
    pub version: String,
    /// What its scheduler last said of it, while it is pending.
    pub verdict: Option<Verdict>,
}

/// The reason and message of a `PodScheduled` condition that is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: String,
    pub message: String,
}

/// How a pod ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub uid: String,
    pub success: bool,
    /// Whether it was stopped from outside, which says nothing about its node.
    pub was_disrupted: bool,
    pub duration: Option<Span>,
    /// Its controller.
    pub class: Option<String>,
    pub gang: Option<String>,
}

/// A pod, as one event of a watch shows it.
#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    Live(Arc<Pod>),
    Ended(Ending),
}

impl Sighting {
    pub fn live(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::Live(pod) => Some(pod),
            Self::Ended(_) => None,
        }
    }

    /// The name of the gang that it is in, or was in.
    pub fn gang(&self) -> Option<&String> {
        match self {
            Self::Live(pod) => pod.needs.gang.as_ref().map(|gang| &gang.name),
            Self::Ended(ending) => ending.gang.as_ref(),
        }
    }
}

impl Pod {
    /// For a pod that another scheduler places, which knows its volumes and namespaces. What rests
    /// on those is left out, and noted as a gap.
    pub fn without_surroundings(mut self) -> Self {
        let findings = Surroundings::default().complete(&mut self.spec, &self.needs, false);
        note_gaps(&mut self.spec, findings.gaps.into_iter().chain(self.needs.grouping_gaps()));
        self
    }

    /// The first thing in it that Billet does not model, and that could make a node the wrong one.
    pub fn blocking_gap(&self) -> Option<&str> {
        self.spec.unmodelled.iter().map(String::as_str).find(|gap| workload::is_blocking(gap))
    }
}

impl Dialect {
    pub fn node(&self, object: Value) -> Result<NodeSpec, String> {
        node::convert(typed(object)?, self)
    }

    /// What is not modelled goes with the workload, so that each decision about it can say so.
    pub fn pod(&self, object: Value) -> Result<Option<Pod>, String> {
        let omissions = fields::omissions(&object, &shapes::POD);
        let mut object: objects::Pod = typed(object)?;
        // In a live cluster, that scheduler has its own say.
        let scheduler = std::mem::take(&mut object.spec.scheduler_name);
        let Some(pod) = workload::pod(&object, self, Excess::LeaveOut)? else { return Ok(None) };

        let mut spec = pod.template.spec;
        let gaps = pod.template.gaps.into_iter().chain(pod.over_limits);
        note_gaps(&mut spec, gaps.chain(omissions.into_iter().map(|omission| omission.into_gap())));
        let mut read = Pod {
            uid: object.metadata.uid,
            spec,
            needs: pod.template.needs,
            scheduler,
            created_at: pod.created_at,
            node: pod.node,
            bound_at: pod.bound_at,
            ..Pod::default()
        };
        if read.node.is_none() {
            read.version = object.metadata.resource_version;
            let mut conditions = object.status.conditions.into_iter();
            let condition = conditions.find(|condition| condition.r#type == "PodScheduled");
            read.verdict =
                condition.map(|said| Verdict { reason: said.reason, message: said.message });
        } else if let Some(gap) = read.blocking_gap().map(str::to_owned) {
            eviction::forbid_moves_for_gap(&mut read.spec, &gap);
        }
        Ok(Some(read))
    }

    /// Nothing for a pod that was deleted before it was bound.
    ///
    /// A running pod takes room even if its rules cannot be read, and a pending one must be told
    /// why it waits. So such a pod is read without them, and has that as a gap.
    pub fn sighting(&self, mut object: Value) -> Result<Option<Sighting>, String> {
        if matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            return Ok(Some(Sighting::Ended(ending(&typed(object)?))));
        }
        let pod = self.pod(object.clone()).or_else(|cause| {
            let spec =
                object.get_mut("spec").and_then(Value::as_object_mut).ok_or(cause.clone())?;
            let rules = ["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"];
            spec.retain(|key, _| !rules.contains(&key.as_str()));
            if !spec.contains_key("nodeName") {
                spec.retain(|key, _| key == "schedulerName");
            }
            object["metadata"]["annotations"] = json!({});
            let mut pod = self.pod(object)?;
            if let Some(pod) = &mut pod {
                note_gaps(&mut pod.spec, [format!("a part that cannot be read ({cause})")]);
                eviction::forbid_moves(&mut pod.spec, "a part of it cannot be read");
            }
            Ok::<_, String>(pod)
        })?;
        Ok(pod.map(|pod| Sighting::Live(Arc::new(pod))))
    }
}

/// Adds to what a workload has under `unmodelled`, within the limits.
pub fn note_gaps(spec: &mut WorkloadSpec, gaps: impl IntoIterator<Item = String>) {
    let fit = |gap: String| clipped(&gap.replace(char::is_control, " "), limits::NAME_BYTES / 2);
    let all: BTreeSet<String> =
        spec.unmodelled.drain(..).chain(gaps.into_iter().map(fit)).collect();
    spec.unmodelled = all.into_iter().take(limits::RULES).collect();
}

fn ending(pod: &objects::Pod) -> Ending {
    let objects::Pod { metadata, status, .. } = pod;
    let namespace = metadata.namespace();
    let containers = status.container_statuses.iter();
    let finished_at = containers.filter_map(|status| status.state.terminated.finished_at).max();
    let times = status.start_time.zip(finished_at).filter(|(start, end)| start < end);
    let gang = super::GangRef::read(metadata, namespace).ok().flatten();
    Ending {
        uid: metadata.uid.clone(),
        success: status.phase == "Succeeded",
        was_disrupted: metadata.deletion_timestamp.is_some()
            || status.condition("DisruptionTarget").is_some(),
        duration: times.map(|(start, end)| end.since(start)),
        class: workload::owner(metadata).map(|(_, name)| format!("{namespace}/{name}")),
        gang: gang.map(|gang| gang.name),
    }
}
