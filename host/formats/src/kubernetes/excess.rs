//! Cuts a valid pod down to Billet's limits, which Kubernetes does not have.

use billet_engine::limits::{KEYS, RULES};
use billet_engine::spec::WorkloadSpec;

use super::NAMESPACE;
use super::rules::PORT;

/// What becomes of a pending pod that is over the limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Excess {
    /// Billet is to place it, and would break the rules that it left out.
    Refuse,
    /// kube-scheduler applies its rules.
    LeaveOut,
}

/// Returns what it has left out, each as the subject of "is not modelled".
pub(super) fn leave_out(spec: &mut WorkloadSpec) -> Vec<String> {
    let mut gaps = Vec::new();
    let mut note = |is_over: bool, what: &str, limit: usize| {
        if is_over {
            gaps.push(format!("{what} over the limit of {limit}"));
        }
    };

    // Some of the alternatives would allow fewer nodes than all of them, so none is kept.
    let constraints = std::mem::take(&mut spec.constraints);
    let probe = WorkloadSpec { name: "probe".to_owned(), constraints, ..WorkloadSpec::default() };
    match probe.check() {
        Ok(()) => spec.constraints = probe.constraints,
        Err(_) => note(true, "a required node affinity", RULES),
    }

    let mut conditions = 0;
    spec.affinities.retain(|affinity| {
        conditions += 1 + affinity.and.len();
        conditions <= RULES
    });
    note(conditions > RULES, "each preferred node affinity", RULES);
    note(spec.tolerations.len() > RULES, "each toleration", RULES);
    spec.tolerations.truncate(RULES);
    note(spec.spread.len() > RULES, "each spread", RULES);
    spec.spread.truncate(RULES);
    note(spec.anti_affinity.len() > RULES, "each host port or pod anti-affinity", RULES);
    spec.anti_affinity.truncate(RULES);
    note(spec.affinity_to.len() > RULES, "each pod affinity", RULES);
    spec.affinity_to.truncate(RULES);

    // Ports go before the labels that were written, and the namespace stays.
    note(spec.labels.len() > KEYS, "each host port or label", KEYS);
    let mut keys: Vec<&String> = spec.labels.keys().collect();
    keys.sort_by_key(|key| (*key != NAMESPACE, key.starts_with(PORT)));
    let surplus: Vec<String> = keys.into_iter().skip(KEYS).cloned().collect();
    for key in surplus {
        spec.labels.remove(&key);
    }
    gaps
}
