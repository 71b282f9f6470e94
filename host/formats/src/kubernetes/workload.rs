//! One pod, or one controller's template, as a workload.

use std::collections::BTreeSet;

use billet_engine::Timestamp;
use billet_engine::spec::{Effect, Kind, Labels, Toleration, TolerationOperator, WorkloadSpec};

use super::excess::{self, Excess};
use super::needs::{Hold, HoldKind, Needs};
use super::objects::{self, Container, Metadata, PodSpec};
use super::rules::Rules;
use super::storage::{Claim, ClaimUse};
use super::{Dialect, IMAGES, NAMESPACE, eviction, requests, short_image};

/// What the DaemonSet controller has its pods tolerate.
const DAEMONS_TOLERATE: [(&str, Effect); 6] = [
    ("not-ready", Effect::NoExecute),
    ("unreachable", Effect::NoExecute),
    ("disk-pressure", Effect::NoSchedule),
    ("memory-pressure", Effect::NoSchedule),
    ("pid-pressure", Effect::NoSchedule),
    ("unschedulable", Effect::NoSchedule),
];

const OS_WITHOUT_SELECTOR: &str = "os, without a nodeSelector for kubernetes.io/os,";

/// Whether a gap could make a node the wrong one. kube-scheduler passes over the others too.
pub(super) fn is_blocking(gap: &str) -> bool {
    gap != OS_WITHOUT_SELECTOR && !gap.contains("kueue.x-k8s.io/")
}

/// What a pod's spec amounts to, as far as one object can tell.
#[derive(Clone)]
pub(super) struct Template {
    pub spec: WorkloadSpec,
    /// What bears on its placement, and is not modelled.
    pub gaps: Vec<String>,
    pub needs: Needs,
    /// Empty if it names none.
    pub priority_class: String,
    /// Whether the API server has filled in its priority. If not, `spec` has 0.
    pub has_priority: bool,
    pub lasting_tolerations: Vec<Toleration>,
}

/// A pod that holds room, or waits for some.
pub(super) struct Pod {
    pub template: Template,
    /// The kind of its controller, whose name is its class.
    pub owner: Option<String>,
    /// The ReplicaSet that made it, as `namespace/name`.
    pub replica_set: Option<String>,
    pub node: Option<String>,
    /// The one node that its required affinity names, as in a DaemonSet's pod.
    pub target: Option<String>,
    pub bound_at: Option<Timestamp>,
    pub created_at: Option<Timestamp>,
    pub is_running: bool,
    pub is_ready: bool,
    pub deletion_cost: i32,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    /// What is left out, since it is over Billet's limits.
    pub over_limits: Vec<String>,
}

impl Pod {
    /// One that a controller of the kind `owner` has yet to make.
    pub fn unmade(template: Template, owner: &str) -> Self {
        Self {
            template,
            owner: Some(owner.to_owned()),
            replica_set: None,
            node: None,
            target: None,
            bound_at: None,
            created_at: None,
            is_running: false,
            is_ready: false,
            deletion_cost: 0,
            containers: Vec::new(),
            init_containers: Vec::new(),
            over_limits: Vec::new(),
        }
    }

    /// The number that ends the name of a StatefulSet's pod.
    pub fn ordinal(&self) -> Option<u32> {
        self.template.spec.name.rsplit('-').next()?.parse().ok()
    }
}

/// An object that keeps pods running.
pub(super) struct Controller {
    pub kind: String,
    pub template: Template,
    /// Kept, since some of the template's labels are known only once its pods have been read.
    pub object: objects::Controller,
}

impl Controller {
    /// The Deployment that a ReplicaSet belongs to, as `namespace/name`.
    pub fn deployment(&self) -> Option<String> {
        let metadata = &self.object.metadata;
        let name = match metadata.controller() {
            _ if self.kind != "ReplicaSet" => return None,
            Some(owner) if owner.kind == "Deployment" => &owner.name,
            _ => without_hash(&metadata.name, &self.template.spec.labels)?,
        };
        Some(format!("{}/{name}", metadata.namespace()))
    }
}

/// `owner` gives the name and the namespace, and `pod` all the rest.
fn template(
    kind: &str,
    owner: &Metadata,
    pod: &objects::Pod,
    dialect: &Dialect,
) -> Result<Template, String> {
    let spec = &pod.spec;
    let namespace = owner.namespace();
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let images: BTreeSet<String> = containers
        .filter(|container| !container.image.is_empty())
        .map(|container| short_image(&container.image))
        .collect();
    let priority = spec.priority.or(match spec.priority_class_name.as_str() {
        "system-cluster-critical" => Some(2_000_000_000),
        "system-node-critical" => Some(2_000_001_000),
        _ => None,
    });
    let mut out = WorkloadSpec {
        name: owner.full_name()?,
        tasks: spec
            .containers
            .iter()
            .map(|container| container.name.clone())
            .filter(|name| !name.is_empty())
            .collect(),
        priority: priority.or(Some(0)),
        preempts: preempts(spec.preemption_policy.as_deref()),
        requests: requests::of_pod(pod, dialect)?,
        labels: pod.metadata.labels.clone(),
        policy: pod.metadata.annotations.policy.clone(),
        ..WorkloadSpec::default()
    };
    out.labels.insert(NAMESPACE.to_owned(), namespace.to_owned());
    if !images.is_empty() {
        out.wants.insert(IMAGES.to_owned(), images.into_iter().collect());
    }

    let mut gaps = gaps_in(spec, kind == "Pod" && !owner.uid.is_empty());
    let pod_name = if kind == "Pod" { Some(owner.name.as_str()) } else { None };
    let mut needs = Needs::read(pod, namespace, pod_name, &mut gaps)?;
    if let Some(written) = &pod.metadata.annotations.duration {
        match written.parse() {
            Ok(duration) => out.duration = Some(duration),
            Err(_) => gaps.push("a billet/duration that is not written like 90s or 2h".to_owned()),
        }
    }
    if !spec.scheduling_gates.is_empty() {
        let gates: Vec<&str> = spec.scheduling_gates.iter().map(|gate| &*gate.name).collect();
        let message = format!("it has the schedulingGates {}", gates.join(", "));
        out.hold = Some(Hold::new(HoldKind::Gate, &message).message);
    }
    let mut lasting_tolerations = Vec::new();
    let mut rules = Rules {
        out: &mut out,
        gaps: &mut gaps,
        lasting_tolerations: &mut lasting_tolerations,
        namespace,
        namespace_choices: &mut needs.namespace_choices,
    };
    rules.add(spec)?;
    rules.ports(spec, kind == "Pod" && !spec.node_name.is_empty());
    Ok(Template {
        spec: out,
        gaps,
        needs,
        priority_class: spec.priority_class_name.clone(),
        has_priority: priority.is_some(),
        lasting_tolerations,
    })
}

/// A workload's `preempts`, for a `preemptionPolicy`.
pub(super) fn preempts(policy: Option<&str>) -> Option<bool> {
    (policy == Some("Never")).then_some(false)
}

/// The fields that are left out for some of their values only. `fields.rs` has the rest.
fn gaps_in(spec: &PodSpec, is_admitted: bool) -> Vec<String> {
    let mut gaps = Vec::new();
    // By the time that a pod exists, its class's overhead and selector have been copied into it.
    if !spec.runtime_class_name.is_empty() && !is_admitted {
        gaps.push("runtimeClassName".to_owned());
    }
    // The scheduler passes over it, but a kubelet on another system refuses the pod.
    if spec.os.is_some() && !spec.node_selector.contains_key("kubernetes.io/os") {
        gaps.push(OS_WITHOUT_SELECTOR.to_owned());
    }
    if !["", "default-scheduler", "billet"].contains(&spec.scheduler_name.as_str()) {
        gaps.push(format!("what the schedulerName {:?} would do", spec.scheduler_name));
    }
    // These run only on a node that lists them under declaredFeatures.
    if spec.host_network && spec.host_users == Some(false) {
        gaps.push("hostUsers beside hostNetwork".to_owned());
    }
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mut restart_rules = containers.flat_map(|container| &container.restart_policy_rules);
    if restart_rules.any(|rule| rule.action == "RestartAllContainers") {
        gaps.push("RestartAllContainers in restartPolicyRules".to_owned());
    }
    gaps
}

/// The kind and name of what users know as its controller: a Deployment, and not its ReplicaSet.
pub(super) fn owner(pod: &Metadata) -> Option<(&str, &str)> {
    let owner = pod.controller().filter(|owner| owner.kind != "Node")?;
    let deployment = without_hash(&owner.name, &pod.labels).filter(|_| owner.kind == "ReplicaSet");
    Some(deployment.map_or((&owner.kind, &owner.name), |name| ("Deployment", name)))
}

/// A Deployment names a ReplicaSet after itself and the hash in the labels of that one's pods.
fn without_hash<'a>(replica_set: &'a str, labels: &Labels) -> Option<&'a str> {
    replica_set.strip_suffix(labels.get("pod-template-hash")?)?.strip_suffix('-')
}

fn target(spec: &PodSpec) -> Option<String> {
    let required = spec.affinity.node_affinity.required.as_ref()?;
    let [term] = required.node_selector_terms.as_slice() else { return None };
    let field = term.match_fields.iter().find(|field| field.operator == "In")?;
    let [node] = field.values.as_slice() else { return None };
    Some(node.clone())
}

/// Nothing for one that has finished, or was deleted before it was bound, since it takes no room.
pub(super) fn pod(
    pod: &objects::Pod,
    dialect: &Dialect,
    excess: Excess,
) -> Result<Option<Pod>, String> {
    let objects::Pod { metadata, status, .. } = pod;
    let node = Some(pod.spec.node_name.clone()).filter(|name| !name.is_empty());
    let is_deleted = metadata.deletion_timestamp.is_some();
    if matches!(status.phase.as_str(), "Succeeded" | "Failed") || (is_deleted && node.is_none()) {
        return Ok(None);
    }
    let mut template = template("Pod", metadata, pod, dialect)?;
    let owner = owner(metadata);
    let spec = &mut template.spec;
    spec.class = owner.map(|(_, name)| format!("{}/{name}", metadata.namespace()));
    if owner.is_some_and(|(kind, _)| kind == "Job") {
        spec.kind = Kind::Batch;
    }
    if node.is_none() && !status.nominated_node_name.is_empty() {
        spec.nominated_node = Some(status.nominated_node_name.clone());
    }
    let is_placed_by_billet = node.is_none() && excess == Excess::Refuse;
    let over_limits = if is_placed_by_billet { Vec::new() } else { excess::leave_out(spec) };
    spec.check()?;
    spec.terminating = is_deleted;
    if node.is_some() {
        eviction::judge(pod, template.needs.gang.is_some(), spec);
    }
    let replica_set = metadata.controller().filter(|owner| owner.kind == "ReplicaSet");
    Ok(Some(Pod {
        template,
        owner: owner.map(|(kind, _)| kind.to_owned()),
        replica_set: replica_set.map(|owner| format!("{}/{}", metadata.namespace(), owner.name)),
        node,
        target: target(&pod.spec),
        bound_at: status.condition("PodScheduled").and_then(|bound| bound.last_transition_time),
        created_at: metadata.creation_timestamp,
        is_running: status.phase == "Running",
        is_ready: status.condition("Ready").is_some(),
        deletion_cost: metadata.annotations.deletion_cost.parse().unwrap_or(0),
        containers: pod.spec.containers.clone(),
        init_containers: pod.spec.init_containers.clone(),
        over_limits,
    }))
}

/// Nothing for one that neither makes nor removes pods any more: a DaemonSet that is being deleted,
/// or a ReplicaSet that its owner keeps as history.
pub(super) fn controller(
    kind: &str,
    object: objects::Controller,
    dialect: &Dialect,
) -> Result<Option<Controller>, String> {
    let is_history = object.metadata.controller().is_some() && object.spec.replicas == Some(0);
    let is_deleted = object.metadata.deletion_timestamp.is_some();
    if (kind == "ReplicaSet" && is_history) || (kind == "DaemonSet" && is_deleted) {
        return Ok(None);
    }
    let template = controller_template(kind, &object, dialect)?;
    Ok(Some(Controller { kind: kind.to_owned(), template, object }))
}

pub(super) fn controller_template(
    kind: &str,
    controller: &objects::Controller,
    dialect: &Dialect,
) -> Result<Template, String> {
    let objects::Controller { metadata, spec, status } = controller;
    let pod = spec.template.as_ref().ok_or("it has no spec.template")?;
    let mut template = template(kind, metadata, pod, dialect)?;
    let out = &mut template.spec;
    match kind {
        "DaemonSet" => {
            out.kind = Kind::System;
            let on_host =
                pod.spec.host_network.then_some(("network-unavailable", Effect::NoSchedule));
            for (key, effect) in DAEMONS_TOLERATE.into_iter().chain(on_host) {
                out.tolerations.push(Toleration {
                    key: format!("node.kubernetes.io/{key}"),
                    operator: TolerationOperator::Exists,
                    value: String::new(),
                    effect: Some(effect),
                });
            }
        }
        "Job" => {
            let endings = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
            let is_over = spec.suspend
                || status
                    .conditions
                    .iter()
                    .any(|condition| endings.iter().any(|ending| condition.holds(ending)));
            let left =
                spec.completions.map_or(u32::MAX, |wanted| wanted.saturating_sub(status.succeeded));
            out.kind = Kind::Batch;
            out.count = Some(if is_over { 0 } else { left.min(spec.parallelism.unwrap_or(1)) });
        }
        _ => out.count = Some(spec.replicas.unwrap_or(1)),
    }
    if !pod.spec.node_name.is_empty() {
        out.at = Some(vec![pod.spec.node_name.clone()]);
    }
    for claim in &spec.volume_claim_templates {
        let claim = Some(Claim::new(claim.clone())?);
        template.needs.claims.push(ClaimUse { name: None, template: claim, owner_uid: None });
    }
    if !["", "kubernetes.io/job-controller"].contains(&spec.managed_by.as_str()) {
        template.gaps.push("managedBy".to_owned());
    }
    Ok(template)
}
