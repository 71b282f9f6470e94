//! Pods, and the controllers that make them.

use std::collections::BTreeSet;

use billet_engine::spec::{Effect, Kind, Toleration, TolerationOperator, WorkloadSpec};

use super::objects::{Controller, Metadata, Pod};
use super::rules::Rules;
use super::{Dialect, IMAGES, NAMESPACE, SYSTEM, requests, short_image};
use crate::imports::{Import, Role, Seat};

/// What the DaemonSet controller has its pods tolerate.
const DAEMONS_TOLERATE: [(&str, Effect); 6] = [
    ("not-ready", Effect::NoExecute),
    ("unreachable", Effect::NoExecute),
    ("disk-pressure", Effect::NoSchedule),
    ("memory-pressure", Effect::NoSchedule),
    ("pid-pressure", Effect::NoSchedule),
    ("unschedulable", Effect::NoSchedule),
];

/// `owner` gives the name and the namespace, and `pod` all the rest.
fn from_template(
    kind: &str,
    owner: &Metadata,
    pod: &Pod,
    dialect: &Dialect,
) -> Result<Import, String> {
    let (spec, namespace) = (&pod.spec, owner.namespace());
    let containers = || spec.containers.iter().chain(&spec.init_containers);
    let images: BTreeSet<_> =
        containers().filter(|it| !it.image.is_empty()).map(|it| short_image(&it.image)).collect();
    let system_priority = match spec.priority_class_name.as_str() {
        "" => Some(0),
        "system-cluster-critical" => Some(2_000_000_000),
        "system-node-critical" => Some(2_000_001_000),
        _ => None,
    };
    let priority = spec.priority.or(system_priority);
    let mut out = WorkloadSpec {
        name: owner.full_name()?,
        tasks: spec
            .containers
            .iter()
            .map(|it| it.name.clone())
            .filter(|it| !it.is_empty())
            .collect(),
        priority: priority.or(Some(0)),
        requests: requests::of_pod(pod, dialect)?,
        labels: pod.metadata.labels.clone(),
        wants: (!images.is_empty())
            .then(|| (IMAGES.to_owned(), images.into_iter().collect()))
            .into_iter()
            .collect(),
        policy: pod.metadata.annotations.policy.clone(),
        ..WorkloadSpec::default()
    };
    out.labels.insert(NAMESPACE.to_owned(), namespace.to_owned());

    let has_claim = spec
        .volumes
        .iter()
        .any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some());
    let gaps = [
        (has_claim, "the place of a persistent volume"),
        (!spec.resource_claims.is_empty(), "resourceClaims"),
        (!spec.scheduling_gates.is_empty(), "schedulingGates"),
        // By the time that a pod exists, its class's overhead and selector have been copied into it.
        (
            !spec.runtime_class_name.is_empty() && (owner.uid.is_empty() || kind != "Pod"),
            "runtimeClassName",
        ),
    ];
    let mut gaps: Vec<String> =
        gaps.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect();
    let mut rules = Rules { out: &mut out, gaps: &mut gaps, namespace };
    rules.add(spec)?;
    rules.ports(spec, kind == "Pod" && !spec.node_name.is_empty());
    let priority_class = priority.is_none().then(|| spec.priority_class_name.clone());
    Ok(Import {
        system: SYSTEM,
        kind: kind.to_owned(),
        spec: out,
        role: Role::Controller,
        gaps,
        priority_class,
    })
}

/// The kind and name of what users know as its controller: a Deployment, and not its ReplicaSet.
fn owner(pod: &Metadata) -> Option<(&str, &str)> {
    let owner = pod.controller().filter(|it| it.kind != "Node")?;
    let hash = pod.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
    let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    Some(deployment.map_or((&owner.kind, &owner.name), |name| ("Deployment", name)))
}

/// Nothing for one that has finished, since it takes no room.
pub(super) fn pod(pod: &Pod, dialect: &Dialect) -> Result<Option<Import>, String> {
    if matches!(pod.status.phase.as_str(), "Succeeded" | "Failed") {
        return Ok(None);
    }
    let (mut import, owner) =
        (from_template("Pod", &pod.metadata, pod, dialect)?, owner(&pod.metadata));
    import.spec.class = owner.map(|(_, name)| format!("{}/{name}", pod.metadata.namespace()));
    import.spec.kind =
        if owner.is_some_and(|it| it.0 == "Job") { Kind::Batch } else { Kind::Service };
    let since = pod
        .status
        .conditions
        .iter()
        .find(|it| it.holds("PodScheduled"))
        .and_then(|it| it.last_transition_time);
    let node = Some(pod.spec.node_name.clone()).filter(|it| !it.is_empty());
    let seat = node.map(|node| Seat { node, node_id: None, since });
    import.spec.check()?;
    Ok(Some(Import {
        role: Role::Replica { owner: owner.map(|it| it.0.to_owned()), seat },
        ..import
    }))
}

/// Nothing for a ReplicaSet that a Deployment stands for.
pub(super) fn controller(
    kind: &str,
    it: &Controller,
    dialect: &Dialect,
) -> Result<Option<Import>, String> {
    let Controller { metadata, spec, status } = it;
    if kind == "ReplicaSet" && metadata.controller().is_some() {
        return Ok(None);
    }
    let template = spec.template.as_ref().ok_or("it has no spec.template")?;
    let mut import = from_template(kind, metadata, template, dialect)?;
    let out = &mut import.spec;
    match kind {
        "DaemonSet" => {
            out.kind = Kind::System;
            let on_host =
                template.spec.host_network.then_some(("network-unavailable", Effect::NoSchedule));
            out.tolerations.extend(DAEMONS_TOLERATE.into_iter().chain(on_host).map(
                |(key, effect)| Toleration {
                    key: format!("node.kubernetes.io/{key}"),
                    operator: TolerationOperator::Exists,
                    value: String::new(),
                    effect: Some(effect),
                },
            ));
        }
        "Job" => {
            let is_over = spec.suspend
                || status.conditions.iter().any(|it| it.holds("Complete") || it.holds("Failed"));
            let left = spec.completions.map_or(u32::MAX, |it| it.saturating_sub(status.succeeded));
            (out.kind, out.count) = (
                Kind::Batch,
                Some(if is_over { 0 } else { left.min(spec.parallelism.unwrap_or(1)) }),
            );
        }
        _ => out.count = Some(spec.replicas.unwrap_or(1)),
    }
    out.at = Some(template.spec.node_name.clone()).filter(|it| !it.is_empty()).map(|it| vec![it]);
    if !spec.volume_claim_templates.is_empty() {
        import.gaps.push("the place of a persistent volume".to_owned());
    }
    Ok(Some(import))
}
