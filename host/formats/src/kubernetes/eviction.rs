//! What would come of evicting a running pod, and whether a plan may.

use billet_engine::limits;
use billet_engine::spec::{OnEviction, WorkloadSpec};
use billet_engine::wording::clipped;

use super::comma_list;
use super::objects::{Annotations, Pod, Volume};

/// The controllers that are known to replace a pod which is evicted.
const REPLACING: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"];

/// Gives a bound pod's workload its `on_eviction`, and perhaps a `do_not_move`.
pub(super) fn judge(pod: &Pod, is_in_gang: bool, spec: &mut WorkloadSpec) {
    let annotations = &pod.metadata.annotations;
    let is_declared_safe = annotations.safe_to_evict == "true";
    let Some(owner) = pod.metadata.controller() else {
        return forbid_moves(spec, "it has no controller");
    };
    if ["DaemonSet", "Node"].contains(&owner.kind.as_str()) {
        spec.on_eviction = Some(OnEviction::Return);
        return forbid_moves(spec, "it belongs to its node");
    }
    if !REPLACING.contains(&owner.kind.as_str()) && !is_declared_safe {
        return forbid_moves(spec, &format!("its {} may not replace it", owner.kind));
    }
    spec.on_eviction = Some(OnEviction::Replace);
    let disposable = comma_list(&annotations.disposable_volumes);
    let holds_data = |volume: &Volume| is_local(volume) && !disposable.contains(&volume.name);
    if let Some(annotation) = objection(annotations) {
        forbid_moves(spec, &format!("it has the annotation {annotation}"));
    } else if !is_declared_safe && pod.spec.volumes.iter().any(holds_data) {
        forbid_moves(spec, "it has local storage");
    } else if is_in_gang {
        forbid_moves(spec, "it is in a gang");
    }
}

/// The annotation by which a pod asks an autoscaler or the descheduler to leave it alone.
fn objection(annotations: &Annotations) -> Option<&'static str> {
    let is_set = |value: &Option<String>| value.as_ref().is_some_and(|value| value != "false");
    if annotations.safe_to_evict == "false" {
        Some("cluster-autoscaler.kubernetes.io/safe-to-evict: false")
    } else if is_set(&annotations.do_not_disrupt) {
        Some("karpenter.sh/do-not-disrupt")
    } else if is_set(&annotations.do_not_evict) {
        Some("karpenter.sh/do-not-evict")
    } else if annotations.prefer_no_eviction.is_some() {
        Some("descheduler.alpha.kubernetes.io/prefer-no-eviction")
    } else {
        None
    }
}

/// Whether what the pod has written there would be left behind.
fn is_local(volume: &Volume) -> bool {
    volume.host_path.is_some()
        || volume.ephemeral.is_some()
        || volume.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
}

/// Keeps the first reason. It is made fit for a workload, since it may quote a user's text.
pub fn forbid_moves(spec: &mut WorkloadSpec, reason: &str) {
    let fit = || clipped(&reason.replace(char::is_control, " "), limits::NAME_BYTES / 2);
    spec.do_not_move.get_or_insert_with(fit);
}

/// No node could be chosen for the replacement of a pod that has such a gap.
pub(super) fn forbid_moves_for_gap(spec: &mut WorkloadSpec, gap: &str) {
    forbid_moves(spec, &format!("{gap} is not modelled"));
}
