//! Tells which of the kinds that are not read bear on placement.

use super::fields::Written;
use crate::tree::Node;

/// Kinds that make, limit, group or protect pods, or that offer devices to them.
#[rustfmt::skip]
const UNMODELLED: [&str; 21] = [
    "ClusterQueue", "CompositePodGroup", "CronJob", "DeviceClass", "DeviceTaintRule", "ElasticQuota",
    "HorizontalPodAutoscaler", "LimitRange", "LocalQueue", "PodDisruptionBudget", "PodGroup", "Queue",
    "ResourceClaim", "ResourceClaimTemplate", "ResourceFlavor", "ResourceQuota", "ResourceSlice",
    "RuntimeClass", "ScaledObject", "VerticalPodAutoscaler", "Workload",
];

/// A custom resource whose spec has one of these, at any depth, most likely runs pods.
#[rustfmt::skip]
const FIELDS_OF_PODS: [&str; 13] = [
    "affinity", "containers", "image", "instances", "nodeSelector", "podTemplate", "priorityClassName",
    "replicas", "runtimeRef", "schedulerName", "tasks", "tolerations",
    "topologySpreadConstraints",
];

/// They have such fields and run nothing.
const HARMLESS: [&str; 4] = [
    "CustomResourceDefinition",
    "FlowSchema",
    "MutatingAdmissionPolicy",
    "ValidatingAdmissionPolicy",
];

/// The API groups of admission policies, which quote the fields of the pods that they check.
const POLICY_GROUPS: [&str; 2] = ["kyverno.io", "gatekeeper.sh"];

/// The keys in these mappings are the user's own words, and not fields.
const FREE_FORM: [&str; 5] = ["annotations", "data", "labels", "matchLabels", "selector"];

/// By these, an admission plugin adds to every pod in a namespace.
const NAMESPACE_ANNOTATIONS: [&str; 2] = [
    "scheduler.alpha.kubernetes.io/node-selector",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
];

pub(super) fn bears_on_placement(kind: &str, object: &Node) -> bool {
    if kind == "Namespace" {
        let annotations =
            object.field("metadata").and_then(|metadata| metadata.field("annotations"));
        let mut keys = annotations.into_iter().flat_map(Written::fields);
        return keys.any(|(key, _)| NAMESPACE_ANNOTATIONS.contains(&key));
    }
    let group = object.text("apiVersion").and_then(|version| version.split('/').next());
    let is_policy =
        group.is_some_and(|group| POLICY_GROUPS.iter().any(|suffix| group.ends_with(suffix)));
    let is_harmless = is_policy || HARMLESS.contains(&kind);
    UNMODELLED.contains(&kind) || (!is_harmless && object.field("spec").is_some_and(speaks_of_pods))
}

fn speaks_of_pods(value: &Node) -> bool {
    value.as_list().unwrap_or_default().iter().any(speaks_of_pods)
        || value.fields().any(|(key, value)| {
            !FREE_FORM.contains(&key) && (is_field_of_pods(key, value) || speaks_of_pods(value))
        })
}

fn is_field_of_pods(key: &str, value: &Node) -> bool {
    match key {
        // Secrets have templates too, and policies have lists of resources.
        "template" => value.field("spec").is_some(),
        "resources" => value.field("requests").or(value.field("limits")).is_some(),
        _ => FIELDS_OF_PODS.contains(&key),
    }
}
