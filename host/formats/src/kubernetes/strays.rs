//! Slips in manifests that were written by hand.
//!
//! These are the unknown fields that look like a known one, misspelt or out of its place.

use billet_engine::wording::nearest;

use crate::error::Problem;
use crate::tree::Node;

const OF_A_POD: [&str; 7] = [
    "containers",
    "initContainers",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "priorityClassName",
];
const OF_RESOURCES: [&str; 3] = ["requests", "limits", "claims"];

/// `known` may stand in `object`. Each of `elsewhere` belongs where its second part says.
fn look(
    object: &Node,
    known: &[&str],
    elsewhere: &[(&[&str], &str)],
    found: &mut Vec<(String, Problem)>,
) {
    for entry in object.entries().iter().filter(|entry| !known.contains(&&*entry.key)) {
        let key = &*entry.key;
        let advice = match elsewhere.iter().find(|(fields, _)| fields.contains(&key)) {
            Some((_, place)) => Some(format!("it belongs under {place}")),
            None => {
                nearest(key, known.iter().copied()).map(|meant| format!("did you mean {meant:?}?"))
            }
        };
        if let Some(advice) = advice {
            let problem = Problem::at(entry.line, format!("{key:?} is passed over; {advice}"));
            found.push((key.to_owned(), problem));
        }
    }
}

/// Of a pod, or a controller of pods: each field's name, and a warning about it.
pub(super) fn warnings(object: &Node) -> Vec<(String, Problem)> {
    let mut found = Vec::new();
    let astray = (&OF_A_POD[..], "the pod's spec");
    let template = object.get("spec").and_then(|spec| spec.get("template"));
    let outside = [Some(object), template, template.and(object.get("spec"))];
    for outer in outside.into_iter().flatten() {
        look(outer, &[], &[astray], &mut found);
    }

    let Some(pod) = template.unwrap_or(object).get("spec") else { return found };
    // Real fields that are close enough to the others to pass for slips.
    look(pod, &[&OF_A_POD[..], &["priority", "ephemeralContainers"]].concat(), &[], &mut found);
    for container in pod.items("containers").iter().chain(pod.items("initContainers")) {
        look(container, &["resources"], &[astray, (&OF_RESOURCES, "resources")], &mut found);
        let amounts = (&["cpu", "memory"][..], "requests or limits");
        if let Some(resources) = container.get("resources") {
            look(resources, &OF_RESOURCES, &[amounts], &mut found);
        }
    }
    found
}
